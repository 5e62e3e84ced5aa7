/*
 * java -jar api.jar  pid 42 · hotspot · 1m00s
 * Mean RSS 344.2 MiB · area 20.2 GiB·s · steady growth +1.2 MiB/s
 *
 * Then the sizes, the phases, the processes, the notes and the warnings.
 */
#include "output/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "analyze/headline.h"
#include "base/units.h"
#include "model/unknown.h"
#include "output/allocations.h"
#include "output/cells.h"
#include "output/digest.h"
#include "output/rounds.h"

static void put_title(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_report *report)
{
    const struct mr_target *target = &report->target;

    mr_style_title(out, style, target, mr_units_duration(report->duration).text);
    if (report->outcome != MR_OUTCOME_COMMAND_FAILED)
        return;

    char text[96];

    if (target->signal > 0)
        (void)snprintf(text, sizeof(text), "The command was killed by signal %d (%s).",
                       target->signal, strsignal(target->signal));
    else
        (void)snprintf(text, sizeof(text), "The command failed with status %d.", target->exit_code);
    mr_style_wrap(out, style, MR_INK_BAD, 0, text);
}

/* An area or a rate may be more than a size can hold. */
static struct mr_units_text magnitude(double value)
{
    return mr_units_size((uint64_t)fmin(fabs(value), 0x1p63));
}

static void put_headline(struct mr_buffer *out, const struct mr_style *style,
                         const struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;
    const struct mr_stats *lead = &footprint->metrics[mr_headline_metric(report)];
    const double growth = mr_headline_growth(report);
    char text[64];
    int column = 0;

    (void)snprintf(text, sizeof(text), "Mean %s", mr_headline_name(report));
    mr_style_fact(out, style, &column, text, mr_units_size(lead->mean).text);
    (void)snprintf(text, sizeof(text), "%s%ss", magnitude(lead->area).text,
                   style->unicode ? "·" : "*");
    mr_style_fact(out, style, &column, "area", text);
    if (!isnan(growth)) {
        (void)snprintf(text, sizeof(text), "+%s/s", magnitude(growth).text);
        mr_style_fact(out, style, &column, "steady growth", text);
    }
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++) {
        (void)snprintf(text, sizeof(text), "plus %s", mr_metrics[i].name);
        if (mr_digest_adds_to_headline(footprint, i))
            mr_cell_fact(out, style, &column, text, footprint->metrics[i].mean);
    }
    mr_style_end_line(out);
}

static void put_notes(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_recorder_report *recorder = &report->recorder;

    mr_buffer_puts(out, "\n");
    if (report->most_processes > 1)
        mr_style_wrap(out, style, MR_INK_PLAIN, 0, mr_digest_tree(report).text);
    mr_buffer_printf(&text, "Samples: %" PRIu64 " light, %" PRIu64 " heavy",
                     recorder->light_samples, recorder->heavy_samples);
    if (recorder->reused_samples > 0)
        mr_buffer_printf(&text, ", %" PRIu64 " reused", recorder->reused_samples);
    if (recorder->missed_samples > 0)
        mr_buffer_printf(&text, ", %" PRIu64 " missed", recorder->missed_samples);
    if (recorder->cpu >= 0)
        mr_buffer_printf(&text, ", for %s of CPU", mr_units_duration(recorder->cpu).text);
    mr_buffer_puts(&text, ".");
    mr_style_wrap(out, style, MR_INK_FAINT, 0, mr_buffer_text(&text));
}

void mr_output_report_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer foot = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings first = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings rest = {0};
    int last_line = mr_style_count_lines(out) + MR_SCREEN_LINES;

    mr_unknown_split_warnings(&report->warnings, &first, &rest);
    mr_output_phases_text(&foot, style, report);

    /* These come on top of the one screen, or they would leave the categories no room. */
    const int before_extras = mr_style_count_lines(&foot);
    mr_output_processes_text(&foot, style, report);
    mr_output_rounds_text(&foot, style, report);
    mr_output_allocations_text(&foot, style, report);
    last_line += mr_style_count_lines(&foot) - before_extras;

    put_notes(&foot, style, report);
    mr_style_warnings(&foot, style, &rest);
    mr_output_budgets_text(&foot, style, report);

    put_title(out, style, report);
    mr_cell_first_warnings(out, style, &first);
    if (report->footprint.metrics[MR_RSS].measured)
        put_headline(out, style, report);
    else
        mr_style_wrap(out, style, MR_INK_PLAIN, 0, "No sample was taken.");
    mr_output_sizes_text(out, style, report,
                         last_line - mr_style_count_lines(out) - mr_style_count_lines(&foot));
    mr_buffer_puts(out, mr_buffer_text(&foot));
    out->failed |= foot.failed;
}
