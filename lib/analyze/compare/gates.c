/* Chooses the figures of a comparison, and which of them gate. */
#include "analyze/compare/compare.h"

#include <assert.h>
#include <errno.h>
#include <math.h>

#include "base/buffer.h"
#include "base/containers.h"

struct selection {
    struct mr_comparison *comparison;
    const struct mr_compare_options *options;
    bool both_sides_ran; /* each has a sound run */
    bool out_of_memory;
    uint64_t null_in_any_run, null_in_all_runs; /* a bit for each category */
    struct mr_buffer unmeasured, skipped;       /* lists of gates, for the warnings */
};

static_assert(MR_CATEGORY_COUNT <= 64, "a category has a bit of a uint64_t");

static bool is_named(const struct mr_compare_options *options, const struct mr_figure *figure)
{
    for (size_t i = 0; i < options->gate_count; i++) {
        if (mr_figure_equals(&options->gates[i], figure))
            return true;
    }
    return false;
}

/* A run that lacks a figure for one of these reasons is left out of it, and fails no gate. */
static bool may_lack(const struct mr_report *report, const struct mr_figure *figure)
{
    const bool is_metric = figure->subject == MR_SUBJECT_METRIC;

    if (figure->subject == MR_SUBJECT_SCORE ||
        (is_metric && report->footprint.metrics[figure->index].measured &&
         !mr_warnings_find(&report->warnings, "too_short")))
        return false;
    return (report->start.detail == MR_DETAIL_LIGHT && !(is_metric && figure->index == MR_RSS)) ||
           mr_warnings_find(&report->warnings, "too_short") || mr_figure_is_optional(figure);
}

/* If a run failed to measure the figure, the mean of the other runs does not stand for the side. */
static bool has_unmeasured_run(const struct mr_runs *runs, const struct mr_figure *figure)
{
    MR_FOR_EACH(report, runs) {
        if (mr_run_is_sound(report) && isnan(mr_report_figure(report, figure)) &&
            !may_lack(report, figure))
            return true;
    }
    return false;
}

static struct mr_spread spread_of(const struct mr_runs *runs, const struct mr_figure *figure)
{
    return mr_runs_spread(has_unmeasured_run(runs, figure) ? &(struct mr_runs){0} : runs, figure);
}

/*
 * Returns a bit for each category that is null in the run, whose memory then counts as `unknown`.
 */
static uint64_t null_categories(const struct mr_report *report)
{
    uint64_t bits = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_figure figure = {.subject = MR_SUBJECT_CATEGORY, .index = i};

        if (report->footprint.categories[i].present && isnan(mr_report_figure(report, &figure)))
            bits |= UINT64_C(1) << i;
    }
    return bits;
}

/* Collects the null categories of a side. Returns whether the side has a sound run. */
static bool scan_side(struct selection *selection, const struct mr_runs *runs)
{
    bool has_sound_run = false;

    MR_FOR_EACH(report, runs) {
        has_sound_run |= mr_run_is_sound(report);
        if (mr_run_is_sound(report) && report->footprint.classified) {
            const uint64_t bits = null_categories(report);

            selection->null_in_any_run |= bits;
            selection->null_in_all_runs &= bits;
        }
    }
    return has_sound_run;
}

static void list_figure(struct mr_buffer *list, const struct mr_figure *figure, const char *where)
{
    mr_buffer_printf(list, "%s%s%s", list->length > 0 ? ", " : "", mr_figure_name(figure).text,
                     where);
}

/* Most programs have no managed heap or hugetlb pages, and that needs no warning. */
static bool is_expected(const struct mr_comparison *comparison, const struct mr_figure *figure)
{
    return (figure->subject != MR_SUBJECT_COUNTER && !mr_figure_is_optional(figure)) ||
           mr_runs_spread(comparison->base, figure).max > 0 ||
           mr_runs_spread(comparison->new, figure).max > 0;
}

/* A gate that one side lacks either fails the comparison or stops being a gate. */
static void fail_or_skip_gate(struct selection *selection, struct mr_change *change)
{
    const bool named = change->named;
    const struct mr_figure *figure = &change->figure;
    const bool is_category = figure->subject == MR_SUBJECT_CATEGORY;
    const bool is_counter = figure->subject == MR_SUBJECT_COUNTER;
    const bool in_base =
        named ? change->base.count == 0 : has_unmeasured_run(selection->comparison->base, figure);
    const bool in_new =
        named ? change->new.count == 0 : has_unmeasured_run(selection->comparison->new, figure);

    /* The totals contain every category and counter, so they can replace a default one. */
    if ((in_base || in_new) && (named || !(is_category || is_counter))) {
        if (selection->both_sides_ran)
            list_figure(&selection->unmeasured, figure,
                        !in_new    ? " (base)"
                        : !in_base ? " (new)"
                                   : " (both sides)");
        return;
    }
    change->gates = false;
    if (!is_category && is_expected(selection->comparison, figure))
        list_figure(&selection->skipped, figure, "");
    selection->comparison->may_hide_growth |=
        mr_figure_is_optional(figure) && change->new.mean > MR_THRESHOLD_ABSOLUTE;
}

/* A figure that is not a gate gets no row if both sides have 0, or if it was never measured. */
static bool has_row(const struct selection *selection, const struct mr_change *change)
{
    const struct mr_figure *figure = &change->figure;

    if (change->base.count > 0 && change->new.count > 0)
        return change->base.max != 0 || change->new.max != 0;
    if (figure->subject == MR_SUBJECT_CATEGORY)
        return selection->null_in_any_run >> figure->index & 1;
    return change->gates ||
           (mr_figure_is_optional(figure) && (change->base.max > 0 || change->new.max > 0));
}

static void check_live_heap(struct mr_comparison *comparison, struct mr_change *change)
{
    const unsigned bases = mr_runs_bases(comparison->base, &change->figure) |
                           mr_runs_bases(comparison->new, &change->figure);

    change->inexact = !mr_bases_are_exact(bases);
    if (change->inexact && change->gates)
        mr_warnings_add(&comparison->warnings, "inexact_live_heap",
                        "heap_live does not come from the same kind of full collection at the end "
                        "of every run, so %s. 'bench' and 'record --final-gc' ask for one when "
                        "--load or --duration ends a run",
                        change->named ? "old garbage may move it" : "it is not used as a gate");
    change->gates &= change->named || !change->inexact;
}

static void add_figure(struct selection *selection, struct mr_figure figure, bool gates_by_default)
{
    struct mr_comparison *comparison = selection->comparison;
    const bool named = is_named(selection->options, &figure);
    struct mr_change change = {
        .figure = figure,
        .base = spread_of(comparison->base, &figure),
        .new = spread_of(comparison->new, &figure),
        .named = named,
        .gates = selection->options->gate_count > 0 ? named : gates_by_default,
    };

    if (mr_comparison_find(comparison, &figure))
        return;
    /*
     * `unknown` may hold a null category's memory in only some runs, which is no change in memory.
     */
    if (figure.subject == MR_SUBJECT_CATEGORY && figure.index == MR_UNKNOWN &&
        (selection->null_in_any_run & ~selection->null_in_all_runs) != 0) {
        change.incomparable = true;
        change.gates &= named;
        if (named)
            list_figure(&selection->unmeasured, &figure,
                        " (it holds other categories in some runs)");
    } else if (change.gates && (change.base.count == 0 || change.new.count == 0)) {
        fail_or_skip_gate(selection, &change);
    } else if (mr_figure_is_live_heap(&figure) && change.base.count > 0 && change.new.count > 0) {
        check_live_heap(comparison, &change);
    }
    if (!named && !has_row(selection, &change))
        return;
    change.difference = change.new.mean - change.base.mean;
    selection->out_of_memory |= MR_APPEND(&comparison->changes, change) < 0;
}

/* The metrics that gate by default come before the others. */
static void add_figures(struct selection *selection)
{
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metrics[i].gate == MR_GATE_FIRST)
            add_figure(selection, (struct mr_figure){.index = i, .statistic = MR_MEAN}, true);
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        if (mr_metrics[i].gate == MR_GATE_MEAN || mr_metrics[i].gate == MR_GATE_MEAN_AND_PEAK)
            add_figure(selection, (struct mr_figure){.index = i, .statistic = MR_MEAN}, true);
        if (mr_metrics[i].gate == MR_GATE_MEAN_AND_PEAK)
            add_figure(selection, (struct mr_figure){.index = i, .statistic = MR_PEAK}, true);
    }
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metrics[i].gate == MR_GATE_NONE)
            add_figure(selection, (struct mr_figure){.index = i, .statistic = MR_MEAN}, false);
    add_figure(selection, MR_LIVE_HEAP_FIGURE, true);
    add_figure(selection, MR_MALLOC_IN_USE_FIGURE, true);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        add_figure(
            selection,
            (struct mr_figure){.subject = MR_SUBJECT_CATEGORY, .index = i, .statistic = MR_MEAN},
            true);
    add_figure(selection, (struct mr_figure){.subject = MR_SUBJECT_SCORE}, false);
    for (size_t i = 0; i < selection->options->gate_count; i++)
        add_figure(selection, selection->options->gates[i], true);
}

static bool comes_before(const struct mr_change *a, const struct mr_change *b)
{
    if (a->figure.subject != b->figure.subject)
        return a->figure.subject < b->figure.subject;
    return a->figure.subject == MR_SUBJECT_CATEGORY && !isnan(a->difference) &&
           !(fabs(a->difference) <= fabs(b->difference));
}

/* An insertion sort is stable, so the metrics keep their order. */
static void sort_changes(struct mr_changes *changes)
{
    for (size_t i = 1; i < changes->count; i++) {
        const struct mr_change moved = changes->items[i];
        size_t at = i;

        for (; at > 0 && comes_before(&moved, &changes->items[at - 1]); at--)
            changes->items[at] = changes->items[at - 1];
        changes->items[at] = moved;
    }
}

static void warn_of_gates(struct selection *selection)
{
    struct mr_comparison *comparison = selection->comparison;
    bool has_gate = false, has_category_gate = false;
    const bool by_default = selection->options->gate_count == 0;

    MR_FOR_EACH(change, &comparison->changes) {
        has_gate |= change->gates;
        has_category_gate |= change->gates && change->figure.subject == MR_SUBJECT_CATEGORY;
    }
    MR_FOR_EACH(change, &comparison->changes) {
        if (by_default && has_category_gate && !change->gates &&
            change->figure.subject == MR_SUBJECT_CATEGORY)
            list_figure(&selection->skipped, &change->figure, "");
    }
    if (by_default && !has_category_gate)
        mr_buffer_printf(&selection->skipped, "%sthe categories",
                         selection->skipped.length ? ", " : "");
    if (selection->unmeasured.length > 0)
        mr_warnings_add(&comparison->warnings, "not_measured",
                        "the comparison cannot pass, since a gate was not measured for all or much "
                        "of a run: %s",
                        mr_buffer_text(&selection->unmeasured));
    else if (!has_gate)
        mr_warnings_add(&comparison->warnings, "not_measured",
                        "no figure was measured on both sides, so nothing can pass");
    if (selection->skipped.length > 0 && selection->both_sides_ran)
        mr_warnings_add(&comparison->warnings, "gate_skipped",
                        "not measured on both sides, and so not used as a gate: %s",
                        mr_buffer_text(&selection->skipped));
    comparison->unmeasured =
        selection->unmeasured.length > 0 || (!has_gate && selection->both_sides_ran);
    comparison->may_hide_growth |= comparison->unmeasured;
}

static bool has_warning(const struct mr_runs *runs, const char *code)
{
    MR_FOR_EACH(report, runs)
        if (mr_warnings_find(&report->warnings, code))
            return true;
    return false;
}

/* Returns true if the new side leaves more of its memory in a checkpoint image than the base. */
static bool has_moved_to_image(const struct mr_comparison *comparison)
{
    static const char *const codes[] = {"checkpoint_image", "lazy_restore"};
    double rise = 0;

    for (size_t i = 0; i < MR_COUNT_OF(codes); i++)
        if (has_warning(comparison->new, codes[i]) && !has_warning(comparison->base, codes[i]))
            return true;
    MR_FOR_EACH(change, &comparison->changes) {
        const struct mr_figure *figure = &change->figure;

        if (figure->subject == MR_SUBJECT_METRIC && figure->statistic == MR_MEAN &&
            !figure->phase[0] &&
            (figure->index == MR_IMAGE_MAPPED || figure->index == MR_IMAGE_CACHED))
            rise += change->difference;
    }
    return rise > MR_THRESHOLD_ABSOLUTE;
}

int mr_comparison_list_figures(struct mr_comparison *comparison,
                               const struct mr_compare_options *options)
{
    struct selection selection = {
        .comparison = comparison,
        .options = options,
        .null_in_all_runs = UINT64_MAX,
    };

    selection.both_sides_ran = scan_side(&selection, comparison->base);
    selection.both_sides_ran &= scan_side(&selection, comparison->new);
    add_figures(&selection);
    sort_changes(&comparison->changes);
    warn_of_gates(&selection);
    if (has_moved_to_image(comparison)) {
        comparison->may_hide_growth = true;
        mr_warnings_add(&comparison->warnings, "moved_to_image",
                        "the new side leaves more of its memory in a checkpoint image than the "
                        "base does. That is no saving, so no figure counts as improved");
    }

    const bool failed =
        selection.out_of_memory || selection.unmeasured.failed || selection.skipped.failed;

    mr_buffer_free(&selection.unmeasured);
    mr_buffer_free(&selection.skipped);
    return failed ? -ENOMEM : 0;
}
