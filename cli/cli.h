/*
 * What the commands share. Unless it says otherwise, a function that returns an int returns an exit
 * status, and has told the user why if that is not CLI_OK.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "analyze/analysis.h"
#include "analyze/compare/compare.h"
#include "output/destination.h"
#include "output/format.h"
#include "proc/cgroup/cgroup.h"
#include "settings/arguments.h"
#include "settings/table.h"

enum cli_status {
    CLI_OK = 0,
    CLI_GATE_FAILED = 1, /* a budget or a comparison, or a suspected leak */
    CLI_USAGE = 2,       /* or an input file that cannot be read */
    CLI_FAILED = 3,      /* could not do the job */
};

/* Commands (command.c) */

struct cli_target {
    pid_t pid;
    const char *name, *cgroup_path, *container;
    struct mr_cgroup cgroup; /* after cli_target_resolve(), if one of the last two was given */
};

struct cli_output {
    const char *json;
    const char *path;               /* after cli_output_prepare(), NULL if only --json is wanted */
    const struct mr_format *format; /* of `path` */
};

struct cli_gates {
    struct mr_compare_options options;
    bool has_relative; /* the user gave a percentage */
};

/* A parsed command line. A command with options of its own starts its struct with this one. */
struct cli_request {
    const struct cli_command *command;
    struct mr_arguments arguments;
    struct mr_settings settings;
    struct cli_target target;
    struct cli_output output;
    struct cli_gates gates;

    struct mr_setting_list options;
    struct mr_setting_reader reader; /* knows which options were given */
    struct mr_index inputs;          /* the files that options name for reading */
};

struct cli_command {
    const char *name;
    const char *summary;  /* a phrase for the list of commands */
    const char *usage;    /* a line for each form, without "memrecorder " */
    const char *about;    /* one paragraph, which --help wraps */
    const char *examples; /* lines, which --help indents */
    const struct mr_setting *options;
    enum mr_operands operands;
    size_t request_size;
    int (*run)(void *request);
    int (*refusal_status)(char **words, int status); /* if its options were refused; may be NULL */
    void (*release)(void *request); /* frees what its own options have allocated; may be NULL */
};

extern const struct cli_command cli_record, cli_snapshot, cli_top, cli_report, cli_bench,
    cli_compare, cli_tune, cli_leaks, cli_cold, cli_disclaim, cli_trim, cli_mark, cli_doctor;

/* In the order of --help. It ends with NULL. */
extern const struct cli_command *const cli_commands[];

const struct cli_command *cli_command_find(const char *name); /* or NULL */

/* `words` are the arguments, and end with NULL. Free the request whatever the status. */
int cli_request_parse(struct cli_request **request, const struct cli_command *command,
                      char **words);
void cli_request_freep(struct cli_request **request);

/* Rows for a command's table. The arguments of these macros set further members of the row. */
/* clang-format off */
#define CLI_FIELD(member) MR_FIELD(struct cli_request, member)
#define CLI_SHARED_SETTINGS {MR_INCLUDE(mr_settings_table, struct cli_request, settings)}
#define CLI_GATE_OPTIONS {MR_INCLUDE(cli_gate_options, struct cli_request, gates)}
#define CLI_OPTION_PID(...) \
    {.flag = "pid", .kind = &cli_kind_pid, CLI_FIELD(target), \
     .value = "N", .help = "the process with this id", __VA_ARGS__}
#define CLI_OPTION_NAME(...) \
    {.flag = "name", .kind = &cli_kind_name, CLI_FIELD(target), \
     .value = "REGEX", .help = "the one process whose command line matches", __VA_ARGS__}
#define CLI_TARGET_OPTIONS \
    CLI_OPTION_PID(), \
    CLI_OPTION_NAME(.manual = "The one process whose command line matches, as in memrecorder(1).")
#define CLI_CGROUP_OPTIONS \
    {.flag = "cgroup", .kind = &cli_kind_cgroup, CLI_FIELD(target), \
     .value = "PATH", .help = "every process of a cgroup, and what it is charged for", \
     .manual = "Every process in this cgroup and below it, and what the cgroup is charged for. " \
               "Give a path as in `/proc/PID/cgroup`, the cgroup's directory, or a copy of its " \
               "files. Inside a container, `/` is that container."}, \
    {.flag = "container", .kind = &cli_kind_container, CLI_FIELD(target), \
     .value = "NAME", .help = "the same, by name, id or NAMESPACE/POD[/CONTAINER]", \
     .manual = "The same for a container of Docker, containerd, CRI-O or Podman, by its name, the " \
               "start of its id, or `NAMESPACE/POD[/CONTAINER]`. A pod with several containers " \
               "gives the pod's cgroup."}
#define CLI_OPTION_JSON(...) \
    {.flag = "json", .kind = &mr_kind_path, CLI_FIELD(output.json), \
     .value = "FILE", .help = "write the result as JSON; - is standard output", __VA_ARGS__}
#define CLI_JSON_OPTION CLI_OPTION_JSON(.manual = \
    "Write the result as memrecorder-json(5) describes; `-` is standard output.")
#define CLI_FORMAT_OPTIONS(format_kind, text) \
    {.flag = "format", .kind = &(format_kind), CLI_FIELD(output.format), .value = "FORMAT", \
     .help = "by default from the output file's extension, else text", \
     .manual = text " By default it follows the output file's extension, and is otherwise `text`."}, \
    {.flag = "output", .letter = 'o', .kind = &mr_kind_path, CLI_FIELD(output.path), \
     .value = "FILE", .help = "write to this file instead of standard output"}
/* clang-format on */

/* Standard error (terminal.c). Messages start with "memrecorder: ", and are escaped. */

int cli_fail(int status, const char *format, ...) MR_PRINTF(2, 3); /* returns `status` */
int cli_fail_memory(void);
#define cli_notice(...) ((void)cli_fail(CLI_OK, __VA_ARGS__))

/* Reports an input file that could not be read. `result` is the negative errno. */
int cli_fail_input(int result, const struct mr_error *error);

/* Prints a message of several lines. The names in it must hold no newline. */
int cli_fail_lines(int status, const char *lines);

/* Adds where to find help, and returns CLI_USAGE. `command` may be NULL. */
int cli_usage(const struct cli_command *command, const char *format, ...) MR_PRINTF(2, 3);

/* Returns the style for this descriptor, from the terminal, the locale, NO_COLOR and COLUMNS. */
struct mr_style cli_style(int fd);
bool cli_is_screen(int fd); /* a terminal that takes escape sequences */

/* Lines that are drawn again and again in one place. Zero it to start. */
struct cli_live {
    bool on_stdout; /* and not on standard error */
    int lines;      /* on the screen now */
    int64_t drawn_at;
};

/* False if a frame would come too soon, hold up the samples, or be drawn from the background. */
bool cli_live_is_due(struct cli_live *live);
void cli_live_draw(struct cli_live *live, const char *text);
void cli_live_erase(struct cli_live *live);

/* What --pid, --name, --cgroup or --container gives (target.c) */

extern const struct mr_value_kind cli_kind_pid, cli_kind_name, cli_kind_cgroup, cli_kind_container;

static inline bool cli_target_is_cgroup(const struct cli_target *target)
{
    return target->cgroup_path || target->container;
}

static inline bool cli_target_given(const struct cli_request *request)
{
    return request->target.pid || request->target.name || cli_target_is_cgroup(&request->target);
}

/*
 * Sets `target.pid`. For a cgroup that is its first process, or 0 if it is empty. A request without
 * a target is a usage error.
 */
int cli_target_resolve(struct cli_request *request);

/*
 * While the watchdog runs, the program fails if the calling thread is blocked for long, beyond an
 * intended `sleep`. Stop it before any output, since a slow reader blocks the thread too.
 */
void cli_watchdog_start(pid_t pid, int64_t sleep);
void cli_watchdog_follow(pid_t pid); /* names the process that is read from now on */
void cli_watchdog_stop(void);

/* Tells a terminal that a watch begins. The first Ctrl-C sets the flag, and the second ends us. */
const volatile sig_atomic_t *cli_watch_until_interrupted(pid_t pid, int64_t duration);

/* Budgets and comparisons (gates.c) */

extern const struct mr_setting cli_gate_options[];

/* Adds the verdicts of --max to the report. It prints nothing for a budget that is exceeded. */
int cli_budgets_judge(const struct cli_request *request, struct mr_report *report);

/* These give CLI_FAILED if a figure was not measured, else CLI_GATE_FAILED if one did not pass. */
int cli_budgets_status(const struct mr_report *report);
int cli_comparison_status(const struct mr_comparison *comparison);

/*
 * Files (files.c). Before its work, a command declares what it reads, runs and writes, and an
 * output that would replace any of the others is refused. A NULL path passes. What is declared
 * must last as long as the program, except the path of an input.
 */

int cli_protect_input(const char *path); /* "-" is standard input */
int cli_protect_process(pid_t pid);      /* the files that its command line names */

/* These protect the files that a command will be given. Call them before checking outputs. */
void cli_protect_command(char *const words[]);
void cli_protect_script(const char *script, bool is_recorded);

/* These declare an output and test that it is writable. See mr_destination_may_replace(). */
int cli_check_output_as(const char *path, enum mr_content kind);
int cli_check_output(const char *path); /* of JSON */

/* For a command that could not be started. Returns true, with a notice, if `path` has content. */
bool cli_keeps_earlier(const char *path);

/* Writes all of `content` to `path`; "-" is standard output. A failed buffer is a failure. */
int cli_write(const char *path, const struct mr_buffer *content);

/* As mr_results_read(). The files are protected as inputs. */
int cli_runs_read(struct mr_runs *runs, const char *path);

/* Results (output.c) */

extern const struct mr_value_kind cli_kind_report_format, cli_kind_comparison_format;

/*
 * For --format, -o and --json, before the work: fills in the defaults, and refuses a format that
 * cannot show `kind`, and a file that cannot be written or is one of the operands.
 */
int cli_output_prepare(struct cli_request *request, enum mr_result_kind kind);

/* Appends the names of the formats that can show `kind`, with commas. */
void cli_output_list_formats(struct mr_buffer *out, enum mr_result_kind kind);

/* Returns the style of text that is written to `path`. */
struct mr_style cli_output_style(const char *path);

/* These print the warnings and the findings, unless the format has room for all of their text. */
void cli_output_warnings(const struct mr_format *format, const struct mr_warnings *warnings);
void cli_output_findings(const struct mr_format *format, const struct mr_findings *findings);

int cli_write_report_json(const char *path, const struct mr_report *report);

/* A result in both forms. Zero it to start. */
struct cli_result {
    struct mr_buffer text, json;
};

/* Writes the JSON if --json asks, and the text unless the JSON has standard output. Frees both. */
int cli_result_write(const struct cli_request *request, struct cli_result *result);

/* One run, for record and bench (recorder.c) */

struct cli_recorder {
    const struct cli_request *request;
    struct mr_run_options run; /* the command sets `pid` or `command`, and `stdout_to_stderr` */
    const char *output;        /* where to keep the recording, or NULL */
    bool live;                 /* draw the report so far on standard error */
};

/* Checks that the settings make sense together, and fills `run` from them. */
int cli_recorder_prepare(struct cli_recorder *recorder, const struct cli_request *request,
                         bool launched);

/* Zero it to start, and free the report. */
struct cli_recorded {
    bool reported;      /* the run began, and `report` is filled */
    bool failed;        /* it could not be done as asked, and the user has been told why */
    bool never_ran;     /* the command could not be executed */
    int command_status; /* of a launched command that failed; else 0 */
    struct mr_report report;
};

/*
 * Does one whole run, and returns the status to exit with. It prints errors, but no report. A
 * process can do this once: see mr_run().
 */
int cli_recorder_run(const struct cli_recorder *recorder, struct cli_recorded *recorded);
