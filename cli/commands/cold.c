#include "output/cold.h"

#include <string.h>

#include "cli/cli.h"
#include "disclaim/idle_filter.h"
#include "proc/command.h"
#include "sample/walk.h"

struct request {
    struct cli_request common;
    int64_t duration;
};

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_TARGET_OPTIONS,

    {.flag = "duration", .kind = &mr_kind_duration, MR_FIELD(struct request, duration),
     .initial = "30s", .value = "TIME", .help = "how long to watch",
     .manual = "How long to watch. Choose a time that spans the process's slowest regular work, "
               "such as a full collection."},

    CLI_SHARED_SETTINGS,
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

static int classify(struct mr_walk **walk, const struct request *request,
                    const struct mr_process *process)
{
    MR_CLEANUP(mr_walker_free) struct mr_walker walker = MR_WALKER_NEW;
    const struct mr_walk_request job = {.detail = MR_DETAIL_AUTO,
                                        .rules = request->common.settings.sampling.rules,
                                        .thorough = true,
                                        .generations = true,
                                        .forget = true};

    return mr_walk(&walker, process, &job, walk);
}

static int measure(struct mr_cold_result *result, struct mr_target *target,
                   const struct request *request, const struct mr_process *process,
                   const struct mr_pagemap *pagemap)
{
    MR_CLEANUP(mr_walk_releasep) struct mr_walk *walk = NULL;
    MR_CLEANUP(mr_cold_pages_free) struct mr_cold_pages pages = {0};
    struct mr_cold_watch watch = {process, pagemap, NULL, request->duration, NULL};
    struct mr_cold_request prediction = {.pages = &pages,
                                         .page_size = pagemap->page_size,
                                         .pause = request->common.settings.actions.disclaim.pause};
    int status = classify(&walk, request, process);

    if (status >= 0)
        status = mr_command_peek(process, target);
    if (status < 0)
        return status;
    watch.layout = &walk->layout;
    watch.stop = cli_watch_until_interrupted(process->pid, request->duration);
    status = mr_cold_pages_watch(&pages, &watch);
    if (status >= 0)
        status = classify(&walk, request, process);
    if (status >= 0)
        status = mr_pagemap_check_space(pagemap);
    if (status < 0)
        return status;
    target->runtime = walk->layout.runtime;
    prediction.layout = &walk->layout;
    mr_conditions_read(&prediction.conditions, process);
    mr_swap_survey_take(&result->swap);
    return mr_cold_predict(result, &prediction);
}

static int write_result(const struct request *request, const struct mr_cold_result *cold)
{
    const struct mr_style style = cli_style(STDOUT_FILENO);
    struct cli_result result = {0};

    mr_output_cold_text(&result.text, cold, &style);
    mr_output_cold_json(&result.json, cold);
    return cli_result_write(&request->common, &result);
}

static int watch_process(const struct request *request)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_pagemap_close) struct mr_pagemap pagemap = MR_PAGEMAP_NONE;
    MR_CLEANUP(mr_target_free)
    struct mr_target target = {.pid = request->common.target.pid, .exit_code = -1};
    struct mr_cold_result result = {.target = &target};
    struct mr_error error;

    cli_watchdog_start(target.pid, request->duration);
    if (mr_process_open(&process, target.pid, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);

    int status = mr_pagemap_open(&pagemap, &process);

    if (status == -EACCES)
        return cli_fail(CLI_FAILED,
                        "the pages of process %d may not be read: it is another user's, more "
                        "privileged, or not dumpable. Run with sudo",
                        target.pid);
    if (status < 0)
        return cli_fail(CLI_FAILED, "cannot read /proc/%d/pagemap: %s", target.pid,
                        strerror(-status));
    status = measure(&result, &target, request, &process, &pagemap);
    cli_watchdog_stop();
    if (status < 0) {
        mr_idle_describe_failure(&error, status, &process);
        status = cli_fail(CLI_FAILED, "%s", error.message);
    } else {
        status = write_result(request, &result);
    }
    mr_warnings_free(&result.warnings);
    return status;
}

static int run(void *context)
{
    struct request *request = context;
    int status = cli_target_resolve(&request->common);

    if (status == CLI_OK)
        status = cli_check_output(request->common.output.json);
    return status == CLI_OK ? watch_process(request) : status;
}

const struct cli_command cli_cold = {
    .name = "cold",
    .summary = "find what a process leaves untouched, and what paging it out would free",
    .usage = "cold (--pid N | --name REGEX) [OPTION...]",
    .about = "Watch a process for a while, and show how much of each category it did not touch and "
             "how much RAM a disclaim of that would really free. Nothing is paged out. It clears "
             "the process's accessed bits, so until they are touched again its pages look cold to "
             "the kernel's reclaim. It needs no privilege for a process of your own. Ctrl-C ends "
             "the watch early, and gives the result so far.",
    .options = options,
    .examples = "memrecorder cold --pid 4242\n"
                "sudo memrecorder cold --name api.jar --duration 5m\n"
                "memrecorder cold --pid 4242 --json - | jq .really_free_bytes",
    .request_size = sizeof(struct request),
    .run = run,
};
