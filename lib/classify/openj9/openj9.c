/*
 * The classifier for OpenJ9. It prefers the running VM's own lists, then a javacore, which is
 * older, and then guesses. The VM's segments lie inside malloc's arenas and its own heaps below 4
 * GiB, and many are smaller than a page, so they are claimed first, and by the byte.
 */
#include "classify/openj9/openj9.h"

#define SCRATCH_SEGMENT_BYTES (16 * MR_MIB)
#define SCRATCH_BYTES_MAX (256 * MR_MIB) /* for one compilation */

static const struct mr_module *find_libj9vm(const struct mr_classify_ctx *ctx)
{
    return mr_find_module(ctx, "libj9vm2");
}

static bool find_vm(struct mr_classify_ctx *ctx, struct mr_j9 *j9, const struct mr_module *libj9vm)
{
    if (j9->vm != 0 || !mr_long_walk_begin(ctx, &j9->vm_search))
        return j9->vm != 0;
    const int result = mr_j9_find_vm(ctx, j9, libj9vm);

    mr_long_walk_end(ctx, &j9->vm_search);
    /* A VM that is starting has no J9RAS yet, and a recording looks again. */
    if (result < 0 && (ctx->thorough || mr_has_run_java(ctx)))
        mr_classify_warn(
            ctx, "openj9_unreadable",
            "%s, so OpenJ9's memory is classified by name and shape only. A javacore "
            "gives more: see 'snapshot --javacore'",
            result == -ENODATA
                ? "j9ddr.dat is missing or damaged"
                : "the VM cannot be found: it is starting, or its record is paged out");
    return result == 0;
}

static void claim_from_lists(struct mr_classify_ctx *ctx, struct mr_j9 *j9)
{
    /* All lists are read before the slow search for sites, so they are close to smaps in time. */
    ctx->is_reading_tables = true;
    mr_j9_update_parts(ctx, j9);
    mr_j9_report_categories(ctx, j9);
    ctx->is_reading_tables = false;
    mr_j9_report_heap_live(ctx, j9);
    if (ctx->generations)
        mr_j9_report_generations(ctx, j9);
    for (size_t id = 0; id < MR_J9_PART_COUNT; id++) {
        if (id == MR_J9_PART_DATA_CACHE && ctx->thorough)
            mr_j9_find_sites(ctx, j9);
        mr_claim_all(ctx, &j9->parts[id].ranges);
    }
    j9->lists_were_read =
        j9->parts[MR_J9_PART_HEAP].is_complete && j9->parts[MR_J9_PART_CLASS_SEGMENTS].is_complete;
}

static void claim_from_tables(struct mr_classify_ctx *ctx, void *state)
{
    struct mr_j9 *j9 = state;
    const struct mr_module *libj9vm = find_libj9vm(ctx);

    j9->lists_were_read = false;
    if (libj9vm)
        ctx->layout->runtime = MR_RUNTIME_OPENJ9;
    if (libj9vm && ctx->readable && find_vm(ctx, j9, libj9vm))
        claim_from_lists(ctx, j9);
    if (ctx->javacore)
        mr_j9_use_javacore(ctx, j9);
}

static bool needs_guesses(const struct mr_classify_ctx *ctx, const struct mr_j9 *j9)
{
    return !j9->lists_were_read && find_libj9vm(ctx);
}

/* The pass for shapes would be too late: other classifiers have the files and [heap] by then. */
static void claim_by_guess(struct mr_classify_ctx *ctx, void *state)
{
    if (needs_guesses(ctx, state))
        mr_j9_guess_from_smaps(ctx);
}

/*
 * A compilation can end between our reading of smaps and of the lists. Its scratch segments are
 * then in no list, but they still have their size, and their pages have gone.
 */
static void claim_freed_scratch(struct mr_classify_ctx *ctx, void *state)
{
    const struct mr_j9 *j9 = state;
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};

    if (j9->vm == 0 || !ctx->readable)
        return;
    MR_FOR_EACH(mapping, ctx->space) {
        if (mapping->rss == 0 || mr_mapping_bytes(mapping) < SCRATCH_SEGMENT_BYTES ||
            !mr_mapping_is_anonymous(mapping))
            continue;
        for (struct mr_span rest = mr_mapping_span(mapping), gap;
             mr_next_unclaimed(ctx, &rest, &gap);) {
            const uint64_t size = mr_span_bytes(gap);
            const struct mr_span first = {gap.start, gap.start + SCRATCH_SEGMENT_BYTES};

            if (size % SCRATCH_SEGMENT_BYTES == 0 && size <= SCRATCH_BYTES_MAX &&
                gap.start % ctx->space->page_size == 0 &&
                mr_find_pages(ctx, first, MR_PAGES_RESIDENT, &runs) && runs.count == 0)
                mr_claim(ctx, gap, MR_JIT_DATA, MR_EVIDENCE_SHAPE, "freed, scratch-sized");
        }
    }
}

/* Splits malloc's bytes in use between the VM and other code, such as JNI libraries. */
static void report_malloc_shares(struct mr_classify_ctx *ctx, const struct mr_j9 *j9)
{
    const struct mr_counter *in_use = mr_counter_find(&ctx->layout->counters, "malloc_in_use");
    const uint64_t by_all = in_use ? in_use->bytes : MR_ABSENT;

    /* Until it loads a class, the VM counts large mappings that none of its lists has yet. */
    uint64_t by_vm =
        j9->parts[MR_J9_PART_CLASS_SEGMENTS].ranges.count > 0 ? j9->allocated_bytes : MR_ABSENT;

    for (size_t i = 0; i < MR_J9_PART_COUNT && by_vm != MR_ABSENT; i++) {
        const struct mr_j9_part *part = &j9->parts[i];

        by_vm = part->is_complete ? by_vm - MR_MIN(by_vm, part->mapped_bytes) : MR_ABSENT;
    }
    /* If that is more than malloc has handed out, the VM maps memory that we do not know about. */
    if (by_all != MR_ABSENT && by_vm > by_all)
        by_vm = MR_ABSENT;
    mr_report_counter(ctx, "malloc_outside_vm", MR_MALLOC_ARENAS,
                      by_all == MR_ABSENT || by_vm == MR_ABSENT ? MR_ABSENT : by_all - by_vm);
    mr_report_counter(ctx, "malloc_by_vm", MR_MALLOC_ARENAS, by_vm);
}

static void mark_unrecognised(struct mr_classify_ctx *ctx)
{
    unsigned expected =
        MR_CATEGORY_BIT(MR_HEAP) | MR_CATEGORY_BIT(MR_CLASS_SEGMENTS) | MR_CATEGORY_BIT(MR_GC_DATA);

    if (mr_find_module(ctx, "libj9jit"))
        expected |= MR_CATEGORY_BIT(MR_CODE_CACHE) | MR_CATEGORY_BIT(MR_JIT_DATA);

    /* A VM that is starting has none of them yet. */
    const unsigned missing = mr_missing_categories(ctx, expected);
    if (missing && (mr_has_run_java(ctx) || mr_has_unexplained_memory(ctx, 0)))
        mr_mark_unrecognised(
            ctx, missing, "openj9_unrecognised", "OpenJ9's own lists were not read%s. %s",
            ctx->javacore ? ", and the javacore has no addresses for that memory" : "",
            ctx->readable ? MR_NAME_IT_WITH_RULES : MR_READ_IT_LIVE);
}

static void summarise(struct mr_classify_ctx *ctx, void *state)
{
    const struct mr_j9 *j9 = state;

    if (j9->vm != 0 && ctx->readable)
        report_malloc_shares(ctx, j9);
    if (needs_guesses(ctx, j9))
        mark_unrecognised(ctx);
}

static void free_state(void *state)
{
    struct mr_j9 *j9 = state;

    for (size_t i = 0; i < MR_J9_PART_COUNT; i++) {
        free(j9->parts[i].ranges.items);
        mr_vm_history_free(&j9->parts[i].history);
    }
    mr_vm_history_free(&j9->region_history);
    free(j9->categories.items);
}

const struct mr_classifier mr_openj9_classifier = {
    .state_size = sizeof(struct mr_j9),
    .passes = {[MR_PASS_TABLES] = claim_from_tables,
               [MR_PASS_STRUCTURES] = claim_by_guess,
               [MR_PASS_SHAPE] = claim_freed_scratch,
               [MR_PASS_SUMMARY] = summarise},
    .free_state = free_state,
};
