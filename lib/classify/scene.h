/* The driver's side of a scene. Classifiers need only classifier.h. */
#pragma once

#include "classify/claims.h"
#include "classify/classifier.h"

/* One call of mr_scene_mark_unrecognised(). */
struct mr_unrecognised {
    unsigned categories;
    struct mr_warning reason;
};

struct mr_scene_private {
    struct {
        struct mr_unrecognised *items;
        size_t count, capacity;
    } unrecognised;
    struct mr_claims claims;
    struct mr_spans runs;                /* scratch for the view's `find_pages` */
    const struct mr_module *open_module; /* whose file was last asked for in this sample */
    int open_fd;                         /* that file, or a negative errno */
    bool join_heap;                      /* as in mr_classify_options */
};

/* After the last claim for a category: applies the marks to the layout and to the claims. */
void mr_scene_apply_unrecognised(struct mr_scene *scene);

/* Ends the sample: no descriptor is held until the next. */
void mr_scene_close(struct mr_scene *scene);
