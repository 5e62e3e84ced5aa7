#include "output/top.h"

#include <string.h>

#include "cli/cli.h"
#include "launch/self.h"
#include "watch/host.h"

/* Growth needs two light samples after the first walks. */
#define ONCE_DURATION (5 * MR_GROUP_PERIOD / 2)

struct request {
    struct cli_request common;
    int64_t duration;
};

/* clang-format off */
static const struct mr_setting options[] = {
    {.flag = "duration", .kind = &mr_kind_duration, MR_FIELD(struct request, duration),
     .value = "TIME", .help = "watch for this long after the first page walks",
     .manual = "Watch for this long after the first page walks. By default that is until Ctrl-C on "
               "a terminal, and otherwise 2.5 s."},

    CLI_SHARED_SETTINGS,
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

static int draw(const struct mr_host *host, struct cli_live *live)
{
    MR_CLEANUP(mr_host_table_free) struct mr_host_table table = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);
    const int result = cli_live_is_due(live) ? mr_host_read(host, &table) : 1;

    if (result == 0) {
        mr_output_top_text(&text, &style, &table);
        cli_live_draw(live, mr_buffer_text(&text));
    }
    return MR_MIN(result, 0);
}

/* `live` is NULL if nothing is drawn meanwhile. */
static int watch_host(struct mr_host *host, const struct request *request, struct cli_live *live)
{
    const int64_t duration = request->duration ?: (live ? INT64_MAX / 2 : ONCE_DURATION);
    int64_t end = INT64_MAX, next_frame = live ? mr_clock_now() + MR_SECOND / 4 : INT64_MAX;
    int result = 0;

    while (result == 0 && mr_clock_now() < end) {
        result = mr_host_turn(host, MR_MIN(end, next_frame));
        if (end == INT64_MAX && mr_host_is_walked(host))
            end = mr_clock_now() + MR_MIN(duration, INT64_MAX / 2);
        if (result == 0 && mr_clock_now() >= next_frame) {
            result = draw(host, live);
            next_frame = mr_clock_now() + request->common.settings.sampling.interval;
        }
    }
    return result;
}

static int run(void *context)
{
    MR_CLEANUP(mr_host_freep) struct mr_host *host = NULL;
    MR_CLEANUP(mr_host_table_free) struct mr_host_table table = {0};
    const struct request *request = context;
    const struct mr_style style = cli_style(STDOUT_FILENO);
    const bool is_live = cli_is_screen(STDOUT_FILENO) && !request->common.output.json;
    struct cli_live live = {.on_stdout = true};
    struct cli_result written = {0};
    const int status = cli_check_output(request->common.output.json);

    if (status != CLI_OK)
        return status;
    mr_startup_prepare_to_watch();

    const int result = mr_host_new(&host, &request->common.settings.sampling)
                           ?: watch_host(host, request, is_live ? &live : NULL)
                           ?: mr_host_read(host, &table);

    cli_live_erase(&live);
    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot watch the processes in /proc: %s", strerror(-result));
    mr_output_top_text(&written.text, &style, &table);
    mr_output_top_json(&written.json, &table);
    return cli_result_write(&request->common, &written);
}

const struct cli_command cli_top = {
    .name = "top",
    .summary = "list the host's containers, services and programs by PSS",
    .usage = "top [OPTION...]",
    .about = "Show a row for each container and each service, and for the other processes by "
             "their name: its PSS, its growth, how far it is from its limit, its runtime and its "
             "largest categories. On a terminal the table is refreshed until you press Ctrl-C. "
             "Otherwise, or with --json, it is written once.",
    .options = options,
    .examples = "sudo memrecorder top\n"
                "sudo memrecorder top --duration 1m --json - | jq '.rows[0]'",
    .request_size = sizeof(struct request),
    .run = run,
};
