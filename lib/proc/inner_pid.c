#include "proc/inner_pid.h"

#include <string.h>

#include "base/io.h"

/* NSpid:	4242	1 */
pid_t mr_inner_pid(const struct mr_process *process)
{
    char status[8192];

    if (mr_io_read_file(process->dir_fd, "status", status, sizeof(status)) < 0)
        return 0;

    const char *line = strstr(status, "\nNSpid:");
    const char *end = line ? strchr(line + 1, '\n') : NULL;
    const char *last = end ? memrchr(line, '\t', (size_t)(end - line)) : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}
