/*
 * mmap, munmap and mremap. A call that gives up addresses holds the table's lock throughout, or
 * another thread could map and note them first, and we would then clear its entry.
 */
#include <stdarg.h>
#include <sys/mman.h>

#include "track/preload/allocator.h"
#include "track/preload/mappings.h"
#include "track/preload/owners.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/* What the allocator maps is counted as blocks. glibc's malloc never comes here. */
static bool enter(uintptr_t caller)
{
    return mr_tracker_start_from_mmap() && !mr_lookup_object_holds(&mr_allocator.object, caller) &&
           mr_tracker_enter();
}

static uint64_t end_of(const void *start, size_t size)
{
    return ((uintptr_t)start + size + mr_tracker.page_size - 1) & -mr_tracker.page_size;
}

static void *map(void *address, size_t size, int protection, int flags, int fd, off_t offset,
                 uintptr_t caller)
{
    void *start;

    mr_tracker_start_from_mmap();
    start = mr_allocator.mmap(address, size, protection, flags, fd, offset);
    if (start != MAP_FAILED && enter(caller)) {
        uint32_t owner = flags & MAP_ANONYMOUS ? mr_owners_find(caller) : MR_TRACK_NO_MODULE;

        mr_mappings_lock();
        if (flags & MAP_ANONYMOUS)
            mr_mappings_set((uintptr_t)start, end_of(start, size), owner);
        else
            mr_mappings_clear((uintptr_t)start, end_of(start, size));
        mr_mappings_unlock();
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

    if (!enter(MR_CALLER))
        return mr_allocator.munmap(addr, len);
    mr_mappings_lock();
    result = mr_allocator.munmap(addr, len);
    if (result == 0)
        mr_mappings_clear((uintptr_t)addr, end_of(addr, len));
    mr_mappings_unlock();
    mr_tracker_leave();
    return result;
}

/* A mapping keeps the owner that made it. */
static void note_move(void *from, size_t size, void *to, size_t new_size, int flags)
{
    uint32_t owner;
    bool is_known = mr_mappings_find((uintptr_t)from, &owner);

    if (size > 0 && !(flags & MREMAP_DONTUNMAP))
        mr_mappings_clear((uintptr_t)from, end_of(from, size));
    if (is_known)
        mr_mappings_set((uintptr_t)to, end_of(to, new_size), owner);
    else
        mr_mappings_clear((uintptr_t)to, end_of(to, new_size));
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
    if (!enter(MR_CALLER))
        return mr_allocator.mremap(addr, old_len, new_len, flags, wanted);
    mr_mappings_lock();
    start = mr_allocator.mremap(addr, old_len, new_len, flags, wanted);
    if (start != MAP_FAILED)
        note_move(addr, old_len, start, new_len, flags);
    mr_mappings_unlock();
    mr_tracker_leave();
    return start;
}
