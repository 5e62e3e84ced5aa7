/*
 * Two sets of runs at the moment that --ready succeeded. In text:
 *
 * at first response          base        new  change
 * time                     1.84 s     212 ms  -88.5%
 * rss                   141.2 MiB  118.9 MiB  -15.8%
 */
#include "output/sections/sections.h"

#include <math.h>

#include "base/clock.h"

#define NAME_WIDTH 19
#define CHANGE_WIDTH 8

static void put_change(struct mr_document *doc, double base, double new)
{
    MR_CELL(doc, mr_percent_or_new(new - base, base).text);
    mr_row_end(doc);
}

void mr_section_first_response(struct mr_document *doc, const struct mr_comparison *comparison)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {"at first response", "At first response", ""}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"base", "Base", "base"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"new", "New", "new"}},
        {MR_FIGURES, CHANGE_WIDTH, {"change", "Change", "change"}},
    };
    const double base_time = mr_runs_first_response_time(comparison->base).mean;
    const double new_time = mr_runs_first_response_time(comparison->new).mean;

    if (isnan(base_time + new_time))
        return;
    mr_doc_section(doc, "first-response", "At first response");
    MR_TABLE(doc, columns);
    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, "time");
    MR_CELL(doc, mr_units_duration((int64_t)base_time).text);
    MR_CELL(doc, mr_units_duration((int64_t)new_time).text);
    put_change(doc, base_time, new_time);
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++) {
        const double base = mr_runs_first_response(comparison->base, i).mean;
        const double new = mr_runs_first_response(comparison->new, i).mean;

        if (!(base > 0 || new > 0))
            continue;
        mr_row(doc, MR_INK_PLAIN);
        MR_CELL(doc, mr_metrics[i].name, .is_name = true);
        mr_cell_amount(doc, MR_UNIT_BYTES, base);
        mr_cell_amount(doc, MR_UNIT_BYTES, new);
        put_change(doc, base, new);
    }
    mr_doc_end_section(doc, "These are means over the runs. They do not count toward the verdict.");
}
