/* glibc's malloc: the main arena, the thread arenas, and the blocks that it maps one by one. */
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "classify/glibc/arenas.h"
#include "classify/glibc/blocks.h"
#include "classify/glibc/free_chunks.h"
#include "classify/glibc/usage.h"
#include "classify/table.h"

/* Before mapped blocks that cannot be found count as an unknown layout. */
#define STAY_CHECKS 50       /* a millisecond apart */
#define FAILED_SAMPLES_MAX 3 /* of a recording */

struct state {
    struct mr_glibc_params params;
    struct mr_glibc_ring ring;
    struct mr_glibc_blocks blocks;
    struct mr_glibc_usage usage;
    struct mr_glibc_totals totals; /* of this sample */
    bool has_totals;
    unsigned failed_samples; /* in a row, in which malloc had blocks and none was ever found */
};

static bool has_glibc(const struct mr_scene *scene, const struct state *state)
{
    return state->params.address != 0 || mr_glibc_module(scene);
}

/* Where another allocator stands in, the categories are that one's. */
static void mark_unrecognised(struct mr_scene *scene, unsigned categories, const char *reason)
{
    if (!scene->layout->malloc.allocator)
        mr_scene_mark_unrecognised(scene, categories, "malloc_unrecognised",
                                   "%s. This glibc may be newer than memrecorder, or modified. Try "
                                   "a newer memrecorder, or name the memory with --rules",
                                   reason);
}

static bool is_break(const struct mr_mapping *mapping)
{
    return mapping && strcmp(mapping->name, "[heap]") == 0;
}

/* The break is some allocator's, but not always glibc's. Returns how much of it is. */
static uint64_t claim_break(struct mr_scene *scene, uint64_t main_start)
{
    const bool is_main = is_break(mr_space_find(scene->space, main_start));
    uint64_t end = main_start;

    MR_FOR_EACH(mapping, scene->space) {
        if (!is_break(mapping))
            continue;
        mr_scene_claim(scene, mr_mapping_span(mapping), MR_MALLOC_ARENAS, MR_EVIDENCE_NAME,
                       is_main ? "main arena" : mapping->name);
        end = mapping->end;
    }
    return is_main ? end - main_start : 0;
}

static void claim_arenas(struct mr_scene *scene, void *opaque)
{
    struct state *state = opaque;
    struct mr_glibc_totals *totals = &state->totals;

    state->has_totals = mr_glibc_read_totals(scene, &state->params, totals);
    if (!state->has_totals)
        *totals = (struct mr_glibc_totals){0};
    const uint64_t break_bytes = claim_break(scene, totals->main_start);

    if (!scene->readable || !has_glibc(scene, state))
        return;
    if (state->params.unrecognised) {
        mark_unrecognised(scene,
                          MR_CATEGORY_BIT(MR_MALLOC_ARENAS) | MR_CATEGORY_BIT(MR_MALLOC_LARGE),
                          "malloc's parameters were not found in glibc's data");
        return;
    }
    if (totals->main_start != 0 && state->ring.main == 0)
        mr_glibc_find_ring(scene, state->params.address, &state->ring);
    mr_glibc_segments_begin(scene, &state->blocks.segments, &state->ring, break_bytes);
    mr_glibc_segments_claim(scene, &state->blocks.segments);
    if (!mr_glibc_claim_heaps(scene, &state->ring, totals->hugetlb_page))
        mark_unrecognised(scene, MR_CATEGORY_BIT(MR_MALLOC_ARENAS),
                          "glibc has thread arenas, and their heaps have no known header");
}

/* Blocks that come and go are missed when they are mapped after smaps was read. */
static bool blocks_stay(struct mr_scene *scene, struct state *state)
{
    struct mr_glibc_totals now;

    for (int i = 0; i < STAY_CHECKS; i++) {
        nanosleep(&(struct timespec){.tv_nsec = MR_MILLISECOND}, NULL);
        if (!mr_glibc_read_totals(scene, &state->params, &now) || now.blocks < state->totals.blocks)
            return false;
    }
    return true;
}

static void claim_blocks(struct mr_scene *scene, void *opaque)
{
    struct state *state = opaque;

    if (!scene->readable || !has_glibc(scene, state) || state->params.unrecognised)
        return;
    const bool found =
        mr_glibc_claim_blocks(scene, &state->blocks, state->has_totals ? &state->totals : NULL);

    /* Every glibc that has fastbins has a known header. */
    if (found || mr_glibc_has_fastbins(&state->ring))
        state->failed_samples = 0;
    else if (state->failed_samples < FAILED_SAMPLES_MAX)
        state->failed_samples = blocks_stay(scene, state) ? state->failed_samples + 1 : 0;

    if (state->failed_samples >= (scene->thorough ? 1 : FAILED_SAMPLES_MAX))
        mark_unrecognised(scene, MR_CATEGORY_BIT(MR_MALLOC_LARGE),
                          "glibc counts blocks that it mapped one by one, and none was found");
}

/* Whether so little is allocated that no allocator unknown to us can be standing in for glibc's. */
static bool is_nearly_empty(const struct mr_space *space)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, space)
        bytes += mapping->anonymous + mapping->swap;
    return bytes < MR_MIB;
}

/* Where another allocator stands in, what little glibc's holds is not the program's memory. */
static void measure(struct mr_scene *scene, struct state *state)
{
    struct mr_layout *layout = scene->layout;
    struct mr_malloc_summary *summary = &layout->malloc;
    const struct mr_glibc_totals *totals = &state->totals;

    if (!state->has_totals || summary->allocator)
        return;
    if (totals->main_start == 0) {
        /* malloc has no arena yet. A recording's means must count the time before it has. */
        if (totals->blocks == 0 && (scene->thorough || !is_nearly_empty(scene->space)))
            return;
        *summary = (struct mr_malloc_summary){.in_use = totals->block_bytes, .complete = true};
    } else if (scene->thorough) {
        mr_glibc_count_free_chunks(scene, &state->ring, totals);
    } else {
        mr_glibc_usage_read(scene, &state->usage, &state->ring, totals);
    }
    summary->allocator = "glibc";

    const bool whole = summary->in_use != MR_ABSENT;
    mr_gauges_add(&layout->gauges, "malloc_in_use", MR_MALLOC_ARENAS, summary->in_use);
    mr_gauges_add(&layout->gauges, "malloc_free", MR_MALLOC_ARENAS,
                  whole ? summary->free : MR_ABSENT);
}

static void finish(struct mr_scene *scene, void *state)
{
    if (has_glibc(scene, state))
        mr_glibc_claim_likely_heaps(scene);
    measure(scene, state);
}

static void free_state(void *opaque)
{
    struct state *state = opaque;

    mr_glibc_blocks_free(&state->blocks);
    mr_glibc_usage_free(&state->usage);
}

const struct mr_classifier mr_glibc_classifier = {
    .name = "glibc",
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_STRUCTURES] = claim_arenas,
               [MR_PASS_SEARCH] = claim_blocks,
               [MR_PASS_SHAPE] = finish},
    .free_state = free_state,
};
