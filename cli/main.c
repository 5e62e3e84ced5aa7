/* Chooses the command, and answers --help, --version and the completion scripts. */
#include <string.h>

#include "base/input/names.h"
#include "cli/cli.h"
#include "launch/self.h"

#define COMMAND_COLUMNS 12
#define PROSE_COLUMNS_MAX 100

static struct mr_style help_style(void)
{
    struct mr_style style = cli_style(STDOUT_FILENO);

    style.columns = MR_MIN(style.columns, PROSE_COLUMNS_MAX);
    return style;
}

static void append_heading(struct mr_buffer *out, const struct mr_style *style, const char *heading)
{
    mr_buffer_puts(out, "\n");
    mr_style_put(out, style, MR_INK_BOLD, heading);
    mr_style_end_line(out);
}

static void append_lines(struct mr_buffer *out, const char *prefix, const char *lines)
{
    while (*lines) {
        size_t length = strcspn(lines, "\n");

        mr_buffer_printf(out, "%s%.*s", prefix, (int)length, lines);
        mr_style_end_line(out);
        lines += length + (lines[length] == '\n');
    }
}

static void append_usage(struct mr_buffer *out, const struct mr_style *style, const char *usage,
                         const char *about)
{
    mr_style_put(out, style, MR_INK_BOLD, "Usage:");
    mr_style_end_line(out);
    append_lines(out, "  memrecorder ", usage);
    mr_buffer_puts(out, "\n");
    mr_style_wrap(out, style, MR_INK_PLAIN, 0, about);
}

static void append_options_and_examples(struct mr_buffer *out, const struct mr_style *style,
                                        const char *heading, const struct cli_command *command)
{
    struct mr_setting_list options;

    mr_setting_list_init(&options, command->options, command->name);
    append_heading(out, style, heading);
    mr_arguments_help(out, style, &options);
    append_heading(out, style, "Examples:");
    append_lines(out, "  ", command->examples);
}

static void append_command_help(struct mr_buffer *out, const struct cli_command *command)
{
    const struct mr_style style = help_style();

    append_usage(out, &style, command->usage, command->about);
    append_options_and_examples(out, &style, "Options:", command);
    if (command == &cli_record)
        mr_buffer_puts(out, "\nThe full reference is memrecorder(1).\n");
    else
        mr_buffer_printf(out, "\nThe full reference is memrecorder-%s(1).\n", command->name);
}

static void append_overview(struct mr_buffer *out)
{
    const struct mr_style style = help_style();

    append_usage(out, &style,
                 "[OPTION...] (--pid N | --name REGEX | -- PROGRAM [ARG...])\n"
                 "COMMAND [OPTION...]\n--version",
                 "Record a program's memory over time, classify each resident page, and page out "
                 "what is cold.");
    append_heading(out, &style, "Commands:");
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        mr_arguments_help_entry(out, &style, COMMAND_COLUMNS, (*command)->name,
                                (*command)->summary);
    append_options_and_examples(out, &style,
                                "Options of record, the default command:", &cli_record);
    mr_buffer_puts(out, "\n");
    mr_style_wrap(out, &style, MR_INK_PLAIN, 0,
                  "Each command has its own --help and manual page, such as memrecorder-bench(1). "
                  "memrecorder(1) covers record, and what all commands share.");
}

/* `words` are the arguments as far as the cursor. See mr_arguments_complete() for the output. */
static void append_completion(struct mr_buffer *out, char **words)
{
    const bool is_default = words[0][0] == '-', is_help = strcmp(words[0], "help") == 0;
    const struct cli_command *command = is_default ? &cli_record : cli_command_find(words[0]);
    struct mr_setting_list options;

    if (!is_default && (!words[1] || (is_help && !words[2]))) {
        mr_buffer_puts(out, "\nwords\n");
        for (const struct cli_command *const *each = cli_commands; *each; each++)
            mr_buffer_printf(out, "%s\t%s\n", (*each)->name, (*each)->summary);
        if (!words[1])
            mr_buffer_puts(out, "help\tshow the help of a command\n");
    } else if (command) {
        mr_setting_list_init(&options, command->options, command->name);
        mr_arguments_complete(out, words + !is_default, command->operands, &options);
        if (!words[1] && !strchr(words[0], '='))
            mr_buffer_puts(out, "--version\tshow the version\n");
    }
}

static int refuse_command(const char *typed)
{
    const char *names[MR_CHOICES_MAX] = {"help"};
    const bool is_number = typed[0] && !typed[strspn(typed, "0123456789")];
    struct mr_error error;
    size_t count = 1;

    for (const struct cli_command *const *command = cli_commands; *command; command++)
        names[count++] = (*command)->name;
    mr_names_refuse(typed, "command", names, count,
                    is_number ? "to follow that process, put --pid before it"
                              : "to record a program, put -- before it",
                    &error);
    return cli_usage(NULL, "%s", error.message);
}

static int run(const struct cli_command *command, char **words)
{
    MR_CLEANUP(cli_request_freep) struct cli_request *request = NULL;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer help = {0};

    /* A program that we launch would inherit the ignored signals. */
    if (command->operands != MR_OPERANDS_COMMAND && command->operands != MR_OPERANDS_SCRIPTS)
        mr_startup_ignore_write_signals();

    const int status = cli_request_parse(&request, command, words);

    if (status != CLI_OK)
        return command->refusal_status ? command->refusal_status(words, status) : status;
    if (!request->arguments.help)
        return command->run(request);
    append_command_help(&help, command);
    return cli_write("-", &help);
}

static bool is_either(const char *word, const char *one, const char *other)
{
    return strcmp(word, one) == 0 || strcmp(word, other) == 0;
}

int main(int argc, char **argv)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    mr_startup_hold_standard_streams();
    if (argc < 2)
        return cli_usage(NULL, "nothing to record: give --pid N, --name REGEX, or -- PROGRAM");

    if (is_either(argv[1], "--help", "-h") || strcmp(argv[1], "help") == 0) {
        if (argc == 2 || argv[2][0] == '-' || strcmp(argv[2], "help") == 0)
            append_overview(&text);
        else if (cli_command_find(argv[2]))
            append_command_help(&text, cli_command_find(argv[2]));
        else
            return refuse_command(argv[2]);
    } else if (is_either(argv[1], "--version", "-V")) {
        mr_buffer_puts(&text, "memrecorder " MR_VERSION "\n");
    } else if (strcmp(argv[1], "--complete") == 0 && argc > 2) {
        append_completion(&text, argv + 2);
    } else if (argv[1][0] == '-') {
        return run(&cli_record, argv + 1);
    } else {
        const struct cli_command *command = cli_command_find(argv[1]);

        return command ? run(command, argv + 2) : refuse_command(argv[1]);
    }
    return cli_write("-", &text);
}
