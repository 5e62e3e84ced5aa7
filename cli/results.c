#include <string.h>
#include <sys/ioctl.h>

#include "base/units.h"
#include "cli/cli.h"
#include "output/json.h"

#define COLUMNS_DEFAULT 80
#define COLUMNS_MIN 25 /* a category and its size */
#define COLUMNS_MAX 1000

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

/* By its name, since the locale need not be installed for the terminal to speak UTF-8. */
static bool locale_is_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < MR_COUNT_OF(names); i++) {
        const char *locale = variable(names[i]);

        if (locale)
            return strcasestr(locale, "UTF-8") || strcasestr(locale, "UTF8");
    }
    return false;
}

static int columns_of(int fd)
{
    const char *wish = variable("COLUMNS");
    struct winsize window = {0};
    uint64_t columns = 0;

    if (wish && mr_units_parse_count(wish, &columns) < 0)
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
    const char *terminal = variable("TERM");

    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
}

struct mr_style cli_style(int fd)
{
    return (struct mr_style){
        .columns = columns_of(fd),
        .color = cli_is_screen(fd) && !variable("NO_COLOR"),
        .unicode = locale_is_utf8(),
    };
}

int cli_deliver(const char *json_path, const struct mr_buffer *json, const struct mr_buffer *text)
{
    int status = json_path ? cli_write(json_path, json) : CLI_OK;

    if (!mr_destination_is_stdout(json_path) && cli_write("-", text) != CLI_OK)
        status = CLI_FAILED;
    return status;
}

int cli_write_report_json(const char *path, const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    mr_output_report_json(&json, report);
    return cli_write(path, &json);
}
