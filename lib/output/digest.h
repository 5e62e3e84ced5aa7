/* What the formats for CI say about runs, before any markup. All text is raw. */
#pragma once

#include "analyze/comparison.h"
#include "output/amount.h"

/* Returned by value, for use within one expression. */
struct mr_phrase {
    char text[256];
};

/* Their name, or else the first one's command; cut if it is long. */
struct mr_phrase mr_digest_name(const struct mr_runs *runs);

struct mr_phrase mr_digest_count(size_t runs); /* "1 run" */

/* Why runs give no figures, as in "2 of 5 runs: the command exited with 7"; "" if all are sound. */
struct mr_phrase mr_digest_trouble(const struct mr_runs *runs);

/* In the figure's unit; "-" for NaN. */
struct mr_amount mr_digest_value(const struct mr_figure *figure, double value);

/* "+10.0 MiB (+8.1%)", and "+9.2 MiB to +10.8 MiB"; "-" for what is not known. */
struct mr_phrase mr_digest_difference(const struct mr_change *change);
struct mr_phrase mr_digest_interval(const struct mr_change *change);

/* The verdict, with the gate that decided it or the runs that would. */
struct mr_phrase mr_digest_verdict(const struct mr_comparison *comparison);

/* Each budget once, with its worst value. Free `items`. False when memory is out. */
bool mr_digest_budgets(struct mr_budgets *budgets, const struct mr_runs *runs);

/* Adds those of every run. */
void mr_digest_warnings(struct mr_warnings *warnings, const struct mr_runs *runs);

/* `phase` is "" for the whole run. */
struct mr_figure mr_digest_figure(const char *phase, enum mr_subject subject, int index,
                                  enum mr_statistic statistic);
