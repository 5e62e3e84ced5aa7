#include "proc/maps/staleness.h"

#include <fcntl.h>
#include <string.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"

#define WAS_EXCLUSIVE UINT64_C(1)

/* One page of files and shared memory is sampled for each hundredth of RSS, or for each MiB. */
#define SAMPLED_PAGES_MAX 100
#define BYTES_PER_PAGE_MIN MR_MIB
#define TRIES_PER_PAGE 16

/* A change of PSS may go unseen if it is within a fiftieth of PSS, or within a MiB. */
#define TOLERANCE_SHARE 50
#define TOLERANCE_MIN MR_MIB

/* A reading ages slowly if its libraries' users can change PSS by no more than this part of it. */
#define SLOW_AGEING_SHARE 200

/* This number's multiples, modulo 1, are spread evenly however many of them are taken. */
#define GOLDEN_RATIO_FRACTION 0.6180339887498949

static uint64_t find_count(const char *vmstat, const char *key)
{
    const char *line = strstr(vmstat, key);

    return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

static void read_events(struct mr_page_events *events)
{
    char text[16384];

    if (mr_io_read_file(AT_FDCWD, "/proc/vmstat", text, sizeof text) < 0) {
        *events = (struct mr_page_events){.is_read = true, .is_hidden = true};
        return;
    }
    *events = (struct mr_page_events){
        .is_read = true,
        .lazy_frees = find_count(text, "\npglazyfree "),
        .huge_faults = find_count(text, "\nthp_fault_alloc "),
        .huge_collapses = find_count(text, "\nthp_collapse_alloc "),
        .huge_splits = find_count(text, "\nthp_split_pmd "),
    };
}

/* Returns the page's pagemap entry. On a failure that is 0, as for a page that is not resident. */
static uint64_t read_entry(const struct mr_pagemap *pagemap, uint64_t address)
{
    uint64_t entry;

    return pagemap->fd >= 0 && mr_pagemap_read(pagemap, address, &entry, 1) == 0 ? entry : 0;
}

static bool add_sampled_page(struct mr_staleness *staleness, uint64_t address, uint64_t entry)
{
    return MR_APPEND(&staleness->sampled_pages,
                     address | (entry & MR_PAGE_EXCLUSIVE ? WAS_EXCLUSIVE : 0)) == 0;
}

/*
 * A fork shares every anonymous page, until one side writes to it. Two are never written again: the
 * last of the program's relocated read-only data, and the top of the stack, with the environment.
 */
static void sample_fork_pages(struct mr_staleness *staleness, const struct mr_pagemap *pagemap,
                              const struct mr_space *space)
{
    bool has_relocated = false, is_shared_now = false;

    MR_FOR_EACH(mapping, space) {
        const bool is_relocated = !has_relocated && mapping->inode != 0 && mapping->anonymous > 0 &&
                                  (mapping->flags & (MR_MAP_ACCESS | MR_MAP_SHARED)) == MR_MAP_READ;

        if (!is_relocated && strcmp(mapping->name, "[stack]") != 0)
            continue;
        const uint64_t address = mapping->end - space->page_size;
        const uint64_t entry = read_entry(pagemap, address);

        if ((entry & (MR_PAGE_PRESENT | MR_PAGE_FILE)) != MR_PAGE_PRESENT ||
            !add_sampled_page(staleness, address, entry))
            continue;
        has_relocated |= is_relocated;
        is_shared_now |= !(entry & MR_PAGE_EXCLUSIVE);
    }
    staleness->sees_forks = staleness->sampled_pages.count > 0 && !is_shared_now;
}

/* Returns how many of the `wanted` sampled pages it found no resident page for. */
static uint64_t sample_pages(struct mr_staleness *staleness, const struct mr_pagemap *pagemap,
                             const struct mr_mapping *mapping, uint64_t wanted)
{
    /* A shared page, where smaps showed none, has changed since smaps was read. */
    const uint64_t required =
        MR_PAGE_PRESENT | (mr_mapping_is_unshared(mapping) ? MR_PAGE_EXCLUSIVE : 0);
    double fraction = 0;

    for (uint64_t tries = wanted * TRIES_PER_PAGE; tries > 0 && wanted > 0; tries--) {
        const uint64_t offset = (uint64_t)(fraction * (double)(mapping->end - mapping->start));
        const uint64_t address = mapping->start + (offset & -pagemap->page_size);
        const uint64_t entry = read_entry(pagemap, address);

        if ((entry & required) == required && add_sampled_page(staleness, address, entry))
            wanted--;
        fraction += GOLDEN_RATIO_FRACTION;
        fraction -= fraction >= 1;
    }
    return wanted;
}

/* The segments of a program or a library lie side by side, and one of them is executable. */
static bool is_in_program(const struct mr_space *space, size_t index)
{
    const size_t reach = 3;
    const struct mr_mapping *mapping = &space->items[index];

    if (mapping->inode == 0 || (mapping->flags & MR_MAP_SHARED))
        return false;
    for (size_t i = index - MR_MIN(index, reach); i < space->count && i <= index + reach; i++) {
        if (space->items[i].inode == mapping->inode && (space->items[i].flags & MR_MAP_EXEC))
            return true;
    }
    return false;
}

void mr_staleness_begin(struct mr_staleness *staleness, const struct mr_process *process)
{
    staleness->sampled_pages.count = 0;
    staleness->sees_pss_changes = staleness->sees_forks = staleness->has_huge_pages = false;
    staleness->may_fault_huge = false;
    staleness->ageing = (struct mr_ageing){0};
    staleness->cpu_time = mr_process_cpu_time(process);
    read_events(&staleness->events);
}

/*
 * pagemap says whether a page has one user or several, and not how many. So the PSS of a page that
 * is already shared can change unseen, by up to what it lacks of its size. That is accepted for
 * programs and libraries, which every process shares.
 */
void mr_staleness_end(struct mr_staleness *staleness, const struct mr_pagemap *pagemap,
                      const struct mr_space *space)
{
    uint64_t rss = 0, pss = 0, anonymous = 0, unseen = 0, unsampled = 0, unchecked = 0,
             exclusive = 0;

    for (size_t i = 0; i < space->count; i++) {
        const struct mr_mapping *mapping = &space->items[i];
        const uint64_t share = MR_MIN(mapping->pss, mapping->rss);

        rss += mapping->rss;
        pss += share;
        anonymous += MR_MIN(mapping->anonymous, mapping->rss);
        /* A page that stays shared has a PSS of at most half its size. */
        if (is_in_program(space, i))
            unchecked += (mapping->rss - MR_MIN(mapping->uss, mapping->rss)) / 2;
        else
            unseen += mapping->rss - share;
        unchecked += mapping->flags & MR_MAP_MERGEABLE ? mapping->rss : 0;
        staleness->has_huge_pages |= (mapping->flags & MR_MAP_HAS_HUGE) != 0;
        staleness->may_fault_huge |=
            (mapping->flags & MR_MAP_HUGE_ELIGIBLE) && mr_mapping_is_anonymous(mapping);
        staleness->uses_lazy_free |= mapping->lazy_free > 0 && mapping->lazy_free != MR_ABSENT;
    }
    staleness->has_anonymous = anonymous > TOLERANCE_MIN;
    sample_fork_pages(staleness, pagemap, space);

    const uint64_t tolerance = MR_MAX(pss / TOLERANCE_SHARE, TOLERANCE_MIN);
    const uint64_t bytes_per_page = MR_MAX(rss / SAMPLED_PAGES_MAX, BYTES_PER_PAGE_MIN);

    for (size_t i = 0; i < space->count; i++) {
        const struct mr_mapping *mapping = &space->items[i];

        if (mr_mapping_is_anonymous(mapping))
            continue;
        unsampled += mapping->rss;
        exclusive += MR_MIN(mapping->uss, mapping->rss);
        const uint64_t missing =
            sample_pages(staleness, pagemap, mapping, unsampled / bytes_per_page);

        unsampled %= bytes_per_page;
        unseen += is_in_program(space, i) ? 0 : missing * bytes_per_page;
    }
    staleness->sees_pss_changes = unseen <= tolerance;
    staleness->ageing = (struct mr_ageing){
        .is_slow = unchecked <= MR_MAX(pss / SLOW_AGEING_SHARE, TOLERANCE_MIN),
        .needs_no_check_at_rest = unseen + exclusive <= tolerance && staleness->sees_forks &&
                                  !staleness->may_fault_huge && !staleness->has_huge_pages,
    };
}

static bool has_sharing_changed(const struct mr_staleness *staleness,
                                const struct mr_process *process)
{
    MR_CLEANUP(mr_pagemap_close) struct mr_pagemap pagemap = MR_PAGEMAP_NONE;

    if (staleness->sampled_pages.count > 0 && mr_pagemap_open(&pagemap, process) < 0)
        return true;
    MR_FOR_EACH(page, &staleness->sampled_pages) {
        const uint64_t entry = read_entry(&pagemap, *page & ~WAS_EXCLUSIVE);

        if (!(entry & MR_PAGE_PRESENT) || !(entry & MR_PAGE_EXCLUSIVE) != !(*page & WAS_EXCLUSIVE))
            return true;
    }
    return false;
}

/* The counts are of the whole machine, so they can only rule a change out. */
static bool may_have_had_events(const struct mr_staleness *staleness,
                                const struct mr_process *process, struct mr_page_events *now)
{
    const struct mr_page_events *then = &staleness->events;
    const bool has_run = mr_process_cpu_time(process) != staleness->cpu_time;

    /* khugepaged collapses only what is eligible for huge pages. */
    if (!has_run && !staleness->may_fault_huge && !staleness->has_huge_pages)
        return false;
    if (!now->is_read)
        read_events(now);
    if (now->huge_collapses != then->huge_collapses ||
        (staleness->has_huge_pages && now->huge_splits != then->huge_splits))
        return true;
    /* Nothing counts a write to a lazily freed page, nor a second MADV_FREE of it. */
    return (staleness->uses_lazy_free || now->is_hidden || now->lazy_frees != then->lazy_frees) &&
           has_run;
}

enum mr_freshness mr_staleness_check(const struct mr_staleness *staleness,
                                     const struct mr_process *process,
                                     struct mr_page_events *events)
{
    if (has_sharing_changed(staleness, process))
        return MR_WALK_STALE;
    if (!staleness->sees_pss_changes ||
        (staleness->has_anonymous && may_have_had_events(staleness, process, events)))
        return MR_WALK_UNSURE;
    return MR_WALK_FRESH;
}
