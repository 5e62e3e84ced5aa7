/* Parses the tables of pmap into the records that smaps would give. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/fields.h"
#include "proc/maps/smaps_parser.h"

#define BLANKS " \t"
#define DIGITS "0123456789"

/* A word of a line. None that we need is longer than a column's name. */
struct word {
    char text[32];
};

/* Moves `*at` past the next word. Returns false if there is none, or if it is too long. */
static bool read_word(const char **at, struct word *word)
{
    const char *start = mr_skip_blanks(*at);
    const size_t length = strcspn(start, BLANKS);

    if (length == 0 || length >= sizeof word->text)
        return false;
    memcpy(word->text, start, length);
    word->text[length] = '\0';
    *at = start + length;
    return true;
}

static bool read_keyword(const char **at, const char *keyword)
{
    struct word word;

    return read_word(at, &word) && strcasecmp(word.text, keyword) == 0;
}

static bool read_number(const char **at, int base, uint64_t *value)
{
    struct word word;

    if (!read_word(at, &word) || strlen(word.text) > 16 ||
        word.text[strspn(word.text, base == 16 ? DIGITS "abcdefABCDEF" : DIGITS)] != '\0')
        return false;
    *value = strtoull(word.text, NULL, base);
    return true;
}

/* "Address Perm Offset Device Inode Size Rss Pss ... VmFlags Mapping" */
static bool parse_heading(const char *at, struct mr_pmap_columns *columns)
{
    static const char *const first[] = {"Address", "Perm", "Offset", "Device", "Inode"};
    struct mr_pmap_columns found = {0};
    struct word word;

    for (size_t i = 0; i < MR_COUNT_OF(first); i++) {
        if (!read_keyword(&at, first[i]))
            return false;
    }
    for (const char *before = at; read_word(&at, &word); before = at) {
        if (strcasecmp(word.text, "Mapping") == 0) {
            *columns = found;
            return true;
        }
        if (found.has_vm_flags || found.count == MR_PMAP_COLUMNS_MAX)
            return false;
        found.has_vm_flags = strcasecmp(word.text, "VmFlags") == 0;
        if (found.has_vm_flags)
            found.flags_width = (size_t)(at - before);
        else
            memcpy(found.names[found.count++], word.text, sizeof word.text);
    }
    return false;
}

/* pmap -x prints "total kB 2924 1728 108". -X and -XX print a figure for each column. */
static bool parse_totals(const char *line, struct mr_pmap_columns *columns)
{
    const char *at = line;
    uint64_t figure, rss = 0;

    if (columns->count == 0 && !(read_keyword(&at, "total") && read_keyword(&at, "kB") &&
                                 read_number(&at, 10, &figure) && read_number(&at, 10, &rss)))
        return false;
    for (size_t i = 0; i < columns->count; i++) {
        if (!read_number(&at, 10, &figure))
            return false;
        rss = strcasecmp(columns->names[i], "Rss") == 0 ? figure : rss;
    }
    columns->total_rss = rss * MR_KIB;
    return true;
}

bool mr_pmap_parse_frame(const char *line, struct mr_pmap_columns *columns)
{
    const size_t pid_digits = strspn(line, DIGITS); /* "4242:   java -jar app.jar" */
    const char *at = line;

    return (pid_digits > 0 && line[pid_digits] == ':') || parse_heading(line, columns) ||
           parse_totals(line, columns) ||
           (read_keyword(&at, "Address") && read_keyword(&at, "Kbytes")) ||
           (strlen(line) > 16 && line[strspn(line, "-=" BLANKS)] == '\0');
}

/* The record gets what the same mapping's first line in smaps would give it, less the name. */
static bool begin_record(struct mr_smaps_record *record, uint64_t start, const char *permissions,
                         const char *offset, const char *device, const char *inode)
{
    char header[192];

    (void)snprintf(header, sizeof header, "%" PRIx64 "-0 %s %s %s %s", start, permissions, offset,
                   device, inode);
    return mr_smaps_parse_header(header, record) && record->mapping.name[0] == '\0';
}

static bool add_figure(struct mr_smaps_record *record, const char *key, uint64_t kib)
{
    struct mr_mapping *mapping = &record->mapping;
    char line[64];

    if (strcasecmp(key, "Size") == 0)
        return !__builtin_add_overflow(mapping->start, kib * MR_KIB, &mapping->end);
    (void)snprintf(line, sizeof line, "%s: %" PRIu64 " kB", key, kib);
    return mr_smaps_parse_field(line, record) == 0;
}

/* Without -p, pmap prints only a base name. This restores the paths of the kernel's files. */
static void set_name(struct mr_mapping *mapping, char *name)
{
    static const char deleted[] = " (deleted)";

    if (mr_text_ends_with(name, deleted)) {
        name[strlen(name) - strlen(deleted)] = '\0';
        mapping->flags |= MR_MAP_DELETED;
    }
    mapping->flags |= MR_MAP_FROM_PMAP;
    mapping->name = name;
    if (strcmp(name, "zero") == 0) {
        mapping->name = "/dev/zero";
    } else if ((mapping->flags & MR_MAP_DELETED) &&
               (mr_text_starts_with(name, "memfd:") || mr_text_starts_with(name, "SYSV") ||
                strcmp(name, "anon_hugepage") == 0)) {
        name[-1] = '/'; /* in place of the blank before it */
        mapping->name = name - 1;
    }
}

/* "00007f2c4a026000    1364     900       0 r-x-- libc.so.6" */
static bool parse_short_row(char *line, struct mr_smaps_record *record)
{
    struct mr_mapping *mapping = &record->mapping;
    const char *at = line;
    uint64_t start, size, rss, dirty;
    struct word mode;

    if (!read_number(&at, 16, &start) || !read_number(&at, 10, &size) ||
        !read_number(&at, 10, &rss) || !read_number(&at, 10, &dirty) || !read_word(&at, &mode) ||
        strlen(mode.text) != 5 || *mr_skip_blanks(at) == '\0')
        return false;
    if (mode.text[3] == '-')
        mode.text[3] = 'p';
    mode.text[4] = '\0';
    if (!begin_record(record, start, mode.text, "0", "0:0", "0") ||
        !add_figure(record, "Size", size) || !add_figure(record, "Rss", rss))
        return false;

    set_name(mapping, line + (mr_skip_blanks(at) - line));
    if (strcasecmp(mapping->name, "[ anon ]") == 0)
        mapping->name = "";
    else if (strcasecmp(mapping->name, "[ stack ]") == 0)
        mapping->name = "[stack]";
    else if (mr_text_starts_with(mapping->name, "[ shmid="))
        mapping->name = "/SYSV";
    else if (mr_text_starts_with(mapping->name, "[ "))
        return false;
    else /* There is no inode, so the name must tell one file from another. */
        mapping->inode = mr_index_hash(mapping->name, strlen(mapping->name)) | 1;
    return true;
}

/*
 * A flag has two letters, and so may a file's name or its first word. The flags end where their
 * column does. Should the spacing be lost, a file still has a name.
 */
static void read_vm_flags(const char **at, size_t width, struct mr_smaps_record *record)
{
    const char *const start = *at;
    struct word word;

    (void)mr_smaps_parse_field("VmFlags:", record);
    for (const char *next = *at; read_word(&next, &word) && strlen(word.text) == 2; *at = next) {
        const char *rest = mr_skip_blanks(next);
        char line[48];

        if (record->mapping.inode != 0 &&
            (*rest == '\0' || strcmp(rest, "(deleted)") == 0 ||
             (width > strlen(" VmFlags") && (size_t)(*at - start) == width)))
            break;
        (void)snprintf(line, sizeof line, "VmFlags: %s", word.text);
        (void)mr_smaps_parse_field(line, record);
    }
}

/* "7f2c4a026000 r-xp 00026000  fe:00   1837 1364  900   21 ... rd ex mr mw me libc.so.6" */
static bool parse_long_row(char *line, const struct mr_pmap_columns *columns,
                           struct mr_smaps_record *record)
{
    const char *at = line;
    struct word permissions, offset, device, inode;
    uint64_t start, figure;

    if (!read_number(&at, 16, &start) || !read_word(&at, &permissions) ||
        !read_word(&at, &offset) || !read_word(&at, &device) || !read_word(&at, &inode) ||
        !begin_record(record, start, permissions.text, offset.text, device.text, inode.text))
        return false;
    for (size_t i = 0; i < columns->count; i++) {
        if (!read_number(&at, 10, &figure) || !add_figure(record, columns->names[i], figure))
            return false;
    }
    if (columns->has_vm_flags)
        read_vm_flags(&at, columns->flags_width, record);
    set_name(&record->mapping, line + (mr_skip_blanks(at) - line));

    /* A row with more figures than the heading has is not of this table. */
    const char *name = record->mapping.name;

    return record->mapping.inode != 0 ? name[0] != '\0' : strspn(name, DIGITS) == 0;
}

bool mr_pmap_parse_row(char *line, const struct mr_pmap_columns *columns,
                       struct mr_smaps_record *record)
{
    /* grep's colours around "[ anon ]" would make it a file's name. */
    if (strchr(line, '\033'))
        return false;
    return columns->count > 0 ? parse_long_row(line, columns, record)
                              : parse_short_row(line, record);
}
