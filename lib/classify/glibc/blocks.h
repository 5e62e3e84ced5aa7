/* The blocks that glibc's malloc has handed out, read while the target goes on allocating. */
#pragma once

#include "classify/glibc/glibc.h"

#define MR_BLOCK_HEAD_WORDS 16

struct mr_block {
    uint64_t address;                   /* as malloc returned it */
    uint64_t size;                      /* as malloc_usable_size() gives it */
    uint64_t head[MR_BLOCK_HEAD_WORDS]; /* its first bytes; zeros where it has none to read */
};

struct mr_block_visitor {
    void *context;
    void (*visit)(void *context, const struct mr_block *block);

    /* Says that blocks may start in `span` and were not visited, as some of it is in swap. */
    void (*skip)(void *context, struct mr_span span);
};

/*
 * Visits the blocks in use, in the heaps that the last classification has found. A freed block that
 * waits in a thread's cache looks like one. Returns 0 or -ENOMEM.
 */
int mr_glibc_each_block(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                        const struct mr_block_visitor *visitor);

/* Returns 1 if a block in use has that address, 0 if none has, or -errno, as for a page in swap. */
int mr_glibc_read_block(struct mr_classify_ctx *ctx, uint64_t address, struct mr_block *block);
