/* The generations of OpenJ9's heap. Those of the metronome collector stay unknown. */
#include "classify/openj9/openj9.h"

#define REGIONS_MAX (1 << 17) /* the balanced collector aims at 1,024 to 2,047 */

/* Values of MM_HeapRegionDescriptor::RegionType. Regions of other types are free or are eden. */
#define ARRAYLET_LEAF 4
#define ADDRESS_ORDERED_MARKED 7

/* Only the balanced collector has a remembered set between regions. Its table never moves. */
static void find_region_table(struct mr_vm_reader reader, struct mr_j9 *j9)
{
    const uint64_t gc = mr_vm_word(&reader, j9->vm, MR_J9_VM_GC);

    if (mr_vm_word(&reader, gc, MR_J9_GC_REMEMBERED) == 0)
        return;
    const uint64_t manager = mr_vm_word(&reader, gc, MR_J9_GC_REGIONS);
    const uint64_t age = mr_vm_address(&reader, gc, MR_J9_GC_NURSERY_AGE);
    struct mr_j9_region_table table = {
        .heap = {mr_vm_word(&reader, manager, MR_J9_REGIONS_LOW),
                 mr_vm_word(&reader, manager, MR_J9_REGIONS_HIGH)},
        .address = mr_vm_word(&reader, manager, MR_J9_REGIONS_TABLE),
        .count = mr_vm_word(&reader, manager, MR_J9_REGIONS_COUNT),
        .stride = mr_vm_word(&reader, manager, MR_J9_REGIONS_STRIDE),
        .nursery_age = mr_vm_word(&reader, age, MR_J9_PARAMETER_VALUE),
    };

    if (reader.failed || table.address == 0 || table.count == 0 || table.count > REGIONS_MAX ||
        table.heap.start >= table.heap.end)
        return;
    table.generations = calloc(table.count, sizeof(*table.generations));
    if (table.generations)
        j9->regions = table;
    else
        reader.ctx->out_of_memory = true;
}

/* Every partial collection takes the regions up to the nursery's age. */
static enum mr_generation read_region(struct mr_vm_reader *reader,
                                      const struct mr_j9_region_table *table, size_t index)
{
    const uint64_t region = table->address + index * table->stride;
    const int32_t type = mr_vm_int(reader, region, MR_J9_REGION_TYPE);
    const bool is_old = (type == ARRAYLET_LEAF || type == ADDRESS_ORDERED_MARKED) &&
                        mr_vm_word(reader, region, MR_J9_REGION_AGE) > table->nursery_age;

    return is_old ? MR_GENERATION_OLD : MR_GENERATION_YOUNG;
}

/* A descriptor that is paged out has not changed, so its region stays what it was. */
static void report_regions(struct mr_vm_reader reader, struct mr_j9_region_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const uint64_t bytes = mr_span_bytes(table->heap) / table->count;
        const uint64_t start = table->heap.start + i * bytes;
        struct mr_vm_reader copy = reader;
        const enum mr_generation generation = read_region(&copy, table, i);

        if (!copy.failed)
            table->generations[i] = generation;
        mr_report_generation(reader.ctx, (struct mr_span){start, start + bytes},
                             table->generations[i]);
    }
}

void mr_j9_report_generations(struct mr_classify_ctx *ctx, struct mr_j9 *j9)
{
    const struct mr_vm_reader reader = {.ctx = ctx, .fields = j9->fields};
    const struct mr_j9_part *heap = &j9->parts[MR_J9_PART_HEAP];

    /* Half a list of regions may lack the nursery, and then has the labels of a flat heap. */
    if (!heap->is_complete)
        return;
    MR_FOR_EACH(range, &heap->ranges) {
        if (strcmp(range->label, "nursery") == 0)
            mr_report_generation(ctx, range->span, MR_GENERATION_YOUNG);
        else if (strcmp(range->label, "Java heap") != 0 || !heap->has_region_table)
            mr_report_generation(ctx, range->span, MR_GENERATION_OLD);
    }
    if (j9->regions.count == 0)
        find_region_table(reader, j9);
    report_regions(reader, &j9->regions);
}
