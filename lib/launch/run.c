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
#include "launch/supervisor.h"
#include "track/inbox.h"

enum stage {
    STAGE_NONE, /* there is nothing to do, or nothing more */
    STAGE_PROBING,
    STAGE_LOADING,
    STAGE_OVER, /* the run is to end */
};

/* Why a run ends while the scenario may still be under way. */
enum cause {
    CAUSE_TIMEOUT,
    CAUSE_DURATION,
    CAUSE_SIGNAL,
    CAUSE_TARGET_GONE,
};

/* The course of a benchmark: wait for the first response, run the load, and read its score. */
struct scenario {
    struct mr_scenario_options options;
    enum stage stage;
    struct mr_supervisor supervisor;
    struct mr_command_result answer; /* the supervisor's last */
    int64_t began, deadline;         /* by mr_clock_now() */
    int failure;                     /* a negative errno, which `error` describes */
    struct mr_error error;
};

/* Call it before the watch is made, which then leaves the supervisor out of the tree. */
static int prepare_scenario(struct scenario *scenario, const struct mr_signals *signals,
                            struct mr_error *error)
{
    const struct mr_scenario_options *options = &scenario->options;
    const bool has_errors = options->errors && options->errors[0];
    regex_t score, errors;
    const struct mr_supervisor_options supervisor = {
        .ready = options->ready,
        .load = options->load,
        .score = options->score ? &score : NULL,
        .errors = has_errors ? &errors : NULL,
        .signals = signals,
    };

    if (!options->ready && !options->load)
        return 0;

    int result = options->score ? mr_score_compile(&score, options->score, error) : 0;
    if (result < 0)
        return result;
    result = has_errors ? mr_line_pattern_compile(&errors, options->errors, error) : 0;
    if (result == 0) {
        result = mr_supervisor_start(&scenario->supervisor, &supervisor);
        if (result < 0)
            mr_error_set_errno(error, result, "cannot fork to run --ready or --load");
        if (has_errors)
            regfree(&errors);
    }
    if (options->score)
        regfree(&score);
    return result;
}

static void enter_stage(struct scenario *scenario, enum stage stage)
{
    scenario->stage = stage;
    scenario->deadline = INT64_MAX;
    /* If the supervisor has gone, the next tick finds that out. */
    if (stage == STAGE_PROBING || stage == STAGE_LOADING)
        (void)mr_supervisor_send(&scenario->supervisor,
                                 stage == STAGE_PROBING ? MR_REQUEST_PROBE : MR_REQUEST_LOAD);
}

static void begin_load(struct scenario *scenario, struct mr_watch *watch)
{
    mr_watch_send(watch, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = MR_PHASE_LOAD});
    scenario->answer = (struct mr_command_result){0};
    enter_stage(scenario, scenario->options.load ? STAGE_LOADING : STAGE_NONE);
}

static void begin_scenario(struct scenario *scenario, struct mr_watch *watch)
{
    scenario->began = mr_clock_now();
    if (scenario->options.ready) {
        enter_stage(scenario, STAGE_PROBING);
        if (scenario->options.ready_timeout < INT64_MAX - scenario->began)
            scenario->deadline = scenario->began + scenario->options.ready_timeout;
    } else if (scenario->options.load) {
        begin_load(scenario, watch);
    }
}

/* Fails if the load did, and else sends its score. */
static int check_load(struct scenario *scenario, struct mr_watch *watch)
{
    const struct mr_excerpt *excerpt = &scenario->answer.excerpt;
    struct mr_event event = {.kind = MR_EVENT_SCORE};

    if (scenario->answer.done && scenario->answer.status != 0)
        return mr_error_set(&scenario->error, -ECANCELED, "the load failed with status %d",
                            scenario->answer.status);
    if (excerpt->error[0])
        return mr_error_set(&scenario->error, -ECANCELED,
                            "the load printed '%s', which matches --load-errors", excerpt->error);
    if (!scenario->options.score)
        return 0;
    if (!excerpt->matched)
        return mr_error_set(&scenario->error, -ENOMSG,
                            "--score: no line of the load's output matches '%s'%s",
                            scenario->options.score,
                            scenario->answer.done ? "" : "; --duration cut the load short");
    if (mr_score_parse(excerpt->group, &event.score) < 0)
        return mr_error_set(&scenario->error, -EINVAL,
                            "--score: the first group of '%s' matched '%s', which is not a number",
                            scenario->options.score, excerpt->group);
    mr_watch_send(watch, event);
    return 0;
}

static int fail_not_ready(struct scenario *scenario, enum cause cause)
{
    static const char *const endings[] = {
        [CAUSE_TIMEOUT] = "--ready-timeout ran out",
        [CAUSE_DURATION] = "--duration ran out",
        [CAUSE_SIGNAL] = "the run was interrupted",
        [CAUSE_TARGET_GONE] = "it exited",
    };
    char last[64] = "the probe did not return";

    if (scenario->answer.status >= 0)
        (void)snprintf(last, sizeof(last), "the probe's last status was %d",
                       scenario->answer.status);
    return mr_error_set(&scenario->error, -ETIMEDOUT, "the target never got ready: %s after %s; %s",
                        endings[cause], mr_units_duration(mr_clock_now() - scenario->began).text,
                        last);
}

/* Ends the probe, the load and their orphans. Only the duration may cut a load short. */
static void finish_scenario(struct scenario *scenario, struct mr_watch *watch, enum cause cause)
{
    enum stage stage = scenario->stage;

    enter_stage(scenario, STAGE_NONE);
    if (stage == STAGE_PROBING)
        scenario->answer.status = -1;
    mr_supervisor_stop(&scenario->supervisor, &scenario->answer);

    if (stage == STAGE_PROBING)
        scenario->failure = fail_not_ready(scenario, cause);
    else if (stage == STAGE_LOADING && cause == CAUSE_DURATION)
        scenario->failure = check_load(scenario, watch);
    else if (stage == STAGE_LOADING)
        scenario->failure =
            mr_error_set(&scenario->error, -ECANCELED, "%s before the load had ended",
                         cause == CAUSE_SIGNAL ? "the run was interrupted" : "the target exited");
}

static void tick_scenario(struct scenario *scenario, struct mr_watch *watch)
{
    bool probing = scenario->stage == STAGE_PROBING;

    if (!probing && scenario->stage != STAGE_LOADING)
        return;

    int result = mr_supervisor_receive(&scenario->supervisor, &scenario->answer);
    if (result == -EAGAIN && mr_clock_now() < scenario->deadline)
        return;
    if (result == 0)
        result = scenario->answer.error;
    if (result == 0 && probing) {
        mr_watch_refresh(watch);
        mr_watch_send(watch, (struct mr_event){.kind = MR_EVENT_READY});
        begin_load(scenario, watch);
        return;
    }

    mr_watch_stop(watch);
    if (result == -EAGAIN)
        finish_scenario(scenario, watch, CAUSE_TIMEOUT);
    else if (result < 0)
        scenario->failure = mr_error_set_errno(&scenario->error, result, "cannot run the %s",
                                               probing ? "probe" : "load");
    else
        scenario->failure = check_load(scenario, watch);
    enter_stage(scenario, STAGE_OVER);
}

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
    struct scenario scenario;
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
    result = prepare_scenario(&run->scenario, &run->signals, error);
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
    mr_startup_raise_descriptor_limit(); /* after the fork, so the command keeps its own */

    struct mr_watch_options watch = {
        .pid = options->command ? run->launch.pid : options->pid,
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
        finish_scenario(&run->scenario, run->watch, CAUSE_SIGNAL);
    }
}

/* The duration or the scenario is over. The load goes first, so that it sees no server die. */
static void end_measurement(struct run *run)
{
    run->expiry = INT64_MAX;
    mr_watch_stop(run->watch);
    finish_scenario(&run->scenario, run->watch, CAUSE_DURATION);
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
    const struct scenario *scenario = &run->scenario;
    struct pollfd fds[] = {
        {.fd = run->signals.fd, .events = POLLIN},
        {.fd = run->marks_fd, .events = POLLIN},
        {.fd = mr_watch_fd(run->watch), .events = POLLIN},
        {.fd = scenario->stage == STAGE_NONE ? -1 : scenario->supervisor.fd, .events = POLLIN},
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
    begin_scenario(&run->scenario, run->watch);
    mr_watch_tick(run->watch);
    while (!is_over(run)) {
        await_requests(run);
        tick_scenario(&run->scenario, run->watch);
        if (run->scenario.stage == STAGE_OVER || mr_clock_now() >= run->expiry)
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
    finish_scenario(&run.scenario, run.watch, CAUSE_TARGET_GONE);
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
