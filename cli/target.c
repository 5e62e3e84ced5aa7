/* The process or the cgroup that an option gives, and the watchdog for a command that reads it. */
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "base/worker.h"
#include "cli/cli.h"
#include "proc/cgroup/containers.h"
#include "watch/lookup.h"

/* This is longer than a slow disk takes to page a batch out. */
#define STALL_MAX (15 * MR_SECOND)

static int check_not_given(const struct cli_target *target, struct mr_error *error)
{
    if (target->pid || target->name)
        return mr_error_set(error, -EINVAL, "one process at a time: give --pid or --name, once");
    if (cli_target_is_cgroup(target))
        return mr_error_set(error, -EINVAL, "one target at a time: a cgroup was given already");
    return 0;
}

static int parse_pid(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct cli_target *target = field;
    uint64_t pid;

    if (check_not_given(target, error) < 0)
        return -EINVAL;
    if (mr_units_parse_count(value->text, &pid) < 0 || pid == 0 || pid > INT_MAX)
        return mr_error_set(error, -EINVAL,
                            "'%s' is not a process id; --name finds one by its command line",
                            value->text);
    target->pid = (pid_t)pid;
    return 0;
}

static int parse_name(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct cli_target *target = field;
    const int result = check_not_given(target, error);

    target->name = value->text;
    return result;
}

static int parse_group(const char **text, const struct cli_target *target,
                       const struct mr_value *value, struct mr_error *error)
{
    const int result = check_not_given(target, error);

    *text = value->text;
    return value->text[0] ? result : mr_error_set(error, -EINVAL, "it must not be empty");
}

static int parse_cgroup(void *field, const struct mr_value *value, struct mr_error *error)
{
    return parse_group(&((struct cli_target *)field)->cgroup_path, field, value, error);
}

static int parse_container(void *field, const struct mr_value *value, struct mr_error *error)
{
    return parse_group(&((struct cli_target *)field)->container, field, value, error);
}

const struct mr_value_kind cli_kind_cgroup = {
    .size = sizeof(struct cli_target), .parse = parse_cgroup, .completion = MR_COMPLETE_FILE};
const struct mr_value_kind cli_kind_container = {.size = sizeof(struct cli_target),
                                                 .parse = parse_container};
const struct mr_value_kind cli_kind_pid = {
    .size = sizeof(struct cli_target), .parse = parse_pid, .completion = MR_COMPLETE_PID};
const struct mr_value_kind cli_kind_name = {
    .size = sizeof(struct cli_target), .parse = parse_name, .completion = MR_COMPLETE_PROCESS};

static int find_cgroup(struct cli_target *target, struct mr_error *error)
{
    struct mr_cgroup_sample sample;
    const int result = target->container
                           ? mr_container_find(&target->cgroup, target->container, error)
                           : mr_cgroup_find(&target->cgroup, target->cgroup_path, error);

    if (result == 0 && !target->container)
        mr_container_identify(&target->cgroup);
    return result ?: mr_cgroup_read(&target->cgroup, 0, &sample, error);
}

static int resolve_cgroup(struct cli_target *target)
{
    MR_CLEANUP(mr_pids_free) struct mr_pids pids = {0};
    struct mr_error error;
    int result = find_cgroup(target, &error);

    if (result == 0 && (result = mr_cgroup_members(&target->cgroup, &pids)) < 0)
        mr_cgroup_fail_members(&target->cgroup, result, &error);
    if (result < 0) {
        const bool is_misuse = result == -ENOTUNIQ || result == -EBADMSG || result == -EMEDIUMTYPE;
        const int status = is_misuse ? CLI_USAGE : CLI_FAILED;

        return target->container && !strchr(target->container, '\n')
                   ? cli_fail_lines(status, error.message)
                   : cli_fail(status, "%s", error.message);
    }
    MR_FOR_EACH(pid, &pids)
        if (*pid != getpid() && target->pid == 0)
            target->pid = *pid;
    return cli_protect_process(target->pid);
}

int cli_target_resolve(struct cli_request *request)
{
    struct cli_target *target = &request->target;
    struct mr_error error;

    if (!cli_target_given(request))
        return cli_usage(request->command, "which process? Give --pid N or --name REGEX");
    if (cli_target_is_cgroup(target))
        return resolve_cgroup(target);

    const int result = target->pid ? 0 : mr_lookup_name(target->name, &target->pid, &error);

    if (result == -ENOTUNIQ)
        return cli_fail_lines(CLI_USAGE, error.message);
    if (result < 0)
        return cli_fail(result == -EINVAL ? CLI_USAGE : CLI_FAILED, "%s", error.message);
    return cli_protect_process(target->pid);
}

/* A command that works on its main thread has no loop that could notice when that is stuck. */
static struct {
    _Atomic(pid_t) pid;
    int64_t sleep;
    struct mr_stall stall;
    atomic_bool on;
} watchdog;

static void *run_watchdog(void *unused)
{
    while (mr_stall_step(&watchdog.stall) - watchdog.sleep < STALL_MAX && watchdog.on)
        poll(NULL, 0, MR_STALL_STEP / MR_MILLISECOND);
    if (watchdog.on)
        _exit(cli_fail(CLI_FAILED,
                       "process %d is stuck: its memory map or one of its files gave no answer in "
                       "%s. Look for a file system that has stalled",
                       watchdog.pid, mr_units_duration(STALL_MAX).text));
    return unused;
}

void cli_watchdog_start(pid_t pid, int64_t sleep)
{
    pthread_t thread;

    watchdog.pid = pid;
    watchdog.sleep = sleep;
    watchdog.stall = mr_stall_of(pthread_self());
    watchdog.on = true;
    if (mr_thread_start(&thread, run_watchdog, NULL) == 0)
        pthread_detach(thread);
}

void cli_watchdog_follow(pid_t pid)
{
    watchdog.pid = pid;
}

void cli_watchdog_stop(void)
{
    watchdog.on = false;
}

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
    (void)signal;
    interrupted = 1;
}

const volatile sig_atomic_t *cli_watch_until_interrupted(pid_t pid, int64_t duration)
{
    if (cli_is_screen(STDERR_FILENO))
        cli_notice("watching process %d for %s; Ctrl-C ends that early", pid,
                   mr_units_duration(duration).text);
    sigaction(SIGINT,
              &(struct sigaction){.sa_handler = note_interrupt,
                                  .sa_flags = (int)(SA_RESETHAND | SA_RESTART)},
              NULL);
    return &interrupted;
}
