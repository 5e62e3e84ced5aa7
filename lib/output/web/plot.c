/*
 * Draws one chart over time, for the picture and for the page.
 *
 * Nothing depends on the plot's size in pixels. The curves lie in a viewBox, and everything else
 * hangs from an <svg> whose x or y is a percentage. So a page can stretch the plot, and
 * assets/chart.js zooms by changing the viewBox and the x of each element of class `timed`.
 */
#include "output/web/web.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"

/* In pixels. */
enum {
    PAGE_WIDTH = 1000, /* about what a page gives a plot, for the spacing of labels */
    CHARACTER = 7,
    SIZE_TICK_MIN = 30,
    TIME_TICK_MIN = 64,
    AXIS_DEPTH = 24,
    PHASE_GAP = 2,
    MARK_DEPTH = 12,
    LANE_DEPTH = 40,
    BAR_WIDTH = 3,
    BAR_MIN = 2,
    BAR_MAX = 17,
};

#define TIME_TICKS_MAX 11
#define HEADROOM 1.1 /* for the peak's label */
#define CAPTIONED_MARKS_MAX 3
#define LINE (-1) /* in place of a layer */

/* Browsers add a path's steps up as floats, which are exact for whole numbers up to 2^24. */
#define PAGE_UNITS 1e7
#define PAGE_HEIGHT_UNITS_MAX 1e9 /* Chromium does not paint a path that is 10^10 high. */
#define UNITS_PER_PIXEL 10 /* in a picture; assets/picture.css scales the line's width by this */

struct canvas {
    struct mr_buffer *out;
    struct mr_plot plot;
    const struct mr_chart *chart;
    double x_units;    /* in the width of the curves */
    double unit_bytes; /* in one unit of their height */
    double x, y;       /* where the path that is being written has got to */
};

static double percent_at(const struct canvas *canvas, int64_t time)
{
    return 100 * fmin((double)time / fmax((double)canvas->chart->duration, 1), 1);
}

static double percent_below_top(const struct canvas *canvas, double bytes)
{
    return 100 * (canvas->plot.high - bytes) / (canvas->plot.high - canvas->plot.low);
}

/*
 * Returns a layer's outer edge, above zero (side 1) or below it (-1). Later layers lie within it.
 * Each is rounded to `unit` by itself, so that the difference of two edges is a layer's own size.
 */
static double layer_edge(const struct mr_chart_sample *sample, int layer, int side, double unit)
{
    double sum = 0;

    if (layer == LINE)
        return round(sample->total / unit);
    for (int i = layer; i < MR_CATEGORY_COUNT; i++)
        sum += round(fmax(side * sample->categories[i], 0) / unit);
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
        plot->high = fmax(plot->high, layer_edge(sample, 0, 1, 1));
        plot->low = fmin(plot->low, layer_edge(sample, 0, -1, 1));
    }
}

/* A list of these is in rising order, and ends with one that has no name. */
struct axis_unit {
    const char *name;
    double size;
};

/* Moves `*unit` on to the unit of an axis, and returns how many of it lie between two ticks. */
static double choose_step(const struct axis_unit **unit, double least)
{
    while ((*unit)[1].name && (*unit)[1].size < 2 * least)
        ++*unit;
    least = fmax(least / (*unit)->size, 1);

    const double ten = pow(10, ceil(log10(least)));

    return ten / 5 >= least ? ten / 5 : ten / 2 >= least ? ten / 2 : ten;
}

static void put_size_axis(const struct canvas *canvas)
{
    static const struct axis_unit units[] = {
        {"B", 1},        {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
        {"TiB", 0x1p40}, {"PiB", 0x1p50}, {"EiB", 0x1p60}, {0}};
    const struct mr_plot *plot = &canvas->plot;
    const struct axis_unit *unit = units;
    const double step = choose_step(&unit, (plot->high - plot->low) * SIZE_TICK_MIN / plot->height);

    mr_buffer_puts(canvas->out, "<g class='sizes'>");
    for (int i = (int)ceil(plot->low / unit->size / step); i * step * unit->size <= plot->high;
         i++) {
        const char *sign = i < 0 ? "−" : plot->signs ? "+" : "";

        mr_buffer_printf(canvas->out,
                         "<svg y='%.2f%%'><line class='%s' x2='100%%'/>"
                         "<text class='tick end' x='-8' y='4'>%s</text></svg>\n",
                         percent_below_top(canvas, i * step * unit->size), i ? "grid" : "axis",
                         i ? mr_phrase("%s%g %s", sign, abs(i) * step, unit->name).text : "0");
    }
    mr_buffer_puts(canvas->out, "</g>");
}

static void put_time_axis(const struct canvas *canvas)
{
    static const struct axis_unit units[] = {{"ms", 1e6},   {"s", 1e9},     {"min", 60e9},
                                             {"h", 3600e9}, {"d", 86400e9}, {0}};
    const int64_t duration = canvas->chart->duration;
    const int64_t least = duration / MR_MIN(canvas->plot.width / TIME_TICK_MIN, TIME_TICKS_MAX);
    const struct axis_unit *unit = units;
    const int64_t step = llround(choose_step(&unit, (double)least));
    const int64_t length = (int64_t)unit->size;

    mr_buffer_puts(canvas->out, "<g class='times'>");
    for (int64_t count = 0; count <= duration / length; count += step)
        mr_buffer_printf(canvas->out,
                         "<svg x='%.2f%%'><line class='axis' y2='4'/>"
                         "<text class='tick middle' y='18'>%" PRId64 " %s</text></svg>\n",
                         percent_at(canvas, count * length), count, unit->name);
    mr_buffer_puts(canvas->out, "</g>");
}

/* Relative steps are half as long as absolute ones. `y` points up, and SVG's points down. */
static void put_step(struct canvas *canvas, bool begins_piece, double x, double y)
{
    mr_buffer_printf(canvas->out, "%c%.0f %.0f", begins_piece ? 'm' : ' ', x - canvas->x,
                     canvas->y - y + 0.0);
    canvas->x = x;
    canvas->y = y;
}

/* The path has one piece between each two gaps. If `filled`, each starts and ends at zero. */
static void put_curve(struct canvas *canvas, const char *css_class, int layer, int side,
                      bool filled)
{
    const struct mr_chart_samples *samples =
        layer == LINE ? &canvas->chart->line : &canvas->chart->stack;
    bool open = false;

    canvas->x = canvas->y = 0;
    mr_buffer_printf(canvas->out, "<path class='%s' d='", css_class);
    MR_FOR_EACH(sample, samples) {
        const double x = round(percent_at(canvas, sample->time) / 100 * canvas->x_units);
        const bool is_gap = isnan(sample->total);

        if (is_gap && open)
            put_step(canvas, false, x, canvas->y);
        if (is_gap == open && filled)
            put_step(canvas, !open, x, 0);
        if (!is_gap)
            put_step(canvas, !open && !filled, x,
                     layer_edge(sample, layer, side, canvas->unit_bytes));
        open = !is_gap;
    }
    mr_buffer_puts(canvas->out, "'/>\n");
}

/* Each layer reaches to zero and the next is painted over it, which leaves no seams. */
static void put_curves(struct canvas *canvas)
{
    const struct mr_plot *plot = &canvas->plot;
    const bool is_dense = canvas->chart->line.count > 2 * (size_t)plot->width;

    mr_buffer_printf(canvas->out,
                     "<svg class='curves' viewBox='0 %.1f %.0f %.1f' preserveAspectRatio='none'>\n",
                     -plot->high / canvas->unit_bytes, canvas->x_units,
                     (plot->high - plot->low) / canvas->unit_bytes);
    put_curve(canvas, "under", LINE, 1, true);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_phrase name = plot->layer_prefix ? mr_phrase("%s%d", plot->layer_prefix, i)
                                                         : mr_phrase("%s", mr_categories[i].name);

        /* The last layer is drawn even if it is empty, so that the script finds the gaps. */
        if (i == MR_CATEGORY_COUNT - 1 ? canvas->chart->stack.count == 0
                                       : !mr_chart_has_layer(canvas->chart, i))
            continue;
        put_curve(canvas, mr_phrase("layer %s above", name.text).text, i, 1, true);
        if (plot->signs)
            put_curve(canvas, mr_phrase("layer %s below", name.text).text, i, -1, true);
    }
    put_curve(canvas, is_dense ? "total dense" : "total", LINE, 1, false);
    mr_buffer_puts(canvas->out, "</svg>\n");
}

/* This and begin_span() leave the <svg> tag open for more attributes. */
static void begin_at(const struct canvas *canvas, const char *css_class, int64_t time)
{
    mr_buffer_printf(canvas->out, "<svg class='timed %s' x='%.7g%%'", css_class,
                     percent_at(canvas, time));
}

/* A span is `padding` pixels wider than its time. It keeps some width, or it would not be drawn. */
static void begin_span(const struct canvas *canvas, const char *css_class, int64_t from, int64_t to,
                       int padding)
{
    const double end = percent_at(canvas, to), pixel = 100.0 / canvas->plot.width;

    begin_at(canvas, css_class, from);
    mr_buffer_printf(canvas->out, " width='%.2f%%'",
                     fmax(end - percent_at(canvas, from) + padding * pixel, pixel / 2));
    if (canvas->plot.page_unit > 0)
        mr_buffer_printf(canvas->out, " data-to='%.7g' data-padding='%d'", end, padding);
}

/* A caption goes beside its point, on the side that has more room. */
static void put_caption(const struct canvas *canvas, const char *css_class, int64_t time, int y,
                        const char *text)
{
    const bool leftward = percent_at(canvas, time) > 50;

    mr_buffer_printf(canvas->out, "<text class='caption %s%s' x='%d' y='%d'>", css_class,
                     leftward ? " end" : "", leftward ? -8 : 8, y);
    mr_web_text(canvas->out, text, MR_WEB_TEXT_MAX);
    mr_buffer_puts(canvas->out, "</text>");
}

static void put_phases(const struct canvas *canvas)
{
    const struct mr_chart_marks *phases = &canvas->chart->phases;

    MR_FOR_EACH(phase, phases) {
        const int64_t end =
            phase + 1 < phases->items + phases->count ? phase[1].time : canvas->chart->duration;
        const double percent = percent_at(canvas, end) - percent_at(canvas, phase->time);
        const double room = (percent / 100 * canvas->plot.width - 10) / CHARACTER;

        begin_span(canvas, "phase", phase->time, end, -PHASE_GAP);
        mr_buffer_puts(canvas->out, " y='-22' height='18'>");
        mr_web_wrap(canvas->out, "<title>", phase->label, MR_WEB_TEXT_MAX, "</title>");
        mr_buffer_puts(canvas->out,
                       "<rect width='100%' height='18' rx='4'/><text class='name' x='6' y='13'>");
        mr_web_text(canvas->out, room >= 3 ? phase->label : "", (size_t)fmax(room, 0));
        mr_buffer_puts(canvas->out, "</text></svg>\n");
        if (phase->time > 0) {
            begin_at(canvas, "border", phase->time);
            mr_buffer_puts(canvas->out, "><line y2='100%'/></svg>\n");
        }
    }
}

static void put_peak(const struct canvas *canvas)
{
    const struct mr_chart *chart = canvas->chart;

    begin_at(canvas, "peak", chart->peak_time);
    mr_buffer_printf(canvas->out, " y='%.2f%%' data-size='%.0f'><circle r='3.5'/>",
                     percent_below_top(canvas, chart->peak), chart->peak / canvas->unit_bytes);
    put_caption(canvas, "name", chart->peak_time, -7,
                mr_phrase("peak %s", mr_amount(MR_UNIT_BYTES, chart->peak).text).text);
    mr_buffer_puts(canvas->out, "</svg>\n");
}

static void put_marks(const struct canvas *canvas)
{
    const struct mr_chart_marks *marks = &canvas->chart->marks;

    MR_FOR_EACH(mark, marks) {
        begin_at(canvas, "mark", mark->time);
        mr_buffer_printf(canvas->out, " y='%d'>", AXIS_DEPTH);
        mr_web_wrap(canvas->out, "<title>", mark->label, MR_WEB_TEXT_MAX, "</title>");
        mr_buffer_puts(canvas->out, "<path d='m0 0 4 8h-8z'/>");
        if (marks->count <= CAPTIONED_MARKS_MAX)
            put_caption(canvas, "tick", mark->time, 8, mark->label);
        mr_buffer_puts(canvas->out, "</svg>\n");
    }
}

/* Lanes: the rows of bars for the rounds of disclaim and for the trims */

static struct mr_phrase describe_rounds(const struct mr_chart_bar *bar)
{
    const struct mr_traffic *traffic = &bar->traffic;
    struct mr_phrase subject = {"Round"}, paged_out = {""}, marked = {""};

    if (bar->count > 1 && bar->idle > 0)
        subject = mr_phrase("%" PRIu64 " rounds, %" PRIu64 " held back", bar->count, bar->idle);
    else if (bar->count > 1)
        subject = mr_count_of(bar->count, "round");
    else if (bar->idle > 0)
        subject = mr_phrase("Round held back");
    if (traffic->marked > 0)
        marked = mr_phrase("%s marked as cold, ", mr_units_size(traffic->marked).text);
    if (traffic->paged_out > 0 || (traffic->marked == 0 && bar->idle < bar->count))
        paged_out = mr_phrase("%s paged out, ", mr_units_size(traffic->paged_out).text);
    return mr_phrase("%s: %s%s%s came back", subject.text, paged_out.text, marked.text,
                     mr_units_size(traffic->refaulted).text);
}

static struct mr_phrase describe_trims(const struct mr_chart_bar *bar)
{
    const struct mr_phrase subject =
        bar->count > 1 ? mr_count_of(bar->count, "trim") : mr_phrase("Trim");

    if (bar->idle == bar->count)
        return mr_phrase("%s: not measured", subject.text);
    return mr_phrase("%s: %s released", subject.text, mr_units_size(bar->traffic.paged_out).text);
}

/* Bars stand for different numbers of rounds, so each is as high as the mean of its own. */
static double mean_taken(const struct mr_chart_bar *bar)
{
    return ((double)bar->traffic.paged_out + (double)bar->traffic.marked) / (double)bar->count;
}

static double mean_returned(const struct mr_chart_bar *bar)
{
    return (double)bar->traffic.refaulted / (double)bar->count;
}

/* Only a picture has these keys. A page says the same in a note below the chart. */
static void put_lane_key(const struct canvas *canvas, const char *css_class, int y,
                         const char *text)
{
    if (canvas->plot.page_unit == 0)
        mr_buffer_printf(canvas->out,
                         "<svg x='100%%' y='%d'><rect class='%s' x='28' width='%d' height='11'/>"
                         "<text class='tick' x='41' y='10'>%s</text></svg>\n",
                         y, css_class, BAR_WIDTH, text);
}

static void put_lane(const struct canvas *canvas, const struct mr_chart_lane *lane, int y)
{
    const bool is_trims = lane == &canvas->chart->trims;
    double largest = 1;
    bool marked = false;

    MR_FOR_EACH(bar, lane) {
        largest = fmax(largest, fmax(mean_taken(bar), mean_returned(bar)));
        marked |= bar->traffic.marked > 0;
    }
    mr_buffer_printf(canvas->out,
                     "<svg class='lane' y='%d'><line class='grid' x2='100%%'/>"
                     "<text class='tick end' x='-8' y='4'>%s</text><g transform='translate(%g)'>\n",
                     y, is_trims ? "trims" : "rounds", -BAR_WIDTH / 2.0);
    MR_FOR_EACH(bar, lane) {
        /* A round that paged out nothing still gets a short bar. */
        const double rise = BAR_MIN + round((BAR_MAX - BAR_MIN) * mean_taken(bar) / largest);
        const double drop = ceil((BAR_MAX - BAR_MIN) * mean_returned(bar) / largest);

        begin_span(canvas, "event", bar->time, bar->end, BAR_WIDTH);
        mr_buffer_puts(canvas->out, ">");
        mr_web_wrap(canvas->out, "<title>",
                    (is_trims ? describe_trims(bar) : describe_rounds(bar)).text, MR_WEB_TEXT_MAX,
                    "</title>");
        mr_buffer_printf(canvas->out, "<rect class='taken' y='-%.0f' width='100%%' height='%.0f'/>",
                         rise, rise);
        if (drop > 0)
            mr_buffer_printf(canvas->out,
                             "<rect class='returned' y='1' width='100%%' height='%.0f'/>", drop);
        mr_buffer_puts(canvas->out, "</svg>\n");
    }
    mr_buffer_puts(canvas->out, "</g>");
    if (is_trims) {
        put_lane_key(canvas, "taken", -11, "released");
    } else {
        put_lane_key(canvas, "taken", -13, marked ? "marked as cold" : "paged out");
        put_lane_key(canvas, "returned", 2, "came back");
    }
    mr_buffer_puts(canvas->out, "</svg>\n");
}

int mr_plot_depth(const struct mr_chart *chart)
{
    return AXIS_DEPTH + (chart->marks.count > 0 ? MARK_DEPTH : 0) +
           LANE_DEPTH * ((chart->rounds.count > 0) + (chart->trims.count > 0));
}

static void put_below_plot(const struct canvas *canvas)
{
    const struct mr_chart *chart = canvas->chart;
    const int last_lane = mr_plot_depth(chart) - LANE_DEPTH / 2;

    mr_buffer_puts(canvas->out, "<svg y='100%'>");
    put_time_axis(canvas);
    put_marks(canvas);
    if (chart->rounds.count > 0)
        put_lane(canvas, &chart->rounds, last_lane - (chart->trims.count > 0 ? LANE_DEPTH : 0));
    if (chart->trims.count > 0)
        put_lane(canvas, &chart->trims, last_lane);
    mr_buffer_puts(canvas->out, "</svg>");
}

void mr_plot_draw(struct mr_buffer *out, const struct mr_plot *plot, const struct mr_chart *chart)
{
    struct canvas canvas = {.out = out, .plot = *plot, .chart = chart};

    canvas.plot.low = plot->low * HEADROOM;
    canvas.plot.high = fmax(plot->high * HEADROOM, canvas.plot.low + (double)(8 * MR_KIB));
    if (plot->page_unit > 0) {
        canvas.plot.width = PAGE_WIDTH;
        canvas.x_units = PAGE_UNITS;
        canvas.unit_bytes = plot->page_unit;
        while (canvas.plot.high - canvas.plot.low > PAGE_HEIGHT_UNITS_MAX * canvas.unit_bytes)
            canvas.unit_bytes *= 2;
        mr_buffer_printf(out,
                         "<svg class='chart plot%s' style='--height:%dpx;margin-block:%dpx %dpx' "
                         "data-us='%" PRId64 "' data-unit='%.0f'>\n",
                         plot->signs ? " signs" : "", plot->height,
                         chart->phases.count > 0 ? 28 : 10, mr_plot_depth(chart),
                         chart->duration / MR_MICROSECOND, canvas.unit_bytes);
    } else {
        canvas.x_units = UNITS_PER_PIXEL * plot->width;
        canvas.unit_bytes = (canvas.plot.high - canvas.plot.low) / (UNITS_PER_PIXEL * plot->height);
        mr_buffer_printf(out, "<svg x='%d' y='%d' width='%d' height='%d'>\n", plot->left, plot->top,
                         plot->width, plot->height);
    }
    put_size_axis(&canvas);
    put_curves(&canvas);
    put_phases(&canvas);
    if (chart->peak > 0)
        put_peak(&canvas);
    put_below_plot(&canvas);
    mr_buffer_puts(out, "</svg>\n");
}
