#include "proc/pages/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/containers.h"
#include "model/metric.h"

/* PAGEMAP_SCAN, of Linux 6.7. Older headers lack it, so it has names of our own. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, ranges, range_count, max_pages;
    uint64_t inverted, required, any_of, returned;
};

struct scan_range {
    uint64_t start, end, categories;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)

enum scan_category {
    SCAN_PRESENT = 1 << 3,
    SCAN_SWAPPED = 1 << 4,
    SCAN_ZERO_PAGE = 1 << 5,
    SCAN_HUGE = 1 << 6,
    SCAN_GUARD = 1 << 8, /* Linux 6.15; such a page is also SCAN_SWAPPED */
};

#define RANGES_AT_ONCE 256
#define ENTRIES_AT_ONCE 1024

/* A scan holds the target's mmap lock, for about 0.15 ms with this many pages. */
#define PAGES_A_SCAN 8192

/* Returns the number of ranges, or -errno. SCAN_IOCTL overflows the int of musl's ioctl(). */
static int scan(int fd, struct scan_request *request)
{
    request->size = sizeof *request;
    const long count = syscall(SYS_ioctl, fd, SCAN_IOCTL, request);

    return count < 0 ? -errno : (int)count;
}

int mr_pagemap_open(struct mr_pagemap *pagemap, const struct mr_process *process)
{
    *pagemap = MR_PAGEMAP_NONE;
    int fd = mr_process_open_file(process, "pagemap", O_RDONLY);
    if (fd < 0)
        return fd;
    const bool scans_guards = scan(fd, &(struct scan_request){.returned = SCAN_GUARD}) == 0;
    *pagemap = (struct mr_pagemap){
        .fd = fd,
        .page_size = (uint64_t)sysconf(_SC_PAGESIZE),
        .can_scan = scans_guards || scan(fd, &(struct scan_request){0}) == 0,
        .scans_guards = scans_guards,
    };
    return 0;
}

void mr_pagemap_close(struct mr_pagemap *pagemap)
{
    if (pagemap->page_size != 0)
        mr_closep(&pagemap->fd);
    *pagemap = MR_PAGEMAP_NONE;
}

static bool has_lost_space(const struct mr_pagemap *pagemap)
{
    uint64_t entry;
    return pread(pagemap->fd, &entry, sizeof entry, 0) <= 0;
}

int mr_pagemap_read(const struct mr_pagemap *pagemap, uint64_t address, uint64_t *entries,
                    size_t count)
{
    size_t length = count * sizeof *entries;
    off_t offset = (off_t)(address / pagemap->page_size * sizeof *entries);
    ssize_t got = pread(pagemap->fd, entries, length, offset);
    if (got < 0)
        return -errno;
    if ((size_t)got == length)
        return 0;
    /* The file also ends where user space does, below [vsyscall]. */
    return has_lost_space(pagemap) ? -ESRCH : -EFAULT;
}

static int add_run(struct mr_spans *runs, struct mr_span within, uint64_t start, uint64_t end)
{
    return mr_spans_append(runs, mr_span_overlap((struct mr_span){start, end}, within));
}

static int find_by_scan(const struct mr_pagemap *pagemap, struct mr_span span, uint64_t state,
                        struct mr_spans *runs)
{
    struct scan_range ranges[RANGES_AT_ONCE];
    uint64_t wanted = state == MR_PAGE_PRESENT ? SCAN_PRESENT : SCAN_SWAPPED;
    uint64_t unwanted = SCAN_ZERO_PAGE | (pagemap->scans_guards ? SCAN_GUARD : 0);
    struct scan_request request = {
        .start = span.start - span.start % pagemap->page_size,
        .end = span.end,
        .ranges = (uintptr_t)ranges,
        .range_count = MR_COUNT_OF(ranges),
        .max_pages = PAGES_A_SCAN,
        .inverted = unwanted,
        .required = wanted | unwanted,
        .returned = wanted,
    };
    while (request.start < span.end) {
        const int count = scan(pagemap->fd, &request);
        uint64_t found = 0;

        if (count < 0)
            return count;
        for (int i = 0; i < count; i++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the kernel fills the ranges */
            if (add_run(runs, span, ranges[i].start, ranges[i].end) < 0)
                return -ENOMEM;
            found += ranges[i].end - ranges[i].start;
        }
        if (count < RANGES_AT_ONCE && found < PAGES_A_SCAN * pagemap->page_size)
            break;
        request.start = request.walk_end;
    }
    /* To a scan, an address space that has gone looks empty. */
    return runs->count == 0 && has_lost_space(pagemap) ? -ESRCH : 0;
}

static int find_by_entries(const struct mr_pagemap *pagemap, struct mr_span span, uint64_t required,
                           struct mr_spans *runs)
{
    uint64_t entries[ENTRIES_AT_ONCE];
    uint64_t page = pagemap->page_size;
    for (uint64_t address = span.start - span.start % page; address < span.end;) {
        size_t count = (size_t)MR_MIN((span.end - address - 1) / page + 1, ENTRIES_AT_ONCE);
        int result = mr_pagemap_read(pagemap, address, entries, count);

        for (size_t i = 0; result == 0 && i < count; i++) {
            const size_t first = i;

            while (i < count && (entries[i] & (required | MR_PAGE_GUARD)) == required)
                i++;
            if (i > first)
                result = add_run(runs, span, address + first * page, address + i * page);
        }
        if (result < 0)
            return result;
        address += count * page;
    }
    return 0;
}

int mr_pagemap_find(const struct mr_pagemap *pagemap, struct mr_span span, uint64_t state,
                    bool unshared, struct mr_spans *runs)
{
    runs->count = 0;
    if (span.start >= span.end)
        return 0;
    if (pagemap->can_scan)
        return find_by_scan(pagemap, span, state, runs);
    if (state == MR_PAGE_PRESENT && unshared)
        state |= MR_PAGE_EXCLUSIVE;
    return find_by_entries(pagemap, span, state, runs);
}

uint64_t mr_pagemap_huge_size(const struct mr_pagemap *pagemap)
{
    return pagemap->page_size * (pagemap->page_size / sizeof(uint64_t));
}

bool mr_pagemap_is_huge(const struct mr_pagemap *pagemap, const struct mr_mapping *mapping,
                        uint64_t address)
{
    const uint64_t size = mr_pagemap_huge_size(pagemap);
    const struct mr_span block = {address / size * size, address / size * size + size};

    if (block.start < mapping->start || block.end > mapping->end)
        return false;
    if (pagemap->can_scan) {
        struct scan_range range;
        struct scan_request request = {
            .start = block.start,
            .end = block.start + pagemap->page_size,
            .ranges = (uintptr_t)&range,
            .range_count = 1,
            .required = SCAN_HUGE,
            .returned = SCAN_HUGE,
        };
        return scan(pagemap->fd, &request) > 0;
    }

    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    const uint64_t pages = size / pagemap->page_size;
    uint64_t first = 0, last = 0;

    if (!(mapping->flags & MR_MAP_HAS_HUGE || mr_bytes_or_zero(mapping->huge_pages) > 0) ||
        mr_pagemap_read(pagemap, block.start, &first, 1) < 0 ||
        mr_pagemap_read(pagemap, block.end - 1, &last, 1) < 0)
        return false;
    first &= MR_PAGE_FRAME;
    last &= MR_PAGE_FRAME;
    return (last == 0 || (first % pages == 0 && last == first + pages - 1)) &&
           find_by_entries(pagemap, block, MR_PAGE_PRESENT, &runs) == 0 && runs.count == 1 &&
           runs.items[0].end - runs.items[0].start == size;
}

int mr_page_flags_open(void)
{
    int fd = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

int mr_page_flags_test(int fd, uint64_t frame, unsigned flag)
{
    uint64_t flags;
    ssize_t got = pread(fd, &flags, sizeof flags, (off_t)(frame * sizeof flags));

    if (got != sizeof flags)
        return got < 0 ? -errno : -EIO;
    return (int)(flags >> flag & 1);
}
