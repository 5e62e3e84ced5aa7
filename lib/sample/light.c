#include "sample/light.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/units.h"

void mr_light_begin_attached(struct mr_tree *tree)
{
    MR_FOR_EACH(member, &tree->members)
        if (!(*member)->announced)
            (*member)->old_mark = (*member)->counters.high_water;
}

void mr_light_begin_launched(struct mr_light_sampler *sampler, struct mr_tree *tree)
{
    struct mr_counters own;

    /* ru_maxrss survives exec, so the command starts with what it held as a copy of us. */
    if (mr_counters_peek(tree->self, &own) == 0)
        sampler->exit_floor = own.rss;
}

static void announce(struct mr_member *member, struct mr_stream *stream)
{
    struct mr_join join = {member->slot, member->process.pid, member->counters.name};

    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_JOIN, .join = join});
    member->announced = true;
}

static void raise_peak(struct mr_light_sampler *sampler, struct mr_member *member, uint64_t rss)
{
    member->peak = MR_MAX(member->peak, rss);
    sampler->highest = MR_MAX(sampler->highest, rss);
}

static void send_peak(struct mr_light_sampler *sampler, struct mr_member *member, uint64_t rss,
                      struct mr_stream *stream)
{
    if (rss <= member->peak)
        return;
    if (!member->announced)
        announce(member, stream);
    raise_peak(sampler, member, rss);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_PEAK, .peak = {member->slot, rss}});
}

static bool is_forked_without_exec(const struct mr_process *process, struct mr_stat *stat)
{
    return mr_stat_read(process, stat) == 0 && stat->flags & MR_TASK_FORKED_NO_EXEC;
}

/* Between vfork and exec a child shows its parent's memory, which must not count twice. */
static bool borrows_space(const struct mr_process *process)
{
    struct mr_stat stat;
    struct mr_counters own;
    struct mr_counters parent;

    if (!is_forked_without_exec(process, &stat))
        return false;
    int shared = mr_process_shares_space(process->pid, stat.ppid);
    if (shared >= 0)
        return shared;

    /* Without kcmp: a real fork leaves the pages of files behind, so its counters differ. */
    return mr_counters_peek(process->pid, &own) == 0 && mr_counters_peek(stat.ppid, &parent) == 0 &&
           own.size == parent.size && own.rss_file == parent.rss_file;
}

/*
 * A forked child starts with its parent's anonymous pages, and loses them at an exec. The parent
 * may have freed its own since, or exited, so only high-water marks limit them: its present
 * parent's, and the `highest` in the tree.
 */
static void update_inherited(struct mr_member *member, const struct mr_process *process,
                             bool renamed, uint64_t highest)
{
    const struct mr_counters *own = &member->counters;
    struct mr_counters parent;
    struct mr_stat stat;

    if ((!member->counted || renamed) && !is_forked_without_exec(process, &stat))
        member->inherited = 0;
    else if (!member->counted)
        member->inherited = mr_counters_peek(own->ppid, &parent) == 0
                                ? MR_MAX(mr_bytes_add(parent.high_water, parent.swap), highest)
                                : MR_ABSENT;
    member->inherited = MR_MIN(member->inherited, mr_bytes_add(own->rss_anon, own->swap));
}

/* A member that cannot be read, as while it exits, stays as it was. */
static void read_member(struct mr_light_sampler *sampler, struct mr_member *member,
                        struct mr_stream *stream)
{
    MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
    MR_CLEANUP(mr_closep) int spare_fd = -1;
    const struct mr_process *process;
    struct mr_counters now;

    const int result = mr_member_handle(member, &spare, &process);
    member->exited = result == -ESRCH;
    if (result < 0)
        return;
    member->may_borrow = member->may_borrow && borrows_space(process);
    if (member->excluded || member->may_borrow ||
        mr_counters_read(process, member->held ? &member->status_fd : &spare_fd, &now) < 0)
        return;

    const bool renamed = strcmp(now.name, member->counters.name) != 0;
    const uint64_t rss = mr_rss_correct(&member->correction, &now);

    if (!member->counted || rss != member->rss || now.swap != member->counters.swap)
        sampler->changed.items[sampler->changed.count++] =
            (struct mr_reading){member->slot, rss, now.swap};
    member->counters = now;
    member->rss = rss;
    update_inherited(member, process, renamed, sampler->highest);
    if (!member->announced || renamed)
        announce(member, stream);
    member->counted = true;

    raise_peak(sampler, member, rss);
    if (now.high_water != MR_ABSENT && now.high_water != member->old_mark)
        send_peak(sampler, member, now.high_water, stream);
}

static void send_changed(const struct mr_light_sampler *sampler, struct mr_stream *stream)
{
    const struct mr_light light = {sampler->changed.items, sampler->changed.count};

    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = light});
}

int mr_light_sample(struct mr_light_sampler *sampler, struct mr_tree *tree,
                    struct mr_stream *stream)
{
    bool any = false;

    sampler->changed.count = 0;
    sampler->level = (struct mr_level){0};
    if (tree->members.count && !MR_RESERVE(&sampler->changed, tree->members.count))
        return -ENOMEM;
    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;

        read_member(sampler, member, stream);
        if (member->counted)
            mr_level_add(&sampler->level, mr_member_level(member));
        any |= member->counted;
    }
    if (any)
        send_changed(sampler, stream);
    return any;
}

void mr_light_send_gap(struct mr_light_sampler *sampler, struct mr_tree *tree,
                       struct mr_stream *stream)
{
    /* The last sample made room for every member that counts. */
    sampler->changed.count = 0;
    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;

        if (!member->counted)
            continue;
        member->rss = MR_ABSENT;
        sampler->changed.items[sampler->changed.count++] =
            (struct mr_reading){member->slot, MR_ABSENT, MR_ABSENT};
    }
    if (sampler->changed.count > 0)
        send_changed(sampler, stream);
}

/* VmHWM goes with the address space, but our own children leave theirs in ru_maxrss. Else 0. */
static uint64_t peak_at_exit(const struct mr_light_sampler *sampler, const struct mr_tree *tree,
                             const struct mr_member *member)
{
    siginfo_t info = {0};
    struct rusage usage = {0};
    struct mr_stat stat;

    /* Only the raw call gives the usage and leaves the zombie for its reaper. */
    if (!sampler->exit_floor || syscall(SYS_waitid, P_PID, member->process.pid, &info,
                                        WEXITED | WNOHANG | WNOWAIT, &usage) < 0)
        return 0;

    uint64_t peak = (uint64_t)usage.ru_maxrss * MR_KIB;
    if (peak <= sampler->exit_floor)
        return 0;
    if (mr_stat_read(&member->process, &stat) == 0 && stat.child_minor_faults == 0)
        return peak;

    /* It may be the mark of a child that it waited for: news only if no member came near it. */
    bool news = peak > sampler->highest + sampler->highest / 100;
    return news && tree->reach != MR_REACH_ROOT ? peak : 0;
}

void mr_light_leave(struct mr_light_sampler *sampler, const struct mr_tree *tree,
                    struct mr_member *member, struct mr_stream *stream)
{
    if (member->excluded)
        return;
    if (!member->announced && member->held) {
        /* It never had a reading, and only its zombie knows what it was called in the end. */
        struct mr_counters last = member->counters;
        (void)mr_counters_read(&member->process, &member->status_fd, &last);
        memcpy(member->counters.name, last.name, sizeof(last.name));
    }
    if (!member->may_borrow)
        send_peak(sampler, member, peak_at_exit(sampler, tree, member), stream);
    if (member->announced)
        mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_LEAVE, .leave = member->slot});
}

void mr_light_free(struct mr_light_sampler *sampler)
{
    free(sampler->changed.items);
    *sampler = (struct mr_light_sampler){0};
}
