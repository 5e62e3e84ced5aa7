#include <string.h>

#include "base/array.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/commands/bench_runner.h"
#include "cli/options/gates.h"
#include "cli/options/words.h"
#include "output/comparison.h"

#define RUNS_DEFAULT 10

enum {
    SHOW_OUTPUT = CLI_OWN_OPTIONS,
    SAVE_BASE,
    SAVE_NEW,
};

static const struct cli_option options[] = {
    {'r', "runs", "N", "runs of each command (10)"},
    {'w', "warmup", "N", "uncounted runs of each command before those (0)"},
    {'s', "setup", "CMD", "run this once, before all runs"},
    {'p', "prepare", "CMD", "run this before each run; give it twice for one per command"},
    {'c', "cleanup", "CMD", "run this once, after all runs"},
    {'n', "command-name", "NAME", "the command's name in the results; give it twice to name both"},
    {'i', "ignore-failure", NULL, "continue when a run fails"},
    {SHOW_OUTPUT, "show-output", NULL, "always show the commands' output"},
    CLI_RECORDER_OPTIONS,
    CLI_OPTIONS_GATES,
    {SAVE_BASE, "save-base", "FILE", "save the first command's runs, as JSON"},
    {SAVE_NEW, "save-new", "FILE", "save the second command's runs"},
    CLI_OPTION_JSON,
    {0},
};

/* The values of an option that may be given once a command. */
struct pair {
    const char *values[CLI_SIDES_MAX];
    size_t count;
};

struct request {
    struct cli_bench_runner runner;
    struct cli_gates gates;
    struct pair names, prepares;
    const struct cli_option *needs_two; /* an option that was given, and is about a comparison */
    const char *json, *saves[CLI_SIDES_MAX];
    struct mr_buffer command; /* the words after --, as a shell command */
};

static int take_count(const struct cli_option *option, const char *value, size_t min, size_t *count)
{
    uint64_t number = 0;

    if (mr_units_parse_count(value, &number) < 0 || number < min || number > MR_RUNS_MAX)
        return cli_fail(CLI_USAGE, "--%s: '%s' is not a whole number from %zu to %d", option->name,
                        value, min, MR_RUNS_MAX);
    *count = (size_t)number;
    return CLI_OK;
}

static int take_pair(const struct cli_option *option, const char *value, struct pair *pair)
{
    if (pair->count == CLI_SIDES_MAX)
        return cli_usage(&cli_bench, "--%s is given more often than there are commands",
                         option->name);
    pair->values[pair->count++] = value;
    return CLI_OK;
}

static int take(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;
    struct cli_bench_runner *runner = &request->runner;

    switch (option->id) {
    case 'r':
        return take_count(option, value, 1, &runner->runs);
    case 'w':
        return take_count(option, value, 0, &runner->warmup_runs);
    case 'p':
        return take_pair(option, value, &request->prepares);
    case 'n':
        return take_pair(option, value, &request->names);
    case 's':
        runner->setup = value;
        return CLI_OK;
    case 'c':
        runner->cleanup = value;
        return CLI_OK;
    case 'i':
        runner->ignore_failure = true;
        return CLI_OK;
    case SHOW_OUTPUT:
        runner->show_output = true;
        return CLI_OK;
    case CLI_JSON:
        request->json = value;
        return CLI_OK;
    case SAVE_BASE:
    case SAVE_NEW:
        request->needs_two = option;
        request->saves[option->id == SAVE_NEW] = value;
        return CLI_OK;
    default:
        if (cli_recorder_owns(option))
            return cli_recorder_take(&runner->recorder, option, value);
        request->needs_two = option;
        return cli_gates_take(&request->gates, option, value);
    }
}

/* After --, the words are one command, as for `record`, unless they can only be meant as two. */
static bool is_one_command(const struct request *request, char **words)
{
    if (!words[0] || !words[1] || cli_words_need_shell(words[0]))
        return false;
    if (words[2])
        return true;
    if (request->needs_two || request->names.count > 1 || request->prepares.count > 1)
        return false;
    if (!cli_words_are_two_programs(words[0], words[1]))
        return true;
    cli_notice("comparing two commands, '%s' and '%s'; put them in one pair of quotes if the "
               "second is an argument",
               words[0], words[1]);
    return false;
}

static int take_commands(struct request *request, char **commands, bool follow_dashes)
{
    struct cli_bench_runner *runner = &request->runner;
    const struct pair *prepares = &request->prepares;
    char **words = follow_dashes && is_one_command(request, commands) ? commands : NULL;
    char *joined[] = {NULL, NULL};

    if (words) {
        cli_words_join(&request->command, words);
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
            .bench.runs.name = request->names.values[i] ? request->names.values[i] : commands[i],
        };
    }
    if (runner->side_count == 0)
        return cli_usage(&cli_bench, "nothing to run: give a command in quotes, or two to compare");
    if (MR_MAX(prepares->count, request->names.count) > runner->side_count)
        return cli_usage(&cli_bench, "--%s is given more often than there are commands",
                         prepares->count > 1 ? "prepare" : "command-name");
    if (runner->side_count == 1 && request->needs_two)
        return cli_usage(&cli_bench, "--%s needs two commands to compare%s",
                         request->needs_two->name,
                         words ? ", and the words after -- are one: quote each, without --" : "");
    return CLI_OK;
}

static int check_outputs(struct request *request)
{
    const struct cli_bench_runner *runner = &request->runner;
    const char *const paths[] = {request->json, request->saves[0], request->saves[1]};
    int status = CLI_OK;

    cli_protect_script(runner->setup, false);
    cli_protect_script(runner->cleanup, false);
    for (const struct cli_side *side = runner->sides; side < runner->sides + runner->side_count;
         side++) {
        cli_protect_script(side->prepare, false);
        if (side->words)
            cli_protect_command(side->words);
        else
            cli_protect_script(side->bench.command, true);
    }
    for (size_t i = 0; i < MR_COUNT_OF(paths) && status == CLI_OK; i++) {
        status = cli_check_output(paths[i]);
        request->runner.recorder.run.stdout_to_stderr |= mr_destination_is_stdout(paths[i]);
    }
    return status;
}

/* Of two statuses, the one to exit with: 3 wins over 1. */
static int graver(int status, int other)
{
    return MR_MAX(status, other);
}

static int write_result(const struct request *request, const char *path,
                        const struct mr_buffer *json)
{
    if (!path || (request->runner.never_ran && cli_keeps_earlier(path)))
        return CLI_OK;
    return cli_write(path, json);
}

static int save(const struct request *request, const char *path, const struct mr_bench *bench)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    /* A file of no runs would only cost the one that is there. */
    if (!path || bench->runs.count == 0)
        return CLI_OK;
    mr_output_bench_json(&json, bench);
    return write_result(request, path, &json);
}

static int status_of_budgets(const struct mr_runs *runs)
{
    int status = CLI_OK;

    MR_FOR_EACH(report, runs)
        status = graver(status, cli_budgets_status(report));
    return status;
}

static int compare(const struct request *request, struct mr_buffer *text,
                   const struct mr_style *style)
{
    const struct mr_bench *base = &request->runner.sides[0].bench;
    const struct mr_bench *new = &request->runner.sides[1].bench;
    MR_CLEANUP(mr_comparison_free) struct mr_comparison comparison = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    if (mr_compare(&comparison, &base->runs, &new->runs, &request->gates.options) < 0)
        return cli_fail_memory();
    mr_warnings_merge(&comparison.warnings, &new->warnings);
    mr_warnings_merge(&comparison.warnings, &base->warnings);
    mr_buffer_puts(text, "\n");
    mr_output_comparison_text(text, style, &comparison);
    mr_output_comparison_json(&json, style, &comparison);
    if (write_result(request, request->json, &json) != CLI_OK)
        return CLI_FAILED;
    return cli_gates_status(&comparison);
}

static int deliver(const struct request *request)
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
        status = graver(status, save(request, request->saves[i], bench));
        status = graver(status, status_of_budgets(&bench->runs));
    }
    if (runner->sides[1].bench.runs.count > 0) {
        status = graver(status, compare(request, &text, &style));
    } else {
        /* Also when a second command finished no run: the first one's is not to be lost. */
        mr_style_warnings(&text, &style, &first->warnings);
        status = graver(status, save(request, request->json, first));
    }
    if (!to_stderr)
        return graver(status, cli_write("-", &text));
    (void)mr_io_write_all(STDERR_FILENO, text.data, text.length);
    return status;
}

static int bench(struct request *request)
{
    struct cli_bench_runner *runner = &request->runner;
    int status = cli_bench_runner_run(runner);
    int verdict = runner->sides[0].bench.runs.count > 0 ? deliver(request) : CLI_OK;

    for (size_t i = 0; i < runner->side_count; i++)
        mr_bench_free(&runner->sides[i].bench);
    return status != CLI_OK ? status : verdict;
}

/* How many of the words come after --, which is never an option's value. */
static size_t count_after_dashes(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--") == 0)
            return (size_t)(argc - i - 1);
    }
    return 0;
}

static int run(int argc, char **argv)
{
    struct request request = {
        .runner = {.recorder = CLI_RECORDER_DEFAULT, .runs = RUNS_DEFAULT},
        .gates = CLI_GATES_DEFAULT,
    };
    const size_t after_dashes = count_after_dashes(argc, argv);
    char **commands = NULL;
    int status = cli_parse(&cli_bench, argc, argv, take, &request, &commands);

    if (status == CLI_OK)
        status = take_commands(&request, commands, !commands[after_dashes]);
    if (status == CLI_OK)
        status = cli_recorder_settle(&request.runner.recorder, &cli_bench, true);
    if (status == CLI_OK)
        status = check_outputs(&request);
    if (status == CLI_OK)
        status = bench(&request);
    mr_buffer_free(&request.command);
    return status;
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
    .examples = "memrecorder bench --warmup 1 --json main.json './convert big.csv'\n"
                "memrecorder bench --runs 5 -- bash job.sh\n"
                "memrecorder bench --ready 'curl -sf 127.0.0.1:8080' \\\n"
                "    --load 'wrk -d10s http://127.0.0.1:8080' \\\n"
                "    'java -jar main.jar' 'java -jar branch.jar'",
    .launches = true,
    .run = run,
};
