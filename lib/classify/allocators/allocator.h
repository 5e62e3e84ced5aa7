/*
 * An allocator other than glibc's. Programs are stripped and allocators are linked into anything,
 * so each is recognised by a variable: a word in a module's data that leads to structures which
 * agree with each other.
 */
#pragma once

#include "classify/allocators/survey.h"

/* What was learnt at recognition. It holds for as long as the module is loaded. */
struct mr_anchor {
    uint64_t address; /* of the variable or table where a walk starts */
    uint64_t detail;  /* the allocator's own: a cookie, a size, an offset */
};

struct mr_allocator {
    const char *name;
    const char *library;  /* how the name of its shared object starts; NULL if it is no malloc */
    bool keeps_addresses; /* it gives pages back, but not their addresses */

    /* `word` points into anonymous memory. Most words are not the one: refuse without a read. */
    bool (*recognise)(struct mr_survey *survey, const struct mr_word *word,
                      struct mr_anchor *anchor);

    /* Adds all its memory to the survey. False if the anchor no longer leads anywhere. */
    bool (*walk)(struct mr_survey *survey, const struct mr_anchor *anchor);
};

extern const struct mr_allocator mr_go_allocator;
extern const struct mr_allocator mr_jemalloc_allocator;
extern const struct mr_allocator mr_mimalloc2_allocator;
extern const struct mr_allocator mr_mimalloc3_allocator;
extern const struct mr_allocator mr_musl_allocator;
extern const struct mr_allocator mr_pymalloc_allocator;
extern const struct mr_allocator mr_tcmalloc_allocator;
