/*
 * A heap is a run of chunks. Each header has the chunk's size, and says whether the chunk before is
 * in use. The target splits and merges chunks while we follow them, so a header may be gone when we
 * reach it. The walk then looks for the next place where several sound headers follow each other.
 */
#include "classify/glibc/blocks.h"

#define WINDOW_BYTES (32 * MR_KIB)
#define LARGE_CHUNK (8 * MR_KIB) /* after one, only the next head is read */
#define HEAD_BYTES (MR_BLOCK_HEAD_WORDS * sizeof(uint64_t))
#define GROWTH_MAX (64 * MR_MIB) /* of a heap, during a census */
#define SOUND_HEADERS 4
#define FASTBIN_CHUNK_MAX 176
#define FASTBIN_READS_MAX (UINT64_C(4) << 20)
#define FENCEPOSTS_BYTES 48 /* at the end of a heap that the top chunk has left */

struct header {
    uint64_t prev_size, size_word;
};

struct walk {
    struct mr_classify_ctx *ctx;
    const struct mr_block_visitor *visitor;
    struct mr_spans fastbins; /* sorted */
    struct mr_spans tops;     /* the start of each arena's top chunk; sorted */

    /* The present heap. */
    uint64_t end;
    uint64_t top_limit;  /* how far its top chunk may reach by now */
    uint64_t arena_flag; /* that its chunks in use have */

    struct mr_span window;
    unsigned char bytes[WINDOW_BYTES];
};

static uint64_t page_end(const struct mr_classify_ctx *ctx, uint64_t address)
{
    return mr_round_up(address + 1, ctx->space->page_size);
}

/* Reads up to `end`, or only the first page if a later one cannot be read. Returns where it got. */
static int64_t read_start(struct mr_classify_ctx *ctx, uint64_t start, uint64_t end, void *bytes)
{
    int result = mr_read_resident(ctx, start, bytes, end - start);

    if (result < 0 && end > page_end(ctx, start)) {
        end = page_end(ctx, start);
        result = mr_read_resident(ctx, start, bytes, end - start);
    }
    return result < 0 ? result : (int64_t)end;
}

static bool window_has(const struct walk *walk, uint64_t address, uint64_t length)
{
    return address >= walk->window.start && address + length <= walk->window.end;
}

/* Brings a chunk's header and head into the window, with `ahead` bytes after them. */
static int load_chunk(struct walk *walk, uint64_t chunk, uint64_t ahead, struct header *header)
{
    const uint64_t wanted = sizeof(*header) + HEAD_BYTES;

    if (!window_has(walk, chunk, wanted)) {
        const uint64_t length = MR_MIN(MR_MIN(ahead, walk->end - chunk) + wanted, WINDOW_BYTES);
        const int64_t end = read_start(walk->ctx, chunk, chunk + length, walk->bytes);

        walk->window = (struct mr_span){chunk, end < 0 ? chunk : (uint64_t)end};
        if (end < 0)
            return (int)end;
    }
    memcpy(header, walk->bytes + (chunk - walk->window.start), sizeof(*header));
    return 0;
}

static bool peek_header(struct walk *walk, uint64_t chunk, struct header *header)
{
    if (!window_has(walk, chunk, sizeof(*header)))
        return mr_read_resident(walk->ctx, chunk, header, sizeof(*header)) >= 0;
    memcpy(header, walk->bytes + (chunk - walk->window.start), sizeof(*header));
    return true;
}

static bool has_chunk_size(struct header header)
{
    const uint64_t size = mr_glibc_chunk_size(header.size_word);

    return size >= MR_GLIBC_MIN_CHUNK && size % MR_GLIBC_ALIGNMENT == 0 && size < 1024 * MR_GIB &&
           !(header.size_word & MR_GLIBC_IS_MMAPPED);
}

static bool is_at_end(const struct walk *walk, uint64_t chunk, struct header header)
{
    const uint64_t next = chunk + mr_glibc_chunk_size(header.size_word);

    if (chunk == walk->end)
        return true;
    if (!has_chunk_size(header))
        return walk->end - chunk <= FENCEPOSTS_BYTES;
    return next > walk->end && next <= walk->top_limit &&
           next % walk->ctx->space->page_size == 0; /* the top has come down */
}

/* A free chunk repeats its size in the next header, and one in use says which arena it is of. */
static bool follows(const struct walk *walk, uint64_t chunk, struct header header,
                    struct header next)
{
    const uint64_t size = mr_glibc_chunk_size(header.size_word);

    return (has_chunk_size(next) || is_at_end(walk, chunk + size, next)) &&
           (next.size_word & MR_GLIBC_PREV_INUSE
                ? (header.size_word & MR_GLIBC_NON_MAIN_ARENA) == walk->arena_flag
                : next.prev_size == size);
}

static bool fits(const struct walk *walk, uint64_t chunk, struct header header)
{
    return has_chunk_size(header) && mr_glibc_chunk_size(header.size_word) <= walk->end - chunk;
}

static bool starts_run(struct walk *walk, uint64_t chunk, struct header header)
{
    for (int i = 0; i < SOUND_HEADERS && (i == 0 || !is_at_end(walk, chunk, header)); i++) {
        const uint64_t next_chunk = chunk + mr_glibc_chunk_size(header.size_word);
        struct header next;

        if (!fits(walk, chunk, header) || !peek_header(walk, next_chunk, &next) ||
            !follows(walk, chunk, header, next))
            return false;
        chunk = next_chunk;
        header = next;
    }
    return true;
}

/* Returns the first chunk at or after `from` that the walk can go on with, or the end. */
static uint64_t find_run(struct walk *walk, uint64_t from)
{
    uint64_t chunk = from;
    bool met_swap = false;
    struct header header;

    while (chunk < walk->end) {
        const int result = load_chunk(walk, chunk, WINDOW_BYTES, &header);

        if (result == 0 && starts_run(walk, chunk, header))
            break;
        met_swap |= result == -ENODATA;
        chunk = result < 0 ? page_end(walk->ctx, chunk) : chunk + MR_GLIBC_ALIGNMENT;
    }
    chunk = MR_MIN(chunk, walk->end);
    if (met_swap)
        walk->visitor->skip(walk->visitor->context, (struct mr_span){from, chunk});
    return chunk;
}

static bool is_in_fastbin(const struct walk *walk, uint64_t chunk, uint64_t size)
{
    const struct mr_span *span =
        size <= FASTBIN_CHUNK_MAX ? mr_spans_seek(&walk->fastbins, chunk) : NULL;

    return span && span->start <= chunk;
}

/* A block in a heap also has the first word of the next header. */
static uint64_t usable_size(struct header header)
{
    return mr_glibc_chunk_size(header.size_word) - sizeof(header.prev_size);
}

static void copy_block(const struct walk *walk, uint64_t chunk, struct header header,
                       struct mr_block *block)
{
    *block = (struct mr_block){chunk + sizeof(header), usable_size(header), {0}};
    memcpy(block->head, walk->bytes + (block->address - walk->window.start),
           MR_MIN(MR_MIN(block->size, HEAD_BYTES), walk->window.end - block->address));
}

/* Visits chunks until a header is not sound. Returns where to look for the next, or the end. */
static uint64_t follow_run(struct walk *walk, uint64_t chunk)
{
    struct header header, next;
    struct mr_block block;

    if (load_chunk(walk, chunk, WINDOW_BYTES, &header) < 0)
        return chunk;
    for (; !is_at_end(walk, chunk, header); header = next) {
        const uint64_t size = mr_glibc_chunk_size(header.size_word);

        if (!fits(walk, chunk, header))
            return chunk + MR_GLIBC_ALIGNMENT;
        copy_block(walk, chunk, header, &block);

        /* A chunk before a header in swap is far more often in use than free. */
        const int result =
            load_chunk(walk, chunk + size, size < LARGE_CHUNK ? WINDOW_BYTES : 0, &next);

        if (result != -ENODATA && (result < 0 || !follows(walk, chunk, header, next)))
            return chunk + MR_GLIBC_ALIGNMENT;
        if ((result < 0 || (next.size_word & MR_GLIBC_PREV_INUSE)) &&
            !is_in_fastbin(walk, chunk, size))
            walk->visitor->visit(walk->visitor->context, &block);
        chunk += size;
        if (result < 0)
            return chunk;
    }
    return walk->end;
}

static void walk_heap(struct walk *walk, struct mr_span heap, uint64_t arena_flag)
{
    const struct mr_span *top = mr_spans_seek(&walk->tops, heap.start);
    uint64_t chunk = mr_round_up(heap.start, MR_GLIBC_ALIGNMENT);

    /* The top chunk holds stale headers, and it ends further up if the heap has grown. */
    walk->end = top && top->start >= heap.start && top->start < heap.end ? top->start : heap.end;
    walk->top_limit = heap.end + GROWTH_MAX;
    walk->arena_flag = arena_flag;
    for (uint64_t least = chunk; chunk < walk->end; least = chunk + MR_GLIBC_ALIGNMENT) {
        const uint64_t lost = follow_run(walk, chunk);

        chunk = find_run(walk, MR_MAX(lost, least));
    }
}

static int read_arenas(struct walk *walk, struct mr_glibc *glibc)
{
    struct mr_list_walk ring = {.limit = MR_GLIBC_ARENAS_MAX, .is_ring = true};
    struct mr_glibc_arena arena;

    for (uint64_t at = glibc->main_arena; mr_list_walk_next(&ring, at); at = arena.state.next) {
        (void)mr_glibc_read_arena(walk->ctx, glibc, at, &arena);
        if (arena.state.next == 0)
            break;

        struct mr_span *top = MR_PUSH(&walk->tops);

        if (!top)
            return -ENOMEM;
        *top = (struct mr_span){arena.state.top, arena.state.top + MR_GLIBC_MIN_CHUNK};
        (void)mr_glibc_walk_fastbins(walk->ctx, glibc, &arena, &walk->fastbins);
    }
    mr_spans_merge(&walk->tops);
    mr_spans_merge(&walk->fastbins);
    return 0;
}

static void read_head(struct mr_classify_ctx *ctx, struct mr_block *block)
{
    if (read_start(ctx, block->address, block->address + MR_MIN(block->size, HEAD_BYTES),
                   block->head) < 0)
        memset(block->head, 0, sizeof(block->head));
}

static void walk_heaps(struct walk *walk, const struct mr_glibc *glibc)
{
    const uint64_t first = glibc->params.sbrk_base;
    struct mr_span brk = {first, first};

    MR_FOR_EACH(mapping, walk->ctx->space)
        if (mr_mapping_is_brk(mapping) && mapping->start <= brk.end)
            brk.end = MR_MAX(brk.end, mapping->end);
    if (brk.end > first)
        walk_heap(walk, brk, 0);
    MR_FOR_EACH(segment, &glibc->segments.known)
        walk_heap(walk, *segment, 0);
    MR_FOR_EACH(heap, &glibc->heaps)
        walk_heap(walk, *heap, MR_GLIBC_NON_MAIN_ARENA);
}

int mr_glibc_each_block(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                        const struct mr_block_visitor *visitor)
{
    struct walk walk = {.ctx = ctx, .visitor = visitor};

    mr_limit_reads(ctx, FASTBIN_READS_MAX);
    const int result = read_arenas(&walk, glibc);

    mr_limit_reads(ctx, MR_NO_LIMIT);
    if (result == 0)
        walk_heaps(&walk, glibc);
    MR_FOR_EACH(chunk, &glibc->mmapped.known) {
        struct mr_block block = {chunk->start + MR_GLIBC_CHUNK_HEADER,
                                 mr_span_bytes(*chunk) - MR_GLIBC_CHUNK_HEADER,
                                 {0}};

        read_head(ctx, &block);
        visitor->visit(visitor->context, &block);
    }
    mr_spans_free(&walk.fastbins);
    mr_spans_free(&walk.tops);
    return result;
}

int mr_glibc_read_block(struct mr_classify_ctx *ctx, uint64_t address, struct mr_block *block)
{
    const uint64_t chunk = address - MR_GLIBC_CHUNK_HEADER, page_size = ctx->space->page_size;
    struct header header, next = {.size_word = MR_GLIBC_PREV_INUSE};
    int result = address % MR_GLIBC_ALIGNMENT == 0
                     ? mr_read_resident(ctx, chunk, &header, sizeof(header))
                     : -EFAULT;

    if (result < 0)
        return result == -EFAULT ? 0 : result;

    const uint64_t size = mr_glibc_chunk_size(header.size_word);

    /* A mapped chunk has its offset in the mapping where another has the size of the one before. */
    *block = (struct mr_block){address, usable_size(header), {0}};
    if ((header.size_word & MR_GLIBC_IS_MMAPPED) && (chunk - header.prev_size) % page_size == 0)
        block->size = mr_round_up(header.prev_size + size, page_size) - MR_GLIBC_CHUNK_HEADER;
    else
        result = has_chunk_size(header) ? mr_read_resident(ctx, chunk + size, &next, sizeof(next))
                                        : -EFAULT;
    if (result < 0 || !(next.size_word & MR_GLIBC_PREV_INUSE))
        return result == -EFAULT ? 0 : result;
    read_head(ctx, block);
    return 1;
}
