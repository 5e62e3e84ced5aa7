#include "model/cgroup.h"

#include <stdio.h>

#include "base/units.h"

#define SHORT_ID_LENGTH 12

const struct mr_cgroup_size_info mr_cgroup_sizes[MR_CGROUP_SIZE_COUNT] = {
    [MR_CGROUP_CURRENT] = {"current", "current_bytes"},
    [MR_CGROUP_WORKING_SET] = {"working_set", "working_set_bytes"},
    [MR_CGROUP_RECLAIMABLE] = {"reclaimable", "reclaimable_bytes"},
    [MR_CGROUP_LIMIT] = {"limit", "limit_bytes"},
    [MR_CGROUP_HIGH] = {"high", "high_bytes"},
    [MR_CGROUP_SWAP] = {"swap", "swap_bytes"},
    [MR_CGROUP_MAPPED] = {"mapped", "mapped_bytes"},
    [MR_PART_PROCESSES] = {"processes", "processes"},
    [MR_PART_PAGE_CACHE] = {"page_cache", "page_cache"},
    [MR_PART_UNMAPPED_SHMEM] = {"unmapped_shmem", "unmapped_shmem"},
    [MR_PART_KERNEL] = {"kernel", "kernel"},
    [MR_PART_SOCKETS] = {"sockets", "sockets"},
    [MR_PART_OTHER] = {"other", "other"},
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

bool mr_breakdown_row_is_of_disk(int row)
{
    return row == MR_ROW_OF(MR_PART_PAGE_CACHE) || row == MR_LIBRARIES || row == MR_MAPPED_FILES;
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

struct mr_walked_pss mr_walked_pss_of(const struct mr_usage categories[MR_CATEGORY_COUNT],
                                      const uint64_t copied[MR_CATEGORY_COUNT],
                                      const uint64_t metrics[MR_METRIC_COUNT])
{
    struct mr_walked_pss walked = {.anonymous = metrics[MR_ANON_SWAP]};

    if (walked.anonymous != MR_ABSENT)
        walked.anonymous = mr_bytes_less(walked.anonymous, mr_bytes_or_zero(metrics[MR_SWAP]));
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        walked.categories[i] = mr_bytes_or_zero(categories[i].pss);
        walked.copied[i] = MR_MIN(copied[i], walked.categories[i]);
    }
    return walked;
}

/* A page is charged to the cgroup that touched it first, which for a file is often another. */
enum page_kind {
    OWN_PAGES,
    SHARED_PAGES,
    FILE_PAGES
};

static uint64_t pss_of_kind(const struct mr_walked_pss *walked, enum mr_category category,
                            enum page_kind kind)
{
    const uint64_t pss = walked->categories[category], copied = walked->copied[category];

    if (mr_category_maps_files(category))
        return kind == OWN_PAGES ? copied : kind == FILE_PAGES ? pss - copied : 0;
    return kind == (category == MR_SHARED_MEMORY ? SHARED_PAGES : OWN_PAGES) ? pss : 0;
}

/* Gives each category its pages of one kind, scaled down to fit in `room`. Returns their sum. */
static uint64_t charge_pages(struct mr_breakdown *breakdown, const struct mr_walked_pss *walked,
                             enum page_kind kind, uint64_t room)
{
    uint64_t sum = 0, weighed = 0, given = 0;

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        sum += pss_of_kind(walked, i, kind);
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        uint64_t due = weighed += pss_of_kind(walked, i, kind);

        if (sum > room && weighed < sum)
            due = (uint64_t)((double)weighed / (double)sum * (double)room) / MR_KIB * MR_KIB;
        breakdown->rows[i] += MR_MIN(due, room) - given;
        given = MR_MIN(due, room);
    }
    return given;
}

struct mr_breakdown mr_breakdown_of(const struct mr_cgroup_sample *sample,
                                    const struct mr_walked_pss *walked)
{
    struct mr_breakdown breakdown = {0};

    for (int part = MR_PART_PROCESSES; part < MR_CGROUP_SIZE_COUNT; part++)
        breakdown.rows[MR_ROW_OF(part)] = sample->bytes[part];
    if (breakdown.rows[MR_ROW_UNSEEN] == MR_ABSENT)
        return breakdown;

    /* Anonymous memory beyond what the walk found came later, and is in no mapping of a file. */
    const uint64_t all = breakdown.rows[MR_ROW_UNSEEN];
    const uint64_t seen =
        MR_MIN(all, mr_bytes_add(walked->anonymous, sample->bytes[MR_CGROUP_MAPPED]));
    uint64_t given = charge_pages(&breakdown, walked, OWN_PAGES, all);

    for (enum page_kind kind = SHARED_PAGES; kind <= FILE_PAGES; kind++)
        given += charge_pages(&breakdown, walked, kind, mr_bytes_less(seen, given));
    breakdown.rows[MR_ROW_UNSEEN] -= given;
    return breakdown;
}
