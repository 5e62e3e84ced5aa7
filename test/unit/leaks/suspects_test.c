/* Seeded histories of known shape, of 60 censuses at uneven times. Sizes are MiB. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/clock.h"
#include "leaks/suspects.h"

#define RUNS 2000
#define CENSUSES 60
#define RISE_MIN (256 * (int64_t)MR_KIB)

/* Times are shares of the run. */
struct shape {
    double leak;           /* in the run */
    double cache, full_at; /* it fills evenly */
    double tooth, teeth, phase;
    double decay, decay_time;          /* a cache that fills ever more slowly */
    double late_load, load_changes_at; /* the first is 0 for no change */
    double noise;
    double wander; /* the largest step of a random walk */
};

static unsigned short seed[3];

static double between(double low, double high)
{
    return low * pow(high / low, erand48(seed));
}

static double size_at(const struct shape *shape, double time)
{
    double size = shape->leak * time + shape->noise * erand48(seed) +
                  shape->tooth * fmod(time * shape->teeth + shape->phase, 1);

    if (shape->late_load > 0)
        size += shape->leak * (shape->late_load - 1) * fmax(time - shape->load_changes_at, 0);
    if (shape->decay > 0)
        size += shape->decay * (1 - exp(-time / shape->decay_time));
    if (shape->cache > 0)
        size += shape->cache * fmin(time / shape->full_at, 1);
    return size;
}

static int count_alarms(const char *name, struct shape (*make)(void))
{
    int alarms = 0;

    seed[0] = seed[1] = seed[2] = 5;
    for (int run = 0; run < RUNS; run++) {
        const struct shape shape = make();
        int64_t times[CENSUSES], since;
        uint64_t bytes[CENSUSES];
        double time = 0, base = 2048;

        for (size_t i = 0; i < CENSUSES; i++) {
            base += shape.wander * (2 * erand48(seed) - 1);
            times[i] = (int64_t)(time * 60 * MR_SECOND);
            bytes[i] = (uint64_t)(MR_MIB * (base + size_at(&shape, time)));
            time += (0.75 + erand48(seed) / 2) / CENSUSES;
        }

        const double rate =
            mr_series_growth(times, bytes, CENSUSES, RISE_MIN, &since) * 60 / MR_MIB;

        alarms += shape.leak > 0 ? fabs(rate / shape.leak - 1) < (shape.late_load > 0 ? 0.5 : 0.2)
                                 : rate > 0;
    }
    print_message("# %-28s %d of %d\n", name, alarms, RUNS);
    return alarms;
}

static struct shape noise(void)
{
    return (struct shape){.noise = between(0.1, 100)};
}

static struct shape small_random_walk(void)
{
    return (struct shape){.wander = between(0.01, 0.2)};
}

static struct shape cache(void)
{
    return (struct shape){.cache = between(1, 500), .full_at = 0.1 + 0.78 * erand48(seed)};
}

static struct shape slowing_cache(void)
{
    return (struct shape){.decay = between(1, 500), .decay_time = between(0.05, 0.7)};
}

static struct shape leak_under_changing_load(void)
{
    return (struct shape){
        .leak = 60, .late_load = between(0.6, 1.4), .load_changes_at = erand48(seed)};
}

static struct shape sawtooth(void)
{
    return (struct shape){
        .tooth = between(1, 500), .teeth = between(1.5, 200), .phase = erand48(seed)};
}

static struct shape slow_leak(void)
{
    return (struct shape){.leak = between(0.4, 4)};
}

static struct shape leak_in_noise(void)
{
    return (struct shape){.leak = 60, .noise = between(0.1, 10)};
}

static struct shape leak_under_sawtooth(void)
{
    return (struct shape){.leak = 60, .tooth = between(1, 10), .teeth = between(8, 200)};
}

static void what_does_not_keep_growing_is_no_suspect(void **state)
{
    (void)state;
    assert_int_equal(count_alarms("noise", noise), 0);
    assert_in_range(count_alarms("a small random walk", small_random_walk), 0, 4);
    assert_int_equal(count_alarms("a cache that fills", cache), 0);
    assert_int_equal(count_alarms("a cache that slows", slowing_cache), 0);
    assert_in_range(count_alarms("a sawtooth", sawtooth), 0, 4);
}

static void a_leak_is_found_with_its_rate(void **state)
{
    (void)state;
    assert_int_equal(count_alarms("a slow leak on 2 GiB", slow_leak), RUNS);
    assert_in_range(count_alarms("a leak whose load changes", leak_under_changing_load), RUNS - 20,
                    RUNS);
    assert_in_range(count_alarms("a leak in noise", leak_in_noise), RUNS - 20, RUNS);
    assert_in_range(count_alarms("a leak under a sawtooth", leak_under_sawtooth), RUNS - 20, RUNS);
}

struct growing_kind {
    uint64_t size;
    uint32_t type;
    int64_t first, step; /* in blocks */
};

static struct mr_suspects judge(const struct growing_kind *growing, size_t count)
{
    struct mr_type classes[] = {{.evidence = MR_TYPE_VTABLE}, {.evidence = MR_TYPE_VTABLE}};
    MR_CLEANUP(mr_census_free) struct mr_census census = {0};
    struct mr_suspects suspects;

    assert_true(MR_EXTEND(&census.kinds, count));
    for (int64_t at = 0; at < CENSUSES; at++) {
        census.times[at] = at * MR_SECOND;
        for (size_t i = 0; i < count; i++) {
            struct mr_kind *kind = &census.kinds.items[i];

            kind->size = growing[i].size;
            kind->type = growing[i].type;
            kind->bytes[at] = (uint64_t)(growing[i].first + at * growing[i].step) * kind->size;
        }
    }
    assert_int_equal(
        mr_suspects_find(&suspects, &census, CENSUSES, &(struct mr_types){.items = classes}), 0);
    return suspects;
}

static void blocks_that_only_change_their_contents_are_no_suspect(void **state)
{
    const struct growing_kind pool[] = {{4008, MR_TYPE_TEXT, 0, 100},
                                        {4008, MR_TYPE_UNKNOWN, 9000, -100}};

    (void)state;
    assert_int_equal(judge(pool, 2).count, 0);
}

static void two_classes_of_one_size_are_two_suspects_but_stale_text_makes_none(void **state)
{
    const struct growing_kind kinds[] = {
        {4008, MR_FIRST_NAMED_TYPE, 0, 100},
        {4008, MR_FIRST_NAMED_TYPE + 1, 0, 200},
        {1000, MR_TYPE_TEXT, 0, 40},
        {1000, MR_TYPE_UNKNOWN, 0, 50},
    };
    const struct mr_suspects found = judge(kinds, MR_COUNT_OF(kinds));

    (void)state;
    assert_int_equal(found.count, 3);
    assert_int_equal(found.items[0].type, MR_FIRST_NAMED_TYPE + 1);
    assert_int_equal(found.items[1].type, MR_FIRST_NAMED_TYPE);
    assert_int_equal(found.items[2].type, MR_TYPE_UNKNOWN);
    assert_int_equal(found.items[2].blocks, 90 * (CENSUSES - 1));
    assert_float_equal(found.items[2].rate, 90000, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_does_not_keep_growing_is_no_suspect),
        cmocka_unit_test(a_leak_is_found_with_its_rate),
        cmocka_unit_test(blocks_that_only_change_their_contents_are_no_suspect),
        cmocka_unit_test(two_classes_of_one_size_are_two_suspects_but_stale_text_makes_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
