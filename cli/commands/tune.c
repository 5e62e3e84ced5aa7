#include "cli/bench/bench.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "output/tune.h"

/* These lines of wrk and of ab report failed requests. Both exit with 0 all the same. */
#define LOAD_ERRORS "Non-2xx|Socket errors|Failed requests: +[1-9]"

#define MAX_RUNS_FACTOR 4

/* A heap that is too small can make a program collect for ever. */
#define TIME_LIMIT_FACTOR 5
#define TIME_LIMIT_SLACK (10 * MR_SECOND)

struct request {
    struct cli_request common;
    struct cli_bench_runner runner;
    struct cli_side side;
    struct mr_buffer command; /* the words after --, as a shell command */
    struct mr_tuning tuning;
    bool has_begun;
    int64_t time_limit; /* of a candidate's run */
};

static int parse_figure(void *field, const struct mr_value *value, struct mr_error *error)
{
    const struct mr_figure *figure = field;
    const int result = mr_figure_parse(field, value->text, error);

    if (result == 0 && mr_figure_unit(figure) != MR_UNIT_BYTES)
        return mr_error_set(error, -EINVAL, "'%s' is not a size, such as rss.peak", value->text);
    return result;
}

static int parse_slowdown(void *field, const struct mr_value *value, struct mr_error *error)
{
    double *share = field;

    /* A bare number is refused: 0.5 could be a half or half a percent. */
    if (!strchr(value->text, '%') || mr_units_parse_percent(value->text, share) < 0 || *share > 1)
        return mr_error_set(error, -EINVAL,
                            "'%s' is not a percentage from 0%% to 100%%, such as 2%%", value->text);
    return 0;
}

static const struct mr_value_kind size_figure = {
    .size = sizeof(struct mr_figure), .parse = parse_figure, .completion = MR_COMPLETE_FIGURE};
static const struct mr_value_kind slowdown = {.size = sizeof(double), .parse = parse_slowdown};

#define FIELD(member) MR_FIELD(struct request, member)

/* clang-format off */
static const struct mr_setting options[] = {
    {.flag = "max-slowdown", .kind = &slowdown, FIELD(tuning.max_slowdown), .initial = "2%",
     .value = "PERCENT", .help = "the most throughput that a recommendation may cost",
     .manual = "The most throughput that a recommendation may cost. All of the confidence interval "
               "of its fresh runs must be within this."},

    {.flag = "runs", .letter = 'r', .kind = &mr_kind_count, FIELD(tuning.runs), .initial = "5",
     .min = 2, .max = MR_RUNS_MAX, .value = "N", .help = "runs of each candidate",
     .manual = "Runs of each candidate, and the least number of fresh ones that confirm it."},

    {.flag = "max-runs", .kind = &mr_kind_count, FIELD(tuning.max_runs), .min = 2, .max = MR_RUNS_MAX,
     .value = "N", .help = "the most fresh runs that confirm one (four times --runs)",
     .manual = "The most fresh runs that confirm a candidate; by default four times `--runs`. They "
               "are tested after `--runs`, after twice as many and so on, and after the last."},

    {.flag = "metric", .kind = &size_figure, FIELD(tuning.figure), .once = true,
     .value = "FIGURE", .help = "the memory to make smaller (the median RSS under load)",
     .manual = "The size to make smaller, named as for `--max`. By default it is the median RSS, or "
               "for a tree the median PSS, of the phase `load` if there is one."},

    CLI_BENCH_OPTIONS(struct request, runner),

    {.flag = "prepare", .letter = 'p', .kind = &mr_kind_shell_command, FIELD(side.prepare),
     .value = "CMD", .help = "run this before each run"},

    CLI_SHARED_SETTINGS,
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

static int read_command(struct request *request)
{
    const struct mr_arguments *arguments = &request->common.arguments;
    char **words = arguments->operands;

    if (!words[0] || !words[0][strspn(words[0], " \t\n")])
        return cli_usage(&cli_tune, "nothing to run: give a command in quotes");
    if (words[1] && !arguments->operands_follow_dashes)
        return cli_usage(&cli_tune,
                         "unexpected argument '%s': tune takes one command, in quotes or after --",
                         words[1]);
    if (words[1]) {
        mr_text_shell_command(&request->command, words);
        request->side.words = words;
    }
    request->tuning.command = request->side.bench.command =
        words[1] ? mr_buffer_text(&request->command) : words[0];
    return request->command.failed ? cli_fail_memory() : CLI_OK;
}

static int choose_speed(struct request *request)
{
    const struct mr_settings *settings = &request->common.settings;
    struct mr_tuning *tuning = &request->tuning;

    if (settings->scenario.score)
        tuning->speed = MR_SPEED_SCORE;
    else if (settings->duration == 0)
        tuning->speed = settings->scenario.load ? MR_SPEED_LOAD_TIME : MR_SPEED_RUN_TIME;
    if (tuning->speed == MR_SPEED_NONE &&
        mr_setting_was_given(&request->common.reader, "max-slowdown"))
        return cli_usage(&cli_tune, "with --duration, --max-slowdown needs --load and --score");
    if (tuning->speed == MR_SPEED_NONE)
        mr_warnings_add(
            &tuning->warnings, "no_score",
            "Throughput is not measured, so a candidate may cost any amount of it. Give "
            "--load and --score.");
    else if (tuning->speed == MR_SPEED_LOAD_TIME)
        mr_warnings_add(
            &tuning->warnings, "no_score",
            "Throughput is judged by the time that the load takes. For a load that runs "
            "for a fixed time that shows nothing: give --score.");
    return CLI_OK;
}

static int prepare(struct request *request)
{
    const struct mr_setting_reader *reader = &request->common.reader;
    const enum mr_detail detail = request->common.settings.sampling.detail;
    struct mr_scenario_options *scenario = &request->runner.recorder.run.scenario;
    struct mr_tuning *tuning = &request->tuning;

    tuning->has_figure = mr_setting_was_given(reader, "metric");
    if (!mr_setting_was_given(reader, "max-runs"))
        tuning->max_runs = MAX_RUNS_FACTOR * tuning->runs;
    else if (!mr_setting_was_given(reader, "runs"))
        tuning->runs = MR_MIN(tuning->runs, tuning->max_runs);
    if (tuning->runs > tuning->max_runs)
        return cli_usage(&cli_tune, "--runs %zu is more than --max-runs %zu", tuning->runs,
                         tuning->max_runs);
    if (detail == MR_DETAIL_LIGHT || detail == MR_DETAIL_ROLLUP)
        return cli_usage(&cli_tune, "--detail %s has no categories, and so gives no findings",
                         mr_detail_names[detail]);

    const int status = read_command(request)
                           ?: cli_recorder_prepare(&request->runner.recorder, &request->common, true)
                           ?: choose_speed(request);

    if (status != CLI_OK)
        return status;
    scenario->errors = scenario->errors ?: LOAD_ERRORS;
    request->runner.recorder.run.stdout_to_stderr =
        mr_destination_is_stdout(request->common.output.json);
    cli_protect_side(&request->runner, &request->side);
    return cli_check_output(request->common.output.json);
}

/* The runs */

static bool is_measured(const struct mr_tuning *tuning, struct mr_measurement measured)
{
    return measured.memory > 0 && (tuning->speed == MR_SPEED_NONE || measured.speed > 0);
}

/* Runs the command as it is, which must not fail. The caller frees the report. */
static int run_base(struct request *request, struct cli_session *session, const char *step_name,
                    struct mr_report *report)
{
    request->side.environment = NULL;
    request->side.time_limit = 0;
    return cli_session_try(session, &request->side, step_name, report, NULL);
}

static int fail_unmeasured(const struct mr_tuning *tuning, struct mr_measurement measured)
{
    return cli_fail(CLI_FAILED, "the command's %s is 0, or was not measured",
                    measured.memory > 0 ? "score" : mr_figure_name(&tuning->figure).text);
}

static int measure_base(struct request *request, struct cli_session *session, const char *round,
                        struct mr_measurement *measured)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    const int status = run_base(request, session, mr_phrase("%s, as it is", round).text, &report);

    if (status != CLI_OK)
        return status;
    *measured = mr_tuning_measure(&request->tuning, &report);
    return is_measured(&request->tuning, *measured) ? CLI_OK
                                                    : fail_unmeasured(&request->tuning, *measured);
}

static const char *fault_of_run(const struct request *request, const struct mr_report *report,
                                struct mr_measurement measured)
{
    if (report->outcome == MR_OUTCOME_OVER_BUDGET)
        return "it was over a budget of --max";
    return is_measured(&request->tuning, measured)
               ? NULL
               : "its memory or its score was 0, or not measured";
}

/* A candidate whose run fails is out, which is no failure of ours. */
static int measure_candidate(struct request *request, struct cli_session *session,
                             const char *round, struct mr_candidate *candidate,
                             struct mr_measurement *measured)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    const char letter = mr_tuning_letter(&request->tuning, candidate);
    struct mr_phrase failure = {""};

    request->side.environment = candidate->environment;
    request->side.time_limit = request->time_limit;

    const int status = cli_session_try(session, &request->side,
                                       mr_phrase("%s, %c", round, letter).text, &report, &failure);

    if (status != CLI_OK)
        return status;
    *measured = mr_tuning_measure(&request->tuning, &report);
    if (report.duration >= request->time_limit)
        failure = mr_phrase("it was stopped after %s", mr_units_duration(report.duration).text);
    else if (!failure.text[0])
        failure = mr_phrase("%s", fault_of_run(request, &report, *measured) ?: "");
    if (failure.text[0]) {
        candidate->state = MR_CANDIDATE_FAILED;
        memcpy(candidate->failure, failure.text, sizeof(candidate->failure));
    }
    return CLI_OK;
}

static int run_first(struct request *request, struct cli_session *session)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    struct mr_run_options *run = &request->runner.recorder.run;
    const size_t warmup_runs = request->runner.warmup_runs;
    int status = CLI_OK;

    cli_session_expect(session, warmup_runs + 1);
    for (size_t i = 0; i < warmup_runs && status == CLI_OK; i++)
        status = run_base(request, session,
                          mr_phrase("Warm-up %zu of %zu", i + 1, warmup_runs).text, &report);

    /* Only the findings need the exact live heap and every walk, and this run is not timed. */
    const struct mr_run_options usual = *run;

    run->scenario.final_gc = !request->common.settings.no_final_gc;
    if (!mr_setting_was_given(&request->common.reader, "cpu-budget"))
        run->sampling.cpu_budget = 1;
    status = status ?: run_base(request, session, "First run", &report);
    *run = usual;
    if (status != CLI_OK)
        return status;
    if (mr_tuning_begin(&request->tuning, &report) < 0)
        return cli_fail_memory();
    request->has_begun = true;
    request->time_limit = TIME_LIMIT_FACTOR * report.duration + TIME_LIMIT_SLACK;
    return is_measured(&request->tuning, request->tuning.first)
               ? CLI_OK
               : fail_unmeasured(&request->tuning, request->tuning.first);
}

static size_t count_open(const struct mr_tuning *tuning)
{
    size_t count = 0;

    for (size_t i = 0; i < tuning->count; i++)
        count += tuning->items[i].state == MR_CANDIDATE_OPEN;
    return count;
}

/* The order turns by one place in each round, so that no candidate always follows the same. */
static int screen_once(struct request *request, struct cli_session *session, size_t round)
{
    struct mr_tuning *tuning = &request->tuning;
    const struct mr_phrase name = mr_phrase("Run %zu of %zu", round + 1, tuning->runs);
    struct mr_measurement measured[MR_CANDIDATES_MAX + 1]; /* the base's is the last */
    int status = CLI_OK;

    for (size_t turn = 0; turn <= tuning->count && status == CLI_OK; turn++) {
        const size_t i = (round + turn) % (tuning->count + 1);

        if (i == tuning->count)
            status = measure_base(request, session, name.text, &measured[i]);
        else if (tuning->items[i].state == MR_CANDIDATE_OPEN)
            status =
                measure_candidate(request, session, name.text, &tuning->items[i], &measured[i]);
    }
    for (size_t i = 0; i < tuning->count && status == CLI_OK; i++)
        if (tuning->items[i].state == MR_CANDIDATE_OPEN &&
            mr_tuning_screen(&tuning->items[i],
                             (struct mr_pair){measured[tuning->count], measured[i]}) < 0)
            status = cli_fail_memory();
    return status;
}

/* The two take turns to go first. */
static int confirm_once(struct request *request, struct cli_session *session,
                        struct mr_candidate *candidate)
{
    const size_t round = candidate->confirmation.count, most = request->tuning.max_runs;
    const struct mr_phrase name = mr_phrase("Fresh run %zu of at most %zu", round + 1, most);
    struct mr_pair pair = {0};
    int status = CLI_OK;

    cli_session_expect(session, 2 * (most - round));
    for (size_t turn = round; turn < round + 2 && status == CLI_OK; turn++)
        status = turn % 2 == 0
                     ? measure_base(request, session, name.text, &pair.base)
                     : measure_candidate(request, session, name.text, candidate, &pair.tuned);
    if (status != CLI_OK || candidate->state != MR_CANDIDATE_OPEN)
        return status;
    return mr_tuning_confirm(&request->tuning, candidate, pair) < 0 ? cli_fail_memory() : CLI_OK;
}

static int run_all(struct cli_session *session, void *context)
{
    struct request *request = context;
    struct mr_tuning *tuning = &request->tuning;
    int status = run_first(request, session);

    for (size_t round = 0; round < tuning->runs && status == CLI_OK && count_open(tuning) > 0;
         round++) {
        cli_session_expect(session, (tuning->runs - round) * (count_open(tuning) + 1));
        status = screen_once(request, session, round);
    }
    if (status == CLI_OK)
        mr_tuning_end_screening(tuning);
    for (struct mr_candidate *next; status == CLI_OK && (next = mr_tuning_next(tuning));)
        while (status == CLI_OK && next->state == MR_CANDIDATE_OPEN)
            status = confirm_once(request, session, next);
    tuning->complete = status == CLI_OK;
    return status;
}

static int write_result(const struct request *request)
{
    const struct mr_style style = cli_style(STDOUT_FILENO);
    struct cli_result result = {0};

    mr_output_tune_text(&result.text, &style, &request->tuning);
    if (request->common.output.json)
        mr_output_tune_json(&result.json, &request->tuning);
    return cli_result_write(&request->common, &result);
}

static int run(void *context)
{
    struct request *request = context;
    const int status = prepare(request) ?: cli_session_run(&request->runner, run_all, request);
    const int written = request->has_begun ? write_result(request) : CLI_OK;

    mr_tuning_free(&request->tuning);
    mr_buffer_free(&request->command);
    return status ?: written;
}

const struct cli_command cli_tune = {
    .name = "tune",
    .summary = "try the remedies for a command's memory, and recommend one",
    .usage = "tune [OPTION...] 'COMMAND'\n"
             "tune [OPTION...] -- PROGRAM [ARG...]",
    .about = "Run a command once, and benchmark the remedies of its findings that are environment "
             "variables, alone and together. Recommend the smallest that fresh runs show to be "
             "within --max-slowdown. Only the command gets the variables, and no file is changed. "
             "Ctrl-C keeps the finished runs.",
    .options = options,
    .operands = MR_OPERANDS_SCRIPTS,
    .examples = "memrecorder tune './convert big.csv'\n"
                "memrecorder tune --ready 'curl -sf 127.0.0.1:8080' \\\n"
                "    --load 'wrk -d10s http://127.0.0.1:8080' \\\n"
                "    --score 'Requests/sec: *([0-9.]+)' 'java -jar api.jar'",
    .request_size = sizeof(struct request),
    .run = run,
};
