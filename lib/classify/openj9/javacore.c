/* OpenJ9 from a javacore. It is older than the VM's own lists, so it yields to them. */
#include "classify/openj9/javacore.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "classify/openj9/categories.h"
#include "classify/openj9/segment.h"
#include "classify/openj9/shape.h"
#include "classify/table.h"

#define OTHER_PROCESS "%s is a javacore of another process: "

/* Could the area still be what the javacore says? */
static bool fits(const struct mr_area *area, const struct mr_space *space)
{
    const struct mr_mapping *first = mr_space_find(space, area->span.start);
    const struct mr_mapping *last = mr_space_find(space, area->span.end - 1);

    if (!first || !last)
        return false;
    if (area->category == MR_SHARED_CLASSES)
        return first->flags & last->flags & MR_MAP_SHARED;
    if (area->category == MR_CODE_CACHE)
        return first->flags & MR_MAP_EXEC;
    if (area->category == MR_HEAP)
        return true;
    /* An old javacore counts a stack's guard page in, so only the end is sure to be writable. */
    return (last->flags & MR_MAP_WRITE) &&
           (mr_mapping_is_anonymous(last) || mr_j9_disclaim_file_pid(last) != 0);
}

/*
 * Threads end and classes are unloaded, so a few areas may have gone. The code cache and the shared
 * cache stay. Low addresses are the same in every run, and say nothing for a 64-bit VM.
 */
static bool addresses_agree(const struct mr_javacore *core, const struct mr_space *space)
{
    const bool is_64_bit = space->items[space->count - 1].start > UINT32_MAX;
    size_t telling = 0, fitting = 0;

    MR_FOR_EACH(area, &core->areas) {
        const bool fit = fits(area, space);

        if (!fit && (area->category == MR_CODE_CACHE || area->category == MR_SHARED_CLASSES))
            return false;
        if (is_64_bit && area->span.start <= UINT32_MAX)
            continue;
        telling++;
        fitting += fit;
    }
    return 2 * fitting >= telling;
}

int mr_javacore_match(const struct mr_javacore *core, const struct mr_space *space, pid_t pid,
                      struct mr_error *error)
{
    bool is_openj9 = false;

    MR_FOR_EACH(mapping, space) {
        is_openj9 |= mr_text_starts_with(mr_text_base_name(mapping->name), "libj9vm");
        if (pid == 0)
            pid = mr_j9_disclaim_file_pid(mapping);
    }
    if (!is_openj9)
        return mr_error_set(error, -EXDEV, OTHER_PROCESS "this one has not loaded OpenJ9",
                            core->path);
    if (pid != 0 && core->pid != 0 && pid != core->pid)
        return mr_error_set(error, -EXDEV, OTHER_PROCESS "pid %d wrote it, and this is pid %d",
                            core->path, core->pid, pid);
    if (!addresses_agree(core, space))
        return mr_error_set(error, -EXDEV,
                            OTHER_PROCESS "its segments are not among this one's mappings. Take "
                                          "both from one run of the VM",
                            core->path);
    return 0;
}

/* A javacore lists only committed regions. The nursery and the tenure are the heap's two ends. */
static void claim_between_regions(struct mr_scene *scene, const struct mr_javacore *core)
{
    struct mr_span all = {UINT64_MAX, 0};

    MR_FOR_EACH(area, &core->areas) {
        if (area->category == MR_HEAP &&
            (strcmp(area->label, "nursery") == 0 || strcmp(area->label, "tenure") == 0))
            all = (struct mr_span){MR_MIN(all.start, area->span.start),
                                   MR_MAX(all.end, area->span.end)};
    }
    /* With -Xgc:splitheap, others' memory lies between. */
    for (uint64_t at = all.start; at < all.end;) {
        const struct mr_mapping *mapping = mr_space_find(scene->space, at);

        if (!mapping || !mr_mapping_is_anonymous(mapping))
            return;
        at = mapping->end;
    }
    if (all.start < all.end)
        mr_scene_claim(scene, all, MR_HEAP, MR_EVIDENCE_RUNTIME, "uncommitted");
}

static void claim_from_javacore(struct mr_scene *scene, void *state)
{
    const struct mr_javacore *core = scene->javacore;
    struct mr_layout *layout = scene->layout;

    (void)state;
    if (!core)
        return;
    if (!core->is_whole)
        mr_warnings_add(&layout->warnings, "javacore_cut_off",
                        "the javacore is cut short, and was used as far as it goes. Segments that "
                        "it no longer lists count under other categories");
    if (!mr_gauges_find(&layout->gauges, MR_J9_TOTAL_GAUGE))
        mr_gauges_merge(&layout->gauges, &core->gauges);
    if (scene->runtime_was_read)
        return;

    MR_FOR_EACH(area, &core->areas) {
        const char *label = area->label;

        if (!fits(area, scene->space))
            continue;
        if (area->category == MR_THREAD_STACKS)
            label = mr_arena_copy(&layout->labels, label, strlen(label));
        mr_scene_claim(scene, area->span, area->category, area->evidence, label);
    }
    mr_scene_settle(scene);
    claim_between_regions(scene, core);
}

const struct mr_classifier mr_javacore_classifier = {
    .name = "javacore",
    .passes = {[MR_PASS_TABLES] = claim_from_javacore},
};
