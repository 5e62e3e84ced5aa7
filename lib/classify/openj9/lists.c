/* The VM's lists: of segments, shared caches, threads, and the heaps that it keeps below 4 GiB. */
#include "base/units.h"
#include "classify/openj9/walks.h"

#define LARGEST_JAVA_STACK MR_GIB

/* No segment is larger, and one wild pointer must not claim all that lies between. */
#define LARGEST_SEGMENT (2 * MR_GIB)

static bool walk_segments(struct mr_j9_walk *walk, enum mr_j9_list kind, uint64_t list)
{
    struct mr_chain *chain = &walk->chain;
    struct mr_cycle cycle = {0};
    struct mr_object segment;

    for (uint64_t at = list ? mr_chain_word(chain, list, MR_J9_LIST_FIRST) : 0;
         mr_j9_step(walk, &cycle, at);
         at = mr_object_field(chain, &segment, 0, MR_J9_SEGMENT_NEXT, 8)) {
        mr_object_read(chain, &segment, at,
                       (size_t)mr_chain_address(chain, 0, MR_J9_SIZE_OF_SEGMENT));

        const uint64_t type = mr_object_field(chain, &segment, 0, MR_J9_SEGMENT_TYPE, 8);
        struct mr_area area = {.span = {mr_object_field(chain, &segment, 0, MR_J9_SEGMENT_BASE, 8),
                                        mr_object_field(chain, &segment, 0, MR_J9_SEGMENT_TOP, 8)}};
        const uint64_t size = area.span.end - area.span.start;

        if (size > LARGEST_SEGMENT || !mr_j9_describe_segment(kind, type, &area))
            continue;
        mr_j9_add(walk, area.span, area.category, area.label);
        if ((type & MR_J9_VIRTUAL) && kind != MR_J9_CODE_CACHE && area.span.start >= 4 * MR_GIB)
            walk->mapped_bytes += size;
    }
    return !chain->failed;
}

static bool walk_jit_list(struct mr_j9_walk *walk, enum mr_j9_list kind, enum mr_j9_field field)
{
    uint64_t jit = mr_chain_word(&walk->chain, walk->vm, MR_J9_VM_JIT);

    return walk_segments(walk, kind, jit ? mr_chain_word(&walk->chain, jit, field) : 0);
}

bool mr_j9_walk_code_cache(struct mr_j9_walk *walk)
{
    return walk_jit_list(walk, MR_J9_CODE_CACHE, MR_J9_JIT_CODE_CACHES);
}

bool mr_j9_walk_data_cache(struct mr_j9_walk *walk)
{
    return walk_jit_list(walk, MR_J9_DATA_CACHE, MR_J9_JIT_DATA_CACHES);
}

bool mr_j9_walk_internal_segments(struct mr_j9_walk *walk)
{
    return walk_segments(walk, MR_J9_INTERNAL,
                         mr_chain_word(&walk->chain, walk->vm, MR_J9_VM_SEGMENTS));
}

bool mr_j9_walk_class_segments(struct mr_j9_walk *walk)
{
    return walk_segments(walk, MR_J9_CLASSES,
                         mr_chain_word(&walk->chain, walk->vm, MR_J9_VM_CLASS_SEGMENTS));
}

uint64_t mr_j9_class_segments_stamp(struct mr_chain chain, uint64_t vm)
{
    const uint64_t list = mr_chain_word(&chain, vm, MR_J9_VM_CLASS_SEGMENTS);
    const uint64_t first = mr_chain_word(&chain, list, MR_J9_LIST_FIRST);

    return first ^ mr_chain_word(&chain, list, MR_J9_LIST_BYTES) << 32;
}

/* The walks below are of parts that an older VM's blob may not describe, which is no failure. */

bool mr_j9_walk_shared_caches(struct mr_j9_walk *walk)
{
    struct mr_chain *chain = &walk->chain;
    struct mr_cycle cycle = {0};

    if (!mr_chain_has(chain, MR_J9_SHARED_FIRST_CACHE))
        return true;

    /* A ring, with an item for each layer. */
    const uint64_t config = mr_chain_word(chain, walk->vm, MR_J9_VM_SHARED_CLASSES);
    const uint64_t first = config ? mr_chain_word(chain, config, MR_J9_SHARED_FIRST_CACHE) : 0;
    for (uint64_t cache = first; mr_j9_step(walk, &cycle, cache);) {
        const uint64_t start = mr_chain_word(chain, cache, MR_J9_CACHE_START);
        const uint64_t end = start + mr_chain_word(chain, cache, MR_J9_CACHE_BYTES);

        /* The file's own header comes first, in the same page. */
        mr_j9_add(walk, (struct mr_span){start & ~(chain->scene->space->page_size - 1), end},
                  MR_SHARED_CLASSES, "shared class cache");
        cache = mr_chain_word(chain, cache, MR_J9_CACHE_NEXT);
        if (cache == first)
            break;
    }
    return !chain->failed;
}

bool mr_j9_walk_java_stacks(struct mr_j9_walk *walk)
{
    struct mr_chain *chain = &walk->chain;
    struct mr_cycle cycle = {0};

    if (!mr_chain_has(chain, MR_J9_STACK_END))
        return true;

    const uint64_t first = mr_chain_word(chain, walk->vm, MR_J9_VM_MAIN_THREAD);
    for (uint64_t thread = first; mr_j9_step(walk, &cycle, thread);) {
        /* A stack follows its descriptor. That of a sleeping thread may be paged out. */
        struct mr_chain aside = *chain;
        const uint64_t stack = mr_chain_word(&aside, thread, MR_J9_THREAD_STACK);
        const uint64_t end = mr_chain_word(&aside, stack, MR_J9_STACK_END);

        if (end - stack <= LARGEST_JAVA_STACK)
            mr_j9_add(walk, (struct mr_span){stack, end}, MR_THREAD_STACKS, "Java stacks");
        walk->reads += 2;
        thread = mr_chain_word(chain, thread, MR_J9_THREAD_NEXT);
        if (thread == first)
            break;
    }
    return !chain->failed;
}

bool mr_j9_walk_low_heaps(struct mr_j9_walk *walk)
{
    struct mr_chain *chain = &walk->chain;
    struct mr_cycle cycle = {0};

    if (!mr_chain_has(chain, MR_J9_LOW_HEAPS_FIRST))
        return true;

    const uint64_t platform =
        mr_chain_address(chain, mr_j9_port_globals(chain, walk->vm), MR_J9_GLOBALS_PLATFORM);
    const uint64_t heaps = mr_chain_address(chain, platform, MR_J9_PLATFORM_LOW_HEAPS);
    for (uint64_t heap = mr_chain_word(chain, heaps, MR_J9_LOW_HEAPS_FIRST);
         mr_j9_step(walk, &cycle, heap); heap = mr_chain_word(chain, heap, MR_J9_LOW_HEAP_NEXT)) {
        const uint64_t memory = mr_chain_word(chain, heap, MR_J9_LOW_HEAP_MEMORY);
        const uint64_t start = mr_chain_word(chain, memory, MR_J9_VMEM_ADDRESS);
        const uint64_t size = mr_chain_word(chain, memory, MR_J9_VMEM_BYTES);

        if (start + size <= 4 * MR_GIB && mr_j9_add(walk, (struct mr_span){start, start + size},
                                                    MR_RUNTIME_OTHER, "allocations below 4 GiB"))
            walk->mapped_bytes += size;
    }
    return !chain->failed;
}
