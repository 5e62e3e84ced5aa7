#include "proc/maps/smaps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* The kernel hands over a page at a time. Only a path can fill this, and it is then cut short. */
#define BUFFER_BYTES 32768

/* The lines under one header take about 750. */
#define FIELDS_BYTES 2048

struct pass {
    struct mr_space *space;
    bool headers_only;
    struct mr_smaps_record record;
    bool has_record;

    /*
     * A runtime may have thousands of mappings in a row whose fields read the same, word for word.
     * To compare them takes a fraction of the time that parsing does.
     */
    char fields[FIELDS_BYTES]; /* the latest that were parsed, if they fit */
    size_t fields_length;
    struct mr_smaps_record previous; /* what they gave */
    bool after_header;
};

static int finish_record(struct pass *pass)
{
    if (!pass->has_record)
        return 0;
    if (!pass->headers_only && !(pass->record.seen & MR_SMAPS_SEEN_RSS))
        return -EBADMSG;
    return mr_smaps_add(pass->space, &pass->record);
}

static void keep_field(struct pass *pass, const char *line, size_t length)
{
    const size_t at = pass->fields_length;
    pass->fields_length += length + 1;
    if (pass->fields_length > FIELDS_BYTES)
        return;
    memcpy(pass->fields + at, line, length);
    pass->fields[at + length] = '\n';
}

/* Returns how much of `text` it has dealt with: all the fields of a mapping, or nothing. */
static size_t take_repeated_fields(struct pass *pass, const char *text, size_t length)
{
    if (!pass->after_header)
        return 0;
    pass->after_header = false;
    if (pass->fields_length > 0 && pass->fields_length <= MR_MIN(length, FIELDS_BYTES) &&
        memcmp(text, pass->fields, pass->fields_length) == 0)
        mr_smaps_copy_fields(&pass->record, &pass->previous);
    else
        pass->fields_length = 0;
    return pass->fields_length;
}

static int take_line(struct pass *pass, char *line, size_t length)
{
    struct mr_smaps_record next;
    if (!pass->headers_only && mr_smaps_parse_field(line, &pass->record) == 0) {
        keep_field(pass, line, length);
        return 0;
    }
    if (!mr_smaps_parse_header(line, &next))
        return 0;
    int result = finish_record(pass);
    if (result < 0)
        return result;
    pass->previous = pass->record;
    pass->record = next;
    pass->has_record = pass->after_header = true;
    return mr_smaps_keep_name(pass->space, &pass->record);
}

static int read_pass(int fd, bool headers_only, struct mr_space *space)
{
    struct pass pass = {.space = space, .headers_only = headers_only};
    char buffer[BUFFER_BYTES];
    size_t kept = 0;
    bool in_long_line = false;
    ssize_t got;
    while ((got = read(fd, buffer + kept, sizeof buffer - 1 - kept)) > 0) {
        char *line = buffer;
        char *end = buffer + kept + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));) {
            *newline = '\0';
            int result = in_long_line ? 0 : take_line(&pass, line, (size_t)(newline - line));
            if (result < 0)
                return result;
            in_long_line = false;
            line = newline + 1;
            line += take_repeated_fields(&pass, line, (size_t)(end - line));
        }
        kept = (size_t)(end - line);
        memmove(buffer, line, kept);
        if (kept == sizeof buffer - 1) {
            buffer[kept] = '\0';
            int result = in_long_line ? 0 : take_line(&pass, buffer, kept);
            if (result < 0)
                return result;
            in_long_line = true;
            kept = 0;
        }
    }
    return got < 0 ? -errno : finish_record(&pass);
}

static int read_whole(const struct mr_process *process, bool headers_only, struct mr_space *space)
{
    /* To test for an exec by reading smaps again would walk its first mapping again. */
    MR_CLEANUP(mr_space_ref_close) struct mr_space_ref ref = MR_SPACE_REF_NONE;
    int result = mr_space_ref_open(&ref, process);
    if (result < 0)
        return result;
    MR_CLEANUP(mr_closep)
    int fd = mr_process_open_file(process, headers_only ? "maps" : "smaps", O_RDONLY);
    result = fd < 0 ? fd : read_pass(fd, headers_only, space);
    if (result < 0)
        return result;
    return space->count > 0 && mr_space_ref_is_current(&ref, process) ? 0 : -ESRCH;
}

static int read_space(const struct mr_process *process, bool headers_only, struct mr_space *space)
{
    mr_space_clear(space);
    space->page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    int result = read_whole(process, headers_only, space);
    if (result < 0)
        mr_space_clear(space);
    return result == -ESRCH && !mr_process_is_gone(process) ? -EAGAIN : result;
}

int mr_smaps_read(const struct mr_process *process, struct mr_space *space)
{
    return read_space(process, false, space);
}

int mr_maps_read(const struct mr_process *process, struct mr_space *space)
{
    return read_space(process, true, space);
}

int mr_rollup_read(const struct mr_process *process, struct mr_totals *totals)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "smaps_rollup", O_RDONLY);
    char text[4096];
    ssize_t length = fd < 0 ? fd : read(fd, text, sizeof text - 1);
    if (fd >= 0 && length < 0)
        length = -errno;
    if (length == 0 || length == -ESRCH)
        return mr_process_is_gone(process) ? -ESRCH : -EAGAIN;
    if (length < 0)
        return (int)length;
    text[length] = '\0';
    return mr_rollup_parse(text, totals);
}
