/* Finds the loaded executables and shared objects. Private to the driver. */
#pragma once

#include "classify/classifier.h"

/* What the headers of the files said, so that a steady sample opens none. Zero it to start. */
struct mr_module_cache {
    struct mr_module_file *items;
    size_t count, capacity;
    size_t next; /* where to look first: files come in the order of the last sample */
};

/* Replaces `modules`. `view` may be NULL. 0 or -ENOMEM. */
int mr_modules_find(struct mr_modules *modules, struct mr_module_cache *cache,
                    const struct mr_space *space, const struct mr_view *view);

/* Is this a mapping of the module's own file? */
bool mr_module_owns(const struct mr_module *module, const struct mr_mapping *mapping);
