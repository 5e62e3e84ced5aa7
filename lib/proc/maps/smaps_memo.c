#include "proc/maps/smaps_memo.h"

#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"

#define FIGURE_FLAGS ((unsigned)(MR_MAP_SHARES_ANON | MR_MAP_INEXACT))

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
    /* Nor can a scan count these. Huge pages make smaps cheap in any case. */
    if (mapping->lazy_free > 0 || (mapping->flags & MR_MAP_HAS_HUGE))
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

static bool touches_previous(const struct mr_smaps_memo *memo, size_t index,
                             const struct mr_space *space, const struct mr_mapping *mapping)
{
    const struct mr_memo_entry *entries = memo->anonymous.items;

    return index > 0 && entries[index - 1].end == entries[index].start && mapping > space->items &&
           mapping[-1].end == mapping->start && mr_mapping_is_anonymous(&mapping[-1]);
}

/*
 * A mapping of another size may be a new one, with other VmFlags, in the place of the old. It is
 * the same one if it is the heap or the stack, or if only the border with a neighbour has moved, as
 * when a runtime commits more of what it has reserved.
 */
static bool is_same_mapping(const struct mr_smaps_memo *memo, size_t index,
                            const struct mr_space *space, const struct mr_mapping *mapping)
{
    const struct mr_memo_entry *old = &memo->anonymous.items[index];
    const bool keeps_start = old->start == mapping->start, keeps_end = old->end == mapping->end;

    if ((old->flags & MR_MAP_OF_HEADER) != mapping->flags)
        return false;
    if (keeps_start == keeps_end)
        return keeps_start;
    if (keeps_end)
        return strcmp(mapping->name, "[stack]") == 0 ||
               touches_previous(memo, index, space, mapping);
    return strcmp(mapping->name, "[heap]") == 0 ||
           (index + 1 < memo->anonymous.count && mapping + 1 < space->items + space->count &&
            touches_previous(memo, index + 1, space, mapping + 1));
}

bool mr_smaps_memo_recall(const struct mr_smaps_memo *memo, struct mr_space *space)
{
    size_t other = 0, anonymous = 0;

    if (space->count != memo->anonymous.count + memo->others.count)
        return false;
    MR_FOR_EACH(mapping, space) {
        if (!mr_mapping_is_anonymous(mapping)) {
            if (other == memo->others.count || !recall_other(&memo->others.items[other++], mapping))
                return false;
            continue;
        }
        if (anonymous == memo->anonymous.count || !is_same_mapping(memo, anonymous, space, mapping))
            return false;
        const struct mr_memo_entry *old = &memo->anonymous.items[anonymous++];

        /* Swapped pages may have moved across the border. */
        if (old->swap > 0 && old->end - old->start > mapping->end - mapping->start)
            return false;
        mapping->flags = old->flags;
        mapping->rss = MR_MIN(old->rss, mapping->end - mapping->start);
        mapping->swap = mapping->swap_pss = old->swap;
        mapping->hugetlb = mapping->lazy_free = mapping->huge_pages = 0;
    }
    return true;
}

void mr_smaps_memo_free(struct mr_smaps_memo *memo)
{
    free(memo->anonymous.items);
    free(memo->others.items);
    *memo = (struct mr_smaps_memo){0};
}
