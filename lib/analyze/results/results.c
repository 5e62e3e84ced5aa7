#include "analyze/results/results.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analyze/analysis.h"
#include "analyze/results/parser.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/reader.h"

#define WHAT_WOULD_DO \
    "give a report (from --json), a recording (from -o), a bench file, or a directory of them"

static struct mr_report *add_run(struct mr_runs *runs, const char *path, struct mr_error *error)
{
    struct mr_report *report = runs->count < MR_RUNS_MAX ? MR_PUSH(runs) : NULL;

    if (report)
        *report = (struct mr_report){0};
    else
        mr_error_set(error, 0, "%s: too many runs; the limit is %d a side", path, MR_RUNS_MAX);
    return report;
}

/* A daemon's run is one run, however many segments it has. */
static int play_segments(const char *path, struct mr_sink sink, struct mr_error *error)
{
    MR_CLEANUP(mr_segments_free) struct mr_segments segments = {0};
    const int r = mr_segments_find(&segments, (char *[]){(char *)path, NULL}, error);

    return r < 0 ? r : mr_segments_read(&segments, sink, error);
}

/* Reads on from the `header` of `lines`; or if that is NULL, reads the segments in `path`. */
static int read_recording(struct mr_runs *runs, struct mr_lines *lines, struct mr_line header,
                          const char *path, struct mr_error *error)
{
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    struct mr_report *report = add_run(runs, path, error);

    if (!report)
        return -E2BIG;
    if (mr_analysis_new(&analysis) == 0) {
        const struct mr_sink sink = mr_analysis_sink(analysis);
        int r = lines ? mr_recording_read_lines(lines, header, sink, error)
                      : play_segments(path, sink, error);

        if (r < 0 || mr_analysis_report(analysis, report) == 0)
            return r;
    }
    return mr_error_set_errno(error, -ENOMEM, "cannot read %s", path);
}

/* Joins `line` and the rest of the file, with the lines at their numbers. */
static int read_text(struct mr_buffer *text, struct mr_lines *lines, struct mr_line line,
                     struct mr_error *error)
{
    int r = 1;

    for (size_t number = 1; number < line.number && number < MR_RESULT_BYTES_MAX; number++)
        mr_buffer_puts(text, "\n");
    for (; r > 0; r = mr_lines_next(lines, &line, error)) {
        if (text->length + line.length > MR_RESULT_BYTES_MAX)
            return mr_lines_fail(lines, error, "the file is larger than the limit of %s",
                                 mr_units_size(MR_RESULT_BYTES_MAX).text);
        mr_buffer_printf(text, "%s\n", line.text);
    }
    if (r == 0 && text->failed)
        return mr_error_set_errno(error, -ENOMEM, "cannot read %s", mr_lines_name(lines));
    return r;
}

static int refuse_at(const char *path, const char *text, const char *at, const char *cause,
                     struct mr_error *error)
{
    size_t number = 1;

    for (const char *c = text; at && c < at && c[0] && c[1]; c++)
        number += *c == '\n';
    return mr_error_set(error, -EBADMSG, "%s:%zu: %s", path, number, cause);
}

static int parse_document(cJSON **root, const char *text, const char *path, struct mr_error *error)
{
    const char *end = NULL;

    *root = cJSON_ParseWithOpts(text, &end, false);
    if (!*root)
        return refuse_at(path, text, end, "the JSON is cut off or damaged", error);

    const bool is_array = cJSON_IsArray(*root);
    const char *schema = mr_parse_string(is_array ? (*root)->child : *root, "schema");

    if (mr_text_starts_with(schema, MR_RECORDING_FAMILY))
        return mr_error_set(error, -EBADMSG,
                            "%s: this recording was reformatted, and must have one JSON object "
                            "per line; 'jq -c %s' restores that",
                            path, is_array ? ".[]" : ".");
    if (is_array && mr_text_starts_with(schema, "memrecorder."))
        return mr_error_set(error, -EBADMSG,
                            "%s: this is an array of results; put each in a file of its own", path);

    /* Ignoring a second result would silently leave a run out. */
    end += strspn(end, " \t\n");
    if (schema[0] && *end)
        return refuse_at(
            path, text, end,
            strchr(end, '{')
                ? "a second result follows; put each in a file of its own, in one directory"
                : "text follows the JSON",
            error);
    return 0;
}

static int add_report(struct mr_runs *runs, const cJSON *object, const char *path,
                      struct mr_error *error)
{
    struct mr_report *report = add_run(runs, path, error);
    struct mr_error cause;

    if (!report)
        return -E2BIG;

    int r = mr_results_parse_report(report, object, &cause);
    return r < 0 ? mr_error_set(error, r, "%s: %s", path, cause.message) : 0;
}

/* Returns -ENOMSG for a document of another kind. */
static int read_document(struct mr_runs *runs, struct mr_lines *lines, struct mr_line first,
                         struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    MR_CLEANUP(mr_json_freep) cJSON *root = NULL;
    const char *path = mr_lines_name(lines);
    int r = read_text(&text, lines, first, error);

    if (r == 0)
        r = parse_document(&root, mr_buffer_text(&text), path, error);
    mr_buffer_free(&text);
    if (r < 0)
        return r;

    const char *schema = mr_parse_string(root, "schema");
    const cJSON *list = cJSON_GetObjectItem(root, "runs"), *run;
    int64_t max_runs;

    if (mr_text_same_name(schema, "memrecorder.report/1"))
        return add_report(runs, root, path, error);
    if (mr_text_same_name(schema, "memrecorder.bench/1")) {
        if (cJSON_GetArraySize(list) == 0)
            return mr_error_set(error, -EBADMSG, "%s: this bench file has no runs", path);
        if (mr_json_get_integer(cJSON_GetObjectItem(root, "max_runs"), 1, MR_RUNS_MAX, &max_runs))
            runs->max_runs = (size_t)max_runs;
        cJSON_ArrayForEach(run, list)
            r = r < 0 ? r : add_report(runs, run, path, error);
        return r;
    }
    if (mr_text_starts_with(schema, "memrecorder.report/") ||
        mr_text_starts_with(schema, "memrecorder.bench/"))
        return mr_error_set(error, -EBADMSG, "%s: this is a %.40s; use a newer memrecorder", path,
                            schema);
    if (!schema[0] && cJSON_HasObjectItem(root, "us"))
        return mr_error_set(error, -EBADMSG, "%s: this recording has lost its first line", path);
    return mr_error_set(error, -ENOMSG, "%s: %s%.40s; " WHAT_WOULD_DO, path,
                        schema[0] ? "this is a " : "this JSON has no schema", schema);
}

static int read_file(struct mr_runs *runs, const char *path, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    int r = mr_lines_open(&lines, path, MR_RESULT_BYTES_MAX, error);
    struct mr_line line;

    if (r < 0)
        return r;
    while ((r = mr_lines_next(lines, &line, error)) > 0) {
        const char first = line.text[strspn(line.text, " \t")];

        if (mr_recording_is_header(line.text))
            return read_recording(runs, lines, line, mr_lines_name(lines), error);
        if (first == '{' || first == '[')
            return read_document(runs, lines, line, error);
        if (first != '\0')
            return mr_lines_fail(lines, error, "this is not JSON; " WHAT_WOULD_DO);
    }
    return r < 0 ? r : mr_lines_fail(lines, error, "the file is empty; " WHAT_WOULD_DO);
}

/* With both -o and --json, a run leaves two files. */
static void drop_duplicate_run(struct mr_runs *runs, size_t first)
{
    struct mr_report *last = &runs->items[runs->count - 1];

    for (const struct mr_report *known = &runs->items[first]; known < last; known++) {
        if (known->target.pid == last->target.pid && known->duration == last->duration &&
            known->footprint.metrics[MR_RSS].mean == last->footprint.metrics[MR_RSS].mean &&
            (known->footprint.timelines[MR_RSS].count == 0) !=
                (last->footprint.timelines[MR_RSS].count == 0)) {
            mr_report_free(last);
            runs->count--;
            return;
        }
    }
}

/* Returns true for "a.json" and "a.jsonl", also with the suffix of a compressor. */
static bool is_named_json(const char *name)
{
    static const char *const packings[] = {"", ".gz", ".xz", ".bz2", ".zst", ".zip"};

    for (size_t i = 0; i < 2 * MR_COUNT_OF(packings); i++) {
        char pattern[16];

        (void)snprintf(pattern, sizeof(pattern), "*.json%s%s", i % 2 ? "l" : "", packings[i / 2]);
        if (fnmatch(pattern, name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static int add_source(struct mr_runs *runs, const char *path, struct mr_error *error)
{
    char *copy = MR_RESERVE(&runs->sources, runs->sources.count + 1) ? strdup(path) : NULL;

    if (!copy)
        return mr_error_set_errno(error, -ENOMEM, "cannot read %s", path);
    runs->sources.items[runs->sources.count++] = copy;
    return 0;
}

static int read_entry(struct mr_runs *runs, size_t first, const char *folder, const char *name,
                      struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer path = {0};
    const size_t before = runs->count;
    struct stat status;

    mr_buffer_printf(&path, "%s%s%s", folder, mr_text_ends_with(folder, "/") ? "" : "/", name);
    if (name[0] == '.' || (stat(mr_buffer_text(&path), &status) == 0 && !S_ISREG(status.st_mode)))
        return 0;

    /*
     * An unreadable result is an error, lest a run be left out. A log or a page beside it is
     * ignored.
     */
    int r = read_file(runs, mr_buffer_text(&path), error);
    if (r == -ENOMSG ||
        ((r == -EBADMSG || r == -EILSEQ) && runs->count == before && !is_named_json(name)))
        return 0;
    if (r >= 0 && runs->count == before + 1)
        drop_duplicate_run(runs, first);
    return r < 0 ? r : add_source(runs, mr_buffer_text(&path), error);
}

int mr_results_read(struct mr_runs *runs, const char *path, struct mr_error *error)
{
    if (mr_segments_are_in(path))
        return read_recording(runs, NULL, (struct mr_line){0}, path, error);

    struct dirent **entries = NULL;
    const size_t first = runs->count;
    const int count = strcmp(path, "-") == 0 ? -1 : scandir(path, &entries, NULL, versionsort);
    int r = 0;

    if (count < 0)
        return read_file(runs, path, error);
    for (int i = 0; i < count; i++) {
        r = r < 0 ? r : read_entry(runs, first, path, entries[i]->d_name, error);
        free(entries[i]);
    }
    free(entries);
    if (r >= 0 && runs->count == first)
        return mr_error_set(error, -ENOENT,
                            "%s: the directory has no report, recording or bench file", path);
    return r;
}
