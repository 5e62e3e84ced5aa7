/* Light samples: the kernel totals of each member, as join, light, peak and leave events. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "sample/restore.h"
#include "sample/source.h"

/* A process that has not run changes only if its pages are reclaimed, so it is read less often. */
#define IDLE_SAMPLES_A_READING 5

struct light {
    uint64_t highest;     /* the highest peak of any member */
    uint64_t exit_floor;  /* an ru_maxrss up to this may be inherited from us; 0 if attached */
    int64_t rested_at;    /* the time of the last sample that was not sent: see is_at_rest() */
    uint64_t generation;  /* the tree's, at the last sample */
    bool is_tree_updated; /* for the sample that is due */
    struct {
        struct mr_reading *items;
        size_t count, capacity;
    } changed;
};

/* The high-water marks that processes reached before the run are not the run's peaks. */
static void save_old_high_water(struct mr_tree *tree)
{
    MR_FOR_EACH(member, &tree->members)
        if (!(*member)->announced)
            (*member)->old_high_water = (*member)->status.high_water;
}

static int open_light(struct mr_sampler *sampler, struct mr_error *error)
{
    struct mr_tree *tree = &sampler->scheduler->tree;
    struct light *light = calloc(1, sizeof(*light));
    struct mr_status own;

    (void)error;
    if (!light)
        return -ENOMEM;
    sampler->state = light;
    tree->has_new_root = false;
    if (!sampler->scheduler->command)
        save_old_high_water(tree);
    /* ru_maxrss survives exec, so the command starts with what it held as a copy of us. */
    else if (mr_status_peek(tree->self, &own) == 0)
        light->exit_floor = own.rss;

    /* It may have exited, or have executed a waiter, by the time that we first read its name. */
    if (sampler->scheduler->command &&
        mr_is_criu_name(mr_text_base_name(sampler->scheduler->command))) {
        mr_tree_find(tree, sampler->scheduler->root)->role = MR_ROLE_CRIU;
        tree->restore.is_under_way = true;
    }
    return 0;
}

static void close_light(void *state)
{
    struct light *light = state;

    free(light->changed.items);
    free(light);
}

static void send_join(struct mr_member *member, struct mr_stream *stream)
{
    struct mr_join join = {member->slot, member->process.pid, member->status.name};

    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_JOIN, .join = join});
    member->announced = true;
}

static void raise_peak(struct light *light, struct mr_member *member, uint64_t rss)
{
    member->peak = MR_MAX(member->peak, rss);
    light->highest = MR_MAX(light->highest, rss);
}

static void send_peak(struct light *light, struct mr_member *member, uint64_t rss,
                      struct mr_stream *stream)
{
    if (rss <= member->peak)
        return;
    if (!member->announced)
        send_join(member, stream);
    raise_peak(light, member, rss);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_PEAK, .peak = {member->slot, rss}});
}

/*
 * A forked child starts with its parent's anonymous pages, and loses them at an exec. The parent
 * may have freed its own since, or exited, so only high-water marks limit them: its present
 * parent's, and the `highest` in the tree.
 */
static void update_inherited(struct mr_member *member, const struct mr_process *process,
                             bool may_be_new_program, uint64_t highest)
{
    const struct mr_status *own = &member->status;
    struct mr_status parent;
    struct mr_stat stat;

    if ((!member->counted || may_be_new_program) && !mr_is_forked_without_exec(process, &stat))
        member->inherited = 0;
    else if (!member->counted)
        member->inherited = mr_status_peek(own->ppid, &parent) == 0
                                ? MR_MAX(mr_bytes_add(parent.high_water, parent.swap), highest)
                                : MR_ABSENT;
    member->inherited = MR_MIN(member->inherited, mr_bytes_add(own->rss_anon, own->swap));
}

/* A member that cannot be read, as while it exits, stays as it was. */
static void read_member(struct light *light, struct mr_member *member, struct mr_stream *stream)
{
    MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
    MR_CLEANUP(mr_closep) int spare_fd = -1;
    const struct mr_process *process;
    struct mr_status now;

    const int result = mr_member_handle(member, &spare, &process);
    member->exited = result == -ESRCH;
    if (result < 0)
        return;
    member->may_borrow = member->may_borrow && mr_borrows_space(process);
    if (member->excluded || member->may_borrow || member->role == MR_ROLE_CRIU_FORK ||
        mr_status_reread(process, member->held ? &member->status_fd : &spare_fd, &now) < 0)
        return;

    const bool renamed = strcmp(now.name, member->status.name) != 0;
    /* A child that executes its parent's program keeps the name. */
    const bool may_be_new_program =
        member->inherited > 0 && (renamed || now.size != member->status.size);
    const uint64_t rss = mr_rss_correct(&member->correction, &now);

    member->has_changed = !member->counted || rss != member->rss || now.swap != member->status.swap;
    if (member->has_changed)
        light->changed.items[light->changed.count++] =
            (struct mr_reading){member->slot, rss, now.swap};
    member->status = now;
    member->rss = rss;
    update_inherited(member, process, may_be_new_program, light->highest);
    if (!member->announced || renamed)
        send_join(member, stream);
    member->counted = true;

    raise_peak(light, member, rss);
    if (now.high_water != MR_ABSENT && now.high_water != member->old_high_water)
        send_peak(light, member, now.high_water, stream);
}

static void send_changed(const struct light *light, struct mr_stream *stream)
{
    const struct mr_light changed = {light->changed.items, light->changed.count};

    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = changed});
}

static bool may_skip(const struct mr_scheduler *scheduler, const struct mr_member *member)
{
    const bool expects_reclaim =
        member->has_changed || scheduler->shares_walks || scheduler->pace.is_near_limit;

    /* A gap or a new correction changes the RSS that is to be sent. */
    return member->idle_samples % IDLE_SAMPLES_A_READING != 0 && !expects_reclaim &&
           member->counted && member->rss == mr_rss_correct(&member->correction, &member->status);
}

/* Returns whether any member counts. No event is sent if none does. */
static bool read_members(struct light *light, struct mr_scheduler *scheduler, bool reads_all)
{
    bool any = false;

    light->changed.count = 0;
    scheduler->level = (struct mr_level){0};
    MR_FOR_EACH(item, &scheduler->tree.members) {
        struct mr_member *member = *item;

        if (reads_all)
            member->idle_samples = 0;
        if (!may_skip(scheduler, member))
            read_member(light, member, &scheduler->stream);
        if (member->counted)
            mr_level_add(&scheduler->level, mr_member_level(member));
        any |= member->counted;
    }
    if (any)
        send_changed(light, &scheduler->stream);
    return any;
}

/* Opens a gap, by a sample in which nothing was measured. */
static void send_gap(struct light *light, struct mr_tree *tree, struct mr_stream *stream)
{
    light->rested_at = 0;

    /* The last sample made room for every member that counts. */
    light->changed.count = 0;
    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;

        if (!member->counted)
            continue;
        member->rss = MR_ABSENT;
        light->changed.items[light->changed.count++] =
            (struct mr_reading){member->slot, MR_ABSENT, MR_ABSENT};
    }
    if (light->changed.count > 0)
        send_changed(light, stream);
}

/* VmHWM is lost at the exit, but a child of ours leaves it in ru_maxrss. Returns 0 for others. */
static uint64_t peak_at_exit(const struct light *light, const struct mr_tree *tree,
                             const struct mr_member *member)
{
    siginfo_t info = {0};
    struct rusage usage = {0};
    struct mr_stat stat;

    /* Only the raw call gives the usage and leaves the zombie for its reaper. */
    if (!light->exit_floor || syscall(SYS_waitid, P_PID, member->process.pid, &info,
                                      WEXITED | WNOHANG | WNOWAIT, &usage) < 0)
        return 0;

    uint64_t peak = (uint64_t)usage.ru_maxrss * MR_KIB;
    if (peak <= light->exit_floor)
        return 0;
    if (mr_stat_read(&member->process, &stat) == 0 && stat.child_minor_faults == 0)
        return peak;

    /* The peak may be that of a child it waited for, so it counts only if none came near it. */
    const bool is_highest = peak > light->highest + light->highest / 100;

    return is_highest && tree->reach != MR_REACH_ROOT ? peak : 0;
}

/* Call it before a member that has exited is reaped, as it reads the zombie. */
static void send_leave(struct light *light, const struct mr_tree *tree, struct mr_member *member,
                       struct mr_stream *stream)
{
    if (member->excluded || member->role == MR_ROLE_CRIU_FORK)
        return;
    if (!member->announced && member->held) {
        /* It never had a reading, and only its zombie knows what it was called in the end. */
        struct mr_status last = member->status;
        (void)mr_status_reread(&member->process, &member->status_fd, &last);
        memcpy(member->status.name, last.name, sizeof(last.name));
    }
    if (!member->may_borrow)
        send_peak(light, member, peak_at_exit(light, tree, member), stream);
    if (member->announced)
        mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_LEAVE, .leave = member->slot});
}

/* Without walks nothing corrects the kernel totals. */
static void warn_of_inexact_totals(struct mr_scheduler *scheduler)
{
    uint64_t error = 0, rss = 0;

    MR_FOR_EACH(member, &scheduler->tree.members) {
        error += mr_kernel_thread_batches((*member)->status.threads);
        rss += (*member)->status.rss;
    }
    if (error > MR_MAX(MR_MIB, rss / 50))
        mr_stream_warn(
            &scheduler->stream, "approximate_counters",
            "this kernel's counters are approximate, and with so many threads rss may be "
            "too low by %s; any other %s corrects it from page walks",
            mr_units_size(error).text, scheduler->pace.in_group ? "detail" : "--detail");
}

static void send_warnings(struct mr_scheduler *scheduler)
{
    struct mr_stream *stream = &scheduler->stream;
    struct mr_tree *tree = &scheduler->tree;

    if (tree->failure)
        mr_stream_warn(stream, "incomplete_tree",
                       "some descendants could not be followed, and are not counted: %s%s",
                       strerror(-tree->failure),
                       tree->failure == -EMFILE ? "; raise the hard limit (ulimit -Hn)" : "");
    tree->failure = 0;
    if (tree->not_held > 0)
        mr_stream_warn(
            stream, "descriptor_limit",
            "the limit on open files is too low to hold %zu processes. All are measured, "
            "at a higher cost, but the later ones are not tracked, trimmed or paged out; "
            "raise the hard limit (ulimit -Hn)",
            tree->members.count);
    if (scheduler->sampling.detail == MR_DETAIL_LIGHT && !mr_kernel_totals_are_exact())
        warn_of_inexact_totals(scheduler);
    if (scheduler->pace.light_is_slowed)
        mr_stream_warn(stream, "cpu_budget",
                       "with %zu processes, the CPU budget slowed light samples to one every %s; "
                       "raise %s to see shorter changes",
                       tree->members.count, mr_units_duration(scheduler->pace.light_period).text,
                       scheduler->pace.in_group ? "cpu_budget" : "--cpu-budget");
}

/*
 * Most targets of a group are idle, and samples that read nothing would be most of their cost. Only
 * the last before the target runs is sent, late, since straight lines join the samples.
 */
static bool is_at_rest(struct light *light, struct mr_scheduler *scheduler)
{
    struct mr_tree *tree = &scheduler->tree;

    mr_tree_update(tree);
    light->is_tree_updated = true;
    MR_FOR_EACH(member, &tree->members) {
        if (!may_skip(scheduler, *member))
            return false;
    }
    if (!tree->is_idle)
        return false;
    light->rested_at = scheduler->stream.time;
    light->is_tree_updated = false;
    return true;
}

/* An interval begins with a light sample, unless the CPU budget allows fewer than one in each. */
static bool is_due(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct mr_pace *pace = &scheduler->pace;

    if (scheduler->intervals > 0 && pace->light_period <= pace->interval)
        return true;
    if (scheduler->stream.time < pace->next_light)
        return false;

    /* The targets of a group compete for the CPU budget, so one may have to skip its turn. */
    if (!pace->in_group || (mr_cpu_account_can_pay(&sampler->account) &&
                            (scheduler->intervals > 0 || !is_at_rest(sampler->state, scheduler))))
        return true;
    pace->next_light = MR_MIN(scheduler->stream.time + pace->light_period, pace->next_interval);
    return false;
}

/* criu counts until the program that it restores is there, and the program counts from then on. */
static void follow_restore(struct mr_scheduler *scheduler)
{
    struct mr_tree *tree = &scheduler->tree;

    mr_restore_update(tree);
    if (!tree->restore.program)
        return;
    MR_FOR_EACH(member, &tree->members)
        if ((*member)->role == MR_ROLE_CRIU && !(*member)->excluded)
            mr_scheduler_exclude(scheduler, *member);
}

static int take_light_sample(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct mr_tree *tree = &scheduler->tree;
    struct light *light = sampler->state;
    const int64_t cpu = scheduler->thread_cpu - scheduler->loop_cpu;
    const bool reads_all = scheduler->intervals > 0 || reason != MR_SAMPLE_REQUESTED;

    sampler->is_free |= !scheduler->pace.in_group || scheduler->intervals > 0;
    scheduler->loop_cpu = 0;
    if (!light->is_tree_updated)
        mr_tree_update(tree);
    if (light->rested_at > 0 && !tree->is_idle)
        mr_stream_send_late(&scheduler->stream, (struct mr_event){.kind = MR_EVENT_LIGHT},
                            light->rested_at);
    light->is_tree_updated = false;
    light->rested_at = 0;
    follow_restore(scheduler);
    if (tree->has_new_root)
        save_old_high_water(tree);
    tree->has_new_root = false;

    const bool has_room = MR_RESERVE(&light->changed, tree->members.count);

    if (has_room && read_members(light, scheduler, reads_all))
        mr_scheduler_notify(scheduler, MR_NOTICE_LIGHT, NULL);
    if (tree->not_held > 0)
        mr_scheduler_remove_exited(scheduler);
    if (light->generation != tree->generation)
        scheduler->pace.calm_since = scheduler->stream.time;
    light->generation = tree->generation;
    mr_pace_add_light(&scheduler->pace, scheduler->stream.time, scheduler->level.rss,
                      mr_clock_thread_cpu() - cpu, scheduler->budget->share);
    send_warnings(scheduler);
    return has_room ? 0 : -ENOMEM;
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct light *light = sampler->state;

    if (notice == MR_NOTICE_LEAVE)
        send_leave(light, &scheduler->tree, member, &scheduler->stream);
    else if (notice == MR_NOTICE_GAP)
        send_gap(light, &scheduler->tree, &scheduler->stream);
    else if (notice == MR_NOTICE_LAST_SAMPLE && light->highest == 0 &&
             scheduler->sampling.detail == MR_DETAIL_LIGHT)
        mr_scheduler_warn_too_short(scheduler);
}

const struct mr_source mr_source_light = {
    .name = "light samples",
    .follows_tree = true,
    .open = open_light,
    .tick = is_due,
    .prepare = take_light_sample,
    .notify = notify,
    .close = close_light,
};
