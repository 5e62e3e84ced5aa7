/* HotSpot calls malloc_trim(0) for whoever sends System.trim_native_heap to its attach socket. */
#include <errno.h>
#include <string.h>

#include "attach/hotspot.h"
#include "trim/trim.h"

static bool may_apply(const struct mr_process *process)
{
    struct mr_jvm_state state;

    return mr_jvm_state_read(&state, process) == 0 && state.has_vm_thread;
}

/* A VM that is starting has not yet removed the socket that a killed VM with its pid has left. */
static bool has_started(const struct mr_process *process)
{
    struct mr_jvm_state state;

    return mr_jvm_state_read(&state, process) == 0 && state.has_service_thread;
}

static int check(const struct mr_process *process, const struct mr_layout *layout,
                 struct mr_error *error)
{
    MR_CLEANUP(mr_attach_close) struct mr_attach attach = MR_ATTACH_NONE;
    const char *allocator = layout->malloc.allocator;

    if (layout->runtime != MR_RUNTIME_HOTSPOT)
        return -ENOENT;
    if (allocator && strcmp(allocator, "glibc") != 0)
        return mr_error_set(error, -ENOTSUP, "it uses %s, and HotSpot can trim only glibc's malloc",
                            allocator);

    int result = mr_attach_open(&attach, process, &layout->hotspot, error);
    if (result == 0 && has_started(process))
        result = mr_attach_has_socket(&attach, error);
    if (result == 0)
        result = mr_attach_may_wake(&attach, error);
    return result == -ENOENT ? -ENOTDIR : MR_MIN(result, 0); /* it has no temporary directory */
}

static int open_socket(const struct mr_process *process, const struct mr_hotspot_flags *hotspot,
                       struct mr_deadline deadline, struct mr_error *error)
{
    MR_CLEANUP(mr_attach_close) struct mr_attach attach = MR_ATTACH_NONE;

    return mr_attach_open(&attach, process, hotspot, error)
               ?: mr_attach_wake(&attach, deadline, error);
}

static int trim(const struct mr_process *process, const struct mr_hotspot_flags *hotspot,
                struct mr_trim_wait wait, struct mr_error *error)
{
    MR_CLEANUP(mr_attach_close) struct mr_attach attach = MR_ATTACH_NONE;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer output = {0};
    struct mr_jvm_state state;

    /* The request would wait in the socket, and be served whenever the VM goes on. */
    if (mr_jvm_state_read(&state, process) == 0 && state.stopped)
        return mr_error_set(error, -EAGAIN, "it is stopped, or under a debugger");
    int result = mr_attach_open(&attach, process, hotspot, error);
    if (result == 0)
        result =
            mr_attach_command(&attach, "System.trim_native_heap", wait.deadline, &output, error);
    if (result == 0 && strstr(mr_buffer_text(&output), "Not available"))
        return mr_error_set(error, -ENOTSUP, "its JDK was built for a C library that cannot trim");
    return result;
}

const struct mr_trim_method mr_trim_by_attach = {
    .name = "hotspot_attach",
    .help = "System.trim_native_heap, over HotSpot's attach socket",
    .may_apply = may_apply,
    .check = check,
    .prepare = open_socket,
    .trim = trim,
};
