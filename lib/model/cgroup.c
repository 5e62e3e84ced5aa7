#include "model/cgroup.h"

#include <stdio.h>

#include "base/units.h"

#define SHORT_ID_LENGTH 12

const struct mr_cgroup_size_info mr_cgroup_sizes[MR_CGROUP_SIZE_COUNT] = {
    [MR_CGROUP_CURRENT] = {"current", "current_bytes", "all that is charged to the cgroup"},
    [MR_CGROUP_WORKING_SET] = {"working_set", "working_set_bytes",
                               "that less the inactive page cache, as Kubernetes has it"},
    [MR_CGROUP_RECLAIMABLE] = {"reclaimable", "reclaimable_bytes",
                               "the cached files and the slab that the kernel can drop"},
    [MR_CGROUP_LIMIT] = {"limit", "limit_bytes", "the lowest limit of the cgroup and those above"},
    [MR_CGROUP_HIGH] = {"high", "high_bytes", "the size above which the cgroup is slowed down"},
    [MR_CGROUP_SWAP] = {"swap", "swap_bytes", "what the cgroup has in swap"},
    [MR_PART_PROCESSES] = {"processes", "processes", "pages that processes map"},
    [MR_PART_PAGE_CACHE] = {"page_cache", "page_cache", "cached files that no process maps"},
    [MR_PART_UNMAPPED_SHMEM] = {"unmapped_shmem", "unmapped_shmem",
                                "tmpfs files that no process maps"},
    [MR_PART_KERNEL] = {"kernel", "kernel", "slab, page tables and kernel stacks"},
    [MR_PART_SOCKETS] = {"sockets", "sockets", "network buffers"},
    [MR_PART_OTHER] = {"other", "other", "the swap cache, and the lag of the kernel's counters"},
};

struct mr_cgroup_title mr_cgroup_title(const struct mr_cgroup_name *name)
{
    struct mr_cgroup_title title;

    if (name->pod[0])
        snprintf(title.text, sizeof(title.text), "%s/%s%s%s", name->pod_namespace, name->pod,
                 name->container[0] ? "/" : "", name->container);
    else if (name->id[0] && !name->container[0])
        snprintf(title.text, sizeof(title.text), "%.*s", SHORT_ID_LENGTH, name->id);
    else
        snprintf(title.text, sizeof(title.text), "%s", name->id[0] ? name->container : name->path);
    return title;
}

struct mr_cgroup_sample mr_cgroup_sample_absent(void)
{
    struct mr_cgroup_sample sample = {.oom_kills = MR_ABSENT};

    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        sample.bytes[i] = MR_ABSENT;
    return sample;
}

uint64_t mr_cgroup_new_kills(uint64_t *last, const struct mr_cgroup_sample *sample)
{
    if (sample->oom_kills == MR_ABSENT)
        return 0;

    const uint64_t kills = mr_bytes_less(sample->oom_kills, *last);

    *last = sample->oom_kills;
    return kills;
}

uint64_t mr_cgroup_unreclaimable(const struct mr_cgroup_sample *sample)
{
    const uint64_t *bytes = sample->bytes;

    if (bytes[MR_CGROUP_CURRENT] == MR_ABSENT || bytes[MR_CGROUP_RECLAIMABLE] == MR_ABSENT)
        return MR_ABSENT;
    return mr_bytes_less(bytes[MR_CGROUP_CURRENT], bytes[MR_CGROUP_RECLAIMABLE]);
}

uint64_t mr_cgroup_room(const struct mr_cgroup_sample *sample)
{
    const uint64_t limit = sample->bytes[MR_CGROUP_LIMIT], held = mr_cgroup_unreclaimable(sample);

    return limit == MR_ABSENT || held == MR_ABSENT ? MR_ABSENT : mr_bytes_less(limit, held);
}

bool mr_cgroup_is_near_limit(const struct mr_cgroup_sample *sample, unsigned percent)
{
    const uint64_t room = mr_cgroup_room(sample);

    return room != MR_ABSENT && room <= sample->bytes[MR_CGROUP_LIMIT] / 100 * percent;
}

const char *mr_breakdown_row_name(int row)
{
    if (row < MR_CATEGORY_COUNT)
        return mr_categories[row].name;
    return row == MR_ROW_UNSEEN ? "not_seen"
                                : mr_cgroup_sizes[MR_PART_PROCESSES + row - MR_ROW_UNSEEN].name;
}

uint64_t mr_breakdown_total(const struct mr_breakdown *breakdown)
{
    uint64_t total = 0;

    for (int row = 0; row < MR_ROW_COUNT; row++)
        total += mr_bytes_or_zero(breakdown->rows[row]);
    return total;
}

/* ZGC maps its heap from a memfd up to three times. Any other heap has no part in RssShmem. */
uint64_t mr_shmem_share(uint64_t rss_shmem, const struct mr_usage categories[MR_CATEGORY_COUNT])
{
    const uint64_t bytes = mr_bytes_or_zero(rss_shmem);
    const struct mr_usage *usage = &categories[MR_SHARED_MEMORY];

    if (mr_bytes_or_zero(usage->rss) < bytes / 2)
        usage = &categories[MR_HEAP];
    if (usage->pss >= usage->rss || usage->rss == MR_ABSENT)
        return bytes;
    return (uint64_t)((double)bytes * (double)usage->pss / (double)usage->rss);
}

/* Gives the categories of one kind their PSS, scaled down to fit in the row MR_ROW_UNSEEN. */
static void charge_categories(struct mr_breakdown *breakdown, const struct mr_usage *categories,
                              bool of_files)
{
    const uint64_t room = breakdown->rows[MR_ROW_UNSEEN];
    uint64_t sum = 0;

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        if (mr_category_is_of_files(i) == of_files)
            sum += mr_bytes_or_zero(categories[i].pss);

    const double scale = sum > room ? (double)room / (double)sum : 1;
    uint64_t weighed = 0, given = 0;

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (mr_category_is_of_files(i) != of_files)
            continue;
        weighed += mr_bytes_or_zero(categories[i].pss);

        const uint64_t due =
            weighed == sum ? sum : (uint64_t)((double)weighed * scale) / MR_KIB * MR_KIB;

        breakdown->rows[i] = MR_MIN(due, room) - given;
        given += breakdown->rows[i];
    }
    breakdown->rows[MR_ROW_UNSEEN] -= given;
}

/* A file's page is charged to the cgroup that read it first, so files get only what is left. */
struct mr_breakdown mr_breakdown_of(const struct mr_cgroup_sample *sample,
                                    const struct mr_usage categories[MR_CATEGORY_COUNT])
{
    struct mr_breakdown breakdown = {0};

    for (int part = MR_PART_PROCESSES; part < MR_CGROUP_SIZE_COUNT; part++)
        breakdown.rows[MR_ROW_OF(part)] = sample->bytes[part];
    if (categories && breakdown.rows[MR_ROW_UNSEEN] != MR_ABSENT) {
        charge_categories(&breakdown, categories, false);
        charge_categories(&breakdown, categories, true);
    }
    return breakdown;
}
