#include "classify/target/read.h"

/* pagemap takes 1.2 ms for an empty GiB, and smaps up to 14 ms for a resident one. */
#define PAGEMAP_LIMIT_MIN (16 * MR_GIB)
#define PAGEMAP_LIMIT_RATIO 16

/* A read takes about 2 µs, and the smaps of a small runtime 3 ms. */
#define LONG_WALK_READS_A_SAMPLE 64
#define GROWING_WALK_READS_MIN 256
#define RSS_FOR_A_READ MR_MIB

/* A program changes most while it starts, so long walks run in all of its first samples. */
#define LONG_WALK_FREE_SAMPLES 4

/* Returns how far into `span` the adjacent mappings that pass the test reach, from index `i` on. */
static uint64_t covered_until(const struct mr_space *space, size_t i, struct mr_span span,
                              mr_mapping_test *test)
{
    for (; i < space->count && span.start < span.end; span.start = space->items[i++].end) {
        if (space->items[i].start > span.start || !test(&space->items[i]))
            break;
    }
    return MR_MIN(span.start, span.end);
}

bool mr_space_covers(const struct mr_space *space, struct mr_span span, mr_mapping_test *test)
{
    return span.start < span.end &&
           covered_until(space, mr_space_seek(space, span.start), span, test) == span.end;
}

bool mr_space_next_run(const struct mr_space *space, struct mr_span *run, uint64_t bytes_min,
                       mr_mapping_test *test)
{
    for (size_t i = mr_space_seek(space, run->end); i < space->count; i++) {
        if (space->items[i].start < run->end || !test(&space->items[i]))
            continue;
        run->start = space->items[i].start;
        run->end = covered_until(space, i, (struct mr_span){run->start, UINT64_MAX}, test);
        if (mr_span_bytes(*run) >= bytes_min)
            return true;
    }
    return false;
}

void mr_claim_generated_code(struct mr_classify_ctx *ctx, const char *label)
{
    MR_FOR_EACH(mapping, ctx->space)
        if ((mapping->flags & MR_MAP_EXEC) && mr_mapping_is_unnamed(mapping))
            mr_claim(ctx, mr_mapping_span(mapping), MR_CODE_CACHE, MR_EVIDENCE_SHAPE, label);
}

bool mr_find_pages(const struct mr_classify_ctx *ctx, struct mr_span span, enum mr_residency state,
                   struct mr_spans *runs)
{
    const struct mr_span pages = mr_span_round_out(span, ctx->space->page_size);

    return ctx->target->find_pages(ctx->target->context, pages, state, runs) >= 0;
}

static int add_image_pages(const struct mr_space *space, struct mr_span span, struct mr_spans *runs)
{
    for (size_t i = mr_space_seek(space, span.start);
         i < space->count && space->items[i].start < span.end; i++) {
        const struct mr_mapping *piece = &space->items[i];

        if (!(piece->flags & MR_MAP_IMAGE))
            continue;
        if (MR_APPEND(runs, mr_span_overlap(mr_mapping_span(piece), span)) < 0)
            return -ENOMEM;
    }
    mr_spans_merge(runs);
    return 0;
}

bool mr_find_readable_pages(const struct mr_classify_ctx *ctx, struct mr_span span,
                            struct mr_spans *runs)
{
    return mr_find_pages(ctx, span, MR_PAGES_RESIDENT, runs) &&
           (!ctx->image_space ||
            add_image_pages(ctx->image_space, mr_span_round_out(span, ctx->space->page_size),
                            runs) == 0);
}

uint64_t mr_pagemap_limit(const struct mr_classify_ctx *ctx, uint64_t held)
{
    return ctx->target->reads_holes ? PAGEMAP_LIMIT_MIN + PAGEMAP_LIMIT_RATIO * held : MR_NO_LIMIT;
}

void mr_warn_of_pagemap_limit(struct mr_classify_ctx *ctx)
{
    mr_classify_warn(ctx, "too_sparse",
                     "process %d has a reservation too large to be read page by page, so some of "
                     "its memory is unknown or is shared out by size. The totals are exact. Linux "
                     "6.7 and later can skip the holes",
                     ctx->target->pid);
}

int mr_read_resident(struct mr_classify_ctx *ctx, uint64_t address, void *bytes, size_t length)
{
    if (!ctx->readable)
        return -EACCES;
    if (!mr_may_read(ctx))
        return -E2BIG;
    ctx->reads++;
    if (address + length < address)
        return -EFAULT;
    const int result = ctx->target->read(ctx->target->context, address, bytes, length);

    ctx->paged_out_reads += result == -ENODATA;
    if (ctx->is_reading_tables && result >= 0 && length > 0) {
        mr_note_table_page(ctx, address);
        mr_note_table_page(ctx, address + length - 1);
    }
    return result;
}

/* A page that is in swap was written to, so the file no longer has its contents. */
static bool may_be_swapped(const struct mr_classify_ctx *ctx, const struct mr_mapping *mapping,
                           uint64_t address)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};

    if (mapping->swap == 0 && !(mapping->flags & MR_MAP_WRITE))
        return false;
    return !mr_find_pages(ctx, (struct mr_span){address, address + 1}, MR_PAGES_SWAPPED, &runs) ||
           runs.count > 0;
}

/* The bytes lie within one page. */
static bool read_from_file(struct mr_classify_ctx *ctx, uint64_t address, void *bytes,
                           size_t length)
{
    const struct mr_mapping *mapping = mr_space_find(ctx->space, address);

    if (!mapping)
        return false;
    MR_FOR_EACH(module, &ctx->modules) {
        if (!mr_module_owns(module, mapping))
            continue;
        const int fd = mr_module_fd(ctx, module);
        const off_t offset = (off_t)(mapping->offset + (address - mapping->start));

        return fd >= 0 && !may_be_swapped(ctx, mapping, address) &&
               pread(fd, bytes, length, offset) == (ssize_t)length;
    }
    return false;
}

static size_t bytes_within_page(const struct mr_classify_ctx *ctx, uint64_t address, size_t length)
{
    const uint64_t left = ctx->space->page_size - address % ctx->space->page_size;

    return (size_t)MR_MIN(left, length);
}

bool mr_read_bytes(struct mr_classify_ctx *ctx, uint64_t address, void *bytes, size_t length)
{
    int result = mr_read_resident(ctx, address, bytes, length);

    if (result != -ENODATA)
        return result >= 0;
    for (size_t done = 0, part; done < length; done += part) {
        char *to = (char *)bytes + done;

        part = bytes_within_page(ctx, address + done, length - done);
        if (part < length)
            result = mr_read_resident(ctx, address + done, to, part);
        if (result == -ENODATA ? !read_from_file(ctx, address + done, to, part) : result < 0)
            return false;
    }
    return true;
}

static bool read_memory(void *ctx, uint64_t address, void *bytes, size_t length)
{
    return mr_read_bytes(ctx, address, bytes, length);
}

struct mr_memory mr_memory_of(struct mr_classify_ctx *ctx)
{
    return (struct mr_memory){read_memory, ctx};
}

bool mr_read_word(struct mr_classify_ctx *ctx, uint64_t address, uint64_t *word)
{
    return mr_read_bytes(ctx, address, word, sizeof(*word));
}

/* The string must end within `size` bytes. The page after its end need not be mapped. */
bool mr_read_string(struct mr_classify_ctx *ctx, uint64_t address, char *text, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = bytes_within_page(ctx, address + done, size - done);
        if (!mr_read_bytes(ctx, address + done, text + done, part))
            return false;
        if (memchr(text + done, '\0', part))
            return true;
    }
    return false;
}

void mr_limit_reads(struct mr_classify_ctx *ctx, uint64_t count)
{
    ctx->read_limit = ctx->reads + MR_MIN(count, MR_NO_LIMIT - ctx->reads);
}

bool mr_long_walk_begin(const struct mr_classify_ctx *ctx, struct mr_long_walk *walk)
{
    const int64_t sample = walk->bucket.time + 1;

    walk->bucket.rate =
        walk->grows_with_rss
            ? (double)MR_MAX(GROWING_WALK_READS_MIN, mr_space_rss(ctx->space) / RSS_FOR_A_READ)
            : LONG_WALK_READS_A_SAMPLE;
    walk->first_read = ctx->reads;
    return mr_token_bucket_refill(&walk->bucket, sample) >= 0 || sample <= LONG_WALK_FREE_SAMPLES ||
           (walk->grows_with_rss ? ctx->exhaustive : ctx->thorough);
}

void mr_long_walk_end(const struct mr_classify_ctx *ctx, struct mr_long_walk *walk)
{
    walk->bucket.tokens = -(double)(ctx->reads - walk->first_read);
}

/* This is Brent's method: a cycle returns to the node that was marked at the last power of two. */
bool mr_list_walk_next(struct mr_list_walk *list, uint64_t node)
{
    if (node == 0)
        return false;
    list->closed = list->is_ring && node == list->first;
    list->broken = !list->closed && (node == list->mark || list->count >= list->limit);
    if (list->closed || list->broken)
        return false;
    if (++list->count == 1)
        list->first = node;
    if ((list->count & (list->count - 1)) == 0)
        list->mark = node;
    return true;
}

uint64_t mr_vm_address(struct mr_vm_reader *reader, uint64_t object, size_t field)
{
    if (!reader->fields[field].found)
        reader->failed = true;
    return reader->failed ? 0 : object + reader->fields[field].value;
}

/* Returns true if the bytes have to come from the history. Any other failure fails the reader. */
static bool read_unless_paged_out(struct mr_vm_reader *reader, uint64_t address, void *bytes,
                                  size_t length)
{
    const uint64_t paged_out_reads = reader->ctx->paged_out_reads;

    if (reader->failed || mr_read_bytes(reader->ctx, address, bytes, length))
        return false;
    reader->failed = !reader->history || reader->ctx->paged_out_reads == paged_out_reads;
    return !reader->failed;
}

static void pass_through_history(struct mr_vm_reader *reader, bool is_paged_out, uint64_t address,
                                 void *bytes, size_t length)
{
    if (is_paged_out && !reader->failed)
        reader->failed = !mr_vm_history_recall(reader->history, address, bytes, length);
    if (reader->failed)
        memset(bytes, 0, length);
    else if (reader->history)
        mr_vm_history_add(reader->history, address, bytes, length);
}

void mr_vm_bytes_at(struct mr_vm_reader *reader, uint64_t address, void *bytes, size_t length)
{
    const bool is_paged_out = read_unless_paged_out(reader, address, bytes, length);

    pass_through_history(reader, is_paged_out, address, bytes, length);
}

void mr_vm_read_object(struct mr_vm_reader *reader, uint64_t address, struct mr_vm_object *object)
{
    object->address = address;
    object->is_paged_out = read_unless_paged_out(reader, address, object->bytes, object->length);
}

uint64_t mr_vm_word_at(struct mr_vm_reader *reader, uint64_t address)
{
    uint64_t value;

    mr_vm_bytes_at(reader, address, &value, sizeof(value));
    return value;
}

uint64_t mr_vm_word(struct mr_vm_reader *reader, uint64_t object, size_t field)
{
    return mr_vm_word_at(reader, mr_vm_address(reader, object, field));
}

int32_t mr_vm_int(struct mr_vm_reader *reader, uint64_t object, size_t field)
{
    int32_t value;

    mr_vm_bytes_at(reader, mr_vm_address(reader, object, field), &value, sizeof(value));
    return value;
}

uint64_t mr_vm_object_field(struct mr_vm_reader *reader, const struct mr_vm_object *object,
                            uint64_t base, size_t field, size_t size)
{
    const uint64_t offset = mr_vm_address(reader, base, field);
    union {
        uint8_t byte;
        uint32_t half;
        uint64_t word;
    } value;

    if (offset > object->length || size > object->length - offset)
        reader->failed = true;
    if (reader->failed)
        return 0;
    memcpy(&value, object->bytes + offset, size);
    pass_through_history(reader, object->is_paged_out, object->address + offset, &value, size);
    if (size == sizeof(value.word))
        return value.word;
    return size == sizeof(value.half) ? value.half : value.byte;
}

bool mr_vm_add_range(const struct mr_vm_reader *reader, struct mr_claims *list, struct mr_span span,
                     enum mr_category category, const char *label)
{
    return !reader->failed &&
           mr_claims_add(list, reader->ctx->space,
                         (struct mr_claim){span, category, MR_EVIDENCE_RUNTIME, label});
}
