/* What periodic disclaim and trims did, in each format. Nothing for a run that had neither. */
#pragma once

#include "analyze/report.h"
#include "base/json.h"
#include "output/digest.h"
#include "output/style.h"

/* Of the run, or of `phase` unless that is NULL. */
void mr_output_rounds_json(cJSON *parent, const struct mr_report *report,
                           const struct mr_phase *phase);

void mr_output_reach_json(cJSON *object, struct mr_owner_reach reach);

/* Text and Markdown begin with an empty line. */
void mr_output_rounds_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report);
void mr_output_rounds_markdown(struct mr_buffer *out, const struct mr_report *report);
void mr_output_rounds_html(struct mr_buffer *out, const struct mr_report *report);

/* What the formats for people share. None of this text needs escaping. */

struct mr_rounds_row {
    const char *name;
    uint64_t sizes[2];
};

/* No rows if there is nothing to show. */
struct mr_rounds_table {
    const char *subject, *columns[2];
    size_t count;
    struct mr_rounds_row rows[MR_CATEGORY_COUNT];
};

/* By category, the largest first. */
struct mr_rounds_table mr_rounds_traffic(const struct mr_disclaim_report *disclaim);

/* The first row is the sum of the others. A cache that never held anything is left out. */
struct mr_rounds_table mr_rounds_whereabouts(const struct mr_disclaim_report *disclaim);

/* As in "12 rounds paged out 80.0 MiB, and …" and "3 trims released 12.0 MiB." */
struct mr_phrase mr_rounds_summary(const struct mr_disclaim_report *disclaim);
struct mr_phrase mr_rounds_trim_summary(const struct mr_trim_report *trim);

/* Appends what keeps the figures from being misread: sentences on one line, or nothing. */
void mr_rounds_caveats(struct mr_buffer *out, const struct mr_disclaim_report *disclaim);
