#include "launch/scenario.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"

int mr_scenario_prepare(struct mr_scenario *scenario, const struct mr_signals *signals,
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

static void enter_stage(struct mr_scenario *scenario, enum mr_stage stage)
{
    scenario->stage = stage;
    scenario->deadline = INT64_MAX;
    /* If the supervisor has gone, the next tick finds that out. */
    if (stage == MR_STAGE_PROBING || stage == MR_STAGE_LOADING)
        (void)mr_supervisor_send(&scenario->supervisor,
                                 stage == MR_STAGE_PROBING ? MR_REQUEST_PROBE : MR_REQUEST_LOAD);
}

static void begin_load(struct mr_scenario *scenario, struct mr_watch *watch)
{
    mr_watch_send(watch, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = MR_PHASE_LOAD});
    scenario->answer = (struct mr_command_result){0};
    enter_stage(scenario, scenario->options.load ? MR_STAGE_LOADING : MR_STAGE_NONE);
}

void mr_scenario_begin(struct mr_scenario *scenario, struct mr_watch *watch)
{
    scenario->began = mr_clock_now();
    if (scenario->options.ready) {
        enter_stage(scenario, MR_STAGE_PROBING);
        if (scenario->options.ready_timeout < INT64_MAX - scenario->began)
            scenario->deadline = scenario->began + scenario->options.ready_timeout;
    } else if (scenario->options.load) {
        begin_load(scenario, watch);
    }
}

/* Fails if the load did, and else sends its score. */
static int check_load(struct mr_scenario *scenario, struct mr_watch *watch)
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

static int fail_not_ready(struct mr_scenario *scenario, enum mr_ending cause)
{
    static const char *const endings[] = {
        [MR_ENDING_TIMEOUT] = "--ready-timeout ran out",
        [MR_ENDING_DURATION] = "--duration ran out",
        [MR_ENDING_SIGNAL] = "the run was interrupted",
        [MR_ENDING_TARGET_GONE] = "it exited",
    };
    char last[64] = "the probe did not return";

    if (scenario->answer.status >= 0)
        (void)snprintf(last, sizeof(last), "the probe's last status was %d",
                       scenario->answer.status);
    return mr_error_set(&scenario->error, -ETIMEDOUT, "the target never got ready: %s after %s; %s",
                        endings[cause], mr_units_duration(mr_clock_now() - scenario->began).text,
                        last);
}

void mr_scenario_finish(struct mr_scenario *scenario, struct mr_watch *watch, enum mr_ending cause)
{
    enum mr_stage stage = scenario->stage;

    enter_stage(scenario, MR_STAGE_NONE);
    if (stage == MR_STAGE_PROBING)
        scenario->answer.status = -1;
    mr_supervisor_stop(&scenario->supervisor, &scenario->answer);

    if (stage == MR_STAGE_PROBING)
        scenario->failure = fail_not_ready(scenario, cause);
    else if (stage == MR_STAGE_LOADING && cause == MR_ENDING_DURATION)
        scenario->failure = check_load(scenario, watch);
    else if (stage == MR_STAGE_LOADING)
        scenario->failure = mr_error_set(
            &scenario->error, -ECANCELED, "%s before the load had ended",
            cause == MR_ENDING_SIGNAL ? "the run was interrupted" : "the target exited");
}

void mr_scenario_tick(struct mr_scenario *scenario, struct mr_watch *watch)
{
    bool probing = scenario->stage == MR_STAGE_PROBING;

    if (!probing && scenario->stage != MR_STAGE_LOADING)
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
        mr_scenario_finish(scenario, watch, MR_ENDING_TIMEOUT);
    else if (result < 0)
        scenario->failure = mr_error_set_errno(&scenario->error, result, "cannot run the %s",
                                               probing ? "probe" : "load");
    else
        scenario->failure = check_load(scenario, watch);
    enter_stage(scenario, MR_STAGE_OVER);
}
