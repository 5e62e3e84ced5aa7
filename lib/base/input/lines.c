#include "base/input/lines.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

#define CHUNK_BYTES 512

struct mr_lines {
    const char *path;
    FILE *file;
    size_t max_line_bytes;
    size_t number;
    struct {
        char *items;
        size_t count, capacity;
    } text;
};

int mr_lines_open(struct mr_lines **lines, const char *path, size_t max_line_bytes,
                  struct mr_error *error)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    struct mr_lines *opened = calloc(1, sizeof(*opened));

    *lines = NULL;
    if (!opened)
        return mr_error_set_errno(error, -ENOMEM, "cannot read %s", path);
    opened->path = is_stdin ? "standard input" : path;
    opened->max_line_bytes = max_line_bytes;
    opened->file = is_stdin ? stdin : fopen(path, "re");
    if (!opened->file) {
        const int result = mr_error_set_errno(error, -errno, "cannot open %s", path);

        free(opened);
        return result;
    }
    *lines = opened;
    return 0;
}

const char *mr_lines_name(const struct mr_lines *lines)
{
    return lines->path;
}

/* Reads up to a newline, or until the limit is passed. Returns 1 if a newline came, 0 or -errno. */
static int read_line(struct mr_lines *lines)
{
    for (lines->text.count = 0; lines->text.count <= lines->max_line_bytes;) {
        if (!MR_RESERVE(&lines->text, lines->text.count + CHUNK_BYTES))
            return -ENOMEM;

        /* fgets() gives no length, and the line may hold NUL bytes. The last one ends it. */
        char *chunk = memset(lines->text.items + lines->text.count, ' ', CHUNK_BYTES);
        if (!fgets(chunk, CHUNK_BYTES, lines->file))
            return ferror(lines->file) ? -errno : 0;

        const char *end = memrchr(chunk, '\0', CHUNK_BYTES);
        const bool ended = end[-1] == '\n';
        lines->text.count += (size_t)(end - chunk) - ended;
        if (ended)
            return 1;
    }
    return 0;
}

int mr_lines_next(struct mr_lines *lines, struct mr_line *line, struct mr_error *error)
{
    const int ended = read_line(lines);
    char *text = lines->text.items;
    size_t length = lines->text.count;

    if (ended < 0)
        return mr_error_set_errno(error, ended, "cannot read %s", lines->path);
    if (!ended && length == 0)
        return 0;
    *line = (struct mr_line){.number = ++lines->number, .ended = ended};
    while (length > 0 && text[length - 1] == '\r')
        length--;
    text[length] = '\0';

    if (strlen(text) != length) {
        mr_lines_fail(lines, error,
                      "the file holds NUL bytes, so it is not UTF-8 text; convert it with iconv, "
                      "or unpack it");
        return -EILSEQ;
    }
    if (!ended && lines->number == 1 && strchr(text, '\r')) {
        mr_lines_fail(lines, error, "the lines end in CR alone; convert them with tr '\\r' '\\n'");
        return -EILSEQ;
    }
    if (lines->text.count > lines->max_line_bytes) {
        mr_lines_fail(lines, error, "the line is longer than the limit of %s",
                      mr_units_size(lines->max_line_bytes).text);
        return -E2BIG;
    }

    /* Files that were joined have a byte order mark further down too. */
    const size_t mark = mr_text_starts_with(text, MR_TEXT_BOM) ? strlen(MR_TEXT_BOM) : 0;
    line->text = text + mark;
    line->length = length - mark;
    return 1;
}

int mr_lines_fail(const struct mr_lines *lines, struct mr_error *error, const char *format, ...)
{
    char cause[sizeof(error->message)];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);
    return mr_error_set(error, -EBADMSG, "%s:%zu: %s", lines->path, MR_MAX(lines->number, 1),
                        cause);
}

void mr_lines_closep(struct mr_lines **lines)
{
    if (!*lines)
        return;
    if ((*lines)->file != stdin)
        (void)fclose((*lines)->file);
    free((*lines)->text.items);
    free(*lines);
    *lines = NULL;
}
