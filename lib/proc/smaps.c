#include "proc/smaps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "proc/smaps_parser.h"
#include "proc/witness.h"

/* The kernel hands over a page at a time. Only a path can fill this, and it is then cut short. */
#define BUFFER_BYTES 32768

struct pass {
    struct mr_space *space;
    struct mr_smaps_record record;
    bool has_record;
};

static int finish_record(struct pass *pass)
{
    if (!pass->has_record)
        return 0;
    if (!(pass->record.seen & MR_SMAPS_SEEN_RSS))
        return -EBADMSG;
    return mr_smaps_add(pass->space, &pass->record);
}

static int take_line(struct pass *pass, char *line)
{
    struct mr_smaps_record next;
    if (mr_smaps_parse_field(line, &pass->record) == 0 || !mr_smaps_parse_header(line, &next))
        return 0;
    int result = finish_record(pass);
    if (result < 0)
        return result;
    pass->record = next;
    pass->has_record = true;
    return mr_smaps_keep_name(pass->space, &pass->record);
}

static int read_pass(int fd, struct mr_space *space)
{
    struct pass pass = {.space = space};
    char buffer[BUFFER_BYTES];
    size_t kept = 0;
    bool in_long_line = false;
    ssize_t got;
    while ((got = read(fd, buffer + kept, sizeof buffer - 1 - kept)) > 0) {
        char *line = buffer;
        char *end = buffer + kept + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
             line = newline + 1) {
            *newline = '\0';
            int result = in_long_line ? 0 : take_line(&pass, line);
            if (result < 0)
                return result;
            in_long_line = false;
        }
        kept = (size_t)(end - line);
        memmove(buffer, line, kept);
        if (kept == sizeof buffer - 1) {
            buffer[kept] = '\0';
            int result = in_long_line ? 0 : take_line(&pass, buffer);
            if (result < 0)
                return result;
            in_long_line = true;
            kept = 0;
        }
    }
    return got < 0 ? -errno : finish_record(&pass);
}

static int read_whole(const struct mr_process *process, struct mr_space *space)
{
    /* Asking smaps itself whether it still speaks would walk its first mapping again. */
    MR_CLEANUP(mr_witness_close) struct mr_witness witness = MR_WITNESS_NONE;
    int result = mr_witness_open(&witness, process);
    if (result < 0)
        return result;
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "smaps", O_RDONLY);
    result = fd < 0 ? fd : read_pass(fd, space);
    if (result < 0)
        return result;
    return space->count > 0 && mr_witness_holds(&witness, process) ? 0 : -ESRCH;
}

int mr_smaps_read(const struct mr_process *process, struct mr_space *space)
{
    mr_space_clear(space);
    space->page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    int result = read_whole(process, space);
    if (result < 0)
        mr_space_clear(space);
    return result == -ESRCH && !mr_process_is_gone(process) ? -EAGAIN : result;
}
