/*
 * OpenJ9 when its lists cannot be read. A javacore's ranges count as far as they still fit the
 * mappings. For the rest there are the names and shapes of the mappings.
 */
#include <fnmatch.h>

#include "base/text.h"
#include "classify/openj9/javacore.h"
#include "classify/openj9/openj9.h"

#define OTHER_PROCESS "%s is a javacore of another process: "
#define DISCLAIM_PREFIX "omrvmem_"
#define CODE_CACHE_MIN (8 * MR_MIB)
#define GUARD_MAX (64 * MR_KIB)
#define STACK_MAX (32 * MR_MIB)
#define COMPRESSED_LIMIT (64 * MR_GIB) /* 32 bits, shifted by at most 4 */

/* The VM disclaims memory to files such as omrvmem_000018151_UTCbNV. Returns that pid, or 0. */
static pid_t disclaim_file_pid(const struct mr_mapping *mapping)
{
    const char *name = mr_text_base_name(mapping->name);

    if (!mr_text_starts_with(name, DISCLAIM_PREFIX))
        return 0;
    name += strlen(DISCLAIM_PREFIX);
    return strspn(name, "0123456789") == 9 ? (pid_t)strtol(name, NULL, 10) : 0;
}

/* Returns true if the range could still be what the javacore says. */
static bool fits_mappings(const struct mr_claim *range, const struct mr_space *space)
{
    const struct mr_mapping *first = mr_space_find(space, range->span.start);
    const struct mr_mapping *last = mr_space_find(space, range->span.end - 1);

    if (!first || !last)
        return false;
    if (range->category == MR_SHARED_CLASSES)
        return first->flags & last->flags & MR_MAP_SHARED;
    if (range->category == MR_CODE_CACHE)
        return first->flags & MR_MAP_EXEC;
    if (range->category == MR_HEAP)
        return true;
    /* An old javacore counts a stack's guard page in, so only the end is sure to be writable. */
    return (last->flags & MR_MAP_WRITE) &&
           (mr_mapping_is_anonymous(last) || disclaim_file_pid(last) != 0);
}

/*
 * Threads end and classes are unloaded, so a few ranges may have gone. The code cache and the
 * shared cache stay. Low addresses are the same in every run, and prove nothing for a 64-bit VM.
 */
static bool addresses_agree(const struct mr_javacore *core, const struct mr_space *space)
{
    size_t compared = 0, fitting = 0;

    MR_FOR_EACH(range, &core->ranges) {
        const bool fits = fits_mappings(range, space);

        if (!fits && (range->category == MR_CODE_CACHE || range->category == MR_SHARED_CLASSES))
            return false;
        if (!mr_space_is_32_bit(space) && range->span.start <= UINT32_MAX)
            continue;
        compared++;
        fitting += fits;
    }
    return 2 * fitting >= compared;
}

int mr_javacore_match(const struct mr_javacore *core, const struct mr_space *space, pid_t pid,
                      struct mr_error *error)
{
    bool is_openj9 = false;

    MR_FOR_EACH(mapping, space) {
        is_openj9 |= mr_text_starts_with(mr_text_base_name(mapping->name), "libj9vm");
        if (pid == 0)
            pid = disclaim_file_pid(mapping);
    }
    if (!is_openj9)
        return mr_error_set(error, -EXDEV, OTHER_PROCESS "this one has not loaded OpenJ9",
                            core->path);
    if (pid != 0 && core->pid != 0 && pid != core->pid)
        return mr_error_set(error, -EXDEV, OTHER_PROCESS "pid %d wrote it, and this is pid %d",
                            core->path, core->pid, pid);
    if (!addresses_agree(core, space))
        return mr_error_set(error, -EXDEV,
                            OTHER_PROCESS "its segments are not among this one's mappings. Take "
                                          "both from one run of the VM",
                            core->path);
    return 0;
}

void mr_j9_use_javacore(struct mr_classify_ctx *ctx, const struct mr_j9 *j9)
{
    struct mr_span heap = {UINT64_MAX, 0};

    if (!ctx->javacore->is_complete)
        mr_classify_warn(ctx, "javacore_cut_off",
                         "the javacore is cut short, and was used as far as it goes. Segments that "
                         "it no longer lists count under other categories");
    if (!mr_counter_find(&ctx->layout->counters, MR_J9_TOTAL_COUNTER))
        mr_counter_list_merge(&ctx->layout->counters, &ctx->javacore->counters);
    if (j9->lists_were_read)
        return;

    MR_FOR_EACH(range, &ctx->javacore->ranges) {
        const char *label = range->label;

        if (range->category == MR_HEAP &&
            (strcmp(label, "nursery") == 0 || strcmp(label, "tenure") == 0))
            heap = (struct mr_span){MR_MIN(heap.start, range->span.start),
                                    MR_MAX(heap.end, range->span.end)};
        /* A thread's name belongs to the javacore, which the layout may outlive. */
        if (fits_mappings(range, ctx->space))
            mr_claim(ctx, range->span, range->category, range->evidence,
                     range->category == MR_THREAD_STACKS ? mr_copy_label(ctx, label) : label);
    }
    mr_resolve_claims(ctx);

    /*
     * A javacore lists only committed regions. The nursery and the tenure are the heap's two ends,
     * unless -Xgc:splitheap has let other memory lie between them.
     */
    if (mr_space_covers(ctx->space, heap, mr_mapping_is_anonymous))
        mr_claim(ctx, heap, MR_HEAP, MR_EVIDENCE_RUNTIME, "uncommitted");
}

/* C290M21F1A64P_app_G45L00, in a folder of any name. */
static bool is_shared_cache(const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_SHARED) && fnmatch("C[0-9][0-9][0-9]*A[36][24]P_*_G[0-9][0-9]*",
                                                       mr_text_base_name(mapping->name), 0) == 0;
}

static void claim_files(struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        const struct mr_span span = mr_mapping_span(mapping);

        if (is_shared_cache(mapping))
            mr_claim(ctx, span, MR_SHARED_CLASSES, MR_EVIDENCE_NAME, "shared class cache");
        else if (disclaim_file_pid(mapping) == 0)
            continue;
        else if (mapping->flags & MR_MAP_EXEC)
            mr_claim(ctx, span, MR_CODE_CACHE, MR_EVIDENCE_NAME, "compiled code");
        else if (mapping->end <= 4 * MR_GIB)
            mr_claim(ctx, span, MR_RUNTIME_OTHER, MR_EVIDENCE_NAME, "allocations below 4 GiB");
        else
            mr_claim(ctx, span, MR_JIT_DATA, MR_EVIDENCE_NAME, "JIT disclaim file");
    }
    mr_resolve_claims(ctx);
}

/* Returns the first range of that category in the javacore, or NULL. */
static const struct mr_claim *find_in_javacore(const struct mr_classify_ctx *ctx,
                                               enum mr_category category)
{
    if (!ctx->javacore)
        return NULL;
    MR_FOR_EACH(range, &ctx->javacore->ranges) {
        if (range->category == category)
            return range;
    }
    return NULL;
}

static bool may_be_code(const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_WRITE) && (mapping->flags & MR_MAP_EXEC) && !mapping->name[0];
}

static void guess_code_cache(struct mr_classify_ctx *ctx)
{
    struct mr_span largest = {0};

    for (struct mr_span run = {0}; mr_space_next_run(ctx->space, &run, 0, may_be_code);) {
        const struct mr_mapping *first = mr_space_find(ctx->space, run.start);
        const struct mr_mapping *below = mr_space_find(ctx->space, run.start - 1);

        /* One library can make every stack executable. A stack has a guard below it. */
        if (below && !(below->flags & MR_MAP_READ) && mr_mapping_bytes(below) <= GUARD_MAX &&
            mr_mapping_bytes(first) <= STACK_MAX)
            run.start = first->end;
        if (mr_span_bytes(run) > mr_span_bytes(largest))
            largest = run;
    }
    if (mr_span_bytes(largest) >= CODE_CACHE_MIN)
        mr_claim(ctx, largest, MR_CODE_CACHE, MR_EVIDENCE_SHAPE, "compiled code");
}

/* The VM reserves and commits later. The break and a JNI library's blocks are committed at once. */
static bool is_low_reservation(const struct mr_mapping *mapping)
{
    return mapping->end <= COMPRESSED_LIMIT && (mapping->flags & MR_MAP_NORESERVE) &&
           mr_mapping_is_anonymous(mapping);
}

/*
 * With compressed references the lowest reservation holds classes and threads, and the heap is
 * above it. If the lowest touches the break, the kernel calls it [heap].
 */
static void guess_low_reservations(struct mr_classify_ctx *ctx)
{
    const struct mr_claim *listed = find_in_javacore(ctx, MR_HEAP);
    struct mr_span run = {0}, heap = {0};

    /* In a 32-bit VM everything is low, malloc's heaps too. */
    if (mr_space_is_32_bit(ctx->space) ||
        !mr_space_next_run(ctx->space, &run, 0, is_low_reservation) || run.end >= 4 * MR_GIB)
        return;
    mr_claim(ctx, run, MR_RUNTIME_OTHER, MR_EVIDENCE_SHAPE, "allocations below 4 GiB");

    while (mr_space_next_run(ctx->space, &run, 0, is_low_reservation)) {
        if (mr_span_bytes(run) > mr_span_bytes(heap) &&
            (!listed || (listed->span.start >= run.start && listed->span.start < run.end)))
            heap = run;
    }
    mr_claim(ctx, heap, MR_HEAP, MR_EVIDENCE_SHAPE, "Java heap");
}

void mr_j9_guess_from_smaps(struct mr_classify_ctx *ctx)
{
    claim_files(ctx);
    if (!find_in_javacore(ctx, MR_CODE_CACHE))
        guess_code_cache(ctx);
    guess_low_reservations(ctx);
}
