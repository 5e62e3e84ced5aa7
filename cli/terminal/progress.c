#include "cli/terminal/progress.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/terminal/live.h"

#define BAR_COLUMNS 24

void cli_progress_start(struct cli_progress *progress, size_t total, bool shares_screen)
{
    *progress = (struct cli_progress){
        .on_screen = !shares_screen && cli_is_screen(STDERR_FILENO),
        .total = total,
        .started_at = mr_clock_now(),
    };
}

static void put_bar(struct mr_buffer *out, const struct mr_style *style,
                    const struct cli_progress *progress)
{
    size_t width = (size_t)MR_MIN(BAR_COLUMNS, style->columns / 4);

    mr_buffer_puts(out, "  ");
    for (size_t i = 0; i < width; i++) {
        if (i < width * progress->done / progress->total)
            mr_buffer_puts(out, style->unicode ? "█" : "#");
        else
            mr_buffer_puts(out, style->unicode ? "░" : ".");
    }
}

static void put_time_left(struct mr_buffer *out, const struct cli_progress *progress, int64_t now)
{
    int64_t each = (progress->last_done_at - progress->started_at) / (int64_t)progress->done;
    int64_t left =
        each * (int64_t)(progress->total - progress->done) - (now - progress->last_done_at);

    mr_buffer_printf(out, "  ETA %s",
                     mr_units_duration((MR_MAX(left, 0) / MR_SECOND + 1) * MR_SECOND).text);
}

void cli_progress_draw(struct cli_progress *progress)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    int64_t now = mr_clock_now();

    if (!progress->on_screen)
        return;

    const struct mr_style style = cli_style(STDERR_FILENO);

    mr_buffer_puts(&line, progress->doing);
    put_bar(&line, &style, progress);
    mr_buffer_printf(&line, " %3zu%%", 100 * progress->done / progress->total);
    if (progress->done > 0)
        put_time_left(&line, progress, now);
    cli_live_show(&progress->live, mr_buffer_text(&line));
}

void cli_progress_step(struct cli_progress *progress, const char *result)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};

    progress->done++;
    progress->last_done_at = mr_clock_now();
    if (progress->on_screen)
        return;
    mr_buffer_printf(&line, "%s: %s\n", progress->doing, result);
    (void)mr_io_write_all(STDERR_FILENO, line.data, line.length);
}

void cli_progress_erase(struct cli_progress *progress)
{
    cli_live_erase(&progress->live);
}
