#include "recording/reader.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/containers.h"
#include "base/text.h"
#include "recording/decoder.h"

#define BLANKS " \t"
#define HOW_TO_MAKE_ONE "'memrecorder record -o FILE' writes one"

struct reader {
    struct mr_lines *lines;
    struct mr_line line;
    cJSON *object; /* NULL unless the line is one JSON object */
    struct mr_decoder decoder;
    struct mr_error *error;
};

static void reader_free(struct reader *reader)
{
    mr_json_freep(&reader->object);
    mr_decoder_free(&reader->decoder);
}

static cJSON *parse_object(const char *text)
{
    return text[strspn(text, BLANKS)] == '{' ? cJSON_ParseWithOpts(text, NULL, true) : NULL;
}

/* Returns 1 with a line that is not blank, 0 at the end, or the error of mr_lines_next(). */
static int next_line(struct reader *reader)
{
    int result;

    mr_json_freep(&reader->object);
    do
        result = mr_lines_next(reader->lines, &reader->line, reader->error);
    while (result > 0 && strspn(reader->line.text, BLANKS) == reader->line.length);
    if (result > 0)
        reader->object = parse_object(reader->line.text);
    return result;
}

/* Sets the error for a failure of the decoder, with the file and the line. Passes 0 through. */
static int describe_failure(const struct reader *reader, int result)
{
    if (result >= 0)
        return 0;
    if (reader->decoder.invalid)
        return mr_lines_fail(reader->lines, reader->error, "%s", reader->decoder.cause.message);
    return mr_error_set_errno(reader->error, result, "cannot replay the recording");
}

static const char *schema_of(const cJSON *object)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, "schema"));
}

bool mr_recording_is_header(const char *line)
{
    if (line[strspn(line, BLANKS)] != '{' || !strstr(line, "\"" MR_RECORDING_FAMILY))
        return false;

    MR_CLEANUP(mr_json_freep) cJSON *object = parse_object(line);
    return !object || mr_text_starts_with(schema_of(object) ?: "", MR_RECORDING_FAMILY);
}

static int refuse_header(const struct reader *reader)
{
    const char *schema = schema_of(reader->object);
    const char *text = reader->line.text + strspn(reader->line.text, BLANKS);

    if (mr_recording_is_header(text) && schema)
        return mr_lines_fail(reader->lines, reader->error,
                             "this is a %.40s, and this version reads only " MR_RECORDING_SCHEMA
                             "; use a newer memrecorder",
                             schema);
    if (mr_recording_is_header(text))
        return mr_lines_fail(reader->lines, reader->error,
                             "the recording's header is cut off or damaged");
    if (schema || strcmp(text, "{") == 0 || strcmp(text, "[") == 0)
        return mr_lines_fail(reader->lines, reader->error,
                             "this is a JSON document, not a recording, which has one object on "
                             "each line. A report or a bench file is read by 'compare' and by "
                             "'report --format markdown'; 'jq -c %s' restores a recording that "
                             "was reformatted",
                             text[0] == '[' ? ".[]" : ".");
    return mr_lines_fail(reader->lines, reader->error,
                         "not a recording, which starts with {\"schema\":\"" MR_RECORDING_SCHEMA
                         "\"; " HOW_TO_MAKE_ONE);
}

/* Checks the header, which is the current line if the reader has one, and otherwise the next. */
static int read_header(struct reader *reader, struct mr_segment_mark *mark)
{
    const int result = reader->line.text ? 1 : next_line(reader);

    if (result < 0)
        return result;
    if (result == 0)
        return mr_lines_fail(reader->lines, reader->error,
                             "the file is empty, not a recording; " HOW_TO_MAKE_ONE);
    if (!mr_text_same_name(schema_of(reader->object) ?: "", MR_RECORDING_SCHEMA))
        return refuse_header(reader);
    return describe_failure(reader, mr_decoder_get_mark(&reader->decoder, reader->object, mark));
}

/* A killed recorder leaves half a line at the end of its file, and a power cut leaves NUL bytes. */
static int read_broken_line(struct reader *reader)
{
    mr_lines_fail(reader->lines, reader->error, "the line is not one JSON object");
    return reader->decoder.ended || next_line(reader) != 0 ? -EBADMSG : 0;
}

static int read_events(struct reader *reader)
{
    for (;;) {
        int result = next_line(reader);
        if (result <= 0 && result != -EILSEQ)
            return result;
        if (!reader->object)
            return read_broken_line(reader);
        if (schema_of(reader->object))
            return mr_lines_fail(reader->lines, reader->error,
                                 "a second header; a file holds one recording");
        if (reader->decoder.ended)
            return mr_lines_fail(reader->lines, reader->error,
                                 "the recording goes on after its end");

        result = describe_failure(reader, mr_decoder_take(&reader->decoder, reader->object));
        if (result < 0)
            return result;
    }
}

static int read_file(struct reader *reader, struct mr_splice *splice)
{
    struct mr_segment_mark mark = {0};
    int result = read_header(reader, &mark);

    if (result < 0)
        return result;
    reader->decoder.sink = mr_splice_enter(splice, &mark);
    result = describe_failure(reader, mr_decoder_take_header(&reader->decoder, reader->object));
    return result < 0 ? result : read_events(reader);
}

int mr_recording_read_segment(const char *path, struct mr_splice *splice, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    const int result = mr_lines_open(&lines, path, MR_RECORDING_LINE_MAX, error);
    MR_CLEANUP(reader_free) struct reader reader = {.lines = lines, .error = error};

    return result < 0 ? result : read_file(&reader, splice);
}

int mr_recording_read_lines(struct mr_lines *lines, struct mr_line header, struct mr_sink sink,
                            struct mr_error *error)
{
    MR_CLEANUP(mr_splice_free) struct mr_splice splice = {.sink = sink};
    MR_CLEANUP(reader_free)
    struct reader reader = {
        .lines = lines, .line = header, .object = parse_object(header.text), .error = error};

    return read_file(&reader, &splice);
}

int mr_recording_read_mark(const char *path, struct mr_segment_mark *mark, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    const int result = mr_lines_open(&lines, path, MR_RECORDING_LINE_MAX, error);
    MR_CLEANUP(reader_free) struct reader reader = {.lines = lines, .error = error};

    return result < 0 ? result : read_header(&reader, mark);
}

int mr_recording_read(const char *path, struct mr_sink sink, struct mr_error *error)
{
    MR_CLEANUP(mr_splice_free) struct mr_splice splice = {.sink = sink};

    return mr_recording_read_segment(path, &splice, error);
}

struct listing {
    struct dirent **entries;
    int count; /* or -1 */
};

static void listing_free(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free((void *)listing->entries);
}

static int is_segment(const struct dirent *entry)
{
    return mr_segment_file_number(entry->d_name) > 0;
}

static int is_run(const struct dirent *entry)
{
    return mr_segment_folder_number(entry->d_name) > 0;
}

/* versionsort() would not do, as it treats a number with leading zeros as a fraction. */
static int by_number(const struct dirent **a, const struct dirent **b)
{
    const unsigned long left = strtoul((*a)->d_name, NULL, 10);
    const unsigned long right = strtoul((*b)->d_name, NULL, 10);

    return (left > right) - (left < right);
}

static struct listing list_folder(const char *folder, int (*filter)(const struct dirent *))
{
    struct listing listing = {0};

    listing.count = scandir(folder, &listing.entries, filter, by_number);
    return listing;
}

/* Returns a new string, or NULL when memory is out. */
static char *path_in(const char *folder, const char *name)
{
    char *path = NULL;
    const char *slash = mr_text_ends_with(folder, "/") ? "" : "/";

    return asprintf(&path, "%s%s%s", folder, slash, name) < 0 ? NULL : path;
}

bool mr_segments_are_in(const char *path)
{
    MR_CLEANUP(listing_free) struct listing segments = list_folder(path, is_segment);
    MR_CLEANUP(listing_free) struct listing runs = list_folder(path, is_run);

    if (strcmp(path, "-") == 0)
        return false;

    /* A user may well have numbered whole recordings in the same way. */
    for (int i = 0; i < segments.count; i++) {
        MR_CLEANUP(mr_freep) char *file = path_in(path, segments.entries[i]->d_name);
        struct mr_segment_mark mark = {0};

        if (file && mr_recording_read_mark(file, &mark, NULL) == 0)
            return mark.number > 0;
    }

    /* If no header could be read, mr_segments_find() will say why. */
    return segments.count > 0 || runs.count > 0;
}

/* A daemon that was killed, or is writing just now, may leave less than a header. */
static bool lacks_header(const char *path)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    struct mr_line line = {0};

    if (mr_segment_file_number(mr_text_base_name(path)) == 0 ||
        mr_lines_open(&lines, path, MR_RECORDING_LINE_MAX, NULL) < 0)
        return false;

    const int result = mr_lines_next(lines, &line, NULL);
    return (result >= 0 || result == -EILSEQ) && !line.ended;
}

static int add_file(struct mr_segments *segments, const char *path, struct mr_error *error)
{
    struct mr_segment_file file = {0};
    struct stat status;

    if (strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return mr_error_set(error, -EINVAL, "%s: each of several segments must be a regular file",
                            path);
    if (lacks_header(path))
        return 0;

    const int result = mr_recording_read_mark(path, &file.mark, error);
    if (result < 0)
        return result;
    if (file.mark.number == 0)
        return mr_error_set(error, -EINVAL,
                            "%s is a whole recording, not a segment: one recording at a time",
                            path);
    if (MR_RESERVE(segments, segments->count + 1))
        file.path = strdup(path);
    if (!file.path)
        return mr_error_set_errno(error, -ENOMEM, "cannot read %s", path);
    segments->items[segments->count++] = file;
    return 0;
}

static int add_run(struct mr_segments *segments, const char *folder, struct mr_error *error)
{
    MR_CLEANUP(listing_free) struct listing files = list_folder(folder, is_segment);

    if (files.count < 0 && errno != ENOENT && errno != ENOTDIR)
        return mr_error_set_errno(error, -errno, "cannot read %s", folder);
    for (int i = 0; i < files.count; i++) {
        MR_CLEANUP(mr_freep) char *path = path_in(folder, files.entries[i]->d_name);
        struct stat status;

        if (!path)
            return mr_error_set_errno(error, -ENOMEM, "cannot read %s", folder);
        if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
            continue;

        const int result = add_file(segments, path, error);
        if (result < 0 && result != -ENOENT)
            return result;
    }
    return 0;
}

static int add_folder(struct mr_segments *segments, const char *folder, struct mr_error *error)
{
    MR_CLEANUP(listing_free) struct listing runs = list_folder(folder, is_run);
    const size_t before = segments->count;
    int result = add_run(segments, folder, error);

    for (int i = runs.count - 1; i >= 0 && result == 0 && segments->count == before; i--) {
        free(segments->latest);
        segments->latest = path_in(folder, runs.entries[i]->d_name);
        segments->runs = (size_t)runs.count;
        result = segments->latest ? add_run(segments, segments->latest, error)
                                  : mr_error_set_errno(error, -ENOMEM, "cannot read %s", folder);
    }
    if (result == 0 && segments->count == before)
        return mr_error_set(error, -ENOENT, "%s: the directory has no segment of a recording",
                            folder);
    return result;
}

static int by_segment_number(const void *left, const void *right)
{
    const struct mr_segment_file *a = left, *b = right;

    return (a->mark.number > b->mark.number) - (a->mark.number < b->mark.number);
}

static int check_neighbours(const struct mr_segment_file *a, const struct mr_segment_file *b,
                            struct mr_error *error)
{
    if (strcmp(a->mark.run, b->mark.run) != 0)
        return mr_error_set(error, -EINVAL,
                            "%s and %s are segments of different runs: one run at a time", a->path,
                            b->path);
    if (a->mark.number == b->mark.number)
        return mr_error_set(error, -EINVAL, "%s and %s are the same segment: give it once", a->path,
                            b->path);
    return 0;
}

int mr_segments_find(struct mr_segments *segments, char *const paths[], struct mr_error *error)
{
    int result = 0;

    for (char *const *path = paths; *path && result == 0; path++) {
        struct stat status;

        result = stat(*path, &status) == 0 && S_ISDIR(status.st_mode)
                     ? add_folder(segments, *path, error)
                     : add_file(segments, *path, error);
    }
    if (result < 0)
        return result;
    if (segments->count == 0)
        return mr_error_set(error, -ENOENT, "%s: the segment has no header yet", paths[0]);
    MR_SORT(segments, by_segment_number);
    for (size_t i = 1; i < segments->count && result == 0; i++)
        result = check_neighbours(&segments->items[i - 1], &segments->items[i], error);
    return result;
}

int mr_segments_read(const struct mr_segments *segments, struct mr_sink sink,
                     struct mr_error *error)
{
    MR_CLEANUP(mr_splice_free) struct mr_splice splice = {.sink = sink};

    MR_FOR_EACH(file, segments) {
        if (splice.ended)
            return mr_error_set(error, -EBADMSG, "%s: the run goes on after its end", file->path);

        const int result = mr_recording_read_segment(file->path, &splice, error);
        if (result < 0 && result != -ENOENT)
            return result;
    }
    return splice.started ? 0 : -ENOENT;
}

void mr_segments_free(struct mr_segments *segments)
{
    MR_FOR_EACH(file, segments)
        free(file->path);
    free(segments->items);
    free(segments->latest);
    *segments = (struct mr_segments){0};
}
