#include "cli/cli.h"
#include "output/checkup.h"

struct request {
    struct cli_target target;
    const char *json_path;
};

static int take_option(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    if (option->id != CLI_JSON)
        return cli_target_take(&request->target, option, value);
    request->json_path = value;
    return CLI_OK;
}

static int run(int argc, char **argv)
{
    MR_CLEANUP(mr_checkup_free) struct mr_checkup checkup = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);
    struct request request = {0};
    struct mr_error error;
    int status = cli_parse(&cli_doctor, argc, argv, take_option, &request, NULL);

    if (status == CLI_OK && cli_target_given(&request.target))
        status = cli_target_resolve(&request.target, &cli_doctor);
    if (status == CLI_OK)
        status = cli_check_output(request.json_path);
    if (status != CLI_OK)
        return status;
    if (request.target.pid)
        cli_watchdog_start(request.target.pid, 0);
    if (mr_checkup_take(&checkup, request.target.pid, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);
    cli_watchdog_stop();

    mr_output_checkup_text(&text, &checkup, &style);
    if (mr_output_checkup_json(&json, &checkup) < 0)
        json.failed = true;
    return cli_deliver(request.json_path, &json, &text);
}

const struct cli_command cli_doctor = {
    .name = "doctor",
    .summary = "check what works here, and how to fix what does not",
    .usage = "doctor [--pid N | --name REGEX] [--json FILE]",
    .about = "Check what recording, classifying, tracking and paging out need, without changing "
             "anything. By default the checks are for an ordinary process of your own. It exits 0 "
             "whatever it finds.",
    .options = (const struct cli_option[]){CLI_OPTION_PID, CLI_OPTION_NAME, CLI_OPTION_JSON, {0}},
    .examples = "memrecorder doctor\n"
                "sudo memrecorder doctor --name 'java .*api.jar'\n"
                "memrecorder doctor --json - | jq '.checks[] | select(.status != \"ok\")'",
    .run = run,
};
