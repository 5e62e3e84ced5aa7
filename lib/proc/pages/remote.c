#include "proc/pages/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"

/* A block is small, because malloc's headers lie far apart and each entry costs kernel time. */
#define BLOCK_PAGES 16

#define FIRST_MIGRATION_PAUSE (MR_MILLISECOND / 8)
#define MIGRATION_WAIT_MAX (32 * MR_MILLISECOND) /* in one sample */

enum page_state {
    PAGE_RESIDENT,
    PAGE_UNTOUCHED,
};

int mr_remote_open(struct mr_remote *remote, const struct mr_process *process,
                   const struct mr_pagemap *pagemap, const struct mr_space *space)
{
    /* process_vm_readv would give the target its own copy of each page that a fork shares. */
    int fd = mr_process_open_file(process, "mem", O_RDONLY);
    *remote = (struct mr_remote){.fd = MR_MAX(fd, -1), .pagemap = pagemap, .space = space};
    return MR_MIN(fd, 0);
}

void mr_remote_close(struct mr_remote *remote)
{
    mr_closep(&remote->fd);
}

void mr_remote_refresh(struct mr_remote *remote)
{
    memset(remote->blocks, 0, sizeof(remote->blocks));
    remote->is_space_old = true;
}

static int load_block(const struct mr_pagemap *pagemap, uint64_t number,
                      struct mr_remote_block *block)
{
    uint64_t entries[BLOCK_PAGES];
    uint64_t address = (number - 1) * BLOCK_PAGES * pagemap->page_size;
    int result = mr_pagemap_read(pagemap, address, entries, BLOCK_PAGES);
    if (result < 0)
        return result;
    *block = (struct mr_remote_block){.number = number};
    for (unsigned i = 0; i < BLOCK_PAGES; i++) {
        if (entries[i] & MR_PAGE_PRESENT)
            block->present |= (uint16_t)(1U << i);
        if (entries[i] & MR_PAGE_GUARD)
            block->guarded |= (uint16_t)(1U << i);
        else if (entries[i] & MR_PAGE_SWAPPED)
            block->swapped |= (uint16_t)(1U << i);
    }
    return 0;
}

/* Returns an enum page_state, or a negative errno if the page may not be read. */
static int check_page(struct mr_remote *remote, uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(remote->space, address);
    const bool is_listed = mapping && (mapping->flags & MR_MAP_READ);
    if (is_listed ? mapping->flags & MR_MAP_DEVICE : !remote->is_space_old)
        return -EFAULT;
    bool anonymous = is_listed && mr_mapping_is_anonymous(mapping);
    if (anonymous && !remote->is_space_old && mapping->rss == mapping->end - mapping->start &&
        !(mapping->flags & MR_MAP_INEXACT))
        return PAGE_RESIDENT;

    uint64_t page = address / remote->pagemap->page_size;
    uint64_t number = page / BLOCK_PAGES + 1;
    struct mr_remote_block *block = &remote->blocks[number % MR_REMOTE_CACHED_BLOCKS];
    unsigned bit = 1U << (page % BLOCK_PAGES);
    int result = block->number == number ? 0 : load_block(remote->pagemap, number, block);

    /* While the kernel migrates a page or splits a huge one, pagemap shows it as swapped. */
    for (int64_t pause = FIRST_MIGRATION_PAUSE;
         result == 0 && (block->swapped & bit) && is_listed && mapping->swap == 0 &&
         remote->migration_wait + pause <= MIGRATION_WAIT_MAX;
         pause *= 2) {
        remote->migration_wait += pause;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
        result = load_block(remote->pagemap, number, block);
    }
    if (result < 0)
        return result;
    if (block->present & bit)
        return PAGE_RESIDENT;
    if ((block->guarded & bit) || (!is_listed && !(block->swapped & bit)))
        return -EFAULT;
    return anonymous && !(block->swapped & bit) ? PAGE_UNTOUCHED : -ENODATA;
}

static int read_resident(const struct mr_remote *remote, uint64_t address, char *bytes,
                         size_t length)
{
    ssize_t got = pread(remote->fd, bytes, length, (off_t)address);
    if (got == 0)
        return -ESRCH;
    return got == (ssize_t)length ? 0 : -EFAULT;
}

int mr_remote_read(struct mr_remote *remote, uint64_t address, void *bytes, size_t length)
{
    if (address > INT64_MAX || length > INT64_MAX - address)
        return -EFAULT;
    uint64_t page_size = remote->pagemap->page_size;
    uint64_t end = address + length;

    for (char *to = bytes; address < end;) {
        int state = check_page(remote, address);
        if (state < 0)
            return state;
        uint64_t run_end = address - address % page_size + page_size;
        while (run_end < end && check_page(remote, run_end) == state)
            run_end += page_size;

        size_t size = (size_t)(MR_MIN(run_end, end) - address);
        if (state == PAGE_UNTOUCHED) {
            memset(to, 0, size);
        } else {
            int result = read_resident(remote, address, to, size);
            if (result < 0)
                return result;
        }
        to += size;
        address += size;
    }
    return 0;
}
