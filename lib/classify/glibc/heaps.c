/*
 * The mappings in which arenas grow.
 *
 * A thread arena has heaps. A heap has 64 MiB, is aligned to that, starts with a struct heap_info,
 * and is made accessible from the bottom up. From glibc 2.35 to 2.41, a heap has four huge pages if
 * the tunable glibc.malloc.hugetlb is 2 or more.
 *
 * The main arena has segments when it cannot use the program break: after brk() has failed, or
 * under that tunable. A segment has no header. It is a run of chunks that ends in the top chunk or
 * in two fenceposts. Following the run costs at most one read a page, and is done once for each
 * segment.
 */
#include "classify/glibc/glibc.h"

#define HEAP_MAX_SIZE (64 * MR_MIB)
#define HUGE_PAGES_A_HEAP 4
#define HEAP_INFO_MAX 64 /* the arena follows it: after 32 bytes, and after 48 since glibc 2.35 */
#define HEAPS_MAX 8192   /* 64 GiB of the smallest heaps */

/* A heap may merge with other memory below it. The limit keeps vast shadow memory cheap. */
#define MISSES_MAX 64

/* Go's arenas have the shape of heaps, and become accessible by this much at a time. */
#define GO_ARENA_STEP (4 * MR_MIB)

/* No program has this many full heaps in a row, so a larger mapping is some other reservation. */
#define GUESSED_RUN_MAX (1024 * HEAP_MAX_SIZE)

#define NONCONTIGUOUS_BIT 2 /* in the arena's flags, which follow its lock */
#define OTHER_SIZE_BITS 14  /* IS_MMAPPED, NON_MAIN_ARENA, and the bit that a size has clear */
#define FENCEPOST_SIZE 16
#define SEGMENT_WINDOW 4096
#define SEGMENT_READS_A_SAMPLE 65536 /* of a recording */

struct heap_info {
    uint64_t ar_ptr, prev, size, mprotect_size;
};

struct search {
    struct mr_classify_ctx *ctx;
    struct mr_glibc *glibc;
    uint64_t smallest, largest; /* the sizes that a heap may have */
    size_t recognised, unrecognised;
};

/* Returns 1 if a heap starts at `address`, 0 if none does, or -1 if that cannot be read. */
static int read_heap(const struct search *search, uint64_t address, struct heap_info *info)
{
    if (!mr_read_bytes(search->ctx, address, info, sizeof(*info)))
        return -1;
    const uint64_t arena_offset = info->ar_ptr % search->smallest;

    return arena_offset >= sizeof(*info) && arena_offset <= HEAP_INFO_MAX &&
           info->prev % search->smallest == 0 &&
           (info->prev == 0) == (info->ar_ptr - arena_offset == address) && info->size > 0 &&
           info->size % search->ctx->space->page_size == 0 && info->size <= info->mprotect_size &&
           info->mprotect_size <= search->largest;
}

/* The chunks follow the header, and in an arena's first heap also the arena. */
static void note_chunks(const struct search *search, uint64_t address, const struct heap_info *info)
{
    const uint64_t arena =
        info->prev ? 0 : search->glibc->state_offset + sizeof(struct mr_glibc_state);
    const uint64_t first = address + info->ar_ptr % search->smallest + arena;
    struct mr_span *chunks = MR_PUSH(&search->glibc->heaps);

    if (chunks)
        *chunks = (struct mr_span){mr_round_up(first, MR_GLIBC_ALIGNMENT), address + info->size};
    search->ctx->out_of_memory |= !chunks;
}

/* The larger size applies if the accessible part, or the rest, reaches past the smaller size. */
static void claim_heap(const struct search *search, uint64_t address, const struct heap_info *info)
{
    const struct mr_mapping *rest =
        mr_space_find(search->ctx->space, address + info->mprotect_size);
    const bool is_large =
        info->mprotect_size > search->smallest ||
        (address % search->largest == 0 && rest && !(rest->flags & MR_MAP_ACCESS) &&
         rest->end - address >= search->largest);
    const uint64_t size = is_large ? search->largest : search->smallest;

    mr_claim(search->ctx, (struct mr_span){address, address + size}, MR_MALLOC_ARENAS,
             MR_EVIDENCE_HEADER, "thread arena");
    note_chunks(search, address, info);
}

/* An arena's top chunk is in its newest heap, and each heap names the one before it. */
static void claim_heaps_of_arena(struct search *search, uint64_t arena, uint64_t top)
{
    struct mr_list_walk list = {.limit = HEAPS_MAX};
    struct heap_info info;
    uint64_t address = top - top % search->smallest;
    int found = read_heap(search, address, &info);

    if (found <= 0 || info.ar_ptr != arena) {
        address = top - top % search->largest;
        found = read_heap(search, address, &info);
    }
    if (found <= 0 || info.ar_ptr != arena) {
        search->unrecognised += found >= 0;
        return;
    }
    do {
        claim_heap(search, address, &info);
        address = info.prev;
    } while (++search->recognised < HEAPS_MAX && mr_list_walk_next(&list, address) &&
             read_heap(search, address, &info) > 0 && info.ar_ptr == arena);
}

static bool may_hold_heaps(const struct mr_mapping *mapping)
{
    return mr_mapping_is_anonymous(mapping) &&
           (mapping->flags & (MR_MAP_WRITE | MR_MAP_EXEC | MR_MAP_DONTFORK)) == MR_MAP_WRITE;
}

static void search_mapping(const struct search *search, const struct mr_mapping *mapping)
{
    uint64_t address = mr_round_up(mapping->start, search->smallest);
    struct heap_info info;

    for (unsigned misses = 0; address < mapping->end && misses < MISSES_MAX;
         address += search->smallest) {
        if (mr_is_unclaimed(search->ctx, address) && read_heap(search, address, &info) > 0)
            claim_heap(search, address, &info);
        else
            misses++;
    }
}

bool mr_glibc_claim_heaps(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    const uint64_t huge_page = glibc->params.hp_pagesize;
    const uint64_t huge_size = huge_page != 0 ? HUGE_PAGES_A_HEAP * huge_page : HEAP_MAX_SIZE;
    struct search search = {.ctx = ctx,
                            .glibc = glibc,
                            .smallest = MR_MIN(HEAP_MAX_SIZE, huge_size),
                            .largest = MR_MAX(HEAP_MAX_SIZE, huge_size)};
    struct mr_list_walk ring = {.limit = MR_GLIBC_ARENAS_MAX, .is_ring = true};
    struct mr_glibc_state state;

    glibc->heaps.count = 0;
    for (uint64_t arena = glibc->main_arena; mr_list_walk_next(&ring, arena); arena = state.next) {
        if (!mr_read_bytes(ctx, arena + glibc->state_offset, &state, sizeof(state)))
            break;
        if (arena != glibc->main_arena)
            claim_heaps_of_arena(&search, arena, state.top);
    }
    ctx->layout->traits.arenas = (uint32_t)ring.count;
    mr_resolve_claims(ctx);

    /* The lists end early at a header that is in swap, so the likely addresses are tried too. */
    MR_FOR_EACH(mapping, ctx->space) {
        if (may_hold_heaps(mapping) && (mapping->start % search.smallest == 0 ||
                                        ((mapping->flags & MR_MAP_NORESERVE) && mapping->rss > 0)))
            search_mapping(&search, mapping);
    }
    return search.recognised > 0 || search.unrecognised == 0;
}

/*
 * Before glibc 2.37 both parts of a heap are NORESERVE, and from then on neither is. HotSpot's
 * metaspace looks the same, but there the inaccessible part alone is NORESERVE.
 */
static bool has_heap_shape(const struct mr_space *space, const struct mr_mapping *mapping)
{
    const bool noreserve = mapping->flags & MR_MAP_NORESERVE;

    if (!may_hold_heaps(mapping) || mapping->name[0] != '\0')
        return false;
    if (mapping->end % HEAP_MAX_SIZE == 0)
        return noreserve && mapping->start % HEAP_MAX_SIZE == 0;

    const struct mr_mapping *rest = mr_space_find(space, mapping->end);
    if (!rest || !mr_mapping_is_anonymous(rest) || (rest->flags & MR_MAP_ACCESS) ||
        rest->end != mr_round_up(mapping->end, HEAP_MAX_SIZE))
        return false;
    if (!(mapping->flags & MR_MAP_HAS_VMFLAGS) || noreserve)
        return mapping->start % HEAP_MAX_SIZE == 0;
    return !(rest->flags & MR_MAP_NORESERVE) && mapping->end % GO_ARENA_STEP != 0 &&
           mapping->start <= rest->end - HEAP_MAX_SIZE;
}

void mr_glibc_guess_heaps(struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        if (!has_heap_shape(ctx->space, mapping) || mr_mapping_bytes(mapping) > GUESSED_RUN_MAX)
            continue;
        /* Where other memory has merged with it from below, only the last heap shows its shape. */
        uint64_t address =
            mapping->start % HEAP_MAX_SIZE == 0 ? mapping->start : mapping->end & -HEAP_MAX_SIZE;

        for (uint64_t word; address < mapping->end; address += HEAP_MAX_SIZE) {
            /* A header that can be read has been checked already. */
            if (mr_is_unclaimed(ctx, address) && !mr_read_word(ctx, address, &word))
                mr_claim(ctx, (struct mr_span){address, address + HEAP_MAX_SIZE}, MR_MALLOC_ARENAS,
                         MR_EVIDENCE_SHAPE, NULL);
        }
    }
}

void mr_glibc_size_segments(struct mr_classify_ctx *ctx, struct mr_glibc *glibc, uint64_t brk_bytes)
{
    struct mr_glibc_arena arena;
    int32_t flags;

    glibc->segments.total_bytes = 0;
    glibc->segments.reads_left = ctx->exhaustive ? MR_NO_LIMIT : SEGMENT_READS_A_SAMPLE;
    if (glibc->main_arena == 0 ||
        mr_read_resident(ctx, glibc->main_arena + sizeof(int32_t), &flags, sizeof(flags)) < 0 ||
        !(flags & NONCONTIGUOUS_BIT))
        return;
    if (mr_glibc_read_arena(ctx, glibc, glibc->main_arena, &arena) == 0)
        glibc->segments.top_end = arena.state.top + arena.top_size;
    glibc->segments.total_bytes =
        arena.state.system_mem - MR_MIN(arena.state.system_mem, brk_bytes);
}

/* The end of the segment whose first chunk is at `chunk`, or 0 if none ends by `limit`. */
static uint64_t follow_chunks(struct mr_classify_ctx *ctx, struct mr_glibc *glibc, uint64_t chunk,
                              uint64_t limit)
{
    uint64_t words[SEGMENT_WINDOW / sizeof(uint64_t)];
    uint64_t window = UINT64_MAX, size = 0;

    while (chunk < limit) {
        const bool after_fencepost = size == FENCEPOST_SIZE;

        if (window != chunk / SEGMENT_WINDOW) {
            window = chunk / SEGMENT_WINDOW;
            if (glibc->segments.reads_left == 0)
                return 0;
            glibc->segments.reads_left--;
            if (mr_read_resident(ctx, window * SEGMENT_WINDOW, words, sizeof(words)) < 0)
                return 0;
        }
        const uint64_t size_word = words[chunk % SEGMENT_WINDOW / sizeof(*words) + 1];
        size = mr_glibc_chunk_size(size_word);
        if (size == 0 || (size_word & OTHER_SIZE_BITS) || size > limit - chunk)
            return 0;
        chunk += size;
        if (chunk % ctx->space->page_size == 0 &&
            (chunk == glibc->segments.top_end || (after_fencepost && size == FENCEPOST_SIZE)))
            return chunk;
    }
    return 0;
}

uint64_t mr_glibc_try_segment(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                              struct mr_span span, const uint64_t header[2])
{
    if (glibc->segments.known_bytes >= glibc->segments.total_bytes || header[0] != 0 ||
        (header[1] & (OTHER_SIZE_BITS | MR_GLIBC_PREV_INUSE)) != MR_GLIBC_PREV_INUSE)
        return 0;
    span.end = follow_chunks(ctx, glibc, span.start, span.end);
    struct mr_span *segment = span.end != 0 ? MR_PUSH(&glibc->segments.known) : NULL;

    if (!segment)
        return 0;
    *segment = span;
    glibc->segments.known_bytes += mr_span_bytes(span);
    return mr_span_bytes(span);
}

/* Any chunk that starts on a page can pass for a segment's first, so the known ones may overlap. */
void mr_glibc_claim_segments(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    if (glibc->segments.known.count == 0)
        return;
    mr_spans_merge(&glibc->segments.known);
    glibc->segments.known_bytes = 0;
    MR_FOR_EACH(segment, &glibc->segments.known) {
        glibc->segments.known_bytes += mr_span_bytes(*segment);
        mr_claim(ctx, *segment, MR_MALLOC_ARENAS, MR_EVIDENCE_HEADER, "main arena");
    }
    mr_resolve_claims(ctx);
}
