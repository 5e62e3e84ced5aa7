/* OpenJ9 by the names and shapes of its mappings, for when its lists cannot be read. */
#include "classify/openj9/shape.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "classify/openj9/javacore.h"
#include "classify/openj9/segment.h"
#include "classify/table.h"

#define DISCLAIM_PREFIX "omrvmem_"
#define CODE_CACHE_MIN (8 * MR_MIB)
#define GUARD_MAX (64 * MR_KIB)
#define STACK_MAX (32 * MR_MIB)
#define COMPRESSED_LIMIT (64 * MR_GIB) /* 32 bits, shifted by at most 4 */

/* omrvmem_000018151_UTCbNV */
pid_t mr_j9_disclaim_file_pid(const struct mr_mapping *mapping)
{
    const char *name = mr_text_base_name(mapping->name);

    if (!mr_text_starts_with(name, DISCLAIM_PREFIX))
        return 0;
    name += strlen(DISCLAIM_PREFIX);
    return strspn(name, "0123456789") == 9 ? (pid_t)strtol(name, NULL, 10) : 0;
}

static uint64_t size_of(const struct mr_mapping *mapping)
{
    return mapping->end - mapping->start;
}

/* C290M21F1A64P_app_G45L00, in a folder of any name. */
static bool is_shared_cache(const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_SHARED) && fnmatch("C[0-9][0-9][0-9]*A[36][24]P_*_G[0-9][0-9]*",
                                                       mr_text_base_name(mapping->name), 0) == 0;
}

static void claim_files(struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        const struct mr_span span = {mapping->start, mapping->end};

        if (is_shared_cache(mapping))
            mr_scene_claim(scene, span, MR_SHARED_CLASSES, MR_EVIDENCE_NAME, "shared class cache");
        else if (mr_j9_disclaim_file_pid(mapping) == 0)
            continue;
        else if (mapping->flags & MR_MAP_EXEC)
            mr_scene_claim(scene, span, MR_CODE_CACHE, MR_EVIDENCE_NAME, "compiled code");
        else if (mapping->end <= 4 * MR_GIB)
            mr_scene_claim(scene, span, MR_RUNTIME_OTHER, MR_EVIDENCE_NAME,
                           "allocations below 4 GiB");
        else
            mr_scene_claim(scene, span, MR_JIT_DATA, MR_EVIDENCE_NAME, "JIT disclaim file");
    }
    mr_scene_settle(scene);
}

typedef bool mapping_test(const struct mr_space *space, const struct mr_mapping *mapping);

/* The next stretch of touching mappings that pass, from index `*next` on. */
static bool next_run(const struct mr_space *space, size_t *next, mapping_test *passes,
                     struct mr_span *run)
{
    while (*next < space->count && !passes(space, &space->items[*next]))
        ++*next;
    if (*next == space->count)
        return false;
    run->start = run->end = space->items[*next].start;
    while (*next < space->count && space->items[*next].start == run->end &&
           passes(space, &space->items[*next]))
        run->end = space->items[(*next)++].end;
    return true;
}

/* One library that asks for it makes every thread's stack executable too. Those have guards. */
static bool may_be_code(const struct mr_space *space, const struct mr_mapping *mapping)
{
    const unsigned wanted = MR_MAP_WRITE | MR_MAP_EXEC;

    if ((mapping->flags & wanted) != wanted || mapping->name[0] != '\0')
        return false;

    const struct mr_mapping *below = mr_space_find(space, mapping->start - 1);
    return !below || (below->flags & MR_MAP_READ) || size_of(below) > GUARD_MAX ||
           size_of(mapping) > STACK_MAX;
}

static void claim_code_cache(struct mr_scene *scene)
{
    struct mr_span largest = {0};
    size_t next = 0;

    for (struct mr_span run; next_run(scene->space, &next, may_be_code, &run);) {
        if (run.end - run.start > largest.end - largest.start)
            largest = run;
    }
    if (largest.end - largest.start >= CODE_CACHE_MIN)
        mr_scene_claim(scene, largest, MR_CODE_CACHE, MR_EVIDENCE_SHAPE, "compiled code");
}

/* The VM reserves and commits later. The break and a JNI library's blocks are committed at once. */
static bool is_low_reservation(const struct mr_space *space, const struct mr_mapping *mapping)
{
    (void)space;
    return mapping->end <= COMPRESSED_LIMIT && (mapping->flags & MR_MAP_NORESERVE) &&
           mr_mapping_is_anonymous(mapping);
}

/* The first area of that category in the scene's javacore, or NULL. */
static const struct mr_area *find_listed(const struct mr_scene *scene, enum mr_category category)
{
    if (!scene->javacore)
        return NULL;
    MR_FOR_EACH(area, &scene->javacore->areas) {
        if (area->category == category)
            return area;
    }
    return NULL;
}

/*
 * With compressed references the lowest reservation holds classes and threads, and the heap is
 * above it. If the lowest touches the break, the kernel calls it [heap].
 */
static void claim_low_reservations(struct mr_scene *scene)
{
    const struct mr_area *listed = find_listed(scene, MR_HEAP);
    struct mr_span lowest, heap = {0};
    size_t next = 0;

    /* In a 32-bit VM everything is low, malloc's arenas too. */
    if (scene->space->items[scene->space->count - 1].start <= UINT32_MAX ||
        !next_run(scene->space, &next, is_low_reservation, &lowest) || lowest.end >= 4 * MR_GIB)
        return;
    mr_scene_claim(scene, lowest, MR_RUNTIME_OTHER, MR_EVIDENCE_SHAPE, "allocations below 4 GiB");

    for (struct mr_span run; next_run(scene->space, &next, is_low_reservation, &run);) {
        if (run.end - run.start > heap.end - heap.start &&
            (!listed || (listed->span.start >= run.start && listed->span.start < run.end)))
            heap = run;
    }
    if (heap.end != 0)
        mr_scene_claim(scene, heap, MR_HEAP, MR_EVIDENCE_SHAPE, "Java heap");
}

/* Not in the last pass: by then the files are mere files, and a false [heap] is malloc's. */
static void claim_by_name_and_shape(struct mr_scene *scene, void *state)
{
    (void)state;
    if (!mr_j9_find_vm_library(scene) || scene->runtime_was_read)
        return;
    claim_files(scene);
    if (!find_listed(scene, MR_CODE_CACHE))
        claim_code_cache(scene);
    claim_low_reservations(scene);
}

/* What neither the lists, a javacore nor a shape gave. */
static void mark_unrecognised(struct mr_scene *scene, void *state)
{
    unsigned expected =
        MR_CATEGORY_BIT(MR_HEAP) | MR_CATEGORY_BIT(MR_CLASS_SEGMENTS) | MR_CATEGORY_BIT(MR_GC_DATA);

    (void)state;
    if (!mr_j9_find_vm_library(scene) || scene->runtime_was_read)
        return;
    if (mr_scene_find_module(scene, "libj9jit"))
        expected |= MR_CATEGORY_BIT(MR_CODE_CACHE) | MR_CATEGORY_BIT(MR_JIT_DATA);

    /* A VM that is starting has none of them yet. Only Java code loads this library. */
    const unsigned missing = expected & ~mr_scene_claimed_categories(scene);
    if (missing &&
        (mr_scene_find_module(scene, "libnio.so") || mr_scene_has_unexplained_memory(scene, 0)))
        mr_scene_mark_unrecognised(
            scene, missing, "openj9_unrecognised", "OpenJ9's own lists were not read%s. %s",
            scene->javacore ? ", and the javacore has no addresses for that memory" : "",
            scene->readable ? MR_NAME_IT_WITH_RULES : MR_READ_IT_LIVE);
}

const struct mr_classifier mr_openj9_shape_classifier = {
    .name = "openj9 shapes",
    .passes = {[MR_PASS_STRUCTURES] = claim_by_name_and_shape, [MR_PASS_SUMS] = mark_unrecognised},
};
