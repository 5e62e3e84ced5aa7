/*
 * A page-out splits a huge page for good, so one is tested for use first. MADV_COLD clears its
 * accessed bit. Some rounds later we read it ourselves, and if the process's unreferenced memory
 * then falls by its size, nothing else had touched it. This needs no idle-page tracking.
 */
#include "disclaim/periodic/sweep.h"

#include <sys/mman.h>

#include "base/text.h"
#include "disclaim/swap_cache.h"
#include "proc/fields.h"

/* A test walks the process twice, so neighbours that keep giving one answer are tested together. */
#define GROUP_MAX 64

/* Splitting cannot be undone, so the trial is this many times as long as a small page's. */
#define TRIAL_FACTOR 2

struct references {
    uint64_t rss, referenced;
};

static int parse_reference_line(void *context, char *line)
{
    struct references *references = context;
    const size_t length = mr_field_key_length(line);

    if (mr_field_has_key(line, length, "Rss"))
        mr_field_parse_size(line + length + 1, &references->rss);
    else if (mr_field_has_key(line, length, "Referenced"))
        mr_field_parse_size(line + length + 1, &references->referenced);
    return 0;
}

/* Memory that the process faults in meanwhile is referenced, and so does not move this figure. */
static int read_unreferenced(const struct mr_process *process, int64_t *bytes)
{
    struct references references = {0};
    const int result =
        mr_process_each_line(process, "smaps_rollup", parse_reference_line, &references);

    *bytes = (int64_t)references.rss - (int64_t)references.referenced;
    return MR_MIN(result, 0);
}

static int clear_accessed_bits(const struct mr_swept_space *space, struct mr_span span)
{
    uint64_t entry;

    /* A pidfd lives through an exec, after which these addresses are another program's. */
    return mr_pagemap_read(&space->pagemap, span.start, &entry, 1)
               ?: mr_advise(space->process->pidfd, MADV_COLD, &span, 1);
}

/* Begins the trial of whole huge pages. Their parts in other picks share it. */
static int mark(struct mr_sweep *sweep, const struct mr_pick *pick, struct mr_span span)
{
    struct mr_history *history = &sweep->space->history;
    const int result = clear_accessed_bits(sweep->space, span);

    for (uint64_t page = span.start; result >= 0 && page < span.end; page += history->page_size)
        mr_history_set(
            history, page,
            (struct mr_history_page){.state = MR_PAGE_STATE_MARKED, .category = pick->category});
    sweep->is_waiting |= result >= 0 && !sweep->options->gentle;
    return MR_MIN(result, 0);
}

static bool has_ended_trial(struct mr_swept_space *space, uint64_t address)
{
    return mr_history_get(&space->history, address).state == MR_PAGE_STATE_MARKED &&
           mr_history_rounds_since_taken(&space->history, address) >=
               TRIAL_FACTOR * space->trial_rounds;
}

/* Tests `test->judged`, and as many of the huge pages after it as make a group. */
static int judge(struct mr_huge_test *test, struct mr_sweep *sweep, const struct mr_pick *pick)
{
    struct mr_swept_space *space = sweep->space;
    struct mr_span *span = &test->judged;
    const int64_t size = (int64_t)(span->end - span->start);
    int64_t count = 1, before = 0, after = 0;

    for (; count < test->group && span->end < pick->span.end && has_ended_trial(space, span->end) &&
           mr_pagemap_is_huge(&space->pagemap, pick->mapping, span->end);
         count++)
        span->end += (uint64_t)size;

    int result = read_unreferenced(space->process, &before);

    mr_memory_touch(space->memory_fd, *span);
    result = result ?: read_unreferenced(space->process, &after);
    if (result < 0)
        return result;

    const int64_t cold = (before - after + size / 2) / size;

    if (cold > 0 && cold < count) {
        test->group = 0;
        return mark(sweep, pick, *span);
    }
    test->group = MR_MIN(2 * (unsigned)count, GROUP_MAX);
    test->is_cold = cold > 0;
    for (uint64_t page = span->start; !test->is_cold && page < span->end;
         page += space->pagemap.page_size)
        mr_history_strike(&space->history, page);

    /* If the sweep stops before it takes them all, the next must not see our read as a use. */
    return test->is_cold ? MR_MIN(clear_accessed_bits(space, *span), 0) : 0;
}

int mr_huge_test(struct mr_huge_test *test, struct mr_sweep *sweep, const struct mr_pick *pick,
                 uint64_t address, struct mr_round *round)
{
    struct mr_swept_space *space = sweep->space;
    const uint64_t size = mr_pagemap_huge_size(&space->pagemap);
    const bool is_marked = mr_history_get(&space->history, address).state == MR_PAGE_STATE_MARKED;
    const bool gentle = sweep->options->gentle;
    int result = 0;

    if (address >= test->judged.start && address < test->judged.end)
        return test->is_cold;
    test->judged = (struct mr_span){address / size * size, address / size * size + size};
    test->is_cold = false;

    if (is_marked && !gentle) {
        if (has_ended_trial(space, address))
            result = judge(test, sweep, pick);
        else
            sweep->is_waiting = true;
    } else if (mr_history_is_due(&space->history, address) && (gentle || space->memory_fd >= 0)) {
        result = mark(sweep, pick, test->judged);
        if (result == 0 && gentle)
            round->paged_out[pick->category] += size;
    }

    /* The kernel refuses a range that has just been unmapped or locked. */
    return result == -ESRCH ? result : result == 0 && test->is_cold;
}
