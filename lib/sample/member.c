#include "sample/member.h"

#include <errno.h>

#include "base/units.h"

int mr_member_open(struct mr_member **member, pid_t pid, struct mr_error *error)
{
    MR_CLEANUP(mr_member_releasep) struct mr_member *opened = malloc(sizeof(*opened));
    if (!opened)
        return mr_error_set_errno(error, -ENOMEM, "cannot follow process %d", pid);
    *opened = (struct mr_member){
        .process = MR_PROCESS_NONE, .held = true, .references = 1, .status_fd = -1};

    int result = mr_process_open(&opened->process, pid, error);
    if (result < 0)
        return result;
    result = mr_counters_read(&opened->process, &opened->status_fd, &opened->counters);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot read /proc/%d/status", pid);

    *member = opened;
    opened = NULL;
    return 0;
}

int mr_member_let_go(struct mr_member *member)
{
    const pid_t pid = member->process.pid;
    struct mr_stat stat;

    const int result = mr_stat_read(&member->process, &stat);
    if (result < 0)
        return result;
    mr_closep(&member->status_fd);
    mr_process_close(&member->process);
    member->process.pid = pid;
    member->start_ticks = stat.start_ticks;
    member->held = false;
    return 0;
}

int mr_member_handle(const struct mr_member *member, struct mr_process *spare,
                     const struct mr_process **process)
{
    struct mr_stat stat;

    *process = member->held ? &member->process : spare;
    if (member->held)
        return 0;

    int result = mr_process_open(spare, member->process.pid, NULL);
    if (result == 0)
        result = mr_stat_read(spare, &stat);
    /* -EINVAL: a thread has its number now. */
    return result == -EINVAL || (result == 0 && stat.start_ticks != member->start_ticks) ? -ESRCH
                                                                                         : result;
}

void mr_level_add(struct mr_level *sum, struct mr_level part)
{
    sum->rss += part.rss;
    sum->swap += part.swap;
    sum->hugetlb += part.hugetlb;
    sum->anonymous += part.anonymous;
    sum->mapped = MR_MAX(sum->mapped, part.mapped);
}

struct mr_level mr_member_level(const struct mr_member *member)
{
    const struct mr_counters *counters = &member->counters;
    const uint64_t anonymous =
        mr_bytes_or_zero(counters->rss_anon) + mr_bytes_or_zero(counters->swap);

    return (struct mr_level){
        .rss = mr_rss_correct(&member->correction, counters),
        .swap = mr_bytes_or_zero(counters->swap),
        .hugetlb = mr_bytes_or_zero(counters->hugetlb),
        .mapped = mr_bytes_or_zero(mr_bytes_add(counters->rss_file, counters->rss_shmem)),
        .anonymous = anonymous - MR_MIN(member->inherited, anonymous),
    };
}

void mr_member_releasep(struct mr_member **member)
{
    struct mr_member *released = *member;

    *member = NULL;
    if (!released || --released->references > 0)
        return;
    mr_live_classifier_free(&released->walked.classifier);
    mr_gauges_free(&released->walked.result.gauges);
    mr_regions_free(&released->walked.regions);
    mr_shmem_free(&released->walked.shmem);
    mr_closep(&released->status_fd);
    mr_process_close(&released->process);
    free(released);
}
