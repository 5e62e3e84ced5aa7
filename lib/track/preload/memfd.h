/* The file behind the region. It uses no function that is a cancellation point or allocates. */
#pragma once

#include "track/shared.h"

/* Maps a new region of zeroes, in place of the one before if there is one. NULL on failure. */
struct mr_track_region *mr_memfd_map(struct mr_track_region *before);

/* Hands the descriptor to the recorder that listens at `name`, if one does. */
void mr_memfd_announce(const char *name);
