/*
 * Counts malloc's bytes in use and free. An arena's size and its top chunk take three reads, and
 * its bins take a read for each chunk.
 *
 * A snapshot walks every bin, and also predicts what malloc_trim(0) would give back.
 *
 * A recording keeps an arena's sum for as long as the arena shows no sign of change. A walk cannot
 * be spread over samples, because the bins would change meanwhile. It is made at once and paid for
 * afterwards, and until then a sample that needs another walk has no figures.
 */
#include "base/clock.h"
#include "classify/glibc/glibc.h"

#define SNAPSHOT_READS_MAX (UINT64_C(4) << 20)
#define SNAPSHOT_ATTEMPTS 16                  /* for one arena */
#define RETRY_TIME_MAX (500 * MR_MILLISECOND) /* for all arenas */
#define RETRY_PAUSE MR_MILLISECOND            /* lets a thread finish a burst of calls */

#define TRIM_KEEPS_OF_CHUNK 48 /* its header and links */
#define TRIM_KEEPS_OF_TOP 33   /* more than the smallest chunk */

/* The reads that each sample earns. They grow with RSS, as does the cost of smaps. */
#define READS_A_SAMPLE_MIN 128
#define RSS_FOR_A_READ (8 * MR_MIB)

#define SAMPLE_READS_MAX 32768
#define READS_WITHOUT_BINS 3 /* for one arena */
#define SAMPLE_ATTEMPTS 4
#define RECHECK_SAMPLES 16 /* a second change may hide the signs of the first */
#define AGREEMENT 100      /* two walks of a busy arena may differ by this part of its size */

/* What the last walk of an arena found. */
struct mr_glibc_last_walk {
    uint64_t bins_hash; /* 0 if the walk is of no further use */
    uint64_t top, system_mem, binned_bytes;
    int64_t sample;
};

/* Counts the resident whole pages in `span`, except in mappings that have a flag of `spared`. */
static uint64_t resident_bytes(const struct mr_classify_ctx *ctx, struct mr_span span,
                               unsigned spared)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    const struct mr_space *space = ctx->space;
    uint64_t bytes = 0;

    span = mr_span_round_in(span, space->page_size);
    if (span.start >= span.end)
        return 0;
    for (size_t i = mr_space_seek(space, span.start);
         i < space->count && space->items[i].start < span.end; i++) {
        const struct mr_mapping *mapping = &space->items[i];
        const struct mr_span part = mr_span_overlap(span, mr_mapping_span(mapping));

        if ((mapping->flags & spared) || mapping->rss == 0)
            continue;
        if (!mr_find_pages(ctx, part, MR_PAGES_RESIDENT, &runs))
            return MR_ABSENT;
        MR_FOR_EACH(run, &runs)
            bytes += mr_span_bytes(*run);
    }
    return bytes;
}

/*
 * malloc_trim() merges the fastbins' chunks with their free neighbours, and then drops the whole
 * pages inside every free chunk. What merges with top is in no bin any more. A thread arena keeps
 * that, and the main arena gives it back by lowering the break.
 */
static uint64_t trimmable_bytes(const struct mr_classify_ctx *ctx, const struct mr_glibc *glibc,
                                const struct mr_glibc_arena *arena, struct mr_spans *chunks)
{
    struct mr_span top = {arena->state.top, arena->state.top + arena->top_size};
    uint64_t bytes = 0;

    mr_spans_merge(chunks);
    MR_FOR_EACH(chunk, chunks) {
        const struct mr_span inside = {chunk->start + TRIM_KEEPS_OF_CHUNK, chunk->end};

        if (chunk->end == top.start)
            top.start = chunk->start;
        else if (bytes != MR_ABSENT)
            bytes = mr_bytes_add(bytes, resident_bytes(ctx, inside, MR_MAP_LOCKED));
    }

    /* Top does not end at the break once brk() has failed, or other code has moved the break. */
    if (arena->address != glibc->main_arena || mr_span_bytes(top) <= TRIM_KEEPS_OF_TOP ||
        !mr_mapping_is_brk(mr_space_find(ctx->space, top.end - 1)) ||
        mr_mapping_is_brk(mr_space_find(ctx->space, top.end)))
        return bytes;
    const uint64_t unit = MR_MAX(glibc->params.thp_pagesize, ctx->space->page_size);

    top.start = top.end - (mr_span_bytes(top) - TRIM_KEEPS_OF_TOP) / unit * unit;
    return mr_bytes_add(bytes, resident_bytes(ctx, top, 0));
}

static int walk_until_stable(struct mr_classify_ctx *ctx, struct mr_glibc *glibc, uint64_t address,
                             struct mr_glibc_arena *arena, struct mr_spans *chunks,
                             int64_t *retry_time)
{
    int result = mr_glibc_walk_bins(ctx, glibc, address, arena, chunks);

    for (int i = 1; i < SNAPSHOT_ATTEMPTS && *retry_time < RETRY_TIME_MAX; i++) {
        if (arena->is_stable || (result < 0 && result != -EAGAIN))
            break;
        const int64_t start = mr_clock_now();

        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE}, NULL);
        result = mr_glibc_walk_bins(ctx, glibc, address, arena, chunks);
        *retry_time += mr_clock_now() - start;
    }
    return result;
}

static const char *cause_of_incomplete(const struct mr_classify_ctx *ctx, int failure)
{
    if (failure == -ENODATA)
        return "some of its free lists are in swap, and were left there: the figures are too low";
    if (failure == -E2BIG || !mr_may_read(ctx))
        return "it has too many free chunks to visit: the figures are too low";
    if (failure < 0)
        return "its free lists kept changing, or are damaged: the figures may be too low. Try "
               "again when it is quieter";
    return "it kept allocating: the figures are approximate. Try again when it is quieter";
}

void mr_glibc_count_all_free(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans chunks = {0};
    struct mr_malloc_summary *summary = &ctx->layout->malloc;
    struct mr_list_walk ring = {.limit = MR_GLIBC_ARENAS_MAX, .is_ring = true};
    struct mr_glibc_arena arena;
    uint64_t system_mem = 0;
    int64_t retry_time = 0;
    bool all_stable = true;
    int failure = 0;

    if (glibc->main_arena == 0) {
        mr_classify_warn(ctx, "malloc_incomplete",
                         "the malloc arenas of process %d are in swap, or are laid out in a way "
                         "that is not known: their free bytes were not counted",
                         ctx->target->pid);
        return;
    }
    mr_limit_reads(ctx, SNAPSHOT_READS_MAX);
    summary->free = summary->trimmable = 0;
    for (uint64_t at = glibc->main_arena; mr_list_walk_next(&ring, at); at = arena.state.next) {
        const int result = walk_until_stable(ctx, glibc, at, &arena, &chunks, &retry_time);

        failure = MR_MIN(failure, result);
        all_stable &= arena.is_stable;
        system_mem += arena.state.system_mem;
        summary->free += arena.binned_bytes + arena.top_size;
        summary->trimmable =
            mr_bytes_add(summary->trimmable, trimmable_bytes(ctx, glibc, &arena, &chunks));
    }
    if (!ring.closed)
        failure = MR_MIN(failure, -EAGAIN);

    /* Free chunks that were missed would pass for a leak. */
    if (failure == 0)
        summary->in_use = system_mem - summary->free + glibc->params.mmapped_mem;
    summary->complete = failure == 0 && all_stable;
    if (!summary->complete)
        mr_classify_warn(ctx, "malloc_incomplete",
                         "the count of free malloc memory in process %d is incomplete, as %s",
                         ctx->target->pid, cause_of_incomplete(ctx, failure));
}

/* A busy arena is never stable, so a sample accepts two whole walks that agree. */
static bool walk_until_agreement(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                                 uint64_t address, struct mr_glibc_arena *arena)
{
    uint64_t before = MR_ABSENT;

    for (int i = 0; i < SAMPLE_ATTEMPTS; i++) {
        const int result = mr_glibc_walk_bins(ctx, glibc, address, arena, NULL);

        if (result == -EAGAIN)
            continue;
        if (result < 0 || arena->is_stable)
            return result == 0;
        const uint64_t used = arena->state.system_mem - arena->top_size - arena->binned_bytes;
        if (before != MR_ABSENT &&
            MR_MAX(used, before) - MR_MIN(used, before) <= arena->state.system_mem / AGREEMENT)
            return true;
        before = used;
    }
    return false;
}

/* A top that came down may have absorbed a free chunk. One that moved to a new heap left one. */
static bool bins_look_unchanged(const struct mr_glibc_last_walk *last,
                                const struct mr_glibc_arena *arena)
{
    return last->bins_hash == arena->bins_hash && arena->state.top >= last->top &&
           arena->state.system_mem >= last->system_mem &&
           last->binned_bytes <= arena->state.system_mem - arena->top_size;
}

/* Reads the arena that is number `index` in the ring, and takes its free bytes from some walk. */
static bool update_arena(struct mr_classify_ctx *ctx, struct mr_glibc *glibc, size_t index,
                         uint64_t address, struct mr_glibc_arena *arena)
{
    struct mr_glibc_last_walk *last = &glibc->last_walks.items[index];
    const int64_t sample = glibc->walk_reads.time;
    const bool may_walk = glibc->walk_reads.tokens >= 0;
    const bool is_due =
        may_walk && index == glibc->recheck_turn && sample - last->sample >= RECHECK_SAMPLES;

    if (last->bins_hash != 0 && !is_due && mr_glibc_read_arena(ctx, glibc, address, arena) == 0 &&
        bins_look_unchanged(last, arena)) {
        last->top = arena->state.top;
        last->system_mem = arena->state.system_mem;
        arena->binned_bytes = last->binned_bytes;
        return true;
    }
    last->bins_hash = 0;
    if (!may_walk || !walk_until_agreement(ctx, glibc, address, arena))
        return false;
    *last = (struct mr_glibc_last_walk){arena->is_stable ? arena->bins_hash : 0, arena->state.top,
                                        arena->state.system_mem, arena->binned_bytes, sample};
    return true;
}

/* An arena whose bins cannot be walked now counts as full, which still gives an upper bound. */
static void update_arenas(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    struct mr_list_walk ring = {.limit = MR_GLIBC_ARENAS_MAX, .is_ring = true};
    struct mr_glibc_arena arena;
    uint64_t system_mem = 0, free_bytes = 0;
    bool walked_all = true;

    for (uint64_t at = glibc->main_arena; mr_list_walk_next(&ring, at); at = arena.state.next) {
        if (!MR_EXTEND(&glibc->last_walks, (size_t)ring.count))
            return;
        if (!update_arena(ctx, glibc, (size_t)ring.count - 1, at, &arena)) {
            walked_all = false;
            (void)mr_glibc_read_arena(ctx, glibc, at, &arena);
        }
        system_mem += arena.state.system_mem;
        free_bytes += arena.binned_bytes + arena.top_size;
    }

    const uint64_t in_use = system_mem - free_bytes + glibc->params.mmapped_mem;

    if (ring.closed && walked_all) {
        ctx->layout->malloc.in_use = in_use;
        ctx->layout->malloc.free = free_bytes;
    } else if (ring.closed) {
        mr_report_counter(ctx, MR_MOST_IN_USE_COUNTER, MR_MALLOC_ARENAS, in_use);
    }
}

void mr_glibc_update_free(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    struct mr_token_bucket *bucket = &glibc->walk_reads;
    const uint64_t rss = mr_space_rss(ctx->space);
    const uint64_t earned = MR_MAX(READS_A_SAMPLE_MIN, rss / RSS_FOR_A_READ);
    const uint64_t new_pages = (rss - MR_MIN(rss, glibc->peak_rss)) / ctx->space->page_size;
    const uint64_t first_read = ctx->reads;

    /*
     * The figures go stale fastest while the process grows. So each page of a new peak pays for one
     * read, which costs us about what its page fault cost the process.
     */
    glibc->peak_rss = MR_MAX(glibc->peak_rss, rss);
    bucket->rate = (double)(earned + new_pages);
    if (ctx->exhaustive)
        bucket->tokens = 0;

    const bool in_debt = mr_token_bucket_refill(bucket, bucket->time + 1) < 0;

    /* Where reading the arenas alone takes half of what is earned, the debt is paid first. */
    if (glibc->main_arena == 0 ||
        (in_debt && 2 * READS_WITHOUT_BINS * glibc->last_walks.count >= earned))
        return;
    mr_limit_reads(ctx, ctx->exhaustive ? SNAPSHOT_READS_MAX : SAMPLE_READS_MAX);
    update_arenas(ctx, glibc);
    if (!in_debt && ++glibc->recheck_turn >= glibc->last_walks.count)
        glibc->recheck_turn = 0;
    bucket->tokens -= (double)MR_MIN(ctx->reads - first_read, SAMPLE_READS_MAX);
}
