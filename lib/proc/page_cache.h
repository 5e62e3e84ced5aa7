/* Pages that no process maps can still be in RAM. These ask about them, and read none in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Only for a file that the caller owns or may write does the kernel evict pages on request, or
 * tell the truth about its cache.
 */
bool mr_page_cache_is_ours(int file_fd);

/* The cached bytes in that page-aligned part of a file of ours, or MR_ABSENT. */
uint64_t mr_page_cache_bytes(int file_fd, uint64_t offset, uint64_t length, uint64_t page_size);

/* Opens /proc/kpageflags, which is root's alone. A descriptor, or -errno. */
int mr_page_cache_open_frames(void);

/* 1 if that physical page is in the swap cache, 0 if not, or -errno. */
int mr_page_cache_frame_is_swap_cached(int frames_fd, uint64_t frame);
