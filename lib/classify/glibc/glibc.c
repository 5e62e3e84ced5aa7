/* glibc's malloc: the main arena, the thread arenas, and the blocks that it maps one by one. */
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/glibc/arenas.h"
#include "classify/glibc/blocks.h"
#include "classify/glibc/free_chunks.h"
#include "classify/glibc/usage.h"
#include "classify/table.h"

struct state {
    struct mr_glibc_params params;
    struct mr_glibc_blocks blocks;
    struct mr_glibc_usage usage;
    struct mr_glibc_totals totals; /* of this sample */
    bool has_totals;
};

static bool has_glibc(const struct mr_scene *scene, const struct state *state)
{
    return state->params.address != 0 || mr_glibc_module(scene);
}

static void claim_arenas(struct mr_scene *scene, void *opaque)
{
    struct state *state = opaque;

    state->has_totals = mr_glibc_read_totals(scene, &state->params, &state->totals);

    /* The break is some allocator's, but not always glibc's: tcmalloc uses it too. */
    MR_FOR_EACH(mapping, scene->space) {
        if (strcmp(mapping->name, "[heap]") == 0)
            mr_scene_claim(scene, mr_mapping_span(mapping), MR_MALLOC_ARENAS, MR_EVIDENCE_NAME,
                           state->has_totals && state->totals.has_main_arena ? "main arena"
                                                                             : mapping->name);
    }
    if (scene->readable && has_glibc(scene, state))
        mr_glibc_claim_heaps(scene);
}

static void claim_blocks(struct mr_scene *scene, void *opaque)
{
    struct state *state = opaque;

    if (scene->readable && has_glibc(scene, state))
        mr_glibc_claim_blocks(scene, &state->blocks, state->has_totals ? &state->totals : NULL);
}

static void claim_likely_arenas(struct mr_scene *scene, void *state)
{
    if (has_glibc(scene, state))
        mr_glibc_claim_likely_heaps(scene);
}

/* Where another allocator stands in, what little glibc's holds is not the program's memory. */
static void measure(struct mr_scene *scene, struct state *state)
{
    struct mr_layout *layout = scene->layout;
    const struct mr_malloc_summary *summary = &layout->malloc;

    if (!state->has_totals || !state->totals.has_main_arena || summary->allocator)
        return;
    layout->malloc.allocator = "glibc";
    if (scene->thorough)
        mr_glibc_count_free_chunks(scene, &state->params, &state->totals);
    else
        mr_glibc_usage_read(scene, &state->usage, &state->params, &state->totals);

    const bool whole = summary->in_use != MR_ABSENT;
    mr_gauges_add(&layout->gauges, "malloc_in_use", MR_MALLOC_ARENAS, summary->in_use);
    mr_gauges_add(&layout->gauges, "malloc_free", MR_MALLOC_ARENAS,
                  whole ? summary->free : MR_ABSENT);
}

static void finish(struct mr_scene *scene, void *state)
{
    claim_likely_arenas(scene, state);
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
