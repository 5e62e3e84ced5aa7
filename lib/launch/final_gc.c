#include "launch/final_gc.h"

#include <errno.h>
#include <stdio.h>

#include "attach/collect.h"
#include "base/macros.h"

static void warn_of_failure(struct mr_watch *watch, pid_t pid, const char *reason)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};

    mr_warnings_add(&warnings, "final_gc_failed",
                    "process %d made no full collection at the end: %s. heap_live is from its own "
                    "collections",
                    pid, reason);
    if (warnings.count > 0)
        mr_watch_send(watch,
                      (struct mr_event){.kind = MR_EVENT_WARNING, .warning = warnings.items});
}

void mr_final_gc(struct mr_watch *watch)
{
    struct mr_event event = {.kind = MR_EVENT_COLLECTION};
    pid_t pid;

    for (size_t i = 0; (pid = mr_watch_member(watch, i)) != 0; i++) {
        MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
        struct mr_error error;
        uint64_t bytes = 0;

        if (mr_watch_open_member(watch, i, &process) < 0)
            continue;

        const int result = mr_collect(&process, &bytes, &error);

        if (result < 0 && result != -ENOENT) {
            warn_of_failure(watch, pid, error.message);
            return;
        }
        event.heap_live += bytes;
    }
    if (event.heap_live > 0)
        mr_watch_send(watch, event);
}
