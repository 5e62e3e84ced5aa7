#include "run/run.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>

#include "run/ending.h"
#include "run/launch.h"

struct run {
    const struct mr_run_options *options;
    struct mr_signals signals;
    struct mr_launch launch;
    struct mr_watch *watch;
    struct mr_ending ending;
    int64_t expiry;   /* of the duration; INT64_MAX if there is none, or it has come */
    bool interrupted; /* an attached run is to end */
    bool cut_short; /* we ended the command for the duration's sake, so its status is no failure */
};

static void free_run(struct run *run)
{
    mr_watch_freep(&run->watch);
    mr_launch_close(&run->launch);
    mr_signals_close(&run->signals);
}

/* Each member takes a few descriptors. The command has been forked by now, and keeps its limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int set_up(struct run *run, struct mr_error *error)
{
    const struct mr_run_options *options = run->options;

    int result = mr_signals_open(&run->signals);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot take over signals");
    if (options->command) {
        struct mr_launch_options launch = {
            .command = options->command,
            .stdout_to_stderr = options->stdout_to_stderr,
            .adopt = options->sampling.children,
            .signals = &run->signals,
        };
        result = mr_launch_prepare(&run->launch, &launch, error);
        if (result < 0)
            return result;
    }
    raise_descriptor_limit();

    struct mr_watch_options watch = {
        .pid = options->command ? run->launch.pid : options->pid,
        .command = options->command,
        .sampling = options->sampling,
        .sink = options->sink,
        .on_interval = options->on_interval,
        .context = options->context,
    };
    return mr_watch_new(&run->watch, &watch, error);
}

static void reap_children(struct run *run)
{
    pid_t pid;

    while ((pid = mr_launch_find_exited()) > 0) {
        mr_watch_tick(run->watch); /* it reads the zombie's peak */
        mr_launch_reap(&run->launch, pid);
    }
}

static void take_signals(struct run *run)
{
    bool from_terminal = false;
    int number;

    while ((number = mr_signals_next(&run->signals, &from_terminal)) > 0) {
        if (!run->options->command)
            run->interrupted |= number != SIGCHLD;
        else if (number == SIGCHLD)
            reap_children(run);
        else
            mr_ending_request(&run->ending, run->watch, number, from_terminal);
    }
}

static void expire(struct run *run)
{
    run->expiry = INT64_MAX;
    mr_watch_stop(run->watch);
    if (!run->options->command) {
        run->interrupted = true;
    } else if (run->ending.step == MR_ENDING_NONE) {
        reap_children(run);
        run->cut_short = !run->launch.reaped;
        mr_ending_request(&run->ending, run->watch, SIGTERM, false);
    }
}

static bool is_over(const struct run *run)
{
    if (!run->options->command)
        return run->interrupted || mr_watch_is_empty(run->watch) || mr_watch_failure(run->watch);
    if (run->ending.step == MR_ENDING_GIVEN_UP)
        return true;
    if (!run->launch.reaped || !mr_watch_is_empty(run->watch))
        return false;

    /* A daemon can fork and exit faster than we look, but a subreaper is never without its heir. */
    return !run->options->sampling.children || run->launch.had_children ||
           mr_launch_find_exited() == -ECHILD;
}

/* True if a signal has come. */
static bool wait_for_work(const struct run *run)
{
    struct pollfd fds[] = {
        {.fd = run->signals.fd, .events = POLLIN},
        {.fd = mr_watch_fd(run->watch), .events = POLLIN},
    };
    int64_t deadline = mr_watch_deadline(run->watch);
    int64_t left = MR_MIN(deadline, run->expiry) - mr_clock_now();
    struct timespec timeout = {0};

    if (left > 0)
        timeout = (struct timespec){left / MR_SECOND, left % MR_SECOND};
    return ppoll(fds, MR_COUNT_OF(fds), &timeout, NULL) > 0 && fds[0].revents;
}

static void follow(struct run *run)
{
    mr_watch_tick(run->watch);
    while (!is_over(run)) {
        if (wait_for_work(run))
            take_signals(run);
        if (mr_clock_now() >= run->expiry)
            expire(run);
        mr_watch_tick(run->watch);
        mr_ending_tick(&run->ending, run->watch);
    }
}

static enum mr_outcome outcome_of(const struct run *run, int status)
{
    if (status != 0)
        return MR_OUTCOME_COMMAND_FAILED;
    if (mr_watch_failure(run->watch) || run->ending.step == MR_ENDING_GIVEN_UP)
        return MR_OUTCOME_ERROR;
    return MR_OUTCOME_OK;
}

int mr_run(const struct mr_run_options *options, struct mr_run_result *result,
           struct mr_error *error)
{
    MR_CLEANUP(free_run)
    struct run run = {
        .options = options,
        .signals.fd = -1,
        .launch = MR_LAUNCH_NONE,
        .expiry = INT64_MAX,
    };

    *result = (struct mr_run_result){0};
    int failure = set_up(&run, error);
    if (failure < 0)
        return failure;
    failure = mr_watch_start(run.watch);
    if (failure < 0)
        return mr_error_set_errno(error, failure, "cannot start the recording");
    result->started = true;

    int64_t now = mr_clock_now();
    if (options->duration > 0 && options->duration < INT64_MAX - now)
        run.expiry = now + options->duration;
    if (options->command)
        failure = mr_launch_release(&run.launch, options->command[0], error);
    if (failure == 0)
        follow(&run);
    mr_watch_stop(run.watch);

    result->status = run.cut_short ? 0 : mr_launch_status(&run.launch);
    mr_watch_end(run.watch, (struct mr_end){
                                .outcome = outcome_of(&run, result->status),
                                .exit_code = run.launch.exit_code,
                                .signal = run.launch.signal,
                            });
    if (failure < 0)
        return failure;
    if (mr_watch_failure(run.watch))
        return mr_error_set_errno(error, mr_watch_failure(run.watch), "the recording failed");
    if (run.ending.step == MR_ENDING_GIVEN_UP)
        return mr_error_set(error, -EBUSY,
                            "some of the command's processes outlived SIGKILL, and still run: they "
                            "belong to another user, or are stuck in the kernel");
    return 0;
}
