#include "classify/areas.h"

#include "base/array.h"

static bool is_mapped(const struct mr_space *space, struct mr_span span)
{
    return span.start < span.end && mr_space_find(space, span.start) &&
           mr_space_find(space, span.end - 1);
}

bool mr_areas_add(struct mr_areas *areas, const struct mr_space *space, struct mr_area area)
{
    struct mr_area *added = is_mapped(space, area.span) ? MR_PUSH(areas) : NULL;

    if (added)
        *added = area;
    return added != NULL;
}

void mr_areas_claim(const struct mr_areas *areas, struct mr_scene *scene)
{
    MR_FOR_EACH(area, areas)
        mr_scene_claim(scene, area->span, area->category, area->evidence, area->label);
    mr_scene_settle(scene);
}

void mr_areas_free(struct mr_areas *areas)
{
    free(areas->items);
    *areas = (struct mr_areas){0};
}
