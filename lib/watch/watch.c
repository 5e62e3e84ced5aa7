#include "watch/watch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/array.h"
#include "base/io.h"
#include "base/units.h"
#include "sample/allocations/track_sampler.h"
#include "sample/light.h"
#include "watch/heavy_worker.h"
#include "watch/lookup.h"
#include "watch/scheduler.h"
#include "watch/watch_group.h"
#include "watch/watch_warnings.h"

#define WALK_TIMEOUT (2 * MR_SECOND)

/* If a light sample is this late, the recorder was stopped or starved, and that time is a gap. */
#define LATENESS_MAX MR_SECOND

/* In a larger tree an exit waits for the next light sample, or n exits would cost n squared. */
#define PROMPT_MEMBERS_MAX 32

/* The watches of a group wake together, at this many moments a beat, if their intervals allow. */
#define WAKES_A_BEAT 2

struct mr_watch {
    struct mr_watch_options options;
    struct mr_target target;
    struct mr_tree tree;
    struct mr_stream stream;
    struct mr_pace pace;
    struct mr_light_sampler light;
    struct mr_heavy_worker *heavy;          /* NULL for MR_DETAIL_LIGHT */
    struct mr_scheduler *scheduler;         /* NULL if there are no actions */
    struct mr_track_sampler *track_sampler; /* NULL if nothing is tracked */
    int epoll_fd;
    int failure;
    int64_t origin, cpu_origin;
    size_t phases;
    bool adopted; /* a root has been, since the last light sample */
    bool stopped;
};

static int set_up_scheduler(struct mr_watch *watch)
{
    const struct mr_scheduler_options options = {
        .actions = &watch->options.actions,
        .rules = watch->options.sampling.rules,
        .starting = watch->options.command || watch->options.group,
        .probed = watch->options.probed,
        .epoll_fd = watch->epoll_fd,
    };

    return mr_scheduler_new(&watch->scheduler, &options);
}

static int set_up_track_sampler(struct mr_watch *watch, struct mr_error *error)
{
    const struct mr_track_sampler_options options = {
        .root = watch->options.pid,
        .command = watch->options.command ? watch->options.command[0] : NULL,
        .inbox = watch->options.inbox,
        .required = watch->options.tracked,
        .children = watch->options.sampling.children,
        .interval = watch->options.sampling.interval,
        .epoll_fd = watch->epoll_fd,
        .tree = &watch->tree,
        .stream = &watch->stream,
    };

    return mr_track_sampler_new(&watch->track_sampler, &options, error);
}

static int set_up_heavy_worker(struct mr_watch *watch)
{
    const struct mr_heavy_worker_options options = {
        .sampling = watch->options.sampling,
        .root = watch->options.pid,
        .in_group = watch->options.group != NULL,
        .epoll_fd = watch->epoll_fd,
        .tree = &watch->tree,
        .pace = &watch->pace,
        .stream = &watch->stream,
    };

    return mr_heavy_worker_new(&watch->heavy, &options);
}

static int set_up(struct mr_watch *watch)
{
    watch->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (watch->epoll_fd < 0)
        return -errno;

    int result = mr_io_epoll_add(watch->epoll_fd, watch->tree.exit_fd, NULL);
    if (result == 0)
        result = set_up_scheduler(watch);
    return result < 0 ? result : set_up_heavy_worker(watch);
}

static enum mr_reach reach_of(const struct mr_watch_options *options)
{
    if (!options->sampling.children)
        return MR_REACH_ROOT;
    return options->command ? MR_REACH_ORPHANS : MR_REACH_DESCENDANTS;
}

static int open_tree(struct mr_watch *watch, struct mr_error *error)
{
    const struct mr_watch_options *options = &watch->options;

    if (!options->group)
        return mr_tree_open(&watch->tree, options->pid, reach_of(options), error);

    int result = mr_watch_group_join(options->group, &watch->pace);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot record process %d", options->pid);
    return mr_tree_open_among(&watch->tree, options->pid, reach_of(options),
                              &options->group->ancestry, error);
}

int mr_watch_new(struct mr_watch **watch, const struct mr_watch_options *options,
                 struct mr_error *error)
{
    MR_CLEANUP(mr_watch_freep) struct mr_watch *made = malloc(sizeof(*made));
    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot record process %d", options->pid);
    *made = (struct mr_watch){
        .options = *options,
        .stream.sink = options->sink,
        .tree.exit_fd = -1,
        .epoll_fd = -1,
        .cpu_origin = mr_clock_process_cpu(),
    };

    int result = open_tree(made, error);
    if (result < 0)
        return result;
    result = set_up(made);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot record process %d", options->pid);
    result = options->group ? 0 : set_up_track_sampler(made, error);
    if (result < 0)
        return result;

    if (options->command) {
        mr_light_begin_launched(&made->light, &made->tree);
    } else {
        mr_light_begin_attached(&made->tree);
        /* A process without its command line is still worth recording. */
        if (!options->group)
            (void)mr_lookup_command(&mr_tree_find(&made->tree, options->pid)->process,
                                    &made->target);
    }
    *watch = made;
    made = NULL;
    return 0;
}

void mr_watch_freep(struct mr_watch **watch)
{
    struct mr_watch *freed = *watch;

    *watch = NULL;
    if (!freed)
        return;
    if (freed->options.group)
        mr_watch_group_leave(freed->options.group, &freed->pace);
    /* The tree lets go of the members first: a walk that is stuck then has the last references. */
    mr_tree_free(&freed->tree);
    mr_heavy_worker_freep(&freed->heavy);
    mr_scheduler_freep(&freed->scheduler);
    mr_track_sampler_freep(&freed->track_sampler);
    mr_light_free(&freed->light);
    mr_stream_free(&freed->stream);
    mr_target_free(&freed->target);
    mr_closep(&freed->epoll_fd);
    free(freed);
}

int mr_watch_start(struct mr_watch *watch)
{
    const struct mr_watch_options *options = &watch->options;
    struct utsname system;
    struct mr_start start = {
        .pid = options->pid,
        .command = options->command ? options->command : watch->target.command,
        .launched = options->command != NULL,
        .detail = options->sampling.detail,
        .interval = options->sampling.interval / MR_MICROSECOND * MR_MICROSECOND,
        .unix_seconds = time(NULL),
        .page_size = (uint64_t)sysconf(_SC_PAGESIZE),
    };

    if (options->group)
        start.command = options->known_command;
    if (uname(&system) == 0)
        (void)snprintf(start.kernel, sizeof(start.kernel), "%s", system.release);
    mr_stream_send(&watch->stream, (struct mr_event){.kind = MR_EVENT_START, .start = &start});
    mr_pace_start(&watch->pace, &options->sampling, start.launched);
    watch->pace.share = options->group ? &options->group->share : NULL;
    watch->origin = mr_clock_now();
    return watch->stream.failure;
}

int mr_watch_fd(const struct mr_watch *watch)
{
    return watch->epoll_fd;
}

int64_t mr_watch_deadline(const struct mr_watch *watch)
{
    int64_t sample = mr_pace_deadline(&watch->pace);
    int64_t action = mr_scheduler_deadline(watch->scheduler);
    int64_t look = mr_track_sampler_deadline(watch->track_sampler);
    int64_t deadline = watch->origin + MR_MIN(sample, MR_MIN(action, look));

    if (!watch->options.group || watch->options.sampling.interval < MR_WATCH_GROUP_BEAT)
        return deadline;

    const int64_t grain = MR_WATCH_GROUP_BEAT / WAKES_A_BEAT;
    return action < sample ? deadline : (deadline + grain - 1) / grain * grain;
}

int mr_watch_adopt(struct mr_watch *watch, pid_t pid, struct mr_error *error)
{
    if (mr_tree_find(&watch->tree, pid))
        return 0;

    int result = mr_tree_adopt(&watch->tree, pid, error);
    if (result < 0)
        return result;
    watch->adopted = true;
    mr_scheduler_note_newcomer(watch->scheduler, mr_clock_now() - watch->origin);
    return 0;
}

pid_t mr_watch_member(const struct mr_watch *watch, size_t index)
{
    return index < watch->tree.members.count ? watch->tree.members.items[index]->process.pid : 0;
}

bool mr_watch_is_empty(const struct mr_watch *watch)
{
    return watch->tree.members.count == 0;
}

bool mr_watch_is_stopped(const struct mr_watch *watch)
{
    return watch->stopped;
}

bool mr_watch_has_new_child(const struct mr_watch *watch)
{
    return mr_tree_has_new_child(&watch->tree);
}

size_t mr_watch_phases(const struct mr_watch *watch)
{
    return watch->phases;
}

int mr_watch_failure(const struct mr_watch *watch)
{
    return watch->stream.failure ? watch->stream.failure : watch->failure;
}

static void note_result(struct mr_watch *watch, int result)
{
    if (result < 0 && !watch->failure)
        watch->failure = result;
}

/* True if there were any. */
static bool remove_exited(struct mr_watch *watch)
{
    struct mr_member *member;
    bool any = false;

    while ((member = mr_tree_find_exited(&watch->tree))) {
        mr_light_leave(&watch->light, &watch->tree, member, &watch->stream);
        mr_heavy_worker_note_exit(watch->heavy, member);
        mr_tree_remove(&watch->tree, member);
        any = true;
    }
    return any;
}

static void sample_light(struct mr_watch *watch, int64_t now)
{
    int64_t cpu = mr_clock_thread_cpu();

    mr_tree_discover_if_active(&watch->tree);
    if (watch->adopted)
        mr_light_begin_attached(&watch->tree);
    watch->adopted = false;

    const int sent = mr_light_sample(&watch->light, &watch->tree, &watch->stream);
    note_result(watch, sent);
    if (sent > 0)
        mr_heavy_worker_note_light(watch->heavy, now, watch->light.level);
    if (watch->tree.not_held > 0)
        remove_exited(watch);
    mr_pace_note_light(&watch->pace, now, watch->light.level.rss, mr_clock_thread_cpu() - cpu);
    mr_scheduler_note_rss(watch->scheduler, now, watch->light.level.rss);
    mr_watch_warn_of_light(&watch->stream, &watch->tree, &watch->pace);
}

/* Returns the time since the start, and stamps the next events with it unless the run is over. */
static int64_t advance_clock(struct mr_watch *watch)
{
    const int64_t now = mr_clock_now() - watch->origin;
    const int64_t lateness = now - MR_MAX(watch->pace.next_light, watch->stream.time);

    if (watch->stopped)
        return now;
    if (watch->pace.light_period > 0 && lateness > MR_MAX(LATENESS_MAX, watch->pace.light_period)) {
        mr_heavy_worker_close(watch->heavy, true);
        mr_light_send_gap(&watch->light, &watch->tree, &watch->stream);
        mr_watch_warn_of_gap(&watch->stream, now - watch->stream.time);
        watch->tree.generation++; /* so that no walk from before the gap is used again */
    }
    watch->stream.time = now;
    return now;
}

void mr_watch_tick(struct mr_watch *watch)
{
    int64_t now = advance_clock(watch);
    int64_t intervals = mr_pace_take_intervals(&watch->pace, now);

    /* While RSS moves, the area between two walks is right only if a light sample ends it too. */
    if (mr_pace_is_moving(&watch->pace, now) && mr_heavy_worker_is_done(watch->heavy) &&
        !mr_tree_find_exited(&watch->tree))
        sample_light(watch, now);
    mr_heavy_worker_collect(watch->heavy, 0);

    bool shrank = remove_exited(watch) && watch->tree.members.count <= PROMPT_MEMBERS_MAX;
    if (shrank || intervals > 0 || now >= watch->pace.next_light)
        sample_light(watch, now);
    note_result(watch, mr_scheduler_tick(watch->scheduler, &watch->tree, &watch->stream));
    note_result(watch, mr_track_sampler_tick(watch->track_sampler, intervals > 0));
    if (watch->stopped || mr_watch_is_empty(watch))
        return;

    note_result(watch, mr_heavy_worker_schedule(watch->heavy, now, intervals));
    if (intervals > 0 && watch->options.on_interval)
        watch->options.on_interval(watch->options.context);
}

void mr_watch_signal(struct mr_watch *watch, int signal)
{
    mr_tree_discover(&watch->tree);
    mr_tree_signal(&watch->tree, signal);
}

void mr_watch_refresh(struct mr_watch *watch)
{
    int64_t now = advance_clock(watch);
    int64_t deadline = watch->origin + now + WALK_TIMEOUT;

    /* A walk that is under way began too early to speak for this moment. */
    mr_heavy_worker_collect(watch->heavy, deadline);

    remove_exited(watch);
    sample_light(watch, now);
    note_result(watch, mr_heavy_worker_begin(watch->heavy, now, true));
    note_result(watch, mr_track_sampler_refresh(watch->track_sampler, deadline));
    mr_heavy_worker_finish(watch->heavy, deadline);
    mr_heavy_worker_note_phase(watch->heavy);
}

void mr_watch_tell(struct mr_watch *watch, struct mr_event event)
{
    bool muted = watch->stream.muted;

    watch->phases += event.kind == MR_EVENT_PHASE;
    if (event.kind == MR_EVENT_READY)
        mr_scheduler_note_ready(watch->scheduler, watch->stream.time);
    watch->stream.muted = false;
    mr_stream_send(&watch->stream, event);
    watch->stream.muted = muted;
}

void mr_watch_exclude(struct mr_watch *watch, pid_t pid)
{
    remove_exited(watch);
    mr_tree_discover(&watch->tree);

    struct mr_member *member = mr_tree_find(&watch->tree, pid);

    if (!member || pid == watch->options.pid)
        return;
    mr_light_leave(&watch->light, &watch->tree, member, &watch->stream);
    member->excluded = true;
    member->counted = false;
}

static void take_last_samples(struct mr_watch *watch, int64_t now)
{
    remove_exited(watch);
    sample_light(watch, now);
    if (watch->options.group) {
        mr_heavy_worker_collect(watch->heavy, 0);
        return;
    }
    note_result(watch, mr_heavy_worker_begin(watch->heavy, now, false));
    if (!mr_heavy_worker_finish(watch->heavy, watch->origin + now + WALK_TIMEOUT))
        return;
    if (watch->heavy ? !mr_heavy_worker_has_sent(watch->heavy) : watch->light.highest == 0)
        mr_stream_warn(&watch->stream, "too_short",
                       "the target exited after %s, before it could be measured in full",
                       mr_units_duration(now).text);
}

void mr_watch_stop(struct mr_watch *watch)
{
    if (watch->stopped)
        return;
    advance_clock(watch);
    watch->stopped = true;
    mr_heavy_worker_note_stop(watch->heavy);

    /* A command that could not be executed was never ticked, and is only a copy of us. */
    if (watch->pace.next_interval > 0)
        take_last_samples(watch, watch->stream.time);
    mr_heavy_worker_close(watch->heavy, false);
    note_result(watch, mr_track_sampler_stop(&watch->track_sampler));
    mr_scheduler_stop(watch->scheduler, &watch->tree, &watch->stream,
                      watch->options.group ? 0 : mr_clock_now() + WALK_TIMEOUT);
    watch->stream.muted = true;
}

void mr_watch_end(struct mr_watch *watch, struct mr_end end)
{
    mr_watch_stop(watch);
    end.cpu = watch->options.group ? watch->pace.spent : mr_clock_process_cpu() - watch->cpu_origin;
    end.cpu -= end.cpu % MR_MICROSECOND;
    mr_watch_tell(watch, (struct mr_event){.kind = MR_EVENT_END, .end = end});
}
