/* Draws one figure over the steps of a sequence, for the page and for the picture. */
#include "output/web/web.h"

#include <math.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"

/* In pixels. */
enum {
    LEFT = 100,
    RIGHT = MR_WEB_SEQUENCE_WIDTH - 30,
    TOP = 14,
    BOTTOM = MR_WEB_SEQUENCE_HEIGHT - 26,
    CHARACTER = 9, /* of a name, which is bold */
    MOVE_GAP = 2,
};

#define LABEL_CHARACTERS 24
#define STEP_TICKS_MAX 12

static double x_of(const struct mr_sequence *sequence, size_t step)
{
    return LEFT + (double)(RIGHT - LEFT) * (double)step / (double)(sequence->step_count - 1);
}

static double y_of(struct mr_value_range range, double value)
{
    return BOTTOM - (BOTTOM - TOP) * (value - range.low) / (range.high - range.low);
}

static void put_axes(struct mr_buffer *out, const struct mr_sequence *sequence,
                     struct mr_value_range range, enum mr_unit unit)
{
    const size_t stride = (sequence->step_count + STEP_TICKS_MAX - 1) / STEP_TICKS_MAX;

    for (int i = 0; i <= 2; i++) {
        const double value = range.low + (range.high - range.low) * i / 2, y = y_of(range, value);

        mr_buffer_printf(out,
                         "<path class='grid' d='M%d %.1fH%d'/>"
                         "<text class='tick end' x='%d' y='%.1f'>%s</text>\n",
                         LEFT, y, RIGHT, LEFT - 10, y + 4, mr_web_amount(unit, value).text);
    }
    for (size_t i = 0; i < sequence->step_count; i += stride)
        mr_buffer_printf(out, "<text class='tick middle' x='%.1f' y='%d'>%zu</text>",
                         x_of(sequence, i), BOTTOM + 18, i + 1);
}

/* A move is shaded from the step before it, and its first step is named if there is room. */
static void put_moves(struct mr_buffer *out, const struct mr_sequence *sequence,
                      const struct mr_sequence_series *series)
{
    double free_from = 0;

    MR_FOR_EACH(move, &series->moves) {
        const double from = x_of(sequence, move->first - 1), to = x_of(sequence, move->last);
        const char *name = mr_text_base_name(sequence->steps[move->first].name);
        const double half = (double)MR_MIN(strlen(name), LABEL_CHARACTERS + 1) * CHARACTER / 2;
        const double x =
            fmin(fmax(x_of(sequence, move->first), half), MR_WEB_SEQUENCE_WIDTH - half);
        const double gap = fmin(MOVE_GAP, (to - from) / 4);

        mr_buffer_printf(out, "<rect class='under' x='%.1f' y='%d' width='%.1f' height='%d'/>",
                         from + gap, TOP, to - from - gap, BOTTOM - TOP);
        if (x - half < free_from)
            continue;
        mr_buffer_printf(out, "<text class='name middle' x='%.1f' y='%d'>", x, TOP - 6);
        mr_web_text(out, name, LABEL_CHARACTERS);
        mr_buffer_puts(out, "</text>\n");
        free_from = x + half + CHARACTER;
    }
}

void mr_web_sequence(struct mr_buffer *out, const struct mr_sequence *sequence,
                     const struct mr_sequence_series *series, int top)
{
    const struct mr_value_range range = mr_sequence_range(sequence, series);
    const enum mr_unit unit = mr_figure_unit(&series->change->figure);

    mr_buffer_printf(out, "<g transform='translate(0 %d)'>\n", top);
    put_axes(out, sequence, range, unit);
    put_moves(out, sequence, series);
    mr_buffer_puts(out, "<path class='total' d='");
    for (size_t i = 0; i < sequence->step_count; i++)
        if (!isnan(series->values[i]))
            mr_buffer_printf(out, "%c%.1f %.1f", i > 0 && !isnan(series->values[i - 1]) ? 'L' : 'M',
                             x_of(sequence, i), y_of(range, series->values[i]));
    mr_buffer_puts(out, "'/>\n");
    for (size_t i = 0; i < sequence->step_count; i++) {
        if (isnan(series->values[i]))
            continue;
        mr_buffer_printf(
            out, "<circle class='peak' cx='%.1f' cy='%.1f' r='2.5'><title>%s: ", x_of(sequence, i),
            y_of(range, series->values[i]), mr_web_amount(unit, series->values[i]).text);
        mr_web_text(out, sequence->steps[i].name, MR_WEB_TEXT_MAX);
        mr_buffer_puts(out, "</title></circle>\n");
    }
    mr_buffer_puts(out, "</g>");
}
