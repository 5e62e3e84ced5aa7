#include "proc/witness.h"

#include <fcntl.h>

#include "proc/counters.h"

static bool is_forked(const struct mr_process *process)
{
    struct mr_stat stat;
    return mr_stat_read(process, &stat) == 0 && (stat.flags & MR_TASK_FORKED_NO_EXEC);
}

int mr_witness_open(struct mr_witness *witness, const struct mr_process *process)
{
    *witness = MR_WITNESS_NONE;
    witness->forked = is_forked(process);
    int fd = mr_process_open_file(process, "maps", O_RDONLY);
    if (fd < 0)
        return fd;
    witness->fd = fd;
    return 0;
}

bool mr_witness_holds(const struct mr_witness *witness, const struct mr_process *process)
{
    char byte;
    if (witness->fd < 0 || pread(witness->fd, &byte, 1, 0) != 1)
        return false;
    /* The space that a vfork child leaves by its exec lives on, as its parent's. */
    return !witness->forked || is_forked(process);
}

void mr_witness_close(struct mr_witness *witness)
{
    mr_closep(&witness->fd);
}
