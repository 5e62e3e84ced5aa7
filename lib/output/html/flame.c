/* The data of the flame graph. The types at the top of assets/flame.js say what it holds. */
#include "output/allocations.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/text.h"
#include "output/html/page.h"

/* Sites are taken until their text is about this large. The rest become one box. */
#define DATA_BYTES (512 * MR_KIB)
#define SITE_BYTES 24
#define REFERENCE_BYTES 6
#define FRAME_BYTES 16

struct flame {
    cJSON *frames, *sites;
    uint32_t *numbers; /* of each kept frame: its place in `frames` plus 1, or 0 */
    uint32_t frame_count;
    bool *taken; /* by site */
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

static uint32_t number_of(struct flame *flame, const struct mr_kept_frame *kept)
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

    if (flame->taken[index] || flame->bytes >= DATA_BYTES)
        return;
    flame->taken[index] = true;
    flame->bytes += SITE_BYTES + REFERENCE_BYTES * site->origin->depth;

    cJSON *row = mr_json_array(flame->sites, NULL);
    mr_json_bytes(row, NULL, site->held[MR_HELD_LIVE]);
    mr_json_bytes(row, NULL, site->held[MR_HELD_ALLOCATED]);
    for (size_t i = site->origin->depth; i-- > 0;)
        mr_json_integer(row, NULL, number_of(flame, site->origin->stack[i]));
}

static int by_allocated(const void *one, const void *other, void *context)
{
    const struct mr_account_report *sites = context;
    const size_t i = *(const size_t *)one, j = *(const size_t *)other;
    const uint64_t a = sites[i].held[MR_HELD_ALLOCATED], b = sites[j].held[MR_HELD_ALLOCATED];

    return a != b ? (a < b) - (a > b) : (i > j) - (i < j);
}

/* By turns, the largest by live bytes and the largest by allocated bytes. */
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

static void add_rest(cJSON *rest, const struct mr_account_reports *sites, const bool *taken)
{
    uint64_t live = 0, allocated = 0;

    for (size_t i = 0; i < sites->count; i++) {
        if (taken[i])
            continue;
        live = mr_account_add(live, sites->items[i].held[MR_HELD_LIVE]);
        allocated = mr_account_add(allocated, sites->items[i].held[MR_HELD_ALLOCATED]);
    }
    mr_json_bytes(rest, NULL, live);
    mr_json_bytes(rest, NULL, allocated);
}

void mr_output_flame_html(struct mr_buffer *out, const struct mr_allocation_report *allocations)
{
    const struct mr_account_reports *sites = &allocations->sites;

    if (sites->count == 0)
        return;

    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_CreateObject();
    MR_CLEANUP(mr_freep) size_t *order = calloc(sites->count, sizeof(*order));
    MR_CLEANUP(mr_freep) bool *taken = calloc(sites->count, sizeof(*taken));
    MR_CLEANUP(mr_freep)
    uint32_t *numbers = calloc(allocations->origins->frame_count, sizeof(*numbers));
    struct flame flame = {.numbers = numbers, .taken = taken};

    if (!order || !taken || !numbers) {
        out->failed = true;
        return;
    }
    flame.frames = mr_json_array(root, "frames");
    flame.sites = mr_json_array(root, "sites");
    add_sites(&flame, sites, order);
    add_rest(mr_json_array(root, "rest"), sites, taken);
    out->failed |= flame.text.failed;
    mr_buffer_free(&flame.text);

    mr_buffer_puts(out, "<section id='flames' hidden><h2>Flame graph<span class='tools'>"
                        "<input id='flame-search' type='search' placeholder='Search' "
                        "aria-label='Search functions, files and libraries'>"
                        "<button value='0' aria-pressed='true'>live</button>"
                        "<button value='1' aria-pressed='false'>allocated</button></span></h2>\n"
                        "<div id='flame'></div><p id='flame-status' role='status'></p>\n"
                        "<p class='note'>Callers are above, and a colour is a library. Click a box "
                        "to zoom in; the top one, or Escape, shows all.</p>\n");
    mr_page_data(out, "flame-data", root);
    mr_buffer_puts(out, "</section>\n");
}
