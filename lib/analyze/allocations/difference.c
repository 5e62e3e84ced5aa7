#include "analyze/allocations/difference.h"

#include <errno.h>
#include <math.h>

#include "base/containers.h"

double mr_account_change(const struct mr_account_change *change, enum mr_holding holding)
{
    return change->held[MR_NEW][holding] - change->held[MR_BASE][holding];
}

static int add_side(struct mr_account_changes *changes, enum mr_side side,
                    const struct mr_account_reports *accounts, size_t phase)
{
    MR_FOR_EACH(account, accounts) {
        const uint64_t *held = mr_account_held(account, phase);
        struct mr_account_change *change = MR_PUSH(changes);
        if (!change)
            return -ENOMEM;

        *change = (struct mr_account_change){.origin = account->origin};
        change->present[side] = true;
        for (int i = 0; i < MR_HOLDING_COUNT; i++)
            change->held[side][i] = (double)held[i];
    }
    return 0;
}

/* Adds `from` to `into`, and leaves `from` empty. */
static void move_change(struct mr_account_change *into, struct mr_account_change *from)
{
    if (from->present[MR_NEW])
        into->origin = from->origin;
    for (int side = 0; side < MR_SIDE_COUNT; side++) {
        into->present[side] |= from->present[side];
        for (int i = 0; i < MR_HOLDING_COUNT; i++)
            into->held[side][i] += from->held[side][i];
    }
    *from = (struct mr_account_change){.origin = from->origin};
}

static int by_origin(const void *one, const void *other)
{
    const struct mr_account_change *a = one, *b = other;

    return mr_origin_compare(a->origin, b->origin);
}

static int by_change(const void *one, const void *other)
{
    static const enum mr_holding keys[] = {MR_HELD_LIVE, MR_HELD_MAPPED, MR_HELD_ALLOCATED};

    for (size_t i = 0; i < MR_COUNT_OF(keys); i++) {
        const double a = fabs(mr_account_change(one, keys[i]));
        const double b = fabs(mr_account_change(other, keys[i]));

        if (a != b)
            return a < b ? 1 : -1;
    }
    return by_origin(one, other);
}

static size_t next_unmatched(const struct mr_account_change *items, size_t at, size_t end,
                             enum mr_side side)
{
    while (at < end && (!items[at].present[side] || items[at].present[MR_NEW - side]))
        at++;
    return at;
}

/*
 * An edit of the source changes line numbers, so unmatched sites of the same functions are paired
 * in order.
 */
static void pair_moved(struct mr_account_change *items, size_t start, size_t end)
{
    size_t base = next_unmatched(items, start, end, MR_BASE);
    size_t new = next_unmatched(items, start, end, MR_NEW);

    while (base < end && new < end) {
        move_change(&items[base], &items[new]);
        base = next_unmatched(items, base, end, MR_BASE);
        new = next_unmatched(items, new, end, MR_NEW);
    }
}

static void match_origins(struct mr_account_changes *changes)
{
    MR_SORT(changes, by_origin);

    struct mr_account_change *items = changes->items;
    for (size_t i = 1, equal = 0, alike = 0; i <= changes->count; i++) {
        if (i == changes->count ||
            mr_origin_compare_names(items[alike].origin, items[i].origin) != 0) {
            pair_moved(items, alike, i);
            alike = equal = i;
        } else if (by_origin(&items[equal], &items[i]) == 0) {
            move_change(&items[equal], &items[i]);
        } else {
            equal = i;
        }
    }
}

static void keep_changed(struct mr_account_changes *changes)
{
    size_t count = 0;

    MR_FOR_EACH(change, changes) {
        bool changed = false;

        for (enum mr_holding i = 0; i < MR_HOLDING_COUNT; i++)
            changed |= mr_account_change(change, i) != 0;
        if (changed)
            changes->items[count++] = *change;
    }
    changes->count = count;
    MR_SORT(changes, by_change);
}

int mr_difference_of_moments(struct mr_difference *difference, struct mr_moment base,
                             struct mr_moment new)
{
    mr_difference_free(difference);
    *difference = (struct mr_difference){
        .moments = {base, new},
        .has_sites = base.report->allocations.mode == MR_TRACK_DETAIL &&
                     new.report->allocations.mode == MR_TRACK_DETAIL,
    };
    for (enum mr_side side = 0; side < MR_SIDE_COUNT; side++) {
        const struct mr_moment *moment = &difference->moments[side];
        const struct mr_allocation_report *allocations = &moment->report->allocations;

        if (add_side(&difference->libraries, side, &allocations->libraries, moment->phase) < 0 ||
            (difference->has_sites &&
             add_side(&difference->sites, side, &allocations->sites, moment->phase) < 0))
            return -ENOMEM;
    }
    MR_FOR_EACH(library, &difference->libraries) {
        struct mr_account_change copy = *library;

        move_change(&difference->total, &copy);
    }
    match_origins(&difference->libraries);
    keep_changed(&difference->libraries);
    match_origins(&difference->sites);
    keep_changed(&difference->sites);
    return 0;
}

int mr_difference_of_libraries(struct mr_account_changes *libraries, const struct mr_runs *base,
                               const struct mr_runs *new)
{
    const struct mr_runs *const sides[MR_SIDE_COUNT] = {base, new};
    size_t counts[MR_SIDE_COUNT] = {0};

    for (enum mr_side side = 0; side < MR_SIDE_COUNT; side++) {
        MR_FOR_EACH(report, sides[side]) {
            if (!mr_run_is_sound(report) || report->allocations.mode == MR_TRACK_OFF)
                continue;
            if (add_side(libraries, side, &report->allocations.libraries, MR_RUN_END) < 0)
                return -ENOMEM;
            counts[side]++;
        }
    }
    if (counts[MR_BASE] == 0 || counts[MR_NEW] == 0) {
        libraries->count = 0;
        return 0;
    }
    match_origins(libraries);
    MR_FOR_EACH(library, libraries) {
        for (int side = 0; side < MR_SIDE_COUNT; side++)
            for (int i = 0; i < MR_HOLDING_COUNT; i++)
                library->held[side][i] = round(library->held[side][i] / (double)counts[side]);
    }
    keep_changed(libraries);
    return 1;
}

int64_t mr_moment_time(const struct mr_moment *moment)
{
    if (moment->phase == MR_RUN_END)
        return moment->report->duration;

    const struct mr_phase *phase = &moment->report->phases.items[moment->phase];
    return phase->start + phase->duration;
}

void mr_difference_free(struct mr_difference *difference)
{
    free(difference->libraries.items);
    free(difference->sites.items);
    *difference = (struct mr_difference){0};
}
