/* A tracked process: the tracker's own memory, and who mapped what no other classifier knows. */
#include <string.h>

#include "base/array.h"
#include "classify/table.h"
#include "track/region.h"

#define LABEL "memrecorder tracker"

struct tracker {
    bool is_open;
    struct mr_region_file file;
    struct mr_region_state state;
};

static const struct mr_mapping *find_region(const struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        if ((mapping->flags & MR_MAP_SHARED) &&
            strcmp(mapping->name, "/memfd:" MR_TRACK_MEMFD) == 0)
            return mapping;
    }
    return NULL;
}

static void claim_own(struct mr_scene *scene, void *state)
{
    const struct mr_module *library = mr_scene_find_module(scene, MR_TRACK_LIBRARY);
    const struct mr_mapping *region = find_region(scene);

    (void)state;
    if (library)
        mr_scene_claim(scene, library->span, MR_LIBRARIES, MR_EVIDENCE_NAME, LABEL);
    for (const struct mr_mapping *at = region;
         at && at < scene->space->items + scene->space->count && at->inode == region->inode; at++)
        mr_scene_claim(scene, (struct mr_span){at->start, at->end}, MR_LIBRARIES, MR_EVIDENCE_NAME,
                       LABEL);
}

static void close_region(void *state)
{
    struct tracker *tracker = state;

    if (tracker->is_open)
        mr_region_close(&tracker->file);
    mr_region_state_free(&tracker->state);
    tracker->is_open = false;
}

static void name_owners(struct mr_scene *scene, void *state)
{
    struct tracker *tracker = state;
    const struct mr_view *view = scene->view;
    const struct mr_mapping *region = view && view->open_region ? find_region(scene) : NULL;

    if (!region)
        return;
    if (!tracker->is_open || tracker->file.inode != region->inode) {
        close_region(tracker);
        tracker->is_open = view->open_region(view->context, &tracker->file) == 0;
    }
    if (!tracker->is_open ||
        mr_region_read(&tracker->file, MR_REGION_MAPPINGS, &tracker->state) < 0)
        return;

    MR_FOR_EACH(mapping, &tracker->state.mappings) {
        const struct mr_span span = {mapping->start, mapping->end};
        const char *name = mr_region_owner_name(&tracker->state, mapping->owner);
        struct mr_span gap;

        if (mapping->owner != MR_TRACK_NO_MODULE && mr_scene_next_gap(scene, span, &gap))
            mr_scene_claim(scene, span, MR_UNKNOWN, MR_EVIDENCE_NONE,
                           mr_arena_copy(&scene->layout->labels, name, strlen(name)));
    }
}

const struct mr_classifier mr_tracker_classifier = {
    .name = "tracker",
    .state_size = sizeof(struct tracker),
    .passes = {[MR_PASS_TABLES] = claim_own, [MR_PASS_OWNERS] = name_owners},
    .free_state = close_region,
};
