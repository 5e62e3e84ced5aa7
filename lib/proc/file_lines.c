#include "proc/file_lines.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/macros.h"

int mr_file_lines_each(const struct mr_process *process, const char *name,
                       int (*visit)(void *context, char *line), void *context)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, name, O_RDONLY);
    char buffer[MR_FILE_LINE_BYTES + 1];
    size_t kept = 0, count = 0;
    bool is_rest = false; /* of a line that was too long */
    ssize_t got;

    if (fd < 0)
        return fd;
    while ((got = read(fd, buffer + kept, MR_FILE_LINE_BYTES - kept)) > 0) {
        char *line = buffer, *end = buffer + kept + got;
        const bool is_cut =
            end == buffer + MR_FILE_LINE_BYTES && !memchr(line, '\n', kept + (size_t)got);

        if (is_cut)
            *end++ = '\n';
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
             line = newline + 1) {
            *newline = '\0';
            int result = ++count > MR_FILE_LINES_MAX ? -E2BIG : is_rest ? 0 : visit(context, line);
            if (result != 0)
                return result;
            is_rest = is_cut;
        }
        kept = (size_t)(end - line);
        memmove(buffer, line, kept);
    }
    if (got < 0)
        return -errno;
    return count > 0 ? 0 : -ESRCH;
}
