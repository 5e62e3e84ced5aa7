#include "disclaim/once.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "base/containers.h"
#include "base/units.h"
#include "disclaim/plan.h"
#include "model/metric.h"
#include "proc/maps/smaps.h"
#include "proc/pages/swap_speed.h"

/* A selector that matches nothing is probably a mistake, which other selectors would hide. */
static void warn_of_misses(struct mr_warnings *warnings, const struct mr_selection *selection,
                           const struct mr_layout *layout)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer misses = {0};

    MR_FOR_EACH(selector, selection) {
        /* The layout's own warning covers a category that was not measured. */
        if (mr_select_matches(selector, layout) ||
            (selector->kind == MR_SELECT_CATEGORY && layout->unrecognised[selector->category]))
            continue;
        mr_buffer_puts(&misses, misses.length ? ", or " : "");
        if (selector->kind == MR_SELECT_CATEGORY)
            mr_buffer_printf(&misses, "under %s", mr_categories[selector->category].name);
        else if (selector->kind == MR_SELECT_PATH)
            mr_buffer_printf(&misses, "from '%s'", selector->glob);
        else
            mr_buffer_printf(&misses, "in %" PRIx64 "-%" PRIx64, selector->range.start,
                             selector->range.end);
    }
    if (misses.length)
        mr_warnings_add(warnings, "no_match",
                        "The process has nothing mapped %.360s. 'memrecorder snapshot --ranges' "
                        "lists what it has.",
                        mr_buffer_text(&misses));
}

/* Splitting a file's large folio unmaps all of it, also the pages that were not selected. */
static void warn_of_excess(struct mr_disclaim_result *result)
{
    const uint64_t expected =
        mr_bytes_less(result->before.metrics[MR_RSS], result->total.paged_out);
    const uint64_t excess = mr_bytes_less(expected, result->after.metrics[MR_RSS]);

    if (excess > result->total.paged_out / 10)
        mr_warnings_add(&result->warnings, "beyond_selection",
                        "RSS fell by another %s. The kernel unmaps the whole of a file's large "
                        "folio that is selected in part; or the process gave memory up meanwhile.",
                        mr_units_size(excess).text);
}

static void warn_of_obstacles(struct mr_disclaim_result *result, const struct mr_plan *plan)
{
    const struct mr_swap *swap = &plan->conditions.swap;
    struct mr_warnings *warnings = &result->warnings;

    mr_obstacle_warn(warnings, mr_obstacle_to_advice(plan->conditions.access));
    mr_obstacle_warn(warnings, mr_obstacle_to_swapping(swap, plan->swap_wanted));
    if (result->skipped[MR_SKIP_NO_SWAP]) /* swap may have run out during the page-out */
        mr_obstacle_warn(warnings, mr_obstacle_to_swapping(swap, MR_ABSENT));
    if (result->skipped[MR_SKIP_NOT_OWNER])
        mr_obstacle_warn(warnings, &mr_obstacle_of_foreign_files);
    if (result->total.paged_out)
        warn_of_excess(result);
}

static void add_effect(struct mr_disclaim_result *result, const struct mr_plan *plan,
                       const struct mr_effect *effect)
{
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const uint64_t selected = result->categories[i].selected + plan->selected[i];

        result->categories[i] =
            (struct mr_disclaimed){selected, plan->expected[i], effect->paged_out[i]};
        result->total.selected += selected;
        result->total.planned += plan->expected[i];
        result->total.paged_out += effect->paged_out[i];
    }
    result->in_page_cache = effect->in_page_cache;
    result->in_swap_cache = effect->in_swap_cache;
    for (int i = 0; i < MR_SKIP_COUNT; i++)
        result->skipped[i] += effect->skipped[i];
    if (result->dry_run)
        result->skipped[MR_SKIP_NO_SWAP] += plan->maybe_lazy_free;
}

/* These come from smaps, as the snapshot's did, so that before and after are measured alike. */
static int read_totals(struct mr_totals *totals, const struct mr_process *process)
{
    MR_CLEANUP(mr_space_free) struct mr_space space = {0};
    int status = mr_smaps_read(process, &space);

    if (status >= 0)
        mr_totals_of_space(totals, &space);
    return status;
}

/*
 * Removes the pages that were used from the picks, and counts them with a plan that is never
 * applied. A page that could not leave even if it were idle and swap were free keeps that reason.
 */
static int skip_used_pages(struct mr_disclaim_result *result, struct mr_picks *picks,
                           const struct mr_conditions *conditions,
                           const struct mr_disclaim_request *request)
{
    MR_CLEANUP(mr_plan_free) struct mr_plan plan = {0};
    struct mr_picks used = {0};
    int status = mr_idle_filter_narrow(request->idle_filter, picks, &used);

    if (status >= 0)
        status = mr_plan_make(&plan, &used, conditions, request->process, request->pagemap);
    free(used.items);

    result->skipped[MR_SKIP_NOT_IDLE] = plan.maybe_lazy_free;
    for (int i = 0; i < MR_SKIP_COUNT; i++)
        result->skipped[i == MR_SKIP_NO_SWAP ? MR_SKIP_NOT_IDLE : i] += plan.skipped[i];
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        result->skipped[MR_SKIP_NOT_IDLE] += plan.expected[i];
        result->categories[i].selected = plan.selected[i];
    }
    return status;
}

/* Counts the owner's bytes on the pages that left or, in a dry run, would leave. */
static int measure_reach(struct mr_disclaim_result *result, const struct mr_plan *plan,
                         const struct mr_pagemap *pagemap)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans stayed = {0};
    const struct mr_owned_pages *owned_pages = &result->owner_memory->owned_pages;
    const uint64_t owned = mr_owner_memory_bytes(result->owner_memory);
    uint64_t reached = 0;

    MR_FOR_EACH(step, &plan->steps) {
        const uint64_t bytes = mr_owned_pages_within(owned_pages, step->span);

        reached += bytes;
        if (bytes == 0 || result->dry_run)
            continue;
        int status = mr_pagemap_find(pagemap, step->span, MR_PAGE_PRESENT, false, &stayed);
        if (status < 0)
            return status;
        MR_FOR_EACH(run, &stayed)
            reached -= mr_owned_pages_within(owned_pages, *run);
    }
    result->reach = (struct mr_owner_reach){owned, MR_MIN(reached, owned)};
    return 0;
}

/* If we cannot swap ourselves, a disk is taken to keep pages in the swap cache, as they all do. */
static bool pages_linger(const struct mr_swap *swap)
{
    struct mr_swap_speed speed;

    return mr_swap_speed_measure(&speed) < 0 ? !swap->compressed : speed.lingers;
}

/* Applies the plan, empties the swap cache, and measures what zram or zswap took. */
static int apply_and_drain(struct mr_disclaim_result *result, struct mr_plan *plan,
                           const struct mr_disclaim_request *request)
{
    struct mr_swap swap = plan->conditions.swap;
    const bool swaps = plan->swap_wanted > 0 && mr_swap_room(&swap) > 0;
    const bool lingers = swaps && pages_linger(&swap);
    const uint64_t before = swaps && swap.compressed ? mr_swap_compressed_ram() : 0;
    const struct mr_obstacle *obstacle = NULL;
    int status = mr_plan_apply(plan, request->process, request->pagemap);

    mr_swap_read(&swap, request->process->dir_fd);
    if (status >= 0 && lingers && swap.crowded)
        obstacle = &mr_obstacle_of_crowded_swap;
    else if (status >= 0 && lingers)
        status = mr_plan_drain(plan, request->process, request->pagemap);
    if (status == -EACCES || status == -EPERM) {
        obstacle = &mr_obstacle_of_unreadable_memory;
        status = 0;
    }
    if (obstacle)
        mr_warnings_add(&result->warnings, MR_WARNING_SWAP_CACHE, "%s %s", obstacle->cause,
                        obstacle->remedy);

    const uint64_t after = swaps && swap.compressed ? mr_swap_compressed_ram() : 0;

    result->in_zram =
        before == MR_ABSENT || after == MR_ABSENT ? MR_ABSENT : mr_bytes_less(after, before);
    return status;
}

static int page_out(struct mr_disclaim_result *result, const struct mr_disclaim_request *request)
{
    const struct mr_process *process = request->process;
    const struct mr_pagemap *pagemap = request->pagemap;
    MR_CLEANUP(mr_plan_free) struct mr_plan plan = {0};
    struct mr_picks picks = {0};
    struct mr_conditions conditions;
    struct mr_effect effect = {0};
    int status;

    mr_conditions_read(&conditions, process);
    status =
        mr_select_pages(&picks, request->selection, &request->snapshot->layout, pagemap->page_size);
    if (status >= 0 && request->idle_filter)
        status = skip_used_pages(result, &picks, &conditions, request);
    if (status >= 0)
        status = mr_plan_make(&plan, &picks, &conditions, process, pagemap);
    free(picks.items);

    const bool applies = !request->dry_run && plan.steps.count > 0;

    memcpy(effect.skipped, plan.skipped, sizeof(effect.skipped));
    if (status >= 0 && applies)
        status = apply_and_drain(result, &plan, request);
    if (status >= 0 && applies)
        status = mr_plan_measure(&effect, &plan, process, pagemap);
    if (status >= 0 && result->owner_memory)
        status = measure_reach(result, &plan, pagemap);
    if (status >= 0 && applies)
        status = read_totals(&result->after, process);
    if (status < 0)
        return status;

    add_effect(result, &plan, &effect);
    warn_of_obstacles(result, &plan);
    warn_of_misses(&result->warnings, request->selection, &request->snapshot->layout);
    mr_warnings_merge(&result->warnings, &request->snapshot->layout.warnings);
    return 0;
}

uint64_t mr_disclaim_still_in_ram(const struct mr_disclaim_result *result)
{
    const uint64_t in_ram =
        mr_bytes_add(mr_bytes_add(result->in_page_cache, result->in_swap_cache), result->in_zram);

    /* zram takes a little more than a page for one that does not compress. */
    return in_ram == MR_ABSENT ? MR_ABSENT : MR_MIN(in_ram, result->total.paged_out);
}

int mr_disclaim_once(struct mr_disclaim_result *result, const struct mr_disclaim_request *request,
                     struct mr_error *error)
{
    const struct mr_snapshot *snapshot = request->snapshot;
    const pid_t pid = request->process->pid;
    int status;

    mr_warnings_free(&result->warnings);
    *result = (struct mr_disclaim_result){
        .dry_run = request->dry_run,
        .target = &snapshot->target,
        .idle_filter = request->idle_filter,
        .owner_memory = request->owner_memory,
        .before = snapshot->totals,
        .after = snapshot->totals,
    };
    if (!request->pagemap || snapshot->space.count == 0) {
        result->total.selected = result->skipped[MR_SKIP_NOT_PERMITTED] = MR_ABSENT;
        mr_obstacle_warn(&result->warnings, mr_obstacle_to_advice(MR_ADVISE_NO_PTRACE));
        return 0;
    }

    status = page_out(result, request);
    if (status == -ESRCH || status == -EAGAIN)
        return mr_error_set(error, -ESRCH, "process %d %s before the work was done", pid,
                            mr_process_is_gone(request->process) ? "exited"
                                                                 : "called exec or began to exit");
    return status < 0 ? mr_error_set_errno(error, status, "cannot page out process %d", pid) : 0;
}
