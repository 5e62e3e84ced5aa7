#include "disclaim/idle_filter.h"

#include <errno.h>

#include "base/clock.h"
#include "base/containers.h"
#include "disclaim/conditions.h"
#include "proc/pages/tlb.h"

const struct mr_idle_method_info mr_idle_methods[MR_IDLE_METHOD_COUNT] = {
    [MR_IDLE_PAGE_IDLE] = {"page_idle", "page",
                           "Each page is tested by itself, and a huge page as one.",
                           "It cleared the accessed bits of the selected pages, which misleads "
                           "other users of page_idle. The kernel's own reclaim is not affected."},
    [MR_IDLE_CLEAR_REFS] = {"clear_refs", "mapping",
                            "One touched page keeps its whole mapping. Testing each page needs "
                            "root, and a kernel with CONFIG_IDLE_PAGE_TRACKING.",
                            "It cleared the accessed bits of the whole process: until they are "
                            "touched again, its pages look cold to the kernel's reclaim and in "
                            "smaps' Referenced."},
};

/* Appends the selected spans of the mappings that have resident pages. */
static int select_spans(struct mr_spans *spans, const struct mr_selection *selection,
                        const struct mr_layout *layout, uint64_t page_size)
{
    struct mr_picks picks = {0};
    int result = mr_select_pages(&picks, selection, layout, page_size);

    if (result >= 0 && !MR_RESERVE(spans, picks.count))
        result = -ENOMEM;
    for (size_t i = 0; result >= 0 && i < picks.count; i++)
        if (picks.items[i].mapping->rss)
            spans->items[spans->count++] = picks.items[i].span;
    free(picks.items);
    return result;
}

int mr_idle_describe_failure(struct mr_error *error, int result, const struct mr_process *process)
{
    if (result == -ESRCH || result == -EAGAIN)
        return mr_error_set(error, result, "process %d %s while it was watched", process->pid,
                            mr_process_is_gone(process) ? "exited"
                                                        : "called exec or began to exit");
    if (result == -EACCES)
        return mr_error_set(error, result,
                            "cannot tell what is idle: /proc/%d/clear_refs is for the process's "
                            "own user. Run with sudo, or with CAP_DAC_OVERRIDE",
                            process->pid);
    if (result == -ENOENT)
        return mr_error_set(error, result,
                            "cannot tell what is idle: this kernel has no /proc/PID/clear_refs");
    return mr_error_set_errno(error, result, "cannot tell what is idle in process %d",
                              process->pid);
}

int mr_idle_filter_watch(struct mr_idle_filter *idle_filter, const struct mr_selection *selection,
                         const struct mr_layout *layout, const struct mr_process *process,
                         const struct mr_pagemap *pagemap, struct mr_error *error)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans spans = {0};
    struct mr_conditions conditions;
    struct mr_idle idle;
    int result = select_spans(&spans, selection, layout, pagemap->page_size);

    if (result < 0)
        return mr_idle_describe_failure(error, result, process);
    mr_conditions_read(&conditions, process);
    if (spans.count == 0 || mr_obstacle_to_advice(conditions.access))
        return 0;

    mr_idle_open(&idle, process, pagemap);
    result = mr_idle_mark(&idle, &spans);
    if (result >= 0)
        result = mr_tlb_evict(process);
    if (result >= 0 && mr_idle_wait(&idle, idle_filter->duration, NULL) < 0)
        result = -ESRCH;
    if (result >= 0)
        result = mr_idle_find(&idle, &spans, &idle_filter->unused);
    idle_filter->method = idle.method;
    mr_idle_close(&idle);
    return result < 0 ? mr_idle_describe_failure(error, result, process) : 0;
}

/* Moves the front of `pick`, up to `end`, to `picks`. Returns false when memory is out. */
static bool move_front(struct mr_pick *pick, uint64_t end, struct mr_picks *picks)
{
    struct mr_pick *front = MR_PUSH(picks);

    if (!front)
        return false;
    *front = *pick;
    front->span.end = pick->span.start = MR_MIN(end, pick->span.end);
    return true;
}

int mr_idle_filter_narrow(const struct mr_idle_filter *idle_filter, struct mr_picks *picks,
                          struct mr_picks *used)
{
    const struct mr_spans *unused = &idle_filter->unused;
    struct mr_picks all = *picks;
    size_t next = 0;
    bool has_memory = true;

    *picks = (struct mr_picks){0};
    MR_FOR_EACH(pick, &all) {
        while (has_memory && pick->span.start < pick->span.end) {
            if (next == unused->count)
                has_memory = move_front(pick, pick->span.end, used);
            else if (unused->items[next].end <= pick->span.start)
                next++;
            else if (unused->items[next].start > pick->span.start)
                has_memory = move_front(pick, unused->items[next].start, used);
            else
                has_memory = move_front(pick, unused->items[next].end, picks);
        }
    }
    free(all.items);
    return has_memory ? 0 : -ENOMEM;
}
