#include "daemon/target.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"
#include "daemon/log.h"
#include "proc/command.h"
#include "proc/process.h"

/* A run begins without the command line if reading that takes longer than this. */
#define COMMAND_TIMEOUT MR_SECOND

struct daemon_target {
    struct daemon_target_config config;
    struct daemon_shared *shared;
    struct daemon_meter *meter;
    int logged_failure;
    uint64_t oom_kills;
    int64_t killed_at;

    /* The processes of the run that is about to begin. */
    struct {
        pid_t *items;
        size_t count, capacity;
    } pending;
    struct mr_cgroup *cgroup;         /* theirs, or NULL */
    struct mr_worker *command_reader; /* the first one's command line can block */
    int64_t command_deadline;

    /* The run under way. */
    struct mr_target first;
    struct mr_watch *watch;
    struct daemon_archive *archive;
    struct daemon_archive_run *recording; /* NULL if there is none */
};

int daemon_start_job(struct mr_worker **worker, struct mr_job job,
                     const struct daemon_shared *shared, void *tag)
{
    int result = mr_worker_new(worker, job);

    if (result == 0)
        result = mr_worker_add_to_epoll(*worker, shared->epoll_fd, tag);
    if (result < 0)
        mr_worker_freep(worker);
    else
        mr_worker_start(*worker);
    return result;
}

int daemon_target_new(struct daemon_target **target, const struct daemon_target_config *config,
                      const struct mr_cgroup_name *container, struct daemon_shared *shared)
{
    MR_CLEANUP(daemon_target_freep) struct daemon_target *made = malloc(sizeof(*made));

    if (!made)
        return -ENOMEM;
    *made = (struct daemon_target){.config = *config, .shared = shared};

    int result = daemon_meter_new(&made->meter, shared->meters, config->name, container);
    if (result < 0)
        return result;
    *target = made;
    made = NULL;
    return 0;
}

const char *daemon_target_name(const struct daemon_target *target)
{
    return target->config.name;
}

bool daemon_target_is_running(const struct daemon_target *target)
{
    return target->watch || target->command_reader;
}

int64_t daemon_target_killed_at(const struct daemon_target *target)
{
    return target->killed_at;
}

/* Every scan meets the same failure again, so it is counted each time and logged once. */
static void report_failure(struct daemon_target *target, int failure, const char *message)
{
    if (failure == -ESRCH)
        return;
    daemon_meter_count(target->meter, DAEMON_ERROR_WATCH, 1);
    if (failure != target->logged_failure)
        daemon_log(DAEMON_LOG_ERROR, "%s: %s", target->config.name, message);
    target->logged_failure = failure;
}

static void report_errno(struct daemon_target *target, int failure)
{
    struct mr_error error;

    mr_error_set_errno(&error, failure, "cannot watch it");
    report_failure(target, failure, error.message);
}

static int handle_event(void *context, const struct mr_event *event)
{
    struct daemon_target *target = context;
    const struct mr_sink meter = daemon_meter_sink(target->meter);

    if (event->kind == MR_EVENT_WARNING)
        daemon_log(DAEMON_LOG_WARNING, "%s: %s", target->config.name, event->warning->message);
    if (event->kind == MR_EVENT_START)
        target->oom_kills = MR_ABSENT;
    if (event->kind == MR_EVENT_CGROUP && mr_cgroup_new_kills(&target->oom_kills, event->cgroup)) {
        daemon_log(DAEMON_LOG_WARNING, "%s: the OOM killer has ended a process of its cgroup",
                   target->config.name);
        target->killed_at = mr_clock_now();
    }
    if (target->recording) {
        const struct mr_sink recording = daemon_archive_run_sink(target->recording);

        (void)recording.take(recording.context, event);
    }
    return meter.take(meter.context, event);
}

static void count_write_errors(struct daemon_target *target)
{
    const uint64_t errors =
        target->recording ? daemon_archive_run_take_errors(target->recording) : 0;

    if (errors)
        daemon_meter_count(target->meter, DAEMON_ERROR_WRITE, errors);
}

static void end_run(struct daemon_target *target)
{
    mr_worker_freep(&target->command_reader);
    if (!target->watch)
        return;

    const int failure = mr_watch_failure(target->watch);
    const struct mr_end end = {
        .outcome = failure ? MR_OUTCOME_ERROR : MR_OUTCOME_OK,
        .exit_code = -1,
    };

    if (failure)
        report_errno(target, failure);
    mr_watch_end(target->watch, end);
    mr_watch_freep(&target->watch);
    count_write_errors(target);
    daemon_archive_run_freep(&target->recording);
}

void daemon_target_freep(struct daemon_target **target)
{
    if (!*target)
        return;
    end_run(*target);
    daemon_meter_freep(&(*target)->meter);
    mr_target_free(&(*target)->first);
    free((*target)->pending.items);
    free((*target)->cgroup);
    mr_freep(target);
}

static struct daemon_archive *wanted_archive(const struct daemon_target *target)
{
    return target->config.record ? target->shared->archive : NULL;
}

static void begin_run(struct daemon_target *target, pid_t pid)
{
    const struct mr_watch_options options = {
        .pid = pid,
        .cgroup = target->cgroup,
        .follows_cgroup = target->config.match.kind == DAEMON_BY_CONTAINER,
        .sampling = target->config.settings.sampling,
        .actions = target->config.settings.actions,
        .group = &target->shared->group,
        .known_command = pid == target->first.pid ? target->first.command : NULL,
        .sink = {handle_event, target},
    };
    struct mr_error error;

    int result = mr_watch_new(&target->watch, &options, &error);
    if (result < 0) {
        report_failure(target, result, error.message);
        return;
    }
    target->archive = wanted_archive(target);
    result = mr_io_epoll_add(target->shared->epoll_fd, mr_watch_fd(target->watch), target);
    if (result == 0 && target->archive)
        result = daemon_archive_run_new(&target->recording, target->archive, target->config.name);
    if (result < 0) {
        mr_watch_freep(&target->watch);
        report_errno(target, result);
        return;
    }
    (void)mr_watch_start(target->watch);
    target->logged_failure = 0;
    daemon_log(DAEMON_LOG_INFO, "%s: watching process %d", target->config.name, pid);
}

static void add_to_run(struct daemon_target *target, pid_t pid)
{
    struct mr_error error;
    const int result = mr_watch_adopt(target->watch, pid, &error);

    if (result < 0)
        report_failure(target, result, error.message);
}

static void watch_pending(struct daemon_target *target)
{
    MR_FOR_EACH(pid, &target->pending) {
        if (target->watch)
            add_to_run(target, *pid);
        else
            begin_run(target, *pid);
    }
    if (target->watch)
        mr_watch_tick(target->watch);
}

static void add_pending(struct daemon_target *target, pid_t pid)
{
    pid_t *added = MR_PUSH(&target->pending);

    if (added)
        *added = pid;
    else
        report_errno(target, -ENOMEM);
}

/* The next run gets every member: a new search would lose an orphan that does not match. */
static void carry_over_members(struct daemon_target *target)
{
    pid_t pid;

    for (size_t i = 0; (pid = mr_watch_member(target->watch, i)); i++) {
        add_pending(target, pid);
        if (pid == target->first.pid && target->pending.count == i + 1) {
            target->pending.items[i] = target->pending.items[0];
            target->pending.items[0] = pid;
        }
    }
}

void daemon_target_configure(struct daemon_target *target,
                             const struct daemon_target_config *config)
{
    const bool same_settings = daemon_target_config_equal(&target->config, config);
    const bool same_processes =
        daemon_match_equal(&target->config.match, &config->match) &&
        target->config.settings.sampling.children == config->settings.sampling.children;

    target->config = *config;
    if (same_settings && (!target->watch || target->archive == wanted_archive(target)))
        return;
    target->pending.count = 0;
    if (target->watch && same_processes)
        carry_over_members(target);
    end_run(target);
    watch_pending(target);
}

static void read_command(void *context)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    struct mr_target *first = context;

    if (mr_process_open(&process, first->pid, NULL) == 0)
        (void)mr_command_peek(&process, first);
}

static void free_command(void *context)
{
    mr_target_free(context);
    free(context);
}

static void start_command_reader(struct daemon_target *target, pid_t pid)
{
    struct mr_target *first = calloc(1, sizeof(*first));

    if (first)
        first->pid = pid;

    const int result = daemon_start_job(&target->command_reader,
                                        (struct mr_job){read_command, free_command, first},
                                        target->shared, target);
    if (result < 0)
        report_errno(target, result);
    target->command_deadline = mr_clock_now() + COMMAND_TIMEOUT;
}

static void collect_command(struct daemon_target *target)
{
    const bool done = mr_worker_collect(target->command_reader);
    struct mr_target *read = mr_worker_context(target->command_reader);

    if (!done && mr_clock_now() < target->command_deadline)
        return;
    mr_target_free(&target->first);
    target->first = done ? *read : (struct mr_target){0};
    if (done)
        read->command = NULL;
    mr_worker_freep(&target->command_reader);
    watch_pending(target);
}

void daemon_target_tick(struct daemon_target *target)
{
    if (target->command_reader)
        collect_command(target);
    else if (target->watch)
        mr_watch_tick(target->watch);
    if (!target->watch)
        return;

    count_write_errors(target);
    if (mr_watch_is_empty(target->watch))
        daemon_log(DAEMON_LOG_INFO, "%s: its last process has exited", target->config.name);
    if (mr_watch_is_empty(target->watch) || mr_watch_failure(target->watch))
        end_run(target);
}

void daemon_target_offer(struct daemon_target *target, const struct daemon_found *found)
{
    if (found->problem)
        daemon_log(DAEMON_LOG_WARNING, "%s: %s", target->config.name, found->problem);
    if (found->failing)
        daemon_meter_count(target->meter, DAEMON_ERROR_WATCH, 1);
    if (target->command_reader)
        return;
    if (target->watch) {
        MR_FOR_EACH(pid, found)
            add_to_run(target, *pid);
        return;
    }
    target->pending.count = 0;
    mr_freep((void *)&target->cgroup);
    if (found->count > 0 && found->cgroup) {
        target->cgroup = malloc(sizeof(*target->cgroup));
        if (!target->cgroup) {
            report_errno(target, -ENOMEM);
            return;
        }
        *target->cgroup = *found->cgroup;
    }
    MR_FOR_EACH(pid, found)
        add_pending(target, *pid);
    if (target->pending.count > 0)
        start_command_reader(target, target->pending.items[0]);
}

static int64_t deadline_of(const struct daemon_target *target)
{
    if (target->command_reader)
        return target->command_deadline;
    return target->watch ? mr_watch_deadline(target->watch) : INT64_MAX;
}

int64_t daemon_target_tick_if_due(struct daemon_target *target, int64_t now)
{
    const int64_t deadline = deadline_of(target);

    if (now < deadline)
        return deadline;
    daemon_target_tick(target);
    return deadline_of(target);
}
