#include "cli/allocations.h"

#include <string.h>

#include "analyze/analysis.h"
#include "base/array.h"
#include "cli/recording.h"
#include "output/allocations.h"
#include "output/difference.h"

#define PHASES_LISTED_MAX 12

static bool has_format(const struct cli_output *output, enum mr_format_id id)
{
    return output->format == &mr_formats[id];
}

bool cli_allocation_view_wanted(const struct cli_allocation_view *view,
                                const struct cli_output *output)
{
    return view->baseline || has_format(output, MR_FORMAT_FOLDED);
}

int cli_allocation_view_check(const struct cli_allocation_view *view,
                              const struct cli_output *output)
{
    if (view->baseline && output->format && !has_format(output, MR_FORMAT_TEXT) &&
        !has_format(output, MR_FORMAT_JSON))
        return cli_usage(&cli_report, "--baseline gives text or json, not %s",
                         output->format->name);
    if (view->allocated && !has_format(output, MR_FORMAT_FOLDED))
        return cli_usage(&cli_report, "--allocated is for --format folded");
    if (view->phase && !cli_allocation_view_wanted(view, output))
        return cli_usage(&cli_report, "--phase is for --baseline or --format folded");
    return CLI_OK;
}

static bool find_phase(struct mr_moment *moment, const char *name)
{
    const struct mr_phases *phases = &moment->report->phases;

    for (size_t i = 0; i < phases->count; i++) {
        if (strcmp(phases->items[i].name, name) == 0) {
            moment->phase = i;
            return true;
        }
    }
    return false;
}

static int fail_for_phase(const struct mr_moment *moment, const char *name, const char *also)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};
    const struct mr_phases *phases = &moment->report->phases;

    for (size_t i = 0; i < MR_MIN(phases->count, PHASES_LISTED_MAX); i++)
        mr_buffer_printf(&names, "%s%s", i > 0 ? ", " : "", phases->items[i].name);
    if (phases->count > PHASES_LISTED_MAX)
        mr_buffer_printf(&names, " and %zu more", phases->count - PHASES_LISTED_MAX);
    return cli_fail(CLI_USAGE, "%s has no phase '%s'%s; it has %s", moment->name, name, also,
                    phases->count > 0 ? mr_buffer_text(&names)
                                      : "none, and 'memrecorder mark' begins one");
}

/* At the end of `phase`, or with NULL of the run. */
static int choose_moment(struct mr_moment *moment, const char *name, const struct mr_report *report,
                         const char *phase)
{
    *moment = (struct mr_moment){name, report, MR_RUN_END};
    if (report->allocations.mode == MR_TRACK_OFF)
        return cli_fail(CLI_USAGE, "%s has no tracked allocations: record it with --track", name);
    return !phase || find_phase(moment, phase) ? CLI_OK : fail_for_phase(moment, phase, "");
}

static int replay(struct mr_report *report, char *path)
{
    MR_CLEANUP(cli_recording_free) struct cli_recording recording = {0};
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    struct mr_error error;
    const int status = cli_recording_find(&recording, (char *const[]){path, NULL});

    if (status != CLI_OK)
        return status;
    if (mr_analysis_new(&analysis) < 0)
        return cli_fail_memory();

    const int result = cli_recording_read(&recording, mr_analysis_sink(analysis), &error);
    if (result < 0)
        return cli_fail_input(result, &error);
    return mr_analysis_report(analysis, report) < 0 ? cli_fail_memory() : CLI_OK;
}

/* Cuts `path` to the longest part before a colon that is a file, since both may have colons. */
static bool find_file(char *path)
{
    while (strcmp(path, "-") != 0 && access(path, F_OK) != 0) {
        char *colon = strrchr(path, ':');

        if (!colon)
            return false;
        *colon = '\0';
    }
    return true;
}

/* A baseline in a recording of its own. */
struct other {
    char *path;
    struct mr_report report;
};

static void other_free(struct other *other)
{
    free(other->path);
    mr_report_free(&other->report);
}

static int choose_baseline(struct mr_moment *base, struct other *other, const char *wish,
                           const struct mr_moment *new)
{
    *base = *new;
    if (find_phase(base, wish))
        return CLI_OK;
    other->path = strdup(wish);
    if (!other->path)
        return cli_fail_memory();
    if (!find_file(other->path))
        return fail_for_phase(new, wish, ", and there is no such file");
    if (strcmp(other->path, "-") == 0 && strcmp(new->name, "-") == 0)
        return cli_usage(&cli_report, "only one recording can come from standard input");

    const char *rest = wish + strlen(other->path);
    int status = replay(&other->report, other->path);

    if (status == CLI_OK)
        status = choose_moment(base, other->path, &other->report, rest[0] ? rest + 1 : NULL);
    return status;
}

static int write_difference(const char *path, bool as_json, const struct mr_difference *difference)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    const struct mr_style style = cli_output_style(path);

    for (int side = 0; side < MR_SIDE_COUNT; side++) {
        const struct mr_moment *moment = &difference->moments[side];

        if (!moment->report->complete)
            mr_warnings_add(&warnings, "cut_off", "%s was cut off, so its end is the cut.",
                            moment->name);
        if (moment->report->allocations.overflow > 0)
            mr_warnings_add(&warnings, "track_overflow",
                            "A table was full in %s, so some owners are missing.", moment->name);
    }
    if (as_json)
        mr_output_difference_json(&out, difference, &warnings);
    else
        mr_output_difference_text(&out, &style, difference, &warnings);
    return cli_write(path, &out);
}

static int deliver_difference(const char *baseline, const struct cli_output *output,
                              const struct mr_moment *new)
{
    MR_CLEANUP(other_free) struct other other = {0};
    MR_CLEANUP(mr_difference_free) struct mr_difference difference = {0};
    struct mr_moment base;
    int status = choose_baseline(&base, &other, baseline, new);

    if (status != CLI_OK)
        return status;
    if (mr_difference_of_moments(&difference, base, *new) < 0)
        return cli_fail_memory();
    if (output->json)
        status = write_difference(output->json, true, &difference);
    if (output->path &&
        write_difference(output->path, has_format(output, MR_FORMAT_JSON), &difference) != CLI_OK)
        status = CLI_FAILED;
    return status;
}

int cli_allocation_view_deliver(const struct cli_allocation_view *view,
                                const struct cli_output *output, const char *input,
                                const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_moment moment;
    int status = choose_moment(&moment, input, report, view->phase);

    if (status != CLI_OK)
        return status;
    if (view->baseline)
        return deliver_difference(view->baseline, output, &moment);
    if (output->json)
        status = cli_write_report_json(output->json, report);
    mr_output_folded(&out, &report->allocations, moment.phase,
                     view->allocated ? MR_HELD_ALLOCATED : MR_HELD_LIVE);
    cli_output_warnings(output->format, &report->warnings);
    return cli_write(output->path, &out) == CLI_OK ? status : CLI_FAILED;
}
