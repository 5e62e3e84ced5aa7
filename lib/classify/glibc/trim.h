/* What malloc_trim(0) would take out of the resident set. */
#pragma once

#include "classify/glibc/ring.h"

/*
 * `chunks` are the arena's listed ones, and get merged. The break goes down by whole `thp_page`s,
 * unless that is 0. MR_ABSENT if pages cannot be looked up.
 */
uint64_t mr_glibc_trimmable(struct mr_scene *scene, const struct mr_glibc_arena *arena,
                            bool is_main, uint64_t thp_page, struct mr_spans *chunks);
