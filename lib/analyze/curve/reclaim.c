#include "analyze/curve/reclaim.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"

const char *const mr_whereabouts_keys[MR_WHEREABOUTS_COUNT] = {
    [MR_OUT] = "out_bytes",
    [MR_REALLY_FREE] = "really_free_bytes",
    [MR_IN_PAGE_CACHE] = "in_page_cache_bytes",
    [MR_IN_SWAP_CACHE] = "in_swap_cache_bytes",
    [MR_IN_ZRAM] = "in_zram_bytes",
    [MR_IN_SWAP] = "in_swap_bytes",
};

#define SUM_MAX ((uint64_t)INT64_MAX)

static void add(uint64_t *sum, uint64_t more)
{
    if (more != MR_ABSENT)
        *sum += MR_MIN(more, SUM_MAX - *sum);
}

void mr_traffic_add(struct mr_traffic *sum, const struct mr_traffic *more)
{
    add(&sum->paged_out, more->paged_out);
    add(&sum->marked, more->marked);
    add(&sum->refaulted, more->refaulted);
}

struct mr_traffic mr_traffic_in(const struct mr_round *round, int category)
{
    struct mr_traffic traffic = {.refaulted = round->refaulted[category]};

    if (!round->last)
        *(round->gentle ? &traffic.marked : &traffic.paged_out) = round->paged_out[category];
    return traffic;
}

struct mr_traffic mr_traffic_of(const struct mr_round *round)
{
    struct mr_traffic sum = {0};

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_traffic traffic = mr_traffic_in(round, i);

        mr_traffic_add(&sum, &traffic);
    }
    return sum;
}

/* The parts are read one after another, and so may add up to a little more than the whole. */
static uint64_t really_free(const struct mr_round *round)
{
    const uint64_t in_ram[] = {round->in_page_cache, round->in_swap_cache, round->in_zram};
    uint64_t rest = round->out;

    for (size_t i = 0; i < MR_COUNT_OF(in_ram); i++) {
        if (rest == MR_ABSENT || in_ram[i] == MR_ABSENT)
            return MR_ABSENT;
        rest -= MR_MIN(in_ram[i], rest);
    }
    return rest;
}

static void advance(struct mr_reclaim *reclaim, int64_t time)
{
    const int64_t length = time - reclaim->now;

    if (!reclaim->accounted)
        reclaim->prelude += length;
    for (int i = 0; i < MR_WHEREABOUTS_COUNT; i++) {
        struct mr_reclaim_level *level = &reclaim->levels[i];

        if (level->bytes == MR_ABSENT)
            level->gap += length;
        else
            level->area += (double)level->bytes * (double)length;
    }
    reclaim->now = time;
}

static void take_account(struct mr_reclaim *reclaim, int64_t time, const struct mr_round *round)
{
    const uint64_t sizes[MR_WHEREABOUTS_COUNT] = {
        [MR_OUT] = round->out,
        [MR_REALLY_FREE] = really_free(round),
        [MR_IN_PAGE_CACHE] = round->in_page_cache,
        [MR_IN_SWAP_CACHE] = round->in_swap_cache,
        [MR_IN_ZRAM] = round->in_zram,
        [MR_IN_SWAP] = round->in_swap,
    };

    /* A target that has gone cannot be asked, so the account before is the last of its life. */
    if (round->last && round->out == MR_ABSENT)
        return;
    advance(reclaim, time);
    reclaim->accounted = true;
    for (int i = 0; i < MR_WHEREABOUTS_COUNT; i++)
        reclaim->levels[i].bytes = sizes[i];
}

void mr_reclaim_add_round(struct mr_reclaim *reclaim, int64_t time, const struct mr_round *round)
{
    struct mr_disclaim_report *sums = &reclaim->disclaim;

    sums->seen = true;
    if (!round->last) {
        sums->rounds++;
        sums->held += round->held;
        sums->gentle += round->gentle && !round->held;
        if (round->owner.owned > 0)
            sums->owner = round->owner;
    }
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_traffic traffic = mr_traffic_in(round, i);

        mr_traffic_add(&sums->categories[i], &traffic);
        mr_traffic_add(&sums->total, &traffic);
    }
    reclaim->has_faults |= round->major_faults != MR_ABSENT;
    add(&sums->major_faults, round->major_faults);
    take_account(reclaim, time, round);
}

void mr_reclaim_add_trim(struct mr_reclaim *reclaim, const struct mr_trim *trim)
{
    reclaim->trim.count++;
    reclaim->has_released |= trim->released != MR_ABSENT;
    add(&reclaim->trim.released, trim->released);
}

void mr_reclaim_begin_stretch(struct mr_reclaim *reclaim, int64_t time)
{
    struct mr_reclaim next = {.start = time, .now = time, .accounted = reclaim->accounted};

    for (int i = 0; i < MR_WHEREABOUTS_COUNT; i++)
        next.levels[i].bytes = reclaim->levels[i].bytes;
    *reclaim = next;
}

/* The zeros before the first round do not make up for a size that no round could measure. */
static uint64_t mean_of(const struct mr_reclaim *reclaim, const struct mr_reclaim_level *level)
{
    const int64_t known = reclaim->now - reclaim->start - level->gap;

    if (known == reclaim->prelude && (level->gap > 0 || level->bytes == MR_ABSENT))
        return MR_ABSENT;
    return known > 0 ? (uint64_t)round(level->area / (double)known) : level->bytes;
}

void mr_reclaim_report(const struct mr_reclaim *reclaim, int64_t end,
                       struct mr_disclaim_report *disclaim, struct mr_trim_report *trim)
{
    struct mr_reclaim closed = *reclaim;

    advance(&closed, end);
    *disclaim = closed.disclaim;
    if (!closed.has_faults)
        disclaim->major_faults = MR_ABSENT;
    for (int i = 0; i < MR_WHEREABOUTS_COUNT; i++) {
        disclaim->mean[i] = mean_of(&closed, &closed.levels[i]);
        disclaim->last[i] = closed.levels[i].bytes;
    }
    *trim = closed.trim;
    if (trim->count > 0 && !closed.has_released)
        trim->released = MR_ABSENT;
}

void mr_reclaim_drop_outdated_warnings(const struct mr_reclaim *reclaim,
                                       struct mr_warnings *warnings)
{
    size_t kept = 0;

    if (reclaim->trim.count == 0)
        return;
    MR_FOR_EACH(warning, warnings) {
        if (strcmp(warning->code, "no_way_in") != 0 && strcmp(warning->code, "trim_idle") != 0)
            warnings->items[kept++] = *warning;
    }
    warnings->count = kept;
}
