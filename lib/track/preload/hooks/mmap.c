/*
 * mmap, munmap and mremap, and the table of each anonymous mapping's owner. A call that unmaps
 * holds the table's lock throughout. Otherwise another thread could map the same addresses and add
 * its entry first, and this call would then clear that.
 */
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "track/preload/accounts.h"
#include "track/preload/allocator.h"
#include "track/preload/lookup.h"
#include "track/preload/tracker.h"

/*
 * The table is sorted highest first. The kernel maps downwards, so most changes are near its end.
 */

/* Returns the index of the first entry that starts below `address`. */
static uint32_t first_below(uint64_t address)
{
    const struct mr_counts_file *file = mr_image.file;
    uint32_t low = 0, high = file->header.mapping_count;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;

        if (file->mappings[middle].start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool find_owner(uint64_t address, uint32_t *owner)
{
    const struct mr_counts_file *file = mr_image.file;
    uint32_t at = first_below(address + 1);

    if (at == file->header.mapping_count || file->mappings[at].end <= address)
        return false;
    *owner = file->mappings[at].owner;
    return true;
}

/* What takes the place of the entries that a range overlaps or touches. */
struct pieces {
    struct mr_track_mapping items[3];
    uint32_t count;
};

static void add_piece(struct pieces *pieces, uint64_t start, uint64_t end, uint32_t owner)
{
    struct mr_track_mapping *above = pieces->count ? &pieces->items[pieces->count - 1] : NULL;

    if (start >= end)
        return;
    if (above && above->start == end && above->owner == owner)
        above->start = start;
    else
        pieces->items[pieces->count++] = (struct mr_track_mapping){start, end, owner, 0};
}

static void splice_table(uint32_t first, uint32_t past, struct pieces *pieces)
{
    struct mr_track_header *header = &mr_image.file->header;
    struct mr_track_mapping *table = mr_image.file->mappings;
    uint32_t kept = header->mapping_count - (past - first);

    if (kept + pieces->count > MR_TRACK_MAX_MAPPINGS) {
        pieces->count = MR_TRACK_MAX_MAPPINGS - kept;
        header->overflows.mappings++;
    }
    MR_ADD(header->mapping_sequence, 1);
    /* Without this fence, arm64 may show a change before the odd number. */
    atomic_thread_fence(memory_order_release);
    if (first + pieces->count != past)
        memmove(table + first + pieces->count, table + past, (kept - first) * sizeof(*table));
    memcpy(table + first, pieces->items, pieces->count * sizeof(*table));
    header->mapping_count = kept + pieces->count;
    __atomic_fetch_add(&header->mapping_sequence, 1, __ATOMIC_RELEASE);
}

/* Gives the pages to `*owner`, or with NULL removes them from the table. */
static void set_owner(const void *address, size_t size, const uint32_t *owner)
{
    const uint64_t start = (uintptr_t)address;
    const uint64_t end = (start + size + mr_tracker.page_size - 1) & -mr_tracker.page_size;
    const struct mr_track_mapping *table = mr_image.file->mappings;
    uint32_t first = first_below(end + 1), past = first;
    struct pieces pieces = {0};

    while (past < mr_image.file->header.mapping_count && table[past].end >= start)
        past++;
    if (first < past)
        add_piece(&pieces, end, table[first].end, table[first].owner);
    if (owner)
        add_piece(&pieces, start, end, *owner);
    if (first < past)
        add_piece(&pieces, table[past - 1].start, start, table[past - 1].owner);
    if (first < past || owner)
        splice_table(first, past, &pieces);
}

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/* What the allocator maps is counted as blocks. glibc's malloc never comes here. */
static bool enter_unless_allocator(uintptr_t caller)
{
    return mr_tracker_start_from_mmap() && !mr_object_holds(&mr_allocator.object, caller) &&
           mr_tracker_enter();
}

static void *map(void *address, size_t size, int protection, int flags, int fd, off_t offset,
                 uintptr_t caller)
{
    void *start;

    mr_tracker_start_from_mmap();
    start = mr_allocator.mmap(address, size, protection, flags, fd, offset);
    if (start != MAP_FAILED && enter_unless_allocator(caller)) {
        uint32_t owner = flags & MAP_ANONYMOUS ? mr_owners_find(caller) : MR_TRACK_NO_MODULE;

        pthread_mutex_lock(&mr_image.mappings_lock);
        set_owner(start, size, flags & MAP_ANONYMOUS ? &owner : NULL);
        pthread_mutex_unlock(&mr_image.mappings_lock);
        mr_tracker_leave();
    }
    return start;
}

MR_EXPORT void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    return map(addr, len, prot, flags, fd, offset, MR_CALLER);
}

MR_EXPORT void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
    return map(addr, len, prot, flags, fd, offset, MR_CALLER);
}

MR_EXPORT int munmap(void *addr, size_t len)
{
    int result;

    if (!enter_unless_allocator(MR_CALLER))
        return mr_allocator.munmap(addr, len);
    pthread_mutex_lock(&mr_image.mappings_lock);
    result = mr_allocator.munmap(addr, len);
    if (result == 0)
        set_owner(addr, len, NULL);
    pthread_mutex_unlock(&mr_image.mappings_lock);
    mr_tracker_leave();
    return result;
}

/* A mapping keeps the owner that made it. */
static void move_owner(void *from, size_t size, void *to, size_t new_size, int flags)
{
    uint32_t owner;
    bool is_known = find_owner((uintptr_t)from, &owner);

    if (size > 0 && !(flags & MREMAP_DONTUNMAP))
        set_owner(from, size, NULL);
    set_owner(to, new_size, is_known ? &owner : NULL);
}

MR_EXPORT void *mremap(void *addr, size_t old_len, size_t new_len, int flags, ...)
{
    void *wanted = NULL, *start;

    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) {
        va_list arguments;

        va_start(arguments, flags);
        wanted = va_arg(arguments, void *);
        va_end(arguments);
    }
    if (!enter_unless_allocator(MR_CALLER))
        return mr_allocator.mremap(addr, old_len, new_len, flags, wanted);
    pthread_mutex_lock(&mr_image.mappings_lock);
    start = mr_allocator.mremap(addr, old_len, new_len, flags, wanted);
    if (start != MAP_FAILED)
        move_owner(addr, old_len, start, new_len, flags);
    pthread_mutex_unlock(&mr_image.mappings_lock);
    mr_tracker_leave();
    return start;
}
