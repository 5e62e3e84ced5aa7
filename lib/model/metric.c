#include "model/metric.h"

#include "base/units.h"
#include "model/space.h"

#define IN_BYTES(text) .name = (text), .key = text "_bytes"
#define IN_SMAPS(key, member) \
    .smaps_key = (key), .mapping_offset = offsetof(struct mr_mapping, member)

/* clang-format off */
const struct mr_metric_info mr_metrics[MR_METRIC_COUNT] = {
    [MR_RSS] = {
        IN_BYTES("rss"), .help = "resident pages, shared ones in full",
        .prometheus_help = "Resident memory; a shared page counts in each process.",
        IN_SMAPS("Rss", rss), .status_key = "VmRSS", .in_light_samples = true,
        .gate = MR_GATE_MEAN_AND_PEAK},
    [MR_PSS] = {
        IN_BYTES("pss"), .help = "resident pages, shared ones divided among their users",
        .prometheus_help = "Resident memory, with shared pages divided among their users.",
        IN_SMAPS("Pss", pss), .relation = MR_FOLLOWS_RSS},
    [MR_USS] = {
        IN_BYTES("uss"), .help = "resident pages that no other process maps",
        .prometheus_help = "Resident memory that no other process maps.",
        IN_SMAPS(NULL, uss), .relation = MR_FOLLOWS_RSS},
    [MR_SWAP] = {
        IN_BYTES("swap"), .help = "pages in swap",
        .prometheus_help = "Swapped memory.",
        IN_SMAPS("Swap", swap), .status_key = "VmSwap", .in_light_samples = true},
    [MR_ANON_SWAP] = {
        IN_BYTES("anon_swap"),
        .help = "the process's share of anonymous pages, resident or in swap",
        .prometheus_help = "Anonymous memory, resident or swapped, with shared pages divided.",
        .relation = MR_FOLLOWS_RSS, .gate = MR_GATE_FIRST},
    [MR_HUGETLB] = {
        IN_BYTES("hugetlb"), .help = "hugetlbfs pages, which RSS leaves out",
        .prometheus_help = "Pages of hugetlbfs, which RSS leaves out.",
        IN_SMAPS(NULL, hugetlb), .status_key = "HugetlbPages", .hidden_if_zero = true,
        .relation = MR_OUTSIDE_RSS, .gate = MR_GATE_MEAN},
    [MR_HUGE_PAGES] = {
        IN_BYTES("huge_pages"), .help = "the part of RSS in transparent huge pages",
        IN_SMAPS(NULL, huge_pages), .hidden_if_zero = true, .relation = MR_PART_OF_RSS},
    [MR_LAZY_FREE] = {
        IN_BYTES("lazy_free"), .help = "the part of RSS that MADV_FREE has given up",
        IN_SMAPS("LazyFree", lazy_free), .hidden_if_zero = true, .relation = MR_PART_OF_RSS},
    [MR_UNMAPPED_SHMEM] = {
        IN_BYTES("unmapped_shmem"),
        .help = "pages of open tmpfs and memfd files that are not in RSS",
        .hidden_if_zero = true, .sum = MR_SUM_BY_FILE, .relation = MR_OUTSIDE_RSS,
        .gate = MR_GATE_MEAN},
    [MR_LOCKED] = {
        IN_BYTES("locked"), .help = "mappings that mlock keeps in RAM, touched or not",
        .status_key = "VmLck", .hidden_if_zero = true},
    [MR_IMAGE_MAPPED] = {
        IN_BYTES("image_mapped"),
        .help = "the part of RSS that is mapped from a checkpoint image",
        .hidden_if_zero = true, .relation = MR_PART_OF_RSS},
    [MR_IMAGE_CACHED] = {
        IN_BYTES("image_cached"),
        .help = "pages of a mapped checkpoint image that are in RAM and not in RSS",
        .hidden_if_zero = true, .sum = MR_SUM_BY_FILE, .relation = MR_OUTSIDE_RSS,
        .gate = MR_GATE_MEAN},
};
/* clang-format on */

void mr_metrics_clear(uint64_t metrics[MR_METRIC_COUNT])
{
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        metrics[i] = MR_ABSENT;
}

void mr_metrics_fill(uint64_t metrics[MR_METRIC_COUNT], const uint64_t from[MR_METRIC_COUNT])
{
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        if (metrics[i] == MR_ABSENT)
            metrics[i] = from[i];
}

void mr_metrics_add(uint64_t sum[MR_METRIC_COUNT], const uint64_t process[MR_METRIC_COUNT],
                    bool walked)
{
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        if (mr_metrics[i].sum == MR_SUM_BY_FILE)
            sum[i] = MR_ABSENT;
        else if (walked || mr_metrics[i].status_key)
            sum[i] = mr_bytes_add(sum[i], process[i]);
    }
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
