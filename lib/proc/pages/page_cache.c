#include "proc/pages/page_cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/macros.h"
#include "base/units.h"
#include "proc/files.h"
#include "proc/privilege.h"

#define WINDOW_PAGES 512

bool mr_page_cache_is_ours(int file_fd)
{
    struct stat status;
    char path[32];

    if (mr_privilege_held(CAP_FOWNER) ||
        (fstat(file_fd, &status) == 0 && status.st_uid == geteuid()))
        return true;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file_fd);
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

/* By mincore on a mapping that is never touched: cachestat needs 6.5, and is blind on overlayfs. */
static uint64_t cached_pages(int file_fd, uint64_t offset, size_t length, size_t pages)
{
    void *window = mmap(NULL, length, PROT_NONE, MAP_PRIVATE, file_fd, (off_t)offset);
    unsigned char states[WINDOW_PAGES];
    uint64_t cached = MR_ABSENT;

    if (window == MAP_FAILED)
        return MR_ABSENT;
    if (mincore(window, length, states) == 0) {
        cached = 0;
        for (size_t i = 0; i < pages; i++)
            cached += states[i] & 1U;
    }
    munmap(window, length);
    return cached;
}

static uint64_t cached_bytes(int file_fd, uint64_t offset, uint64_t length)
{
    const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t bytes = 0;

    for (uint64_t done = 0; done < length; done += WINDOW_PAGES * page_size) {
        size_t pages = (size_t)MR_MIN((length - done) / page_size, WINDOW_PAGES);
        uint64_t cached = cached_pages(file_fd, offset + done, (size_t)(pages * page_size), pages);

        if (cached == MR_ABSENT)
            return MR_ABSENT;
        bytes += cached * page_size;
    }
    return bytes;
}

uint64_t mr_page_cache_bytes(struct mr_page_cache *cache, const struct mr_mapping *mapping,
                             struct mr_span span)
{
    if (cache->opened != mapping) {
        mr_closep(&cache->fd);
        cache->opened = mapping;
        cache->fd = mr_files_open_mapped(cache->process, mapping);
        if (cache->fd >= 0 && !mr_page_cache_is_ours(cache->fd))
            mr_closep(&cache->fd);
    }
    if (cache->fd < 0)
        return MR_ABSENT;
    return cached_bytes(cache->fd, mapping->offset + span.start - mapping->start,
                        span.end - span.start);
}

void mr_page_cache_close(struct mr_page_cache *cache)
{
    mr_closep(&cache->fd);
    cache->opened = NULL;
}
