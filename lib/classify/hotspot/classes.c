#include "classify/hotspot/classes.h"

#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/cycle.h"

/* Metaspace is made of aligned root chunks: 4 MiB in Java 17, a multiple of that since. */
#define BLOCK_BYTES (4 * MR_MIB)

enum {
    MAX_STEPS = 500000 /* loaders and classes together */
};

static void add_block(struct mr_scene *scene, struct mr_areas *areas, uint64_t pointer)
{
    const struct mr_mapping *mapping = mr_space_find(scene->space, pointer);
    const uint64_t start = pointer & ~(BLOCK_BYTES - 1);
    const struct mr_area area = {
        {start, start + BLOCK_BYTES}, MR_CLASS_SEGMENTS, MR_EVIDENCE_RUNTIME, "metaspace"};
    size_t at = 0;

    for (size_t high = areas->count; at < high;) {
        size_t middle = at + (high - at) / 2;

        if (areas->items[middle].span.start < start)
            at = middle + 1;
        else
            high = middle;
    }
    if ((at < areas->count && areas->items[at].span.start == start) || !mapping ||
        !mr_mapping_is_anonymous(mapping) || !mr_scene_is_unclaimed(scene, pointer) ||
        !mr_areas_add(areas, scene->space, area))
        return;
    memmove(&areas->items[at + 1], &areas->items[at], (areas->count - 1 - at) * sizeof(area));
    areas->items[at] = area;
}

/* The walk is a copy: a loader that is being unloaded spoils only its own part. */
static void add_classes(struct mr_chain walk, uint64_t loader, struct mr_areas *areas,
                        size_t *steps)
{
    uint64_t class = mr_chain_word(&walk, loader, MR_VM_LOADER_CLASSES);
    struct mr_cycle cycle = {0};

    for (; class != 0 && *steps < MAX_STEPS && !mr_cycle_closes(&cycle, class); ++*steps) {
        /* An array's class has neither constants nor methods. */
        if (mr_chain_int(&walk, class, MR_VM_CLASS_LAYOUT) > 0) {
            add_block(walk.scene, areas, class);
            add_block(walk.scene, areas, mr_chain_word(&walk, class, MR_VM_CLASS_CONSTANTS));
            add_block(walk.scene, areas, mr_chain_word(&walk, class, MR_VM_CLASS_METHODS));
        }
        class = mr_chain_word(&walk, class, MR_VM_CLASS_NEXT);
    }
}

size_t mr_vm_classes_find_blocks(struct mr_chain walk, struct mr_areas *areas)
{
    const size_t reads_a_step = 4;
    struct mr_cycle cycle = {0};
    size_t steps = 0;

    /* Older VMs lack this field, and their metaspace has no aligned blocks. */
    if (!mr_chain_has(&walk, MR_VM_SHARED_BASE))
        return 0;
    for (uint64_t loader = mr_chain_word(&walk, 0, MR_VM_FIRST_LOADER);
         loader != 0 && steps < MAX_STEPS && !mr_cycle_closes(&cycle, loader);
         loader = mr_chain_word(&walk, loader, MR_VM_LOADER_NEXT), steps++)
        add_classes(walk, loader, areas, &steps);
    return steps * reads_a_step;
}
