#include "model/layout.h"

#include <string.h>

#include "base/units.h"

void mr_layout_clear(struct mr_layout *layout)
{
    layout->runtime = MR_RUNTIME_UNSEEN;
    layout->ranges.count = 0;
    memset(layout->categories, 0, sizeof(layout->categories));
    memset(layout->reserved, 0, sizeof(layout->reserved));
    memset(layout->estimated, 0, sizeof(layout->estimated));
    memset(layout->unrecognised, 0, sizeof(layout->unrecognised));
    layout->gauges.count = 0;
    layout->malloc =
        (struct mr_malloc_summary){.in_use = MR_ABSENT, .free = MR_ABSENT, .trimmable = MR_ABSENT};
    layout->hotspot = (struct mr_hotspot_flags){0};
    layout->site_count = 0;
    layout->warnings.count = 0;
    mr_arena_reset(&layout->labels);
}

void mr_layout_free(struct mr_layout *layout)
{
    free(layout->ranges.items);
    mr_gauges_free(&layout->gauges);
    mr_warnings_free(&layout->warnings);
    mr_arena_free(&layout->labels);
    *layout = (struct mr_layout){0};
}
