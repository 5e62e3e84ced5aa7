/* The heaps of glibc's thread arenas: 64 MiB each, aligned to that, and opened from the bottom. */
#pragma once

#include "classify/classifier.h"

void mr_glibc_claim_heaps(struct mr_scene *scene);

/* For heaps whose header cannot be read. */
void mr_glibc_claim_likely_heaps(struct mr_scene *scene);
