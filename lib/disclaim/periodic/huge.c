#include "disclaim/periodic/huge.h"

#include <sys/mman.h>

#include "base/containers.h"
#include "proc/fields.h"
#include "proc/maps/smaps_parser.h"

/* Linux 6.1 has it, and older headers lack its name. */
#define ADVICE_COLLAPSE 25

/* A test reads smaps several times, so neighbours that keep agreeing are tested together. */
#define STREAK_FOR_ONE_MORE 4
#define GROUP_MAX 16

/* A page that is used in bursts may be caught in one, so it gets several looks. */
#define LOOKS 3
#define LOOK_PAUSE (3 * MR_MILLISECOND)

/* A page that is used within the first time after its page-out is hot. */
#define RETURN_TIME (50 * MR_MILLISECOND)
#define GATHER_TIME (200 * MR_MILLISECOND)

/* A collapse fails while the page is being written to swap. */
#define COLLAPSE_TRIES 8

struct mapping_references {
    uint64_t address;
    bool is_inside;
    uint64_t rss, referenced;
};

static void pause_for(int64_t time)
{
    if (time > 0)
        nanosleep(&(struct timespec){.tv_nsec = time}, NULL);
}

/* Stops after the mapping that holds the address, which spares the kernel the rest of the walk. */
static int parse_reference_line(void *context, char *line)
{
    struct mapping_references *found = context;
    struct mr_smaps_record record;
    const size_t length = mr_field_key_length(line);

    if (mr_smaps_parse_header(line, &record)) {
        found->is_inside = record.mapping.end > found->address;
        return record.mapping.start > found->address;
    }
    if (found->is_inside && mr_field_has_key(line, length, "Rss"))
        mr_field_parse_size(line + length + 1, &found->rss);
    return found->is_inside && mr_field_has_key(line, length, "Referenced") &&
           mr_field_parse_size(line + length + 1, &found->referenced);
}

/* Memory that the process faults in meanwhile is referenced, and so does not move this figure. */
static int read_unreferenced(const struct mr_process *process, uint64_t address, int64_t *bytes)
{
    struct mapping_references found = {.address = address};
    const int result = mr_process_each_line(process, "smaps", parse_reference_line, &found);

    /* The caller subtracts two of these. */
    if (MR_MAX(found.rss, found.referenced) > INT64_MAX / 4)
        return -EBADMSG;
    *bytes = (int64_t)found.rss - (int64_t)found.referenced;
    return MR_MIN(result, 0);
}

static int advise(const struct mr_swept_space *space, int advice, struct mr_span span)
{
    const int result = mr_pagemap_check_space(&space->pagemap)
                           ?: mr_advise(space->process->pidfd, advice, &span, 1);

    return MR_MIN(result, 0);
}

static void strike(struct mr_history *history, struct mr_span span, unsigned times)
{
    for (uint64_t page = span.start; page < span.end; page += history->page_size)
        for (unsigned i = 0; i < times; i++)
            mr_history_strike(history, page);
}

/* Begins the trial of whole huge pages. */
static int mark(struct mr_sweep *sweep, enum mr_category category, struct mr_span span)
{
    const int result = advise(sweep->space, MADV_COLD, span);

    if (result == 0)
        mr_history_set_span(
            &sweep->space->history, span,
            (struct mr_history_page){.state = MR_PAGE_STATE_MARKED, .category = category});
    sweep->is_waiting |= result == 0 && !sweep->options->gentle;
    return result;
}

static bool has_ended_trial(struct mr_swept_space *space, uint64_t address)
{
    return mr_history_get(&space->history, address).state == MR_PAGE_STATE_MARKED &&
           mr_history_rounds_since_taken(&space->history, address) >= space->trial_rounds;
}

/*
 * Returns how much of the span was used since it was marked, or a negative errno. Where the mapping
 * has less than `needed` unreferenced, that is all of it.
 */
static int64_t find_used(const struct mr_swept_space *space, struct mr_span span, int64_t needed)
{
    const int64_t huge_size = (int64_t)mr_pagemap_huge_size(&space->pagemap);

    for (int look = 0; look < LOOKS; look++) {
        int64_t before = 0, after = 0;

        pause_for(look ? LOOK_PAUSE : 0);

        int result = read_unreferenced(space->process, span.start, &before);

        if (result == 0 && before < needed)
            return (int64_t)(span.end - span.start);
        result = result ?: advise(space, MADV_COLD, span);
        result = result ?: read_unreferenced(space->process, span.start, &after);
        if (result < 0)
            return result;
        if (after - before > huge_size / 2)
            return (after - before + huge_size / 2) / huge_size * huge_size;
    }
    return 0;
}

/* Tests `page`, and as many of the huge pages after it as make a group. */
static int judge(struct mr_huge_test *test, struct mr_sweep *sweep, const struct mr_pick *page,
                 uint64_t end)
{
    struct mr_swept_space *space = sweep->space;
    struct mr_span *span = &test->judged;
    const uint64_t size = page->span.end - page->span.start;
    const unsigned most = MR_MIN(1 + test->streak / STREAK_FOR_ONE_MORE, GROUP_MAX);
    const bool can_mend = advise(space, ADVICE_COLLAPSE, (struct mr_span){0}) != -EINVAL;
    const bool is_late =
        mr_history_rounds_since_taken(&space->history, span->start) > space->trial_rounds;
    unsigned count = 1;

    for (; count < most && span->end + size <= end && has_ended_trial(space, span->end) &&
           mr_pagemap_is_huge(&space->pagemap, page->mapping, span->end);
         count++)
        span->end += size;

    /* Where a mistake could not be mended, all the huge pages of the mapping must be cold. */
    const uint64_t needed = can_mend ? size : MR_MAX(size, page->mapping->huge_pages);
    const int64_t used = find_used(space, *span, (int64_t)MR_MIN(needed, page->mapping->rss));
    const bool was_cold = test->is_cold;

    test->is_cold = used == 0;
    if (used < 0)
        return (int)used;
    /* Over a longer trial than was meant, even a page that is seldom read has been used. */
    if (used > 0 && (is_late || (uint64_t)used < count * size)) {
        test->streak = 0;
        return mark(sweep, page->category, *span);
    }
    test->streak = count + (test->is_cold == was_cold ? test->streak : 0);
    if (!test->is_cold)
        strike(&space->history, *span, 1);
    return 0;
}

int mr_huge_test(struct mr_huge_test *test, struct mr_sweep *sweep, const struct mr_pick *page,
                 uint64_t end, struct mr_round *round)
{
    struct mr_swept_space *space = sweep->space;
    const uint64_t address = page->span.start;
    const bool gentle = sweep->options->gentle;
    int result = 0;

    if (address < test->judged.end)
        return test->is_cold;
    if (!gentle && has_ended_trial(space, address)) {
        test->judged = page->span;
        result = judge(test, sweep, page, end);
    } else if (!gentle && mr_history_get(&space->history, address).state == MR_PAGE_STATE_MARKED) {
        sweep->is_waiting = true;
    } else if (mr_history_is_due(&space->history, address)) {
        result = mark(sweep, page->category, page->span);
        if (result == 0 && gentle)
            round->paged_out[page->category] += page->span.end - address;
    }

    /* The kernel refuses a range that has just been unmapped or locked. */
    return result == -ESRCH ? result : address < test->judged.end && test->is_cold;
}

int mr_huge_note_taken(struct mr_huge_test *test, const struct mr_pick *page)
{
    if (MR_APPEND(&test->taken, *page) < 0)
        return -ENOMEM;
    test->last_taken_at = mr_clock_now();
    if (test->taken.count == 1)
        test->first_taken_at = test->last_taken_at;
    return 0;
}

/*
 * Returns 1 if the page is whole again, 0 if not, or -ESRCH. It gets the longest rest, since the
 * next test would make the same mistake.
 */
static int collapse(struct mr_swept_space *space, const struct mr_pick *page,
                    struct mr_round *round)
{
    uint64_t *in_use = &space->skipped[MR_SKIP_IN_USE];
    int result = advise(space, ADVICE_COLLAPSE, page->span);

    for (int tries = 1; result == -EAGAIN && tries < COLLAPSE_TRIES; tries++) {
        pause_for(MR_MILLISECOND << tries);
        result = advise(space, ADVICE_COLLAPSE, page->span);
    }
    if (result < 0)
        return result == -ESRCH ? result : 0;
    for (uint64_t at = page->span.start; at < page->span.end; at += space->history.page_size) {
        const enum mr_page_state state = mr_history_get(&space->history, at).state;

        if (state == MR_PAGE_STATE_OUT || state == MR_PAGE_STATE_CACHED)
            round->refaulted[page->category] += space->history.page_size;
        else /* the slice found it resident, and counted it so */
            *in_use -= MR_MIN(*in_use, space->history.page_size);
        space->skipped[MR_SKIP_HUGE_PAGE] += space->history.page_size;
    }
    strike(&space->history, page->span, MR_HISTORY_STRIKES_MAX);
    return 1;
}

/* Collapses the page if more than `bytes` of it are resident. */
static int collapse_if_back(struct mr_swept_space *space, const struct mr_pick *page,
                            uint64_t bytes, struct mr_round *round)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    const int result = mr_pagemap_find(&space->pagemap, page->span, MR_PAGE_PRESENT, false, &runs);
    uint64_t back = 0;

    MR_FOR_EACH(run, &runs)
        back += run->end - run->start;
    return result == 0 && back > bytes ? collapse(space, page, round) : result;
}

int mr_huge_mend(struct mr_huge_test *test, struct mr_swept_space *space, struct mr_round *round,
                 bool now)
{
    if (test->taken.count == 0 || (!now && mr_clock_now() - test->first_taken_at < GATHER_TIME))
        return 0;
    pause_for(test->last_taken_at + RETURN_TIME - mr_clock_now());
    MR_FOR_EACH(page, &test->taken) {
        const int result = collapse_if_back(space, page, 0, round);

        if (result < 0)
            return result;
        if (result == 1)
            continue;
        if (MR_APPEND(&space->split_pages,
                      (struct mr_pick){.span = page->span, .category = page->category}) < 0)
            return -ENOMEM;
    }
    test->taken.count = 0;
    return 0;
}

int mr_huge_mend_late(struct mr_swept_space *space, struct mr_round *round)
{
    const uint64_t half = mr_pagemap_huge_size(&space->pagemap) / 2;
    int mended = 0;

    while (space->split_pages.count > 0) {
        const struct mr_pick *page = &space->split_pages.items[--space->split_pages.count];
        const int result = collapse_if_back(space, page, half, round);

        if (result < 0)
            return result;
        mended |= result;
    }
    return mended;
}
