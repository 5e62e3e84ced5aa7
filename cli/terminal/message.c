#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/cli.h"

#define PREFIX "memrecorder: "

/* One write, so that a launched command's output cannot land inside the message. */
static void emit(const struct mr_buffer *message)
{
    const char *text = message->failed ? PREFIX "out of memory\n" : mr_buffer_text(message);

    (void)mr_io_write_all(STDERR_FILENO, text, strlen(text));
}

MR_PRINTF(2, 0) static void compose(struct mr_buffer *message, const char *format, va_list values)
{
    char *raw;

    if (vasprintf(&raw, format, values) < 0) {
        message->failed = true;
        return;
    }
    mr_buffer_puts(message, PREFIX);
    mr_text_escape(message, raw);
    mr_buffer_puts(message, "\n");
    free(raw);
}

MR_PRINTF(1, 0) static void say(const char *format, va_list values)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer message = {0};

    compose(&message, format, values);
    emit(&message);
}

void cli_notice(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    say(format, values);
    va_end(values);
}

int cli_fail(int status, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    say(format, values);
    va_end(values);
    return status;
}

int cli_fail_memory(void)
{
    return cli_fail(CLI_FAILED, "out of memory");
}

int cli_fail_input(int result, const struct mr_error *error)
{
    return cli_fail(result == -ENOMEM ? CLI_FAILED : CLI_USAGE, "%s", error->message);
}

int cli_fail_lines(int status, const char *lines)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer message = {0};
    MR_CLEANUP(mr_freep) char *copy = strdup(lines);

    mr_buffer_puts(&message, PREFIX);
    message.failed |= !copy;
    for (char *rest = copy; rest && *rest;) {
        mr_text_escape(&message, strsep(&rest, "\n"));
        mr_buffer_puts(&message, "\n");
    }
    emit(&message);
    return status;
}

int cli_usage(const struct cli_command *command, const char *format, ...)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer message = {0};
    va_list values;

    va_start(values, format);
    compose(&message, format, values);
    va_end(values);
    mr_buffer_printf(&message, "Try 'memrecorder %s%s--help'.\n", command ? command->name : "",
                     command ? " " : "");
    emit(&message);
    return CLI_USAGE;
}
