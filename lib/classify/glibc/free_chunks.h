/* For a single look: every free chunk of every arena. */
#pragma once

#include "classify/glibc/params.h"
#include "classify/glibc/ring.h"

/* Fills the figures of layout->malloc, and warns unless they are complete. */
void mr_glibc_count_free_chunks(struct mr_scene *scene, const struct mr_glibc_ring *ring,
                                const struct mr_glibc_totals *totals);
