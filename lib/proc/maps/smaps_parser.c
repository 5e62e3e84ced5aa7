#include "proc/maps/smaps_parser.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "model/metric.h"
#include "proc/fields.h"

#define AT(member) offsetof(struct mr_smaps_record, member)

/* The lines that are not metrics. A metric's row in the metric table names its own line. */
static const struct mr_field other_fields[] = {
    {"Anonymous", AT(mapping.anonymous)},
    {"SwapPss", AT(mapping.swap_pss)},
    {"Pss_Anon", AT(pss_anon)},
    {"Shared_Dirty", AT(shared_dirty)},
    {"Private_Clean", AT(private_clean)},
    {"Private_Dirty", AT(private_dirty)},
    {"AnonHugePages", AT(anonymous_huge)},
    {"ShmemPmdMapped", AT(shmem_huge)},
    {"FilePmdMapped", AT(file_huge)},
    {"Shared_Hugetlb", AT(shared_hugetlb)},
    {"Private_Hugetlb", AT(private_hugetlb)},
    {"KernelPageSize", AT(page_size)},
};

#define FIELDS_MAX (MR_METRIC_COUNT + MR_COUNT_OF(other_fields))
#define SEEN_VMFLAGS (UINT64_C(1) << FIELDS_MAX)

_Static_assert(FIELDS_MAX < 64, "`seen` has a bit for each field");
_Static_assert(AT(mapping) == 0, "an offset in a mapping is also one in a record");

static const struct {
    char letters[3];
    unsigned flag;
} vm_flags[] = {
    {"lo", MR_MAP_LOCKED},        {"io", MR_MAP_DEVICE},
    {"pf", MR_MAP_DEVICE},        {"ht", MR_MAP_HUGETLB},
    {"nr", MR_MAP_NORESERVE},     {"ac", MR_MAP_ACCOUNTED},
    {"dc", MR_MAP_DONTFORK},      {"hg", MR_MAP_HUGEPAGE | MR_MAP_HUGE_ELIGIBLE},
    {"nh", MR_MAP_NOHUGEPAGE},    {"rr", MR_MAP_RANDOM},
    {"gu", MR_MAP_GUARD_REGIONS}, {"um", MR_MAP_USERFAULT},
    {"mg", MR_MAP_MERGEABLE},
};

/* The metrics that a mapping has, and then the other fields. It is filled in before main(). */
static struct {
    const char *key; /* NULL for a figure that finish_mapping() derives */
    size_t key_length, offset;
} fields[FIELDS_MAX];
static size_t field_count;

__attribute__((constructor)) static void list_fields(void)
{
    for (size_t i = 0; i < FIELDS_MAX; i++) {
        const struct mr_field field =
            i < MR_METRIC_COUNT
                ? (struct mr_field){mr_metrics[i].smaps_key, mr_metrics[i].mapping_offset}
                : other_fields[i - MR_METRIC_COUNT];

        if (field.offset == 0)
            continue;
        fields[field_count].key = field.key;
        fields[field_count].key_length = field.key ? strlen(field.key) : 0;
        fields[field_count++].offset = field.offset;
    }
}

/* A figure is MR_ABSENT until its line comes. */
static void clear_figures(struct mr_smaps_record *record)
{
    record->seen = 0;
    for (size_t i = 0; i < field_count; i++)
        *mr_field_in(record, fields[i].offset) = MR_ABSENT;
    /* A kernel or a table of pmap that lacks these lines still gives the totals that use them. */
    record->shared_dirty = record->shmem_huge = record->file_huge = record->page_size = 0;
}

static bool read_number(const char **text, unsigned base, uint64_t *value)
{
    const char *start = *text;
    for (*value = 0;; ++*text) {
        char c = **text;
        unsigned digit = base;
        if (c >= '0' && c <= '9')
            digit = (unsigned)(c - '0');
        else if (mr_lower(c) >= 'a' && mr_lower(c) <= 'f')
            digit = (unsigned)(mr_lower(c) - 'a') + 10;
        if (digit >= base)
            return *text != start;
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
}

static bool read_character(const char **text, char wanted)
{
    if (**text != wanted)
        return false;
    ++*text;
    return true;
}

static bool read_blanks(const char **text)
{
    const char *start = *text;
    *text = mr_skip_blanks(start);
    return *text != start;
}

static bool read_permissions(const char **text, unsigned *flags)
{
    static const char set[] = "rwxs";
    static const char clear[] = "---p";
    static const unsigned bits[] = {MR_MAP_READ, MR_MAP_WRITE, MR_MAP_EXEC, MR_MAP_SHARED};
    for (size_t i = 0; i < MR_COUNT_OF(bits); i++, ++*text) {
        if (mr_lower(**text) == set[i])
            *flags |= bits[i];
        else if (mr_lower(**text) != clear[i])
            return false;
    }
    return true;
}

/* The kernel escapes a newline and nothing else, so a name with a real "\012" reads the same. */
static void restore_newlines(char *name)
{
    static const char escape[] = "\\012";
    char *to = strstr(name, escape);
    if (!to)
        return;
    for (const char *from = to; *from;) {
        if (mr_text_starts_with(from, escape)) {
            *to++ = '\n';
            from += strlen(escape);
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

/* criu keeps memory in pages-N.img. CRaC unpacks a compressed image into the second file. */
static bool is_checkpoint_image(const char *path)
{
    static const char *const prefixes[] = {"pages-", "decompressed_pid"};

    if (path[0] != '/' || !mr_text_ends_with(path, ".img"))
        return false;
    for (size_t i = 0; i < MR_COUNT_OF(prefixes); i++) {
        const char *at = mr_text_base_name(path);
        uint64_t number;

        if (!mr_text_starts_with(at, prefixes[i]))
            continue;
        at += strlen(prefixes[i]);
        return read_number(&at, 10, &number) && strcmp(at, ".img") == 0;
    }
    return false;
}

/* "7f2c4a026000-7f2c4a17b000 r-xp 00026000 fe:00 1837      /usr/lib/libc.so.6 (deleted)" */
bool mr_smaps_parse_header(char *line, struct mr_smaps_record *record)
{
    struct mr_mapping mapping = {0};
    const char *at = line;
    uint64_t major;
    uint64_t minor;
    if (!(read_number(&at, 16, &mapping.start) && read_character(&at, '-') &&
          read_number(&at, 16, &mapping.end) && read_blanks(&at) &&
          read_permissions(&at, &mapping.flags) && read_blanks(&at) &&
          read_number(&at, 16, &mapping.offset) && read_blanks(&at) &&
          read_number(&at, 16, &major) && read_character(&at, ':') &&
          read_number(&at, 16, &minor) && read_blanks(&at) &&
          read_number(&at, 10, &mapping.inode) && (read_blanks(&at) || *at == '\0')))
        return false;
    mapping.device = (uint32_t)makedev((unsigned)major, (unsigned)minor);

    static const char deleted[] = " (deleted)";
    char *name = line + (at - line);
    if (mr_text_ends_with(name, deleted)) {
        name[strlen(name) - strlen(deleted)] = '\0';
        mapping.flags |= MR_MAP_DELETED;
    }
    restore_newlines(name);
    if (!(mapping.flags & MR_MAP_SHARED) && is_checkpoint_image(name))
        mapping.flags |= MR_MAP_IMAGE;
    mapping.name = name;
    record->mapping = mapping;
    clear_figures(record);
    return true;
}

/* " rd wr mr mw me ac " */
static unsigned parse_vm_flags(const char *text)
{
    unsigned flags = MR_MAP_HAS_VMFLAGS;
    while (*(text = mr_skip_blanks(text))) {
        size_t length = strcspn(text, " \t");
        for (size_t i = 0; length == 2 && i < MR_COUNT_OF(vm_flags); i++)
            if (mr_lower(text[0]) == vm_flags[i].letters[0] &&
                mr_lower(text[1]) == vm_flags[i].letters[1])
                flags |= vm_flags[i].flag;
        text += length;
    }
    return flags;
}

int mr_smaps_parse_field(const char *line, struct mr_smaps_record *record)
{
    const size_t length = mr_field_key_length(line);
    const char *value = line + length + 1;

    if (length == 0)
        return -ENOENT;
    if (mr_field_has_key(line, length, "VmFlags")) {
        record->mapping.flags |= parse_vm_flags(value);
        record->seen |= SEEN_VMFLAGS;
        return 0;
    }
    if (mr_field_has_key(line, length, "THPeligible") && *mr_skip_blanks(value) == '1')
        record->mapping.flags |= MR_MAP_HUGE_ELIGIBLE;
    for (size_t i = 0; i < field_count; i++) {
        if (fields[i].key_length != length || !mr_field_has_key(line, length, fields[i].key))
            continue;
        if (!mr_field_parse_size(value, mr_field_in(record, fields[i].offset)))
            return -EBADMSG;
        record->seen |= UINT64_C(1) << i;
        break;
    }
    return 0;
}

void mr_smaps_copy_fields(struct mr_smaps_record *to, const struct mr_smaps_record *from)
{
    for (size_t i = 0; i < field_count; i++) {
        const size_t offset = fields[i].offset;

        memcpy(mr_field_in(to, offset), (const char *)from + offset, sizeof(uint64_t));
    }
    to->mapping.flags |= from->mapping.flags & ~MR_MAP_OF_HEADER;
    to->seen = from->seen;
}

int mr_smaps_keep_name(struct mr_space *space, struct mr_smaps_record *record)
{
    const char *name = record->mapping.name;
    const char *previous = space->count > 0 ? space->items[space->count - 1].name : "";
    if (*name == '\0')
        name = "";
    else if (strcmp(name, previous) == 0)
        name = previous;
    else if ((space->name_bytes += strlen(name)) > MR_SMAPS_NAME_BYTES_MAX)
        return -E2BIG;
    else
        name = mr_arena_copy(&space->names, name, strlen(name));
    record->mapping.name = name;
    return name ? 0 : -ENOMEM;
}

bool mr_smaps_is_plausible(struct mr_smaps_record *record)
{
    for (size_t i = 0; i < field_count; i++) {
        const uint64_t value = *mr_field_in(record, fields[i].offset);

        if (value != MR_ABSENT && value > record->mapping.end - record->mapping.start)
            return false;
    }
    return true;
}

/* It is not known which pages lay in the part that is cut off, so each figure keeps a share. */
static void shorten(struct mr_mapping *mapping, uint64_t end)
{
    const double share = (double)(end - mapping->start) / (double)(mapping->end - mapping->start);

    for (size_t i = 0; i < field_count; i++) {
        const size_t offset = fields[i].offset;
        uint64_t *figure = offset < sizeof *mapping ? mr_field_in(mapping, offset) : NULL;

        if (figure && *figure != MR_ABSENT)
            *figure = (uint64_t)((double)*figure * share) / MR_KIB * MR_KIB;
    }
    mapping->end = end;
}

int mr_smaps_add(struct mr_space *space, const struct mr_smaps_record *record)
{
    /* The kernel resumes by address after each read, and shows a merged mapping from its start. */
    uint64_t start = record->mapping.start;
    while (space->count > 0 && space->items[space->count - 1].start >= start)
        space->count--;
    if (space->count > 0 && space->items[space->count - 1].end > start)
        shorten(&space->items[space->count - 1], start);
    return mr_smaps_append(space, record);
}

/* Works out the figures and flags that come from several fields. */
static void finish_mapping(struct mr_mapping *mapping, const struct mr_smaps_record *record)
{
    *mapping = record->mapping;
    mapping->uss = mr_bytes_add(record->private_clean, record->private_dirty);
    if (record->shared_dirty > 0 || mapping->anonymous > record->private_dirty ||
        (record->private_dirty == MR_ABSENT && mapping->anonymous != MR_ABSENT))
        mapping->flags |= MR_MAP_SHARES_ANON;
    if (record->anonymous_huge > 0 && record->anonymous_huge != MR_ABSENT)
        mapping->flags |= MR_MAP_HAS_HUGE;
    mapping->hugetlb = mr_bytes_add(record->shared_hugetlb, record->private_hugetlb);
    mapping->huge_pages =
        mr_bytes_add(record->anonymous_huge, record->shmem_huge + record->file_huge);
}

int mr_smaps_append(struct mr_space *space, const struct mr_smaps_record *record)
{
    if (space->count == MR_SMAPS_MAPPINGS_MAX)
        return -E2BIG;
    struct mr_mapping *mapping = MR_PUSH(space);
    if (!mapping)
        return -ENOMEM;
    finish_mapping(mapping, record);
    return 0;
}

/* The rollup has the form of one mapping that covers all the others. */
int mr_rollup_parse(const char *text, struct mr_totals *totals)
{
    struct mr_smaps_record record = {0};
    struct mr_mapping all;

    clear_figures(&record);
    for (; *text; text += *text == '\n') {
        (void)mr_smaps_parse_field(text, &record);
        text = strchrnul(text, '\n');
    }
    if (record.mapping.rss == MR_ABSENT)
        return -EBADMSG;
    finish_mapping(&all, &record);
    mr_totals_of_space(totals, &(struct mr_space){.items = &all, .count = 1});
    totals->metrics[MR_IMAGE_MAPPED] = MR_ABSENT;
    totals->metrics[MR_ANON_SWAP] = mr_bytes_add(record.pss_anon, all.swap_pss);
    return 0;
}
