#include "proc/smaps_memo.h"

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"

#define FIGURE_FLAGS ((unsigned)(MR_MAP_SHARES_ANON | MR_MAP_HAS_HUGE | MR_MAP_INEXACT))

/* A smaller mapping is too often aligned to its size by chance. */
#define CHUNK_MIN (256 * MR_KIB)
#define CHUNK_REACH 4 /* mappings on each side */

static bool keep_mapping(struct mr_smaps_memo *memo, const struct mr_mapping *mapping)
{
    if (mapping->anonymous == MR_ABSENT || mapping->swap == MR_ABSENT)
        return false;
    if (!mr_mapping_is_anonymous(mapping)) {
        struct mr_mapping *other = MR_PUSH(&memo->others);
        if (!other)
            return false;
        *other = *mapping;
        other->name = NULL;
        return true;
    }

    /* A relative's write changes the PSS of a shared page, and no counter shows it. */
    if (!mr_mapping_is_unshared(mapping) || mapping->swap_pss != mapping->swap)
        return false;
    struct mr_memo_entry *entry = MR_PUSH(&memo->anonymous);
    if (!entry)
        return false;
    *entry = (struct mr_memo_entry){mapping->start, mapping->end, mapping->rss, mapping->swap,
                                    mapping->flags & ~FIGURE_FLAGS};
    return true;
}

bool mr_smaps_memo_keep(struct mr_smaps_memo *memo, const struct mr_space *space)
{
    memo->anonymous.count = memo->others.count = 0;
    MR_FOR_EACH(mapping, space) {
        if (!keep_mapping(memo, mapping)) {
            mr_smaps_memo_free(memo);
            return false;
        }
    }
    return true;
}

static bool recall_other(const struct mr_mapping *old, struct mr_mapping *mapping)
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

static bool has_same_access(const struct mr_memo_entry *old, const struct mr_mapping *mapping)
{
    return (old->flags & MR_MAP_OF_HEADER) == mapping->flags;
}

/*
 * The kernel merges only mappings whose flags agree, so one that has grown or shrunk has those of
 * what it overlaps. `first` is the first entry that ends after the mapping's start.
 */
static bool recall_overlapped(const struct mr_smaps_memo *memo, size_t first,
                              struct mr_mapping *mapping)
{
    const struct mr_memo_entry *entries = memo->anonymous.items;
    const struct mr_memo_entry *model = NULL;
    uint64_t rss = 0, swap = 0;

    for (size_t i = first; i < memo->anonymous.count && entries[i].start < mapping->end; i++) {
        if (!has_same_access(&entries[i], mapping))
            continue;
        if (model && model->flags != entries[i].flags)
            return false;
        model = &entries[i];
        rss += model->rss;
        swap += model->swap;
    }
    if (!model)
        return false;
    mapping->flags = model->flags;
    mapping->rss = MR_MIN(rss, mapping->end - mapping->start);
    mapping->swap = mapping->swap_pss = swap;
    return true;
}

/* Access decides whether a mapping is accounted, unless it has no reserve. */
static bool is_like_chunk(const struct mr_memo_entry *old, const struct mr_mapping *mapping)
{
    const uint64_t size = mapping->end - mapping->start;

    return old->end - old->start == size && size >= CHUNK_MIN && (size & (size - 1)) == 0 &&
           (old->start | mapping->start) % size == 0 &&
           (has_same_access(old, mapping) || (old->flags & MR_MAP_NORESERVE));
}

/* Nearby blocks of one size, aligned to it, are one allocator's. V8 maps them all the time. */
static bool recall_chunk(const struct mr_smaps_memo *memo, size_t first, struct mr_mapping *mapping)
{
    const size_t end = MR_MIN(first + CHUNK_REACH, memo->anonymous.count);

    for (size_t i = first - MR_MIN(first, CHUNK_REACH); i < end; i++) {
        const struct mr_memo_entry *old = &memo->anonymous.items[i];

        if (is_like_chunk(old, mapping)) {
            mapping->flags |= old->flags & ~MR_MAP_OF_HEADER;
            mapping->rss = mapping->swap = mapping->swap_pss = 0;
            return true;
        }
    }
    return false;
}

bool mr_smaps_memo_recall(const struct mr_smaps_memo *memo, struct mr_space *space)
{
    size_t other = 0, first = 0;

    MR_FOR_EACH(mapping, space) {
        if (!mr_mapping_is_anonymous(mapping)) {
            if (other == memo->others.count || !recall_other(&memo->others.items[other++], mapping))
                return false;
            continue;
        }
        while (first < memo->anonymous.count && memo->anonymous.items[first].end <= mapping->start)
            first++;
        if (!recall_overlapped(memo, first, mapping) && !recall_chunk(memo, first, mapping))
            return false;
        mapping->hugetlb = 0;
    }
    return other == memo->others.count;
}

void mr_smaps_memo_free(struct mr_smaps_memo *memo)
{
    free(memo->anonymous.items);
    free(memo->others.items);
    *memo = (struct mr_smaps_memo){0};
}
