/* The address ranges that HotSpot has reserved, as far as we have learned them. */
#pragma once

#include "classify/classifier.h"

struct mr_vm_area {
    struct mr_span span;
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label; /* a literal */
};

struct mr_vm_areas {
    struct mr_vm_area *items;
    size_t count, capacity;
};

/* Whether a span could be a reservation: whole pages, with a mapping at each end. */
bool mr_vm_is_reserved(const struct mr_space *space, struct mr_span span);

/* False, and nothing is added, if the span cannot be a reservation or memory is out. */
bool mr_vm_areas_add(struct mr_vm_areas *areas, const struct mr_space *space,
                     struct mr_vm_area area);

void mr_vm_areas_claim(const struct mr_vm_areas *areas, struct mr_scene *scene);
void mr_vm_areas_free(struct mr_vm_areas *areas);
