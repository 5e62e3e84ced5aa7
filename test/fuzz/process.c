/* The files of /proc/PID that are searched for one thing. `status` and `smaps_live` have the rest.
 */
#include <sys/sysmacros.h>

#include "attach/hotspot.h"
#include "attach/inspector_port.c"  /* NOLINT(bugprone-suspicious-include) */
#include "disclaim/periodic/huge.c" /* NOLINT(bugprone-suspicious-include) */
#include "proc/command.h"
#include "proc/files.h"
#include "proc/pages/idle.h"
#include "support/tree.h"
#include "track/counts.h"

#define ADDRESS 0x201000

static const char *const paths[] = {
    "/statm",   "/stat",    "/status",      "/maps",        "/smaps",        "/mountinfo",
    "/cmdline", "/net/tcp", "/task/1/comm", "/task/2/comm", "/task/2/statm", "/task/2/status",
};

static void check_references(const struct mr_process *process)
{
    MR_CLEANUP(mr_reference_counts_free) struct mr_reference_counts counts = {0};
    const struct mr_pagemap pagemap = {.fd = fuzz_fd(&(uint64_t){0}, 8), .page_size = 4096};
    const struct mr_idle idle = {.process = process, .pagemap = &pagemap};
    int64_t unreferenced;

    assert(mr_idle_count_references(&idle, &counts) != -ENOMEM);
    MR_FOR_EACH(count, &counts) {
        assert(count->span.start < count->span.end && mr_unreferenced(count) <= count->rss);
        assert(count == counts.items || count[-1].span.end <= count->span.start);
    }
    if (read_unreferenced(process, ADDRESS, &unreferenced) == 0)
        assert(unreferenced % (int64_t)MR_KIB == 0);
}

static void check_files(const struct mr_process *process)
{
    MR_CLEANUP(mr_mounts_free) struct mr_mounts mounts = {0};
    const dev_t device = makedev(0, 900000);
    const bool is_tmpfs = mr_mounts_is_tmpfs(&mounts, process, device);
    uint64_t inode;

    assert(mr_mounts_is_tmpfs(&mounts, process, device) == is_tmpfs);
    assert(mr_files_open_deleted(process, ADDRESS) == -ENOENT); /* there is no map_files */
    assert(mr_counts_find(process, &inode) == 0 || inode == 0);
}

static void check_names(const struct mr_process *process, size_t size)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    struct mr_jvm_state state;

    if (mr_command_read_line(process, &line) == 0)
        assert(line.length < size && strlen(mr_buffer_text(&line)) == line.length);
    assert(mr_jvm_state_read(&state, process) != -ENOMEM);
}

static void check_ports(const struct mr_process *process)
{
    MR_CLEANUP(free_listeners) struct listeners all = {0};

    assert(mr_process_each_line(process, "net/tcp", add_listener, &all) != -ENOMEM);
    assert(pick_port(&all, &(struct listeners){0}) == 0); /* the process owns none of them */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *folder = tree_write(paths, MR_COUNT_OF(paths), data, size);
    MR_CLEANUP(mr_process_close)
    struct mr_process process = {.pid = 1, .pidfd = -1, .dir_fd = open(folder, O_PATH | O_CLOEXEC)};

    check_references(&process);
    check_files(&process);
    check_names(&process, size);
    check_ports(&process);
    return 0;
}
