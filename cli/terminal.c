/* Messages, the style of text, and lines that are redrawn in place. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"

#define PREFIX "memrecorder: "

#define COLUMNS_DEFAULT 80
#define COLUMNS_MIN 25 /* a category and its size */
#define COLUMNS_MAX 1000

#define FRAME_TIME_MIN (200 * MR_MILLISECOND)

#define CURSOR_UP "\033[%dA"
#define ERASE_RIGHT "\033[K"
/* It erases from the second column: at the top left, tmux would save the screen to its history. */
#define ERASE_BELOW ERASE_RIGHT " \033[J\r"
#define WRAP_OFF "\033[?7l" /* a wrapped line would make the count of lines wrong */
#define WRAP_ON "\033[?7h"

/* The message is one write, so that a launched command's output cannot land inside it. */
static void write_message(const struct mr_buffer *message)
{
    const char *text = message->failed ? PREFIX "out of memory\n" : mr_buffer_text(message);

    (void)mr_io_write_all(STDERR_FILENO, text, strlen(text));
}

MR_PRINTF(2, 0)
static void format_message(struct mr_buffer *message, const char *format, va_list values)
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
    format_message(&message, format, values);
    va_end(values);
    write_message(&message);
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
    write_message(&message);
    return status;
}

int cli_usage(const struct cli_command *command, const char *format, ...)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer message = {0};
    va_list values;

    va_start(values, format);
    format_message(&message, format, values);
    va_end(values);
    mr_buffer_printf(&message, "Try 'memrecorder %s%s--help'.\n", command ? command->name : "",
                     command ? " " : "");
    write_message(&message);
    return CLI_USAGE;
}

static const char *getenv_nonempty(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

/* Only the name counts, since a terminal may use UTF-8 though the locale is not installed. */
static bool locale_is_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < MR_COUNT_OF(names); i++) {
        const char *locale = getenv_nonempty(names[i]);

        if (locale)
            return strcasestr(locale, "UTF-8") || strcasestr(locale, "UTF8");
    }
    return false;
}

static int columns_of(int fd)
{
    const char *text = getenv_nonempty("COLUMNS");
    struct winsize window = {0};
    uint64_t columns = 0;

    if (text && mr_units_parse_count(text, &columns) < 0)
        columns = 0;
    /* A line that the terminal wraps would leave the live table's old lines behind. */
    if (ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        columns = columns > 0 ? MR_MIN(columns, window.ws_col) : window.ws_col;
    if (columns == 0)
        return COLUMNS_DEFAULT;
    return columns < COLUMNS_MIN ? COLUMNS_MIN : (int)MR_MIN(columns, COLUMNS_MAX);
}

bool cli_is_screen(int fd)
{
    const char *terminal = getenv_nonempty("TERM");

    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
}

struct mr_style cli_style(int fd)
{
    return (struct mr_style){
        .columns = columns_of(fd),
        .color = cli_is_screen(fd) && !getenv_nonempty("NO_COLOR"),
        .unicode = locale_is_utf8(),
    };
}

static int fd_of(const struct cli_live *live)
{
    return live->on_stdout ? STDOUT_FILENO : STDERR_FILENO;
}

static bool in_background(const struct cli_live *live)
{
    pid_t foreground = tcgetpgrp(fd_of(live));

    return foreground > 0 && foreground != getpgrp();
}

/* False after Ctrl-S, or when the other end has stopped reading. */
static bool is_writable(const struct cli_live *live)
{
    struct pollfd screen = {.fd = fd_of(live), .events = POLLOUT};

    return poll(&screen, 1, 0) == 1 && screen.revents == POLLOUT;
}

/* The cursor cannot go back to a line that has scrolled off. */
static int lines_that_fit(const struct cli_live *live)
{
    struct winsize window;

    if (ioctl(fd_of(live), TIOCGWINSZ, &window) == 0 && window.ws_row > 0)
        return window.ws_row - 1;
    return MR_SCREEN_LINES;
}

/* The frame is one write and erases line by line, since clearing all lines first would flicker. */
void cli_live_draw(struct cli_live *live, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer frame = {0};
    int room = lines_that_fit(live);
    int lines = 0;

    mr_buffer_puts(&frame, WRAP_OFF "\r");
    if (live->lines > 0)
        mr_buffer_printf(&frame, CURSOR_UP, live->lines);
    for (; *text && lines < room; lines++) {
        size_t length = strcspn(text, "\n");

        mr_buffer_printf(&frame, ERASE_RIGHT "%.*s\n", (int)length, text);
        text += length + (text[length] == '\n');
    }
    mr_buffer_puts(&frame, ERASE_BELOW WRAP_ON);
    if (!frame.failed && mr_io_write_all(fd_of(live), frame.data, frame.length) == 0)
        live->lines = lines;
    live->drawn_at = mr_clock_now();
}

bool cli_live_is_due(struct cli_live *live)
{
    if (in_background(live)) {
        live->lines = 0; /* the shell has written below them */
        return false;
    }
    return mr_clock_now() - live->drawn_at >= FRAME_TIME_MIN && is_writable(live);
}

void cli_live_erase(struct cli_live *live)
{
    if (live->lines > 0 && !in_background(live))
        cli_live_draw(live, "");
}
