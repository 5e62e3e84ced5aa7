/*
 * update-manuals FILE...
 *
 * What `make manuals` runs. It rewrites the parts of manual pages and Markdown files that follow
 * from the program's tables. The result is checked in, so that a cross build need not run this.
 *
 *     .\" generated: options record tracking        <!-- generated: options record -->
 *     .\" end of generated                          <!-- end of generated -->
 *
 * The parts are:
 *
 *     options COMMAND [GROUP]        its options in that group, or in none; "all" is every group
 *     own-options COMMAND [GROUP]    the same, without the settings that `record` takes too
 *     keys daemon|target|both [GROUP]    the config's keys that exactly those sections take
 *     commands, metrics, categories  each with its description
 *     metric-names, metric-keys      the names alone, or with their unit
 */
#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "daemon/config/config.h"

#define ROFF_COLUMNS 78
#define PUNCTUATION ".,:;)"

struct page {
    struct mr_buffer text;
    bool is_markdown;
    size_t column; /* in a line of roff text */
};

static void end_line(struct page *page)
{
    if (page->column > 0)
        mr_buffer_puts(&page->text, "\n");
    page->column = 0;
}

/* The text is quoted and follows \&, so that mdoc takes it for neither a macro nor a delimiter. */
static void put_roff_argument(struct page *page, const char *text, size_t length)
{
    mr_buffer_puts(&page->text, " \"\\&");
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\\' || text[i] == '"')
            mr_buffer_puts(&page->text, text[i] == '"' ? "\\(dq" : "\\e");
        else
            mr_buffer_append(&page->text, &text[i], 1);
    }
    mr_buffer_puts(&page->text, "\"");
}

static bool is_flag(const char *word)
{
    return mr_text_starts_with(word, "--") && islower((unsigned char)word[2]);
}

/* Returns the length of a word, or of `code in backquotes`, without the punctuation after it. */
static size_t word_length(const char *word)
{
    size_t length = word[0] == '`' ? strcspn(word + 1, "`") + 2 : strcspn(word, " \n");

    while (length > 1 && strchr(".,:;", word[length - 1]))
        length--;
    return length;
}

static void put_roff_word(struct page *page, const char *word, int length, int whole)
{
    const bool is_page = length > 3 && word[length - 3] == '(' && isdigit(word[length - 2]);

    if (word[0] != '`' && !is_flag(word) && !is_page) {
        if (page->column + (size_t)whole > ROFF_COLUMNS)
            end_line(page);
        mr_buffer_printf(&page->text, "%s%.*s", page->column > 0 ? " " : "", whole, word);
        page->column += (size_t)whole + 1;
        /* Roff wants each sentence on a new line. */
        if (word[whole - 1] == '.')
            end_line(page);
        return;
    }
    end_line(page);
    if (is_page) {
        mr_buffer_printf(&page->text, ".Xr %.*s %c", length - 3, word, word[length - 2]);
    } else if (is_flag(word)) {
        mr_buffer_printf(&page->text, ".Fl %.*s", length - 1, word + 1);
    } else {
        mr_buffer_puts(&page->text, ".Li");
        put_roff_argument(page, word + 1, (size_t)length - 2);
    }
    for (int i = length; i < whole; i++)
        mr_buffer_printf(&page->text, " %c", word[i]);
    mr_buffer_puts(&page->text, "\n");
}

/* `text` is written as struct mr_setting says for `manual`. */
static void put_sentences(struct page *page, const char *text)
{
    while (*(text += strspn(text, " "))) {
        if (*text == '\n') {
            end_line(page);
            if (text[1])
                mr_buffer_puts(&page->text, page->is_markdown ? "\n " : ".Pp\n");
            text++;
            continue;
        }

        const int length = (int)word_length(text);
        const int whole = length + (int)strspn(text + length, PUNCTUATION);
        const char *quote = is_flag(text) ? "`" : "";

        if (page->is_markdown)
            mr_buffer_printf(&page->text, " %s%.*s%s%.*s", quote, length, text, quote,
                             whole - length, text + length);
        else
            put_roff_word(page, text, length, whole);
        text += whole;
    }
    end_line(page);
    mr_buffer_puts(&page->text, page->is_markdown ? "\n" : "");
}

/* Makes a sentence of a phrase from --help or from a table. */
static void append_sentence(struct mr_buffer *out, const char *phrase)
{
    /* The name of a file system, such as tmpfs, keeps its case. */
    const size_t length = strcspn(phrase, " ,");
    const bool is_name = length > 2 && mr_text_starts_with(phrase + length - 2, "fs");

    mr_buffer_printf(out, "%c%s.", is_name ? phrase[0] : toupper(phrase[0]), phrase + 1);
}

/* Appends a limit as a user would type it, in the largest unit that divides it. */
static void append_limit(struct mr_buffer *out, const struct mr_value_kind *kind, int64_t limit)
{
    static const struct {
        const struct mr_value_kind *kind;
        int64_t unit;
        const char *name;
    } units[] = {
        {&mr_kind_duration, MR_SECOND * 24 * 3600, "d"},
        {&mr_kind_duration, MR_SECOND, "s"},
        {&mr_kind_duration, MR_MILLISECOND, "ms"},
        {&mr_kind_size, MR_GIB, "G"},
        {&mr_kind_size, MR_MIB, "M"},
        {&mr_kind_size, MR_KIB, "K"},
    };

    for (size_t i = 0; i < MR_COUNT_OF(units); i++) {
        if (units[i].kind == kind && limit % units[i].unit == 0) {
            mr_buffer_printf(out, "%" PRId64 "%s", limit / units[i].unit, units[i].name);
            return;
        }
    }
    mr_buffer_printf(out, "%" PRId64, limit);
}

static void append_description(struct mr_buffer *out, const struct mr_setting *row, bool as_key)
{
    const struct mr_value_kind *kind = row->kind;
    const char *manual = as_key && row->key_manual ? row->key_manual : row->manual;
    const bool is_number =
        kind == &mr_kind_duration || kind == &mr_kind_size || kind == &mr_kind_count;
    const char *initial = row->initial;

    if (kind && kind->help_lists_choices) {
        const char *names[MR_CHOICES_MAX];
        const size_t count = mr_setting_choices(row, names);

        for (size_t i = 0; i < count; i++)
            mr_buffer_printf(out, "%s`%s`%s", i > 0 ? "" : "One of ", names[i],
                             i + 1 < count ? ", " : ". ");
    }
    if (manual)
        mr_buffer_puts(out, manual);
    else
        append_sentence(out, row->help);
    if (is_number && (row->min || row->max)) {
        mr_buffer_puts(out, row->max ? " The range is " : " The minimum is ");
        append_limit(out, kind, row->min);
        if (row->max) {
            mr_buffer_puts(out, " to ");
            append_limit(out, kind, row->max);
        }
        mr_buffer_puts(out, ".");
    }
    if (as_key && !initial)
        initial = row->can_be_off ? "off" : (kind == &mr_kind_switch ? "no" : NULL);
    if (initial && (as_key || row->value))
        mr_buffer_printf(out, " The default is `%s`.", initial);
}

static void put_name(struct page *page, const char *name)
{
    mr_buffer_printf(&page->text, page->is_markdown ? "- `%s`:" : ".It Cm %s\n", name);
}

static void put_flag(struct page *page, const struct mr_setting *option)
{
    const char *value = option->value ?: "";
    const bool is_attached = !value[0] || value[0] == '[';

    mr_buffer_puts(&page->text, page->is_markdown ? "- `" : ".It");
    if (option->letter)
        mr_buffer_printf(&page->text, page->is_markdown ? "-%c, " : " Fl %c ,", option->letter);
    if (page->is_markdown) {
        mr_buffer_printf(&page->text, "--%s%s%s`:", option->flag, is_attached ? "" : " ", value);
        return;
    }
    mr_buffer_printf(&page->text, " Fl -%s", option->flag);
    if (value[0]) {
        mr_buffer_puts(&page->text, is_attached ? " Ns Ar" : " Ar");
        put_roff_argument(page, value, strlen(value));
    }
    mr_buffer_puts(&page->text, "\n");
}

static void put_setting(struct page *page, const struct mr_setting *row, bool as_key,
                        const char *group)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer description = {0};

    if (!mr_text_equal(group, "all") && !mr_text_equal(row->group, group))
        return;
    if (as_key)
        put_name(page, row->key);
    else
        put_flag(page, row);
    append_description(&description, row, as_key);
    put_sentences(page, mr_buffer_text(&description));
}

static void put_options(struct page *page, const char *name, const char *group, bool only_own)
{
    const struct cli_command *command = cli_command_find(name);
    struct mr_setting_list options;

    if (!command && strcmp(name, "memrecorderd") != 0)
        errx(2, "there is no command '%s'", name);
    mr_setting_list_init(&options, command ? command->options : daemon_options, name);
    MR_FOR_EACH(option, &options) {
        if (!only_own || !option->used_by || !mr_setting_is_used_by(option, "record"))
            put_setting(page, option, false, group);
    }
}

static void put_keys(struct page *page, const char *sections, const char *group)
{
    const bool only_target = strcmp(sections, "target") == 0;
    struct mr_setting_list keys;

    mr_setting_list_init(&keys, only_target ? daemon_target_keys : daemon_keys,
                         only_target ? "[target]" : "[daemon]");
    MR_FOR_EACH(key, &keys) {
        const bool in_both = key->used_by && mr_setting_is_used_by(key, "[daemon]") &&
                             mr_setting_is_used_by(key, "[target]");

        if (in_both == (strcmp(sections, "both") == 0))
            put_setting(page, key, true, group);
    }
}

static void put_phrase(struct page *page, const char *phrase)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer sentence = {0};

    append_sentence(&sentence, phrase);
    put_sentences(page, mr_buffer_text(&sentence));
}

static void put_commands(struct page *page)
{
    /* The first, `record`, is the subject of the page that has this list. */
    for (const struct cli_command *const *command = cli_commands + 1; *command; command++) {
        mr_buffer_printf(&page->text, page->is_markdown ? "- `%s`:" : ".It Xr memrecorder-%s 1\n",
                         (*command)->name);
        put_phrase(page, (*command)->summary);
    }
}

static void put_metric_names(struct page *page, bool as_keys)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        mr_buffer_printf(&names, "`%s`%s ", as_keys ? mr_metrics[i].key : mr_metrics[i].name,
                         i + 1 < MR_METRIC_COUNT ? "," : ".");
    put_sentences(page, mr_buffer_text(&names));
}

static void put_part(struct page *page, char *words)
{
    const char *part = strsep(&words, " "), *name = strsep(&words, " ") ?: "", *group = words;

    if (strcmp(part, "options") == 0 || strcmp(part, "own-options") == 0) {
        put_options(page, name, group, strcmp(part, "own-options") == 0);
    } else if (strcmp(part, "keys") == 0) {
        put_keys(page, name, group);
    } else if (strcmp(part, "commands") == 0) {
        put_commands(page);
    } else if (strcmp(part, "metric-names") == 0 || strcmp(part, "metric-keys") == 0) {
        put_metric_names(page, strcmp(part, "metric-keys") == 0);
    } else if (strcmp(part, "metrics") == 0) {
        for (size_t i = 0; i < MR_METRIC_COUNT; i++) {
            put_name(page, mr_metrics[i].name);
            put_phrase(page, mr_metrics[i].help);
        }
    } else if (strcmp(part, "categories") == 0) {
        for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
            put_name(page, mr_categories[i].name);
            put_phrase(page, mr_categories[i].help);
        }
    } else {
        errx(2, "there is no generated part '%s'", part);
    }
}

static void update_file(const char *path)
{
    struct page page = {.is_markdown = mr_text_ends_with(path, ".md")};
    const char *start = page.is_markdown ? "<!-- generated: " : ".\\\" generated: ";
    const char *end = page.is_markdown ? "<!-- end of generated" : ".\\\" end of generated";
    MR_CLEANUP(mr_freep) char *line = NULL;
    FILE *file = fopen(path, "r");
    bool in_part = false, has_parts = false;

    if (!file)
        err(2, "cannot open %s", path);
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        in_part &= !mr_text_starts_with(line, end);
        if (in_part)
            continue;
        mr_buffer_puts(&page.text, line);
        if (mr_text_starts_with(line, start)) {
            *(strstr(line, " -->") ?: strchrnul(line, '\n')) = '\0';
            put_part(&page, line + strlen(start));
            in_part = has_parts = true;
        }
    }
    if (ferror(file) || fclose(file) != 0 || page.text.failed)
        err(3, "cannot read %s", path);
    if (in_part)
        errx(2, "%s: a generated part has no end", path);
    if (has_parts && cli_write(path, &page.text) != CLI_OK)
        exit(3);
    mr_buffer_free(&page.text);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        update_file(argv[i]);
    return 0;
}
