#include "output/svg/plot.h"

#include <inttypes.h>
#include <math.h>

#include "base/array.h"
#include "base/clock.h"

#define CHARACTER_PIXELS 6.5
#define HEADROOM 1.1 /* for the peak's label */
#define CAPTIONED_MARKS_MAX 3
#define LINE (-1) /* in place of a category */

struct canvas {
    struct mr_buffer *out;
    struct mr_plot plot;
    const struct mr_chart *chart;
};

static double x_of(const struct canvas *canvas, int64_t time)
{
    const double duration = fmax((double)canvas->chart->duration, 1);

    return canvas->plot.left + canvas->plot.width * fmin((double)time / duration, 1);
}

static double y_of(const struct canvas *canvas, double bytes)
{
    const struct mr_plot *plot = &canvas->plot;

    return plot->top + plot->height * (plot->high - bytes) / (plot->high - plot->low);
}

/* The outer edge of a category's layer, above zero or below: the later ones lie within it. */
static double edge(const struct mr_chart_sample *sample, int category, int side)
{
    double sum = 0;

    if (category == LINE)
        return sample->total;
    for (int i = category; i < MR_CATEGORY_COUNT; i++)
        sum += fmax(side * sample->categories[i], 0);
    return side * sum;
}

void mr_plot_fit(struct mr_plot *plot, const struct mr_chart *chart)
{
    plot->high = fmax(plot->high, chart->peak);
    MR_FOR_EACH(sample, &chart->line) {
        plot->high = fmax(plot->high, sample->total);
        plot->low = fmin(plot->low, sample->total);
    }
    MR_FOR_EACH(sample, &chart->stack) {
        plot->high = fmax(plot->high, edge(sample, 0, 1));
        plot->low = fmin(plot->low, edge(sample, 0, -1));
    }
}

static void put_size_axis(const struct canvas *canvas)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    const struct mr_plot *plot = &canvas->plot;
    const double least = (plot->high - plot->low) / (plot->height / 30);
    const size_t power = (size_t)fmin(fmax(log2(least * 2) / 10, 0), 6);
    const double unit = pow(1024, (double)power);
    double step = pow(10, ceil(log10(least / unit)));

    if (step / 5 >= least / unit)
        step /= 5;
    else if (step / 2 >= least / unit)
        step /= 2;
    for (int i = (int)ceil(plot->low / unit / step); i * step * unit <= plot->high; i++) {
        const double y = y_of(canvas, i * step * unit);

        mr_buffer_printf(canvas->out,
                         "<path class='%s' d='M%.1f %.1fh%.1f'/>"
                         "<text class='tick end' x='%.1f' y='%.1f'>",
                         i ? "grid" : "axis", plot->left, y, plot->width, plot->left - 8, y + 4);
        if (i == 0)
            mr_buffer_puts(canvas->out, "0");
        else if (i < 0)
            mr_buffer_printf(canvas->out, "−%g %s", -i * step, units[power]);
        else
            mr_buffer_printf(canvas->out, "%s%g %s", plot->signs ? "+" : "", i * step,
                             units[power]);
        mr_buffer_puts(canvas->out, "</text>\n");
    }
}

static void put_time_axis(const struct canvas *canvas)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {{"ms", MR_MILLISECOND},
                 {"s", MR_SECOND},
                 {"min", 60 * MR_SECOND},
                 {"h", 3600 * MR_SECOND},
                 {"d", 86400 * MR_SECOND}};
    const int64_t duration = canvas->chart->duration;
    const int64_t least = duration / (int64_t)(canvas->plot.width / 64);
    const double bottom = canvas->plot.top + canvas->plot.height;
    size_t unit = 0;
    int64_t step = 1;

    while (unit + 1 < MR_COUNT_OF(units) && least * 2 > units[unit + 1].length)
        unit++;
    for (int i = 0; step * units[unit].length < least; i++) /* 1, 2, 5, 10 */
        step = i % 3 == 1 ? step * 5 / 2 : step * 2;
    for (int64_t count = 0; count <= duration / units[unit].length; count += step) {
        const double x = x_of(canvas, count * units[unit].length);

        mr_buffer_printf(canvas->out,
                         "<path class='axis' d='M%.1f %.1fv4'/>"
                         "<text class='tick middle' x='%.1f' y='%.1f'>%" PRId64 " %s</text>\n",
                         x, bottom, x, bottom + 18, count, units[unit].name);
    }
}

/* A path's data: one piece between each two gaps. If `filled`, each comes down to zero. */
static void put_pieces(const struct canvas *canvas, const struct mr_chart_samples *samples,
                       int category, int side, bool filled)
{
    const double zero = y_of(canvas, 0);
    bool open = false;

    MR_FOR_EACH(sample, samples) {
        const double x = x_of(canvas, sample->time);

        if (isnan(sample->total)) {
            if (open)
                mr_buffer_printf(canvas->out, "H%.1f", x);
            if (open && filled)
                mr_buffer_printf(canvas->out, "V%.1fZ", zero);
            open = false;
            continue;
        }
        mr_buffer_puts(canvas->out, open ? " " : "M");
        if (!open && filled)
            mr_buffer_printf(canvas->out, "%.1f %.1f ", x, zero);
        mr_buffer_printf(canvas->out, "%.1f %.1f", x, y_of(canvas, edge(sample, category, side)));
        open = true;
    }
}

/* Each layer reaches to zero and the next is painted over it, which leaves no seams. */
static void put_curves(const struct canvas *canvas)
{
    const struct mr_chart *chart = canvas->chart;

    mr_buffer_puts(canvas->out, "<path class='under' d='");
    put_pieces(canvas, &chart->line, LINE, 1, true);
    mr_buffer_puts(canvas->out, "'/>\n");
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (!mr_chart_shows(chart, i))
            continue;
        mr_buffer_printf(canvas->out, "<path class='layer %s' d='", mr_categories[i].name);
        put_pieces(canvas, &chart->stack, (int)i, 1, true);
        if (canvas->plot.low < 0)
            put_pieces(canvas, &chart->stack, (int)i, -1, true);
        mr_buffer_puts(canvas->out, "'/>\n");
    }
    mr_buffer_printf(canvas->out, "<path class='total%s' d='", chart->line.step ? " dense" : "");
    put_pieces(canvas, &chart->line, LINE, 1, false);
    mr_buffer_puts(canvas->out, "'/>\n");
}

static void put_phases(const struct canvas *canvas)
{
    const struct mr_chart_marks *phases = &canvas->chart->phases;
    const struct mr_plot *plot = &canvas->plot;

    MR_FOR_EACH(phase, phases) {
        const bool last = phase + 1 == phases->items + phases->count;
        const double x = x_of(canvas, phase->time);
        const double width = x_of(canvas, last ? canvas->chart->duration : phase[1].time) - x;
        const double room = (width - 10) / CHARACTER_PIXELS;

        mr_buffer_printf(canvas->out,
                         "<rect class='phase' x='%.1f' y='%.1f' width='%.1f' height='18' rx='4'/>",
                         x, plot->top - 22, fmax(width - 2, 0.5));
        if (phase->time > 0)
            mr_buffer_printf(canvas->out, "<path class='border' d='M%.1f %.1fv%.1f'/>", x,
                             plot->top, plot->height);
        if (room >= 3) {
            mr_buffer_printf(canvas->out, "<text class='name' x='%.1f' y='%.1f'>", x + 6,
                             plot->top - 9);
            mr_web_text(canvas->out, phase->label, (size_t)room);
            mr_buffer_puts(canvas->out, "</text>\n");
        }
    }
}

/* Opens a text beside `x`, on the side that has more room. */
static void begin_caption(const struct canvas *canvas, const char *style, double x, double y)
{
    const bool leftward = x > canvas->plot.left + canvas->plot.width / 2;

    mr_buffer_printf(canvas->out, "<text class='%s%s' x='%.1f' y='%.1f'>", style,
                     leftward ? " end" : "", leftward ? x - 8 : x + 8, y);
}

static void put_marks(const struct canvas *canvas)
{
    const struct mr_chart_marks *marks = &canvas->chart->marks;
    const double y = canvas->plot.top + canvas->plot.height + 24;

    MR_FOR_EACH(mark, marks) {
        const double x = x_of(canvas, mark->time);

        mr_buffer_printf(canvas->out, "<path class='mark' d='M%.1f %.1fl4 8h-8z'><title>", x, y);
        mr_web_text(canvas->out, mark->label, sizeof(mark->label));
        mr_buffer_puts(canvas->out, "</title></path>\n");
        if (marks->count <= CAPTIONED_MARKS_MAX) {
            begin_caption(canvas, "tick", x, y + 8);
            mr_web_text(canvas->out, mark->label, sizeof(mark->label));
            mr_buffer_puts(canvas->out, "</text>\n");
        }
    }
}

static void put_peak(const struct canvas *canvas)
{
    const struct mr_chart *chart = canvas->chart;
    const double x = x_of(canvas, chart->peak_time), y = y_of(canvas, chart->peak);

    mr_buffer_printf(canvas->out, "<circle class='peak' cx='%.1f' cy='%.1f' r='3.5'/>", x, y);
    begin_caption(canvas, "name", x, y - 7);
    mr_buffer_printf(canvas->out, "peak %s</text>\n",
                     mr_web_amount(chart->peak, MR_UNIT_BYTES).text);
}

void mr_plot_draw(struct mr_buffer *out, const struct mr_plot *plot, const struct mr_chart *chart)
{
    struct canvas canvas = {out, *plot, chart};

    canvas.plot.high = fmax(plot->high * HEADROOM, plot->low + (double)(8 * MR_KIB));
    canvas.plot.low = plot->low * HEADROOM;
    put_size_axis(&canvas);
    put_time_axis(&canvas);
    put_curves(&canvas);
    put_phases(&canvas);
    put_marks(&canvas);
    if (chart->peak > 0)
        put_peak(&canvas);
}
