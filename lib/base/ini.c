#include "base/ini.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <ini.h>

#include "base/guess.h"
#include "base/lines.h"
#include "base/text.h"

#define LINE_BYTES_MAX 4096
#define WORD_BYTES 32
#define TYPOS_MAX 2
#define BLANKS " \t"
#define QUOTES "\"'"
#define NO_SETTING "expected 'key = value' or a [heading]"

struct reader {
    struct mr_lines *lines;
    const struct mr_ini_section *sections, *section;
    size_t section_count;
    void *context;
    uint64_t given; /* a bit for each of the section's keys */
    size_t line, heading_line;
    bool awaited; /* inih has a line, and has not called back with it */
    char *value;  /* of that line. inih would cut it at 200 bytes, or at a ';' within quotes */
    int result;
    struct mr_error cause; /* without the place */
};

int mr_ini_choose(const char *typed, const char *what, const char *const names[], size_t count,
                  struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer all = {0};
    struct mr_guess guess = {.typed = typed};

    for (size_t i = 0; i < count; i++) {
        if (mr_text_same_name(typed, names[i]))
            return (int)i;
        mr_guess_offer(&guess, names[i]);
        mr_buffer_printf(&all, "%s%s", i ? ", " : "", names[i]);
    }
    if (guess.nearest)
        return mr_error_set(error, -EBADMSG, "unknown %s '%s': did you mean '%s'?", what, typed,
                            guess.nearest);
    return mr_error_set(error, -EBADMSG, "unknown %s '%s': use one of %s", what, typed,
                        mr_buffer_text(&all));
}

int mr_ini_switch(const char *typed, bool *on, struct mr_error *error)
{
    static const char *const answers[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    int found = mr_ini_choose(typed, "answer", answers, MR_COUNT_OF(answers), error);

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

/* A no-break space within quotes may be meant, and stays. */
static char *plain_spaces(char *text)
{
    char *tail = text;

    mr_text_plain_spaces(text, QUOTES);
    for (char *quote; (quote = strpbrk(tail, QUOTES));)
        tail = quote + 1;
    mr_text_plain_spaces(tail, "");
    return text;
}

/* The end of a value that is all in quotes; or else `text`. */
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
    int result = reader->section ? reader->section->end(reader->context, &reader->cause) : 0;

    if (result < 0)
        reader->line = reader->heading_line;
    return result;
}

/* Not left to inih, which cuts long headings short and says nothing of a section without keys. */
static int begin_section(struct reader *reader, char *text)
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
    result = mr_ini_choose(kind, "section", kinds, count, &reader->cause);
    if (result < 0)
        return result;
    reader->section = &reader->sections[result];
    reader->heading_line = reader->line;
    reader->given = 0;
    return reader->section->begin(reader->context, title ? unquote(trim(title)) : "",
                                  &reader->cause);
}

static const char *kind_with_key(const struct reader *reader, const char *name)
{
    for (size_t i = 0; i < reader->section_count; i++) {
        const struct mr_ini_section *section = &reader->sections[i];

        if (mr_ini_choose(name, "key", section->keys, section->key_count, NULL) >= 0)
            return section->kind;
    }
    return NULL;
}

/* The key of any section that `word` is, or is a slip of the keyboard away from; or NULL. */
static const char *similar_key(const struct reader *reader, const char *word)
{
    struct mr_guess guess = {.typed = word};

    for (size_t i = 0; i < reader->section_count; i++) {
        for (size_t key = 0; key < reader->sections[i].key_count; key++)
            mr_guess_offer(&guess, reader->sections[i].keys[key]);
    }
    return guess.nearest && guess.distance <= TYPOS_MAX ? guess.nearest : NULL;
}

/* Copies the leading characters that a key may have, and returns what follows them. */
static const char *take_word(const char *text, char word[WORD_BYTES])
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    snprintf(word, WORD_BYTES, "%.*s", (int)length, text);
    return text + length + strspn(text + length, BLANKS);
}

/* Even if its key is misspelt and its '=' is missing, as in "cpu_budgt 1%" or "port 9747". */
static bool looks_like_setting(const struct reader *reader, const char *text)
{
    char word[WORD_BYTES];
    const char *rest = take_word(text, word);

    if (strchr(rest, '=') || kind_with_key(reader, word))
        return true;
    if (*rest == ':')
        return !strchr("~/", rest[1]) || !rest[1] || similar_key(reader, word); /* not "host:~$" */
    return *rest != '@' &&
           (similar_key(reader, word) ||
            (islower((unsigned char)word[0]) &&
             (isdigit((unsigned char)*rest) || (strchr(word, '_') && !strchr(".", *rest)))));
}

/* A code fence, or a shell's prompt with no command after it. */
static bool is_bare_prompt(const char *text)
{
    static const char *const prompts[] = {
        "```",          "[$#%>]",          "*sh-[0-9]*[$#]",         "PS [A-Z/]*>",
        "[A-Z]:\\\\*>", "*@*[]: ]*[$#%>]", "[[:alnum:]]*:[~/]*[$#]",
    };

    for (size_t i = 0; i < MR_COUNT_OF(prompts); i++) {
        if (fnmatch(prompts[i], text, 0) == 0)
            return true;
    }
    return false;
}

/* What comes along when a file is pasted: a title or a command on top, a bare prompt below. */
static bool is_stray(const struct reader *reader, const char *text)
{
    const bool is_heading = text[0] == '[' && text[strcspn(text, BLANKS "@")] != '@' &&
                            !mr_text_starts_with(text, "[sudo]");

    if (is_heading || looks_like_setting(reader, text))
        return false;
    return !reader->section || is_bare_prompt(text);
}

static int refuse_line(struct reader *reader, const char *text)
{
    char word[WORD_BYTES];
    const char *rest = take_word(text, word);
    const char *key = similar_key(reader, word);

    if (key && *rest)
        return mr_error_set(&reader->cause, -EBADMSG, NO_SETTING ": did you mean '%s = %.80s'?",
                            key, rest);
    return mr_error_set(&reader->cause, -EBADMSG, NO_SETTING);
}

/* Slips that would otherwise become part of a name or a path. `value` follows the '=' or ':'. */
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

static int take_value(struct reader *reader, const char *name)
{
    const struct mr_ini_section *section = reader->section;

    if (!section)
        return mr_error_set(&reader->cause, -EBADMSG, "'%s' comes before any [%s] heading", name,
                            reader->sections[0].kind);
    int key = mr_ini_choose(name, "key", section->keys, section->key_count, &reader->cause);
    if (key < 0) {
        const char *kind = kind_with_key(reader, name);

        return kind ? mr_error_set(&reader->cause, key, "'%s' belongs in [%s]", name, kind) : key;
    }
    if (reader->given & UINT64_C(1) << key)
        return mr_error_set(&reader->cause, -EBADMSG, "'%s' is given twice in one section", name);
    reader->given |= UINT64_C(1) << key;
    if (check_value(name, reader->value, &reader->cause) < 0)
        return -EBADMSG;

    const char *value = unquote(trim(reader->value));
    if (!value[0])
        return mr_error_set(&reader->cause, -EBADMSG, "'%s' has no value", name);
    return section->take(reader->context, (size_t)key, value, &reader->cause);
}

static int on_value(void *context, const char *heading, const char *name, const char *value)
{
    struct reader *reader = context;

    (void)heading;
    (void)value;
    reader->awaited = false;
    reader->result = take_value(reader, name);
    return reader->result >= 0;
}

/* 1 with a line for inih to parse, 0 at the end. */
static int next_setting(struct reader *reader, char *to, size_t size)
{
    struct mr_line line;
    int result;

    if (reader->awaited)
        return mr_error_set(&reader->cause, -EBADMSG, NO_SETTING);
    while ((result = mr_lines_next(reader->lines, &line, &reader->cause)) > 0) {
        reader->line = line.number;
        if (line.number > MR_INI_LINES_MAX)
            return mr_error_set(&reader->cause, -E2BIG, "more than %d lines", MR_INI_LINES_MAX);
        if (strlen(line.text) != line.length)
            return mr_error_set(&reader->cause, -EBADMSG, "a NUL byte: this is not a text file");

        char *text = strip_comment(plain_spaces(line.text));
        if (!text[0] || is_stray(reader, text))
            continue;
        if (strchr(text, '\033'))
            return mr_error_set(&reader->cause, -EBADMSG,
                                "the line has a terminal's colour codes: remove them");
        if (text[0] != '[') {
            const size_t length = MR_MIN(strcspn(text, "=:") + 1, strlen(text));

            if (length + 2 > size || !strpbrk(text, "=:"))
                return refuse_line(reader, text);
            reader->value = text + length;
            return snprintf(to, size, "%.*s\n", (int)length, text) > 0;
        }
        result = begin_section(reader, text);
        if (result < 0)
            return result;
    }
    if (result < 0)
        reader->line = 0; /* its message has the place */
    return result < 0 ? result : end_section(reader);
}

static char *feed(char *to, int size, void *context)
{
    struct reader *reader = context;

    if (reader->result >= 0)
        reader->result = next_setting(reader, to, (size_t)size);
    reader->awaited = reader->result > 0;
    return reader->awaited ? to : NULL;
}

int mr_ini_read(const char *path, enum mr_file_kind kind, const struct mr_ini_section *sections,
                size_t count, void *context, struct mr_error *error)
{
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    int result = mr_lines_open(&lines, path, LINE_BYTES_MAX, error);

    if (result == 0)
        result = mr_file_kind_expect(lines, kind, error);
    if (result < 0)
        return result;

    struct reader reader = {
        .lines = lines, .sections = sections, .section_count = count, .context = context};
    path = mr_lines_name(lines);
    result = ini_parse_stream(feed, &reader, on_value, &reader);
    /* Where it is built to stop at its first error, inih does not ask for another line. */
    if (reader.awaited)
        reader.result = next_setting(&reader, NULL, 0);
    if (reader.result >= 0)
        return result == 0 ? 0 : mr_error_set_errno(error, -ENOMEM, "cannot read %s", path);
    if (reader.line == 0)
        return mr_error_set(error, reader.result, "%s", reader.cause.message);
    return mr_error_set(error, reader.result, "%s:%zu: %s", path, reader.line,
                        reader.cause.message);
}
