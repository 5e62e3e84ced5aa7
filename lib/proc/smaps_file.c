/* A saved smaps: lenient about how it was saved, strict about what would make the figures wrong. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/file_kind.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/smaps.h"
#include "proc/smaps_parser.h"

#define LINE_BYTES_MAX ((size_t)64 * 1024)
#define SMALLEST_PAGE (4 * MR_KIB)

#define SAVE_AGAIN "Save it with: cat /proc/PID/smaps > FILE"

struct loader {
    const char *path;
    struct mr_space *space;
    struct mr_error *error;
    struct mr_smaps_record record;
    size_t record_line;   /* 0 before the first mapping */
    size_t last_line;     /* the last that belonged to a mapping */
    unsigned always_seen; /* the fields that every earlier mapping had */
    size_t stray_line;    /* the first of the stray lines since then */
    unsigned stray_count;
    bool has_stack;
    bool last_line_ended;
};

static int fail_at(const struct loader *loader, size_t line, const char *cause)
{
    return mr_error_set(loader->error, -EBADMSG, "%s:%zu: %s", loader->path, line, cause);
}

static int fail_cut_off(const struct loader *loader, size_t line)
{
    return fail_at(loader, line, "the file is cut off in the middle of a mapping. " SAVE_AGAIN);
}

static int fail_stray(const struct loader *loader)
{
    return fail_at(loader, loader->stray_line,
                   loader->record_line > 0
                       ? "not a line of smaps: expected a mapping or a field such as 'Rss: 4 kB'"
                       : "not an smaps file: expected a mapping's address range. " SAVE_AGAIN);
}

static int fail_memory(const struct loader *loader)
{
    return mr_error_set_errno(loader->error, -ENOMEM, "cannot read %s", loader->path);
}

static int finish_record(struct loader *loader)
{
    const struct mr_smaps_record *record = &loader->record;
    struct mr_space *space = loader->space;
    if (record->seen == 0 && space->count == 0)
        return fail_at(
            loader, loader->record_line,
            "this mapping has no figures: the file looks like maps, not smaps. " SAVE_AGAIN);
    if (!(record->seen & MR_SMAPS_SEEN_RSS))
        return fail_at(loader, loader->record_line, "this mapping has no Rss line");
    if (!mr_smaps_is_plausible(record))
        return fail_at(loader, loader->record_line, "this mapping is smaller than its figures say");

    /* The smallest is the base page: hugetlb mappings give theirs. */
    uint64_t page = record->page_size;
    bool is_page = page >= SMALLEST_PAGE && (page & (page - 1)) == 0;
    if (is_page && (space->page_size == 0 || page < space->page_size))
        space->page_size = page;
    loader->always_seen &= record->seen;

    int result = mr_smaps_add(space, record);
    if (result == -E2BIG)
        return mr_error_set(loader->error, result,
                            "%s:%zu: more than %d mappings, which is the limit", loader->path,
                            loader->record_line, MR_SMAPS_MAPPINGS_MAX);
    return result < 0 ? fail_memory(loader) : 0;
}

static int take_header(struct loader *loader, const struct mr_smaps_record *next, size_t line)
{
    const struct mr_mapping *mapping = &next->mapping;
    if (strcasecmp(mapping->name, "[rollup]") == 0)
        return fail_at(loader, line, "this is smaps_rollup, which has only totals. " SAVE_AGAIN);
    if (mapping->start >= mapping->end || (mapping->start | mapping->end) % SMALLEST_PAGE != 0)
        return fail_at(loader, line, "this address range is not one or more whole pages");

    if (loader->record_line > 0) {
        int result = loader->stray_count > 0 ? fail_stray(loader) : finish_record(loader);
        if (result < 0)
            return result;
        /* A mapping that changed during the copy comes again, but never ends lower. */
        if (mapping->end < loader->record.mapping.end)
            return fail_at(
                loader, line,
                "the addresses go backwards: the file must hold one smaps of one process");
    }
    loader->record = *next;
    loader->record_line = loader->last_line = line;
    loader->stray_count = 0;
    loader->has_stack |= strcasecmp(mapping->name, "[stack]") == 0;

    const int result = mr_smaps_keep_name(loader->space, &loader->record);
    if (result == -E2BIG)
        return mr_error_set(loader->error, result,
                            "%s:%zu: more than %zu MiB of names, which is the limit", loader->path,
                            line, MR_SMAPS_NAME_BYTES_MAX >> 20);
    return result < 0 ? fail_memory(loader) : 0;
}

/* Tells the start of "7f2c4a026000-7f2c4a17b000 r-xp ..." from a prompt. */
static bool starts_like_header(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    return text[digits] == '\0' || (digits >= 8 && text[digits] == '-');
}

static int take_stray(struct loader *loader, const char *text, const struct mr_line *line)
{
    if (!line->ended && loader->record_line > 0 && starts_like_header(text))
        return fail_cut_off(loader, line->number);
    if (loader->stray_count++ == 0)
        loader->stray_line = line->number;
    bool is_broken_header = strchr(text, '-') && starts_like_header(text);
    return is_broken_header || loader->stray_count > MR_STRAY_LINES_MAX ? fail_stray(loader) : 0;
}

static char *trim(const struct mr_line *line)
{
    char *deleted = strstr(line->text, "\xc2\xa0(deleted)");

    if (deleted)
        mr_text_plain_spaces(deleted, "");
    mr_text_plain_spaces(line->text, "/"); /* a path stays as it is */

    char *end = line->text + strlen(line->text);
    while (end > line->text && (end[-1] == ' ' || end[-1] == '\t' || end[-1] == '\r'))
        *--end = '\0';
    return line->text + strspn(line->text, " \t");
}

static int take_line(struct loader *loader, const struct mr_line *line)
{
    if (memchr(line->text, '\0', line->length))
        return fail_at(loader, line->number, "not an smaps file: this is binary data");
    char *text = trim(line);
    if (*text == '\0')
        return 0;
    loader->last_line_ended = line->ended;

    struct mr_smaps_record next;
    if (mr_smaps_parse_header(text, &next))
        return take_header(loader, &next, line->number);

    bool had_flags = loader->record.mapping.flags & MR_MAP_HAS_VMFLAGS;
    unsigned seen = loader->record.seen;
    int result = mr_smaps_parse_field(text, &loader->record);
    if (result == -ENOENT)
        return take_stray(loader, text, line);
    if (loader->record_line == 0) {
        if (loader->record.seen & MR_SMAPS_SEEN_RSS)
            return fail_at(loader, line->number,
                           "figures without a mapping: the start of the file is cut off, or it is "
                           "not an smaps file. " SAVE_AGAIN);
        return take_stray(loader, text, line);
    }
    if (result < 0)
        return line->ended ? fail_at(loader, line->number, "expected a size, such as '4 kB'")
                           : fail_cut_off(loader, line->number);
    if (loader->stray_count > 0)
        return fail_stray(loader);
    /* Otherwise these would replace the figures of the mapping above. */
    if (had_flags && seen == loader->record.seen && strncasecmp(text, "Rss:", 4) == 0)
        return fail_at(loader, line->number, "a second Rss: a mapping's first line is missing");
    loader->last_line = line->number;
    return 0;
}

static int finish_file(struct loader *loader)
{
    if (loader->record_line == 0)
        return loader->stray_count > 0
                   ? fail_stray(loader)
                   : fail_at(loader, 1,
                             "the file is empty. cp and tar can take smaps for empty, and a zombie "
                             "or a kernel thread has none. " SAVE_AGAIN);

    /* No process has a single mapping, so that one must show its end by its last line. */
    const struct mr_smaps_record *record = &loader->record;
    bool is_whole = loader->space->count > 0
                        ? (loader->always_seen & ~record->seen) == 0
                        : record->seen == 0 || (record->mapping.flags & MR_MAP_HAS_VMFLAGS);
    /* An editor may drop the last newline, but the stack is near the end of every process. */
    if (record->seen != 0 && !loader->last_line_ended && loader->stray_count == 0 &&
        !loader->has_stack)
        is_whole = false;
    if (!is_whole)
        return fail_cut_off(loader,
                            loader->stray_count > 0 ? loader->stray_line : loader->last_line);
    int result = finish_record(loader);
    if (loader->space->page_size == 0)
        loader->space->page_size = SMALLEST_PAGE;
    return result;
}

int mr_smaps_load(const char *path, struct mr_space *space, struct mr_error *error)
{
    mr_space_clear(space);
    space->page_size = 0;
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    int result = mr_lines_open(&lines, path, LINE_BYTES_MAX, error);
    if (result == 0)
        result = mr_file_kind_expect(lines, MR_FILE_SMAPS, error);
    if (result < 0)
        return result;

    struct loader loader = {
        .path = mr_lines_name(lines), .space = space, .error = error, .always_seen = UINT_MAX};
    struct mr_line line;
    while (result >= 0 && (result = mr_lines_next(lines, &line, error)) > 0)
        result = take_line(&loader, &line);
    if (result == 0)
        result = finish_file(&loader);
    if (result < 0)
        mr_space_clear(space);
    return result;
}
