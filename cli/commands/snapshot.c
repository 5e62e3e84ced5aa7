#include <string.h>

#include "analyze/allocations/accounts.h"
#include "analyze/findings/findings.h"
#include "base/containers.h"
#include "classify/openj9/javacore.h"
#include "cli/cli.h"
#include "output/format.h"
#include "sample/huge_zeros.h"
#include "sample/snapshot.h"
#include "watch/lookup.h"

struct request {
    struct cli_request common;
    const char *smaps, *javacore;
    bool children, ranges;
};

#define FIELD(member) MR_FIELD(struct request, member)

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_TARGET_OPTIONS,
    CLI_CGROUP_OPTIONS,

    {.flag = "children", .kind = &mr_kind_switch, FIELD(children),
     .help = "add the process's descendants, and lead with PSS"},

    {.flag = "smaps", .kind = &mr_kind_input_path, FIELD(smaps),
     .value = "FILE", .help = "a saved /proc/PID/smaps or pmap output; - is standard input",
     .manual = "A saved `/proc/PID/smaps`, or the output of `pmap -x`, `-X` or `-XX`; `-` is "
               "standard input. What the file lacks is null. An excerpt gives the warning "
               "`cut_off`, lines that were not used `skipped_lines`, and pmap without paths or "
               "VmFlags `pmap_lacks_detail`. Any other text, such as a prompt, is an error. The "
               "limits are 1,048,576 mappings and 64 KiB per line."},

    {.flag = "javacore", .kind = &mr_kind_input_path, FIELD(javacore),
     .value = "FILE", .help = "an OpenJ9 javacore of the same process",
     .manual = "An OpenJ9 javacore of the same process; `-` is standard input. Up to 10,000 "
               "lines of other text above it are skipped. It locates the "
               "heap, the JIT's memory, classes and stacks, unless the VM's own lists can be read, "
               "and gives the `openj9` counters. Its environment is never shown. A javacore of "
               "another process is an error; a truncated one is used as far as it goes, with the "
               "warning `javacore_cut_off`. The limits are 2,097,152 segments and 4 MiB per line."},

    {.flag = "ranges", .kind = &mr_kind_switch, FIELD(ranges),
     .help = "list every range, with its category and the evidence",
     .manual = "List every range, with its category, its label and the evidence. Neighbours that "
               "agree in all three share a line; the JSON keeps them apart."},

    CLI_SHARED_SETTINGS,
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

static int check_options(const struct request *request)
{
    if (cli_target_given(&request->common) == (request->smaps != NULL))
        return cli_usage(&cli_snapshot, "give one of --pid N, --name REGEX, --cgroup PATH, "
                                        "--container NAME and --smaps FILE");
    if (request->javacore && cli_target_is_cgroup(&request->common.target))
        return cli_usage(&cli_snapshot, "--javacore is of one process, and not of a cgroup");
    if (request->smaps && request->children)
        return cli_usage(&cli_snapshot,
                         "--children needs --pid or --name: a saved smaps is of one process");
    if (request->smaps && request->javacore && strcmp(request->smaps, "-") == 0 &&
        strcmp(request->javacore, "-") == 0)
        return cli_usage(&cli_snapshot, "only one of --smaps and --javacore can be standard input");
    return cli_check_output(request->common.output.json);
}

struct tracked {
    struct mr_accounts accounts;
    struct mr_warnings *warnings;
};

static int collect_allocations(void *context, const struct mr_event *event)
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
    int result = mr_snapshot_allocations(process, (struct mr_sink){collect_allocations, &tracked});

    mr_unseen_add_sample(&tracked.accounts.unseen, &root->layout.counters);
    if (result == 0)
        result = mr_accounts_report(&tracked.accounts, &report->allocations);
    mr_accounts_free(&tracked.accounts);
    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot read the allocations of process %d: %s", process->pid,
                        strerror(-result));
    return CLI_OK;
}

static int take_snapshot(struct mr_snapshot *snapshot, struct mr_report *tracked,
                         struct request *request, const struct mr_javacore *core)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    const struct mr_rules *rules = request->common.settings.sampling.rules;
    const struct cli_target *target = &request->common.target;
    struct mr_error error;
    int status = cli_target_resolve(&request->common);

    if (status != CLI_OK)
        return status;
    if (cli_target_is_cgroup(target)) {
        request->children = true;
        cli_watchdog_start(target->pid, 0);

        const int taken =
            mr_snapshot_take_cgroup(snapshot, &target->cgroup, rules, cli_watchdog_follow, &error);

        return taken < 0 ? cli_fail(CLI_FAILED, "%s", error.message) : CLI_OK;
    }

    struct mr_cgroup around;
    const bool has_limit = mr_lookup_limited_cgroup(target->pid, true, &around) == 0;

    cli_watchdog_start(target->pid, 0);
    int result = mr_process_open(&process, target->pid, &error);
    if (result >= 0 && request->children)
        result =
            mr_snapshot_take_tree(snapshot, &process, rules, core, cli_watchdog_follow, &error);
    else if (result >= 0)
        result = mr_snapshot_take(snapshot, &process, rules, core, &error);
    if (result < 0)
        return cli_fail(result == -EXDEV ? CLI_USAGE : CLI_FAILED, "%s", error.message);
    if (!request->children) {
        mr_huge_zeros_add(snapshot, &process);
        mr_snapshot_warn_of_children(snapshot);
    }
    if (has_limit)
        (void)mr_snapshot_add_cgroup(snapshot, &around, NULL);
    cli_watchdog_follow(target->pid);
    return read_allocations(&process, tracked, snapshot);
}

static void append_ranges(struct mr_buffer *text, const struct mr_style *style,
                          const struct mr_snapshot *snapshot)
{
    if (snapshot->layout.ranges.count > 0) {
        mr_output_ranges_text(text, style, &snapshot->layout.ranges);
        mr_buffer_puts(text, "\n");
    }
}

static int write_result(const struct mr_snapshot *snapshot, const struct mr_report *tracked,
                        const struct request *request)
{
    struct cli_result result = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);
    const char *source = request->smaps;

    if (source && strcmp(source, "-") == 0)
        source = "standard input";
    if (snapshot->processes.count == 0)
        source = source ?: request->common.target.cgroup_path ?: request->common.target.container;
    if (request->common.output.json)
        mr_output_snapshot_json(&result.json, snapshot, tracked);
    /* The summary comes last, where it is still on the screen. */
    if (request->ranges && !request->children)
        append_ranges(&result.text, &style, snapshot);
    for (size_t i = 0; request->ranges && i < snapshot->processes.count; i++) {
        mr_style_title(&result.text, &style, &snapshot->processes.items[i].snapshot.target, NULL);
        append_ranges(&result.text, &style, &snapshot->processes.items[i].snapshot);
    }
    mr_output_snapshot_text(&result.text, &style, snapshot, tracked, source);
    return cli_result_write(&request->common, &result);
}

static int run(void *context)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    MR_CLEANUP(mr_javacore_free) struct mr_javacore javacore = {0};
    MR_CLEANUP(mr_report_free) struct mr_report tracked = {0};
    struct request *request = context;
    const struct mr_javacore *core = request->javacore ? &javacore : NULL;
    struct mr_error error;
    int status = check_options(request);

    if (status != CLI_OK)
        return status;

    int result = core ? mr_javacore_load(&javacore, request->javacore, &error) : 0;

    if (result >= 0 && request->smaps)
        result = mr_snapshot_load(&snapshot, request->smaps,
                                  request->common.settings.sampling.rules, core, &error);
    if (result < 0)
        return cli_fail_input(result, &error);
    if (!request->smaps)
        status = take_snapshot(&snapshot, &tracked, request, core);
    cli_watchdog_stop();
    if (status != CLI_OK)
        return status;
    mr_snapshot_warn_of_unknown(&snapshot);
    if (mr_snapshot_add_findings(&snapshot) < 0)
        return cli_fail_memory();
    return write_result(&snapshot, &tracked, request);
}

const struct cli_command cli_snapshot = {
    .name = "snapshot",
    .summary = "break down a process's memory, live or from a saved smaps",
    .usage = "snapshot (--pid N | --name REGEX | --smaps FILE) [OPTION...]\n"
             "snapshot (--cgroup PATH | --container NAME) [OPTION...]",
    .about =
        "Put every resident byte of a process in a category, and show the largest parts of "
        "each. A live process is neither stopped nor changed. A saved smaps can be "
        "classified only by the names and shapes of its mappings, unless a javacore comes with it.",
    .options = options,
    .examples = "memrecorder snapshot --name 'java .*api.jar'\n"
                "memrecorder snapshot --pid 4242 --ranges\n"
                "memrecorder snapshot --pid 4242 --children\n"
                "memrecorder snapshot --container api\n"
                "memrecorder snapshot --smaps smaps.txt --javacore javacore.txt\n"
                "ssh host cat /proc/4242/smaps | memrecorder snapshot --smaps - --json -",
    .request_size = sizeof(struct request),
    .run = run,
};
