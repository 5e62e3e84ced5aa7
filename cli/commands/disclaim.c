#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "cli/cli.h"
#include "output/commands.h"
#include "sample/snapshot.h"

struct request {
    struct cli_request common;
    struct mr_selection selection;
    struct mr_owner_names owners;
    uint32_t categories;
    int64_t idle; /* 0 without --idle */
    bool all, dry_run;
};

static int add_selector(struct mr_selection *selection, struct mr_selector selector,
                        struct mr_error *error)
{
    if (MR_APPEND(selection, selector) < 0)
        return mr_error_set(error, -ENOMEM, "out of memory");
    return 0;
}

static int parse_range(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct mr_selector selector = {.kind = MR_SELECT_RANGE};
    const int result = mr_select_parse_range(value->text, &selector.range);

    if (result == -ERANGE)
        return mr_error_set(error, -EINVAL, "'%s' does not end above its start", value->text);
    if (result < 0)
        return mr_error_set(error, -EINVAL,
                            "'%s' is not START-END in hexadecimal, such as "
                            "7f2a40000000-7f2a44000000",
                            value->text);
    return add_selector(field, selector, error);
}

/* The kernel names a mapping by its real path, where users type ./data or /lib/libz.so.1. */
static int parse_glob(void *field, const struct mr_value *value, struct mr_error *error)
{
    MR_CLEANUP(mr_freep) char *real_path = realpath(value->text, NULL);
    struct mr_selector selector = {.kind = MR_SELECT_PATH, .glob = value->text};
    const int result = real_path ? mr_value_keep(&selector.real_path, real_path, error) : 0;

    return result < 0 ? result : add_selector(field, selector, error);
}

static const struct mr_value_kind address_range = {.size = sizeof(struct mr_selection),
                                                   .parse = parse_range};
static const struct mr_value_kind path_glob = {
    .size = sizeof(struct mr_selection), .parse = parse_glob, .completion = MR_COMPLETE_FILE};

#define FIELD(member) MR_FIELD(struct request, member)

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_TARGET_OPTIONS,

    {.flag = "category", .kind = &mr_kind_category_set, FIELD(categories),
     .value = "C[,C...]", .help = "select these categories, as snapshot shows them",
     .group = "selection", .manual = "These categories of memrecorder(1)."},

    {.flag = "range", .kind = &address_range, FIELD(selection),
     .value = "START-END", .help = "select these addresses, in hexadecimal",
     .group = "selection", .manual = "These addresses, in hexadecimal as in `/proc/PID/maps`."},

    {.flag = "path", .kind = &path_glob, FIELD(selection),
     .value = "GLOB", .help = "select mapped files by path, or by base name",
     .group = "selection",
     .manual = "Mappings by path, where `*` also matches `/`. A glob without `/` matches the base "
               "name. The path of an existing file is resolved through symbolic links."},

    {.flag = "owner", .kind = &mr_kind_library_names, FIELD(owners),
     .value = "LIBRARY",
     .help = "select the pages that this library's blocks fill; needs the tracker",
     .group = "selection",
     .manual = "In a tracked process, the pages of which that library's live blocks fill more than "
               "half, and its private anonymous mappings; never a managed heap. The name may lack "
               "its suffix or version, or be a glob. Up to 32 may be given, and count as one "
               "owner. The result has the share of the owner's memory that was reached. It is an "
               "error if the process is not tracked, or has no such owner."},

    {.flag = "all", .kind = &mr_kind_switch, FIELD(all), .help = "select everything",
     .group = "selection"},

    {.flag = "idle", .kind = &mr_kind_duration, FIELD(idle),
     .value = "TIME", .help = "watch this long, and page out only what went unused",
     .manual = "Watch the selection for this long, and page out only what went unused."},

    {.flag = "dry-run", .kind = &mr_kind_switch, FIELD(dry_run),
     .help = "show what would be paged out, without doing it",
     .manual = "Show what would be paged out, without doing it. It changes nothing, except that "
               "--idle still watches and so clears accessed bits."},

    CLI_SHARED_SETTINGS,
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

/* Prints the main reason and its remedy, since a script's log may hold this line and no other. */
static int fail_nothing_paged_out(const struct mr_disclaim_result *result)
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

    const struct mr_warning *warning = mr_warnings_find(&result->warnings, reason->name);

    if (warning)
        return cli_fail(CLI_FAILED, "nothing was paged out. %s", warning->message);
    return cli_fail(CLI_FAILED, "nothing was paged out: %s skipped as %s (%s)",
                    mr_units_size(largest).text, reason->name, reason->help);
}

static int write_result(const struct request *request, const struct mr_disclaim_result *disclaimed)
{
    const struct mr_style style = cli_style(STDOUT_FILENO);
    struct cli_result result = {0};

    cli_watchdog_stop();
    mr_output_disclaim_text(&result.text, disclaimed, &style);
    mr_output_disclaim_json(&result.json, disclaimed);

    const int status = cli_result_write(&request->common, &result);

    /* A dry run has done its job once it has a plan, even an empty one. */
    if (disclaimed->dry_run ? disclaimed->total.selected == MR_ABSENT
                            : disclaimed->total.paged_out == 0)
        return fail_nothing_paged_out(disclaimed);
    return status;
}

/* Takes a snapshot and, if owners were named, finds their pages in it. */
static int take_snapshot(struct mr_snapshot *snapshot, struct mr_owner_memory *owner_memory,
                         const struct request *request, const struct mr_disclaim_request *job,
                         struct mr_error *error)
{
    const struct mr_owner_names *owners = &request->owners;
    int status = mr_snapshot_take(snapshot, job->process, request->common.settings.sampling.rules,
                                  NULL, error);

    if (status < 0 || !job->owner_memory)
        return status;
    status = mr_owner_memory_scan(owner_memory, owners, &snapshot->layout, &snapshot->space,
                                  job->process, job->pagemap, error);

    const char *missing = mr_owner_names_missing(owners, owner_memory->owner.found);
    if (status == 0 && missing)
        return mr_owner_explain_missing(&owner_memory->owner, missing, job->process->pid, error);
    return status;
}

/* The process may change while --idle waits, so the caller takes a new snapshot afterwards. */
static int find_idle(struct mr_idle_filter *idle_filter, struct mr_owner_memory *owner_memory,
                     const struct request *request, const struct mr_disclaim_request *job,
                     struct mr_error *error)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    int status = take_snapshot(&snapshot, owner_memory, request, job, error);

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
    const pid_t pid = request->common.target.pid;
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

    cli_watchdog_start(pid, request->idle);
    if (mr_process_open(&process, pid, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);
    status = mr_pagemap_open(&pagemap, &process);
    if (status == -EACCES)
        job.pagemap = NULL;
    else if (status < 0)
        return cli_fail(CLI_FAILED, "cannot read /proc/%d/pagemap: %s", process.pid,
                        strerror(-status));
    if (request->owners.count > 0 && job.pagemap) {
        job.owner_memory = &owner_memory;
        selection.owned = &owner_memory.owned_pages;
    }

    if ((job.idle_filter && job.pagemap &&
         find_idle(&idle_filter, &owner_memory, request, &job, &error) < 0) ||
        take_snapshot(&snapshot, &owner_memory, request, &job, &error) < 0 ||
        mr_disclaim_once(&result, &job, &error) < 0)
        status = cli_fail(CLI_FAILED, "%s", error.message);
    else
        status = write_result(request, &result);
    mr_warnings_free(&result.warnings);
    mr_spans_free(&idle_filter.unused);
    return status;
}

static int run(void *context)
{
    struct request *request = context;
    struct mr_selection *selection = &request->selection;
    bool failed =
        request->all && add_selector(selection, (struct mr_selector){.kind = MR_SELECT_ALL}, NULL);

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_selector selector = {.kind = MR_SELECT_CATEGORY, .category = i};

        failed |= (request->categories >> i & 1) && add_selector(selection, selector, NULL);
    }
    if (failed)
        return cli_fail_memory();
    if (selection->count == 0 && request->owners.count == 0)
        return cli_usage(&cli_disclaim,
                         "say what to page out: --category, --range, --path, --owner or --all");

    int status = cli_target_resolve(&request->common);

    if (status == CLI_OK)
        status = cli_check_output(request->common.output.json);
    return status == CLI_OK ? disclaim(request) : status;
}

static void release(void *request)
{
    free(((struct request *)request)->selection.items);
}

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
    .request_size = sizeof(struct request),
    .run = run,
    .release = release,
};
