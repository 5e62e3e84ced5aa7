/*
 * The steps between the two sides of a comparison. In text:
 *
 * anon_swap.mean       100.0 MiB  134.8 MiB  ▁▁▁▁▂▂▂▃▃▄▄▅▅▆▆▇▇██
 *   +34.8 MiB (+34.8%) began at step 5, 05.json, and went on until step 31, 31.json.
 */
#include "output/sections/sections.h"

#include <math.h>

#include "analyze/compare/sequence.h"
#include "base/containers.h"
#include "output/web/web.h"

#define NAME_WIDTH 20
#define SPARKLINE_WIDTH_MIN 10
#define SPARKLINE_WIDTH_MAX 64
#define SPARKLINE_TOP 1e6
#define MOVES_MAX 8 /* of one figure; JSON has them all */

/* A sparkline is scaled from zero, so the values are moved down to the bottom of their range. */
static void put_sparkline(struct mr_document *doc, const struct mr_sequence *sequence,
                          const struct mr_sequence_series *series)
{
    const struct mr_value_range range = mr_sequence_range(sequence, series);
    struct mr_timeline timeline = {.count = MR_MIN(sequence->step_count, MR_TIMELINE_MAX)};

    for (size_t i = 0; i < timeline.count; i++) {
        const double value = series->values[i * (sequence->step_count - 1) / (timeline.count - 1)];
        const double share = (value - range.low) / (range.high - range.low);

        timeline.bytes[i] = isnan(share) ? MR_ABSENT : (uint64_t)(share * SPARKLINE_TOP);
    }
    mr_cell_sparkline(doc, &timeline);
}

static void set_columns(struct mr_document *doc)
{
    const int room = doc->markup == MR_TEXT ? doc->style.columns - NAME_WIDTH - 2 * MR_SIZE_WIDTH
                                            : SPARKLINE_WIDTH_MAX / 2;
    const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {"", "Figure"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"first", "First"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"last", "Last"}},
        {MR_PICTURE,
         room < SPARKLINE_WIDTH_MIN ? 0 : MR_MIN(room, SPARKLINE_WIDTH_MAX),
         {"by step", "By step"}},
    };

    mr_table_set_columns(doc, columns, MR_COUNT_OF(columns));
}

static void put_row(struct mr_document *doc, const struct mr_sequence *sequence,
                    const struct mr_sequence_series *series)
{
    const struct mr_change *change = series->change;

    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, mr_figure_name(&change->figure).text, .is_name = true);
    mr_cell_amount(doc, mr_figure_unit(&change->figure), change->base.mean);
    mr_cell_amount(doc, mr_figure_unit(&change->figure), change->new.mean);
    put_sparkline(doc, sequence, series);
    mr_row_end(doc);
}

static void put_moves(struct mr_document *doc, const struct mr_sequence *sequence,
                      const struct mr_sequence_series *series)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    if (doc->markup == MR_MARKDOWN)
        mr_buffer_printf(&text, "%s: ", mr_figure_name(&series->change->figure).text);
    mr_describe_moves(&text, sequence, series, MOVES_MAX);
    if (doc->markup == MR_TEXT)
        mr_doc_indented(doc, MR_INK_PLAIN, mr_buffer_text(&text));
    else
        mr_doc_paragraph(doc, MR_INK_PLAIN, mr_buffer_text(&text));
    doc->out->failed |= text.failed;
}

static void put_picture(struct mr_document *doc, const struct mr_sequence *sequence,
                        const struct mr_sequence_series *series)
{
    mr_web_wrap(doc->out, "<h3>", mr_figure_name(&series->change->figure).text, MR_WEB_TEXT_MAX,
                "</h3>");
    mr_buffer_printf(doc->out,
                     "<svg class='chart' role='img' aria-label='The figure at each step' "
                     "width='100%%' viewBox='0 0 %d %d'>",
                     MR_WEB_SEQUENCE_WIDTH, MR_WEB_SEQUENCE_HEIGHT);
    mr_web_sequence(doc->out, sequence, series, 0);
    mr_buffer_puts(doc->out, "</svg>\n");
}

void mr_section_sequence(struct mr_document *doc, const struct mr_sequence *sequence)
{
    if (!sequence || sequence->count == 0)
        return;
    mr_doc_section(doc, "sequence", "Step by step");
    mr_doc_summary(doc, "Steps",
                   mr_phrase("%zu results in order. The verdict is on the last against the first.",
                             sequence->step_count)
                       .text);
    doc->style.unicode |= doc->markup == MR_MARKDOWN;
    set_columns(doc);
    if (doc->markup != MR_HTML)
        mr_table_heading(doc);
    MR_FOR_EACH(series, sequence) {
        if (!mr_sequence_shows(sequence, series))
            continue;
        if (doc->markup == MR_HTML)
            put_picture(doc, sequence, series);
        else
            put_row(doc, sequence, series);
        if (doc->markup != MR_MARKDOWN)
            put_moves(doc, sequence, series);
    }
    MR_FOR_EACH(series, sequence) {
        if (doc->markup == MR_MARKDOWN && mr_sequence_shows(sequence, series))
            put_moves(doc, sequence, series);
    }
    mr_doc_end_section(doc, "The scales do not start at zero.");
}
