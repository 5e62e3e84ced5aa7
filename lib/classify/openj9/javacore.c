/*
 * Reads a javacore line by line. The first word of a line is its tag, and a line with a tag that we
 * do not use is skipped. No error quotes a line, since a javacore holds the environment.
 */
#include "classify/openj9/javacore.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

#include "base/input/lines.h"
#include "base/text.h"
#include "classify/openj9/openj9.h"

#define BLANKS " \t"
#define LINE_BYTES_MAX (4 << 20) /* a class path is one line */
#define RANGES_MAX (1 << 21)
#define DEPTH_MAX 9 /* of NATIVEMEMINFO's tree, whose tags have one digit for it */

/* These continue enum mr_j9_list. An old javacore lists the heap as segments too. */
enum {
    OBJECT_MEMORY = MR_J9_LIST_COUNT,
    NO_LIST
};

/* A category on the path to the current line of NATIVEMEMINFO. */
struct level {
    char name[MR_COUNTER_NAME_BYTES];
    enum mr_category explains;
    size_t counter; /* its index, if it was added */
};

struct parser {
    struct mr_javacore *core;
    char section[16];
    int list;
    char thread[64];
    uint64_t cache_start;
    struct level levels[DEPTH_MAX + 1];
    int depth;
};

static bool has_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Moves `*text` past a hexadecimal number, which has no "0x" in J9 2.4. */
static bool read_hex(char **text, uint64_t *value)
{
    char *start = *text + strspn(*text, BLANKS);

    if (!isxdigit((unsigned char)*start))
        return false;
    errno = 0;
    *value = strtoull(start, text, 16);
    return errno == 0 && !isalnum((unsigned char)**text);
}

static bool read_columns(char **text, uint64_t *columns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!read_hex(text, &columns[i]))
            return false;
    }
    return true;
}

static bool hex_after(char *text, const char *key, uint64_t *value)
{
    char *at = strcasestr(text, key);

    if (!at)
        return false;
    at += strlen(key);
    return read_hex(&at, value);
}

static int add_range(struct parser *parser, uint64_t start, uint64_t end, enum mr_category category,
                     const char *label)
{
    struct mr_claims *ranges = &parser->core->ranges;

    if (start >= end)
        return start == end ? 0 : -EBADMSG;
    if (ranges->count == RANGES_MAX)
        return -E2BIG;

    if (!label)
        return -ENOMEM;
    return MR_APPEND(ranges, (struct mr_claim){{start, end}, category, MR_EVIDENCE_RUNTIME, label});
}

/* Process ID: 18151 (0x46E7) */
static int read_pid(struct parser *parser, char *text)
{
    uint64_t pid;

    if (!hex_after(text, "(", &pid) || pid > INT_MAX)
        return -EBADMSG;
    parser->core->pid = (pid_t)pid;
    return 0;
}

/* ID START END SIZE Generational/Tenured Region; a space that has regions has "--" for START. */
static int read_heap(struct parser *parser, char *text)
{
    uint64_t columns[4];
    const char *label = "Java heap";

    if (strstr(text, " -- ") || strstr(text, "\t--\t"))
        return 0;
    if (!read_columns(&text, columns, MR_COUNT_OF(columns)))
        return -EBADMSG;
    if (strcasestr(text, "Nursery"))
        label = "nursery";
    else if (strcasestr(text, "Tenured"))
        label = "tenure";
    else if (strcasestr(text, "LargeObjectHeap"))
        label = "large arrays";
    return add_range(parser, columns[1], columns[2], MR_HEAP, label);
}

static int read_list(struct parser *parser, char *text)
{
    static const char *const names[NO_LIST] = {
        [MR_J9_INTERNAL] = "Internal Memory",  [MR_J9_CLASSES] = "Class Memory",
        [MR_J9_CODE_CACHE] = "JIT Code Cache", [MR_J9_DATA_CACHE] = "JIT Data Cache",
        [OBJECT_MEMORY] = "Object Memory",
    };

    parser->list = 0;
    while (parser->list < NO_LIST && !has_prefix(text, names[parser->list]))
        parser->list++;
    return 0;
}

/* DESCRIPTOR START ALLOC END TYPE SIZE */
static int read_segment(struct parser *parser, char *text)
{
    uint64_t columns[6];

    if (!read_columns(&text, columns, MR_COUNT_OF(columns)))
        return -EBADMSG;
    if (parser->list == OBJECT_MEMORY)
        return add_range(parser, columns[1], columns[3], MR_HEAP, "Java heap");

    const struct mr_claim_kind *kind =
        mr_j9_segment_kind((enum mr_j9_list)parser->list, columns[4]);
    return kind ? add_range(parser, columns[1], columns[3], kind->category, kind->label) : 0;
}

/* "main" J9VMThread:0x15F900, ... or: Anonymous native thread */
static int read_thread(struct parser *parser, char *text)
{
    const char *end = strrchr(text, '"');
    const size_t length = text[0] == '"' && end > text ? (size_t)(end - text - 1) : 0;

    (void)snprintf(parser->thread, sizeof(parser->thread), "%.*s", (int)length,
                   text + (length > 0));
    return 0;
}

/* (native stack address range from:0x7F9EA0C65000, to:0x7F9EA0CE5000, size:0x80000) */
static int read_stack(struct parser *parser, char *text)
{
    uint64_t from, to;

    if (!hex_after(text, "from:", &from) || !hex_after(text, "to:", &to) || from >= to)
        return 0;
    return add_range(parser, from, to, MR_THREAD_STACKS,
                     mr_arena_copy(&parser->core->labels, parser->thread, strlen(parser->thread)));
}

/* ROMClass start address = 0x00007F9E78059000 */
static int read_cache_start(struct parser *parser, char *text)
{
    return hex_after(text, "=", &parser->cache_start) ? 0 : -EBADMSG;
}

static int read_cache_end(struct parser *parser, char *text)
{
    uint64_t end;

    if (!hex_after(text, "=", &end))
        return -EBADMSG;
    if (parser->cache_start == 0)
        return 0;
    return add_range(parser, parser->cache_start, end, MR_SHARED_CLASSES, "shared class cache");
}

/* A sum over several kinds of memory, such as "VM", says nothing about malloc. */
static void mark_parents_mixed(struct parser *parser, int depth)
{
    struct mr_counter_list *counters = &parser->core->counters;

    while (--depth > 0) {
        const size_t index = parser->levels[depth].counter;

        if (index < counters->count && counters->items[index].category == MR_MALLOC_ARENAS)
            counters->items[index].category = MR_RUNTIME_OTHER;
    }
}

/* 3MEMUSER |  +--Classes: 79,629,456 bytes / 1350 allocations */
static int read_category(struct parser *parser, int depth, char *text)
{
    char *name = text + strspn(text, BLANKS "|+-");
    char *colon = strrchr(name, ':');
    struct level level = {"openj9", MR_MALLOC_ARENAS, parser->core->counters.count};
    uint64_t bytes = 0;

    if (!colon)
        return 0;
    *colon = '\0';

    const char *digit = colon + 1 + strspn(colon + 1, BLANKS);
    if (depth == 0 || depth > parser->depth + 1 || !isdigit((unsigned char)*digit))
        return -EBADMSG;
    for (; isdigit((unsigned char)*digit) || *digit == ','; digit++) {
        if (*digit != ',' && (__builtin_mul_overflow(bytes, 10, &bytes) ||
                              __builtin_add_overflow(bytes, *digit - '0', &bytes)))
            return -EBADMSG;
    }
    /* Digits that are grouped in another way would give the first group alone. */
    if (!has_prefix(digit + strspn(digit, BLANKS), "byte"))
        return -EBADMSG;

    if (depth > 1) {
        const struct level *parent = &parser->levels[depth - 1];

        level.explains = mr_j9_category_explains(name);
        if (level.explains == MR_UNKNOWN)
            level.explains = parent->explains;
        else
            mark_parents_mixed(parser, depth);
        if (!mr_j9_name_counter(level.name, parent->name, name))
            return -EBADMSG;
    }
    parser->levels[depth] = level;
    parser->depth = depth;
    mr_counter_add(&parser->core->counters, depth == 1 ? MR_J9_TOTAL_COUNTER : level.name,
                   level.explains, bytes);
    if (mr_j9_counts_buffers(level.name))
        mr_counter_add(&parser->core->counters, MR_BUFFERS_COUNTER, MR_MALLOC_ARENAS, bytes);
    return 0;
}

static int read_section(struct parser *parser, const char *text)
{
    if (has_prefix(text, "TITLE") && parser->section[0])
        return -EEXIST;
    parser->core->is_complete |= has_prefix(text, "Javadump End");
    (void)snprintf(parser->section, sizeof(parser->section), "%.*s", (int)strcspn(text, BLANKS),
                   text);
    return 0;
}

/* A tag counts only in its section, since a variable's value may have several lines. */
static int read_line(struct parser *parser, const char *tag, char *text)
{
    static const struct {
        const char *section, *tag;
        int (*read)(struct parser *parser, char *text);
    } readers[] = {
        {"ENVINFO", "1CIPROCESSID", read_pid},       {"MEMINFO", "1STHEAPSPACE", read_heap},
        {"MEMINFO", "1STHEAPREGION", read_heap},     {"MEMINFO", "1STHEAPEXT", read_heap},
        {"MEMINFO", "1STSEGTYPE", read_list},        {"MEMINFO", "1STSEGMENT", read_segment},
        {"THREADS", "3XMTHREADINFO", read_thread},   {"THREADS", "3XMTHREADINFO2", read_stack},
        {"SHARED", "2SCLTEXTRCS", read_cache_start}, {"SHARED", "2SCLTEXTCEA", read_cache_end},
    };

    if (strcasecmp(tag, "0SECTION") == 0)
        return read_section(parser, text);
    if (isdigit((unsigned char)tag[0]) && strcasecmp(tag + 1, "MEMUSER") == 0 &&
        strcasecmp(parser->section, "NATIVEMEMINFO") == 0)
        return read_category(parser, tag[0] - '0', text);
    for (size_t i = 0; i < MR_COUNT_OF(readers); i++) {
        if (strcasecmp(tag, readers[i].tag) == 0 &&
            strcasecmp(parser->section, readers[i].section) == 0)
            return readers[i].read(parser, text);
    }
    return 0;
}

static int fail_at_line(int result, const struct mr_lines *lines, const char *tag,
                        struct mr_error *error)
{
    if (result == -EEXIST)
        return mr_lines_fail(lines, error, "a second javacore starts here; give only one");
    if (result == -E2BIG)
        return mr_lines_fail(lines, error, "more than %d segments", RANGES_MAX);
    if (result == -EBADMSG)
        return mr_lines_fail(lines, error, "this %s line is damaged", tag);
    return mr_error_set_errno(error, result, "cannot read the javacore");
}

int mr_javacore_load(struct mr_javacore *core, const char *path, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    struct parser parser = {.core = core, .list = NO_LIST};
    struct mr_line line;
    bool is_empty = true;
    int result = mr_lines_open(&lines, path, LINE_BYTES_MAX, error);

    if (result < 0)
        return result;
    core->path = mr_lines_name(lines);

    while ((result = mr_lines_next(lines, &line, error)) != 0) {
        /* The VM copies the program's strings into a javacore, whatever bytes they have. */
        if (result == -EILSEQ && parser.section[0])
            continue;
        if (result < 0)
            return result;
        mr_text_plain_spaces(line.text, "");

        char *tag = line.text + strspn(line.text, BLANKS);
        char *tag_end = tag + strcspn(tag, BLANKS);
        char *text = tag_end + strspn(tag_end, BLANKS);

        *tag_end = '\0';
        is_empty &= tag[0] == '\0';
        /* A last line without its end may have lost digits. */
        result = line.ended ? read_line(&parser, tag, text) : 0;
        if (result < 0)
            return fail_at_line(result, lines, tag, error);
    }
    if (!parser.section[0])
        return mr_error_set(error, -EBADMSG,
                            "%s is not a javacore: %s. OpenJ9 writes one on 'kill -QUIT PID'",
                            core->path, is_empty ? "it is empty" : "no 0SECTION line starts one");
    return 0;
}

void mr_javacore_free(struct mr_javacore *core)
{
    free(core->ranges.items);
    mr_counter_list_free(&core->counters);
    mr_arena_free(&core->labels);
    *core = (struct mr_javacore){0};
}
