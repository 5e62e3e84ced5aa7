#include "leaks/stacks.h"

#include "base/clock.h"

#define STACK_BYTES (24 * 1024)
#define LINK_IN_BLOCK 8 /* free writes this word of a block, and malloc uses it to take it back */
#define CHECK_PERIOD MR_MILLISECOND
#define CHECKS_AT_ONCE 8
#define KEPT_FOR_AN_ANSWER 8
#define CANDIDATES_MAX 32 /* stacks that may turn out to have the same names */

#define WINDOWS_OF_A_PROVEN 8 /* for each one of a caller that has had no suspected block */
#define WASTEFUL_PERIOD 4     /* one window in so many is for the wasteful callers */

void mr_stacks_check_some(void *context)
{
    struct mr_stacks *stacks = context;
    const int64_t now = mr_clock_now();

    if (now < stacks->checked_at + CHECK_PERIOD)
        return;
    stacks->checked_at = now;
    mr_live_target_refresh(stacks->target);
    mr_samples_check_some(&stacks->samples, stacks->types, CHECKS_AT_ONCE);
}

int mr_stacks_start(struct mr_stacks *stacks, struct mr_types *types,
                    const struct mr_live_classifier *classifier, int64_t start, int64_t duration)
{
    struct mr_code *code = types->code;
    const int result =
        mr_windows_start(&stacks->windows, code->process, start, duration, STACK_BYTES);

    stacks->windows.while_waiting = mr_stacks_check_some;
    stacks->windows.context = stacks;
    stacks->types = types;
    stacks->target = classifier->target;
    stacks->unwinder.code = code;
    if (result < 0)
        return result;
    return mr_callers_start(&stacks->callers, code, mr_classify_glibc(classifier->state))
               ? 0
               : -ENOEXEC;
}

void mr_stacks_free(struct mr_stacks *stacks)
{
    mr_windows_free(&stacks->windows);
    mr_samples_free(&stacks->samples);
}

int mr_stacks_update(struct mr_stacks *stacks, const struct mr_suspects *suspects)
{
    mr_samples_check(&stacks->samples, stacks->types, true);
    stacks->has_answers = true;
    for (size_t i = 0; i < suspects->count; i++) {
        struct mr_ranked_stack best;
        const int count =
            mr_samples_rank(&stacks->samples, &suspects->items[i], mr_clock_now(), &best, 1);

        if (count < 0)
            return count;
        mr_callers_suspect(&stacks->callers, &suspects->items[i]);
        stacks->has_answers &=
            count > 0 && best.site.is_certain && best.site.kept >= KEPT_FOR_AN_ANSWER;
    }
    return 0;
}

int64_t mr_stacks_ready_at(const struct mr_stacks *stacks)
{
    return stacks->callers.size_count > 0 && stacks->samples.count < MR_SAMPLES_MAX
               ? mr_windows_ready_at(&stacks->windows)
               : INT64_MAX;
}

/* Returns false if the stack may lack frames of Python or Go, as the thread has run on. */
static bool walk_stack(struct mr_stacks *stacks, const struct mr_hit *hit, uint64_t *frames,
                       size_t *depth)
{
    const bool needs_live = mr_runtimes_have_frames_off_stack(&stacks->types->code->runtimes);

    if (needs_live && mr_windows_is_waiting(&stacks->windows)) {
        *depth = mr_unwinder_walk(&stacks->unwinder, hit, true, frames);
        if (mr_windows_is_waiting(&stacks->windows))
            return true;
    }
    *depth = mr_unwinder_walk(&stacks->unwinder, hit, false, frames);
    return !needs_live;
}

static void sample_block(void *context, const struct mr_hit *hit)
{
    struct mr_stacks *stacks = context;
    struct mr_code *code = stacks->types->code;
    struct mr_caller *caller = mr_callers_find(&stacks->callers, hit->pc);
    struct mr_allocation allocation = {hit->result, hit->time, stacks->sampling_windows};
    uint64_t frames[MR_WRAPPERS_MAX + MR_TRACK_MAX_FRAMES];
    struct mr_block block;
    size_t depth;

    if (!caller)
        return;
    if (caller->result_slot >= 0)
        mr_hit_read_word((void *)hit, hit->sp + (uint64_t)caller->result_slot, &allocation.address);
    caller->hits++;
    mr_live_target_refresh(stacks->target);
    if (!mr_samples_note_reuse(&stacks->samples, allocation) ||
        mr_glibc_read_block(code->ctx, allocation.address, &block) <= 0 ||
        !mr_callers_find_sizes(&stacks->callers, block.size, block.size))
        return;
    caller->suspected_hits++;
    for (size_t i = 0; i < caller->wrapper_count; i++)
        frames[i] = mr_code_frame(code, caller->wrappers[i]);

    const bool is_whole = walk_stack(stacks, hit, frames + caller->wrapper_count, &depth);

    depth = MR_MIN(caller->wrapper_count + depth, MR_TRACK_MAX_FRAMES);
    if (mr_samples_add(&stacks->samples, allocation, block.size, frames, depth, caller, is_whole) <
        0)
        stacks->failure = -ENOMEM;
}

static unsigned place_in_line(const struct mr_caller *caller)
{
    return caller->windows * (caller->suspected_hits > 0 ? 1 : WINDOWS_OF_A_PROVEN);
}

/*
 * Takes those that have had the fewest windows. A wasteful caller would use up the window of the
 * others, so those have windows of their own; and none, unless they did ask for a suspected size.
 */
static void choose_callers(struct mr_callers *callers, bool wasteful,
                           struct mr_breakpoint_request *request)
{
    bool is_taken[MR_CALLERS_MAX] = {0};

    while (request->count < MR_BREAKPOINTS_MAX) {
        const struct mr_caller *best = NULL;

        for (size_t i = 0; i < callers->count; i++) {
            const struct mr_caller *caller = &callers->items[i];

            if (!is_taken[i] && mr_caller_is_wasteful(caller) == wasteful &&
                (!wasteful || caller->is_confirmed || caller->suspected_hits > 0) &&
                (!best || place_in_line(caller) < place_in_line(best)))
                best = caller;
        }
        if (!best)
            return;
        is_taken[best - callers->items] = true;
        request->addresses[request->count++] = best->address;
    }
}

/* Returns 1 if there was a window, 0 if no caller is worth one, or a negative errno. */
static int sample_blocks(struct mr_stacks *stacks, int64_t deadline)
{
    struct mr_window window = {
        .request.stack_bytes = STACK_BYTES,
        .is_in_hot_code = true,
        .preempts = mr_runtimes_have_frames_off_stack(&stacks->types->code->runtimes),
        .visit = sample_block,
        .context = stacks,
    };
    const bool wasteful = ++stacks->sampling_windows % WASTEFUL_PERIOD == 0 && !stacks->has_answers;

    choose_callers(&stacks->callers, wasteful, &window.request);
    if (window.request.count == 0)
        choose_callers(&stacks->callers, !wasteful, &window.request);
    if (window.request.count == 0)
        return 0;
    mr_unwinder_forget(&stacks->unwinder);

    const int result = mr_windows_run(&stacks->windows, &window, deadline);

    for (size_t i = 0; i < window.request.count; i++) {
        struct mr_caller *caller = mr_callers_find(&stacks->callers, window.request.addresses[i]);

        caller->windows++;
        caller->open_time += window.open_time;
    }
    mr_live_target_refresh(stacks->target);
    mr_samples_check(&stacks->samples, stacks->types, false);
    return stacks->failure ?: result ?: 1;
}

static void visit_block(void *context, const struct mr_hit *hit)
{
    struct mr_stacks *stacks = context;

    if (mr_callers_visit_access(&stacks->callers, hit))
        mr_samples_note_free(&stacks->samples, hit->address - LINK_IN_BLOCK);
}

/*
 * Watches a few blocks that have just been sampled. That shows for sure if one is freed, and finds
 * the caller that gets it next, which may always be served from malloc's cache.
 */
static int watch_blocks(struct mr_stacks *stacks, int64_t deadline)
{
    struct mr_window window = {.request = {.are_data = true, .stack_bytes = MR_CALLERS_STACK_BYTES},
                               .visit = visit_block,
                               .context = stacks};

    for (size_t i = 0; i < MR_BREAKPOINTS_MAX; i++) {
        const uint64_t block = mr_samples_pick(&stacks->samples);

        mr_breakpoint_request_add(&window.request, block ? block + LINK_IN_BLOCK : 0);
    }
    return window.request.count > 0 && mr_clock_now() < deadline
               ? mr_windows_run(&stacks->windows, &window, deadline)
               : 0;
}

/*
 * Until each suspect has its stack, the search gets half of the cost, and from then on a quarter. A
 * watch must follow its samples at once, so the next window waits until both are paid for.
 */
int mr_stacks_run_window(struct mr_stacks *stacks, int64_t deadline)
{
    const int64_t before = stacks->windows.cost;
    const bool is_due = stacks->owed_to_sampling >= 0;
    const bool watches = stacks->sampling_windows % 2 == 1;
    const int64_t half_way = (mr_clock_now() + deadline) / 2;
    const int sampled = is_due ? sample_blocks(stacks, watches ? half_way : deadline) : 0;
    int result = sampled
                     ?: mr_callers_search(&stacks->callers, &stacks->windows, !stacks->has_answers,
                                          deadline);

    if (sampled > 0 && watches)
        result = watch_blocks(stacks, deadline);

    const int64_t cost = stacks->windows.cost - before;

    if (sampled)
        stacks->owed_to_sampling -= cost;
    else if (!is_due)
        stacks->owed_to_sampling += (stacks->has_answers ? 3 : 1) * cost + 1;
    return MR_MIN(result, 0);
}

/*
 * Stacks with the same names are one site, as when a method was first interpreted and then
 * compiled.
 */
static int add_site(struct mr_suspect *suspect, struct mr_leak_site site, const char *answer,
                    struct mr_origins **origins)
{
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    struct mr_origin origin = {.id = (uint32_t)mr_origins_count(*origins)};

    mr_naming_unpack(answer, &origin, frames);
    site.origin = mr_origins_keep(origins, &origin);
    if (!site.origin)
        return -ENOMEM;
    for (struct mr_leak_site *known = suspect->sites; known < suspect->sites + suspect->site_count;
         known++) {
        if (mr_origin_compare(known->origin, site.origin) == 0) {
            known->sampled += site.sampled;
            known->kept += site.kept;
            return 0;
        }
    }
    if (suspect->site_count < MR_LEAK_SITES_MAX)
        suspect->sites[suspect->site_count++] = site;
    return 0;
}

int mr_stacks_explain(struct mr_stacks *stacks, struct mr_suspect *suspect,
                      struct mr_origins **origins)
{
    struct mr_naming *naming = &stacks->types->code->naming;
    struct mr_ranked_stack ranked[CANDIDATES_MAX];
    const int count =
        mr_samples_rank(&stacks->samples, suspect, mr_clock_now(), ranked, CANDIDATES_MAX);

    naming->requests.count = 0;
    if (count < 0 || !MR_EXTEND(&naming->requests, (size_t)count))
        return -ENOMEM;
    for (int i = 0; i < count; i++) {
        naming->requests.items[i].depth = ranked[i].frames->length / sizeof(uint64_t);
        memcpy(naming->requests.items[i].frames, ranked[i].frames->bytes, ranked[i].frames->length);
    }

    int result = mr_code_run_naming(stacks->types->code);

    for (int i = 0; i < count && result == 0; i++)
        result = add_site(suspect, ranked[i].site,
                          naming->answers.data + naming->requests.items[i].offset, origins);
    return result;
}
