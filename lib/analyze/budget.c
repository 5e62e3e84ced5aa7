#include "analyze/budget.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "analyze/compare/runs.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

static int parse_limit(struct mr_budget *budget, char *text, struct mr_error *error)
{
    static const char *const examples[] = {
        [MR_UNIT_BYTES] = "a size, such as 512M",
        [MR_UNIT_BYTE_SECONDS] = "a size times a second, such as 20G",
        [MR_UNIT_BYTES_A_SECOND] = "a size a second, such as 100K/s",
    };
    enum mr_unit unit = mr_figure_unit(&budget->figure);
    uint64_t bytes = 0;

    if (unit == MR_UNIT_SCORE)
        return mr_error_set(error, -EINVAL,
                            "a higher score is better, so it has no budget; 'memrecorder compare' "
                            "shows its change");
    if (unit == MR_UNIT_BYTES_A_SECOND && mr_text_ends_with(text, "/s"))
        text[strlen(text) - 2] = '\0';

    int result = mr_units_parse_size(text, &bytes);

    if (result == -ERANGE)
        return mr_error_set(error, -EINVAL, "'%s' is too large", text);
    if (result < 0)
        return mr_error_set(error, -EINVAL, "'%s' is not %s", text, examples[unit]);
    budget->limit = (double)bytes;
    return 0;
}

int mr_budgets_add(struct mr_budgets *limits, const char *text, struct mr_error *error)
{
    MR_CLEANUP(mr_freep) char *figure = strdup(text);
    struct mr_budget budget = {.value = NAN};

    if (!figure)
        return mr_error_set(error, -ENOMEM, "out of memory");

    char *equals = strrchr(figure, '='); /* a phase's name may hold one too */

    if (!equals)
        return mr_error_set(error, -EINVAL,
                            "'%s' has no limit: write [PHASE:]NAME.STAT=SIZE, as in rss.peak=512M",
                            text);
    *equals = '\0';
    if (mr_figure_parse(&budget.figure, figure, error) < 0 ||
        parse_limit(&budget, equals + 1, error) < 0)
        return -EINVAL;
    if (MR_APPEND(limits, budget) < 0)
        return mr_error_set(error, -ENOMEM, "out of memory");
    return 0;
}

/* A name that the run does not have is most often a typing mistake. */
static void warn_of_missing_phase(struct mr_report *report, const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};

    if (mr_phases_find(&report->phases, name))
        return;
    MR_FOR_EACH(phase, &report->phases)
        mr_buffer_printf(&names, "%s%s", names.length ? ", " : "", phase->name);
    mr_warnings_add(&report->warnings, "no_such_phase",
                    "A budget names the phase '%s', but the run has %s%s.", name,
                    names.length ? "only " : "none: --ready, --load and 'mark' begin them",
                    mr_buffer_text(&names));
}

/*
 * Returns NaN if the figure was not measured, or if memory that no walk saw could exceed the limit.
 */
static double measure_budget(struct mr_report *report, const struct mr_budget *wanted)
{
    double margin;
    const double value = mr_report_bounds(report, &wanted->figure, &margin);

    if (wanted->figure.subject == MR_SUBJECT_WORKING_SET && !report->start.cgroup.is_target)
        mr_warnings_add(
            &report->warnings, "no_cgroup",
            "working_set is a figure of a cgroup: record with --cgroup or --container.");
    if (!(value <= wanted->limit && value + margin > wanted->limit))
        return value;
    mr_warnings_add(
        &report->warnings, "budget_undecided",
        "%s is within its limit in the page walks, but RSS had %s more that no walk saw, "
        "which could take it over. Raise --cpu-budget, or set the budget on rss.",
        mr_figure_name(&wanted->figure).text,
        mr_units_size(wanted->figure.statistic == MR_AUC
                          ? (uint64_t)(margin / mr_clock_seconds(report->duration))
                          : (uint64_t)margin)
            .text);
    return NAN;
}

int mr_budgets_judge(const struct mr_budgets *limits, struct mr_report *report)
{
    bool sound = mr_run_is_sound(report);
    int failed = 0;

    report->budgets.count = 0;
    MR_FOR_EACH(wanted, limits) {
        struct mr_budget *budget = MR_PUSH(&report->budgets);
        if (!budget)
            return -ENOMEM;

        *budget = *wanted;
        budget->value = measure_budget(report, wanted);
        budget->passes = sound && islessequal(budget->value, budget->limit);
        failed += !budget->passes;
        if (wanted->figure.phase[0])
            warn_of_missing_phase(report, wanted->figure.phase);
    }
    if (sound)
        report->outcome = failed ? MR_OUTCOME_OVER_BUDGET : MR_OUTCOME_OK;
    return failed;
}
