/*
 * A running OpenJ9, from its own lists. Its segments lie inside malloc's arenas and its own heaps
 * below 4 GiB, and many are smaller than a page: they are claimed first, and by the byte.
 */
#include <errno.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/openj9/categories.h"
#include "classify/openj9/locate.h"
#include "classify/openj9/sites.h"
#include "classify/openj9/walks.h"
#include "classify/ration.h"
#include "classify/table.h"

/* In the order of their claims. From DATA_CACHE on, they lie among the port library's blocks. */
enum part_id {
    HEAP,
    GC_TABLES,
    SHARED_CACHES,
    CODE_CACHE,
    DATA_CACHE,
    INTERNAL_SEGMENTS,
    CLASS_SEGMENTS,
    JAVA_STACKS,
    LOW_HEAPS,
    PART_COUNT
};

static const struct {
    bool (*walk)(struct mr_j9_walk *walk);
    const char *name;
    bool is_long; /* so that a recording rations it */
} kinds[PART_COUNT] = {
    [HEAP] = {mr_j9_walk_heap, "heap regions", false},
    [GC_TABLES] = {mr_j9_walk_gc_tables, "GC tables", false},
    [SHARED_CACHES] = {mr_j9_walk_shared_caches, "shared caches", false},
    [CODE_CACHE] = {mr_j9_walk_code_cache, "code caches", false},
    [DATA_CACHE] = {mr_j9_walk_data_cache, "data caches", false},
    [INTERNAL_SEGMENTS] = {mr_j9_walk_internal_segments, "JIT segments", false},
    [CLASS_SEGMENTS] = {mr_j9_walk_class_segments, "class segments", true},
    [JAVA_STACKS] = {mr_j9_walk_java_stacks, "threads", true},
    [LOW_HEAPS] = {mr_j9_walk_low_heaps, "heaps below 4 GiB", false},
};

enum {
    ATTEMPTS = 3 /* we hold none of the VM's locks */
};

#define SCRATCH_BYTES (16 * MR_MIB)
#define SCRATCH_LIMIT (256 * MR_MIB) /* for one compilation */

struct part {
    struct mr_areas areas;
    uint64_t mapped_bytes;
    bool is_whole; /* the areas are those of a walk that finished */
    struct mr_ration ration;
};

struct openj9 {
    struct mr_j9_vm vm;
    struct mr_ration search_ration;
    struct part parts[PART_COUNT];
    struct mr_areas spare;
    uint64_t class_stamp;
    struct mr_j9_categories categories;
    uint64_t allocated; /* by the VM, from malloc or in the parts' `mapped_bytes` */
};

static void forget(void *state)
{
    struct openj9 *j9 = state;

    for (size_t i = 0; i < PART_COUNT; i++)
        mr_areas_free(&j9->parts[i].areas);
    mr_areas_free(&j9->spare);
    free(j9->categories.items);
}

/*
 * A VM that is starting has no record yet, and then lists that outgrow our copy of its mappings. A
 * recording looks again, so it warns only once Java code has run, which loads this library.
 */
static bool should_warn(const struct mr_scene *scene)
{
    return scene->thorough || mr_scene_find_module(scene, "libnio.so");
}

static bool find_vm(struct openj9 *j9, struct mr_scene *scene, const struct mr_module *library)
{
    size_t reads = 0;

    if (j9->vm.address != 0 || !mr_ration_allows(&j9->search_ration, scene))
        return j9->vm.address != 0;

    int r = mr_j9_locate(&j9->vm, scene, library, &reads);
    mr_ration_charge(&j9->search_ration, reads);

    if (r < 0 && should_warn(scene))
        mr_warnings_add(&scene->layout->warnings, "openj9_unreadable",
                        "%s, so OpenJ9's memory is classified by name and shape only. A javacore "
                        "gives more: see 'snapshot --javacore'",
                        r == -ENODATA
                            ? "j9ddr.dat is missing or damaged"
                            : "the VM cannot be found: it is starting, or its record is paged out");
    return r == 0;
}

/* When no walk finishes, as after a page-out, the last one that did is better than half a list. */
static void refresh(struct openj9 *j9, struct mr_chain chain, enum part_id id)
{
    struct part *part = &j9->parts[id];
    struct mr_j9_walk walk;
    bool is_whole = false;

    for (int attempt = 0; attempt < ATTEMPTS && !is_whole; attempt++) {
        j9->spare.count = 0;
        walk = (struct mr_j9_walk){.chain = chain, .vm = j9->vm.address, .areas = &j9->spare};
        is_whole = kinds[id].walk(&walk);
    }
    mr_ration_charge(&part->ration, walk.reads);
    if (!is_whole && part->is_whole)
        return;

    const struct mr_areas old = part->areas;
    part->areas = j9->spare;
    part->mapped_bytes = walk.mapped_bytes;
    part->is_whole = is_whole;
    j9->spare = old;
    if (!is_whole && should_warn(chain.scene))
        mr_warnings_add(
            &chain.scene->layout->warnings, "openj9_incomplete",
            "OpenJ9's list of %s could not be read to its end: it is paged out, or damaged. "
            "What is missing counts as malloc's or as unknown",
            kinds[id].name);
}

static void claim_from_lists(struct mr_scene *scene, void *state)
{
    struct openj9 *j9 = state;
    const struct mr_chain chain = {.scene = scene, .fields = j9->vm.fields};
    const struct mr_module *library = mr_j9_find_vm_library(scene);

    if (!library)
        return;
    scene->layout->runtime = MR_RUNTIME_OPENJ9;
    if (!scene->readable || !find_vm(j9, scene, library))
        return;

    const uint64_t class_stamp = mr_j9_class_segments_stamp(chain, j9->vm.address);
    if (class_stamp != j9->class_stamp)
        mr_ration_charge(&j9->parts[CLASS_SEGMENTS].ration, 0);
    j9->class_stamp = class_stamp;

    /* All are walked before the slow search for sites, so that they are close to smaps in time. */
    for (enum part_id id = 0; id < PART_COUNT; id++) {
        if (!kinds[id].is_long || mr_ration_allows(&j9->parts[id].ration, scene))
            refresh(j9, chain, id);
    }
    j9->allocated = mr_j9_categories_read(&j9->categories, chain, j9->vm.address);
    for (enum part_id id = 0; id < PART_COUNT; id++) {
        if (id == DATA_CACHE && scene->thorough)
            mr_j9_find_sites(chain);
        mr_areas_claim(&j9->parts[id].areas, scene);
    }
    scene->runtime_was_read = j9->parts[HEAP].is_whole && j9->parts[CLASS_SEGMENTS].is_whole;
}

/*
 * A compilation can end between our reading of smaps and of the lists. Its scratch segments are
 * then in no list, but they have their size, and their pages have gone.
 */
static void claim_freed_scratch(struct mr_scene *scene, void *state)
{
    const struct openj9 *j9 = state;
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};

    if (j9->vm.address == 0 || !scene->readable)
        return;
    MR_FOR_EACH(mapping, scene->space) {
        struct mr_span rest = {mapping->start, mapping->end};

        if (mapping->rss == 0 || mapping->end - mapping->start < SCRATCH_BYTES ||
            !mr_mapping_is_anonymous(mapping))
            continue;
        for (struct mr_span gap; mr_scene_next_gap(scene, rest, &gap); rest.start = gap.end) {
            const uint64_t size = gap.end - gap.start;
            const struct mr_span head = {gap.start, gap.start + SCRATCH_BYTES};

            if (size % SCRATCH_BYTES == 0 && size <= SCRATCH_LIMIT &&
                gap.start % scene->space->page_size == 0 &&
                scene->view->find_pages(scene->view->context, head, MR_PAGES_RESIDENT, &runs) >=
                    0 &&
                runs.count == 0)
                mr_scene_claim(scene, gap, MR_JIT_DATA, MR_EVIDENCE_SHAPE, "freed, scratch-sized");
        }
    }
}

static void set_beside_malloc(struct mr_scene *scene, void *state)
{
    const struct openj9 *j9 = state;
    struct mr_gauges *gauges = &scene->layout->gauges;

    /* Until it loads a class, the VM counts large mappings that none of its lists has yet. */
    uint64_t by_vm = j9->parts[CLASS_SEGMENTS].areas.count > 0 ? j9->allocated : MR_ABSENT;

    if (j9->vm.address == 0 || !scene->readable)
        return;
    for (size_t i = 0; i < PART_COUNT && by_vm != MR_ABSENT; i++)
        by_vm =
            j9->parts[i].is_whole ? by_vm - MR_MIN(by_vm, j9->parts[i].mapped_bytes) : MR_ABSENT;

    const struct mr_gauge *in_use = mr_gauges_find(gauges, "malloc_in_use");
    const uint64_t by_all = in_use ? in_use->bytes : MR_ABSENT;

    /* More than malloc has handed out: the VM maps memory that we do not know to leave out. */
    if (by_all != MR_ABSENT && by_vm > by_all)
        by_vm = MR_ABSENT;
    mr_gauges_add(gauges, "malloc_outside_vm", MR_MALLOC_ARENAS,
                  by_all == MR_ABSENT || by_vm == MR_ABSENT ? MR_ABSENT : by_all - by_vm);
    mr_gauges_add(gauges, "malloc_by_vm", MR_MALLOC_ARENAS, by_vm);
}

const struct mr_classifier mr_openj9_classifier = {
    .name = "openj9",
    .state_size = sizeof(struct openj9),
    .passes = {[MR_PASS_TABLES] = claim_from_lists,
               [MR_PASS_SHAPE] = claim_freed_scratch,
               [MR_PASS_SUMS] = set_beside_malloc},
    .free_state = forget,
};
