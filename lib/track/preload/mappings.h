/* The table of anonymous mappings by owner. Inside the tracker only, between lock and unlock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void mr_mappings_lock(void);
void mr_mappings_unlock(void);

/* Both replace whatever was known of the range. */
void mr_mappings_set(uint64_t start, uint64_t end, uint32_t owner);
void mr_mappings_clear(uint64_t start, uint64_t end);

bool mr_mappings_find(uint64_t address, uint32_t *owner);
