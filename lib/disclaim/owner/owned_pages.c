#include "disclaim/owner/owned_pages.h"

#include <errno.h>

#include "base/containers.h"
#include "base/units.h"

/* Unlisted pages differ in how full they are. Short spans keep the error of a split small. */
#define UNLISTED_BYTES_MAX (256 * MR_KIB)

int mr_owned_pages_add(struct mr_owned_pages *owned_pages, struct mr_owned_span owned_span)
{
    struct mr_owned_span *last =
        owned_pages->count ? &owned_pages->items[owned_pages->count - 1] : NULL;

    if (last && last->span.end == owned_span.span.start &&
        last->is_listed == owned_span.is_listed &&
        (owned_span.is_listed || owned_span.span.end - last->span.start <= UNLISTED_BYTES_MAX)) {
        last->span.end = owned_span.span.end;
        last->bytes += owned_span.bytes;
        return 0;
    }
    last = MR_PUSH(owned_pages);
    if (!last)
        return -ENOMEM;
    *last = owned_span;
    return 0;
}

size_t mr_owned_pages_seek(const struct mr_owned_pages *owned_pages, uint64_t address)
{
    size_t low = 0;
    size_t high = owned_pages->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (owned_pages->items[middle].span.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Parts are differences of this, so that they add up to the whole. */
static uint64_t bytes_below(const struct mr_owned_span *owned_span, uint64_t address)
{
    const struct mr_span span = owned_span->span;
    const uint64_t length = MR_MIN(MR_MAX(address, span.start), span.end) - span.start;

    return owned_span->is_listed ? length : owned_span->bytes * length / (span.end - span.start);
}

static uint64_t bytes_within(const struct mr_owned_span *owned_span, struct mr_span pages)
{
    return bytes_below(owned_span, pages.end) - bytes_below(owned_span, pages.start);
}

uint64_t mr_owned_pages_within(const struct mr_owned_pages *owned_pages, struct mr_span pages)
{
    uint64_t bytes = 0;

    for (size_t i = mr_owned_pages_seek(owned_pages, pages.start);
         i < owned_pages->count && owned_pages->items[i].span.start < pages.end; i++)
        bytes += bytes_within(&owned_pages->items[i], pages);
    return bytes;
}

int mr_owned_pages_follow(const struct mr_owned_pages *owned_pages,
                          const struct mr_pagemap *pagemap, struct mr_owned_pages *away,
                          uint64_t *listed)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans swapped = {0};

    MR_FOR_EACH(owned_span, owned_pages) {
        int result = mr_pagemap_find(pagemap, owned_span->span, MR_PAGE_SWAPPED, false, &swapped);

        for (size_t i = 0; result >= 0 && i < swapped.count; i++) {
            const struct mr_owned_span part = {swapped.items[i],
                                               bytes_within(owned_span, swapped.items[i]), false};

            if (owned_span->is_listed)
                *listed += part.bytes;
            else
                result = mr_owned_pages_add(away, part);
        }
        if (result < 0)
            return result;
    }
    return 0;
}

/* It comes before the search, which will find again the pages that are back. */
static int forget_returned(struct mr_owner_memory *owner_memory, const struct mr_pagemap *pagemap)
{
    struct mr_owned_pages kept = {0};
    uint64_t listed = 0;
    int result = mr_owned_pages_follow(&owner_memory->away, pagemap, &kept, &listed);

    free(owner_memory->away.items);
    owner_memory->away = kept;
    return result;
}

int mr_owner_memory_scan(struct mr_owner_memory *owner_memory, const struct mr_owner_names *names,
                         const struct mr_layout *layout, const struct mr_space *space,
                         const struct mr_process *process, const struct mr_pagemap *pagemap,
                         struct mr_error *error)
{
    owner_memory->owned_pages.count = owner_memory->owned_pages.mapped = 0;
    int result = mr_owner_read(&owner_memory->owner, names, process, error);
    if (result < 0 || !owner_memory->owner.found)
        return result;

    result = forget_returned(owner_memory, pagemap);
    if (result == 0)
        result = mr_owned_pages_find(&owner_memory->owned_pages, &owner_memory->owner, layout,
                                     space, process, pagemap);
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

int mr_owner_memory_measure(struct mr_owner_memory *owner_memory, const struct mr_pagemap *pagemap,
                            struct mr_owner_reach *reach)
{
    uint64_t out = 0;
    int result =
        mr_owned_pages_follow(&owner_memory->owned_pages, pagemap, &owner_memory->away, &out);

    MR_FOR_EACH(owned_span, &owner_memory->away)
        out += owned_span->bytes;
    *reach = (struct mr_owner_reach){mr_owner_memory_bytes(owner_memory),
                                     MR_MIN(out, mr_owner_memory_bytes(owner_memory))};
    return result;
}

void mr_owner_memory_free(struct mr_owner_memory *owner_memory)
{
    mr_owner_free(&owner_memory->owner);
    free(owner_memory->owned_pages.items);
    free(owner_memory->away.items);
    *owner_memory = (struct mr_owner_memory){0};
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
                        "--disclaim-owner keeps looking, but at first %.420s.",
                        search->reason.message);
}
