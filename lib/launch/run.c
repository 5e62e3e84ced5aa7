#include "launch/run.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/socket.h"
#include "base/units.h"
#include "launch/final_gc.h"
#include "launch/launch.h"
#include "launch/marks.h"
#include "launch/restored.h"
#include "launch/self.h"
#include "track/inbox.h"

/* A launched tree is ended in steps: a signal that is passed on, then TERM, then KILL. */
enum termination_step {
    TERMINATION_NONE,
    TERMINATION_PASSED_ON,
    TERMINATION_TERM,
    TERMINATION_KILL,
    TERMINATION_GIVEN_UP, /* what is left is stuck in the kernel, or belongs to another user */
};

struct termination {
    enum termination_step step;
    int64_t since;
};

/* timeout(1) signals its child and then the whole group: that is one request, not two. */
#define SAME_REQUEST_TIME (200 * MR_MILLISECOND)

static void begin_step(struct termination *termination, struct mr_watch *watch,
                       enum termination_step step)
{
    *termination = (struct termination){step, mr_clock_now()};
    if (step == TERMINATION_TERM) {
        mr_watch_signal(watch, SIGTERM);
        mr_watch_signal(watch, SIGCONT); /* a stopped process cannot act on it */
    }
}

/* The first request begins the termination, and a later one takes the next step at once. */
static void request_termination(struct termination *termination, struct mr_watch *watch, int signal,
                                bool from_terminal)
{
    if (termination->step != TERMINATION_NONE) {
        if (termination->step < TERMINATION_KILL &&
            mr_clock_now() - termination->since > SAME_REQUEST_TIME)
            begin_step(termination, watch, termination->step + 1);
        return;
    }
    begin_step(termination, watch, signal == SIGTERM ? TERMINATION_TERM : TERMINATION_PASSED_ON);
    if (signal != SIGTERM && !from_terminal)
        mr_watch_signal(watch, signal);
}

/* Takes a step whose time has come. Call it after each tick of the watch. */
static void advance_termination(struct termination *termination, struct mr_watch *watch,
                                int64_t kill_after)
{
    const int64_t grace[] = {
        [TERMINATION_PASSED_ON] = 3 * MR_SECOND,
        [TERMINATION_TERM] = kill_after,
        [TERMINATION_KILL] = 5 * MR_SECOND,
    };

    if (termination->step == TERMINATION_NONE || termination->step == TERMINATION_GIVEN_UP)
        return;
    if (mr_clock_now() - termination->since >= grace[termination->step])
        begin_step(termination, watch, termination->step + 1);
    /* KILL is sent at every tick, as a child may be forked just before its parent is killed. */
    if (termination->step == TERMINATION_KILL)
        mr_watch_signal(watch, SIGKILL);
}

/* A target can leave us orphans faster than we reap them, and that must not stop the sampling. */
#define REAPS_AT_ONCE 64

struct run {
    const struct mr_run_options *options;
    struct mr_signals signals;
    struct mr_launch launch;
    struct mr_restored restored;
    struct mr_inbox inbox;
    struct mr_watch *watch;
    struct termination termination;
    struct mr_scenario scenario;
    int marks_fd;     /* or a negative errno */
    int64_t expiry;   /* of the duration; INT64_MAX if there is none, or it has come */
    bool unreaped;    /* a child may have exited */
    bool interrupted; /* an attached run is to end */
    bool cut_short;   /* we ended the command of our own accord, so its status is no failure */
};

static void free_run(struct run *run)
{
    mr_watch_freep(&run->watch);
    mr_inbox_close(&run->inbox);
    mr_socket_closep(&run->marks_fd);
    mr_launch_close(&run->launch);
    mr_supervisor_stop(&run->scenario.supervisor, &run->scenario.answer);
    mr_signals_close(&run->signals);
}

static int set_up(struct run *run, struct mr_error *error)
{
    const struct mr_run_options *options = run->options;

    int result = mr_signals_open(&run->signals);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot take over signals");
    result = mr_scenario_prepare(&run->scenario, &run->signals, error);
    if (result < 0)
        return result;
    if (options->command && options->tracking.mode != MR_TRACK_OFF)
        result = mr_inbox_open(&run->inbox);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot listen for tracked processes");
    if (options->command) {
        struct mr_launch_options launch = {
            .command = options->command,
            .environment = options->environment,
            .stdout_to_stderr = options->stdout_to_stderr,
            .adopt = options->sampling.children,
            .signals = &run->signals,
            .tracking = &options->tracking,
            .inbox = run->inbox.name,
        };
        result = mr_launch_prepare(&run->launch, &launch, error);
        if (result < 0)
            return result;
    }
    mr_startup_prepare_to_watch(); /* after the fork, so the command keeps its own limit */

    struct mr_watch_options watch = {
        .pid = options->command ? run->launch.pid : options->pid,
        .cgroup = options->cgroup,
        .follows_cgroup = options->cgroup != NULL,
        .command = options->command,
        .sampling = options->sampling,
        .actions = options->actions,
        .probed = options->scenario.ready != NULL,
        .tracked = options->tracking.mode != MR_TRACK_OFF,
        .inbox = run->inbox.fd >= 0 ? &run->inbox : NULL,
        .sink = options->sink,
        .on_interval = options->on_interval,
        .context = options->context,
    };
    run->marks_fd = mr_marks_listen(watch.pid);
    return mr_watch_new(&run->watch, &watch, error);
}

static void reap_children(struct run *run)
{
    for (int i = 0; i < REAPS_AT_ONCE; i++) {
        const pid_t pid = mr_launch_find_exited();

        run->unreaped = pid > 0;
        if (!run->unreaped)
            return;
        mr_watch_tick(run->watch); /* it reads the zombie's peak */
        mr_restored_reap(&run->restored, &run->launch, run->watch, pid);
    }
}

static void handle_signals(struct run *run)
{
    bool from_terminal = false;
    int number;

    while ((number = mr_signals_next(&run->signals, &from_terminal)) > 0) {
        if (number == SIGCHLD) {
            run->unreaped = run->options->command != NULL;
            return; /* it has the highest number, so the others came first */
        }
        if (run->options->command)
            request_termination(&run->termination, run->watch, number, from_terminal);
        else
            run->interrupted = true;
        mr_scenario_finish(&run->scenario, run->watch, MR_ENDING_SIGNAL);
    }
}

/* The duration or the scenario is over. The load goes first, so that it sees no server die. */
static void end_measurement(struct run *run)
{
    run->expiry = INT64_MAX;
    mr_watch_stop(run->watch);
    mr_scenario_finish(&run->scenario, run->watch, MR_ENDING_DURATION);
    if (!run->options->command) {
        run->interrupted = true;
    } else if (run->termination.step == TERMINATION_NONE) {
        if (run->options->scenario.final_gc && !run->scenario.failure)
            mr_final_gc(run->watch);
        reap_children(run);
        run->cut_short = !run->launch.reaped || mr_restored_is_running(&run->launch, run->watch);
        request_termination(&run->termination, run->watch, SIGTERM, false);
    }
}

static bool is_over(const struct run *run)
{
    if (!run->options->command)
        return run->interrupted || mr_watch_is_empty(run->watch) || mr_watch_failure(run->watch);
    if (run->termination.step == TERMINATION_GIVEN_UP)
        return true;
    if (!run->launch.reaped || !mr_watch_is_empty(run->watch))
        return false;

    /* A daemon can fork and exit faster than we look, but its orphan is then our child. */
    if (!run->options->sampling.children || mr_launch_find_exited() == -ECHILD)
        return true;
    return run->launch.had_children && !mr_watch_has_new_child(run->watch);
}

/* Waits for work, and does what signals and marks ask for. */
static void await_requests(struct run *run)
{
    const struct mr_scenario *scenario = &run->scenario;
    struct pollfd fds[] = {
        {.fd = run->signals.fd, .events = POLLIN},
        {.fd = run->marks_fd, .events = POLLIN},
        {.fd = mr_watch_fd(run->watch), .events = POLLIN},
        {.fd = scenario->stage == MR_STAGE_NONE ? -1 : scenario->supervisor.fd, .events = POLLIN},
    };
    int64_t deadline = mr_watch_deadline(run->watch);
    int64_t limit = MR_MIN(run->expiry, scenario->deadline);
    int64_t left = MR_MIN(deadline, limit) - mr_clock_now();
    struct timespec timeout = {0};

    if (left > 0 && !run->unreaped)
        timeout = mr_clock_to_timespec(left);
    (void)ppoll(fds, MR_COUNT_OF(fds), &timeout, NULL);
    if (fds[0].revents)
        handle_signals(run);
    if (run->unreaped)
        reap_children(run);
    if (fds[1].revents)
        mr_marks_serve(&run->marks_fd, run->watch);
}

static void run_loop(struct run *run)
{
    mr_scenario_begin(&run->scenario, run->watch);
    mr_watch_tick(run->watch);
    while (!is_over(run)) {
        await_requests(run);
        mr_scenario_tick(&run->scenario, run->watch);
        if (run->scenario.stage == MR_STAGE_OVER || mr_clock_now() >= run->expiry)
            end_measurement(run);
        mr_watch_tick(run->watch);
        advance_termination(&run->termination, run->watch, run->options->scenario.kill_after);
    }
}

static enum mr_outcome outcome_of(const struct run *run, int status)
{
    if (status != 0)
        return MR_OUTCOME_COMMAND_FAILED;
    if (mr_watch_failure(run->watch) || run->scenario.failure ||
        run->termination.step == TERMINATION_GIVEN_UP)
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
        .inbox = MR_INBOX_NONE,
        .scenario = {.options = options->scenario, .supervisor.fd = -1, .deadline = INT64_MAX},
        .marks_fd = -1,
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
    if (run.marks_fd < 0)
        mr_marks_warn(run.watch, run.marks_fd);

    int64_t now = mr_clock_now();
    if (options->duration > 0 && options->duration < INT64_MAX - now)
        run.expiry = now + options->duration;
    if (options->command)
        failure = mr_launch_release(&run.launch, options->command[0], error);
    if (failure == 0)
        run_loop(&run);
    mr_watch_stop(run.watch);
    mr_socket_closep(&run.marks_fd);
    mr_scenario_finish(&run.scenario, run.watch, MR_ENDING_TARGET_GONE);
    if (options->command)
        mr_restored_finish(&run.restored, &run.launch, run.watch, options->command);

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
    if (run.scenario.failure) {
        memcpy(result->output, run.scenario.answer.excerpt.tail, sizeof(result->output));
        return mr_error_set(error, run.scenario.failure, "%s", run.scenario.error.message);
    }
    if (run.termination.step == TERMINATION_GIVEN_UP)
        return mr_error_set(error, -EBUSY,
                            "some of the command's processes outlived SIGKILL, and still run: they "
                            "belong to another user, or are stuck in the kernel");
    return 0;
}
