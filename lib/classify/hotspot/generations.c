/*
 * The generations of the Java heap under G1 and the serial, parallel and CMS collectors.
 *
 * The structures that describe them may be paged out. The VM has to bring one back to change it, so
 * what cannot be read stays what it was at the last reading.
 */
#include "classify/hotspot/hotspot.h"

#define G1_REGIONS_MAX (1 << 17) /* G1 aims at 2,048 */

/* Bits of a region's tag. Those for old, humongous and archive regions differ between versions. */
#define G1_FREE_TAG 0
#define G1_YOUNG_MASK 2

/* G1 sets the size of a region only if it is the VM's collector. Its table never moves. */
static void find_g1_table(struct mr_vm_reader reader, struct mr_hotspot_generations *known)
{
    const uint64_t region_bytes = mr_vm_word(&reader, 0, MR_HS_G1_REGION_BYTES);
    const uint64_t heap = mr_vm_word(&reader, 0, MR_HS_COLLECTED_HEAP);
    const uint64_t table =
        mr_vm_address(&reader, mr_vm_address(&reader, heap, MR_HS_G1_MANAGER), MR_HS_G1_TABLE);
    const uint64_t items = mr_vm_word(&reader, table, MR_HS_G1_TABLE_ITEMS);
    const uint64_t count = mr_vm_word(&reader, table, MR_HS_G1_TABLE_LENGTH);

    if (reader.failed || count == 0 || count > G1_REGIONS_MAX || items == 0 ||
        count * region_bytes != mr_span_bytes(known->heap))
        return;
    known->regions = calloc(count, sizeof(*known->regions));
    known->region_count = known->regions ? count : 0;
    known->table = items;
    reader.ctx->out_of_memory |= !known->regions;
}

/* G1 makes a descriptor when it first commits the region, and never frees it. */
static void update_g1_region(struct mr_vm_reader reader, struct mr_hotspot_region *region,
                             uint64_t slot, uint64_t start)
{
    if (region->descriptor == 0) {
        /* Up to Java 11 a region is a Space, as the serial collector's spaces are. */
        const size_t bottom = reader.fields[MR_HS_G1_REGION_BOTTOM].found ? MR_HS_G1_REGION_BOTTOM
                                                                          : MR_HS_TENURED_BOTTOM;
        struct mr_vm_reader copy = reader;
        const uint64_t descriptor = mr_vm_word_at(&copy, slot);

        if (!copy.failed && descriptor == 0)
            region->generation = MR_GENERATION_YOUNG;
        if (descriptor == 0 || mr_vm_word(&copy, descriptor, bottom) != start)
            return;
        region->descriptor = descriptor;
    }

    const int32_t tag = mr_vm_int(&reader, region->descriptor, MR_HS_G1_REGION_TYPE);
    if (!reader.failed)
        region->generation =
            tag == G1_FREE_TAG || (tag & G1_YOUNG_MASK) ? MR_GENERATION_YOUNG : MR_GENERATION_OLD;
}

static void report_g1_regions(struct mr_vm_reader reader, struct mr_hotspot_generations *known)
{
    const uint64_t region_bytes = mr_span_bytes(known->heap) / known->region_count;

    for (size_t i = 0; i < known->region_count; i++) {
        const uint64_t start = known->heap.start + i * region_bytes;

        update_g1_region(reader, &known->regions[i], known->table + i * sizeof(uint64_t), start);
        mr_report_generation(reader.ctx, (struct mr_span){start, start + region_bytes},
                             known->regions[i].generation);
    }
}

static bool lies_in(struct mr_span inner, struct mr_span outer)
{
    return outer.start <= inner.start && inner.start <= inner.end && inner.end <= outer.end;
}

/* The old generation's pointer is static, and null under any other collector. */
static void find_parallel_space(struct mr_vm_reader reader, struct mr_hotspot_generations *known)
{
    const uint64_t space =
        mr_vm_word(&reader, mr_vm_word(&reader, 0, MR_HS_PS_OLD), MR_HS_PS_OLD_SPACE);
    const struct mr_span old = {mr_vm_word(&reader, space, MR_HS_PS_SPACE_BOTTOM),
                                mr_vm_word(&reader, space, MR_HS_PS_SPACE_TOP)};
    const uint64_t top_address = mr_vm_address(&reader, space, MR_HS_PS_SPACE_TOP);

    if (!reader.failed && lies_in(old, known->heap)) {
        known->old = old;
        known->top_address = top_address;
    }
}

/* Other heaps have something else in these places, so the two generations must make up the heap. */
static void find_serial_space(struct mr_vm_reader reader, struct mr_hotspot_generations *known)
{
    const uint64_t heap = mr_vm_word(&reader, 0, MR_HS_COLLECTED_HEAP);

    /* Java 8 has an array of the two pointers. */
    const uint64_t young_slot = mr_vm_address(&reader, heap, MR_HS_YOUNG_GEN);
    const uint64_t old_gen = reader.fields[MR_HS_OLD_GEN].found
                                 ? mr_vm_word(&reader, heap, MR_HS_OLD_GEN)
                                 : mr_vm_word_at(&reader, young_slot + sizeof(uint64_t));
    const struct mr_span young =
        mr_hotspot_read_region(&reader, mr_vm_word_at(&reader, young_slot), MR_HS_GEN_RESERVED);
    const struct mr_span old = mr_hotspot_read_region(&reader, old_gen, MR_HS_GEN_RESERVED);
    const uint64_t space = mr_vm_word(&reader, old_gen, MR_HS_TENURED_SPACE);

    if (reader.failed || !lies_in(old, known->heap) || !lies_in(young, known->heap) ||
        mr_span_bytes(old) + mr_span_bytes(young) != mr_span_bytes(known->heap))
        return;

    /* CMS has free lists and no top, so all of its old generation counts. */
    const struct mr_span used = {mr_vm_word(&reader, space, MR_HS_TENURED_BOTTOM),
                                 mr_vm_word(&reader, space, MR_HS_TENURED_TOP)};
    known->old = old;
    if (!reader.failed && used.start == old.start && lies_in(used, old))
        known->top_address = mr_vm_address(&reader, space, MR_HS_TENURED_TOP);
}

static void report_contiguous_spaces(struct mr_vm_reader reader,
                                     struct mr_hotspot_generations *known)
{
    const struct mr_span heap = known->heap;
    const uint64_t top = known->top_address ? mr_vm_word_at(&reader, known->top_address) : 0;

    if (top >= known->old.start && top <= heap.end)
        known->old.end = top;
    mr_report_generation(reader.ctx, known->old, MR_GENERATION_OLD);
    mr_report_generation(reader.ctx, (struct mr_span){heap.start, known->old.start},
                         MR_GENERATION_YOUNG);
    mr_report_generation(reader.ctx, (struct mr_span){known->old.end, heap.end},
                         MR_GENERATION_YOUNG);
}

void mr_hotspot_report_generations(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    struct mr_hotspot_generations *known = &vm->generations;

    if (!vm->has_heap)
        return;
    if (known->region_count == 0 && known->top_address == 0) {
        find_g1_table(reader, known);
        find_parallel_space(reader, known);
        find_serial_space(reader, known);
    }
    if (known->region_count > 0)
        report_g1_regions(reader, known);
    else if (known->old.start != 0)
        report_contiguous_spaces(reader, known);
}
