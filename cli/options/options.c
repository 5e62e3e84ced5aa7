/* Not getopt_long: a script that relied on its abbreviations would break with each new option. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"

/* `*value` is what was attached, as in --json=FILE or -oFILE; else NULL. */
static const struct cli_option *find_option(const struct cli_command *command, const char *word,
                                            const char **value)
{
    size_t length = strcspn(word, "=");

    for (const struct cli_option *option = command->options; option->name; option++) {
        if (word[1] == option->id && option->id < CLI_PID) {
            *value = word[2] ? word + 2 : NULL;
            return option;
        }
        if (word[1] == '-' && length - 2 == strlen(option->name) &&
            mr_text_starts_with(word + 2, option->name)) {
            *value = word[length] ? word + length + 1 : NULL;
            return option;
        }
    }
    return NULL;
}

static int refuse_option(const struct cli_command *command, const char *word)
{
    const char *bare = word + strspn(word, "-");
    char name[64];
    struct mr_guess guess = {.typed = name};

    (void)snprintf(name, sizeof(name), "%.*s", (int)strcspn(bare, "="), bare);
    for (const struct cli_option *option = command->options; option->name; option++) {
        if (!guess.nearest && name[0] == option->name[0] && !name[1])
            guess.nearest = option->name;
        mr_guess_offer(&guess, option->name);
    }
    mr_guess_offer(&guess, "help");
    if (guess.nearest)
        return cli_usage(command, "unknown option '%s': did you mean --%s?", word, guess.nearest);
    return cli_usage(command, "unknown option '%s'", word);
}

/* In `--json --pid 42` the file was forgotten. */
static bool can_be_value(const struct cli_command *command, const char *word)
{
    const char *attached;

    if (!word || strcmp(word, "--") == 0)
        return false;
    return word[0] != '-' || !find_option(command, word, &attached);
}

/* In `--track detail -- CMD` nobody means a program called detail. */
static bool is_listed(const struct cli_option *option, const char *word)
{
    for (const char *next = option->value + strlen("[="); word && *next; next++) {
        size_t length = strcspn(next, "|]");

        if (strlen(word) == length && strncmp(word, next, length) == 0)
            return true;
        next += length;
    }
    return false;
}

/* Reads the option at `**cursor`, and leaves the cursor on the last word that it used. */
static int take_option(const struct cli_command *command, char ***cursor, cli_take_option *take,
                       void *context)
{
    const char *word = **cursor;
    const char *value = NULL;

    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        exit(cli_help(command));

    const struct cli_option *option = find_option(command, word, &value);

    if (!option)
        return refuse_option(command, word);
    if (!option->value && value)
        return cli_usage(command, "--%s takes no value", option->name);
    if (cli_value_is_optional(option))
        return take(context, option,
                    !value && is_listed(option, (*cursor)[1]) ? *++*cursor : value);
    if (option->value && !value && can_be_value(command, (*cursor)[1]))
        value = *++*cursor;
    if (option->value && (!value || !value[0]))
        return cli_usage(command, "--%s needs a value: --%s %s", option->name, option->name,
                         option->value);
    return take(context, option, value);
}

int cli_parse(const struct cli_command *command, int argc, char **argv, cli_take_option *take,
              void *context, char ***operands)
{
    char **kept = argv + 1;
    bool options_ended = false;

    for (char **word = argv + 1; *word; word++) {
        if (options_ended || (*word)[0] != '-' || !(*word)[1]) {
            if (!operands)
                return cli_usage(command, "unexpected argument '%s'", *word);
            if (command->takes_command) {
                *operands = word;
                return CLI_OK;
            }
            *kept++ = *word;
        } else if (strcmp(*word, "--") == 0) {
            options_ended = true;
        } else {
            int status = take_option(command, &word, take, context);

            if (status != CLI_OK)
                return status;
        }
    }
    if (operands && kept == argv + 1) {
        *operands = argv + argc;
    } else if (operands) {
        *kept = NULL;
        *operands = argv + 1;
    }
    return CLI_OK;
}
