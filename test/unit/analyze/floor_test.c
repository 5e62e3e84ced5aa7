/* Seeded series of known shape, of 30 to 3000 samples with jitter and noise. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/growth/floor.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

#define RUNS 1000

/* Sizes are MiB, and times are shares of the run. */
struct shape {
    double leak, onset; /* MiB a run */
    double warm_up, ramp_time, decay_time, log_time;
    double tooth, teeth, phase;
    double stair; /* the leak comes in lumps of this size */
    double noise;
    double teardown; /* the share of the run, after its end, in which an exiting program frees */
};

static unsigned short seed[3];

static double between(double low, double high)
{
    return low * pow(high / low, erand48(seed));
}

static double size_at(const struct shape *shape, double time)
{
    double leaked = shape->leak * fmax(time - shape->onset, 0);
    double size = 100 + shape->noise * erand48(seed);

    size += shape->stair > 0 ? leaked - fmod(leaked, shape->stair) : leaked;
    size += shape->tooth * fmod(time * shape->teeth + shape->phase, 1);
    if (shape->ramp_time > 0)
        size += shape->warm_up * fmin(time / shape->ramp_time, 1);
    if (shape->decay_time > 0)
        size += shape->warm_up * (1 - exp(-time / shape->decay_time));
    if (shape->log_time > 0)
        size += shape->warm_up * log1p(time / shape->log_time);
    return size;
}

/* The size falls to 1 MiB in the first half of the teardown, which takes 2 to 25 s. */
static void tear_down(struct mr_floor *floor, const struct shape *shape, double samples)
{
    const int count = (int)fmin(2 + shape->teardown * samples, 25);

    for (int i = 0; i < count; i++) {
        const double size = fmax(size_at(shape, 1) * (1 - 2.0 * (i + 1) / count), 1);

        mr_floor_add(floor, (int64_t)((samples + i) * 1e9), (int64_t)(size * (double)MR_MIB));
    }
    (void)mr_floor_drop_teardown(floor);
}

/* Counts the alarms; for a leak, only those whose rate is within 20%. */
static int count_alarms(const char *name, struct shape (*make)(double samples))
{
    int alarms = 0;

    seed[0] = seed[1] = seed[2] = 3;
    for (int run = 0; run < RUNS; run++) {
        double samples = round(between(30, 3000));
        struct shape shape = make(samples);
        struct mr_floor floor = {0};
        struct mr_rise rise;

        shape.phase = erand48(seed);
        shape.noise = between(0.01, 0.5);
        for (int i = 0; i < (int)samples; i++) {
            double seconds = i + erand48(seed) / 50;

            mr_floor_add(&floor, (int64_t)(seconds * 1e9),
                         (int64_t)(size_at(&shape, seconds / samples) * (double)MR_MIB));
        }
        if (shape.teardown > 0)
            tear_down(&floor, &shape, samples);
        if (mr_floor_find_rise(&floor, &rise))
            alarms += shape.leak == 0 ||
                      fabs(rise.rate * samples / (double)MR_MIB / shape.leak - 1) < 0.2;
    }
    print_message("%s: %d of %d\n", name, alarms, RUNS);
    return alarms;
}

#define SHAPE(name, ...)                     \
    static struct shape name(double samples) \
    {                                        \
        (void)samples;                       \
        return (struct shape){__VA_ARGS__};  \
    }
#define ALARMS(name) count_alarms(#name, name)

SHAPE(level, .leak = 0)
SHAPE(plateau, .warm_up = between(10, 1000), .ramp_time = between(0.05, 0.8))
SHAPE(levelling_off, .warm_up = between(10, 1000), .decay_time = between(0.02, 0.33))
SHAPE(logarithm, .warm_up = between(10, 100), .log_time = between(0.001, 0.05))
SHAPE(sawtooth, .tooth = between(10, 1000), .teeth = between(2, samples * 2))
SHAPE(warm_sawtooth, .warm_up = between(10, 1000), .ramp_time = between(0.05, 0.5),
      .tooth = between(10, 1000), .teeth = between(2, samples * 2))
SHAPE(leak, .leak = between(10, 1000))
SHAPE(late_leak, .leak = between(20, 1000), .onset = between(0.1, 0.5))
SHAPE(warm_leak, .leak = between(20, 100), .warm_up = between(10, 1000),
      .ramp_time = between(0.05, 0.4))
SHAPE(lumpy_leak, .leak = 100, .stair = between(1, 8))
SHAPE(leak_under_teeth, .leak = between(100, 400), .tooth = between(10, 200),
      .teeth = between(8, fmax(samples / 10, 8)))
SHAPE(leak_then_exit, .leak = between(10, 1000), .teardown = between(0.01, 0.2))
SHAPE(plateau_then_exit, .warm_up = between(10, 1000), .ramp_time = between(0.05, 0.8),
      .teardown = between(0.01, 0.2))
SHAPE(sawtooth_then_exit, .tooth = between(10, 1000), .teeth = between(2, samples * 2),
      .teardown = between(0.01, 0.2))

static void warm_ups_raise_no_alarm(void **state)
{
    (void)state;
    assert_int_equal(ALARMS(level), 0);
    assert_int_equal(ALARMS(plateau), 0);
    assert_int_equal(ALARMS(levelling_off), 0);
    assert_in_range(ALARMS(logarithm), 0, RUNS / 100);
}

/* With a tooth to each sample, give or take, the samples lie on one slow ramp. */
static void sawtooths_raise_no_alarm(void **state)
{
    (void)state;
    assert_in_range(ALARMS(sawtooth), 0, RUNS / 100);
    assert_in_range(ALARMS(warm_sawtooth), 0, RUNS / 100);
}

static void leaks_are_found_with_their_rate(void **state)
{
    (void)state;
    assert_int_equal(ALARMS(leak), RUNS);
    assert_in_range(ALARMS(late_leak), RUNS * 95 / 100, RUNS);
    assert_in_range(ALARMS(warm_leak), RUNS * 95 / 100, RUNS);
    assert_in_range(ALARMS(lumpy_leak), RUNS * 95 / 100, RUNS);
    assert_in_range(ALARMS(leak_under_teeth), RUNS * 95 / 100, RUNS);
}

static void a_program_that_exits_is_judged_before_its_teardown(void **state)
{
    (void)state;
    assert_in_range(ALARMS(leak_then_exit), RUNS * 99 / 100, RUNS);
    assert_int_equal(ALARMS(plateau_then_exit), 0);
    assert_in_range(ALARMS(sawtooth_then_exit), 0, RUNS / 100);
}

static void a_fall_long_before_the_exit_is_no_teardown(void **state)
{
    struct mr_floor floor = {0};

    (void)state;
    assert_true(mr_floor_drop_teardown(&floor) == INT64_MAX);
    for (int64_t i = 0; i < 1000; i++)
        mr_floor_add(&floor, i * MR_SECOND, i < 900 ? i * (int64_t)MR_MIB : 0);
    assert_true(mr_floor_drop_teardown(&floor) == INT64_MAX);
}

static void a_month_of_a_slow_leak_is_found_despite_the_exit(void **state)
{
    const int64_t seconds = INT64_C(30) * 86400;
    struct mr_floor floor = {0};
    struct mr_rise rise;

    (void)state;
    for (int64_t i = 0; i < seconds; i += 5)
        mr_floor_add(&floor, i * MR_SECOND, 100 * i + i % 605 * (int64_t)MR_MIB);
    mr_floor_add(&floor, seconds * MR_SECOND, 0);
    assert_true(mr_floor_find_rise(&floor, &rise));
    assert_true(fabs(rise.rate - 100) < 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warm_ups_raise_no_alarm),
        cmocka_unit_test(sawtooths_raise_no_alarm),
        cmocka_unit_test(leaks_are_found_with_their_rate),
        cmocka_unit_test(a_program_that_exits_is_judged_before_its_teardown),
        cmocka_unit_test(a_fall_long_before_the_exit_is_no_teardown),
        cmocka_unit_test(a_month_of_a_slow_leak_is_found_despite_the_exit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
