#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "cli.h"

#define PREFIX "memrecorder: "
#define GUESS_LENGTH_MAX 32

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

int cli_fail(int status, const char *format, ...)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer message = {0};
    va_list values;

    va_start(values, format);
    compose(&message, format, values);
    va_end(values);
    emit(&message);
    return status;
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

static bool alike(char a, char b)
{
    return tolower((unsigned char)(a == '-' ? '_' : a)) ==
           tolower((unsigned char)(b == '-' ? '_' : b));
}

/* Insertions, deletions, changes, and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[GUESS_LENGTH_MAX + 1][GUESS_LENGTH_MAX + 1] = {0};

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }

            size_t best = MR_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            size_t changed = cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]);

            best = MR_MIN(best, changed);
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = MR_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void cli_guess_offer(struct cli_guess *guess, const char *name)
{
    size_t typed_length = strlen(guess->typed);
    size_t length = strlen(name);

    if (typed_length > GUESS_LENGTH_MAX || length > GUESS_LENGTH_MAX)
        return;

    size_t distance = edit_distance(guess->typed, typed_length, name, length);
    bool is_part = typed_length >= 3 && strcasestr(name, guess->typed);

    if (!is_part && distance > MR_MAX(length, typed_length) / 3)
        return;
    if (!guess->nearest || distance < guess->distance) {
        guess->nearest = name;
        guess->distance = distance;
    }
}
