/* The table of live blocks that have no trailer. Inside the tracker only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a block is counted as. */
struct mr_charge {
    uint64_t size;
    uint32_t account;
};

/* False if the table is full. */
bool mr_blocks_add(const void *block, struct mr_charge charge);

/* False if it is not there. */
bool mr_blocks_remove(const void *block, struct mr_charge *charge);
