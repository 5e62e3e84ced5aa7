#include "classify/hotspot/areas.h"

#include "base/array.h"

bool mr_vm_is_reserved(const struct mr_space *space, struct mr_span span)
{
    return span.start < span.end && span.start % space->page_size == 0 &&
           span.end % space->page_size == 0 && mr_space_find(space, span.start) &&
           mr_space_find(space, span.end - 1);
}

bool mr_vm_areas_add(struct mr_vm_areas *areas, const struct mr_space *space,
                     struct mr_vm_area area)
{
    struct mr_vm_area *added = mr_vm_is_reserved(space, area.span) ? MR_PUSH(areas) : NULL;

    if (added)
        *added = area;
    return added != NULL;
}

void mr_vm_areas_claim(const struct mr_vm_areas *areas, struct mr_scene *scene)
{
    MR_FOR_EACH(area, areas)
        mr_scene_claim(scene, area->span, area->category, area->evidence, area->label);
    mr_scene_settle(scene);
}

void mr_vm_areas_free(struct mr_vm_areas *areas)
{
    free(areas->items);
    *areas = (struct mr_vm_areas){0};
}
