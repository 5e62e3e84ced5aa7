#include "proc/command.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "proc/pages/pagemap.h"
#include "proc/process.h"

#define COMMAND_BYTES_MAX ((size_t)128 * 1024)

/* Leaves the arguments in `text`, each terminated, and returns their length in all. */
static size_t read_arguments(const struct mr_process *process, char *text, size_t size)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "cmdline", O_RDONLY);
    size_t length = 0;
    ssize_t got;
    while (fd >= 0 && length < size - 1 && (got = read(fd, text + length, size - 1 - length)) > 0)
        length += (size_t)got;

    /* A process that sets its own title pads it with terminators. */
    while (length > 0 && text[length - 1] == '\0')
        length--;
    text[length] = '\0';
    return length > 0 ? length + 1 : 0;
}

static int set_command(const struct mr_process *process, struct mr_target *target, bool name_only)
{
    MR_CLEANUP(mr_freep) char *text = malloc(COMMAND_BYTES_MAX);
    if (!text)
        return -ENOMEM;
    size_t length = name_only ? 0 : read_arguments(process, text, COMMAND_BYTES_MAX);
    if (length == 0) {
        if (!mr_process_read_name(process, process->pid, text))
            return -ESRCH;
        length = strlen(text) + 1;
    }

    size_t count = 0;
    for (size_t at = 0; at < length; at++)
        count += text[at] == '\0';
    MR_CLEANUP(mr_freep) char **argv = calloc(count + 1, sizeof *argv);
    if (!argv)
        return -ENOMEM;
    for (size_t i = 0, at = 0; i < count; i++, at += strlen(text + at) + 1)
        argv[i] = text + at;
    return mr_target_set_command(target, argv);
}

int mr_command_read_line(const struct mr_process *process, struct mr_buffer *line)
{
    MR_CLEANUP(mr_target_free) struct mr_target target = {0};
    int result = set_command(process, &target, false);
    if (result < 0)
        return result;
    for (char **argument = target.command; *argument; argument++) {
        mr_buffer_puts(line, argument == target.command ? "" : " ");
        mr_buffer_puts(line, *argument);
    }
    return line->failed ? -ENOMEM : 0;
}

bool mr_command_is_swapped(const struct mr_process *process)
{
    MR_CLEANUP(mr_pagemap_close) struct mr_pagemap pagemap = MR_PAGEMAP_NONE;
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    struct mr_stat stat;
    if (mr_stat_read(process, &stat) < 0 || stat.arguments_start == 0 ||
        mr_pagemap_open(&pagemap, process) < 0)
        return false;

    const struct mr_span pages = mr_span_round_out(
        (struct mr_span){stat.arguments_start, stat.arguments_end}, pagemap.page_size);
    return mr_pagemap_find(&pagemap, pages, MR_PAGE_SWAPPED, false, &runs) >= 0 && runs.count > 0;
}

int mr_command_peek(const struct mr_process *process, struct mr_target *target)
{
    return set_command(process, target, mr_command_is_swapped(process));
}
