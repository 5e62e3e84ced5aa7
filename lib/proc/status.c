#include "proc/status.h"

#include <stdlib.h>
#include <string.h>

#include "proc/file_lines.h"

/* Uid:	1000	1000	1000	1000 */
static unsigned parse_effective_id(char *ids)
{
    (void)strtoul(ids, &ids, 10);
    return (unsigned)strtoul(ids, NULL, 10);
}

static int parse_line(void *context, char *line)
{
    struct mr_status *status = context;
    const char *key = strsep(&line, ":");

    if (!line || line[0] != '\t')
        return 0;
    if (strcmp(key, "Uid") == 0)
        status->uid = parse_effective_id(line);
    else if (strcmp(key, "Gid") == 0)
        status->gid = parse_effective_id(line);
    else if (strcmp(key, "NStgid") == 0) /* one for each namespace, the innermost last */
        status->inner_pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
    else if (strcmp(key, "TracerPid") == 0)
        status->traced = strtol(line, NULL, 10) != 0;
    else if (strcmp(key, "ShdPnd") == 0)
        status->pending_signals = strtoull(line, NULL, 16);
    else if (strcmp(key, "SigCgt") == 0)
        status->caught_signals = strtoull(line, NULL, 16);
    return 0;
}

/* By lines, since the one that lists its groups can take 700 KiB. */
int mr_status_read(const struct mr_process *process, struct mr_status *status)
{
    *status = (struct mr_status){.uid = (uid_t)-1, .gid = (gid_t)-1};
    return mr_file_lines_each(process, "status", parse_line, status);
}
