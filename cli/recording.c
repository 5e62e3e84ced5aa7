#include "recording.h"

#include "base/array.h"
#include "record/recording_reader.h"

static int check_not_replaced(const char *path, const struct cli_output *output)
{
    const int status = cli_check_not_input(output->path, path);

    return status == CLI_OK ? cli_check_not_input(output->json, path) : status;
}

int cli_recording_find(struct cli_recording *recording, char *const paths[],
                       const struct cli_output *output)
{
    struct mr_segments *segments = &recording->segments;
    struct mr_error error;

    recording->path = paths[0];
    if (!paths[1] && !mr_segments_are_in(paths[0]))
        return check_not_replaced(paths[0], output);

    const int result = mr_segments_find(segments, paths, &error);
    if (result < 0)
        return cli_fail_input(result, &error);
    MR_FOR_EACH(file, segments) {
        if (check_not_replaced(file->path, output) != CLI_OK)
            return CLI_USAGE;
    }
    if (segments->latest && segments->runs == 1)
        cli_notice("reading the only run, %s", segments->latest);
    else if (segments->latest)
        cli_notice("reading the latest of %zu runs, %s", segments->runs, segments->latest);
    return CLI_OK;
}

int cli_recording_read(const struct cli_recording *recording, struct mr_sink sink,
                       struct mr_error *error)
{
    return recording->segments.count > 0 ? mr_segments_read(&recording->segments, sink, error)
                                         : mr_recording_read(recording->path, sink, error);
}

void cli_recording_free(struct cli_recording *recording)
{
    mr_segments_free(&recording->segments);
}
