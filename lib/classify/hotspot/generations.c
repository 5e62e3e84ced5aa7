/* The generations of the Java heap under G1 and the serial, parallel and CMS collectors. */
#include "classify/hotspot/hotspot.h"

#define G1_REGIONS_MAX (1 << 17) /* G1 aims at 2,048 */

/* Bits of a region's tag. Those for old, humongous and archive regions differ between versions. */
#define G1_FREE_TAG 0
#define G1_YOUNG_MASK 2

/* A region that was never committed has no descriptor. Java 8 does not publish the tag. */
static enum mr_generation read_g1_region(struct mr_vm_reader reader, uint64_t slot)
{
    const uint64_t descriptor = mr_vm_word_at(&reader, slot);
    const int32_t tag =
        descriptor != 0 ? mr_vm_int(&reader, descriptor, MR_HS_G1_REGION_TYPE) : G1_FREE_TAG;

    if (reader.failed)
        return MR_GENERATION_UNKNOWN;
    return tag == G1_FREE_TAG || (tag & G1_YOUNG_MASK) ? MR_GENERATION_YOUNG : MR_GENERATION_OLD;
}

/* The size of a region is static, and 0 under any other collector. */
static bool report_g1(struct mr_vm_reader reader, struct mr_span heap)
{
    const uint64_t size = mr_vm_word(&reader, 0, MR_HS_G1_REGION_BYTES);
    const uint64_t manager =
        mr_vm_address(&reader, mr_vm_word(&reader, 0, MR_HS_COLLECTED_HEAP), MR_HS_G1_MANAGER);
    const uint64_t table = mr_vm_address(&reader, manager, MR_HS_G1_TABLE);
    const uint64_t slots = mr_vm_word(&reader, table, MR_HS_G1_TABLE_ITEMS);
    const uint64_t count = mr_vm_word(&reader, table, MR_HS_G1_TABLE_LENGTH);

    if (reader.failed || count > G1_REGIONS_MAX || count * size != mr_span_bytes(heap))
        return false;
    reader.ctx->is_reading_tables = false; /* the descriptors are too many to stay resident */
    for (uint64_t i = 0, start = heap.start; i < count; i++, start += size)
        mr_report_generation(reader.ctx, (struct mr_span){start, start + size},
                             read_g1_region(reader, slots + i * sizeof(slots)));
    return true;
}

static bool lies_in(struct mr_span inner, struct mr_span outer)
{
    return outer.start <= inner.start && inner.start <= inner.end && inner.end <= outer.end;
}

/* The rest of the heap is young. */
static bool report_old_space(const struct mr_vm_reader *reader, struct mr_span heap,
                             struct mr_span old)
{
    if (reader->failed || !lies_in(old, heap))
        return false;
    mr_report_generation(reader->ctx, (struct mr_span){heap.start, old.start}, MR_GENERATION_YOUNG);
    mr_report_generation(reader->ctx, old, MR_GENERATION_OLD);
    mr_report_generation(reader->ctx, (struct mr_span){old.end, heap.end}, MR_GENERATION_YOUNG);
    return true;
}

/* The old generation's pointer is static, and null under any other collector. */
static bool report_parallel(struct mr_vm_reader reader, struct mr_span heap)
{
    const uint64_t space =
        mr_vm_word(&reader, mr_vm_word(&reader, 0, MR_HS_PS_OLD), MR_HS_PS_OLD_SPACE);
    const struct mr_span used = {mr_vm_word(&reader, space, MR_HS_PS_SPACE_BOTTOM),
                                 mr_vm_word(&reader, space, MR_HS_PS_SPACE_TOP)};

    return report_old_space(&reader, heap, used);
}

/* Other heaps have something else in these places, so the two generations must make up the heap. */
static bool report_serial(struct mr_vm_reader reader, struct mr_span heap)
{
    const uint64_t owner = mr_vm_word(&reader, 0, MR_HS_COLLECTED_HEAP);

    /* Java 8 has an array of the two pointers. */
    const uint64_t young_slot = mr_vm_address(&reader, owner, MR_HS_YOUNG_GEN);
    const uint64_t old_gen = reader.fields[MR_HS_OLD_GEN].found
                                 ? mr_vm_word(&reader, owner, MR_HS_OLD_GEN)
                                 : mr_vm_word_at(&reader, young_slot + sizeof(young_slot));
    const struct mr_span young =
        mr_hotspot_read_region(&reader, mr_vm_word_at(&reader, young_slot), MR_HS_GEN_RESERVED);
    const struct mr_span old = mr_hotspot_read_region(&reader, old_gen, MR_HS_GEN_RESERVED);

    if (!lies_in(young, heap) || mr_span_bytes(old) + mr_span_bytes(young) != mr_span_bytes(heap))
        return false;

    /* CMS has free lists and no top, so all of its old generation counts. */
    struct mr_vm_reader optional = reader;
    const uint64_t space = mr_vm_word(&optional, old_gen, MR_HS_TENURED_SPACE);
    const struct mr_span used = {mr_vm_word(&optional, space, MR_HS_TENURED_BOTTOM),
                                 mr_vm_word(&optional, space, MR_HS_TENURED_TOP)};

    return report_old_space(&reader, heap,
                            used.start == old.start && lies_in(used, old) ? used : old);
}

void mr_hotspot_report_generations(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    reader.history = &vm->generation_history;

    const struct mr_span heap = mr_hotspot_heap_span(&reader);
    const bool found =
        vm->has_heap && heap.start < heap.end &&
        (report_g1(reader, heap) || report_parallel(reader, heap) || report_serial(reader, heap));

    mr_vm_history_end(reader.history, found);
}
