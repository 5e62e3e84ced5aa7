#include "cli/terminal/live.h"

#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/cli.h"
#include "output/text.h"

#define FRAME_TIME_MIN (200 * MR_MILLISECOND)

#define CURSOR_UP "\033[%dA"
#define ERASE_RIGHT "\033[K"
/* From the second column: tmux takes it at the top left for a clear, and saves the old screen. */
#define ERASE_BELOW ERASE_RIGHT " \033[J\r"
#define WRAP_OFF "\033[?7l" /* a wrapped line would upset the count */
#define WRAP_ON "\033[?7h"

static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    return foreground > 0 && foreground != getpgrp();
}

/* False after Ctrl-S, or when the other end has stopped reading. */
static bool takes_output(void)
{
    struct pollfd screen = {.fd = STDERR_FILENO, .events = POLLOUT};

    return poll(&screen, 1, 0) == 1 && screen.revents == POLLOUT;
}

/* The cursor cannot go back to a line that has scrolled off. */
static int lines_that_fit(void)
{
    struct winsize window;

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 0)
        return window.ws_row - 1;
    return MR_SCREEN_LINES;
}

/* Line by line and in one write: clearing the whole table first would flicker. */
static void show(struct cli_live *live, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer frame = {0};
    int room = lines_that_fit();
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
    if (!frame.failed && mr_io_write_all(STDERR_FILENO, frame.data, frame.length) == 0)
        live->lines = lines;
}

static bool is_frame_due(struct cli_live *live)
{
    if (in_background()) {
        live->lines = 0; /* the shell has written below them */
        return false;
    }
    return mr_clock_now() - live->drawn_at >= FRAME_TIME_MIN && takes_output();
}

void cli_live_show(struct cli_live *live, const char *text)
{
    if (is_frame_due(live)) {
        show(live, text);
        live->drawn_at = mr_clock_now();
    }
}

void cli_live_draw(struct cli_live *live, const struct mr_analysis *analysis)
{
    if (!is_frame_due(live))
        return;

    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDERR_FILENO);

    if (mr_analysis_progress(analysis, &report) < 0)
        return;
    mr_output_report_text(&text, &style, &report);
    cli_live_show(live, mr_buffer_text(&text));
}

void cli_live_erase(struct cli_live *live)
{
    if (live->lines > 0 && !in_background())
        show(live, "");
}
