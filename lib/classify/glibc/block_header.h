/* The header of a block that malloc mapped by itself. */
#pragma once

#include "classify/glibc/params.h"

struct mr_glibc_block_header {
    uint64_t size;   /* of the block's whole mapping; 0 if there is no block */
    bool omits_self; /* it has the format of glibc 2.43 */
};

/* Whether a page that starts with these two words may be a block's first. */
bool mr_glibc_may_start_block(const uint64_t words[2], uint64_t page_size);

/* `address` is that of a page. Fails as the view's `read` does. */
int mr_glibc_read_block_header(const struct mr_scene *scene, uint64_t address,
                               struct mr_glibc_block_header *header);
