/* The figures by which V8 sizes its heap: what was in use after the last collections, and outside.
 */
#include "classify/v8/v8.h"

#define ISOLATES_MAX 1024

/* The last collections of one isolate. Each is 0 before the first, and `any` during one. */
struct collections {
    uint64_t full, any;
    uint64_t external; /* now: the contents of ArrayBuffers, and what addons declare */
};

/* Follows a Heap's pointer to one of its parts, each of which starts with a pointer back. */
static uint64_t read_part(struct mr_vm_reader *reader, uint64_t heap, uint64_t slot)
{
    const uint64_t part = mr_vm_word_at(reader, slot);

    reader->failed |= mr_vm_word_at(reader, part) != heap;
    return part;
}

/* V8's own objects take more than a chunk. `most` is the size of all chunks. */
static bool is_likely(uint64_t bytes, uint64_t most)
{
    return bytes == 0 || (bytes >= MR_V8_CHUNK_BYTES && bytes <= most);
}

static bool read_collections(struct mr_classify_ctx *ctx, const struct mr_v8 *v8,
                             uint64_t old_space, uint64_t most, struct collections *found)
{
    const struct mr_v8_heap_offsets *offsets = mr_v8_heap_offsets(v8->offsets);
    struct mr_vm_reader reader = {.ctx = ctx};
    struct mr_v8_space space;

    if (mr_v8_read_space(ctx, v8->offsets, old_space, &space) < 0)
        return false;

    const uint64_t slot = space.heap + offsets->tracer;
    const uint64_t holder =
        offsets->limits ? read_part(&reader, space.heap, slot + offsets->limits) : slot;

    found->external = mr_vm_word_at(&reader, space.heap + offsets->external);
    found->any = mr_vm_word_at(&reader, read_part(&reader, space.heap, slot) + offsets->after_any);
    found->full = mr_vm_word_at(&reader, holder + offsets->after_full);
    return !reader.failed && is_likely(found->full, most) && is_likely(found->any, most);
}

void mr_v8_report_isolates(struct mr_classify_ctx *ctx, const struct mr_v8 *v8)
{
    MR_CLEANUP(mr_index_free) struct mr_index old_spaces = {0}; /* each isolate has one */
    struct mr_counter_list *counters = &ctx->layout->counters;
    uint64_t most = 0, young = 0, external = 0, address;
    size_t collected = 0;
    bool failed = false;

    MR_FOR_EACH(chunk, &v8->chunks) {
        most += MR_MAX(mr_span_bytes(mr_v8_chunk_span(chunk)), MR_V8_CHUNK_BYTES);
        if (chunk->kind == MR_V8_NEW)
            young += mr_span_bytes(mr_v8_chunk_span(chunk));
        if (chunk->kind == MR_V8_OLD)
            failed |=
                mr_index_add(&old_spaces, &chunk->owner, sizeof(chunk->owner), ISOLATES_MAX) < 0;
    }
    MR_FOR_EACH(key, &old_spaces) {
        struct collections last;

        memcpy(&address, key->bytes, sizeof(address));
        failed = failed || !read_collections(ctx, v8, address, most, &last);
        external += failed ? 0 : last.external;
        if (failed || (last.full == 0 && last.any == 0))
            continue;
        mr_counter_add_heap_live(counters, last.full ?: MR_ABSENT, last.any ?: MR_ABSENT);
        collected++;
    }
    /* An isolate that has never collected holds little. It adds nothing, and weakens the basis. */
    if (failed || collected < MR_MAX(old_spaces.count, 1))
        mr_counter_add_heap_live(counters, MR_ABSENT, failed || collected == 0 ? MR_ABSENT : 0);
    if (old_spaces.count == 0)
        return;
    if (ctx->layout->runtime == MR_RUNTIME_V8)
        ctx->layout->traits.version = mr_v8_major_version(v8->offsets);
    mr_report_counter(ctx, MR_YOUNG_COUNTER, MR_HEAP, young);
    mr_report_counter(ctx, MR_BUFFERS_COUNTER, MR_MALLOC_ARENAS, failed ? MR_ABSENT : external);
}
