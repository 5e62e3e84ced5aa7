#include "analyze/compare/compare.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"

const char *const mr_verdict_names[MR_VERDICT_COUNT] = {
    [MR_UNCHANGED] = "unchanged",
    [MR_IMPROVED] = "improved",
    [MR_INCONCLUSIVE] = "inconclusive",
    [MR_REGRESSED] = "regressed",
};

/* Warns of a side's failed runs, single run or mixed commands. Returns false if a run failed. */
static bool check_side(const struct mr_runs *runs, const char *side, struct mr_warnings *warnings)
{
    size_t failed = 0;

    MR_FOR_EACH(report, runs)
        failed += !mr_run_is_sound(report);
    if (failed > 0)
        mr_warnings_add(warnings, "failed_run",
                        "%zu of %zu %s runs failed or were cut off. They are left out of the "
                        "figures, and the comparison does not pass",
                        failed, runs->count, side);
    if (runs->count - failed == 1)
        mr_warnings_add(
            warnings, "single_run",
            "the %s side has one run, which cannot show its own noise: a change may be chance. "
            "'memrecorder bench' repeats a run",
            side);
    mr_runs_warn_of_commands(runs, warnings, side,
                             "They are compared as one: give each command a directory of its own");
    return failed == 0;
}

static void check_alike(const struct mr_start *first, const struct mr_runs *runs,
                        struct mr_warnings *warnings)
{
    MR_FOR_EACH(report, runs) {
        const struct mr_start *start = &report->start;

        if (first->kernel[0] && start->kernel[0] && strcmp(first->kernel, start->kernel) != 0)
            mr_warnings_add(
                warnings, "different_kernels",
                "the runs come from Linux %s and %s, which may map and count pages differently",
                first->kernel, start->kernel);
        if (first->page_size && start->page_size && first->page_size != start->page_size)
            mr_warnings_add(warnings, "different_page_sizes",
                            "the runs come from machines with pages of %s and of %s, and larger "
                            "pages hold more",
                            mr_units_size(first->page_size).text,
                            mr_units_size(start->page_size).text);
        if (first->interval && start->interval && first->interval != start->interval)
            mr_warnings_add(
                warnings, "different_intervals",
                "the runs were sampled every %s and every %s, and the shorter sees more",
                mr_units_duration(first->interval).text, mr_units_duration(start->interval).text);
    }
}

/* Warns of failed, single and unlike runs. Returns false if a run failed or was cut off. */
static bool check_sides(const struct mr_runs *base, const struct mr_runs *new,
                        struct mr_warnings *warnings)
{
    if (base->count == 1 && new->count == 1 && mr_run_is_sound(base->items) &&
        mr_run_is_sound(new->items))
        mr_warnings_add(warnings, "single_run",
                        "each side has one run, so the threshold alone decides, and a change may "
                        "be chance. 'memrecorder bench' repeats a run");

    bool is_sound = check_side(base, "base", warnings);

    is_sound &= check_side(new, "new", warnings);
    if (base->count > 0) {
        check_alike(&base->items->start, base, warnings);
        check_alike(&base->items->start, new, warnings);
    }
    return is_sound;
}

struct label {
    char text[64];
};

/*
 * Returns "base" if all of the side's runs have the warning, "2 of 5 base runs" if some do, or "".
 */
static struct label label_side(const struct mr_runs *runs, const char *side, const char *code)
{
    struct label label = {""};
    size_t count = 0;

    MR_FOR_EACH(report, runs)
        count += mr_warnings_find(&report->warnings, code) != NULL;
    if (count > 0 && count < runs->count)
        (void)snprintf(label.text, sizeof(label.text), "%zu of %zu %s runs", count, runs->count,
                       side);
    else if (count > 0)
        (void)snprintf(label.text, sizeof(label.text), "%s", side);
    return label;
}

/* Adds each warning of the runs once, under its own code, and says which runs gave it. */
static void repeat_warnings(const struct mr_runs *base, const struct mr_runs *new,
                            struct mr_warnings *warnings)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings all = {0};

    /* The first message of a code is the one that is kept, and the new side's matters more. */
    MR_FOR_EACH(report, new)
        mr_warnings_merge(&all, &report->warnings);
    MR_FOR_EACH(report, base)
        mr_warnings_merge(&all, &report->warnings);
    MR_FOR_EACH(warning, &all) {
        const struct label first = label_side(base, "base", warning->code);
        const struct label second = label_side(new, "new", warning->code);

        mr_warnings_add(warnings, warning->code, "%s%s%s: %s", first.text,
                        first.text[0] && second.text[0] ? " and " : "", second.text,
                        warning->message);
    }
}

int mr_compare(struct mr_comparison *comparison, const struct mr_runs *base,
               const struct mr_runs *new, const struct mr_compare_options *options)
{
    mr_comparison_free(comparison);
    *comparison = (struct mr_comparison){.base = base, .new = new};

    bool is_sound = check_sides(base, new, &comparison->warnings);
    const int tracked = mr_difference_of_libraries(&comparison->libraries, base, new);

    if (tracked < 0 || mr_comparison_list_figures(comparison, options) < 0)
        return -ENOMEM;
    comparison->tracked = tracked > 0;
    mr_comparison_decide(comparison, options);
    repeat_warnings(base, new, &comparison->warnings);

    is_sound &= base->count > 0 && new->count > 0 && !comparison->unmeasured;
    if (!is_sound)
        comparison->verdict = MR_MAX(comparison->verdict, MR_INCONCLUSIVE);
    if (!is_sound || comparison->verdict != MR_INCONCLUSIVE)
        comparison->more_runs = 0;
    comparison->cause = mr_comparison_find_cause(comparison);
    comparison->passes =
        is_sound &&
        comparison->verdict < (options->fail_inconclusive ? MR_INCONCLUSIVE : MR_REGRESSED);
    return 0;
}

void mr_comparison_free(struct mr_comparison *comparison)
{
    free(comparison->changes.items);
    free(comparison->libraries.items);
    mr_warnings_free(&comparison->warnings);
    *comparison = (struct mr_comparison){0};
}

const struct mr_change *mr_comparison_find(const struct mr_comparison *comparison,
                                           const struct mr_figure *figure)
{
    MR_FOR_EACH(change, &comparison->changes) {
        if (mr_figure_equals(&change->figure, figure))
            return change;
    }
    return NULL;
}

const struct mr_change *mr_comparison_tree_pss(const struct mr_comparison *comparison)
{
    const struct mr_figure pss = {.index = MR_PSS, .statistic = MR_MEAN};

    if (mr_headline_metric_of_sides(comparison->base, comparison->new) != MR_PSS)
        return NULL;
    return mr_comparison_find(comparison, &pss);
}

static bool is_null_in_any(const struct mr_runs *runs, enum mr_category category)
{
    MR_FOR_EACH(report, runs) {
        if (mr_category_is_null(&report->footprint.categories[category]))
            return true;
    }
    return false;
}

void mr_sides_fold_null_categories(const struct mr_runs *base, const struct mr_runs *new,
                                   double sizes[MR_CATEGORY_COUNT])
{
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (i != MR_UNKNOWN && sizes[i] > 0 &&
            (is_null_in_any(base, i) || is_null_in_any(new, i))) {
            sizes[MR_UNKNOWN] += sizes[i];
            sizes[i] = 0;
        }
    }
}
