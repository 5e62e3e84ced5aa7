/* One process of a tree: its handle, its references and its size. */
#include "sample/tree.h"

#include <errno.h>

#include "base/containers.h"
#include "base/units.h"

int mr_member_open(struct mr_member **opened, pid_t pid, struct mr_error *error)
{
    struct mr_member *member = *opened = malloc(sizeof(*member));

    if (!member)
        return mr_error_set_errno(error, -ENOMEM, "cannot follow process %d", pid);
    *member =
        (struct mr_member){.held = true, .references = 1, .status_fd = -1, .walker = MR_WALKER_NEW};

    int result = mr_process_open(&member->process, pid, error);
    if (result < 0)
        return result;
    result = mr_status_reread(&member->process, &member->status_fd, &member->status);
    return result < 0 ? mr_error_set_errno(error, result, "cannot read /proc/%d/status", pid) : 0;
}

int mr_member_close_descriptors(struct mr_member *member)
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
    /* -EINVAL means that a thread has its id now. */
    return result == -EINVAL || (result == 0 && stat.start_ticks != member->start_ticks) ? -ESRCH
                                                                                         : result;
}

bool mr_is_forked_without_exec(const struct mr_process *process, struct mr_stat *stat)
{
    return mr_stat_read(process, stat) == 0 && stat->flags & MR_TASK_FORKED_NO_EXEC;
}

bool mr_borrows_space(const struct mr_process *process)
{
    struct mr_status own, parent;
    struct mr_stat stat;

    if (!mr_is_forked_without_exec(process, &stat))
        return false;

    const int shared = mr_process_shares_space(process->pid, stat.ppid);
    if (shared >= 0)
        return shared;

    /* There is no kcmp. A real fork does not copy the pages of files, so its totals differ. */
    return mr_status_peek(process->pid, &own) == 0 && mr_status_peek(stat.ppid, &parent) == 0 &&
           own.size == parent.size && own.rss_file == parent.rss_file;
}

void mr_level_add(struct mr_level *sum, struct mr_level part)
{
    sum->rss += part.rss;
    sum->swap += part.swap;
    sum->hugetlb += part.hugetlb;
    sum->anonymous += part.anonymous;
    sum->forked += part.forked;
    sum->mapped = MR_MAX(sum->mapped, part.mapped);
}

struct mr_level mr_member_level(const struct mr_member *member)
{
    const struct mr_status *status = &member->status;
    const uint64_t anonymous = mr_bytes_or_zero(status->rss_anon) + mr_bytes_or_zero(status->swap);

    return (struct mr_level){
        .rss = mr_rss_correct(&member->correction, status),
        .swap = mr_bytes_or_zero(status->swap),
        .hugetlb = mr_bytes_or_zero(status->hugetlb),
        .mapped = mr_bytes_or_zero(mr_bytes_add(status->rss_file, status->rss_shmem)),
        .anonymous = anonymous - MR_MIN(member->inherited, anonymous),
        .forked = member->inherited > 0,
    };
}

struct mr_member *mr_member_retain(struct mr_member *member)
{
    member->references++;
    return member;
}

void mr_member_releasep(struct mr_member **member)
{
    struct mr_member *released = *member;

    *member = NULL;
    if (!released || --released->references > 0)
        return;
    mr_walker_free(&released->walker);
    mr_counter_list_free(&released->walked.result.counters);
    mr_regions_free(&released->walked.regions);
    mr_shmem_free(&released->walked.shmem);
    mr_closep(&released->status_fd);
    mr_process_close(&released->process);
    free(released);
}

void mr_members_free(struct mr_members *members)
{
    MR_FOR_EACH(member, members)
        mr_member_releasep(member);
    free((void *)members->items);
    *members = (struct mr_members){0};
}
