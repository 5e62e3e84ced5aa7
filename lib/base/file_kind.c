#include "base/file_kind.h"

#include <string.h>
#include <strings.h>

#define SPACE " \t\r\n"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define READ_AS_RUNS "'memrecorder compare' or 'memrecorder report --format markdown' reads it"

static const struct {
    const char *name, *schema, *advice;
} kinds[MR_FILE_KIND_COUNT] = {
    [MR_FILE_SMAPS] = {"an smaps file", NULL, "'memrecorder snapshot --smaps' reads it"},
    [MR_FILE_JAVACORE] = {"a javacore", NULL, "'memrecorder snapshot --javacore' reads it"},
    [MR_FILE_RULES] = {"a rules file", NULL, "give it to --rules, or to 'rules =' in a config"},
    [MR_FILE_CONFIG] = {"a daemon config", NULL, "'memrecorderd --config' reads it"},
    [MR_FILE_RECORDING] = {"a recording", "recording/", "'memrecorder report' reads it"},
    [MR_FILE_REPORT] = {"a report", "report/", READ_AS_RUNS},
    [MR_FILE_BENCH] = {"a bench file", "bench/", READ_AS_RUNS},
    [MR_FILE_SNAPSHOT] = {"a snapshot", "snapshot/", "no command reads it back"},
    [MR_FILE_COMPARISON] = {"a comparison", "compare/", "no command reads it back"},
};

static bool has_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static const char *skip_space(const char *text)
{
    return text + strspn(text, SPACE MR_UTF8_BOM);
}

/* The first character of the next line that is not blank. */
static const char *next_line(const char *text)
{
    return skip_space(text + strcspn(text, "\r\n"));
}

/* "[root@host ~]#" and "[rule x]" are no arrays. */
static bool starts_json(const char *line)
{
    return line[0] == '{' || (line[0] == '[' && strspn(skip_space(line + 1), "{]\"") > 0);
}

const char *mr_file_kind_find_json(const char *text)
{
    text = skip_space(text);
    for (int strays = 0; strays < MR_STRAY_LINES_MAX && !starts_json(text); strays++)
        text = next_line(text);
    return starts_json(text) ? text : NULL;
}

static enum mr_file_kind kind_of_line(const char *line)
{
    const size_t digits = strspn(line, HEX_DIGITS);

    if (digits >= 8 && line[digits] == '-' && strspn(line + digits + 1, HEX_DIGITS) >= 8)
        return MR_FILE_SMAPS;
    if (has_prefix(line, "0SECTION"))
        return MR_FILE_JAVACORE;
    if (has_prefix(line, "[rule "))
        return MR_FILE_RULES;
    if (has_prefix(line, "[daemon]") || has_prefix(line, "[target "))
        return MR_FILE_CONFIG;
    return MR_FILE_TEXT;
}

/* What follows "schema": "memrecorder. in the first such member; or NULL. */
static const char *find_schema(const char *json)
{
    static const char key[] = "\"schema\"", family[] = "\"memrecorder.";
    const char *at = strcasestr(json, key);

    if (!at)
        return NULL;
    at += strlen(key);
    at += strspn(at, SPACE ":");
    return has_prefix(at, family) ? at + strlen(family) : NULL;
}

static int detect_json(const struct mr_lines *lines, const char *json, struct mr_error *error)
{
    const char *schema = find_schema(json);
    int kind = MR_FILE_JSON;

    for (int i = 0; schema && i < MR_FILE_KIND_COUNT; i++) {
        if (kinds[i].schema && has_prefix(schema, kinds[i].schema))
            kind = i;
    }
    if (kind == MR_FILE_RECORDING && (json[0] == '[' || schema > next_line(json)))
        return mr_lines_fail(lines, error,
                             "this recording was reformatted, and must have one JSON object per "
                             "line; 'jq -c %s' restores that",
                             json[0] == '[' ? ".[]" : ".");
    if (kind != MR_FILE_JSON && json[0] == '[')
        return mr_lines_fail(lines, error,
                             "this is an array of results; put each in a file of its own");
    return kind;
}

int mr_file_kind_detect(struct mr_lines *lines, struct mr_error *error)
{
    const char *head = "";
    const int result = mr_lines_peek(lines, &head, error);

    if (result < 0)
        return result;

    const char *json = mr_file_kind_find_json(head), *line = skip_space(head);
    if (!*line)
        return MR_FILE_EMPTY;
    for (; *line && line != json; line = next_line(line)) {
        const enum mr_file_kind kind = kind_of_line(line);

        if (kind != MR_FILE_TEXT)
            return (int)kind;
    }
    return json ? detect_json(lines, json, error) : MR_FILE_TEXT;
}

int mr_file_kind_refuse(const struct mr_lines *lines, enum mr_file_kind kind, const char *wanted,
                        struct mr_error *error)
{
    return mr_lines_fail(lines, error, "this is %s, not %s; %s", kinds[kind].name, wanted,
                         kinds[kind].advice);
}

int mr_file_kind_expect(struct mr_lines *lines, enum mr_file_kind wanted, struct mr_error *error)
{
    const int kind = mr_file_kind_detect(lines, error);

    if (kind < 0)
        return kind;
    if (kind == (int)wanted || !kinds[kind].name)
        return 0;
    return mr_file_kind_refuse(lines, (enum mr_file_kind)kind, kinds[wanted].name, error);
}
