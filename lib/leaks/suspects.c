/*
 * Kinds are judged in ever wider groups, each without the kinds that a narrower one has taken: one
 * size and type, one size, the sizes between two powers of two, and all. So a leak of one class is
 * seen among churn of its size, and a leak of strings of all lengths is seen too.
 */
#include "leaks/suspects.h"

#include "analyze/growth/floor.h"

#define RISE_MIN_OF_A_SIZE (256 * (int64_t)MR_KIB)
#define RISE_MIN_OF_MANY ((int64_t)MR_MIB)

/*
 * There are thousands of kinds, and now and then the noise in one looks steady. So a rise below the
 * first of these must also be several times the deepest fall.
 */
#define LARGE_RISE (4 * MR_MIB)
#define RISE_TO_FALL_MIN 10

/* Shares of the mean rate. A cache that is two thirds full has slowed to the second. */
#define PARTS 6
#define PART_RATE_MIN 0.25
#define LAST_RATE_MIN 0.6

/*
 * Shares of a group's growth. Stale bytes in a block can look like text, but rarely like a class.
 */
#define TYPE_SHARE_MIN (2.0 / 3)
#define CLASS_SHARE_MIN 0.25

struct member {
    const struct mr_kind *kind;
    double slope;
    bool is_taken;
};

struct judge {
    const struct mr_census *census;
    const struct mr_types *types;
    size_t count;
    struct {
        struct candidate {
            struct mr_suspect suspect;
            double best_slope; /* of the kind that gave `size` */
            bool is_spread;
        } * items;
        size_t count, capacity;
    } found;
    bool failed;
};

/* A cache that filled up late in the run passes the floor's test, but has had no new peak since. */
static bool still_rises(const uint64_t *bytes, size_t first, size_t count)
{
    size_t peak = first, longest_wait = 1;
    uint64_t lowest = bytes[first], deepest_fall = 0;

    for (size_t i = first + 1; i < count; i++) {
        if (bytes[i] > bytes[peak]) {
            longest_wait = MR_MAX(longest_wait, i - peak);
            peak = i;
        }
        lowest = MR_MIN(lowest, bytes[i]);
        deepest_fall = MR_MAX(deepest_fall, bytes[peak] - bytes[i]);
    }

    const uint64_t rise = bytes[peak] - lowest - deepest_fall;

    return count - 1 - peak <=
               (deepest_fall > 0 ? MR_MAX(2 * longest_wait, count / 6) : 2 * longest_wait) &&
           (rise >= LARGE_RISE || rise >= RISE_TO_FALL_MIN * deepest_fall);
}

/*
 * A leak follows the load, and the floor's test takes a fall in load for a warm-up that levels off.
 * So it is also enough never to fall, to rise in every part of the run, and still to rise well.
 */
static double uneven_growth(const int64_t *times, const uint64_t *bytes, size_t count)
{
    const double mean =
        (double)(bytes[count - 1] - bytes[0]) / mr_clock_seconds(times[count - 1] - times[0]);
    double rate = 0;

    for (size_t i = 1; i < count; i++)
        if (bytes[i] < bytes[i - 1])
            return 0;
    for (size_t part = 0; part < PARTS; part++) {
        const size_t first = (count - 1) * part / PARTS, last = (count - 1) * (part + 1) / PARTS;

        rate = (double)(bytes[last] - bytes[first]) / mr_clock_seconds(times[last] - times[first]);
        if (rate < PART_RATE_MIN * mean)
            return 0;
    }
    return rate >= LAST_RATE_MIN * mean ? mean : 0;
}

/* No share of the size is asked for: after days of leaking, a minute adds a tiny one. */
double mr_series_growth(const int64_t *times, const uint64_t *bytes, size_t count, int64_t rise_min,
                        int64_t *since)
{
    struct mr_floor floor = {.rise_min = rise_min};
    struct mr_rise rise;
    uint64_t lowest = UINT64_MAX;
    size_t first = 0;

    for (size_t i = 0; i < count; i++)
        lowest = MR_MIN(lowest, bytes[i]);
    if (count < MR_CENSUSES_MIN || bytes[count - 1] - lowest < (uint64_t)rise_min)
        return 0;
    for (size_t i = 0; i < count; i++)
        mr_floor_add(&floor, times[i], (int64_t)bytes[i]);
    mr_floor_add(&floor, times[count - 1], 0); /* which makes the last census count */
    if (!mr_floor_find_rise(&floor, &rise))
        rise = (struct mr_rise){.start = times[0], .rate = uneven_growth(times, bytes, count)};
    while (times[first] < rise.start)
        first++;
    *since = times[first];
    return still_rises(bytes, first, count) ? rise.rate : 0;
}

/* Returns the least-squares slope over the later half, where every suspect rises. */
static double late_slope(const struct judge *judge, const uint64_t *bytes)
{
    const size_t first = judge->count / 2;
    struct mr_timed_size sizes[MR_CENSUSES_MAX];

    for (size_t i = first; i < judge->count; i++)
        sizes[i - first] = (struct mr_timed_size){judge->census->times[i], (double)bytes[i]};
    return mr_fit_slope(sizes, judge->count - first);
}

static double slope_of(const struct member *members, size_t count, const uint32_t *type)
{
    double slope = 0;

    for (size_t i = 0; i < count; i++)
        if (!members[i].is_taken && (!type || members[i].kind->type == *type))
            slope += members[i].slope;
    return slope;
}

/*
 * Kinds that do not grow are left out of the figures, as they are other blocks of a similar size.
 */
static void describe(const struct judge *judge, const struct member *members, size_t count,
                     struct candidate *candidate)
{
    struct mr_suspect *suspect = &candidate->suspect;
    const struct member *best = members;

    for (const struct member *member = members; member < members + count; member++)
        if (!member->is_taken && (best->is_taken || member->slope > best->slope))
            best = member;
    candidate->best_slope = best->slope;
    suspect->size = suspect->smallest = suspect->largest = best->kind->size;
    memcpy(suspect->contents, best->kind->contents, sizeof(suspect->contents));
    if (slope_of(members, count, &best->kind->type) >=
        TYPE_SHARE_MIN * slope_of(members, count, NULL))
        suspect->type = best->kind->type;
    for (const struct member *member = members; member < members + count; member++) {
        const uint64_t bytes = member->kind->bytes[judge->count - 1];

        if (member->is_taken || (member != best && (member->slope <= 0 || bytes == 0)))
            continue;
        suspect->smallest = MR_MIN(suspect->smallest, member->kind->size);
        suspect->largest = MR_MAX(suspect->largest, member->kind->size);
        suspect->bytes += bytes;
        suspect->blocks += bytes / member->kind->size;
    }
}

static void judge_group(struct judge *judge, struct member *members, size_t count, bool is_spread)
{
    struct candidate candidate = {.is_spread = is_spread};
    uint64_t sum[MR_CENSUSES_MAX] = {0};

    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < judge->count && !members[i].is_taken; at++)
            sum[at] += members[i].kind->bytes[at];
    candidate.suspect.rate = mr_series_growth(judge->census->times, sum, judge->count,
                                              is_spread ? RISE_MIN_OF_MANY : RISE_MIN_OF_A_SIZE,
                                              &candidate.suspect.since);
    if (candidate.suspect.rate <= 0)
        return;
    describe(judge, members, count, &candidate);
    for (size_t i = 0; i < count; i++)
        members[i].is_taken = true;
    judge->failed |= MR_APPEND(&judge->found, candidate) < 0;
}

/* Blocks that only change their contents move from one type to another, and their size is level. */
static void judge_size(struct judge *judge, struct member *members, size_t count)
{
    const double whole = slope_of(members, count, NULL);

    for (struct member *member = members; member < members + count; member++) {
        const bool is_class = mr_types_evidence(judge->types, member->kind->type) == MR_TYPE_VTABLE;

        if (member->kind->type != MR_TYPE_UNKNOWN && whole >= member->slope / 2 &&
            member->slope >= whole * (is_class ? CLASS_SHARE_MIN : TYPE_SHARE_MIN))
            judge_group(judge, member, 1, false);
    }
    judge_group(judge, members, count, false);
}

static int compare_members(const void *left, const void *right)
{
    const struct mr_kind *a = ((const struct member *)left)->kind,
                         *b = ((const struct member *)right)->kind;

    return a->size != b->size ? (a->size > b->size) - (a->size < b->size)
                              : (a->type > b->type) - (a->type < b->type);
}

static void judge_all(struct judge *judge, struct member *members, size_t count)
{
    qsort(members, count, sizeof(*members), compare_members);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && members[end].kind->size == members[first].kind->size)
            end++;
        judge_size(judge, members + first, end - first);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && __builtin_clzll(members[end].kind->size) ==
                                  __builtin_clzll(members[first].kind->size))
            end++;
        judge_group(judge, members + first, end - first, true);
    }
    judge_group(judge, members, count, true);
}

static int compare_by_type_and_size(const void *left, const void *right)
{
    const struct mr_suspect *a = left, *b = right;

    return a->type != b->type ? (a->type > b->type) - (a->type < b->type)
                              : (a->smallest > b->smallest) - (a->smallest < b->smallest);
}

static int compare_by_rate(const void *left, const void *right)
{
    const struct mr_suspect *a = left, *b = right;

    return (a->rate < b->rate) - (a->rate > b->rate);
}

/*
 * malloc gives a request a larger block where the rest would be of no use, and blocks of
 * many sizes pass as many suspects. Those of one type that adjoin are one.
 */
static bool absorb(struct candidate *into, const struct candidate *next)
{
    struct mr_suspect *a = &into->suspect;
    const struct mr_suspect *b = &next->suspect;
    const uint64_t gap_max = into->is_spread || next->is_spread ? a->largest / 4 : 0;

    if (a->type != b->type || b->smallest > a->largest + MR_MAX(gap_max, MR_GLIBC_MIN_CHUNK))
        return false;
    if (next->best_slope > into->best_slope) {
        into->best_slope = next->best_slope;
        a->size = b->size;
        memcpy(a->contents, b->contents, sizeof(a->contents));
    }
    into->is_spread |= next->is_spread;
    a->largest = MR_MAX(a->largest, b->largest);
    a->blocks += b->blocks;
    a->bytes += b->bytes;
    a->rate += b->rate;
    a->since = MR_MIN(a->since, b->since);
    return true;
}

static void keep_fastest(struct judge *judge, struct mr_suspects *suspects)
{
    struct candidate *found = judge->found.items;
    size_t count = 1;

    qsort(found, judge->found.count, sizeof(*found), compare_by_type_and_size);
    for (size_t i = 1; i < judge->found.count; i++)
        if (!absorb(&found[count - 1], &found[i]))
            found[count++] = found[i];
    qsort(found, count, sizeof(*found), compare_by_rate);
    for (; suspects->count < MR_MIN(count, MR_LEAK_SUSPECTS_MAX); suspects->count++)
        suspects->items[suspects->count] = found[suspects->count].suspect;
}

int mr_suspects_find(struct mr_suspects *suspects, const struct mr_census *census, size_t count,
                     const struct mr_types *types)
{
    MR_CLEANUP(mr_freep) struct member *members = calloc(census->kinds.count + 1, sizeof(*members));
    struct judge judge = {.census = census, .types = types, .count = count};

    suspects->count = 0;
    if (!members || count < MR_CENSUSES_MIN)
        return members ? 0 : -ENOMEM;
    for (size_t i = 0; i < census->kinds.count; i++) {
        members[i].kind = &census->kinds.items[i];
        members[i].slope = late_slope(&judge, members[i].kind->bytes);
    }
    judge_all(&judge, members, census->kinds.count);
    if (judge.found.count > 0)
        keep_fastest(&judge, suspects);
    free(judge.found.items);
    return judge.failed ? -ENOMEM : 0;
}
