#include "proc/maps/smaps_cache.h"

#include <string.h>

#include "base/units.h"

#define FIGURE_FLAGS ((unsigned)(MR_MAP_SHARES_ANON | MR_MAP_INEXACT))

static bool cache_mapping(struct mr_smaps_cache *cache, const struct mr_mapping *mapping)
{
    /* A swap of MR_ABSENT does not fit in `swap_kib` either. */
    if (mapping->anonymous == MR_ABSENT || mapping->swap / MR_KIB > UINT32_MAX)
        return false;
    if (!mr_mapping_is_anonymous(mapping)) {
        struct mr_mapping *other = MR_PUSH(&cache->others);
        if (!other)
            return false;
        *other = *mapping;
        other->name = NULL;
        return true;
    }

    /* Another process's write changes a shared page's PSS, and no kernel total shows it. */
    if (!mr_mapping_is_unshared(mapping) || mapping->swap_pss != mapping->swap)
        return false;
    /* A scan cannot count lazily freed or huge pages. Huge pages make smaps cheap in any case. */
    if (mapping->lazy_free > 0 || (mapping->flags & MR_MAP_HAS_HUGE))
        return false;
    return MR_APPEND(&cache->anonymous,
                     (struct mr_cached_mapping){mapping->start, mapping->end, mapping->rss,
                                                (uint32_t)(mapping->swap / MR_KIB),
                                                mapping->flags & ~FIGURE_FLAGS}) == 0;
}

bool mr_smaps_cache_fill(struct mr_smaps_cache *cache, const struct mr_space *space)
{
    cache->anonymous.count = cache->others.count = 0;
    MR_FOR_EACH(mapping, space) {
        if (!cache_mapping(cache, mapping))
            return false;
    }
    return true;
}

static bool restore_other(const struct mr_mapping *old, struct mr_mapping *mapping)
{
    const char *name = mapping->name;

    if (old->start != mapping->start || old->end != mapping->end ||
        old->offset != mapping->offset || old->inode != mapping->inode ||
        old->device != mapping->device || (old->flags & MR_MAP_OF_HEADER) != mapping->flags)
        return false;
    *mapping = *old;
    mapping->name = name;
    return true;
}

static bool touches_previous(const struct mr_smaps_cache *cache, size_t index,
                             const struct mr_space *space, const struct mr_mapping *mapping)
{
    const struct mr_cached_mapping *entries = cache->anonymous.items;

    return index > 0 && entries[index - 1].end == entries[index].start && mapping > space->items &&
           mapping[-1].end == mapping->start && mr_mapping_is_anonymous(&mapping[-1]);
}

/*
 * A mapping of another size may be a new one, with other VmFlags, in the place of the old. It is
 * the same one if it is the heap or the stack, or if only the border with a neighbour has moved, as
 * when a runtime commits more of what it has reserved.
 */
static bool is_same_mapping(const struct mr_smaps_cache *cache, size_t index,
                            const struct mr_space *space, const struct mr_mapping *mapping)
{
    const struct mr_cached_mapping *old = &cache->anonymous.items[index];
    const bool keeps_start = old->start == mapping->start, keeps_end = old->end == mapping->end;

    if ((old->flags & MR_MAP_OF_HEADER) != mapping->flags)
        return false;
    if (keeps_start == keeps_end)
        return keeps_start;
    if (keeps_end)
        return strcmp(mapping->name, "[stack]") == 0 ||
               touches_previous(cache, index, space, mapping);
    return strcmp(mapping->name, "[heap]") == 0 ||
           (index + 1 < cache->anonymous.count && mapping + 1 < space->items + space->count &&
            touches_previous(cache, index + 1, space, mapping + 1));
}

/* `*next` is the first entry that may reach into the mapping. Returns NULL for a new mapping. */
static const struct mr_cached_mapping *find_entry(const struct mr_smaps_cache *cache, size_t *next,
                                                  const struct mr_space *space,
                                                  const struct mr_mapping *mapping)
{
    const struct mr_cached_mapping *entries = cache->anonymous.items;

    while (*next < cache->anonymous.count && entries[*next].end <= mapping->start)
        ++*next;
    for (size_t i = *next; i < cache->anonymous.count && entries[i].start < mapping->end; i++) {
        if (is_same_mapping(cache, i, space, mapping))
            return &entries[i];
    }
    return NULL;
}

/* A spare chunk may be inaccessible, and so is the larger reservation that one is cut from. */
static bool may_be_chunk(const struct mr_mapping *mapping, struct mr_chunk_kind chunks)
{
    if (chunks.bytes == 0 || mapping->name[0] != '\0')
        return false;
    if (mapping->flags == 0)
        return mr_mapping_bytes(mapping) <= 2 * chunks.bytes;
    return mapping->flags == (chunks.flags & MR_MAP_OF_HEADER) &&
           mapping->start % chunks.bytes == 0;
}

/*
 * What a mapping has gained may be resident, since mprotect moves pages into a reservation too. So
 * a mapping that is new or has changed is never guessed to be empty, nor to be full.
 */
static uint64_t guess_rss(const struct mr_cached_mapping *old, const struct mr_mapping *mapping)
{
    if (old && old->start == mapping->start && old->end == mapping->end)
        return old->rss;
    return MR_MIN((old ? old->rss : 0) + 1, mr_mapping_bytes(mapping) - 1);
}

/* `old` is NULL for a new mapping. */
static bool restore_anonymous(const struct mr_cached_mapping *old, struct mr_chunk_kind chunks,
                              struct mr_mapping *mapping)
{
    if (old) {
        /* Swapped pages may have moved across the border. */
        if (old->swap_kib > 0 && old->end - old->start > mr_mapping_bytes(mapping))
            return false;
        mapping->flags = old->flags;
    } else if (may_be_chunk(mapping, chunks)) {
        mapping->flags |= (chunks.flags & ~(MR_MAP_OF_HEADER | FIGURE_FLAGS)) | MR_MAP_ASSUMED;
    } else {
        return false;
    }
    mapping->rss = guess_rss(old, mapping);
    mapping->swap = mapping->swap_pss = old ? old->swap_kib * MR_KIB : 0;
    mapping->hugetlb = mapping->lazy_free = mapping->huge_pages = 0;
    return true;
}

bool mr_smaps_cache_restore(const struct mr_smaps_cache *cache, struct mr_chunk_kind chunks,
                            struct mr_space *space)
{
    size_t other = 0, next = 0;

    MR_FOR_EACH(mapping, space) {
        const bool is_known =
            mr_mapping_is_anonymous(mapping)
                ? restore_anonymous(find_entry(cache, &next, space, mapping), chunks, mapping)
                : other < cache->others.count &&
                      restore_other(&cache->others.items[other++], mapping);

        if (!is_known)
            return false;
    }
    return other == cache->others.count;
}

void mr_smaps_cache_free(struct mr_smaps_cache *cache)
{
    free(cache->anonymous.items);
    free(cache->others.items);
    *cache = (struct mr_smaps_cache){0};
}
