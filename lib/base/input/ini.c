/* inih is not used: it cuts long values and headings short, and does not know quotes. */
#include "base/input/ini.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/input/lines.h"
#include "base/input/names.h"

#define LINE_BYTES_MAX 4096
#define BLANKS " \t"
#define QUOTES "\"'"
#define EXPECTED "expected 'key = value' or a [heading]"

struct reader {
    const struct mr_ini_section *sections, *section;
    size_t section_count;
    void *context;
    uint64_t given; /* a bit for each of the section's keys */
    size_t line, heading_line;
    struct mr_error cause; /* without the file and the line */
};

int mr_ini_switch(const char *typed, bool *on, struct mr_error *error)
{
    static const char *const answers[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    const int found = mr_names_choose(typed, "answer", answers, MR_COUNT_OF(answers), error);

    *on = found % 2 == 1;
    return MR_MIN(found, 0);
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return text;
}

static char *unquote(char *text)
{
    const size_t length = strlen(text);

    if (length < 2 || !strchr(QUOTES, text[0]) || text[length - 1] != text[0])
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

/* Turns no-break spaces into spaces, except within quotes, where they may be meant. */
static char *plain_spaces(char *text)
{
    char *tail = text;

    mr_text_plain_spaces(text, QUOTES);
    for (char *quote; (quote = strpbrk(tail, QUOTES));)
        tail = quote + 1;
    mr_text_plain_spaces(tail, "");
    return text;
}

/* Returns the closing quote if the line's whole value is in quotes, and otherwise `text`. */
static char *skip_quoted(char *text)
{
    char *value = text + strcspn(text, "=:#;");

    if (*value != '=' && *value != ':')
        return text;
    value += 1 + strspn(value + 1, BLANKS);
    if (*value != '"' && *value != '\'')
        return text;
    for (char *end = value; (end = strchr(end + 1, *value));) {
        const size_t blanks = strspn(end + 1, BLANKS);

        if (!end[1 + blanks] || (blanks > 0 && strchr("#;", end[1 + blanks])))
            return end;
    }
    return text;
}

static char *strip_comment(char *text)
{
    for (char *at = skip_quoted(text); (at = strpbrk(at, "#;")); at++) {
        if (at == text || strchr(BLANKS, at[-1])) {
            *at = '\0';
            break;
        }
    }
    return trim(text);
}

static int end_section(struct reader *reader)
{
    const int result = reader->section ? reader->section->end(reader->context, &reader->cause) : 0;

    if (result < 0)
        reader->line = reader->heading_line;
    return result;
}

static int read_heading(struct reader *reader, char *text)
{
    const char *kinds[MR_INI_KEYS_MAX];
    const size_t count = MR_MIN(reader->section_count, MR_COUNT_OF(kinds));
    int result = end_section(reader);

    if (result < 0)
        return result;
    if (!mr_text_ends_with(text, "]"))
        return mr_error_set(&reader->cause, -EBADMSG, "the heading does not end with ']'");
    text[strlen(text) - 1] = '\0';
    char *title = trim(text + 1);
    const char *kind = strsep(&title, BLANKS);

    for (size_t i = 0; i < count; i++)
        kinds[i] = reader->sections[i].kind;
    result = mr_names_choose(kind, "section", kinds, count, &reader->cause);
    if (result < 0)
        return result;
    reader->section = &reader->sections[result];
    reader->heading_line = reader->line;
    reader->given = 0;
    return reader->section->begin(reader->context, title ? unquote(trim(title)) : "",
                                  &reader->cause);
}

/* Returns the key's index in the current section. */
static int find_key(struct reader *reader, const char *name)
{
    const struct mr_ini_section *section = reader->section;

    if (!section)
        return mr_error_set(&reader->cause, -EBADMSG, "'%s' comes before any [%s] heading", name,
                            reader->sections[0].kind);

    const int key = mr_names_choose(name, "key", section->keys, section->key_count, &reader->cause);
    for (size_t i = 0; key < 0 && i < reader->section_count; i++) {
        const struct mr_ini_section *other = &reader->sections[i];

        if (mr_names_find(name, other->keys, other->key_count) >= 0)
            return mr_error_set(&reader->cause, key, "'%s' belongs in [%s]", name, other->kind);
    }
    return key;
}

/* Refuses typos that would become part of a name or a path. `value` follows the '=' or ':'. */
static int check_value(const char *name, const char *value, struct mr_error *error)
{
    static const char *const curly_quotes[] = {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"};

    if (value[0] == '=' || (value[0] == '>' && isblank((unsigned char)value[1])))
        return mr_error_set(error, -EBADMSG, "write '%s = value', with one '='", name);
    value += strspn(value, BLANKS);
    if (value[0] && strchr(QUOTES, value[0]) && !strchr(value + 1, value[0]))
        return mr_error_set(error, -EBADMSG, "the value of '%s' has no closing quote", name);
    for (size_t i = 0; i < MR_COUNT_OF(curly_quotes); i++) {
        if (mr_text_starts_with(value, curly_quotes[i]))
            return mr_error_set(error, -EBADMSG,
                                "the value of '%s' is in curly quotes: use \" or none", name);
    }
    return 0;
}

static int read_setting(struct reader *reader, char *text)
{
    const char *name = trim(strsep(&text, "=:"));
    const int key = find_key(reader, name);

    if (key < 0)
        return key;
    if (reader->given & UINT64_C(1) << key)
        return mr_error_set(&reader->cause, -EBADMSG, "'%s' is given twice in one section", name);
    reader->given |= UINT64_C(1) << key;
    if (check_value(name, text, &reader->cause) < 0)
        return -EBADMSG;

    const char *value = unquote(trim(text));
    if (!value[0])
        return mr_error_set(&reader->cause, -EBADMSG, "'%s' has no value", name);
    return reader->section->take(reader->context, (size_t)key, value, &reader->cause);
}

/* The line may be a setting that lacks its '=', such as "cpu_budgt 1%". */
static int refuse_line(struct reader *reader, char *text)
{
    const struct mr_ini_section *section = reader->section;
    const char *word = strsep(&text, BLANKS);
    const char *key = section ? mr_names_nearest(word, section->keys, section->key_count) : NULL;

    if (key && text)
        return mr_error_set(&reader->cause, -EBADMSG, EXPECTED ": did you mean '%s = %.80s'?", key,
                            trim(text));
    return mr_error_set(&reader->cause, -EBADMSG, EXPECTED);
}

static int read_line(struct reader *reader, const struct mr_line *line)
{
    char *text = strip_comment(plain_spaces(line->text));

    reader->line = line->number;
    if (line->number > MR_INI_LINES_MAX)
        return mr_error_set(&reader->cause, -E2BIG, "more than %d lines", MR_INI_LINES_MAX);
    if (strchr(text, '\033'))
        return mr_error_set(&reader->cause, -EBADMSG,
                            "the line has a terminal's colour codes: remove them");
    if (!text[0])
        return 0;
    if (text[0] == '[')
        return read_heading(reader, text);
    return strpbrk(text, "=:") ? read_setting(reader, text) : refuse_line(reader, text);
}

int mr_ini_load(const char *path, const struct mr_ini_section *sections, size_t count,
                void *context, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    struct reader reader = {.sections = sections, .section_count = count, .context = context};
    struct mr_line line;
    int result = mr_lines_open(&lines, path, LINE_BYTES_MAX, error);

    if (result < 0)
        return result;
    while ((result = mr_lines_next(lines, &line, error)) >= 0) {
        const bool at_end = result == 0;

        result = at_end ? end_section(&reader) : read_line(&reader, &line);
        if (result < 0)
            return mr_error_set(error, result, "%s:%zu: %s", mr_lines_name(lines), reader.line,
                                reader.cause.message);
        if (at_end)
            return 0;
    }
    return result;
}
