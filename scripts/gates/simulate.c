/*
 * simulate-gates [TRIALS]
 *
 * Draws runs of an imagined JVM, compares them with the default gates, and prints how often each
 * verdict came, as a Markdown table. The seed is fixed. It exits 1 if equal builds raised more than
 * 5% of alarms in any row, or more than 2% with early stopping.
 */
#include <math.h>
#include <stdio.h>

#include "analyze/compare/compare.h"

#define MIB 1048576.0
#define TENTH_OF_TOTAL 22 /* MiB. All of it goes into the heap, where it is hardest to see */
#define MAX_RUNS 20

enum shape {
    NORMAL,
    SKEWED,
    TWO_SIZES
};

struct noise {
    const char *name;
    enum shape shape;
    double of_heap; /* its standard deviation, as a share */
};

struct plan {
    size_t runs;
    bool stops_early; /* as with --max-runs */
};

struct build {
    double heap, native; /* MiB more in the heap, and in malloc's arenas */
};

/* In MiB, with the noise of all but the heap. */
static const struct {
    enum mr_category category;
    bool is_anonymous;
    double size, noise;
} parts[] = {
    {MR_HEAP, true, 120, 0},
    {MR_MALLOC_ARENAS, true, 25, 0.08},
    {MR_CLASS_SEGMENTS, true, 20, 0.005},
    {MR_CODE_CACHE, true, 10, 0.05},
    {MR_GC_DATA, true, 6, 0.05},
    {MR_MALLOC_LARGE, true, 2, 0.1},
    {MR_THREAD_STACKS, true, 2, 0.03},
    {MR_UNKNOWN, true, 0.1, 0.1},
    {MR_LIBRARIES, false, 20, 0.01},
    {MR_SHARED_CLASSES, false, 12, 0.01},
    {MR_MAPPED_FILES, false, 2, 0.05},
};

static unsigned short seed[3] = {1, 2, 3};

/* Returns a random number with mean 0 and deviation 1. */
static double draw(enum shape shape)
{
    const double exponential = -log(1 - erand48(seed));
    const double normal = sqrt(2 * exponential) * cos(2 * M_PI * erand48(seed));

    if (shape == SKEWED)
        return exponential - 1;
    if (shape == TWO_SIZES) /* one run in five grows its heap a step further */
        return (erand48(seed) < 0.2 ? 2 : -0.5) * 0.98 + 0.2 * normal;
    return normal;
}

static struct mr_stats stats_of(double mean, double peak)
{
    return (struct mr_stats){.measured = true,
                             .coverage = 1,
                             .mean = (uint64_t)(mean * MIB),
                             .peak = (uint64_t)(peak * MIB)};
}

static void draw_run(struct mr_report *report, const struct noise *noise, struct build build)
{
    struct mr_footprint *footprint = &report->footprint;
    double rss = 0, anonymous = 0, heap = 0;

    for (size_t i = 0; i < MR_COUNT_OF(parts); i++) {
        const bool is_heap = parts[i].category == MR_HEAP;
        double size =
            (parts[i].size + (is_heap ? build.heap : 0)) *
            (1 + (is_heap ? noise->of_heap * draw(noise->shape) : parts[i].noise * draw(NORMAL)));

        size += parts[i].category == MR_MALLOC_ARENAS ? build.native : 0;
        footprint->categories[parts[i].category].present = true;
        footprint->categories[parts[i].category].rss = stats_of(size, size);
        rss += size;
        anonymous += parts[i].is_anonymous ? size : 0;
        heap += is_heap ? size : 0;
    }
    footprint->metrics[MR_RSS] =
        stats_of(rss, rss + heap * 0.3 * (1 + 3 * noise->of_heap * draw(noise->shape)));
    footprint->metrics[MR_ANON_SWAP] = stats_of(anonymous, anonymous);
    footprint->classified = report->complete = true;
}

static enum mr_verdict run_trial(const struct plan *plan, const struct noise *noise,
                                 struct build build)
{
    static struct mr_report reports[2][MAX_RUNS];
    const size_t max_runs = plan->stops_early ? plan->runs : 0;
    struct mr_runs base = {.items = reports[0], .max_runs = max_runs},
                   new = {.items = reports[1], .max_runs = max_runs};
    const struct mr_compare_options options = MR_COMPARE_DEFAULT;
    MR_CLEANUP(mr_comparison_free)
    struct mr_comparison comparison = {.verdict = MR_INCONCLUSIVE};

    while (new.count < plan->runs && !mr_comparison_is_settled(&comparison)) {
        draw_run(&base.items[base.count++], noise, (struct build){0});
        draw_run(&new.items[new.count++], noise, build);
        if ((plan->stops_early ? mr_runs_are_a_look(new.count, max_runs)
                               : new.count == plan->runs) &&
            mr_compare(&comparison, &base, &new, &options) < 0)
            abort();
    }
    return comparison.verdict;
}

/* Adds up the percentage of trials that had each verdict. */
static void run_trials(double shares[MR_VERDICT_COUNT], int trials, const struct plan *plan,
                       const struct noise *noise, struct build build)
{
    for (int trial = 0; trial < trials; trial++)
        shares[run_trial(plan, noise, build)] += 100.0 / trials;
}

int main(int argc, char **argv)
{
    static const struct noise noises[] = {
        {"3%", NORMAL, 0.03},
        {"8%", NORMAL, 0.08},
        {"15%", NORMAL, 0.15},
        {"15%, skewed", SKEWED, 0.15},
        {"15%, two sizes", TWO_SIZES, 0.15},
    };
    static const struct plan plans[] = {{5, false}, {10, false}, {10, true}, {MAX_RUNS, true}};
    const int trials = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2000;
    bool is_quiet = true;

    puts("| Heap's noise | Runs a side | Equal builds: alarms | inconclusive | +10% caught | +10 "
         "MiB caught |");
    puts("|---|--:|--:|--:|--:|--:|");
    for (size_t i = 0; i < MR_COUNT_OF(noises); i++) {
        for (size_t j = 0; j < MR_COUNT_OF(plans); j++) {
            double equal[MR_VERDICT_COUNT] = {0}, larger[MR_VERDICT_COUNT] = {0},
                   leaky[MR_VERDICT_COUNT] = {0};

            run_trials(equal, trials, &plans[j], &noises[i], (struct build){0});
            run_trials(larger, trials, &plans[j], &noises[i],
                       (struct build){.heap = TENTH_OF_TOTAL});
            run_trials(leaky, trials, &plans[j], &noises[i], (struct build){.native = 10});
            printf("| %s | %s%zu | %.1f%% | %.0f%% | %.0f%% | %.0f%% |\n", noises[i].name,
                   plans[j].stops_early ? "up to " : "", plans[j].runs, equal[MR_REGRESSED],
                   equal[MR_INCONCLUSIVE], larger[MR_REGRESSED], leaky[MR_REGRESSED]);
            is_quiet &= equal[MR_REGRESSED] <= (plans[j].stops_early ? 2 : 5);
        }
    }
    return trials > 0 && is_quiet ? 0 : 1;
}
