#include "model/metric.h"

#include <errno.h>

#include "base/text.h"
#include "base/units.h"

const struct mr_metric_info mr_metrics[MR_METRIC_COUNT] = {
    [MR_RSS] = {"rss", "resident pages, shared ones in full", false},
    [MR_PSS] = {"pss", "resident pages, shared ones divided among their users", false},
    [MR_USS] = {"uss", "resident pages that no other process maps", false},
    [MR_SWAP] = {"swap", "pages in swap", false},
    [MR_ANON_SWAP] = {"anon_swap", "the process's share of anonymous pages, resident or in swap",
                      false},
    [MR_HUGETLB] = {"hugetlb", "hugetlbfs pages, which RSS leaves out", true},
    [MR_HUGE_PAGES] = {"huge_pages", "the part of RSS in transparent huge pages", true},
    [MR_LAZY_FREE] = {"lazy_free", "the part of RSS that MADV_FREE has given up", true},
    [MR_UNMAPPED_SHMEM] = {"unmapped_shmem",
                           "pages of open tmpfs and memfd files that are not in RSS", true},
};

int mr_metric_find(const char *name)
{
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        if (mr_text_same_name(name, mr_metrics[i].name))
            return i;
    }
    return -ENOENT;
}

uint64_t mr_bytes_or_zero(uint64_t bytes)
{
    return bytes == MR_ABSENT ? 0 : bytes;
}

uint64_t mr_bytes_add(uint64_t a, uint64_t b)
{
    return a == MR_ABSENT || b == MR_ABSENT ? MR_ABSENT : a + b;
}

void mr_usage_add(struct mr_usage *sum, const struct mr_usage *part)
{
    sum->rss = mr_bytes_add(sum->rss, part->rss);
    sum->pss = mr_bytes_add(sum->pss, part->pss);
    sum->swap = mr_bytes_add(sum->swap, part->swap);
}

static void round_down(uint64_t *bytes, uint64_t *carry)
{
    if (*bytes == 0 || *bytes == MR_ABSENT)
        return;
    *bytes += *carry;
    *carry = *bytes % MR_KIB;
    *bytes -= *carry;
}

void mr_usage_round(struct mr_usage *items, size_t count)
{
    struct mr_usage carry = {0};

    for (size_t i = 0; i < count; i++) {
        round_down(&items[i].rss, &carry.rss);
        round_down(&items[i].pss, &carry.pss);
        round_down(&items[i].swap, &carry.swap);
    }
}
