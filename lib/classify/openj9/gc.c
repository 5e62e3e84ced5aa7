/* The object heap and the collector's tables. */
#include "classify/openj9/walks.h"

enum {
    SUBSPACE_NEW = 2
};

/* A GC object's class cannot be told from outside, so each MM_VirtualMemory must point back. */
static struct mr_span read_memory(struct mr_chain *chain, uint64_t gc, uint64_t memory)
{
    uint64_t base = mr_chain_word(chain, memory, MR_J9_MEMORY_BASE);
    uint64_t size = mr_chain_word(chain, memory, MR_J9_MEMORY_BYTES);

    return mr_chain_word(chain, memory, MR_J9_MEMORY_GC) == gc ? (struct mr_span){base, base + size}
                                                               : (struct mr_span){0};
}

static void add_regions(struct mr_j9_walk *walk, uint64_t manager)
{
    struct mr_chain *chain = &walk->chain;
    struct mr_cycle cycle = {0};
    const size_t first = walk->areas->count;
    bool has_nursery = false;

    for (uint64_t region = mr_chain_word(chain, manager, MR_J9_REGIONS_FIRST);
         mr_j9_step(walk, &cycle, region);
         region = mr_chain_word(chain, region, MR_J9_REGION_NEXT)) {
        struct mr_span span = {mr_chain_word(chain, region, MR_J9_REGION_LOW),
                               mr_chain_word(chain, region, MR_J9_REGION_HIGH)};
        struct mr_chain aside = *chain;
        bool is_new = mr_chain_word(&aside, mr_chain_word(&aside, region, MR_J9_REGION_SUBSPACE),
                                    MR_J9_SUBSPACE_TYPE) &
                      SUBSPACE_NEW;

        mr_j9_add(walk, span, MR_HEAP, is_new ? "nursery" : "tenure");
        has_nursery |= is_new;
    }
    for (size_t i = first; i < walk->areas->count && !has_nursery; i++)
        walk->areas->items[i].label = "Java heap";
}

bool mr_j9_walk_heap(struct mr_j9_walk *walk)
{
    struct mr_chain *chain = &walk->chain;
    const uint64_t gc = mr_chain_word(chain, walk->vm, MR_J9_VM_GC);
    const uint64_t manager = gc ? mr_chain_word(chain, gc, MR_J9_GC_REGIONS) : 0;

    if (manager == 0)
        return !chain->failed;

    /* The balanced collector has a table of regions, the others a list. */
    add_regions(walk, manager);
    mr_j9_add(walk,
              (struct mr_span){mr_chain_word(chain, manager, MR_J9_REGIONS_LOW),
                               mr_chain_word(chain, manager, MR_J9_REGIONS_HIGH)},
              MR_HEAP, "Java heap");

    /* Since 0.53 it keeps large arrays in a reservation of their own. */
    struct mr_chain aside = *chain;
    mr_j9_add(walk, read_memory(&aside, gc, mr_chain_word(&aside, gc, MR_J9_GC_LARGE_OBJECTS)),
              MR_HEAP, "large arrays");
    return !chain->failed;
}

/* The memory of the MM_MemoryHandle at `field` of `owner`. The chain has led to `owner`. */
static void add_handle(struct mr_j9_walk *walk, struct mr_chain chain, uint64_t owner,
                       enum mr_j9_field field, enum mr_category category, const char *label)
{
    const uint64_t gc = mr_chain_word(&chain, walk->vm, MR_J9_VM_GC);
    const uint64_t handle = mr_chain_address(&chain, owner, field);
    const struct mr_span whole =
        read_memory(&chain, gc, mr_chain_word(&chain, handle, MR_J9_HANDLE_MEMORY));
    const struct mr_span part = {mr_chain_word(&chain, handle, MR_J9_HANDLE_BASE),
                                 mr_chain_word(&chain, handle, MR_J9_HANDLE_TOP)};

    /* Small tables share a reservation. */
    if (part.start >= whole.start && part.end <= whole.end &&
        mr_j9_add(walk, part, category, label) && category == MR_GC_DATA)
        walk->mapped_bytes += part.end - part.start;
}

static void add_mark_maps(struct mr_j9_walk *walk, uint64_t collector)
{
    /* From the collector to a map: the usual one's, then the balanced one's two. */
    static const enum mr_j9_field paths[][2] = {
        {MR_J9_COLLECTOR_MARKING, MR_J9_MARKING_MAP},
        {MR_J9_COLLECTOR_MAPS, MR_J9_MAPS_NEXT},
        {MR_J9_COLLECTOR_MAPS, MR_J9_MAPS_PREVIOUS},
    };

    for (size_t i = 0; i < MR_COUNT_OF(paths); i++) {
        struct mr_chain chain = walk->chain;
        uint64_t map =
            mr_chain_word(&chain, mr_chain_word(&chain, collector, paths[i][0]), paths[i][1]);

        add_handle(walk, chain, map, MR_J9_MAP_HANDLE, MR_GC_DATA, "mark map");
    }
}

/* Which of these exist depends on the policy, so only the first step can fail. */
bool mr_j9_walk_gc_tables(struct mr_j9_walk *walk)
{
    const uint64_t gc = mr_chain_word(&walk->chain, walk->vm, MR_J9_VM_GC);
    const uint64_t collector = gc ? mr_chain_word(&walk->chain, gc, MR_J9_GC_COLLECTOR) : 0;
    struct mr_cycle cycle = {0};
    struct mr_chain chain = walk->chain;

    if (collector == 0)
        return !chain.failed || !mr_chain_has(&chain, MR_J9_GC_COLLECTOR);
    add_mark_maps(walk, collector);

    uint64_t owner = mr_chain_word(&chain, gc, MR_J9_GC_CARD_TABLE);
    add_handle(walk, chain, owner, MR_J9_CARD_TABLE_HANDLE, MR_GC_DATA, "card table");
    add_handle(walk, chain, owner, MR_J9_CARD_TABLE_MARKS, MR_GC_DATA, "card table");

    chain = walk->chain;
    owner = mr_chain_word(&chain, gc, MR_J9_GC_REMEMBERED);
    add_handle(walk, chain, owner, MR_J9_REMEMBERED_HANDLE, MR_GC_DATA, "remembered set");

    /* What the regions leave of the heap's reservation. A huge page can reach into that. */
    chain = walk->chain;
    owner = mr_chain_word(&chain, gc, MR_J9_GC_HEAP);
    add_handle(walk, chain, owner, MR_J9_HEAP_HANDLE, MR_HEAP, "uncommitted");

    chain = walk->chain;
    owner = mr_chain_word(&chain, mr_chain_word(&chain, gc, MR_J9_GC_SWEEP), MR_J9_SWEEP_FIRST);
    for (; mr_j9_step(walk, &cycle, owner); owner = mr_chain_word(&chain, owner, MR_J9_SWEEP_NEXT))
        add_handle(walk, chain, owner, MR_J9_SWEEP_HANDLE, MR_GC_DATA, "sweep chunks");
    return !walk->chain.failed;
}
