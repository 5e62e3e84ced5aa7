#include <string.h>

#include "cli/cli.h"
#include "launch/startup.h"

/* The first is the default. */
static const struct cli_command *const commands[] = {
    &cli_record,   &cli_snapshot, &cli_report, &cli_bench,  &cli_compare,
    &cli_disclaim, &cli_trim,     &cli_mark,   &cli_doctor,
};

static bool is_either(const char *word, const char *one, const char *other)
{
    return strcmp(word, one) == 0 || strcmp(word, other) == 0;
}

static int find_command(const char *name, const struct cli_command **found)
{
    struct mr_guess guess = {.typed = name};

    for (size_t i = 0; i < MR_COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0) {
            *found = commands[i];
            return CLI_OK;
        }
        mr_guess_offer(&guess, commands[i]->name);
    }
    mr_guess_offer(&guess, "help");
    if (guess.nearest)
        return cli_usage(NULL, "unknown command '%s': did you mean '%s'?", name, guess.nearest);
    if (name[0] && !name[strspn(name, "0123456789")])
        return cli_usage(NULL, "unknown command '%s': to follow that process, use --pid %s", name,
                         name);
    return cli_usage(NULL, "unknown command '%s': to record a program, put -- before it", name);
}

static int help(const char *topic)
{
    const struct cli_command *command = NULL;

    if (!topic || topic[0] == '-' || strcmp(topic, "help") == 0)
        return cli_help_overview(commands, MR_COUNT_OF(commands));

    int status = find_command(topic, &command);

    return command ? cli_help(command) : status;
}

static int version(void)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    mr_buffer_puts(&text, "memrecorder " MR_VERSION "\n");
    return cli_write("-", &text);
}

int main(int argc, char **argv)
{
    const struct cli_command *command = NULL;

    mr_startup_hold_standard_streams();
    if (argc < 2)
        return cli_usage(NULL, "nothing to record: give --pid N, --name REGEX, or -- PROGRAM");
    if (is_either(argv[1], "--help", "-h") || strcmp(argv[1], "help") == 0)
        return help(argv[2]);
    if (is_either(argv[1], "--version", "-V"))
        return version();
    if (argv[1][0] == '-')
        return commands[0]->run(argc, argv);

    int status = find_command(argv[1], &command);

    if (!command)
        return status;
    if (!command->takes_command && !command->launches)
        mr_startup_ignore_write_signals();
    return command->run(argc - 1, argv + 1);
}
