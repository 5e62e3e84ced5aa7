/*
 * Reads a saved smaps, or pmap's output, whole or as an excerpt. A line that cannot be read is an
 * error. The fields of a mapping that an excerpt cuts through are left out, with a warning.
 */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/containers.h"
#include "base/input/lines.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/fields.h"
#include "proc/maps/smaps.h"

#define LINE_BYTES_MAX ((size_t)64 * 1024)
#define SMALLEST_PAGE (4 * MR_KIB)
#define HEX_DIGITS "0123456789abcdefABCDEF"

#define SAVE_AGAIN "Save it with: cat /proc/PID/smaps > FILE"

struct loader {
    const char *path;
    struct mr_space *space;
    struct mr_error *error;
    bool is_pmap;
    size_t frame_line; /* of the first title, heading or total of pmap */
    struct mr_pmap_columns columns;

    struct mr_smaps_record record;
    size_t record_line; /* 0 while no mapping is open */
    uint64_t last_end;
    size_t ellipsis_line; /* of one since the last mapping's first line */

    size_t gap_line; /* of the first ellipsis between two mappings */
    size_t skipped_count, first_skipped_line;
    unsigned stacks;
};

static int fail_at(const struct loader *loader, size_t line, const char *cause)
{
    return mr_error_set(loader->error, -EBADMSG, "%s:%zu: %s", loader->path, line, cause);
}

static int fail_cut_off(const struct loader *loader, size_t line)
{
    return fail_at(loader, line, "the file is cut off in the middle of a line. " SAVE_AGAIN);
}

static int fail_memory(const struct loader *loader)
{
    return mr_error_set_errno(loader->error, -ENOMEM, "cannot read %s", loader->path);
}

static bool has_mappings(const struct loader *loader)
{
    return loader->last_end > 0;
}

static void skip_line(struct loader *loader, size_t line)
{
    if (loader->skipped_count++ == 0)
        loader->first_skipped_line = line;
}

static int add_record(struct loader *loader, size_t line)
{
    struct mr_smaps_record *record = &loader->record;
    struct mr_space *space = loader->space;

    if (record->mapping.rss == MR_ABSENT)
        return fail_at(loader, line, "this mapping has no Rss");
    if (!mr_smaps_is_plausible(record))
        return fail_at(loader, line, "this mapping is smaller than its figures say");

    /* The smallest is the base page: hugetlb mappings give theirs. */
    uint64_t page = record->page_size;
    bool is_page = page >= SMALLEST_PAGE && (page & (page - 1)) == 0;
    if (is_page && (space->page_size == 0 || page < space->page_size))
        space->page_size = page;

    int result = loader->is_pmap ? mr_smaps_append(space, record) : mr_smaps_add(space, record);
    if (result == -E2BIG)
        return mr_error_set(loader->error, result,
                            "%s:%zu: more than %d mappings, which is the limit", loader->path, line,
                            MR_SMAPS_MAPPINGS_MAX);
    return result < 0 ? fail_memory(loader) : 0;
}

/* A mapping's figures may be missing before an ellipsis, or at the end of an excerpt. */
static int finish_record(struct loader *loader, bool is_last)
{
    const size_t line = loader->record_line;
    const bool may_be_cut = loader->ellipsis_line > 0 || (is_last && loader->space->count > 0);

    loader->record_line = 0;
    if (line == 0)
        return 0;
    if (may_be_cut && loader->record.mapping.rss == MR_ABSENT) {
        skip_line(loader, line);
        return 0;
    }
    if (loader->record.seen == 0 && loader->space->count == 0)
        return fail_at(
            loader, line,
            "this mapping has no figures: the file looks like maps, not smaps. " SAVE_AGAIN);
    return add_record(loader, line);
}

static int begin_mapping(struct loader *loader, const struct mr_smaps_record *next, size_t line)
{
    const struct mr_mapping *mapping = &next->mapping;
    const bool is_pmap = mapping->flags & MR_MAP_FROM_PMAP;

    if (strcasecmp(mapping->name, "[rollup]") == 0)
        return fail_at(loader, line, "this is smaps_rollup, which has only totals. " SAVE_AGAIN);
    if (mapping->start >= mapping->end || (mapping->start | mapping->end) % SMALLEST_PAGE != 0)
        return fail_at(loader, line, "this address range is not one or more whole pages");
    if (has_mappings(loader) && is_pmap != loader->is_pmap)
        return fail_at(loader, line, "the file has both an smaps and pmap's output: give only one");

    int result = finish_record(loader, false);
    if (result < 0)
        return result;
    /* A mapping that changed during the copy comes again, but never ends lower. */
    if (!is_pmap && mapping->end < loader->last_end)
        return fail_at(loader, line,
                       "the addresses go backwards: the file must hold one smaps of one process");
    loader->stacks += strcasecmp(mapping->name, "[stack]") == 0;
    if (is_pmap && loader->stacks > 1)
        return fail_at(loader, line, "a second stack: the file must hold one pmap of one process");

    if (has_mappings(loader) && loader->gap_line == 0)
        loader->gap_line = loader->ellipsis_line;
    loader->is_pmap = is_pmap;
    loader->record = *next;
    loader->record_line = is_pmap ? 0 : line;
    loader->last_end = mapping->end;
    loader->ellipsis_line = 0;

    result = mr_smaps_keep_name(loader->space, &loader->record);
    if (result == -E2BIG)
        return mr_error_set(loader->error, result,
                            "%s:%zu: more than %zu MiB of names, which is the limit", loader->path,
                            line, MR_SMAPS_NAME_BYTES_MAX >> 20);
    if (result < 0)
        return fail_memory(loader);
    return is_pmap ? add_record(loader, line) : 0;
}

/* `field` is the field's bit in `seen`, or 0 for a key that we do not know. */
static int add_field(struct loader *loader, const char *text, uint64_t field, size_t line)
{
    if (loader->record_line > 0 && (loader->record.seen & field)) {
        if (loader->ellipsis_line == 0)
            return fail_at(loader, line,
                           "this field comes twice: a mapping's first line is missing");
        const int result = finish_record(loader, false);
        if (result < 0)
            return result;
    }
    /* The excerpt begins, or resumes, in the middle of a mapping. */
    if (loader->record_line == 0) {
        skip_line(loader, line);
        return 0;
    }
    return mr_smaps_parse_field(text, &loader->record);
}

/* "...", "[...]", "<snip>", or the "--" that grep prints between its matches. */
static bool is_ellipsis(const char *text)
{
    text += strspn(text, "[(< ");
    return mr_text_starts_with(text, "..") || mr_text_starts_with(text, "\xe2\x80\xa6") ||
           strncasecmp(text, "snip", 4) == 0 || strcmp(text, "--") == 0;
}

static int fail_unreadable(const struct loader *loader, const struct mr_line *line)
{
    const char *cause = "not a line of smaps or of pmap -x: remove any other text. Plain pmap has "
                        "no RSS, and -X and -XX need their heading line above. " SAVE_AGAIN;

    if (!line->ended && has_mappings(loader) && strchr(HEX_DIGITS, line->text[0]))
        return fail_cut_off(loader, line->number);
    if (strchr(line->text, '\033'))
        cause = "the file has a terminal's colour codes: save it without them";
    else if (loader->is_pmap || loader->columns.count > 0)
        cause = "not a row of pmap's table: it is damaged or wrapped, or it is other text";
    else if (has_mappings(loader))
        cause = "not a line of smaps: it is damaged or wrapped, or it is other text. Expected a "
                "mapping, or a field such as 'Rss: 4 kB'";
    return fail_at(loader, line->number, cause);
}

/* "Size: 4 kB" or "THPeligible: 0", whatever the key. */
static bool has_numeric_value(const char *field)
{
    const char *value = mr_skip_blanks(strchr(field, ':') + 1);
    const char *unit = mr_skip_blanks(value + strspn(value, "0123456789"));

    return unit != value && (*unit == '\0' || strcasecmp(unit, "kB") == 0);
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

static int parse_line(struct loader *loader, const struct mr_line *line)
{
    char *text = trim(line);
    if (*text == '\0')
        return 0;

    struct mr_smaps_record next;
    if (mr_smaps_parse_header(text, &next) || mr_pmap_parse_row(text, &loader->columns, &next))
        return begin_mapping(loader, &next, line->number);

    next = (struct mr_smaps_record){0};
    const int result = mr_smaps_parse_field(text, &next);
    if (loader->record_line > 0 && result == -EBADMSG)
        return line->ended ? fail_at(loader, line->number, "expected a size, such as '4 kB'")
                           : fail_cut_off(loader, line->number);
    if (loader->record_line == 0 && mr_pmap_parse_frame(text, &loader->columns)) {
        loader->frame_line = loader->frame_line ?: line->number;
        return 0;
    }
    /* Kernels add fields, so any key is accepted within a mapping. */
    if (result == 0 && (next.seen != 0 || loader->record_line > 0 || has_numeric_value(text)))
        return add_field(loader, text, next.seen, line->number);
    if (!is_ellipsis(text))
        return fail_unreadable(loader, line);
    loader->ellipsis_line = line->number;
    return 0;
}

static int compare_starts(const void *a, const void *b)
{
    const struct mr_mapping *first = a, *second = b;

    return (first->start > second->start) - (first->start < second->start);
}

/* People sort pmap's rows by size. */
static int sort_rows(struct loader *loader)
{
    struct mr_space *space = loader->space;

    qsort(space->items, space->count, sizeof *space->items, compare_starts);
    for (size_t i = 1; i < space->count; i++) {
        if (space->items[i].start < space->items[i - 1].end)
            return mr_error_set(loader->error, -EBADMSG,
                                "%s: two rows cover the address %llx: the file must hold one pmap "
                                "of one process",
                                loader->path, (unsigned long long)space->items[i].start);
    }
    return 0;
}

static int finish_file(struct loader *loader)
{
    if (!has_mappings(loader) && loader->skipped_count > 0)
        return fail_at(loader, loader->first_skipped_line,
                       "figures without a mapping: the start of the file is cut off, or it is not "
                       "an smaps file. " SAVE_AGAIN);
    if (!has_mappings(loader) && loader->frame_line == 0 && loader->ellipsis_line == 0)
        return fail_at(loader, 1,
                       "the file is empty. cp and tar can take smaps for empty, and a zombie or a "
                       "kernel thread has none. " SAVE_AGAIN);

    const int result = finish_record(loader, true);
    if (result < 0)
        return result;
    if (loader->space->count == 0)
        return fail_at(loader, 1, "no line gives a mapping's addresses and its RSS. " SAVE_AGAIN);
    if (loader->frame_line > 0 && !loader->is_pmap)
        return fail_at(loader, loader->frame_line, "not a line of smaps: remove any other text");
    if (loader->space->page_size == 0)
        loader->space->page_size = SMALLEST_PAGE;
    return loader->is_pmap ? sort_rows(loader) : 0;
}

static void warn_of_gaps(const struct loader *loader, struct mr_warnings *warnings)
{
    const char *const too_low = "the figures are too low. Save all of /proc/PID/smaps";
    bool has_code = false, has_base_names = false;
    uint64_t rss = 0;

    MR_FOR_EACH(mapping, loader->space) {
        rss += mapping->rss;
        has_code |= mr_mapping_is_file(mapping) && (mapping->flags & MR_MAP_EXEC);
        has_base_names |= mr_mapping_is_file(mapping) && mapping->name[0] != '/';
    }
    /* Every process has a program near its start, and a stack near its end. */
    if (loader->gap_line > 0)
        mr_warnings_add(warnings, "cut_off", "line %zu marks the file as an excerpt, so %s",
                        loader->gap_line, too_low);
    else if (loader->stacks == 0 || !has_code)
        mr_warnings_add(warnings, "cut_off",
                        "the file has no %s, so it is probably an excerpt and %s",
                        loader->stacks == 0 ? "[stack] mapping" : "program's code", too_low);
    else if (loader->columns.total_rss > rss)
        mr_warnings_add(
            warnings, "cut_off", "the rows have %s of the %s that pmap's total gives, so %s",
            mr_units_size(rss).text, mr_units_size(loader->columns.total_rss).text, too_low);
    if (loader->skipped_count > 0)
        mr_warnings_add(warnings, "skipped_lines",
                        "%zu line%s not used, from line %zu on: part of a mapping "
                        "whose first line or Rss is missing",
                        loader->skipped_count, loader->skipped_count == 1 ? " was" : "s were",
                        loader->first_skipped_line);
    if (loader->is_pmap && (has_base_names || !loader->columns.has_vm_flags))
        mr_warnings_add(warnings, "pmap_lacks_detail",
                        "this output of pmap has no %s, so some memory may be unknown or in a "
                        "broader category. 'pmap -XX -p PID' has all that smaps has",
                        loader->columns.has_vm_flags ? "folders in its paths" : "VmFlags");
}

int mr_smaps_load(const char *path, struct mr_space *space, struct mr_warnings *warnings,
                  struct mr_error *error)
{
    mr_space_clear(space);
    space->page_size = 0;
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    int result = mr_lines_open(&lines, path, LINE_BYTES_MAX, error);
    if (result < 0)
        return result;

    struct loader loader = {.path = mr_lines_name(lines), .space = space, .error = error};
    struct mr_line line;
    while (result >= 0 && (result = mr_lines_next(lines, &line, error)) > 0)
        result = parse_line(&loader, &line);
    if (result == 0)
        result = finish_file(&loader);
    if (result == 0)
        warn_of_gaps(&loader, warnings);
    else
        mr_space_clear(space);
    return result;
}
