/*
 * A segment has no header. It is a run of chunks that ends in the arena's top chunk or in two
 * fenceposts, which are chunks of 16 bytes. Following the run costs at most one read a page, and
 * is done once for each segment.
 */
#include "classify/glibc/segments.h"

#include "base/array.h"
#include "base/macros.h"

#define PREV_INUSE 1
#define OTHER_FLAGS 14 /* IS_MMAPPED, NON_MAIN_ARENA, and the bit that a size has clear */
#define FENCEPOST 16
#define NONCONTIGUOUS 2 /* in the arena's flags, which follow its lock */

#define WINDOW 4096
#define READS_A_SAMPLE 65536 /* of a recording */

void mr_glibc_segments_begin(struct mr_scene *scene, struct mr_glibc_segments *segments,
                             const struct mr_glibc_ring *ring, uint64_t break_bytes)
{
    struct mr_glibc_reader reader = {.scene = scene, .reads_max = UINT64_MAX};
    struct mr_glibc_arena arena;
    int32_t flags;

    segments->total_bytes = 0;
    segments->budget = scene->thorough ? UINT64_MAX : READS_A_SAMPLE;
    if (ring->main == 0 ||
        mr_glibc_read_fresh(&reader, ring->main + sizeof(int32_t), &flags, sizeof(flags)) < 0 ||
        !(flags & NONCONTIGUOUS))
        return;
    if (mr_glibc_read_arena(&reader, ring, ring->main, &arena) == 0)
        segments->top_end = arena.body.top + arena.top_size;
    segments->total_bytes = arena.body.system_mem - MR_MIN(arena.body.system_mem, break_bytes);
}

/* The end of the run of chunks that starts at `chunk`, or 0. */
static uint64_t follow_chunks(const struct mr_scene *scene, struct mr_glibc_segments *segments,
                              uint64_t chunk, uint64_t limit)
{
    const struct mr_view *view = scene->view;
    uint64_t words[WINDOW / sizeof(uint64_t)];
    uint64_t window = UINT64_MAX;
    uint64_t size = 0;

    while (chunk < limit) {
        const bool after_fencepost = size == FENCEPOST;

        if (window != chunk / WINDOW) {
            window = chunk / WINDOW;
            if (segments->budget == 0)
                return 0;
            segments->budget--;
            if (view->read(view->context, window * WINDOW, words, WINDOW) < 0)
                return 0;
        }
        const uint64_t word = words[chunk % WINDOW / sizeof(*words) + 1];
        size = mr_glibc_chunk_size(word);
        if (size == 0 || (word & OTHER_FLAGS) || size > limit - chunk)
            return 0;
        chunk += size;
        if (chunk % scene->space->page_size == 0 &&
            (chunk == segments->top_end || (after_fencepost && size == FENCEPOST)))
            return chunk;
    }
    return 0;
}

uint64_t mr_glibc_segments_try(struct mr_scene *scene, struct mr_glibc_segments *segments,
                               uint64_t address, const uint64_t header[2], uint64_t limit)
{
    if (segments->known_bytes >= segments->total_bytes || header[0] != 0 ||
        (header[1] & (OTHER_FLAGS | PREV_INUSE)) != PREV_INUSE)
        return 0;
    const uint64_t end = follow_chunks(scene, segments, address, limit);
    struct mr_span *segment = end != 0 ? MR_PUSH(&segments->known) : NULL;

    if (!segment)
        return 0;
    *segment = (struct mr_span){address, end};
    segments->known_bytes += end - address;
    return end - address;
}

/* A chunk that starts on a page can pass for a segment's first, so what was found may overlap. */
void mr_glibc_segments_claim(struct mr_scene *scene, struct mr_glibc_segments *segments)
{
    if (segments->known.count == 0)
        return;
    mr_spans_merge(&segments->known);
    segments->known_bytes = 0;
    MR_FOR_EACH(segment, &segments->known) {
        segments->known_bytes += segment->end - segment->start;
        mr_scene_claim(scene, *segment, MR_MALLOC_ARENAS, MR_EVIDENCE_HEADER, "main arena");
    }
    mr_scene_settle(scene);
}
