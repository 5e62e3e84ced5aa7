/*
 * Frees that are told the block's size. Room for a trailer may have put the block in another size
 * class than the caller thinks, so the allocator must never be given that size.
 */
#pragma once

void mr_sized_start(void);
