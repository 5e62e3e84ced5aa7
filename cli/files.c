/* The files that a command reads and writes, so that no output replaces one that is needed. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "analyze/results/results.h"
#include "base/containers.h"
#include "cli/cli.h"
#include "proc/command.h"

#define OUTPUTS_MAX 3  /* bench has the most */
#define COMMANDS_MAX 8 /* bench has two to record, and six for the shell */

static struct output {
    const char *path;
    enum mr_content kind;
} outputs[OUTPUTS_MAX];

static struct command {
    char *const *words;
    char *script[2]; /* the words, for a shell command */
    bool is_recorded;
} commands[COMMANDS_MAX];

static size_t output_count, command_count;
static struct mr_index inputs;
static pid_t target_pid;

/* With a `pid`, the name is resolved in that process's root and working directory. */
static bool is_name_of(const char *path, const char *name, int length, pid_t pid)
{
    const char *folder = pid || memchr(name, '/', (size_t)length) ? NULL : getenv("PATH");
    char found[PATH_MAX];

    if (length == 0 || length >= PATH_MAX)
        return false;
    if (pid)
        (void)snprintf(found, sizeof(found), "/proc/%d/%s/%.*s", (int)pid,
                       name[0] == '/' ? "root" : "cwd", length, name);
    else
        (void)snprintf(found, sizeof(found), "%.*s", length, name);
    while (!mr_destination_same(path, found)) {
        if (!folder || !*folder)
            return false;

        const int folder_length = (int)strcspn(folder, ":");

        (void)snprintf(found, sizeof(found), "%.*s/%.*s", folder_length, folder, length, name);
        folder += folder_length + (folder[folder_length] == ':');
    }
    return true;
}

/* A file's name may be a whole word, or a part of one: --input=FILE, or sh -c 'sort <FILE'. */
static bool is_named_in_command(char *const *words, const char *path, pid_t pid)
{
    static const char *const separators[] = {"", "=", "'\"", " \t\n'\"=:,;<>|&()@"};

    for (; words && *words; words++) {
        for (size_t i = 0; i < MR_COUNT_OF(separators); i++) {
            if (i > 0 && !strpbrk(*words, separators[i]))
                continue;
            for (const char *part = *words; *part; part += strspn(part, separators[i])) {
                const size_t length = strcspn(part, separators[i]);

                if (is_name_of(path, part, (int)length, pid))
                    return true;
                part += length;
            }
        }
    }
    return false;
}

static bool is_named_by_target(const char *path)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_target_free) struct mr_target target = {0};

    return target_pid && mr_process_open(&process, target_pid, NULL) >= 0 &&
           mr_command_peek(&process, &target) >= 0 &&
           is_named_in_command(target.command, path, target_pid);
}

/* True if the run in the file had a command that names the file: `--json out -- make out`. */
static bool is_earlier_output(const char *path, int kind)
{
    MR_CLEANUP(mr_runs_free) struct mr_runs runs = {0};

    if (kind == MR_CONTENT_COMPARISON)
        return true;
    return mr_results_read(&runs, path, NULL) >= 0 &&
           is_named_in_command(runs.items->target.command, path, 0);
}

static int check_content(const struct output *output)
{
    const char *path = output->path;
    struct mr_error error;
    const int kind = mr_destination_may_replace(path, output->kind, &error);

    if (kind < 0)
        return cli_fail(CLI_USAGE, "%s", error.message);
    if (!mr_destination_has_content(path))
        return CLI_OK;

    const bool is_result = kind != MR_CONTENT_OTHER;
    bool is_named = !is_result && is_named_by_target(path);

    for (const struct command *command = commands; command < commands + command_count; command++)
        is_named |= is_named_in_command(command->words, path, 0) &&
                    (!is_result || (command->is_recorded && !is_earlier_output(path, kind)));
    if (is_named)
        return cli_fail(CLI_USAGE,
                        "will not replace %s, which a command names as its program or among its "
                        "arguments: choose another name, or remove it first",
                        path);
    return CLI_OK;
}

static int check_not_input(const char *output, const char *input)
{
    if (mr_destination_same(output, input))
        return cli_fail(CLI_USAGE, "%s is the same file as the input %s: choose another name",
                        mr_destination_is_stdout(output) ? "standard output" : output, input);
    return CLI_OK;
}

int cli_protect_input(const char *path)
{
    if (!path)
        return CLI_OK;
    if (strcmp(path, "-") == 0)
        path = "/dev/stdin";
    for (size_t i = 0; i < output_count; i++) {
        if (check_not_input(outputs[i].path, path) != CLI_OK)
            return CLI_USAGE;
    }
    return mr_index_add(&inputs, path, strlen(path), INT32_MAX) < 0 ? cli_fail_memory() : CLI_OK;
}

int cli_protect_process(pid_t pid)
{
    int status = CLI_OK;

    target_pid = pid;
    for (size_t i = 0; i < output_count && status == CLI_OK; i++)
        status = check_content(&outputs[i]);
    return status;
}

void cli_protect_command(char *const words[])
{
    if (command_count < COMMANDS_MAX)
        commands[command_count++] = (struct command){.words = words, .is_recorded = true};
}

void cli_protect_script(const char *script, bool is_recorded)
{
    if (script && command_count < COMMANDS_MAX) {
        struct command *command = &commands[command_count++];

        *command = (struct command){command->script, {(char *)script}, is_recorded};
    }
}

int cli_check_output_as(const char *path, enum mr_content kind)
{
    const struct output output = {path, kind};
    struct mr_error error;

    if (!path)
        return CLI_OK;
    for (const struct output *other = outputs; other < outputs + output_count; other++) {
        if (mr_destination_is_stdout(path) && mr_destination_is_stdout(other->path))
            return cli_fail(CLI_USAGE,
                            "standard output can carry one result, and two are asked for");
        if (mr_destination_same(path, other->path))
            return cli_fail(CLI_USAGE, "%s is the same file as the output %s: choose another name",
                            path, other->path);
    }
    MR_FOR_EACH(input, &inputs) {
        if (check_not_input(path, input->bytes) != CLI_OK)
            return CLI_USAGE;
    }
    if (output_count < OUTPUTS_MAX)
        outputs[output_count++] = output;
    if (mr_destination_check(path, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);
    return check_content(&output);
}

int cli_check_output(const char *path)
{
    return cli_check_output_as(path, MR_CONTENT_RESULT);
}

bool cli_keeps_earlier(const char *path)
{
    if (!mr_destination_has_content(path))
        return false;
    cli_notice("%s is left as it was, since the command could not be started", path);
    return true;
}

int cli_write(const char *path, const struct mr_buffer *content)
{
    MR_CLEANUP(mr_draft_closep) struct mr_draft *draft = NULL;
    struct mr_error error;

    if (content->failed)
        return cli_fail_memory();
    /* The program or another recorder may have written the file while we ran. */
    for (size_t i = 0; i < output_count; i++) {
        if (strcmp(outputs[i].path, path) == 0 && check_content(&outputs[i]) != CLI_OK)
            return CLI_FAILED;
    }
    if (mr_draft_open(&draft, path, &error) < 0 ||
        mr_draft_write(draft, content->data, content->length, &error) < 0 ||
        mr_draft_commit(draft, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);
    return CLI_OK;
}

int cli_runs_read(struct mr_runs *runs, const char *path)
{
    struct mr_error error;
    const int result = mr_results_read(runs, path, &error);
    int status = result < 0 ? cli_fail_input(result, &error) : CLI_OK;

    MR_FOR_EACH(source, &runs->sources)
        status = status == CLI_OK ? cli_protect_input(*source) : status;
    return status;
}
