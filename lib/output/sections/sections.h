/* The sections of a document. Each writes nothing if there is nothing to show. */
#pragma once

#include "model/snapshot.h"
#include "output/document.h"

/* For Markdown and HTML. Markdown shows the mean and the deviation of several runs. */
void mr_section_budgets(struct mr_document *doc, const struct mr_runs *runs);
void mr_section_metrics(struct mr_document *doc, const struct mr_runs *runs);
void mr_section_categories(struct mr_document *doc, const struct mr_runs *runs);

/* For HTML: a runtime's counters, without families such as `nmt.*`. */
void mr_section_counters(struct mr_document *doc, const struct mr_report *report);

/*
 * For text: the metrics, the categories and the counters in one table. Small categories share a
 * row, so that it fits in `lines`.
 */
void mr_section_sizes(struct mr_document *doc, const struct mr_report *report, int lines);

/* For text: each category of a snapshot, with its largest parts and its counters. */
void mr_section_layout(struct mr_document *doc, const struct mr_snapshot *snapshot);

/* For text: a line that names the categories whose size is not known. */
void mr_section_null_categories(struct mr_document *doc, const bool null[MR_CATEGORY_COUNT]);

/* For every markup. */
void mr_section_phases(struct mr_document *doc, const struct mr_runs *runs);
void mr_section_processes(struct mr_document *doc, const struct mr_report *report);
void mr_section_rounds(struct mr_document *doc, const struct mr_report *report);
void mr_section_allocations(struct mr_document *doc, const struct mr_report *report);

/* The cgroup around a target gets one line. One that is the target, or killed it, gets a table. */
void mr_section_cgroup(struct mr_document *doc, const struct mr_report *report);
bool mr_cgroup_has_table(const struct mr_report *report);

/* The same for a snapshot, in text. `cgroup` may be NULL. */
void mr_section_cgroup_snapshot(struct mr_document *doc, const struct mr_cgroup_snapshot *cgroup);

/* Markdown and text have the suspected leaks among the allocations. HTML has them on top. */
void mr_section_suspects(struct mr_document *doc, const struct mr_allocation_report *allocations);

void mr_section_findings(struct mr_document *doc, const struct mr_findings *findings);

/* Ends a result: the warnings that go below its figures, unless a finding repeats them, and those.
 */
void mr_section_closing(struct mr_document *doc, const struct mr_warnings *warnings,
                        const struct mr_findings *findings);

/* The sections that only some runs have. To give every report one more, add it here. */
static inline void mr_section_details(struct mr_document *doc, const struct mr_report *report)
{
    mr_section_rounds(doc, report);
    mr_section_allocations(doc, report);
}

/* The figures of a comparison, for every markup. */
void mr_section_changes(struct mr_document *doc, const struct mr_comparison *comparison);

/* The gates of a comparison over all its steps, for every markup. `sequence` may be NULL. */
void mr_section_sequence(struct mr_document *doc, const struct mr_sequence *sequence);

/* The time and the metrics at the first response, as a part of a comparison. */
void mr_section_first_response(struct mr_document *doc, const struct mr_comparison *comparison);

/* How the live bytes of each library changed, as a part of a comparison. */
void mr_section_library_changes(struct mr_document *doc,
                                const struct mr_account_changes *libraries);

/* For text: a difference in tracked allocations, by library and by site. */
void mr_section_difference(struct mr_document *doc, const struct mr_difference *difference);

/* For HTML: a dot for each run, in each gate that is of interest. */
void mr_section_runs(struct mr_document *doc, const struct mr_comparison *comparison);

extern const enum mr_ink mr_verdict_inks[MR_VERDICT_COUNT];
