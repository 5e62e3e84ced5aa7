#include "base/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

enum {
    BLOCK_BYTES = 32 * 1024,
    MAGIC_BYTES = 16 /* enough to tell a format from text */
};

struct mr_lines {
    const char *path;
    int fd;
    size_t max_line_bytes;
    size_t number;
    bool at_end;
    char line_end;
    bool is_utf16;
    iconv_t from_utf16;
    char raw[BLOCK_BYTES]; /* read, and not yet decoded */
    size_t raw_length;
    struct mr_buffer text; /* decoded */
    size_t consumed;       /* of `text`, by the lines given out */
};

static int read_more(struct mr_lines *lines, struct mr_error *error)
{
    ssize_t got = TEMP_FAILURE_RETRY(
        read(lines->fd, lines->raw + lines->raw_length, sizeof(lines->raw) - lines->raw_length));

    if (got < 0)
        return mr_error_set_errno(error, -errno, "cannot read %s", lines->path);
    lines->raw_length += (size_t)got;
    lines->at_end = got == 0;
    return 0;
}

static void drop_raw(struct mr_lines *lines, size_t length)
{
    lines->raw_length -= length;
    memmove(lines->raw, lines->raw + length, lines->raw_length);
}

static void decode_utf16(struct mr_lines *lines)
{
    char *in = lines->raw;
    size_t in_left = lines->raw_length;

    while (in_left > 0) {
        char block[4096], *out = block;
        size_t out_left = sizeof(block);
        int cause =
            iconv(lines->from_utf16, &in, &in_left, &out, &out_left) == SIZE_MAX ? errno : 0;

        mr_buffer_append(&lines->text, block, sizeof(block) - out_left);
        if (cause == EILSEQ) {
            mr_buffer_puts(&lines->text, "?");
            in += 2;
            in_left -= 2;
        } else if (cause != E2BIG) {
            break; /* half a character waits for the next block */
        }
    }
    drop_raw(lines, lines->raw_length - in_left);
}

static void decode(struct mr_lines *lines)
{
    if (lines->is_utf16) {
        decode_utf16(lines);
    } else {
        mr_buffer_append(&lines->text, lines->raw, lines->raw_length);
        lines->raw_length = 0;
    }
}

static bool raw_starts_with(const struct mr_lines *lines, const char *mark)
{
    return lines->raw_length >= strlen(mark) && memcmp(lines->raw, mark, strlen(mark)) == 0;
}

/* The name of the format, if the file is compressed or an archive; else NULL. */
static const char *find_packing(const struct mr_lines *lines)
{
    static const struct {
        const char *magic, *name;
    } formats[] = {
        {"\x1f\x8b", "gzip"},         {"\3757zXZ", "xz"},    {"BZh9", "bzip2"},
        {"\x28\xb5\x2f\xfd", "zstd"}, {"PK\x03\x04", "zip"},
    };

    for (size_t i = 0; i < MR_COUNT_OF(formats); i++) {
        if (raw_starts_with(lines, formats[i].magic))
            return formats[i].name;
    }
    return NULL;
}

static int choose_encoding(struct mr_lines *lines, struct mr_error *error)
{
    while (lines->raw_length < MAGIC_BYTES && !lines->at_end) {
        int r = read_more(lines, error);
        if (r < 0)
            return r;
    }

    const char *packing = find_packing(lines);
    if (packing)
        return mr_error_set(error, -EBADMSG, "%s: this is compressed with %s; unpack it first",
                            lines->path, packing);
    if (raw_starts_with(lines, MR_UTF8_BOM)) {
        drop_raw(lines, strlen(MR_UTF8_BOM));
    } else if (raw_starts_with(lines, "\xff\xfe") || raw_starts_with(lines, "\xfe\xff")) {
        lines->from_utf16 = iconv_open("UTF-8", "UTF-16");
        if ((intptr_t)lines->from_utf16 == -1)
            return mr_error_set_errno(error, -errno, "cannot convert %s from UTF-16", lines->path);
        lines->is_utf16 = true;
    }
    decode(lines);
    return 0;
}

int mr_lines_open(struct mr_lines **lines, const char *path, size_t max_line_bytes,
                  struct mr_error *error)
{
    struct mr_lines *opened = calloc(1, sizeof(*opened));
    bool is_stdin = strcmp(path, "-") == 0;
    int r;

    if (!opened)
        return mr_error_set_errno(error, -ENOMEM, "cannot read %s", path);
    opened->path = is_stdin ? "standard input" : path;
    opened->max_line_bytes = max_line_bytes;
    opened->line_end = '\n';
    opened->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (opened->fd < 0)
        r = mr_error_set_errno(error, -errno, "cannot open %s", opened->path);
    else
        r = choose_encoding(opened, error);
    if (r < 0)
        mr_lines_closep(&opened);
    *lines = opened;
    return r;
}

const char *mr_lines_name(const struct mr_lines *lines)
{
    return lines->path;
}

int mr_lines_peek(struct mr_lines *lines, const char **head, struct mr_error *error)
{
    while (lines->text.length < 4 * MR_KIB && !lines->at_end && !lines->text.failed) {
        int r = read_more(lines, error);
        if (r < 0)
            return r;
        decode(lines);
    }
    *head = mr_buffer_text(&lines->text);
    if (strlen(*head) < MR_MIN(lines->text.length, MAGIC_BYTES))
        return mr_lines_fail(lines, error,
                             "this is binary data, or text in neither UTF-8 nor UTF-16 with a "
                             "byte order mark");
    return 0;
}

/* Reads until the text that is left holds a newline, the end, or more than a line may. */
static int find_newline(struct mr_lines *lines, char **newline, struct mr_error *error)
{
    struct mr_buffer *text = &lines->text;

    for (size_t searched = lines->consumed;;) {
        if (text->failed)
            return mr_error_set_errno(error, -ENOMEM, "cannot read %s", lines->path);
        *newline = searched < text->length
                       ? memchr(text->data + searched, lines->line_end, text->length - searched)
                       : NULL;
        if (*newline || lines->at_end || text->length - lines->consumed > lines->max_line_bytes)
            return 0;
        if (lines->consumed > 0) {
            text->length -= lines->consumed;
            memmove(text->data, text->data + lines->consumed, text->length + 1);
            lines->consumed = 0;
        }
        searched = text->length;

        int r = read_more(lines, error);
        if (r < 0)
            return r;
        decode(lines);
    }
}

int mr_lines_next(struct mr_lines *lines, struct mr_line *line, struct mr_error *error)
{
    char *newline = NULL;
    int r = find_newline(lines, &newline, error);

    /* With no LF in sight, the lines may end in CR alone. */
    if (r == 0 && !newline && lines->number == 0) {
        lines->line_end = '\r';
        r = find_newline(lines, &newline, error);
    }
    if (r < 0)
        return r;
    if (lines->consumed == lines->text.length)
        return 0;

    char *start = lines->text.data + lines->consumed;
    size_t length = newline ? (size_t)(newline - start) : lines->text.length - lines->consumed;

    lines->number++;
    if (length > lines->max_line_bytes) {
        mr_lines_fail(lines, error, "the line is longer than the limit of %s",
                      mr_units_size(lines->max_line_bytes).text);
        return -E2BIG;
    }
    lines->consumed += length + (newline ? 1 : 0);
    while (length > 0 && start[length - 1] == '\r')
        length--;
    start[length] = '\0';
    /* Files that were joined, or a file below a title, have their marks further down. */
    if (mr_text_starts_with(start, MR_UTF8_BOM)) {
        start += strlen(MR_UTF8_BOM);
        length -= strlen(MR_UTF8_BOM);
    }
    *line = (struct mr_line){
        .text = start, .length = length, .number = lines->number, .ended = newline != NULL};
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
    if ((*lines)->is_utf16)
        iconv_close((*lines)->from_utf16);
    mr_closep(&(*lines)->fd);
    mr_buffer_free(&(*lines)->text);
    free(*lines);
    *lines = NULL;
}
