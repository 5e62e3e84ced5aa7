/* A runtime's address ranges, learned once and claimed at every sample. */
#pragma once

#include "classify/classifier.h"

struct mr_area {
    struct mr_span span;
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label; /* a literal */
};

struct mr_areas {
    struct mr_area *items;
    size_t count, capacity;
};

/* False, and nothing is added, if an end of the span is not mapped or memory is out. */
bool mr_areas_add(struct mr_areas *areas, const struct mr_space *space, struct mr_area area);

void mr_areas_claim(const struct mr_areas *areas, struct mr_scene *scene);
void mr_areas_free(struct mr_areas *areas);
