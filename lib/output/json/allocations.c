#include "output/allocations.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"

static void add_frame(cJSON *object, const struct mr_frame *frame)
{
    mr_json_string(object, "function", frame->function);
    mr_json_string(object, "library", frame->library);
    mr_json_string(object, "file", frame->file[0] ? frame->file : NULL);
    mr_json_bytes(object, "line", frame->line > 0 ? frame->line : MR_ABSENT);
}

void mr_output_origin_json(cJSON *object, const struct mr_kept_origin *origin)
{
    if (origin->depth == 0) {
        mr_json_string(object, "name", origin->library);
        return;
    }
    add_frame(object, &origin->stack[origin->blamed]->frame);

    cJSON *stack = mr_json_array(object, "stack");
    for (size_t i = 0; i < origin->depth; i++)
        add_frame(mr_json_object(stack, NULL), &origin->stack[i]->frame);
}

static void add_held(cJSON *object, const uint64_t held[MR_HOLDING_COUNT], uint64_t left)
{
    for (int i = 0; i < MR_HOLDING_COUNT; i++)
        mr_json_bytes(object, mr_holding_keys[i], held[i]);
    mr_json_bytes(object, "left_at_exit_bytes", left);
}

static cJSON *add_account(cJSON *list, const struct mr_report *report,
                          const struct mr_account_report *account)
{
    cJSON *object = mr_json_object(list, NULL);

    mr_output_origin_json(object, account->origin);
    add_held(object, account->held, account->left);
    mr_json_bytes(object, "peak_bytes", account->peak);
    mr_json_number(object, "growth_bytes_per_second", account->growth);

    cJSON *series = mr_json_array(object, "series_bytes");
    for (size_t i = 0; i < report->allocations.step_count; i++)
        mr_json_bytes(series, NULL, account->series[i]);

    cJSON *phases = mr_json_array(object, "phase_end_bytes");
    for (size_t i = 0; i < report->phases.count; i++)
        mr_json_bytes(phases, NULL, mr_account_held(account, i)[MR_HELD_LIVE]);
    return object;
}

static void add_accounts(cJSON *list, const struct mr_report *report,
                         const struct mr_account_reports *accounts, size_t most)
{
    for (size_t i = 0; i < MR_MIN(accounts->count, most); i++)
        add_account(list, report, &accounts->items[i]);
}

static void add_suspects(cJSON *list, const struct mr_report *report)
{
    MR_FOR_EACH(suspect, &report->allocations.suspects) {
        cJSON *object = add_account(list, report, suspect);

        if (suspect->origin->depth == 0)
            mr_json_string(object, "library", suspect->origin->library);
        mr_json_bytes(object, "freed_at_exit_bytes", suspect->freed_at_exit);
        mr_json_string(object, "trend", mr_trend_names[suspect->suspicion.trend]);
        mr_json_number(object, "leak_bytes_per_second", suspect->suspicion.rate);
        mr_json_number(object, "since_seconds", mr_clock_seconds(suspect->suspicion.since));
    }
}

void mr_output_allocations_json(cJSON *parent, const struct mr_report *report)
{
    const struct mr_allocation_report *allocations = &report->allocations;

    if (allocations->mode == MR_TRACK_OFF)
        return;

    cJSON *object = mr_json_object(parent, "allocations");

    mr_json_string(object, "mode", mr_track_mode_names[allocations->mode]);
    mr_json_bytes(object, "sample_bytes",
                  allocations->mode == MR_TRACK_DETAIL ? allocations->sample_bytes : MR_ABSENT);
    mr_json_bytes(object, "tracker_bytes", allocations->tracker_bytes);
    mr_json_bytes(object, "unseen_bytes", allocations->unseen);
    mr_json_bytes(object, "overflow", allocations->overflow);
    add_held(object, allocations->held, allocations->left);

    cJSON *times = mr_json_array(object, "series_seconds");
    for (size_t i = 0; i < allocations->step_count; i++)
        mr_json_number(times, NULL, mr_clock_seconds(allocations->times[i]));

    add_suspects(mr_json_array(object, "suspected_leaks"), report);
    add_accounts(mr_json_array(object, "libraries"), report, &allocations->libraries,
                 MR_JSON_LIBRARIES_MAX);
    add_accounts(mr_json_array(object, "sites"), report, &allocations->sites, MR_JSON_SITES_MAX);
    mr_json_integer(object, "sites_seen", (int64_t)allocations->sites_seen);
}
