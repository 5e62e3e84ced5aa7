/* --format, -o and --json: where a result goes, and in what form. Exit statuses, as in cli.h. */
#pragma once

#include "cli/cli.h"
#include "output/format.h"

/* clang-format off */
#define CLI_OPTION_FORMAT(names) \
    {CLI_FORMAT, "format", "FORMAT", names "; by default from the output file's extension, else text"}
#define CLI_OPTION_OUTPUT {'o', "output", "FILE", "write to this file instead of standard output"}
/* clang-format on */

/* Zero it to start. */
struct cli_output {
    const char *json;
    const char *path;               /* once settled, NULL if only --json is wanted */
    const struct mr_format *format; /* of `path` */
};

/* For the options CLI_FORMAT, 'o' and CLI_JSON. */
int cli_output_take(struct cli_output *output, const struct cli_option *option, const char *value);

/*
 * Before the work: fills in the defaults, and refuses a format that cannot show `kind`, and a file
 * that cannot be written or is one of `inputs`, which ends with NULL.
 */
int cli_output_settle(struct cli_output *output, enum mr_result_kind kind, char *const inputs[]);

/* Appends the names of the formats that can show `kind`, with commas. */
void cli_output_list_formats(struct mr_buffer *out, enum mr_result_kind kind);

/* The style of text that is written to `path`. */
struct mr_style cli_output_style(const char *path);

/* Tells the user, unless the format has done so. */
void cli_output_warnings(const struct mr_format *format, const struct mr_warnings *warnings);

/* Writes `path`, in a format that has `runs`, or `report` if there is one run. */
int cli_output_runs(const struct cli_output *output, const struct mr_runs *runs);

/* Writes all that was asked for. The verdict is the caller's to turn into a status. */
int cli_output_comparison(const struct cli_output *output, const struct mr_comparison *comparison);
