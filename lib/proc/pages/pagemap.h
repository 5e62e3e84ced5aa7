/* Which pages of a process are resident or swapped. No call faults a page in. */
#pragma once

#include <linux/kernel-page-flags.h>
#include <stdint.h>

#include "model/space.h"
#include "proc/process.h"

/* Bits of an entry. */
#define MR_PAGE_PRESENT (UINT64_C(1) << 63)
#define MR_PAGE_SWAPPED (UINT64_C(1) << 62)
#define MR_PAGE_FILE (UINT64_C(1) << 61)        /* or shared anonymous */
#define MR_PAGE_GUARD (UINT64_C(1) << 58)       /* also sets MR_PAGE_SWAPPED */
#define MR_PAGE_EXCLUSIVE (UINT64_C(1) << 56)   /* mapped once */
#define MR_PAGE_FRAME ((UINT64_C(1) << 55) - 1) /* 0 without CAP_SYS_ADMIN */

/* It belongs to one address space. After an exit or an exec, calls return -ESRCH. */
struct mr_pagemap {
    int fd;
    uint64_t page_size;
    bool can_scan;     /* the kernel has PAGEMAP_SCAN */
    bool scans_guards; /* and that tells guard regions from swapped pages */
};

#define MR_PAGEMAP_NONE ((struct mr_pagemap){.fd = -1})

int mr_pagemap_open(struct mr_pagemap *pagemap, const struct mr_process *process);
void mr_pagemap_close(struct mr_pagemap *pagemap); /* accepts a zeroed one too */

/* Reads the entries of `count` pages, from the one that holds `address`. */
int mr_pagemap_read(const struct mr_pagemap *pagemap, uint64_t address, uint64_t *entries,
                    size_t count);

/*
 * Returns -ESRCH after an exit or an exec. Call it before giving advice: a pidfd lives through an
 * exec, after which the addresses are another program's.
 */
static inline int mr_pagemap_check_space(const struct mr_pagemap *pagemap)
{
    uint64_t entry;

    return mr_pagemap_read(pagemap, 0, &entry, 1);
}

/*
 * Replaces `runs` by the parts of `span` that are MR_PAGE_PRESENT or MR_PAGE_SWAPPED, as `state`
 * says. Guard regions are neither. The shared zero page is left out, but without PAGEMAP_SCAN it
 * looks like a page that a fork shares: then pass `unshared` if the mapping has no shared page, or
 * it counts as present.
 */
int mr_pagemap_find(const struct mr_pagemap *pagemap, struct mr_span span, uint64_t state,
                    bool unshared, struct mr_spans *runs);

/* Returns the size of a transparent huge page, which is what one page table maps. */
uint64_t mr_pagemap_huge_size(const struct mr_pagemap *pagemap);

/*
 * Returns true if the address is in a transparent huge page. Without PAGEMAP_SCAN, a whole resident
 * block counts as one if its mapping has a huge page, and its frames do not show otherwise.
 */
bool mr_pagemap_is_huge(const struct mr_pagemap *pagemap, const struct mr_mapping *mapping,
                        uint64_t address);

/* Opens /proc/kpageflags, which describes physical pages and needs root. Returns it, or -errno. */
int mr_page_flags_open(void);

/* Returns 1 if the frame has that KPF_* flag, 0 if not, or -errno. */
int mr_page_flags_test(int fd, uint64_t frame, unsigned flag);
