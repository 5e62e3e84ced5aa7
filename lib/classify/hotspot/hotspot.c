/*
 * HotSpot. Its exported tables lead to the heap, the code cache and the CDS archive, and its local
 * symbols to metaspace and NMT. What they do not give is guessed from shape, and marked so.
 */
#include <errno.h>

#include "classify/hotspot/classes.h"
#include "classify/hotspot/fixed.h"
#include "classify/hotspot/flags.h"
#include "classify/hotspot/gc_tables.h"
#include "classify/hotspot/jit_data.h"
#include "classify/hotspot/metaspace.h"
#include "classify/hotspot/nmt.h"
#include "classify/hotspot/shape.h"
#include "classify/hotspot/usage.h"
#include "classify/hotspot/zgc.h"
#include "classify/ration.h"
#include "classify/table.h"

/* All are looked up in one pass over libjvm.so. */
enum {
    TABLE_SYMBOLS = 0,
    METASPACE_SYMBOLS = TABLE_SYMBOLS + MR_VMSTRUCTS_SYMBOL_COUNT,
    GC_SYMBOLS = METASPACE_SYMBOLS + MR_VM_METASPACE_SYMBOL_COUNT,
    NMT_SYMBOLS = GC_SYMBOLS + MR_VM_GC_SYMBOL_COUNT,
    SYMBOL_COUNT = NMT_SYMBOLS + MR_VM_NMT_SYMBOL_COUNT,
};

enum fixed_part {
    HEAP,
    CODE_CACHE,
    ARCHIVE,
    CARD_TABLE,
    PERF_DATA,
    FIXED_PART_COUNT
};

static bool (*const find_fixed[FIXED_PART_COUNT])(struct mr_chain, struct mr_areas *) = {
    [HEAP] = mr_vm_find_heap,           [CODE_CACHE] = mr_vm_find_code_cache,
    [ARCHIVE] = mr_vm_find_archive,     [CARD_TABLE] = mr_vm_find_card_table,
    [PERF_DATA] = mr_vm_find_perf_data,
};

struct hotspot {
    uint64_t library; /* where libjvm.so was when the rest was learned */
    struct mr_symbol symbols[SYMBOL_COUNT];
    struct mr_vmstructs structs;
    bool has_tables, is_stripped, is_zgc;

    bool found[FIXED_PART_COUNT];
    struct mr_areas fixed, gc_tables;
    struct mr_areas metaspace, spare; /* the last good list, and room for the next */
    struct mr_ration gc_ration, class_ration, jit_ration;

    struct mr_vm_usage usage;
    struct mr_vm_nmt nmt;
    uint64_t jit_data;
};

static void forget(void *state)
{
    struct hotspot *vm = state;

    mr_areas_free(&vm->fixed);
    mr_areas_free(&vm->gc_tables);
    mr_areas_free(&vm->metaspace);
    mr_areas_free(&vm->spare);
    *vm = (struct hotspot){0};
}

static const struct mr_module *find_jvm(const struct mr_scene *scene)
{
    /* OpenJ9 has a libjvm.so too. */
    return mr_scene_find_module(scene, "libj9vm") ? NULL : mr_scene_find_module(scene, "libjvm.so");
}

static void find_symbols(struct hotspot *vm, struct mr_scene *scene, const struct mr_module *jvm)
{
    forget(vm);
    mr_vmstructs_name_symbols(&vm->symbols[TABLE_SYMBOLS]);
    mr_vm_metaspace_name_symbols(&vm->symbols[METASPACE_SYMBOLS]);
    mr_vm_gc_name_symbols(&vm->symbols[GC_SYMBOLS]);
    mr_vm_nmt_name_symbols(&vm->symbols[NMT_SYMBOLS]);
    mr_scene_find_symbols(scene, jvm, vm->symbols, SYMBOL_COUNT);

    /* While the loader is at work, the library is not in its place yet. */
    if (jvm->measured)
        vm->library = jvm->span.start;
}

/*
 * Constructors fill the tables, so a VM that is starting can show half of them. They are whole
 * once it has a heap, which the half that we have may tell us. Its code heaps are older still.
 */
static bool load_tables(struct hotspot *vm, struct mr_chain walk)
{
    const struct mr_symbol *symbols = &vm->symbols[TABLE_SYMBOLS];

    if (!mr_chain_has(&walk, MR_VM_COLLECTED_HEAP) &&
        !mr_vmstructs_load(&vm->structs, walk.scene, symbols))
        return false;
    return mr_chain_word(&walk, 0, MR_VM_COLLECTED_HEAP) != 0 &&
           mr_vmstructs_load(&vm->structs, walk.scene, symbols);
}

static void list_metaspace(struct hotspot *vm, struct mr_scene *scene)
{
    int r = mr_vm_metaspace_list(scene, &vm->symbols[METASPACE_SYMBOLS], &vm->spare);

    vm->is_stripped = r == -ENOENT;
    if (r == 0) {
        struct mr_areas old = vm->metaspace;

        vm->metaspace = vm->spare;
        vm->spare = old;
    }
}

static void read_gauges(struct hotspot *vm, struct mr_chain walk)
{
    mr_vm_usage_read(&vm->usage, walk,
                     mr_vm_metaspace_used(walk.scene, &vm->symbols[METASPACE_SYMBOLS]));
    if (mr_vm_has_jit_data(&walk)) {
        if (mr_ration_allows(&vm->jit_ration, walk.scene)) {
            size_t reads = 0;

            vm->jit_data = mr_vm_sum_jit_data(walk, &reads);
            mr_ration_charge(&vm->jit_ration, reads);
        }
        mr_gauges_add(&walk.scene->layout->gauges, "jit_data_allocated", MR_MALLOC_ARENAS,
                      vm->jit_data);
    }
    mr_vm_nmt_read(&vm->nmt, walk.scene, &vm->symbols[NMT_SYMBOLS]);
}

static void learn(struct hotspot *vm, struct mr_chain walk)
{
    for (size_t part = 0; part < FIXED_PART_COUNT; part++) {
        /* ZGC's reservation is all that it might ever use, with other mappings in between. */
        if (!vm->found[part] && !(vm->is_zgc && part == HEAP))
            vm->found[part] = find_fixed[part](walk, &vm->fixed);
    }
    list_metaspace(vm, walk.scene);
    read_gauges(vm, walk);
    if (walk.scene->thorough)
        mr_vm_flags_read(&walk.scene->layout->hotspot, walk);
}

/* Only Java code loads this library. A small program may never do so. */
static bool has_started(const struct mr_scene *scene)
{
    return mr_scene_find_module(scene, "libnio.so") != NULL;
}

static void warn(const struct hotspot *vm, struct mr_scene *scene, const struct mr_module *jvm)
{
    /* A library that was replaced on disk has no symbols either, but has its own warning. */
    if (vm->is_stripped && !(jvm->first->flags & MR_MAP_DELETED))
        mr_warnings_add(&scene->layout->warnings, "hotspot_stripped",
                        "libjvm.so has no symbol table: class_segments and gc_data may be "
                        "incomplete, and there are no NMT counters");
    else if (scene->readable && !vm->has_tables && (scene->thorough || has_started(scene)))
        mr_warnings_add(&scene->layout->warnings, "hotspot_unreadable",
                        "HotSpot's tables cannot be read, so its memory is classified by shape "
                        "only. The VM may be starting, paged out or of an unknown version, or "
                        "libjvm.so may have been replaced on disk");
}

static void claim_from_tables(struct mr_scene *scene, void *state)
{
    struct hotspot *vm = state;
    struct mr_chain walk = {.scene = scene, .fields = vm->structs.fields};
    const struct mr_module *jvm = find_jvm(scene);

    if (!jvm)
        return;
    scene->layout->runtime = MR_RUNTIME_HOTSPOT;
    if (scene->readable && vm->library != jvm->span.start)
        find_symbols(vm, scene, jvm);
    if (scene->readable && !vm->has_tables)
        vm->has_tables = load_tables(vm, walk);
    vm->is_zgc = mr_vm_claim_z_heap(scene);
    if (vm->has_tables)
        learn(vm, walk);
    warn(vm, scene, jvm);
    mr_areas_claim(&vm->fixed, scene);
    mr_areas_claim(&vm->metaspace, scene);

    /* Part of the archive is mapped inside the heap, and is heap. So even a guess comes first. */
    if (!vm->found[HEAP] && !vm->is_zgc) {
        mr_vm_guess_heap(scene, jvm);
        mr_scene_settle(scene);
    }
    mr_vm_claim_archive_files(scene);
}

/* Before the search for malloc's blocks, which could take metadata for a header. */
static void claim_by_search(struct mr_scene *scene, void *state)
{
    struct hotspot *vm = state;
    struct mr_chain walk = {.scene = scene, .fields = vm->structs.fields};

    if (scene->layout->runtime != MR_RUNTIME_HOTSPOT)
        return;
    mr_areas_claim(&vm->gc_tables, scene);
    if (vm->is_stripped && mr_ration_allows(&vm->class_ration, scene)) {
        mr_ration_charge(&vm->class_ration, mr_vm_classes_find_blocks(walk, &vm->metaspace));
        mr_areas_claim(&vm->metaspace, scene);
    }
}

static void claim_the_rest(struct mr_scene *scene, void *state)
{
    struct hotspot *vm = state;
    struct mr_chain walk = {.scene = scene, .fields = vm->structs.fields};

    if (scene->layout->runtime != MR_RUNTIME_HOTSPOT)
        return;
    if (vm->has_tables && mr_ration_allows(&vm->gc_ration, scene)) {
        struct mr_vm_gc_options options = {.is_zgc = vm->is_zgc, .by_size_only = vm->is_stripped};
        size_t reads =
            mr_vm_gc_find_tables(walk, &vm->symbols[GC_SYMBOLS], options, &vm->gc_tables);

        mr_ration_charge(&vm->gc_ration, reads);
        mr_areas_claim(&vm->gc_tables, scene);
    }
    if (!vm->found[CODE_CACHE])
        mr_vm_guess_code_cache(scene);
    if (vm->metaspace.count == 0)
        mr_vm_guess_metaspace(scene);
}

/* What neither the tables nor a shape gave. Some collectors have no tables of their own. */
static void mark_unrecognised(struct mr_scene *scene, void *state)
{
    const struct hotspot *vm = state;
    unsigned expected = MR_CATEGORY_BIT(MR_HEAP) | MR_CATEGORY_BIT(MR_CODE_CACHE);

    if (scene->layout->runtime != MR_RUNTIME_HOTSPOT)
        return;
    if (!vm->has_tables)
        expected |= MR_CATEGORY_BIT(MR_GC_DATA);
    /* A VM that is starting makes its metaspace last. */
    if (!vm->has_tables || vm->is_stripped || scene->thorough || has_started(scene))
        expected |= MR_CATEGORY_BIT(MR_CLASS_SEGMENTS);

    const unsigned missing = expected & ~mr_scene_claimed_categories(scene);
    if (missing && mr_scene_has_unexplained_memory(scene, 0))
        mr_scene_mark_unrecognised(scene, missing, "hotspot_unrecognised",
                                   "HotSpot's tables %s, and no mapping has the usual shape. %s",
                                   vm->has_tables ? "do not give the addresses" : "were not read",
                                   scene->readable ? MR_NAME_IT_WITH_RULES : MR_READ_IT_LIVE);
}

const struct mr_classifier mr_hotspot_classifier = {
    .name = "hotspot",
    .state_size = sizeof(struct hotspot),
    .passes = {[MR_PASS_TABLES] = claim_from_tables,
               [MR_PASS_SEARCH] = claim_by_search,
               [MR_PASS_SHAPE] = claim_the_rest,
               [MR_PASS_SUMS] = mark_unrecognised},
    .free_state = forget,
};
