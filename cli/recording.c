#include "cli/recording.h"

#include "analyze/results/results.h"
#include "base/array.h"
#include "recording/reader.h"

int cli_recording_find(struct cli_recording *recording, char *const paths[])
{
    struct mr_segments *segments = &recording->segments;
    struct mr_error error;

    recording->path = paths[0];
    if (!paths[1] && !mr_segments_are_in(paths[0]))
        return cli_protect_input(paths[0]);

    const int result = mr_segments_find(segments, paths, &error);
    if (result < 0)
        return cli_fail_input(result, &error);
    MR_FOR_EACH(file, segments) {
        const int status = cli_protect_input(file->path);

        if (status != CLI_OK)
            return status;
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

int cli_runs_read(struct mr_runs *runs, const char *path)
{
    struct mr_error error;
    const int result = mr_results_read(runs, path, &error);
    int status = result < 0 ? cli_fail_input(result, &error) : CLI_OK;

    MR_FOR_EACH(source, &runs->sources)
        status = status == CLI_OK ? cli_protect_input(*source) : status;
    return status;
}
