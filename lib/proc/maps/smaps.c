#include "proc/maps/smaps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/units.h"

/* The lines under one header take about 750. */
#define FIELDS_BYTES 2048

struct pass {
    struct mr_proc_lines *lines;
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
    struct mr_smaps_record previous; /* the record that they filled in */
};

static int finish_record(struct pass *pass)
{
    if (!pass->has_record)
        return 0;
    if (!pass->headers_only && pass->record.mapping.rss == MR_ABSENT)
        return -EBADMSG;
    return mr_smaps_add(pass->space, &pass->record);
}

static void remember_field(struct pass *pass, const char *line)
{
    const size_t at = pass->fields_length, length = strlen(line);

    pass->fields_length += length + 1;
    if (pass->fields_length > FIELDS_BYTES)
        return;
    memcpy(pass->fields + at, line, length);
    pass->fields[at + length] = '\n';
}

/* Skips the lines after a header if they repeat those of the mapping before. */
static void skip_repeated_fields(struct pass *pass)
{
    struct mr_proc_lines *lines = pass->lines;
    const size_t length = pass->fields_length;

    if (length > 0 && length <= MR_MIN(lines->end - lines->start, FIELDS_BYTES) &&
        memcmp(lines->buffer + lines->start, pass->fields, length) == 0) {
        mr_smaps_copy_fields(&pass->record, &pass->previous);
        lines->start += length;
    } else {
        pass->fields_length = 0;
    }
}

static int parse_line(struct pass *pass, char *line)
{
    struct mr_smaps_record next;

    if (!pass->headers_only && mr_smaps_parse_field(line, &pass->record) == 0) {
        remember_field(pass, line);
        return 0;
    }
    if (!mr_smaps_parse_header(line, &next))
        return 0;
    const int result = finish_record(pass);
    if (result < 0)
        return result;
    pass->previous = pass->record;
    pass->record = next;
    pass->has_record = true;
    skip_repeated_fields(pass);
    return mr_smaps_keep_name(pass->space, &pass->record);
}

static int read_mappings(const struct mr_process *process, bool headers_only,
                         struct mr_space *space)
{
    MR_CLEANUP(mr_proc_lines_close) struct mr_proc_lines lines;
    struct pass pass = {.lines = &lines, .space = space, .headers_only = headers_only};
    int result = mr_proc_lines_open(&lines, process, headers_only ? "maps" : "smaps");

    for (char *line = NULL; result == 0 && (result = mr_proc_lines_next(&lines, &line)) > 0;)
        result = parse_line(&pass, line);
    return result < 0 ? result : finish_record(&pass);
}

static int read_space(const struct mr_process *process, bool headers_only, struct mr_space *space)
{
    /* To test for an exec by reading smaps again would walk its first mapping again. */
    MR_CLEANUP(mr_space_ref_close) struct mr_space_ref ref;
    int result = mr_space_ref_open(&ref, process);

    mr_space_clear(space);
    space->page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    space->break_start = ref.break_start;
    space->arguments_start = ref.arguments_start;
    if (result == 0)
        result = read_mappings(process, headers_only, space);
    if (result == 0 && (space->count == 0 || !mr_space_ref_is_current(&ref, process)))
        result = -ESRCH;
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
