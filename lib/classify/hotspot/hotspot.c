/*
 * HotSpot. Its exported tables lead to the heap, the code cache and the CDS archive, and its local
 * symbols to metaspace. What they do not give is guessed from shape, and marked so.
 */
#include <errno.h>

#include "classify/hotspot/fixed.h"
#include "classify/hotspot/metaspace.h"
#include "classify/hotspot/shape.h"
#include "classify/table.h"

/* All are looked up in one pass over libjvm.so. */
enum {
    TABLE_SYMBOLS = 0,
    METASPACE_SYMBOLS = TABLE_SYMBOLS + MR_VMSTRUCTS_SYMBOL_COUNT,
    SYMBOL_COUNT = METASPACE_SYMBOLS + MR_VM_METASPACE_SYMBOL_COUNT,
};

struct hotspot {
    uint64_t library; /* where libjvm.so was when the rest was learned */
    struct mr_symbol symbols[SYMBOL_COUNT];
    struct mr_vmstructs structs;
    bool has_tables;
    bool has_heap, has_code_cache, has_archive;
    struct mr_vm_areas fixed;
    struct mr_vm_areas metaspace, spare; /* the last good list, and room for the next */
};

static void forget(void *state)
{
    struct hotspot *vm = state;

    mr_vm_areas_free(&vm->fixed);
    mr_vm_areas_free(&vm->metaspace);
    mr_vm_areas_free(&vm->spare);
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
    mr_scene_find_symbols(scene, jvm, vm->symbols, SYMBOL_COUNT);
    vm->library = jvm->span.start;
}

/*
 * Constructors fill the tables, so a VM that is starting can show half of them. They are whole
 * once it has a heap, which the half that we have may tell us.
 */
static bool load_tables(struct hotspot *vm, struct mr_vm_walk walk)
{
    const struct mr_symbol *symbols = &vm->symbols[TABLE_SYMBOLS];

    if (!mr_vm_has(&walk, MR_VM_COLLECTED_HEAP) &&
        !mr_vmstructs_load(&vm->structs, walk.scene, symbols))
        return false;
    return mr_vm_word(&walk, 0, MR_VM_COLLECTED_HEAP) != 0 &&
           mr_vmstructs_load(&vm->structs, walk.scene, symbols);
}

static void list_metaspace(struct hotspot *vm, struct mr_scene *scene)
{
    int r = mr_vm_metaspace_list(scene, &vm->symbols[METASPACE_SYMBOLS], &vm->spare);

    if (r == 0) {
        struct mr_vm_areas old = vm->metaspace;

        vm->metaspace = vm->spare;
        vm->spare = old;
    } else if (r == -ENOENT) {
        mr_warnings_add(&scene->layout->warnings, "hotspot_stripped",
                        "libjvm.so has no symbol table, so class_segments is guessed from the "
                        "shape of mappings");
    }
}

static void claim_from_tables(struct mr_scene *scene, void *state)
{
    struct hotspot *vm = state;
    struct mr_vm_walk walk = {.scene = scene, .structs = &vm->structs};
    const struct mr_module *jvm = find_jvm(scene);

    if (!jvm)
        return;
    scene->layout->runtime = MR_RUNTIME_HOTSPOT;
    if (scene->readable && vm->library != jvm->span.start)
        find_symbols(vm, scene, jvm);
    if (scene->readable && !vm->has_tables)
        vm->has_tables = load_tables(vm, walk);
    if (vm->has_tables) {
        vm->has_heap = vm->has_heap || mr_vm_find_heap(walk, &vm->fixed);
        vm->has_code_cache = vm->has_code_cache || mr_vm_find_code_cache(walk, &vm->fixed);
        vm->has_archive = vm->has_archive || mr_vm_find_archive(walk, &vm->fixed);
        list_metaspace(vm, scene);
    }
    mr_vm_areas_claim(&vm->fixed, scene);
    mr_vm_areas_claim(&vm->metaspace, scene);

    /* Part of the archive is mapped inside the heap, and is heap. So even a guess comes first. */
    if (!vm->has_heap) {
        mr_vm_guess_heap(scene, jvm);
        mr_scene_settle(scene);
    }
    mr_vm_claim_archive_files(scene);
}

static void claim_by_shape(struct mr_scene *scene, void *state)
{
    const struct hotspot *vm = state;

    if (scene->layout->runtime != MR_RUNTIME_HOTSPOT)
        return;
    if (!vm->has_code_cache)
        mr_vm_guess_code_cache(scene);
    if (vm->metaspace.count == 0)
        mr_vm_guess_metaspace(scene);
}

const struct mr_classifier mr_hotspot_classifier = {
    .name = "hotspot",
    .state_size = sizeof(struct hotspot),
    .passes = {[MR_PASS_TABLES] = claim_from_tables, [MR_PASS_SHAPE] = claim_by_shape},
    .free_state = forget,
};
