#include "proc/list.h"

#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <string.h>

#include <libproc2/pids.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/io.h"
#include "proc/process.h"

/* So that the list fits an mr_error. */
#define MATCHES_SHOWN 10
#define COMMAND_BYTES_SHOWN 64

static int compare_pids(const void *a, const void *b)
{
    return ((const struct mr_listed *)a)->pid - ((const struct mr_listed *)b)->pid;
}

int mr_list_all(struct mr_list *list)
{
    enum pids_item items[] = {PIDS_ID_PID, PIDS_ID_PPID};
    struct pids_info *info = NULL;
    list->count = 0;
    int result = procps_pids_new(&info, items, MR_COUNT_OF(items));
    if (result < 0)
        return result;

    /* PIDS_VAL changes its arguments between releases of libproc2; the union does not. */
    for (struct pids_stack *stack; (stack = procps_pids_get(info, PIDS_FETCH_TASKS_ONLY));) {
        struct mr_listed *listed = MR_PUSH(list);
        if (!listed) {
            result = -ENOMEM;
            break;
        }
        *listed = (struct mr_listed){stack->head[0].result.s_int, stack->head[1].result.s_int};
    }
    procps_pids_unref(&info);
    if (result < 0)
        return result;
    if (list->count == 0) /* not even ourselves */
        return -ENOENT;
    qsort(list->items, list->count, sizeof *list->items, compare_pids);
    return 0;
}

/* Our own command line holds the pattern, and so may that of each shell above us. */
static bool is_us_or_above(const struct mr_list *list, pid_t pid)
{
    struct mr_listed at = {.pid = getpid()};
    for (size_t depth = 0; at.pid != pid && depth < list->count; depth++) {
        const struct mr_listed *found =
            bsearch(&at, list->items, list->count, sizeof at, compare_pids);
        if (!found)
            return false;
        at.pid = found->ppid;
    }
    return at.pid == pid;
}

/* libproc2's copy has '?' for all that is not ASCII, and is empty once the main thread exits. */
static bool read_command_line(pid_t pid, struct mr_buffer *line)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_target_free) struct mr_target target = {0};
    if (mr_process_open(&process, pid, NULL) < 0 || mr_process_read_command(&process, &target) < 0)
        return false;
    mr_buffer_clear(line);
    for (char **argument = target.command; *argument; argument++)
        mr_buffer_printf(line, "%s%s", argument == target.command ? "" : " ", *argument);
    return true;
}

static void show_match(struct mr_buffer *shown, pid_t pid, const char *command)
{
    size_t length = MR_MIN(strcspn(command, "\n"), COMMAND_BYTES_SHOWN);
    mr_buffer_printf(shown, "\n  %7d  %.*s%s", pid, (int)length, command,
                     command[length] ? "..." : "");
}

static int match_among(const struct mr_list *list, const regex_t *regex, const char *pattern,
                       pid_t *pid, struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer shown = {0};
    size_t matches = 0;
    MR_FOR_EACH(listed, list) {
        if (!read_command_line(listed->pid, &line) ||
            regexec(regex, mr_buffer_text(&line), 0, NULL, 0) != 0 ||
            is_us_or_above(list, listed->pid))
            continue;
        *pid = listed->pid;
        if (++matches <= MATCHES_SHOWN)
            show_match(&shown, listed->pid, mr_buffer_text(&line));
    }
    if (matches == 0)
        return mr_error_set(error, -ESRCH, "no process has a command line that matches '%s'",
                            pattern);
    if (matches == 1)
        return 0;
    if (matches > MATCHES_SHOWN)
        mr_buffer_printf(&shown, "\n  and %zu more", matches - MATCHES_SHOWN);
    return mr_error_set(
        error, -ENOTUNIQ,
        "%zu processes match '%.80s'; narrow the pattern, or pick one with --pid:%s", matches,
        pattern, mr_buffer_text(&shown));
}

int mr_list_match(const char *pattern, pid_t *pid, struct mr_error *error)
{
    regex_t regex;
    int result = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (result != 0) {
        char cause[128];
        regerror(result, &regex, cause, sizeof cause);
        return mr_error_set(error, -EINVAL, "'%.80s' is not a regular expression: %s", pattern,
                            cause);
    }
    struct mr_list list = {0};
    result = mr_list_all(&list);
    if (result < 0)
        mr_error_set_errno(error, result, "cannot list the processes in /proc");
    else
        result = match_among(&list, &regex, pattern, pid, error);
    free(list.items);
    regfree(&regex);
    return result;
}

/* "0.20 0.18 0.12 1/80 11206" */
pid_t mr_list_last_pid(void)
{
    char text[128];
    ssize_t length = mr_io_read_file(AT_FDCWD, "/proc/loadavg", text, sizeof text);
    if (length < 0)
        return (pid_t)length;
    const char *last = strrchr(text, ' ');
    pid_t pid = last ? (pid_t)strtol(last, NULL, 10) : 0;
    return pid > 0 ? pid : -ENODATA;
}

bool mr_list_has(pid_t id)
{
    return getpgid(id) >= 0 || errno != ESRCH;
}
