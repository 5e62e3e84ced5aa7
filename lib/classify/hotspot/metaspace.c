#include "classify/hotspot/metaspace.h"

#include <errno.h>

#include "classify/chain.h"
#include "classify/cycle.h"

enum {
    MAX_NODES = 16384 /* 32 GiB of Java 8's nodes */
};

/* Up to Java 15 the symbol is a list's pointer; from 16 it is a context's, which has the list. */
static const struct root {
    const char *symbol, *label;
    bool is_context;
} roots[] = {
    {"_ZN9Metaspace11_space_listE", "metaspace", false},
    {"_ZN9Metaspace17_class_space_listE", "class space", false},
    {"_ZN9metaspace16MetaspaceContext23_nonclass_space_contextE", "metaspace", true},
    {"_ZN9metaspace16MetaspaceContext20_class_space_contextE", "class space", true},
};

/* Counts of words in use, up to Java 23. The first two are arrays, for class space and the rest. */
static const char *const counters[] = {
    "_ZN12MetaspaceAux11_used_wordsE",
    "_ZN14MetaspaceUtils11_used_wordsE",
    "_ZN9metaspace15RunningCounters19_used_class_counterE",
    "_ZN9metaspace15RunningCounters22_used_nonclass_counterE",
};

_Static_assert(MR_COUNT_OF(roots) + MR_COUNT_OF(counters) == MR_VM_METASPACE_SYMBOL_COUNT,
               "the roots, then the counters");

/* In words. No table describes these classes, so each node is checked against the mappings. */
enum {
    CONTEXT_LIST = 1,
    CONTEXT_USED_WORDS = 3,
    CONTEXT_LIST_FIRST_NODE = 2,
    NODE_NEXT = 0,
    NODE_BASE_IN_8 = 3, /* the size follows the base */
    NODE_BASE_IN_11 = 2,
    NODE_BASE_IN_17 = 1,
    NODE_WORDS = 5,
};

void mr_vm_metaspace_name_symbols(struct mr_symbol symbols[MR_VM_METASPACE_SYMBOL_COUNT])
{
    for (size_t i = 0; i < MR_COUNT_OF(roots); i++)
        symbols[i] = (struct mr_symbol){.name = roots[i].symbol};
    for (size_t i = 0; i < MR_COUNT_OF(counters); i++)
        symbols[MR_COUNT_OF(roots) + i] = (struct mr_symbol){.name = counters[i]};
}

/* A null pointer stays null: a VM without compressed class pointers has no class space. */
static bool follow(struct mr_scene *scene, uint64_t *pointer, uint64_t word)
{
    return *pointer == 0 || mr_scene_read_word(scene, *pointer + word * sizeof(uint64_t), pointer);
}

static bool find_first_node(struct mr_scene *scene, const struct root *root, uint64_t *pointer)
{
    if (!follow(scene, pointer, 0))
        return false;
    if (root->is_context)
        return follow(scene, pointer, CONTEXT_LIST) &&
               follow(scene, pointer, CONTEXT_LIST_FIRST_NODE);
    return follow(scene, pointer, 0);
}

static struct mr_span span_of_node(const struct mr_space *space, const struct root *root,
                                   const uint64_t *node)
{
    size_t base = root->is_context ? NODE_BASE_IN_17 : NODE_BASE_IN_11;

    /* Where 11 has the base, 8 has a count of words. */
    if (!root->is_context && !mr_space_find(space, node[base]))
        base = NODE_BASE_IN_8;
    if ((node[base] | node[base + 1]) % space->page_size != 0)
        return (struct mr_span){0};
    return (struct mr_span){node[base], node[base] + node[base + 1]};
}

static bool add_nodes(struct mr_scene *scene, const struct root *root, uint64_t address,
                      struct mr_areas *areas)
{
    struct mr_cycle cycle = {0};

    if (!find_first_node(scene, root, &address))
        return false;
    for (size_t count = 0; address != 0; count++) {
        uint64_t node[NODE_WORDS];

        if (count == MAX_NODES || mr_cycle_closes(&cycle, address) ||
            !mr_scene_read(scene, address, node, sizeof(node)))
            return false;

        /* A node that is newer than our smaps is not mapped in it, and has nothing to claim. */
        mr_areas_add(areas, scene->space,
                     (struct mr_area){span_of_node(scene->space, root, node), MR_CLASS_SEGMENTS,
                                      MR_EVIDENCE_RUNTIME, root->label});
        address = node[NODE_NEXT];
    }
    return true;
}

int mr_vm_metaspace_list(struct mr_scene *scene,
                         const struct mr_symbol symbols[MR_VM_METASPACE_SYMBOL_COUNT],
                         struct mr_areas *areas)
{
    bool has_symbols = false;

    areas->count = 0;
    for (size_t i = 0; i < MR_COUNT_OF(roots); i++) {
        has_symbols |= symbols[i].address != 0;
        if (!add_nodes(scene, &roots[i], symbols[i].address, areas))
            return -EAGAIN;
    }
    if (!has_symbols)
        return -ENOENT;
    return areas->count > 0 ? 0 : -EAGAIN;
}

uint64_t mr_vm_metaspace_used(struct mr_scene *scene,
                              const struct mr_symbol symbols[MR_VM_METASPACE_SYMBOL_COUNT])
{
    const struct mr_symbol *counter = symbols + MR_COUNT_OF(roots);
    struct mr_chain chain = {.scene = scene};
    uint64_t words = 0;
    bool has_counters = false;

    for (size_t i = 0; i < MR_COUNT_OF(counters); i++) {
        for (uint64_t at = 0; at < MR_MIN(counter[i].size, 2 * sizeof(words)); at += sizeof(words))
            words += mr_chain_word_at(&chain, counter[i].address + at);
        has_counters |= counter[i].address != 0;
    }
    for (size_t i = 0; i < MR_COUNT_OF(roots) && !has_counters; i++) {
        uint64_t context = roots[i].is_context && symbols[i].address
                               ? mr_chain_word_at(&chain, symbols[i].address)
                               : 0;

        words +=
            context ? mr_chain_word_at(&chain, context + CONTEXT_USED_WORDS * sizeof(words)) : 0;
    }
    /* In a layout that we do not know, that word is more likely a pointer. */
    return chain.failed || words > UINT32_MAX ? 0 : words * sizeof(words);
}
