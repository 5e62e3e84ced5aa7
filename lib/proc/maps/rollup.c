#include "proc/maps/rollup.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/units.h"
#include "proc/fields.h"

struct rollup {
    uint64_t rss, pss, pss_anon, private_clean, private_dirty, swap, swap_pss, anonymous, lazy_free;
    uint64_t shared_hugetlb, private_hugetlb, anonymous_huge, shmem_huge, file_huge;
};

static const struct mr_field fields[] = {
    MR_FIELD("Rss", struct rollup, rss),
    MR_FIELD("Pss", struct rollup, pss),
    MR_FIELD("Pss_Anon", struct rollup, pss_anon),
    MR_FIELD("Private_Clean", struct rollup, private_clean),
    MR_FIELD("Private_Dirty", struct rollup, private_dirty),
    MR_FIELD("Anonymous", struct rollup, anonymous),
    MR_FIELD("Swap", struct rollup, swap),
    MR_FIELD("SwapPss", struct rollup, swap_pss),
    MR_FIELD("LazyFree", struct rollup, lazy_free),
    MR_FIELD("AnonHugePages", struct rollup, anonymous_huge),
    MR_FIELD("ShmemPmdMapped", struct rollup, shmem_huge),
    MR_FIELD("FilePmdMapped", struct rollup, file_huge),
    MR_FIELD("Shared_Hugetlb", struct rollup, shared_hugetlb),
    MR_FIELD("Private_Hugetlb", struct rollup, private_hugetlb),
};

int mr_rollup_parse(const char *text, struct mr_totals *totals)
{
    struct rollup rollup;
    memset(&rollup, 0xff, sizeof rollup);     /* MR_ABSENT throughout */
    rollup.shmem_huge = rollup.file_huge = 0; /* a kernel without the line has no such pages */
    mr_fields_parse(text, fields, MR_COUNT_OF(fields), &rollup);
    if (rollup.rss == MR_ABSENT)
        return -EBADMSG;

    *totals = (struct mr_totals){.anonymous = rollup.anonymous};
    uint64_t *metrics = totals->metrics;
    mr_metrics_clear(metrics);
    metrics[MR_RSS] = rollup.rss;
    metrics[MR_PSS] = rollup.pss;
    metrics[MR_USS] = mr_bytes_add(rollup.private_clean, rollup.private_dirty);
    metrics[MR_SWAP] = rollup.swap;
    metrics[MR_ANON_SWAP] = mr_bytes_add(rollup.pss_anon, rollup.swap_pss);
    metrics[MR_HUGETLB] = mr_bytes_add(rollup.shared_hugetlb, rollup.private_hugetlb);
    metrics[MR_HUGE_PAGES] =
        mr_bytes_add(rollup.anonymous_huge, rollup.shmem_huge + rollup.file_huge);
    metrics[MR_LAZY_FREE] = rollup.lazy_free;
    return 0;
}

int mr_rollup_read(const struct mr_process *process, struct mr_totals *totals)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "smaps_rollup", O_RDONLY);
    char text[4096];
    ssize_t length = fd < 0 ? fd : read(fd, text, sizeof text - 1);
    if (fd >= 0 && length < 0)
        length = -errno;
    if (length == 0 || length == -ESRCH)
        return mr_process_is_gone(process) ? -ESRCH : -EAGAIN;
    if (length < 0)
        return (int)length;
    text[length] = '\0';
    return mr_rollup_parse(text, totals);
}
