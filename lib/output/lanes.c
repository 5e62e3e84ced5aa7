#include "output/lanes.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/array.h"
#include "base/clock.h"
#include "output/digest.h"

/* In pixels, as in assets/chart.js. */
enum {
    FIRST_LANE = 40, /* below the plot: past the axis and the triangles */
    LANE = 40,
    BAR_MAX = 17,
    BAR_MIN = 2,
};

struct lane {
    const char *name;
    const struct mr_chart_lane *ticks;
    struct mr_phrase (*label)(const struct mr_chart_tick *tick);
    double largest; /* bar, in bytes */
};

static struct mr_phrase label_rounds(const struct mr_chart_tick *tick)
{
    const struct mr_traffic *traffic = &tick->traffic;
    char subject[64] = "Round", out[48] = "", marked[48] = "";
    struct mr_phrase label;

    if (tick->count > 1 && tick->idle > 0)
        (void)snprintf(subject, sizeof(subject), "%" PRIu64 " rounds, %" PRIu64 " held back",
                       tick->count, tick->idle);
    else if (tick->count > 1)
        (void)snprintf(subject, sizeof(subject), "%" PRIu64 " rounds", tick->count);
    else if (tick->idle > 0)
        (void)snprintf(subject, sizeof(subject), "Round held back");
    if (traffic->marked > 0)
        (void)snprintf(marked, sizeof(marked), "%s marked as cold, ",
                       mr_units_size(traffic->marked).text);
    if (traffic->paged_out > 0 || (traffic->marked == 0 && tick->idle < tick->count))
        (void)snprintf(out, sizeof(out), "%s paged out, ", mr_units_size(traffic->paged_out).text);
    (void)snprintf(label.text, sizeof(label.text), "%s: %s%s%s came back", subject, out, marked,
                   mr_units_size(traffic->refaulted).text);
    return label;
}

static struct mr_phrase label_trims(const struct mr_chart_tick *tick)
{
    char subject[32] = "Trim";
    struct mr_phrase label;

    if (tick->count > 1)
        (void)snprintf(subject, sizeof(subject), "%" PRIu64 " trims", tick->count);
    if (tick->idle == tick->count)
        (void)snprintf(label.text, sizeof(label.text), "%s: not measured", subject);
    else
        (void)snprintf(label.text, sizeof(label.text), "%s: %s released", subject,
                       mr_units_size(tick->traffic.paged_out).text);
    return label;
}

/* Ticks stand for different numbers of rounds, so a bar is the mean of its own. */
static double taken(const struct mr_chart_tick *tick)
{
    return ((double)tick->traffic.paged_out + (double)tick->traffic.marked) / (double)tick->count;
}

static double returned(const struct mr_chart_tick *tick)
{
    return (double)tick->traffic.refaulted / (double)tick->count;
}

/* Those that have a tick. Returns how many. */
static size_t find_lanes(struct lane lanes[2], const struct mr_chart *chart)
{
    const struct lane all[] = {{"rounds", &chart->rounds, label_rounds, 1},
                               {"trims", &chart->trims, label_trims, 1}};
    size_t count = 0;

    for (size_t i = 0; i < MR_COUNT_OF(all); i++) {
        if (all[i].ticks->count == 0)
            continue;

        struct lane *lane = &lanes[count++];

        *lane = all[i];
        MR_FOR_EACH(tick, lane->ticks)
            lane->largest = fmax(lane->largest, fmax(taken(tick), returned(tick)));
    }
    return count;
}

/* The pixels above the lane's line, and below. A round that took nothing still has a mark. */
static double rise(const struct lane *lane, const struct mr_chart_tick *tick)
{
    return BAR_MIN + round((BAR_MAX - BAR_MIN) * taken(tick) / lane->largest);
}

static double drop(const struct lane *lane, const struct mr_chart_tick *tick)
{
    return ceil((BAR_MAX - BAR_MIN) * returned(tick) / lane->largest);
}

int mr_lanes_height(const struct mr_chart *chart)
{
    return LANE * ((chart->rounds.count > 0) + (chart->trims.count > 0));
}

static void draw_lane(struct mr_buffer *out, const struct mr_plot *plot, const struct lane *lane,
                      double y, int64_t duration)
{
    const double scale = plot->width / fmax((double)duration, 1);

    mr_buffer_printf(out,
                     "<path class='grid' d='M%.1f %.1fh%.1f'/>"
                     "<text class='tick end' x='%.1f' y='%.1f'>%s</text>\n",
                     plot->left, y, plot->width, plot->left - 8, y + 4, lane->name);
    MR_FOR_EACH(tick, lane->ticks) {
        const double x = plot->left + scale * (double)tick->time - 1.5;
        const double width = scale * (double)(tick->end - tick->time) + 3;

        mr_buffer_printf(
            out, "<g><title>%s</title><path class='taken' d='M%.1f %.0fh%.1fv-%.0fh-%.1fz'/>",
            lane->label(tick).text, x, y, width, rise(lane, tick), width);
        if (drop(lane, tick) > 0)
            mr_buffer_printf(out, "<path class='returned' d='M%.1f %.0fh%.1fv%.0fh-%.1fz'/>", x,
                             y + 1, width, drop(lane, tick), width);
        mr_buffer_puts(out, "</g>\n");
    }
}

static void draw_key(struct mr_buffer *out, const char *style, double x, double y, const char *text)
{
    mr_buffer_printf(out,
                     "<rect class='%s' x='%.1f' y='%.1f' width='3' height='11'/>"
                     "<text class='tick' x='%.1f' y='%.1f'>%s</text>\n",
                     style, x, y, x + 13, y + 10, text);
}

void mr_lanes_draw(struct mr_buffer *out, const struct mr_plot *plot, const struct mr_chart *chart)
{
    struct lane lanes[2];
    const size_t count = find_lanes(lanes, chart);
    const double key = plot->left + plot->width + 28;

    for (size_t i = 0; i < count; i++) {
        const double y = plot->top + plot->height + FIRST_LANE + ((double)i + 0.5) * LANE;
        bool marked = false;

        MR_FOR_EACH(tick, lanes[i].ticks)
            marked |= tick->traffic.marked > 0;
        draw_lane(out, plot, &lanes[i], y, chart->duration);
        if (lanes[i].ticks == &chart->trims) {
            draw_key(out, "taken", key, y - 11, "released");
        } else {
            draw_key(out, "taken", key, y - 13, marked ? "marked as cold" : "paged out");
            draw_key(out, "returned", key, y + 2, "came back");
        }
    }
}

void mr_lanes_describe(cJSON *list, const struct mr_chart *chart)
{
    struct lane lanes[2];
    const size_t count = find_lanes(lanes, chart);

    for (size_t i = 0; i < count; i++) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "name", lanes[i].name);

        cJSON *ticks = mr_json_array(object, "ticks");
        MR_FOR_EACH(tick, lanes[i].ticks) {
            cJSON *item = mr_json_object(ticks, NULL);

            mr_json_integer(item, "us", tick->time / MR_MICROSECOND);
            mr_json_integer(item, "endUs", tick->end / MR_MICROSECOND);
            mr_json_number(item, "rise", rise(&lanes[i], tick));
            mr_json_number(item, "drop", drop(&lanes[i], tick));
            mr_json_string(item, "label", lanes[i].label(tick).text);
        }
    }
}
