/*
 * Paging out takes four calls: select, plan, apply, measure. Only apply changes the target, so a
 * dry run is the same plan. This is the first, which turns what the user named into whole pages.
 */
#pragma once

#include "disclaim/owner/owned_pages.h"
#include "model/snapshot.h"

struct mr_selector {
    enum {
        MR_SELECT_ALL,
        MR_SELECT_CATEGORY,
        MR_SELECT_RANGE,
        MR_SELECT_PATH,
    } kind;
    enum mr_category category;
    struct mr_span range;
    const char *glob;      /* of the whole path or, if it has no '/', of the base name; borrowed */
    const char *real_path; /* where `glob` leads if it names a file, or NULL; borrowed */
};

/* The union of some selectors. Zero it to start, and free `items`. */
struct mr_selection {
    struct mr_selector *items;
    size_t count, capacity;
    const struct mr_owned_pages *owned; /* these pages too, unless it is NULL; borrowed */
};

/* Whole pages of one mapping, resident or not. */
struct mr_pick {
    struct mr_span span;
    const struct mr_mapping *mapping;
    enum mr_category category;
};

/* Sorted and disjoint. Zero it to start, and free `items`. */
struct mr_picks {
    struct mr_pick *items;
    size_t count, capacity;
};

/* Parses START-END in hexadecimal, as in `maps`. -EINVAL; -ERANGE unless END is above START. */
int mr_select_parse_range(const char *text, struct mr_span *range);

/* Returns whether the selector names any byte of the layout. */
bool mr_select_matches(const struct mr_selector *selector, const struct mr_layout *layout);

/*
 * Replaces `picks` by the pages of which the selection holds more than half. A page of several
 * categories goes under that of its largest selected piece. 0 or -ENOMEM.
 */
int mr_select_pages(struct mr_picks *picks, const struct mr_selection *selection,
                    const struct mr_layout *layout, uint64_t page_size);
