#include <string.h>

#include "cli/cli.h"

#define OPTION_COLUMNS 24
#define COMMAND_COLUMNS 12
#define PROSE_COLUMNS_MAX 100

static struct mr_style help_style(void)
{
    struct mr_style style = cli_style(STDOUT_FILENO);

    style.columns = MR_MIN(style.columns, PROSE_COLUMNS_MAX);
    return style;
}

static void put_heading(struct mr_buffer *out, const struct mr_style *style, const char *heading)
{
    mr_buffer_puts(out, "\n");
    mr_style_put(out, style, MR_INK_BOLD, heading);
    mr_style_end_line(out);
}

static void put_lines(struct mr_buffer *out, const char *prefix, const char *lines)
{
    while (*lines) {
        size_t length = strcspn(lines, "\n");

        mr_buffer_printf(out, "%s%.*s", prefix, (int)length, lines);
        mr_style_end_line(out);
        lines += length + (lines[length] == '\n');
    }
}

static void put_entry(struct mr_buffer *out, const struct mr_style *style, int indent,
                      const char *term, const char *help)
{
    int gap = indent - 2 - mr_style_width(term);

    mr_buffer_puts(out, "  ");
    mr_style_put(out, style, MR_INK_ACCENT, term);
    mr_buffer_printf(out, "%s%*s", gap < 2 ? "\n" : "", gap < 2 ? indent : gap, "");
    mr_style_wrap(out, style, MR_INK_PLAIN, indent, help);
}

static void put_options(struct mr_buffer *out, const struct mr_style *style,
                        const struct cli_option *options)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer term = {0};

    for (const struct cli_option *option = options; option->name; option++) {
        mr_buffer_clear(&term);
        if (option->id < CLI_PID)
            mr_buffer_printf(&term, "-%c, ", option->id);
        mr_buffer_printf(&term, "--%s", option->name);
        if (option->value)
            mr_buffer_printf(&term, "%s%s", cli_value_is_optional(option) ? "" : " ",
                             option->value);
        put_entry(out, style, OPTION_COLUMNS, mr_buffer_text(&term), option->help);
    }
    put_entry(out, style, OPTION_COLUMNS, "-h, --help", "show this help");
}

static void put_opening(struct mr_buffer *out, const struct mr_style *style, const char *usage,
                        const char *about)
{
    mr_style_put(out, style, MR_INK_BOLD, "Usage:");
    mr_style_end_line(out);
    put_lines(out, "  memrecorder ", usage);
    mr_buffer_puts(out, "\n");
    mr_style_wrap(out, style, MR_INK_PLAIN, 0, about);
}

int cli_help(const struct cli_command *command)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const struct mr_style style = help_style();

    put_opening(&out, &style, command->usage, command->about);
    put_heading(&out, &style, "Options:");
    put_options(&out, &style, command->options);
    put_heading(&out, &style, "Examples:");
    put_lines(&out, "  ", command->examples);
    if (command == &cli_record)
        mr_buffer_puts(&out, "\nThe full reference is memrecorder(1).\n");
    else
        mr_buffer_printf(&out, "\nThe full reference is memrecorder-%s(1).\n", command->name);
    return cli_write("-", &out);
}

int cli_help_overview(const struct cli_command *const commands[], size_t count)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const struct mr_style style = help_style();

    put_opening(&out, &style,
                "[OPTION...] (--pid N | --name REGEX | -- PROGRAM [ARG...])\n"
                "COMMAND [OPTION...]\n--version",
                "Record a program's memory over time, classify each resident page, and page out "
                "what is cold.");
    put_heading(&out, &style, "Commands:");
    for (size_t i = 0; i < count; i++)
        put_entry(&out, &style, COMMAND_COLUMNS, commands[i]->name, commands[i]->summary);
    put_heading(&out, &style, "Options of record, the default command:");
    put_options(&out, &style, commands[0]->options);
    put_heading(&out, &style, "Examples:");
    put_lines(&out, "  ", commands[0]->examples);
    mr_buffer_puts(&out, "\n");
    mr_style_wrap(&out, &style, MR_INK_PLAIN, 0,
                  "Each command has its own --help and manual page, such as memrecorder-bench(1). "
                  "memrecorder(1) covers record, and what all commands share.");
    return cli_write("-", &out);
}
