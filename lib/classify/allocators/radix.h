/*
 * The table from page to descriptor that both jemalloc and tcmalloc keep: a root in the bss, and
 * leaves. They share 48 bits of address evenly. The first and the last page of every run of pages
 * have an entry; those between may have none.
 */
#pragma once

#include "classify/allocators/allocator.h"

struct mr_radix {
    unsigned page_shift;

    /* The memory of the descriptor that an entry points to. False if there is none. */
    bool (*describe)(struct mr_survey *survey, const struct mr_radix *radix, uint64_t entry,
                     struct mr_span *span);
};

uint64_t mr_radix_root_bytes(const struct mr_radix *radix);
uint64_t mr_radix_leaf_bytes(const struct mr_radix *radix);

/* Is `word` in the root of such a table? The anchor's address is then the root's. */
bool mr_radix_recognise(struct mr_survey *survey, const struct mr_radix *radix,
                        const struct mr_word *word, struct mr_anchor *anchor);

/* Called upwards, with the address of each page that has an entry. */
typedef void mr_visit_page(struct mr_survey *survey, uint64_t page, uint64_t entry, void *context);

/* Visits the pages of `span`. */
void mr_radix_walk(struct mr_survey *survey, const struct mr_radix *radix, uint64_t root,
                   struct mr_span span, mr_visit_page *visit, void *context);
