/* The file behind the region. It uses no function that is a cancellation point or allocates. */
#pragma once

#include "track/shared.h"

/* Finds the real fcntl. */
void mr_memfd_start(void);

/* Maps a new region of zeroes, in place of the one before if there is one. NULL on failure. */
struct mr_track_region *mr_memfd_map(struct mr_track_region *before);

/*
 * Hands the file to the recorder that listens at `name`, and closes it, so that the program has
 * the descriptors that it would have untracked. With "" no recorder has launched the program, and
 * an O_PATH descriptor stays open for one that attaches later.
 */
void mr_memfd_publish(const char *name);
