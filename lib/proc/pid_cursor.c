#include "proc/pid_cursor.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/macros.h"
#include "proc/process.h"

/* Past this many new ids, listing is cheaper than trying each. */
#define PROBES_MAX 2048

/* A list may come too early for the forks of the newest ids, so this many are tried after it. */
#define FORKS_UNDER_WAY 32

#define RELIST_PERIOD (30 * MR_SECOND)
#define RELIST_COST_RATIO 2000

bool mr_pid_cursor_is_list_old(const struct mr_pid_cursor *cursor)
{
    return mr_clock_now() - cursor->listed >=
           MR_MAX(RELIST_PERIOD, cursor->list_cost * RELIST_COST_RATIO);
}

bool mr_pid_cursor_needs_list(const struct mr_pid_cursor *cursor, pid_t last, double blind_share)
{
    if (last <= 0)
        return (double)(mr_clock_now() - cursor->listed) * blind_share >= (double)cursor->list_cost;
    return last < cursor->seen_once || last - cursor->seen_once > PROBES_MAX ||
           mr_pid_cursor_is_list_old(cursor);
}

int mr_pid_cursor_list(struct mr_pid_cursor *cursor, pid_t last, struct mr_list *list)
{
    const int64_t cpu = mr_clock_thread_cpu();
    const int result = mr_list_all(list);

    *cursor = (struct mr_pid_cursor){
        .seen_twice = MR_MAX(last - FORKS_UNDER_WAY, 0),
        .seen_once = MR_MAX(last, 0),
        .listed = mr_clock_now(),
        .list_cost = mr_clock_thread_cpu() - cpu,
    };
    return result;
}

/* Twice, since fork takes the id first, and shows the process in /proc only when it is done. */
pid_t mr_pid_cursor_advance(struct mr_pid_cursor *cursor, pid_t last)
{
    const pid_t first = cursor->seen_twice + 1;

    cursor->seen_twice = cursor->seen_once;
    cursor->seen_once = last;
    return first;
}

bool mr_pid_probe(pid_t id, struct mr_listed *found)
{
    struct mr_status counters;

    if (!mr_list_has(id) || mr_status_peek(id, &counters) < 0 || counters.tgid != id)
        return false;
    *found = (struct mr_listed){id, counters.ppid};
    return true;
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
