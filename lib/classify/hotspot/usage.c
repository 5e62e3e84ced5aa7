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
    MAX_ENTRIES = 4096
}; /* a VM has a few hundred */

void mr_vm_usage_name_symbols(struct mr_symbol symbols[MR_VM_USAGE_SYMBOL_COUNT])
{
    /* Counts of words. The older two are arrays, for class space and for the rest. */
    static const char *const names[MR_VM_USAGE_SYMBOL_COUNT] = {
        "_ZN12MetaspaceAux11_used_wordsE",
        "_ZN14MetaspaceUtils11_used_wordsE",
        "_ZN9metaspace15RunningCounters19_used_class_counterE",
        "_ZN9metaspace15RunningCounters22_used_nonclass_counterE",
    };

    for (size_t i = 0; i < MR_COUNT_OF(names); i++)
        symbols[i] = (struct mr_symbol){.name = names[i]};
}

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

static uint64_t read_metaspace_used(const struct mr_vm_usage *usage, struct mr_chain walk,
                                    const struct mr_symbol symbols[MR_VM_USAGE_SYMBOL_COUNT])
{
    uint64_t sum = 0;

    for (size_t i = 0; i < MR_VM_USAGE_SYMBOL_COUNT; i++) {
        for (uint64_t at = 0; at < MR_MIN(symbols[i].size, 2 * sizeof(sum)); at += sizeof(sum))
            sum += mr_chain_word_at(&walk, symbols[i].address + at) * sizeof(sum);
    }
    /* The performance counter is second best, since only a collection updates it. */
    if (sum == 0)
        sum = mr_chain_word_at(&walk, usage->metaspace);
    return walk.failed || sum == 0 ? MR_ABSENT : sum;
}

void mr_vm_usage_read(struct mr_vm_usage *usage, struct mr_chain walk,
                      const struct mr_symbol symbols[MR_VM_USAGE_SYMBOL_COUNT])
{
    struct mr_gauges *gauges = &walk.scene->layout->gauges;
    struct mr_chain bounds = walk;
    uint64_t top = mr_chain_word(&bounds, 0, MR_VM_PERF_TOP);

    if (top != 0 && top != usage->indexed_to)
        index_counters(usage, walk.scene,
                       (struct mr_span){mr_chain_word(&bounds, 0, MR_VM_PERF_START), top});
    mr_gauges_add(gauges, "heap_used", MR_HEAP, read_heap_used(usage, walk));
    mr_gauges_add(gauges, "metaspace_used", MR_CLASS_SEGMENTS,
                  read_metaspace_used(usage, walk, symbols));
}
