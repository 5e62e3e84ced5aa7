#include "cli/bench/bench.h"

#include <string.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/text.h"
#include "output/format.h"

/* The values of an option that may be given once a command. */
struct pair {
    const char *values[CLI_SIDES_MAX];
    size_t count;
};

/* What `git bisect run` makes of an exit status. It takes any other below 128 for a bad commit. */
enum {
    BISECT_SKIP = 125,
    BISECT_ABORT = 128,
};

struct request {
    struct cli_request common;
    struct cli_bench_runner runner;
    struct pair names, prepares;
    const char *saves[CLI_SIDES_MAX];
    struct mr_buffer command; /* the words after --, as a shell command */
    bool bisect;
};

static int parse_pair(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct pair *pair = field;

    if (pair->count == CLI_SIDES_MAX)
        return mr_error_set(error, -EINVAL, "it is given more often than there are commands");
    pair->values[pair->count++] = value->text;
    return 0;
}

static const struct mr_value_kind name_pair = {.size = sizeof(struct pair), .parse = parse_pair};
static const struct mr_value_kind command_pair = {
    .size = sizeof(struct pair), .parse = parse_pair, .completion = MR_COMPLETE_PROGRAM};

#define FIELD(member) MR_FIELD(struct request, member)

/* clang-format off */
static const struct mr_setting options[] = {
    {.flag = "runs", .letter = 'r', .kind = &mr_kind_count, FIELD(runner.runs), .initial = "10",
     .min = 1, .max = MR_RUNS_MAX, .value = "N", .help = "runs of each command"},

    {.flag = "max-runs", .kind = &mr_kind_count, FIELD(runner.max_runs), .min = 2, .max = MR_RUNS_MAX,
     .value = "N", .help = "run two commands until the verdict is settled, N times each at most",
     .manual = "Run two commands until the verdict is no longer inconclusive, and at most this "
               "often. It is tested when each has made 3, 5, 8, 12 or 18 runs, and so on, and after "
               "the last. All those tests together raise at most 1.5% of false alarms. `--runs` then gives "
               "the least number, and has no default."},

    {.flag = "bisect", .kind = &mr_kind_switch, FIELD(bisect),
     .help = "exit with the statuses that 'git bisect run' expects",
     .manual = "Exit as `git bisect run` expects: 0 for a good commit, 1 for a bad one, and 125, "
               "which skips it, if `--setup` or the last command fails or the result is not "
               "settled. If the first of two commands fails or is over a budget, or the options are "
               "wrong, exit with 128, which ends the search."},

    CLI_BENCH_OPTIONS(struct request, runner),

    {.flag = "prepare", .letter = 'p', .kind = &command_pair, FIELD(prepares),
     .value = "CMD", .help = "run this before each run; give it twice for one per command",
     .manual = "Run this before each run, warm-up runs too. Give it twice for a different one for "
               "each command."},

    {.flag = "command-name", .letter = 'n', .kind = &name_pair, FIELD(names),
     .value = "NAME", .help = "the command's name in the results; give it twice to name both"},

    {.flag = "ignore-failure", .letter = 'i', .kind = &mr_kind_switch, FIELD(runner.ignore_failure),
     .help = "continue when a run fails",
     .manual = "Continue when a run fails. It is kept, but left out of the summary, and fails any "
               "budget or comparison."},

    CLI_SHARED_SETTINGS,
    CLI_GATE_OPTIONS,

    {.flag = "save-base", .kind = &mr_kind_path, FIELD(saves[0]),
     .value = "FILE", .help = "save the first command's runs, as JSON",
     .manual = "With two commands, write the runs of the first as `memrecorder.bench/1`."},

    {.flag = "save-new", .kind = &mr_kind_path, FIELD(saves[1]),
     .value = "FILE", .help = "save the second command's runs",
     .manual = "With two commands, write the runs of the second in the same way."},

    CLI_OPTION_JSON(.manual =
        "Write `memrecorder.bench/1` for one command, and `memrecorder.compare/1` for two, unless "
        "the second finished no run. With `-` it goes to standard output, and the summary to "
        "standard error."),
    {0},
};
/* clang-format on */

/* Returns the flag of a given option that needs two commands, or NULL. */
static const char *comparison_flag(const struct request *request)
{
    for (const struct mr_setting *option = cli_gate_options; option->flag; option++) {
        if (mr_setting_was_given(&request->common.reader, option->flag))
            return option->flag;
    }
    if (request->runner.max_runs)
        return "max-runs";
    if (request->saves[0])
        return "save-base";
    return request->saves[1] ? "save-new" : NULL;
}

/* After --, the words are one command, as for `record`, unless they can only be meant as two. */
static bool is_one_command(const struct request *request, char **words)
{
    if (!words[0] || !words[1] || cli_words_need_shell(words[0]))
        return false;
    if (words[2])
        return true;
    if (comparison_flag(request) || request->names.count > 1 || request->prepares.count > 1)
        return false;
    if (!cli_words_are_two_programs(words[0], words[1]))
        return true;
    cli_notice("comparing two commands, '%s' and '%s'; put them in one pair of quotes if the "
               "second is an argument",
               words[0], words[1]);
    return false;
}

static int read_commands(struct request *request)
{
    const struct mr_arguments *arguments = &request->common.arguments;
    char **commands = arguments->operands;
    struct cli_bench_runner *runner = &request->runner;
    const struct pair *prepares = &request->prepares;
    char **words =
        arguments->operands_follow_dashes && is_one_command(request, commands) ? commands : NULL;
    char *joined[] = {NULL, NULL};

    if (words) {
        mr_text_shell_command(&request->command, words);
        if (request->command.failed)
            return cli_fail_memory();
        joined[0] = request->command.data;
        commands = joined;
    }
    for (size_t i = 0; commands[i]; i++) {
        if (i == CLI_SIDES_MAX)
            return cli_usage(&cli_bench,
                             "unexpected argument '%s': bench takes one command or two, each in "
                             "quotes, as in 'java -jar api.jar', or one after --",
                             commands[i]);
        if (!commands[i][strspn(commands[i], " \t\n")])
            return cli_usage(&cli_bench, "a command is empty");
        runner->sides[runner->side_count++] = (struct cli_side){
            .prepare = prepares->values[prepares->count > 1 ? i : 0],
            .words = words,
            .bench.command = commands[i],
            .bench.runs.max_runs = runner->max_runs,
            .bench.runs.name = request->names.values[i] ? request->names.values[i] : commands[i],
        };
    }
    if (runner->side_count == 0)
        return cli_usage(&cli_bench, "nothing to run: give a command in quotes, or two to compare");
    if (MR_MAX(prepares->count, request->names.count) > runner->side_count)
        return cli_usage(&cli_bench, "--%s is given more often than there are commands",
                         prepares->count > 1 ? "prepare" : "command-name");
    if (runner->side_count == 1 && comparison_flag(request))
        return cli_usage(&cli_bench, "--%s needs two commands to compare%s",
                         comparison_flag(request),
                         words ? ", and the words after -- are one: quote each, without --" : "");
    return CLI_OK;
}

static int check_run_counts(struct request *request)
{
    struct cli_bench_runner *runner = &request->runner;

    if (runner->max_runs && !mr_setting_was_given(&request->common.reader, "runs"))
        runner->runs = 1;
    if (runner->max_runs && runner->runs > runner->max_runs)
        return cli_usage(&cli_bench, "--runs %zu is more than --max-runs %zu", runner->runs,
                         runner->max_runs);
    if (request->bisect && runner->side_count == 1 && request->common.settings.budgets.count == 0)
        return cli_usage(&cli_bench, "--bisect needs a second command or a --max to judge by");
    return CLI_OK;
}

static int check_outputs(struct request *request)
{
    const struct cli_bench_runner *runner = &request->runner;
    const char *const paths[] = {request->common.output.json, request->saves[0], request->saves[1]};
    int status = CLI_OK;

    for (size_t i = 0; i < runner->side_count; i++)
        cli_protect_side(runner, &runner->sides[i]);
    for (size_t i = 0; i < MR_COUNT_OF(paths) && status == CLI_OK; i++) {
        status = cli_check_output(paths[i]);
        request->runner.recorder.run.stdout_to_stderr |= mr_destination_is_stdout(paths[i]);
    }
    return status;
}

/* Returns the status to exit with: 3 takes precedence over 1. */
static int worse(int status, int other)
{
    return MR_MAX(status, other);
}

static int write_json(const struct request *request, const char *path, const struct mr_buffer *json)
{
    if (!path || (request->runner.never_ran && cli_keeps_earlier(path)))
        return CLI_OK;
    return cli_write(path, json);
}

static int save(const struct request *request, const char *path, const struct mr_bench *bench)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    /* A result without runs must not replace an earlier file. */
    if (!path || bench->runs.count == 0)
        return CLI_OK;
    mr_output_bench_json(&json, bench);
    return write_json(request, path, &json);
}

static int status_of_budgets(const struct mr_runs *runs)
{
    int status = CLI_OK;

    MR_FOR_EACH(report, runs)
        status = worse(status, cli_budgets_status(report));
    return status;
}

static int compare(const struct request *request, struct mr_buffer *text,
                   const struct mr_style *style)
{
    const struct mr_bench *base = &request->runner.sides[0].bench;
    const struct mr_bench *new = &request->runner.sides[1].bench;
    MR_CLEANUP(mr_comparison_free) struct mr_comparison comparison = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    if (mr_compare(&comparison, &base->runs, &new->runs, &request->common.gates.options) < 0)
        return cli_fail_memory();
    mr_warnings_merge(&comparison.warnings, &new->warnings);
    mr_warnings_merge(&comparison.warnings, &base->warnings);
    mr_buffer_puts(text, "\n");
    mr_output_comparison_text(text, style, &comparison);
    mr_output_comparison_json(&json, style, &comparison);
    if (write_json(request, request->common.output.json, &json) != CLI_OK)
        return CLI_FAILED;

    /* A failed run or a noisy result shows neither that a commit is good nor that it is bad. */
    const bool is_undecided = comparison.verdict == MR_INCONCLUSIVE &&
                              (!request->common.gates.options.fail_inconclusive ||
                               mr_warnings_find(&comparison.warnings, "failed_run"));

    return request->bisect && is_undecided ? CLI_FAILED : cli_comparison_status(&comparison);
}

static int write_results(const struct request *request)
{
    const struct cli_bench_runner *runner = &request->runner;
    const struct mr_bench *first = &runner->sides[0].bench;
    bool to_stderr = runner->recorder.run.stdout_to_stderr;
    const struct mr_style style = cli_style(to_stderr ? STDERR_FILENO : STDOUT_FILENO);
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    int status = CLI_OK;

    for (size_t i = 0; i < runner->side_count; i++) {
        const struct mr_bench *bench = &runner->sides[i].bench;

        mr_buffer_puts(&text, i > 0 ? "\n" : "");
        mr_output_bench_text(&text, &style, bench, i + 1);
        status = worse(status, save(request, request->saves[i], bench));
        status = worse(status, status_of_budgets(&bench->runs));
    }
    if (runner->sides[1].bench.runs.count > 0) {
        status = worse(status, compare(request, &text, &style));
    } else {
        /* If a second command finished no run, the first one's runs are still saved. */
        mr_style_warnings(&text, &style, &first->warnings);
        status = worse(status, save(request, request->common.output.json, first));
    }
    if (!to_stderr)
        return worse(status, cli_write("-", &text));
    (void)mr_io_write_all(STDERR_FILENO, text.data, text.length);
    return status;
}

/* Samples without categories have no counters either. */
static bool wants_final_gc(const struct mr_settings *settings)
{
    return !settings->no_final_gc && settings->sampling.detail != MR_DETAIL_LIGHT &&
           settings->sampling.detail != MR_DETAIL_ROLLUP;
}

static int prepare(struct request *request)
{
    struct cli_recorder *recorder = &request->runner.recorder;
    const int status = read_commands(request)
                           ?: check_run_counts(request)
                           ?: cli_recorder_prepare(recorder, &request->common, true);

    recorder->run.scenario.final_gc = wants_final_gc(&request->common.settings);
    return status ?: check_outputs(request);
}

/* `status` is that of the runs, which for a command that a signal killed is above 128 too. */
static int status_for_bisect(const struct cli_bench_runner *runner, int status, int verdict)
{
    if (runner->interrupted)
        return status;
    if (runner->base_failed || (runner->side_count > 1 &&
                                status_of_budgets(&runner->sides[0].bench.runs) == CLI_GATE_FAILED))
        return BISECT_ABORT;
    return status != CLI_OK || verdict > CLI_GATE_FAILED ? BISECT_SKIP : verdict;
}

/* A mistyped option must not mark every commit as bad, even if it comes before --bisect. */
static int refusal_status(char **words, int status)
{
    while (*words && strcmp(*words, "--bisect") != 0)
        words++;
    return *words ? BISECT_ABORT : status;
}

static int run(void *context)
{
    struct request *request = context;
    struct cli_bench_runner *runner = &request->runner;
    const int refusal = prepare(request);
    const int status = refusal ?: cli_bench_runner_run(runner);
    const int verdict = runner->sides[0].bench.runs.count > 0 ? write_results(request) : CLI_OK;
    const int for_bisect = refusal ? BISECT_ABORT : status_for_bisect(runner, status, verdict);

    for (size_t i = 0; i < runner->side_count; i++)
        mr_bench_free(&runner->sides[i].bench);
    mr_buffer_free(&request->command);
    return request->bisect ? for_bisect : status ?: verdict;
}

const struct cli_command cli_bench = {
    .name = "bench",
    .summary = "record a command many times, or two in turn and compare them",
    .usage = "bench [OPTION...] 'COMMAND' ['NEW COMMAND']\n"
             "bench [OPTION...] -- PROGRAM [ARG...]",
    .about = "Record a command several times, and give each figure's mean and spread. Two commands "
             "are interleaved, and the second is compared with the first as by 'memrecorder "
             "compare'. Each is a shell command, run with no input; its output is shown only if it "
             "fails, which ends the benchmark. Ctrl-C keeps the finished runs.",
    .options = options,
    .operands = MR_OPERANDS_SCRIPTS,
    .examples = "memrecorder bench --warmup 1 --json main.json './convert big.csv'\n"
                "memrecorder bench --runs 5 -- bash job.sh\n"
                "memrecorder bench --ready 'curl -sf 127.0.0.1:8080' \\\n"
                "    --load 'wrk -d10s http://127.0.0.1:8080' \\\n"
                "    --max-runs 10 'java -jar main.jar' 'java -jar branch.jar'",
    .request_size = sizeof(struct request),
    .run = run,
    .refusal_status = refusal_status,
};
