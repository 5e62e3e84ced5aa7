#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "cli/cli.h"
#include "output/disclaim.h"
#include "sample/snapshot.h"

enum {
    OPTION_CATEGORY = CLI_OWN_OPTIONS,
    OPTION_RANGE,
    OPTION_PATH,
    OPTION_OWNER,
    OPTION_ALL,
    OPTION_IDLE,
    OPTION_DRY_RUN,
};

struct request {
    struct cli_target target;
    const char *json_path;
    struct mr_selection selection;
    struct mr_owner_names owners;
    struct mr_arena paths;
    int64_t idle; /* 0 without --idle */
    bool dry_run;
};

static void free_request(struct request *request)
{
    free(request->selection.items);
    mr_arena_free(&request->paths);
}

static int add_selector(struct request *request, struct mr_selector selector)
{
    struct mr_selector *added = MR_PUSH(&request->selection);

    if (!added)
        return cli_fail_memory();
    *added = selector;
    return CLI_OK;
}

static int take_categories(struct request *request, const struct cli_option *option,
                           const char *value)
{
    uint32_t set = 0;
    int status = cli_categories(option, value, &set);

    for (enum mr_category i = 0; status == CLI_OK && i < MR_CATEGORY_COUNT; i++)
        if (set & 1U << i)
            status = add_selector(request,
                                  (struct mr_selector){.kind = MR_SELECT_CATEGORY, .category = i});
    return status;
}

static int take_range(struct request *request, const char *value)
{
    struct mr_selector selector = {.kind = MR_SELECT_RANGE};
    int result = mr_select_parse_range(value, &selector.range);

    if (result == -ERANGE)
        return cli_usage(&cli_disclaim, "--range '%s' does not end above its start", value);
    if (result < 0)
        return cli_usage(&cli_disclaim,
                         "--range takes START-END in hexadecimal, such as "
                         "7f2a40000000-7f2a44000000, not '%s'",
                         value);
    return add_selector(request, selector);
}

/* The kernel names a mapping by its real path, where users type ./data or /lib/libz.so.1. */
static int take_path(struct request *request, const char *value)
{
    MR_CLEANUP(mr_freep) char *real_path = realpath(value, NULL);
    struct mr_selector selector = {.kind = MR_SELECT_PATH, .glob = value};

    if (real_path)
        selector.real_path = mr_arena_copy(&request->paths, real_path, strlen(real_path));
    return add_selector(request, selector);
}

static int take_owner(struct request *request, const char *value)
{
    struct mr_error error;

    if (mr_owner_names_add(&request->owners, value, &error) < 0)
        return cli_usage(&cli_disclaim, "--owner: %s", error.message);
    return CLI_OK;
}

static int take_option(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    switch (option->id) {
    case OPTION_CATEGORY:
        return take_categories(request, option, value);
    case OPTION_RANGE:
        return take_range(request, value);
    case OPTION_PATH:
        return take_path(request, value);
    case OPTION_OWNER:
        return take_owner(request, value);
    case OPTION_ALL:
        return add_selector(request, (struct mr_selector){.kind = MR_SELECT_ALL});
    case OPTION_IDLE:
        return cli_duration(option, value, &request->idle);
    case OPTION_DRY_RUN:
        request->dry_run = true;
        return CLI_OK;
    case CLI_RULES:
        return cli_rules_take(value);
    case CLI_JSON:
        request->json_path = value;
        return CLI_OK;
    default:
        return cli_target_take(&request->target, option, value);
    }
}

/* Names the largest reason, with its remedy: a script's log may hold this line and no other. */
static int fail_for_nothing(const struct mr_disclaim_result *result)
{
    const struct mr_skip_info *reason = NULL;
    uint64_t largest = 0;

    for (int i = 0; i < MR_SKIP_COUNT; i++) {
        if (result->skipped[i] > largest) {
            largest = result->skipped[i];
            reason = &mr_skips[i];
        }
    }
    if (!reason && result->owner_memory && result->owner_memory->owned_pages.scattered)
        return cli_fail(CLI_FAILED,
                        "nothing was paged out: the owner has %s resident, but fills no resident "
                        "page by more than half",
                        mr_units_size(result->owner_memory->owned_pages.scattered).text);
    if (!reason)
        return cli_fail(CLI_FAILED, "nothing was paged out: the selection has no resident page");
    MR_FOR_EACH(warning, &result->warnings)
        if (strcmp(warning->code, reason->name) == 0)
            return cli_fail(CLI_FAILED, "nothing was paged out. %s", warning->message);
    return cli_fail(CLI_FAILED, "nothing was paged out: %s skipped as %s (%s)",
                    mr_units_size(largest).text, reason->name, reason->help);
}

static int deliver(const struct mr_disclaim_result *result, const char *json_path)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);
    int status;

    cli_watchdog_stop();
    mr_output_disclaim_text(&text, result, &style);
    if (mr_output_disclaim_json(&json, result) < 0)
        json.failed = true;
    status = cli_deliver(json_path, &json, &text);

    /* A dry run has done its job once it has a plan, even an empty one. */
    if (result->dry_run ? result->total.selected == MR_ABSENT : result->total.paged_out == 0)
        return fail_for_nothing(result);
    return status;
}

/* Takes a snapshot and, if owners were named, finds their pages in it. */
static int look(struct mr_snapshot *snapshot, struct mr_owner_memory *owner_memory,
                const struct mr_owner_names *owners, const struct mr_disclaim_request *job,
                struct mr_error *error)
{
    int status = mr_snapshot_take(snapshot, job->process, cli_rules(), NULL, error);

    if (status < 0 || !job->owner_memory)
        return status;
    status = mr_owner_memory_survey(owner_memory, owners, &snapshot->layout, &snapshot->space,
                                    job->process, job->pagemap, error);

    const char *missing = mr_owner_names_missing(owners, owner_memory->owner.found);
    if (status == 0 && missing)
        return mr_owner_explain_missing(&owner_memory->owner, missing, job->process->pid, error);
    return status;
}

/* The process may have changed by the end of the watch, so a new snapshot follows it. */
static int watch(struct mr_idle_filter *idle_filter, struct mr_owner_memory *owner_memory,
                 const struct mr_owner_names *owners, const struct mr_disclaim_request *job,
                 struct mr_error *error)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    int status = look(&snapshot, owner_memory, owners, job, error);

    if (status < 0)
        return status;
    return mr_idle_filter_watch(idle_filter, job->selection, &snapshot.layout, job->process,
                                job->pagemap, error);
}

static int disclaim(const struct request *request)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_pagemap_close) struct mr_pagemap pagemap = MR_PAGEMAP_NONE;
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    MR_CLEANUP(mr_owner_memory_free) struct mr_owner_memory owner_memory = {0};
    const struct mr_owner_names *owners = &request->owners;
    struct mr_selection selection = request->selection;
    struct mr_idle_filter idle_filter = {.duration = request->idle};
    struct mr_disclaim_request job = {
        .process = &process,
        .pagemap = &pagemap,
        .snapshot = &snapshot,
        .selection = &selection,
        .dry_run = request->dry_run,
        .idle_filter = request->idle ? &idle_filter : NULL,
    };
    struct mr_disclaim_result result = {0};
    struct mr_error error;
    int status;

    cli_watchdog_start(request->target.pid, request->idle);
    if (mr_process_open(&process, request->target.pid, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);
    status = mr_pagemap_open(&pagemap, &process);
    if (status == -EACCES)
        job.pagemap = NULL;
    else if (status < 0)
        return cli_fail(CLI_FAILED, "cannot read /proc/%d/pagemap: %s", process.pid,
                        strerror(-status));
    if (owners->count > 0 && job.pagemap) {
        job.owner_memory = &owner_memory;
        selection.owned = &owner_memory.owned_pages;
    }

    if ((job.idle_filter && job.pagemap &&
         watch(&idle_filter, &owner_memory, owners, &job, &error) < 0) ||
        look(&snapshot, &owner_memory, owners, &job, &error) < 0 ||
        mr_disclaim_once(&result, &job, &error) < 0)
        status = cli_fail(CLI_FAILED, "%s", error.message);
    else
        status = deliver(&result, request->json_path);
    mr_warnings_free(&result.warnings);
    mr_spans_free(&idle_filter.unused);
    return status;
}

static int run(int argc, char **argv)
{
    MR_CLEANUP(free_request) struct request request = {0};
    int status = cli_parse(&cli_disclaim, argc, argv, take_option, &request, NULL);

    if (status == CLI_OK && request.selection.count == 0 && request.owners.count == 0)
        status = cli_usage(&cli_disclaim,
                           "say what to page out: --category, --range, --path, --owner or --all");
    if (status == CLI_OK)
        status = cli_target_resolve(&request.target, &cli_disclaim);
    if (status == CLI_OK)
        status = cli_check_output(request.json_path);
    return status == CLI_OK ? disclaim(&request) : status;
}

static const struct cli_option options[] = {
    CLI_OPTION_PID,
    CLI_OPTION_NAME,
    {OPTION_CATEGORY, "category", "C[,C...]", "select these categories, as snapshot shows them"},
    {OPTION_RANGE, "range", "START-END", "select these addresses, in hexadecimal"},
    {OPTION_PATH, "path", "GLOB", "select mapped files by path, or by base name"},
    {OPTION_OWNER, "owner", "LIBRARY",
     "select the pages that this library's blocks fill; needs the tracker"},
    {OPTION_ALL, "all", NULL, "select everything"},
    {OPTION_IDLE, "idle", "TIME", "watch this long, and page out only what went unused"},
    {OPTION_DRY_RUN, "dry-run", NULL, "show what would be paged out, without doing it"},
    CLI_OPTION_RULES,
    CLI_OPTION_JSON,
    {0},
};

const struct cli_command cli_disclaim = {
    .name = "disclaim",
    .summary = "page out part of a running process",
    .usage = "disclaim (--pid N | --name REGEX) SELECTION... [OPTION...]",
    .about = "Ask the kernel to page out the selection, then measure what left the process, what "
             "is still in RAM, and what was skipped and why. Selectors can be combined. No data is "
             "lost: a page comes back when it is next touched. It needs CAP_SYS_NICE and, for "
             "anonymous memory, swap: 'memrecorder doctor' checks both. It exits 3 if nothing was "
             "paged out. --idle tests each page with the kernel's idle-page tracking or, without "
             "that, each mapping with clear_refs. Both clear accessed bits, even in a dry run, and "
             "clear_refs makes the whole process look cold to the kernel's reclaim.",
    .options = options,
    .examples = "sudo memrecorder disclaim --pid 4242 --all --dry-run\n"
                "sudo memrecorder disclaim --pid 4242 --all --idle 2m\n"
                "sudo memrecorder disclaim --name api.jar --category class_segments,code_cache\n"
                "sudo memrecorder disclaim --pid 4242 --owner libzip.so\n"
                "sudo memrecorder disclaim --pid 4242 --path '*.db' --json result.json",
    .run = run,
};
