/* getopt_long() is not used: a new option could break a script that relied on its abbreviations. */
#include "settings/arguments.h"

#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/names.h"
#include "model/figure.h"

#define FLAG_BYTES 48
#define OPTION_COLUMNS 24

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool has_optional_value(const struct mr_setting *option)
{
    return option->value && option->value[0] == '[';
}

/* `*value` is what was attached, as in --json=FILE or -oFILE; else NULL. */
static const struct mr_setting *find_option(const struct mr_setting_list *list, const char *word,
                                            const char **value)
{
    const size_t length = strcspn(word, "=");

    MR_FOR_EACH(option, list) {
        if (option->letter && word[1] == option->letter) {
            *value = word[2] ? word + 2 : NULL;
            return option;
        }
        if (word[1] == '-' && length - 2 == strlen(option->flag) &&
            mr_text_starts_with(word + 2, option->flag)) {
            *value = word[length] ? word + length + 1 : NULL;
            return option;
        }
    }
    return NULL;
}

/* True if `next`, the word after an option with no value attached, is that option's value. */
static bool is_value_of(const struct mr_setting_list *list, const struct mr_setting *option,
                        const char *next)
{
    const char *names[MR_CHOICES_MAX], *attached;

    if (!option->value || !next || strcmp(next, "--") == 0)
        return false;
    /* In `--json --pid 42` the file was forgotten. */
    if (!has_optional_value(option))
        return !is_option(next) || !find_option(list, next, &attached);
    /* In `--track detail -- CMD`, the word is the value and not a program. */
    for (size_t i = mr_setting_choices(option, names); i > 0; i--) {
        if (strcmp(next, names[i - 1]) == 0)
            return true;
    }
    return false;
}

static int refuse_option(const struct mr_setting_list *list, const char *word,
                         struct mr_error *error)
{
    char flags[MR_SETTINGS_MAX][FLAG_BYTES], typed[2 * FLAG_BYTES];
    const char *names[MR_SETTINGS_MAX];

    for (size_t i = 0; i < list->count; i++) {
        (void)snprintf(flags[i], FLAG_BYTES, "--%s", list->items[i].flag);
        names[i] = flags[i];
    }
    (void)snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(word, "="), word);
    mr_names_refuse(typed, "option", names, list->count, "--help lists the options", error);
    return MR_ARGUMENTS_MISUSED;
}

/* Reads the option at `**cursor`, and leaves the cursor on the last word that it used. */
static int read_option(struct mr_arguments *arguments, char ***cursor,
                       struct mr_setting_reader *reader, struct mr_error *error)
{
    const char *value = NULL;
    const struct mr_setting *option = find_option(reader->list, **cursor, &value);

    if (!option)
        return refuse_option(reader->list, **cursor, error);
    if (!option->value && value)
        return mr_error_set(error, MR_ARGUMENTS_MISUSED, "--%s takes no value", option->flag);
    if (!option->kind) {
        arguments->help = true;
        return 0;
    }
    if (!value && is_value_of(reader->list, option, (*cursor)[1]))
        value = *++*cursor;

    if (!option->value)
        value = mr_text_equal(option->initial, "yes") ? "no" : "yes";
    else if (has_optional_value(option))
        value = value ?: option->choices[option->min];
    else if (!value || !value[0])
        return mr_error_set(error, MR_ARGUMENTS_MISUSED, "--%s needs a value: --%s %s",
                            option->flag, option->flag, option->value);
    return mr_setting_read(reader, option, value, error);
}

int mr_arguments_parse(struct mr_arguments *arguments, char **words, enum mr_operands operands,
                       struct mr_setting_reader *reader, struct mr_error *error)
{
    static char *no_operands[] = {NULL};
    char **kept = words;
    bool options_ended = false;
    int result = mr_setting_reader_start(reader, error);

    *arguments = (struct mr_arguments){.operands = no_operands};
    for (char **word = words; *word && result == 0 && !arguments->help; word++) {
        if (options_ended || !is_option(*word)) {
            if (operands == MR_OPERANDS_NONE)
                return mr_error_set(error, MR_ARGUMENTS_MISUSED, "unexpected argument '%s'", *word);
            options_ended |= operands == MR_OPERANDS_COMMAND;
            *kept++ = *word;
        } else if (strcmp(*word, "--") == 0) {
            options_ended = true;
            arguments->operands_follow_dashes = kept == words;
        } else {
            result = read_option(arguments, &word, reader, error);
        }
    }
    if (kept > words) {
        *kept = NULL;
        arguments->operands = words;
    }
    return result;
}

void mr_arguments_help_entry(struct mr_buffer *out, const struct mr_style *style, int indent,
                             const char *term, const char *description)
{
    const int gap = indent - 2 - mr_style_width(term);

    mr_buffer_puts(out, "  ");
    mr_style_put(out, style, MR_INK_ACCENT, term);
    mr_buffer_printf(out, "%s%*s", gap < 2 ? "\n" : "", gap < 2 ? indent : gap, "");
    mr_style_wrap(out, style, MR_INK_PLAIN, indent, description);
}

static void describe_option(struct mr_buffer *out, const struct mr_setting *option)
{
    const size_t length = strcspn(option->help, ";");
    const char *names[MR_CHOICES_MAX];

    if (option->value && option->kind->help_lists_choices) {
        const size_t count = mr_setting_choices(option, names);

        for (size_t i = 0; i < count; i++)
            mr_buffer_printf(out, "%s%s", names[i],
                             i + 1 == count ? "; " : (i + 2 == count ? " or " : ", "));
    }
    mr_buffer_append(out, option->help, length);
    if (option->value && option->initial)
        mr_buffer_printf(out, " (%s)", option->initial);
    mr_buffer_puts(out, option->help + length);
}

void mr_arguments_help(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_setting_list *list)
{
    MR_FOR_EACH(option, list) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer term = {0};
        MR_CLEANUP(mr_buffer_free) struct mr_buffer description = {0};

        if (option->letter)
            mr_buffer_printf(&term, "-%c, ", option->letter);
        mr_buffer_printf(&term, "--%s", option->flag);
        if (option->value)
            mr_buffer_printf(&term, "%s%s", has_optional_value(option) ? "" : " ", option->value);
        describe_option(&description, option);
        mr_arguments_help_entry(out, style, OPTION_COLUMNS, mr_buffer_text(&term),
                                mr_buffer_text(&description));
    }
}

/* `rest` points into `word`, at the part that is still to be completed. */
static void begin_offers(struct mr_buffer *out, const char *word, const char *rest,
                         const char *action)
{
    mr_buffer_printf(out, "%.*s\n%s\n", (int)(rest - word), word, action);
}

static const char *after_last(const char *text, char separator)
{
    const char *found = strrchr(text, separator);

    return found ? found + 1 : text;
}

/* Offers [PHASE:]NAME.STAT a part at a time. */
static void complete_figure(struct mr_buffer *out, const char *word, const char *value,
                            bool is_budget)
{
    const char *name = after_last(value, ':'), *statistic = after_last(name, '.');

    begin_offers(out, word, statistic, "words");
    if (statistic != name) {
        for (struct mr_figure figure = {0}; figure.statistic < MR_STATISTIC_COUNT;
             figure.statistic++)
            mr_buffer_printf(out, "%s%s\n", after_last(mr_figure_name(&figure).text, '.'),
                             is_budget ? "=" : "");
        return;
    }
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        mr_buffer_printf(out, "%s.\t%s\n", mr_metrics[i].name, mr_metrics[i].help);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        mr_buffer_printf(out, "%s.\t%s\n", mr_categories[i].name, mr_categories[i].help);
    for (size_t i = 0; i < MR_COMMON_COUNTER_COUNT; i++)
        mr_buffer_printf(out, "%s.\ta counter\n", mr_common_counter_names[i]);
    mr_buffer_puts(out, "working_set.\tof a cgroup\n");
    if (!is_budget)
        mr_buffer_puts(out, "score\n");
}

static void complete_value(struct mr_buffer *out, const struct mr_setting *option, const char *word,
                           const char *value)
{
    static const char *const actions[] = {
        [MR_COMPLETE_CHOICE] = "words", [MR_COMPLETE_LIST] = "list",
        [MR_COMPLETE_FILE] = "files",   [MR_COMPLETE_PROGRAM] = "programs",
        [MR_COMPLETE_PID] = "pids",     [MR_COMPLETE_PROCESS] = "processes",
    };
    const enum mr_completion completion = option->kind->completion;
    const char *rest = completion == MR_COMPLETE_LIST ? after_last(value, ',') : value;
    const char *names[MR_CHOICES_MAX];
    const size_t count = mr_setting_choices(option, names);

    if (completion == MR_COMPLETE_FIGURE || completion == MR_COMPLETE_BUDGET) {
        complete_figure(out, word, value, completion == MR_COMPLETE_BUDGET);
        return;
    }
    begin_offers(out, word, rest, actions[completion]);
    for (size_t i = 0; i < count; i++) {
        /* A list's members that are already there are not offered again. */
        if (!memmem(value, (size_t)(rest - value), names[i], strlen(names[i])))
            mr_buffer_printf(out, "%s\n", names[i]);
    }
}

static void complete_option(struct mr_buffer *out, const struct mr_setting_list *list,
                            const char *word)
{
    const char *value = NULL;
    const struct mr_setting *typed = is_option(word) ? find_option(list, word, &value) : NULL;

    if (typed && typed->value && value) {
        complete_value(out, typed, word, value);
        return;
    }
    begin_offers(out, word, word, "words");
    MR_FOR_EACH(option, list) {
        mr_buffer_printf(out, "--%s\t", option->flag);
        describe_option(out, option);
        mr_buffer_puts(out, "\n");
    }
}

static void complete_command(struct mr_buffer *out, char *const words[])
{
    size_t count = 0;

    while (words[count])
        count++;
    mr_buffer_printf(out, "\ncommand %zu\n", count);
}

void mr_arguments_complete(struct mr_buffer *out, char *const words[], enum mr_operands operands,
                           const struct mr_setting_list *list)
{
    bool options_ended = false;

    for (; words[1]; words++) {
        const char *value = NULL;

        if (options_ended || !is_option(*words)) {
            if (operands == MR_OPERANDS_COMMAND)
                break;
            continue;
        }
        options_ended = strcmp(*words, "--") == 0;

        const struct mr_setting *option = find_option(list, *words, &value);
        if (!option || !option->value || value)
            continue;
        if (!words[2] && !has_optional_value(option)) {
            complete_value(out, option, words[1], words[1]);
            return;
        }
        if (words[2] && is_value_of(list, option, words[1]))
            words++;
    }

    const bool is_operand = options_ended || words[1] || (*words)[0] != '-';

    if (is_operand && operands == MR_OPERANDS_COMMAND && (options_ended || words[1] || **words))
        complete_command(out, words);
    else if (is_operand && (operands == MR_OPERANDS_FILES || operands == MR_OPERANDS_SCRIPTS))
        begin_offers(out, *words, *words, operands == MR_OPERANDS_FILES ? "files" : "programs");
    else if (!options_ended)
        complete_option(out, list, *words);
}
