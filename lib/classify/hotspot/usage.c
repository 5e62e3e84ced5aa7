#include "classify/hotspot/usage.h"

#include <fnmatch.h>
#include <string.h>

#include "base/units.h"

/* The format of hsperfdata files, version 2, which jstat reads. */
struct prologue {
    unsigned char magic[4], byte_order, major, minor, accessible;
    uint32_t used, overflow;
    uint64_t modified;
    uint32_t first_entry, entry_count;
};

struct entry {
    uint32_t length, name_offset, vector_length;
    unsigned char type, flags, units, variability;
    uint32_t data_offset;
};

enum {
    MAX_ENTRIES = 4096 /* a VM has a few hundred */
};

static void index_counters(struct mr_vm_usage *usage, struct mr_scene *scene,
                           struct mr_span counters)
{
    struct mr_vm_usage found = {.indexed_to = counters.end};
    struct prologue prologue;
    struct entry entry;

    if (!mr_scene_read(scene, counters.start, &prologue, sizeof(prologue)) ||
        memcmp(prologue.magic, "\xca\xfe\xc0\xc0", 4) != 0 || prologue.major != 2)
        return;

    uint64_t at = counters.start + prologue.first_entry;
    for (size_t i = 0; i < MAX_ENTRIES && at < counters.end; i++, at += entry.length) {
        char name[80];

        /* The last entry may be half made: the next sample looks again. */
        if (!mr_scene_read(scene, at, &entry, sizeof(entry)) || entry.length < sizeof(entry))
            return;
        if (entry.type != 'J' ||
            !mr_scene_read_string(scene, at + entry.name_offset, name, sizeof(name)))
            continue;
        if (strcmp(name, "sun.gc.metaspace.used") == 0)
            found.metaspace = at + entry.data_offset;
        else if (fnmatch("sun.gc.generation.?.space.?.used", name, 0) == 0 &&
                 found.space_count < MR_COUNT_OF(found.spaces))
            found.spaces[found.space_count++] = at + entry.data_offset;
    }
    *usage = found;
}

static uint64_t read_heap_used(const struct mr_vm_usage *usage, struct mr_chain walk)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < usage->space_count; i++)
        sum += mr_chain_word_at(&walk, usage->spaces[i]);
    /* Some collectors leave their counters at 0 until the first collection. */
    return walk.failed || sum == 0 ? MR_ABSENT : sum;
}

void mr_vm_usage_read(struct mr_vm_usage *usage, struct mr_chain walk, uint64_t metaspace_used)
{
    struct mr_gauges *gauges = &walk.scene->layout->gauges;
    struct mr_chain bounds = walk;
    uint64_t top = mr_chain_word(&bounds, 0, MR_VM_PERF_TOP);

    if (top != 0 && top != usage->indexed_to)
        index_counters(usage, walk.scene,
                       (struct mr_span){mr_chain_word(&bounds, 0, MR_VM_PERF_START), top});
    mr_gauges_add(gauges, "heap_used", MR_HEAP, read_heap_used(usage, walk));

    /* The performance counter is second best, since only a collection updates it. */
    if (metaspace_used == 0)
        metaspace_used = mr_chain_word_at(&walk, usage->metaspace);
    mr_gauges_add(gauges, "metaspace_used", MR_CLASS_SEGMENTS,
                  metaspace_used ? metaspace_used : MR_ABSENT);
}
