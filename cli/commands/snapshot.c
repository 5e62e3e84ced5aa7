#include <errno.h>
#include <string.h>

#include "analyze/allocations/accounts.h"
#include "analyze/snapshot_sum.h"
#include "base/array.h"
#include "classify/openj9/javacore.h"
#include "cli/cli.h"
#include "output/json.h"
#include "output/text.h"
#include "proc/process.h"
#include "watch/snapshot_tree.h"

enum {
    SMAPS = CLI_OWN_OPTIONS,
    JAVACORE,
    CHILDREN,
    RANGES
};

static const struct cli_option options[] = {
    CLI_OPTION_PID,
    CLI_OPTION_NAME,
    {CHILDREN, "children", NULL, "add the process's descendants, and lead with PSS"},
    {SMAPS, "smaps", "FILE", "a saved /proc/PID/smaps or pmap output; - is standard input"},
    {JAVACORE, "javacore", "FILE", "an OpenJ9 javacore of the same process"},
    {RANGES, "ranges", NULL, "list every range, with its category and the evidence"},
    CLI_OPTION_RULES,
    CLI_OPTION_JSON,
    {0},
};

struct request {
    struct cli_target target;
    const char *smaps, *javacore, *json;
    bool children, ranges;
};

static int take(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    if (option->id == SMAPS)
        request->smaps = value;
    else if (option->id == JAVACORE)
        request->javacore = value;
    else if (option->id == CHILDREN)
        request->children = true;
    else if (option->id == RANGES)
        request->ranges = true;
    else if (option->id == CLI_RULES)
        return cli_rules_take(value);
    else if (option->id == CLI_JSON)
        request->json = value;
    else
        return cli_target_take(&request->target, option, value);
    return CLI_OK;
}

static int check(const struct request *request)
{
    if (cli_target_given(&request->target) == (request->smaps != NULL))
        return cli_usage(&cli_snapshot, "give one of --pid N, --name REGEX and --smaps FILE");
    if (request->smaps && request->children)
        return cli_usage(&cli_snapshot,
                         "--children needs --pid or --name: a saved smaps is of one process");
    if (request->smaps && request->javacore && strcmp(request->smaps, "-") == 0 &&
        strcmp(request->javacore, "-") == 0)
        return cli_usage(&cli_snapshot, "only one of --smaps and --javacore can be standard input");

    int status = cli_protect_input(request->smaps);

    if (status == CLI_OK)
        status = cli_protect_input(request->javacore);
    return status == CLI_OK ? cli_check_output(request->json) : status;
}

static int load_javacore(struct mr_javacore *core, const char *path)
{
    struct mr_error error;
    int result = mr_javacore_load(core, path, &error);

    return result < 0 ? cli_fail_input(result, &error) : CLI_OK;
}

static int load(struct mr_snapshot *snapshot, const char *path, const struct mr_javacore *core)
{
    struct mr_error error;
    int result = mr_snapshot_load(snapshot, path, cli_rules(), core, &error);

    return result < 0 ? cli_fail_input(result, &error) : CLI_OK;
}

struct tracked {
    struct mr_accounts accounts;
    struct mr_warnings *warnings;
};

static int take_event(void *context, const struct mr_event *event)
{
    struct tracked *tracked = context;

    if (event->kind == MR_EVENT_ORIGIN)
        return mr_accounts_add_origin(&tracked->accounts, event->origin);
    if (event->kind == MR_EVENT_ALLOCATIONS)
        return mr_accounts_add(&tracked->accounts, 0, 0, event->allocations);
    mr_warnings_add(tracked->warnings, event->warning->code, "%s", event->warning->message);
    return 0;
}

static int read_allocations(const struct mr_process *process, struct mr_report *report,
                            struct mr_snapshot *snapshot)
{
    const struct mr_snapshot *root =
        snapshot->processes.count > 0 ? &snapshot->processes.items->snapshot : snapshot;
    struct tracked tracked = {.warnings = &snapshot->layout.warnings};
    int result = mr_snapshot_allocations(process, (struct mr_sink){take_event, &tracked});

    mr_unseen_add_sample(&tracked.accounts.unseen, &root->layout.gauges);
    if (result == 0)
        result = mr_accounts_report(&tracked.accounts, &report->allocations);
    mr_accounts_free(&tracked.accounts);
    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot read the allocations of process %d: %s", process->pid,
                        strerror(-result));
    return CLI_OK;
}

static int look(struct mr_snapshot *snapshot, struct mr_report *tracked, struct request *request,
                const struct mr_javacore *core)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    struct cli_target *target = &request->target;
    struct mr_error error;
    int status = cli_target_resolve(target, &cli_snapshot);

    if (status != CLI_OK)
        return status;

    cli_watchdog_start(target->pid, 0);
    int result = mr_process_open(&process, target->pid, &error);
    if (result >= 0 && request->children)
        result = mr_snapshot_take_tree(snapshot, &process, cli_rules(), core, cli_watchdog_follow,
                                       &error);
    else if (result >= 0)
        result = mr_snapshot_take(snapshot, &process, cli_rules(), core, &error);
    if (result < 0)
        return cli_fail(result == -EXDEV ? CLI_USAGE : CLI_FAILED, "%s", error.message);
    if (!request->children)
        mr_snapshot_warn_of_children(snapshot);
    cli_watchdog_follow(target->pid);
    return read_allocations(&process, tracked, snapshot);
}

static void put_ranges(struct mr_buffer *text, const struct mr_style *style,
                       const struct mr_snapshot *snapshot)
{
    if (snapshot->layout.ranges.count > 0) {
        mr_output_ranges_text(text, style, &snapshot->layout.ranges);
        mr_buffer_puts(text, "\n");
    }
}

static int deliver(const struct mr_snapshot *snapshot, const struct mr_report *tracked,
                   const struct request *request)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);
    const char *source = request->smaps;

    if (source && strcmp(source, "-") == 0)
        source = "standard input";
    if (request->json)
        mr_output_snapshot_json(&json, snapshot, tracked);
    /* The summary comes last, where it is still on the screen. */
    if (request->ranges && !request->children)
        put_ranges(&text, &style, snapshot);
    for (size_t i = 0; request->ranges && i < snapshot->processes.count; i++) {
        mr_style_title(&text, &style, &snapshot->processes.items[i].snapshot.target, NULL);
        put_ranges(&text, &style, &snapshot->processes.items[i].snapshot);
    }
    mr_output_snapshot_text(&text, &style, snapshot, tracked, source);
    return cli_deliver(request->json, &json, &text);
}

static int run(int argc, char **argv)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    MR_CLEANUP(mr_javacore_free) struct mr_javacore javacore = {0};
    MR_CLEANUP(mr_report_free) struct mr_report tracked = {0};
    struct request request = {0};
    int status = cli_parse(&cli_snapshot, argc, argv, take, &request, NULL);

    if (status == CLI_OK)
        status = check(&request);
    if (status == CLI_OK && request.javacore)
        status = load_javacore(&javacore, request.javacore);

    const struct mr_javacore *core = request.javacore ? &javacore : NULL;
    if (status == CLI_OK)
        status = request.smaps ? load(&snapshot, request.smaps, core)
                               : look(&snapshot, &tracked, &request, core);
    cli_watchdog_stop();
    if (status != CLI_OK)
        return status;
    mr_snapshot_warn_of_unknown(&snapshot);
    return deliver(&snapshot, &tracked, &request);
}

const struct cli_command cli_snapshot = {
    .name = "snapshot",
    .summary = "break down a process's memory, live or from a saved smaps",
    .usage = "snapshot (--pid N | --name REGEX | --smaps FILE) [OPTION...]",
    .about =
        "Put every resident byte of a process in a category, and show the largest parts of "
        "each. A live process is neither stopped nor changed. A saved smaps can be "
        "classified only by the names and shapes of its mappings, unless a javacore comes with it.",
    .options = options,
    .examples = "memrecorder snapshot --name 'java .*api.jar'\n"
                "memrecorder snapshot --pid 4242 --ranges\n"
                "memrecorder snapshot --pid 4242 --children\n"
                "memrecorder snapshot --smaps smaps.txt --javacore javacore.txt\n"
                "ssh host cat /proc/4242/smaps | memrecorder snapshot --smaps - --json -",
    .run = run,
};
