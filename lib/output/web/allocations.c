/* The page's drawings of tracked allocations. */
#include "output/web/web.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/containers.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "output/origin.h"

#define CALLER_CHARACTERS 60
#define NAME_CHARACTERS 300
#define CHART_HEIGHT 220
#define LAYERS_MAX 7 /* page.css has a colour for each, and one for the rest. */

static void put_stack(struct mr_buffer *out, const struct mr_kept_origin *origin)
{
    mr_buffer_puts(out, "<ol>");
    for (size_t i = 0; i < origin->depth; i++) {
        const struct mr_frame *frame = &origin->stack[i]->frame;

        mr_web_wrap(out, "<li>", frame->function, NAME_CHARACTERS, " <span class='faint'>");
        mr_web_text(out, frame->file, NAME_CHARACTERS);
        if (frame->line > 0)
            mr_buffer_printf(out, ":%" PRIu32, frame->line);
        mr_web_wrap(out, " ", frame->library, NAME_CHARACTERS, "</span>");
    }
    mr_buffer_puts(out, "</ol>");
}

void mr_web_origin(struct mr_buffer *out, const struct mr_kept_origin *origin)
{
    const struct mr_label callers = mr_origin_callers(origin);

    if (origin->depth > 0)
        mr_buffer_puts(out, "<details><summary>");
    mr_web_text(out, mr_origin_label(origin).text, MR_WEB_TEXT_MAX);
    if (origin->depth == 0)
        return;
    if (callers.text[0]) {
        mr_web_wrap(out, " <small class='faint'>&lt; ", callers.text, CALLER_CHARACTERS,
                    "</small>");
    }
    mr_buffer_puts(out, "</summary>");
    put_stack(out, origin);
    mr_buffer_puts(out, "</details>");
}

void mr_web_sparkline(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                      const struct mr_account_report *account)
{
    const int64_t first = allocations->times[0];
    const int64_t span = allocations->times[allocations->step_count - 1] - first;
    uint64_t highest = 0;

    for (size_t i = 0; i < allocations->step_count; i++)
        highest = MR_MAX(highest, account->series[i]);
    if (span == 0 || highest == 0)
        return;
    mr_buffer_puts(out, "<svg class='spark' viewBox='0 0 120 20'><path d='M0 20");
    for (size_t i = 0; i < allocations->step_count; i++)
        mr_buffer_printf(out, " %.0f %.1f",
                         120 * (double)(allocations->times[i] - first) / (double)span,
                         20 - 19 * (double)account->series[i] / (double)highest);
    mr_buffer_puts(out, "V20z'/></svg>");
}

/* The charts of live bytes */

/* The accounts that get a layer of their own. All others share the layer that follows. */
struct layers {
    const struct mr_account_report *items[LAYERS_MAX + 1]; /* The last is room for sorting. */
    size_t count;
};

/* Picks the accounts with the highest peaks, so that memory that was freed again also shows. */
static struct layers pick_layers(const struct mr_account_reports *accounts)
{
    struct layers layers = {0};

    MR_FOR_EACH(account, accounts) {
        size_t at = layers.count;

        if (account->peak == 0)
            continue;
        for (; at > 0 && layers.items[at - 1]->peak < account->peak; at--)
            layers.items[at] = layers.items[at - 1];
        layers.items[at] = account;
        layers.count = MR_MIN(layers.count + 1, LAYERS_MAX);
    }
    return layers;
}

static struct mr_chart_sample sample_at(const struct mr_account_reports *accounts,
                                        const struct layers *layers, int64_t time, size_t step)
{
    struct mr_chart_sample sample = {.time = time};

    MR_FOR_EACH(account, accounts) {
        size_t layer = 0;

        while (layer < layers->count && layers->items[layer] != account)
            layer++;
        sample.categories[layer] += (double)account->series[step];
        sample.total += (double)account->series[step];
    }
    return sample;
}

static void put_key(struct mr_buffer *out, size_t layer, const char *label, double bytes)
{
    mr_buffer_printf(
        out, "<span class='key' data-layer='owner%zu'><i class='swatch owner%zu'></i><span title='",
        layer, layer);
    mr_web_text(out, label, MR_WEB_TEXT_MAX);
    mr_buffer_puts(out, "'>");
    mr_web_text(out, label, MR_WEB_TEXT_MAX);
    mr_buffer_printf(out, "</span><b>%s</b></span>\n", mr_amount(MR_UNIT_BYTES, bytes).text);
}

static void put_chart(struct mr_buffer *out, const struct mr_report *report,
                      const struct mr_account_reports *accounts, const struct layers *layers)
{
    const struct mr_allocation_report *allocations = &report->allocations;
    MR_CLEANUP(mr_chart_free)
    struct mr_chart chart = {.duration = allocations->times[allocations->step_count - 1]};
    struct mr_plot plot = {.height = CHART_HEIGHT, .page_unit = 1, .layer_prefix = "owner"};
    struct mr_chart_sample sample = {0};

    for (size_t i = 0; i < allocations->step_count; i++) {
        sample = sample_at(accounts, layers, allocations->times[i], i);
        out->failed |= mr_chart_add_sample(&chart.line, &sample) < 0 ||
                       mr_chart_add_sample(&chart.stack, &sample) < 0;
    }
    MR_FOR_EACH(phase, &report->phases)
        out->failed |= mr_chart_add_mark(&chart.phases, phase->start, phase->name) < 0;
    out->failed |= mr_chart_close(&chart) < 0;
    mr_plot_fit(&plot, &chart);
    mr_plot_draw(out, &plot, &chart);

    mr_buffer_printf(out, "<div class='keys'><span class='faint'>at %s</span>\n",
                     mr_units_duration(chart.duration).text);
    for (size_t i = 0; i < layers->count; i++)
        put_key(out, i, mr_origin_label(layers->items[i]->origin).text, sample.categories[i]);
    if (mr_chart_has_layer(&chart, (int)layers->count))
        put_key(out, layers->count, "the others", sample.categories[layers->count]);
    mr_buffer_puts(out, "</div>");
}

void mr_web_malloc_charts(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_allocation_report *allocations = &report->allocations;
    const struct {
        const char *name;
        const struct mr_account_reports *accounts;
    } views[] = {{"libraries", &allocations->libraries}, {"sites", &allocations->sites}};
    const char *hidden = "";

    if (allocations->times[allocations->step_count - 1] <= allocations->times[0])
        return;
    for (size_t i = 0; i < MR_COUNT_OF(views); i++) {
        const struct layers layers = pick_layers(views[i].accounts);

        if (layers.count == 0)
            continue;
        mr_buffer_printf(out, "<div class='owners' data-name='%s'%s>\n", views[i].name, hidden);
        put_chart(out, report, views[i].accounts, &layers);
        mr_buffer_puts(out, "</div>\n");
        hidden = " hidden";
    }
}

/* The flame graph. assets/flame.js lays it out, and the types at its top describe this data. */

/* Sites are taken until their text is about this large. The rest become one box. */
#define DATA_BYTES (512 * MR_KIB)
#define SITE_BYTES 24
#define REFERENCE_BYTES 6
#define FRAME_BYTES 16

struct flame {
    cJSON *frames, *sites;
    uint32_t *numbers; /* of each kept frame: its place in `frames` plus 1, or 0 */
    uint32_t frame_count;
    bool *added; /* by site */
    size_t bytes;
    struct mr_buffer text;
};

static void add_name(struct flame *flame, cJSON *row, const char *name, uint32_t line)
{
    mr_buffer_clear(&flame->text);
    mr_text_escape(&flame->text, name);
    if (name[0] && line > 0)
        mr_buffer_printf(&flame->text, ":%" PRIu32, line);
    mr_json_string(row, NULL, mr_buffer_text(&flame->text));
    flame->bytes += flame->text.length;
}

static uint32_t find_or_add_frame(struct flame *flame, const struct mr_kept_frame *kept)
{
    uint32_t *number = &flame->numbers[kept->number];

    if (*number == 0) {
        cJSON *row = mr_json_array(flame->frames, NULL);

        add_name(flame, row, mr_frame_label(&kept->frame).text, 0);
        add_name(flame, row, kept->frame.library, 0);
        add_name(flame, row, mr_text_base_name(kept->frame.file), kept->frame.line);
        flame->bytes += FRAME_BYTES;
        *number = ++flame->frame_count;
    }
    return *number - 1;
}

static void add_site(struct flame *flame, const struct mr_account_reports *sites, size_t index)
{
    const struct mr_account_report *site = &sites->items[index];

    if (flame->added[index] || flame->bytes >= DATA_BYTES)
        return;
    flame->added[index] = true;
    flame->bytes += SITE_BYTES + REFERENCE_BYTES * site->origin->depth;

    cJSON *row = mr_json_array(flame->sites, NULL);
    mr_json_bytes(row, NULL, site->held[MR_HELD_LIVE]);
    mr_json_bytes(row, NULL, site->held[MR_HELD_ALLOCATED]);
    for (size_t i = site->origin->depth; i-- > 0;)
        mr_json_integer(row, NULL, find_or_add_frame(flame, site->origin->stack[i]));
}

static int by_allocated(const void *one, const void *other, void *context)
{
    const struct mr_account_report *sites = context;
    const size_t i = *(const size_t *)one, j = *(const size_t *)other;
    const uint64_t a = sites[i].held[MR_HELD_ALLOCATED], b = sites[j].held[MR_HELD_ALLOCATED];

    return a != b ? (a < b) - (a > b) : (i > j) - (i < j);
}

/* Adds, by turns, the next largest site by live bytes and the next by allocated bytes. */
static void add_sites(struct flame *flame, const struct mr_account_reports *sites, size_t *order)
{
    for (size_t i = 0; i < sites->count; i++)
        order[i] = i;
    qsort_r(order, sites->count, sizeof(*order), by_allocated, sites->items);
    for (size_t i = 0; i < sites->count; i++) {
        if (sites->items[i].held[MR_HELD_LIVE] > 0)
            add_site(flame, sites, i);
        add_site(flame, sites, order[i]);
    }
}

static void add_rest(cJSON *rest, const struct mr_account_reports *sites, const bool *added)
{
    uint64_t live = 0, allocated = 0;

    for (size_t i = 0; i < sites->count; i++) {
        if (added[i])
            continue;
        live = mr_account_add(live, sites->items[i].held[MR_HELD_LIVE]);
        allocated = mr_account_add(allocated, sites->items[i].held[MR_HELD_ALLOCATED]);
    }
    mr_json_bytes(rest, NULL, live);
    mr_json_bytes(rest, NULL, allocated);
}

/* Every '<' is escaped, so that a name cannot end the element. */
static void put_data(struct mr_buffer *out, const cJSON *root)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    out->failed |= mr_json_print(&json, root, false) < 0;
    mr_buffer_puts(out, "<script id='flame-data' type='application/json'>");
    for (char *rest = json.data; rest;) {
        mr_buffer_puts(out, strsep(&rest, "<"));
        mr_buffer_puts(out, rest ? "\\u003c" : "");
    }
    mr_buffer_puts(out, "</script>\n");
}

void mr_web_flame_graph(struct mr_buffer *out, const struct mr_allocation_report *allocations)
{
    const struct mr_account_reports *sites = &allocations->sites;

    if (sites->count == 0)
        return;

    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_CreateObject();
    MR_CLEANUP(mr_freep) size_t *order = calloc(sites->count, sizeof(*order));
    MR_CLEANUP(mr_freep) bool *added = calloc(sites->count, sizeof(*added));
    MR_CLEANUP(mr_freep)
    uint32_t *numbers = calloc(allocations->origins->frame_count, sizeof(*numbers));
    struct flame flame = {.numbers = numbers, .added = added};

    if (!order || !added || !numbers) {
        out->failed = true;
        return;
    }
    flame.frames = mr_json_array(root, "frames");
    flame.sites = mr_json_array(root, "sites");
    add_sites(&flame, sites, order);
    add_rest(mr_json_array(root, "rest"), sites, added);
    out->failed |= flame.text.failed;
    mr_buffer_free(&flame.text);

    mr_buffer_puts(out, "<section id='flames' hidden><h2>Flame graph<span class='tools'>"
                        "<input id='flame-search' type='search' placeholder='Search' "
                        "aria-label='Search functions, files and libraries'>"
                        "<button value='0' aria-pressed='true'>live</button>"
                        "<button value='1' aria-pressed='false'>allocated</button></span></h2>\n"
                        "<div id='flame'></div><p id='flame-status' role='status'></p>\n"
                        "<p class='note'>Callers are above. The largest libraries each have a "
                        "colour, and the rest are grey. Click a box to zoom in; the top one, or "
                        "Escape, shows all.</p>\n");
    put_data(out, root);
    mr_buffer_puts(out, "</section>\n");
}
