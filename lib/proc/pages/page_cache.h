/* A file's pages can be in RAM though no process maps them. This asks, and reads none in. */
#pragma once

#include "model/space.h"
#include "proc/process.h"

/*
 * Only for a file that the caller owns or may write does the kernel evict pages on request, or
 * tell the truth about its cache.
 */
bool mr_page_cache_is_ours(int file_fd);

/* The cache behind one process's mappings. It keeps the last file open. */
struct mr_page_cache {
    const struct mr_process *process;
    const struct mr_mapping *opened;
    int fd; /* of `opened`; negative if its cache is hidden from us */
};

#define MR_PAGE_CACHE(of) ((struct mr_page_cache){.process = (of), .fd = -1})

/* The cached bytes behind those whole pages of the mapping, or MR_ABSENT. */
uint64_t mr_page_cache_bytes(struct mr_page_cache *cache, const struct mr_mapping *mapping,
                             struct mr_span span);
void mr_page_cache_close(struct mr_page_cache *cache);
