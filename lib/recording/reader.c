#include "recording/reader.h"

#include <errno.h>
#include <string.h>

#include "base/file_kind.h"
#include "base/text.h"
#include "recording/decoder.h"

#define HOW_TO_MAKE_ONE "'memrecorder record -o FILE' writes one"

struct reader {
    struct mr_lines *lines;
    struct mr_line line; /* without its leading blanks */
    cJSON *object;       /* NULL unless the line is one JSON object */
    struct mr_decoder decoder;
    struct mr_error *error;
};

static void reader_free(struct reader *reader)
{
    mr_json_freep(&reader->object);
    mr_decoder_free(&reader->decoder);
}

/* 1 with a line that is not blank, 0 at the end. */
static int next_line(struct reader *reader)
{
    struct mr_line *line = &reader->line;

    mr_json_freep(&reader->object);
    reader->object = NULL;
    do {
        int result = mr_lines_next(reader->lines, line, reader->error);
        if (result <= 0)
            return result;

        size_t blanks = strspn(line->text, " \t");
        line->text += blanks;
        line->length -= blanks;
    } while (line->length == 0);

    if (line->text[0] == '{' && strlen(line->text) == line->length)
        reader->object = cJSON_ParseWithOpts(line->text, NULL, true);
    return 1;
}

/* Gives the decoder's failure its place in the file. */
static int explain(const struct reader *reader, int result)
{
    if (result >= 0)
        return 0;
    if (reader->decoder.invalid)
        return mr_lines_fail(reader->lines, reader->error, "%s", reader->decoder.cause.message);
    return mr_error_set_errno(reader->error, result, "cannot replay the recording");
}

static const char *schema_of(const struct reader *reader)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(reader->object, "schema"));
}

/* 0, unless this line is a header that cannot be used. */
static int refuse_bad_header(const struct reader *reader)
{
    const char *text = reader->line.text;
    const char *schema = schema_of(reader);

    if (schema && mr_text_starts_with(schema, MR_RECORDING_FAMILY))
        return mr_lines_fail(reader->lines, reader->error,
                             "this is a %.40s, and this version reads only " MR_RECORDING_SCHEMA
                             "; use a newer memrecorder",
                             schema);
    if (strstr(text, "\"" MR_RECORDING_FAMILY))
        return mr_lines_fail(reader->lines, reader->error,
                             "the recording's header is cut off or damaged");
    return 0;
}

static int find_header(struct reader *reader, struct mr_segment_mark *mark)
{
    int result = mr_file_kind_expect(reader->lines, MR_FILE_RECORDING, reader->error);

    for (int strays = 0; result == 0 && strays <= MR_STRAY_LINES_MAX; strays++) {
        result = next_line(reader);
        if (result == 0 && strays == 0)
            return mr_lines_fail(reader->lines, reader->error,
                                 "the file is empty, not a recording; " HOW_TO_MAKE_ONE);
        if (result <= 0)
            break;

        const char *schema = schema_of(reader);
        if (schema && mr_text_same_name(schema, MR_RECORDING_SCHEMA))
            return explain(reader, mr_decoder_get_mark(&reader->decoder, reader->object, mark));
        if (strays == 0) /* the message, unless a header follows */
            mr_lines_fail(reader->lines, reader->error,
                          "not a recording, which starts with {\"schema\":\"" MR_RECORDING_SCHEMA
                          "\"; " HOW_TO_MAKE_ONE);
        result = refuse_bad_header(reader);
    }
    return result < 0 ? result : -EBADMSG;
}

/* A last line that is no JSON is forgiven: the file was cut there, or it is a prompt. */
static int read_broken_line(struct reader *reader)
{
    mr_lines_fail(reader->lines, reader->error, "the line is not one JSON object");

    int result = next_line(reader);
    return result > 0 ? -EBADMSG : result;
}

static int read_events(struct reader *reader)
{
    for (;;) {
        int result = next_line(reader);
        if (result <= 0)
            return result;
        if (!reader->object)
            return read_broken_line(reader);
        if (schema_of(reader))
            return mr_lines_fail(reader->lines, reader->error,
                                 "a second header; a file holds one recording");
        if (reader->decoder.ended)
            return mr_lines_fail(reader->lines, reader->error,
                                 "the recording goes on after its end");

        result = explain(reader, mr_decoder_take(&reader->decoder, reader->object));
        if (result < 0)
            return result;
    }
}

int mr_recording_read_segment(struct mr_lines *lines, struct mr_splice *splice,
                              struct mr_error *error)
{
    MR_CLEANUP(reader_free) struct reader reader = {.lines = lines, .error = error};
    struct mr_segment_mark mark = {0};
    int result = find_header(&reader, &mark);

    if (result < 0)
        return result;
    reader.decoder.sink = mr_splice_enter(splice, &mark);
    result = explain(&reader, mr_decoder_take_header(&reader.decoder, reader.object));
    return result < 0 ? result : read_events(&reader);
}

int mr_recording_read_lines(struct mr_lines *lines, struct mr_sink sink, struct mr_error *error)
{
    MR_CLEANUP(mr_splice_free) struct mr_splice splice = {.sink = sink};

    return mr_recording_read_segment(lines, &splice, error);
}

int mr_recording_read_mark(const char *path, struct mr_segment_mark *mark, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    const int result = mr_lines_open(&lines, path, MR_RECORDING_LINE_MAX, error);
    MR_CLEANUP(reader_free) struct reader reader = {.lines = lines, .error = error};

    return result < 0 ? result : find_header(&reader, mark);
}

int mr_recording_read(const char *path, struct mr_sink sink, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    int result = mr_lines_open(&lines, path, MR_RECORDING_LINE_MAX, error);

    return result < 0 ? result : mr_recording_read_lines(lines, sink, error);
}
