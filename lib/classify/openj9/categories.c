#include "classify/openj9/categories.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/openj9/walks.h"

/* A code is an index into the language's set of categories, or with this bit into OMR's. */
#define OMR_CODE UINT32_C(0x80000000)
#define ROOT_CODE 0 /* "JRE" */

enum {
    MAX_CATEGORIES = 96, /* 0.59 has about 40 */
    MAX_CHILDREN = 32,
    NAME_BYTES = 64
};

/* The others explain what their parent does. */
static const struct known {
    uint32_t code;
    enum mr_category explains;
    bool is_mapped;
} known_codes[] = {
    {0x02, MR_CLASS_SEGMENTS, false},
    {0x03, MR_SHARED_CLASSES, true},
    {OMR_CODE | 0x03, MR_GC_DATA, false},
    {OMR_CODE | 0x04, MR_THREAD_STACKS, false},
    {OMR_CODE | 0x06, MR_THREAD_STACKS, true},
    {OMR_CODE | 0x09, MR_RUNTIME_OTHER, false}, /* the unused part of the heaps below 4 GiB */
    {OMR_CODE | 0x0a, MR_HEAP, true},
    {OMR_CODE | 0x0b, MR_JIT_DATA, false},
    {OMR_CODE | 0x0c, MR_CODE_CACHE, true},
    {OMR_CODE | 0x11, MR_CLASS_SEGMENTS, false}, /* these two moved to OMR after 0.59 */
    {OMR_CODE | 0x12, MR_SHARED_CLASSES, true},
    {OMR_CODE | 0x13, MR_HEAP, true}, /* since 0.60: the balanced collector's large arrays */
};

static const struct known *find_known(uint32_t code)
{
    for (size_t i = 0; i < MR_COUNT_OF(known_codes); i++) {
        if (known_codes[i].code == code)
            return &known_codes[i];
    }
    return NULL;
}

/* 0 if the VM has no such category. */
static uint64_t look_up(struct mr_chain *chain, uint64_t control, uint32_t code)
{
    const uint64_t set = mr_chain_address(chain, control,
                                          code & OMR_CODE ? MR_J9_CONTROL_OMR_CATEGORIES
                                                          : MR_J9_CONTROL_LANGUAGE_CATEGORIES);
    const uint32_t index = code & ~OMR_CODE;

    if (index >= (uint32_t)mr_chain_int(chain, set, MR_J9_SET_COUNT))
        return 0;
    return mr_chain_word_at(chain,
                            mr_chain_word(chain, set, MR_J9_SET_ITEMS) + index * sizeof(uint64_t));
}

static void add(struct mr_j9_categories *tree, struct mr_chain *chain, uint64_t control,
                uint32_t code, int parent)
{
    struct mr_j9_category added = {.address = look_up(chain, control, code),
                                   .code = code,
                                   .parent = parent,
                                   .explains = MR_MALLOC_ARENAS};
    const struct known *known = find_known(code);
    char name[NAME_BYTES];

    MR_FOR_EACH(category, tree) {
        if (category->address == added.address)
            return;
    }
    if (added.address == 0 || tree->count == MAX_CATEGORIES)
        return;
    if (!mr_scene_read_string(chain->scene,
                              mr_chain_word(chain, added.address, MR_J9_CATEGORY_NAME), name,
                              sizeof(name)) ||
        !MR_RESERVE(tree, tree->count + 1)) {
        chain->failed = true;
        return;
    }

    /* In a gauge's name a dot stands between levels, and one category is "sun.misc.Unsafe". */
    for (char *dot = name; (dot = strchr(dot, '.'));)
        *dot = '_';
    if (parent < 0) {
        snprintf(added.name, sizeof(added.name), "openj9");
    } else {
        /* What is too long is cut, in the place where gauges would cut it. */
        chain->failed |=
            snprintf(added.name, sizeof(added.name), "%s.%s", tree->items[parent].name, name) < 0;
        added.explains = known ? known->explains : tree->items[parent].explains;
        tree->items[parent].has_children = true;
    }
    tree->items[tree->count++] = added;
}

/* Breadth first, with the array as the queue. The tree never changes once it has a root. */
static void load(struct mr_j9_categories *tree, struct mr_chain chain, uint64_t vm)
{
    const uint64_t control =
        mr_chain_address(&chain, mr_j9_port_globals(&chain, vm), MR_J9_GLOBALS_CONTROL);

    add(tree, &chain, control, ROOT_CODE, -1);
    for (size_t i = 0; i < tree->count && !chain.failed; i++) {
        const uint64_t address = tree->items[i].address;
        const size_t count = MR_MIN(
            (uint32_t)mr_chain_int(&chain, address, MR_J9_CATEGORY_CHILD_COUNT), MAX_CHILDREN);
        uint32_t codes[MAX_CHILDREN];

        if (count > 0)
            mr_chain_read(&chain, mr_chain_word(&chain, address, MR_J9_CATEGORY_CHILDREN), codes,
                          count * sizeof(*codes));
        for (size_t child = 0; child < count; child++)
            add(tree, &chain, control, codes[child], (int)i);
    }
    if (chain.failed)
        tree->count = 0;
}

uint64_t mr_j9_categories_read(struct mr_j9_categories *tree, struct mr_chain chain, uint64_t vm)
{
    uint64_t own[MAX_CATEGORIES], total[MAX_CATEGORIES] = {0}, unmapped = 0;
    bool has_other_kinds[MAX_CATEGORIES] = {0};
    struct mr_gauges *gauges = &chain.scene->layout->gauges;

    if (tree->count == 0)
        load(tree, chain, vm);
    for (size_t i = tree->count; i-- > 0;) {
        const struct mr_j9_category *category = &tree->items[i];
        const struct known *known = find_known(category->code);
        struct mr_chain aside = chain;

        own[i] = mr_chain_word(&aside, category->address, MR_J9_CATEGORY_BYTES);
        own[i] = aside.failed ? MR_ABSENT : own[i];
        total[i] = mr_bytes_add(total[i], own[i]);
        if (category->parent >= 0) {
            total[category->parent] = mr_bytes_add(total[category->parent], total[i]);
            has_other_kinds[category->parent] |= known || has_other_kinds[i];
        }
        if (!known || !known->is_mapped)
            unmapped = mr_bytes_add(unmapped, own[i]);
    }

    for (size_t i = 0; i < tree->count; i++) {
        struct mr_j9_category *category = &tree->items[i];
        char other[sizeof(category->name) + sizeof(".other")];

        category->was_used |= total[i] != 0;
        if (!category->was_used)
            continue;

        /* A sum over several kinds of memory, such as "VM", says nothing about malloc. */
        const bool is_mixed = category->explains == MR_MALLOC_ARENAS && has_other_kinds[i];
        mr_gauges_add(gauges, category->parent < 0 ? MR_J9_TOTAL_GAUGE : category->name,
                      is_mixed ? MR_RUNTIME_OTHER : category->explains, total[i]);
        snprintf(other, sizeof(other), "%s.other", category->name);
        if (category->has_children && own[i] != 0)
            mr_gauges_add(gauges, other, category->explains, own[i]);
    }
    return tree->count > 0 ? unmapped : MR_ABSENT;
}
