/* Finds a running OpenJ9's J9JavaVM, and the offsets to read it by. */
#pragma once

#include "classify/openj9/ddr.h"

/* Zero it to start. */
struct mr_j9_vm {
    uint64_t address; /* 0 until it is found */
    struct mr_field fields[MR_J9_FIELD_COUNT];
};

/*
 * -ENOENT: there is no VM yet. -ENODATA: there is one, but no blob that describes it. Adds its
 * reads to `reads`.
 */
int mr_j9_locate(struct mr_j9_vm *vm, struct mr_scene *scene, const struct mr_module *library,
                 size_t *reads);
