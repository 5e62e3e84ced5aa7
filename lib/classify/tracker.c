/*
 * A tracked process: the tracker's own memory, how much of malloc's memory it has not counted, and
 * who mapped what no other classifier knows.
 */
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "classify/table.h"
#include "model/unseen.h"
#include "track/region.h"

#define LABEL "memrecorder tracker"

/* malloc counts the chunks in a thread's cache as in use: up to 7 of each size from 32 to 1040. */
#define THREAD_CACHE_BYTES (UINT64_C(7) * 64 * (32 + 1040) / 2)

struct tracker {
    bool is_open;
    struct mr_region_file file;
    struct mr_region_state state;

    /* As this sample began, before malloc's own figures were read. */
    bool has_before;
    struct mr_track_counts before;
    uint64_t padding_before;
};

static const struct mr_mapping *find_region(const struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        if ((mapping->flags & MR_MAP_SHARED) &&
            strcmp(mapping->name, "/memfd:" MR_TRACK_MEMFD) == 0)
            return mapping;
    }
    return NULL;
}

static void claim_own(struct mr_scene *scene)
{
    const struct mr_module *library = mr_scene_find_module(scene, MR_TRACK_LIBRARY);
    const struct mr_mapping *region = find_region(scene);

    if (library)
        mr_scene_claim(scene, library->span, MR_LIBRARIES, MR_EVIDENCE_NAME, LABEL);
    for (const struct mr_mapping *at = region;
         at && at < scene->space->items + scene->space->count && at->inode == region->inode; at++)
        mr_scene_claim(scene, (struct mr_span){at->start, at->end}, MR_LIBRARIES, MR_EVIDENCE_NAME,
                       LABEL);
}

static void close_region(void *state)
{
    struct tracker *tracker = state;

    if (tracker->is_open)
        mr_region_close(&tracker->file);
    mr_region_state_free(&tracker->state);
    tracker->is_open = false;
}

static bool read_region(struct mr_scene *scene, struct tracker *tracker, unsigned parts)
{
    const struct mr_view *view = scene->view;
    const struct mr_mapping *region = view && view->open_region ? find_region(scene) : NULL;

    if (!region)
        return false;
    if (!tracker->is_open || tracker->file.inode != region->inode) {
        close_region(tracker);
        tracker->is_open = view->open_region(view->context, &tracker->file) == 0;
    }
    return tracker->is_open && mr_region_read(&tracker->file, parts, &tracker->state) == 0;
}

static struct mr_track_counts sum_owners(const struct mr_region_state *state)
{
    struct mr_track_counts sum = {0};

    MR_FOR_EACH(owner, &state->owners)
        mr_track_counts_add(&sum, owner);
    return sum;
}

static void begin(struct mr_scene *scene, void *state)
{
    struct tracker *tracker = state;

    claim_own(scene);
    tracker->has_before = read_region(scene, tracker, MR_REGION_OWNERS);
    tracker->before = sum_owners(&tracker->state);
    tracker->padding_before = tracker->state.header.mmap_padding;
}

/* A copy of libc that dlmopen has loaded has a heap of its own, which malloc_in_use leaves out. */
static bool has_one_libc(const struct mr_scene *scene)
{
    size_t count = 0;

    MR_FOR_EACH(module, scene->modules)
        count += mr_text_starts_with(module->name, "libc.so") ||
                 mr_text_starts_with(module->name, "libc-2.");
    return count == 1;
}

/*
 * A lower bound. The process runs on while it is read. All that was allocated by the end of the
 * sample, less what was freed by its start, covers the counted blocks at whatever moment malloc's
 * figure is from.
 */
static uint64_t unseen_bytes(struct mr_scene *scene, struct tracker *tracker)
{
    const struct mr_malloc_summary *summary = &scene->layout->malloc;
    const struct mr_track_header *header = &tracker->state.header;

    if (!summary->allocator || strcmp(summary->allocator, "glibc") != 0 ||
        summary->in_use == MR_ABSENT || !tracker->has_before || !has_one_libc(scene) ||
        !read_region(scene, tracker, MR_REGION_OWNERS) ||
        !(header->flags & MR_TRACK_GLIBC_MALLOC) ||
        header->inherited_bytes == MR_TRACK_INHERITED_UNKNOWN)
        return MR_ABSENT;

    const struct mr_track_counts after = sum_owners(&tracker->state);
    const uint64_t seen =
        header->inherited_bytes + (MR_MAX(header->slab_count, 2) - 1) * THREAD_CACHE_BYTES +
        mr_track_chunk_bytes(mr_region_live(after.allocated_bytes, tracker->before.freed_bytes),
                             mr_region_live(after.allocated_blocks, tracker->before.freed_blocks),
                             MR_MAX(header->mmap_padding, tracker->padding_before));

    return summary->in_use - MR_MIN(seen, summary->in_use);
}

static void add_unseen(struct mr_scene *scene, void *state)
{
    if (find_region(scene))
        mr_gauges_add(&scene->layout->gauges, MR_UNSEEN_GAUGE, MR_MALLOC_ARENAS,
                      unseen_bytes(scene, state));
}

static void name_owners(struct mr_scene *scene, void *state)
{
    struct tracker *tracker = state;

    if (!read_region(scene, tracker, MR_REGION_MAPPINGS))
        return;

    MR_FOR_EACH(mapping, &tracker->state.mappings) {
        const struct mr_span span = {mapping->start, mapping->end};
        const char *name = mr_region_owner_name(&tracker->state, mapping->owner);
        struct mr_span gap;

        if (mapping->owner != MR_TRACK_NO_MODULE && mr_scene_next_gap(scene, span, &gap))
            mr_scene_claim(scene, span, MR_UNKNOWN, MR_EVIDENCE_NONE,
                           mr_arena_copy(&scene->layout->labels, name, strlen(name)));
    }
}

const struct mr_classifier mr_tracker_classifier = {
    .name = "tracker",
    .state_size = sizeof(struct tracker),
    .passes =
        {[MR_PASS_TABLES] = begin, [MR_PASS_SUMS] = add_unseen, [MR_PASS_OWNERS] = name_owners},
    .free_state = close_region,
};
