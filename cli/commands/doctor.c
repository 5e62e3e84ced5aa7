#include "output/doctor.h"

#include "cli/cli.h"

static const struct mr_setting options[] = {
    CLI_TARGET_OPTIONS, CLI_SHARED_SETTINGS, CLI_JSON_OPTION, {0}};

static int run(void *context)
{
    MR_CLEANUP(mr_checks_free) struct mr_checks checks = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);
    struct cli_request *request = context;
    struct cli_result result = {0};
    struct mr_error error;
    int status = cli_target_given(request) ? cli_target_resolve(request) : CLI_OK;

    if (status == CLI_OK)
        status = cli_check_output(request->output.json);
    if (status != CLI_OK)
        return status;
    if (request->target.pid)
        cli_watchdog_start(request->target.pid, 0);
    if (mr_checks_run(&checks, request->target.pid, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);
    cli_watchdog_stop();

    mr_output_doctor_text(&result.text, &checks, &style);
    mr_output_doctor_json(&result.json, &checks);
    return cli_result_write(request, &result);
}

const struct cli_command cli_doctor = {
    .name = "doctor",
    .summary = "check what works here, and how to fix what does not",
    .usage = "doctor [--pid N | --name REGEX] [--json FILE]",
    .about =
        "Check what recording, classifying, tracking and paging out need, without changing "
        "anything. It says which swap is here, how fast it is, and what a page-out would "
        "really free. By default the checks are for an ordinary process of your own. It exits 0 "
        "whatever it finds.",
    .options = options,
    .examples = "memrecorder doctor\n"
                "sudo memrecorder doctor --name 'java .*api.jar'\n"
                "memrecorder doctor --json - | jq '.checks[] | select(.status != \"ok\")'",
    .request_size = sizeof(struct cli_request),
    .run = run,
};
