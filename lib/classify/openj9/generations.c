/* The generations of OpenJ9's heap. Those of the metronome collector stay unknown. */
#include "classify/openj9/openj9.h"

#define REGIONS_MAX (1 << 17) /* the balanced collector aims at 1,024 to 2,047 */

/* Values of MM_HeapRegionDescriptor::RegionType. Regions of other types are free or are eden. */
#define ARRAYLET_LEAF 4
#define ADDRESS_ORDERED_MARKED 7

/* Every partial collection takes the regions up to the nursery's age. */
static enum mr_generation read_region(struct mr_vm_reader reader, uint64_t region,
                                      uint64_t nursery_age)
{
    const int32_t type = mr_vm_int(&reader, region, MR_J9_REGION_TYPE);
    const bool is_old = (type == ARRAYLET_LEAF || type == ADDRESS_ORDERED_MARKED) &&
                        mr_vm_word(&reader, region, MR_J9_REGION_AGE) > nursery_age;

    if (reader.failed)
        return MR_GENERATION_UNKNOWN;
    return is_old ? MR_GENERATION_OLD : MR_GENERATION_YOUNG;
}

/* Only the balanced collector has a remembered set between regions. */
static bool report_balanced(struct mr_vm_reader reader, uint64_t vm)
{
    const uint64_t gc = mr_vm_word(&reader, vm, MR_J9_VM_GC);

    if (mr_vm_word(&reader, gc, MR_J9_GC_REMEMBERED) == 0)
        return false;
    const uint64_t nursery_age = mr_vm_word(
        &reader, mr_vm_address(&reader, gc, MR_J9_GC_NURSERY_AGE), MR_J9_PARAMETER_VALUE);
    const uint64_t manager = mr_vm_word(&reader, gc, MR_J9_GC_REGIONS);
    const struct mr_span heap = {mr_vm_word(&reader, manager, MR_J9_REGIONS_LOW),
                                 mr_vm_word(&reader, manager, MR_J9_REGIONS_HIGH)};
    const uint64_t table = mr_vm_word(&reader, manager, MR_J9_REGIONS_TABLE);
    const uint64_t count = mr_vm_word(&reader, manager, MR_J9_REGIONS_COUNT);
    const uint64_t stride = mr_vm_word(&reader, manager, MR_J9_REGIONS_STRIDE);

    if (reader.failed || count == 0 || count > REGIONS_MAX || heap.start >= heap.end)
        return false;
    const uint64_t size = mr_span_bytes(heap) / count;

    for (uint64_t i = 0, start = heap.start; i < count; i++, start += size)
        mr_report_generation(reader.ctx, (struct mr_span){start, start + size},
                             read_region(reader, table + i * stride, nursery_age));
    return true;
}

void mr_j9_report_generations(struct mr_classify_ctx *ctx, struct mr_j9 *j9)
{
    const struct mr_vm_reader reader = {
        .ctx = ctx, .fields = j9->fields, .history = &j9->region_history};
    const struct mr_j9_part *heap = &j9->parts[MR_J9_PART_HEAP];

    /* Half a list of regions may lack the nursery, and then has the labels of a flat heap. */
    if (!heap->is_complete)
        return;
    MR_FOR_EACH(range, &heap->ranges) {
        if (strcmp(range->label, "nursery") == 0)
            mr_report_generation(ctx, range->span, MR_GENERATION_YOUNG);
        else if (strcmp(range->label, "Java heap") != 0 || !heap->has_mixed_heap)
            mr_report_generation(ctx, range->span, MR_GENERATION_OLD);
    }
    mr_vm_history_end(reader.history, report_balanced(reader, j9->vm));
}
