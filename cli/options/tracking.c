#include "cli/options/tracking.h"

#include "base/units.h"

#define SAMPLE_BYTES_MAX MR_GIB

static int take_mode(const struct cli_option *option, const char *value, enum mr_track_mode *mode)
{
    size_t index = 0;
    int status = value ? cli_choice(option, value, mr_track_mode_names + MR_TRACK_SUMMARY,
                                    MR_TRACK_MODE_COUNT - MR_TRACK_SUMMARY, &index)
                       : CLI_OK;

    *mode = (enum mr_track_mode)(MR_TRACK_SUMMARY + index);
    return status;
}

static int take_sample(const char *value, uint64_t *bytes)
{
    if (mr_units_parse_size(value, bytes) < 0 || *bytes < 1 || *bytes > SAMPLE_BYTES_MAX)
        return cli_fail(CLI_USAGE, "--track-sample: '%s' is not a size from 1 to %s, such as 64K",
                        value, mr_units_size(SAMPLE_BYTES_MAX).text);
    return CLI_OK;
}

bool cli_tracking_owns(const struct cli_option *option)
{
    return option->id >= CLI_TRACK && option->id < CLI_TRACKING_END;
}

int cli_tracking_take(struct mr_tracking *tracking, const struct cli_option *option,
                      const char *value)
{
    if (option->id == CLI_TRACK)
        return take_mode(option, value, &tracking->mode);
    if (option->id == CLI_TRACK_SAMPLE)
        return take_sample(value, &tracking->sample_bytes);
    tracking->thread = true;
    return CLI_OK;
}

int cli_tracking_settle(struct mr_tracking *tracking, const struct cli_command *command,
                        bool launched)
{
    struct mr_error error;

    if (!launched && (tracking->sample_bytes || tracking->thread))
        return cli_usage(command, "--track-sample and --track-thread are for a program that is "
                                  "launched: a running one has read its environment");
    if (tracking->sample_bytes && tracking->mode == MR_TRACK_SUMMARY)
        return cli_usage(command, "--track-sample spaces out call stacks, and a summary has none: "
                                  "use --track=detail");
    if (tracking->sample_bytes)
        tracking->mode = MR_TRACK_DETAIL;
    else if (tracking->thread && tracking->mode == MR_TRACK_OFF)
        tracking->mode = MR_TRACK_SUMMARY;

    if (launched && tracking->mode != MR_TRACK_OFF &&
        (mr_library_find(tracking->library, &error) < 0 ||
         mr_library_make_preloadable(tracking->library, &error) < 0))
        return cli_fail(CLI_FAILED, "--track: %s", error.message);
    return CLI_OK;
}
