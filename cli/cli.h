/*
 * What the commands share. Unless it says otherwise, a function that returns an int returns an exit
 * status, and has told the user why if that is not CLI_OK.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "analyze/report.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/guess.h"
#include "output/destination.h"
#include "output/style.h"

enum cli_status {
    CLI_OK = 0,
    CLI_GATE_FAILED = 1, /* a budget or a comparison */
    CLI_USAGE = 2,       /* or an input file that cannot be read */
    CLI_FAILED = 3,      /* could not do the job */
};

/* Commands (main.c) */

struct cli_option {
    int id;            /* a letter if it has a short form, else from enum cli_option_id */
    const char *name;  /* without the dashes */
    const char *value; /* what --help calls its value; NULL if it takes none */
    const char *help;
};

/* Its `value` is a list such as "[=this|that]", and `take` gets NULL if none of them was given. */
static inline bool cli_value_is_optional(const struct cli_option *option)
{
    return option->value && option->value[0] == '[';
}

enum cli_option_id {
    CLI_PID = 256,
    CLI_NAME,
    CLI_JSON,
    CLI_FORMAT,
    CLI_RULES,
    CLI_MAX,

    /* Each of these begins a range of ids. */
    CLI_RECORDER_FIRST = 300, /* recorder.h */
    CLI_ACTIONS_FIRST = 400,  /* actions.h */
    CLI_TRACKING_FIRST = 500, /* tracking.h */
    CLI_GATES_FIRST = 600,    /* gates.h */
    CLI_OWN_OPTIONS = 700,    /* a command's own */
};

/* clang-format off */
#define CLI_OPTION_PID {CLI_PID, "pid", "N", "the process with this id"}
#define CLI_OPTION_NAME {CLI_NAME, "name", "REGEX", "the one process whose command line matches"}
#define CLI_OPTION_JSON {CLI_JSON, "json", "FILE", "write the result as JSON; - is standard output"}
#define CLI_OPTION_RULES {CLI_RULES, "rules", "FILE", "give your own mappings a category and a label"}
#define CLI_OPTION_MAX {CLI_MAX, "max", "FIGURE=SIZE", "a budget, such as rss.peak=512M or load:heap.mean=200M; exit 1 if it is exceeded; repeatable"}
/* clang-format on */

struct cli_command {
    const char *name;
    const char *summary;               /* a phrase for the list of commands */
    const char *usage;                 /* a line a form, each after "memrecorder " */
    const char *about;                 /* one paragraph; --help wraps it */
    const struct cli_option *options;  /* ends with a zeroed one; --help is implied */
    const char *examples;              /* lines; --help indents them */
    bool takes_command;                /* options end at the first operand */
    bool launches;                     /* it starts programs, though it takes no command */
    int (*run)(int argc, char **argv); /* argv[0] is not an argument */
};

extern const struct cli_command cli_record, cli_snapshot, cli_report, cli_bench, cli_compare,
    cli_disclaim, cli_trim, cli_mark, cli_doctor;

/* Messages (message.c). They start with "memrecorder: ", and are escaped. */

int cli_fail(int status, const char *format, ...) MR_PRINTF(2, 3); /* returns `status` */

int cli_fail_memory(void);

/* For a file of the user's that could not be read, with `result` as the negative errno. */
int cli_fail_input(int result, const struct mr_error *error);

void cli_notice(const char *format, ...) MR_PRINTF(1, 2);

/* For a message of several lines, whose parts are known to hold no newline of their own. */
int cli_fail_lines(int status, const char *lines);

/* Adds where to find help, and returns CLI_USAGE. `command` may be NULL. */
int cli_usage(const struct cli_command *command, const char *format, ...) MR_PRINTF(2, 3);

/* Options (options.c, help.c) */

typedef int cli_take_option(void *context, const struct cli_option *option, const char *value);

/*
 * Calls `take` for each option until one fails; --help prints and exits. `*operands` ends with
 * NULL. Pass NULL for it to refuse operands.
 */
int cli_parse(const struct cli_command *command, int argc, char **argv, cli_take_option *take,
              void *context, char ***operands);

int cli_help(const struct cli_command *command);
int cli_help_overview(const struct cli_command *const commands[], size_t count);

/* Values (values.c). Durations and percentages must be above zero. */

int cli_duration(const struct cli_option *option, const char *value, int64_t *ns);
int cli_percent(const struct cli_option *option, const char *value, double *fraction);
int cli_choice(const struct cli_option *option, const char *value, const char *const names[],
               size_t count, size_t *index);

/* Sets bit (1 << category) of `*set` for each name in a list with commas. */
int cli_categories(const struct cli_option *option, const char *value, uint32_t *set);

/* --pid and --name (target.c). Zero it to start. */

struct cli_target {
    pid_t pid;
    const char *name;
};

int cli_target_take(struct cli_target *target, const struct cli_option *option, const char *value);

static inline bool cli_target_given(const struct cli_target *target)
{
    return target->pid || target->name;
}

/* Turns a name into `pid`. A usage error if neither option was given. */
int cli_target_resolve(struct cli_target *target, const struct cli_command *command);

/*
 * From the start to the stop, the program fails if this thread is held up for long, on top of the
 * `rest` that it means to take (watchdog.c). Stop it before any output: a reader may take its time.
 */
void cli_watchdog_start(pid_t pid, int64_t rest);
void cli_watchdog_follow(pid_t pid); /* the process that is read from now on */
void cli_watchdog_stop(void);

/* --rules (rules.c). Files add up, and their rules last as long as the program. */

int cli_rules_take(const char *path);
const struct mr_rules *cli_rules(void);

/* --max (budgets.c). Budgets add up, and last as long as the program. */

int cli_budgets_take(const char *value);

/* Puts the verdicts in the report, which is what tells the user of a failure. */
int cli_budgets_judge(struct mr_report *report);

/* CLI_FAILED if a budget's figure was not measured; else CLI_GATE_FAILED if one did not pass. */
int cli_budgets_status(const struct mr_report *report);

/*
 * Files (files.c). Before its work, a command declares what it reads, runs and writes, and an
 * output that would replace any of the others is refused. A NULL path passes. What is declared
 * must last as long as the program, except the path of an input.
 */

int cli_protect_input(const char *path); /* "-" is standard input */
int cli_protect_process(pid_t pid);      /* the files that its command line names */

/* The same for a command that will be run. These two come before the outputs. */
void cli_protect_command(char *const words[]);
void cli_protect_script(const char *script, bool is_recorded);

/* Also: can it be written? For `kind`, see mr_destination_check_content(). */
int cli_check_output_as(const char *path, enum mr_file_kind kind);
int cli_check_output(const char *path); /* of JSON */

/* After a command that could not be started: true, with a notice, if `path` has content to lose. */
bool cli_keeps_earlier(const char *path);

/* Writes all of `content` to `path`; "-" is standard output. A failed buffer is a failure. */
int cli_write(const char *path, const struct mr_buffer *content);

/* Results (results.c) */

/* How to draw for this descriptor, by the terminal, the locale, NO_COLOR and COLUMNS. */
struct mr_style cli_style(int fd);
bool cli_is_screen(int fd); /* a terminal that takes escape sequences */

int cli_write_report_json(const char *path, const struct mr_report *report);

/* `json` goes to `json_path`, if there is one, and `text` to standard output unless that did. */
int cli_deliver(const char *json_path, const struct mr_buffer *json, const struct mr_buffer *text);
