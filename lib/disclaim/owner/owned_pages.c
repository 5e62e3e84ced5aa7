#include "disclaim/owner/owned_pages.h"

#include <errno.h>

#include "base/containers.h"
#include "base/units.h"

/* Unlisted pages differ in how full they are. Short spans keep the error of a split small. */
#define UNLISTED_BYTES_MAX (256 * MR_KIB)

int mr_owned_pages_add(struct mr_owned_pages *owned, struct mr_owned_span item)
{
    struct mr_owned_span *last = owned->count ? &owned->items[owned->count - 1] : NULL;

    if (last && last->span.end == item.span.start && last->is_listed == item.is_listed &&
        (item.is_listed || item.span.end - last->span.start <= UNLISTED_BYTES_MAX)) {
        last->span.end = item.span.end;
        last->bytes += item.bytes;
        return 0;
    }
    return MR_APPEND(owned, item);
}

size_t mr_owned_pages_seek(const struct mr_owned_pages *owned, uint64_t address)
{
    return MR_SEEK(item, owned, item->span.end > address);
}

/* Returns the owner's bytes below `address`. Parts are differences of this, so that they add up. */
static uint64_t bytes_below(const struct mr_owned_span *item, uint64_t address)
{
    const struct mr_span span = item->span;
    const uint64_t length = MR_MIN(MR_MAX(address, span.start), span.end) - span.start;

    return item->is_listed ? length : item->bytes * length / (span.end - span.start);
}

static uint64_t bytes_within(const struct mr_owned_span *item, struct mr_span pages)
{
    return bytes_below(item, pages.end) - bytes_below(item, pages.start);
}

uint64_t mr_owned_pages_within(const struct mr_owned_pages *owned, struct mr_span pages)
{
    uint64_t bytes = 0;

    for (size_t i = mr_owned_pages_seek(owned, pages.start);
         i < owned->count && owned->items[i].span.start < pages.end; i++)
        bytes += bytes_within(&owned->items[i], pages);
    return bytes;
}

/* Appends the parts of `owned` that are in swap to `in_swap`, unsorted. */
static int find_swapped(const struct mr_owned_pages *owned, const struct mr_pagemap *pagemap,
                        struct mr_owned_pages *in_swap)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans swapped = {0};

    MR_FOR_EACH(item, owned) {
        int result = mr_pagemap_find(pagemap, item->span, MR_PAGE_SWAPPED, false, &swapped);

        for (size_t i = 0; result >= 0 && i < swapped.count; i++)
            result = mr_owned_pages_add(
                in_swap, (struct mr_owned_span){swapped.items[i],
                                                bytes_within(item, swapped.items[i]), false});
        if (result < 0)
            return result;
    }
    return 0;
}

/* Moves the last scan's unlisted pages to `earlier`: in swap, their trailers cannot be read. */
static int retire_last_scan(struct mr_owner_memory *memory)
{
    int result = 0;

    MR_FOR_EACH(item, &memory->owned_pages)
        if (result == 0 && !item->is_listed)
            result = mr_owned_pages_add(&memory->earlier, *item);
    memory->owned_pages.count = memory->owned_pages.mapped = 0;
    return result;
}

/* Drops the earlier pages that are not in swap, as a scan finds those again. */
static int forget_resident(struct mr_owner_memory *memory, const struct mr_pagemap *pagemap)
{
    struct mr_owned_pages kept = {0};
    int result = find_swapped(&memory->earlier, pagemap, &kept);

    free(memory->earlier.items);
    memory->earlier = kept;
    return result;
}

int mr_owner_memory_scan(struct mr_owner_memory *memory, const struct mr_owner_names *names,
                         const struct mr_layout *layout, const struct mr_space *space,
                         const struct mr_process *process, const struct mr_pagemap *pagemap,
                         struct mr_error *error)
{
    if (retire_last_scan(memory) < 0)
        return mr_error_set_errno(error, -ENOMEM, "cannot keep an owner's pages");

    int result = mr_owner_read(&memory->owner, names, process, error);
    if (result < 0 || !memory->owner.found)
        return result;

    /* In this order, a page that comes back in between is not on both lists. */
    result =
        mr_owned_pages_find(&memory->owned_pages, &memory->owner, layout, space, process, pagemap)
            ?: forget_resident(memory, pagemap);
    if (result == -EACCES)
        return mr_error_set(error, result,
                            "cannot find an owner's blocks: the memory of process %d may not be "
                            "read. Run with sudo, or with CAP_SYS_PTRACE",
                            process->pid);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot find an owner's blocks in process %d",
                                  process->pid);
    return 0;
}

int mr_owner_memory_measure(const struct mr_owner_memory *memory, const struct mr_pagemap *pagemap,
                            struct mr_owner_reach *reach)
{
    struct mr_owned_pages in_swap = {0};
    uint64_t out = 0;
    int result = find_swapped(&memory->earlier, pagemap, &in_swap)
                     ?: find_swapped(&memory->owned_pages, pagemap, &in_swap);

    MR_FOR_EACH(item, &in_swap)
        out += item->bytes;
    free(in_swap.items);
    *reach = (struct mr_owner_reach){mr_owner_memory_bytes(memory),
                                     MR_MIN(out, mr_owner_memory_bytes(memory))};
    return result;
}

void mr_owner_memory_free(struct mr_owner_memory *memory)
{
    mr_owner_free(&memory->owner);
    free(memory->owned_pages.items);
    free(memory->earlier.items);
    *memory = (struct mr_owner_memory){0};
}

int mr_owner_search_scan(struct mr_owner_search *search, const struct mr_owner_names *names,
                         struct mr_owner_memory *memory, const struct mr_layout *layout,
                         const struct mr_space *space, const struct mr_process *process,
                         const struct mr_pagemap *pagemap)
{
    struct mr_error error;

    if (names->count == 0)
        return 0;
    int result = mr_owner_memory_scan(memory, names, layout, space, process, pagemap, &error);
    if (result == -ESRCH || result == -ENOMEM)
        return result;
    if (result < 0) {
        memory->owned_pages.count = memory->owner.found = 0;
        if (!search->saw_tracker)
            search->reason = error;
        return 0;
    }
    search->saw_tracker = true;
    search->found |= memory->owner.found;

    const char *missing = mr_owner_names_missing(names, search->found);
    if (missing)
        mr_owner_explain_missing(&memory->owner, missing, process->pid, &search->reason);
    return 0;
}

void mr_owner_search_warn(const struct mr_owner_search *search, const struct mr_owner_names *names,
                          struct mr_warnings *warnings)
{
    if (search->reason.message[0] && mr_owner_names_missing(names, search->found))
        mr_warnings_add(warnings, "no_owner",
                        "Periodic disclaim keeps looking, but at first %.420s.",
                        search->reason.message);
}
