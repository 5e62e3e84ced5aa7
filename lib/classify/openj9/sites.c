#include "classify/openj9/sites.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define LIVE_HEADER UINT32_C(0xb1234567) /* freeing the block overwrites it */

enum {
    WINDOW_BYTES = 64 * 1024,
    TABLE_SLOTS = 8192, /* a power of two; the VM has about 2,000 sites */
    NAME_BYTES = 200,
};

struct site {
    uint64_t name; /* its address; 0 in a free slot */
    uint64_t bytes, blocks;
};

struct scan {
    struct mr_chain chain;
    size_t tag_bytes;
    struct mr_spans runs;
    size_t site_count;
    struct site sites[TABLE_SLOTS];
    unsigned char window[WINDOW_BYTES];
};

/* The header's words and both halves of its address XOR to zero, so a copy elsewhere fails. */
static bool is_header(const struct mr_object *tag, uint64_t address)
{
    uint32_t sum = (uint32_t)address ^ (uint32_t)(address >> 32), word;

    for (size_t at = 0; at + sizeof(word) <= tag->length; at += sizeof(word)) {
        memcpy(&word, tag->bytes + at, sizeof(word));
        sum ^= word;
    }
    return sum == 0;
}

static void count_block(struct scan *scan, const unsigned char *bytes, uint64_t address)
{
    struct mr_object tag = {.length = scan->tag_bytes};

    memcpy(tag.bytes, bytes, tag.length);
    if (!is_header(&tag, address))
        return;

    const uint64_t name = mr_object_field(&scan->chain, &tag, 0, MR_J9_TAG_SITE, 8);
    const uint64_t size = mr_object_field(&scan->chain, &tag, 0, MR_J9_TAG_BYTES, 8);
    size_t slot = (name * UINT64_C(0x9e3779b97f4a7c15) >> 32) % TABLE_SLOTS;

    if (name == 0 || !mr_space_find(scan->chain.scene->space, address + size) || size > INT64_MAX)
        return;
    while (scan->sites[slot].name != 0 && scan->sites[slot].name != name)
        slot = (slot + 1) % TABLE_SLOTS;
    if (scan->sites[slot].name == 0 && ++scan->site_count > TABLE_SLOTS / 2)
        return;
    scan->sites[slot] =
        (struct site){name, scan->sites[slot].bytes + size, scan->sites[slot].blocks + 1};
}

/* Windows overlap, so that each header is whole in exactly one. */
static void scan_run(struct scan *scan, struct mr_span run)
{
    for (uint64_t at = run.start; at + scan->tag_bytes <= run.end;
         at += WINDOW_BYTES - scan->tag_bytes + sizeof(uint64_t)) {
        const size_t length = (size_t)MR_MIN(WINDOW_BYTES, run.end - at);

        if (!mr_scene_read(scan->chain.scene, at, scan->window, length))
            continue;
        for (size_t i = 0; i + scan->tag_bytes <= length; i += sizeof(uint64_t)) {
            uint32_t marker;

            memcpy(&marker, scan->window + i, sizeof(marker));
            if (marker == LIVE_HEADER)
                count_block(scan, scan->window + i, at + i);
        }
    }
}

static void scan_mapping(struct scan *scan, const struct mr_mapping *mapping)
{
    struct mr_scene *scene = scan->chain.scene;
    struct mr_span rest = {mapping->start, mapping->end};

    for (struct mr_span gap; mr_scene_next_gap(scene, rest, &gap); rest.start = gap.end) {
        const struct mr_span pages = mr_span_round_in(gap, scene->space->page_size);

        if (pages.start >= pages.end || scene->view->find_pages(scene->view->context, pages,
                                                                MR_PAGES_RESIDENT, &scan->runs) < 0)
            continue;
        MR_FOR_EACH(run, &scan->runs)
            scan_run(scan, *run);
    }
}

static int larger_first(const void *a, const void *b)
{
    const struct site *left = a, *right = b;

    return (left->bytes < right->bytes) - (left->bytes > right->bytes);
}

static void list_largest(struct scan *scan)
{
    struct mr_scene *scene = scan->chain.scene;
    struct mr_layout *layout = scene->layout;

    qsort(scan->sites, TABLE_SLOTS, sizeof(*scan->sites), larger_first);
    for (const struct site *site = scan->sites;
         site->bytes > 0 && layout->site_count < MR_SITES_MAX; site++) {
        char name[NAME_BYTES];

        /* Most are "FILE:LINE", with the folders of the machine that built the VM. */
        const char *text = mr_scene_read_string(scene, site->name, name, sizeof(name))
                               ? mr_text_base_name(name)
                               : "?";
        const char *label = mr_arena_copy(&layout->labels, text, strlen(text));

        layout->sites[layout->site_count++] =
            (struct mr_site){label ? label : "?", site->bytes, site->blocks};
    }
}

void mr_j9_find_sites(struct mr_chain chain)
{
    const uint64_t tag_bytes = mr_chain_address(&chain, 0, MR_J9_SIZE_OF_TAG);

    if (tag_bytes == 0 || tag_bytes % sizeof(uint64_t) != 0 ||
        tag_bytes > sizeof(((struct mr_object *)NULL)->bytes))
        return;

    MR_CLEANUP(mr_freep) struct scan *scan = calloc(1, sizeof(*scan));
    if (!scan)
        return;
    scan->chain = chain;
    scan->tag_bytes = (size_t)tag_bytes;
    MR_FOR_EACH(mapping, chain.scene->space) {
        if (mr_mapping_is_anonymous(mapping) && (mapping->flags & MR_MAP_WRITE) && mapping->rss > 0)
            scan_mapping(scan, mapping);
    }
    list_largest(scan);
    mr_spans_free(&scan->runs);
}
