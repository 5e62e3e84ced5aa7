/* The tracker's table of call stacks, and the accounts that blocks are charged to. */
#pragma once

#include <stdint.h>

/* The account of the present stack. It is `owner`'s own if the table is full. */
uint32_t mr_sites_account(uint32_t owner);

/* These count a block to its site, if the account is one, and return the owner. */
uint32_t mr_sites_count_allocation(uint32_t account, uint64_t size);
uint32_t mr_sites_count_free(uint32_t account, uint64_t size);
