#include "classify/hotspot/metaspace.h"

#include <errno.h>

enum {
    MAX_NODES = 16384
}; /* 32 GiB of Java 8's nodes */

/* Up to Java 15 the symbol is a list's pointer; from 16 it is a context's, which has the list. */
static const struct root {
    const char *symbol, *label;
    bool is_context;
} roots[MR_VM_METASPACE_SYMBOL_COUNT] = {
    {"_ZN9Metaspace11_space_listE", "metaspace", false},
    {"_ZN9Metaspace17_class_space_listE", "class space", false},
    {"_ZN9metaspace16MetaspaceContext23_nonclass_space_contextE", "metaspace", true},
    {"_ZN9metaspace16MetaspaceContext20_class_space_contextE", "class space", true},
};

/* In words. No table describes these classes, so every node is checked against the address space.
 */
enum {
    CONTEXT_LIST = 1,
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
    if (!find_first_node(scene, root, &address))
        return false;
    for (size_t count = 0; address != 0; count++) {
        uint64_t node[NODE_WORDS];

        if (count == MAX_NODES || !mr_scene_read(scene, address, node, sizeof(node)))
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
