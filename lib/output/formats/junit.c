/* JUnit XML: a test case for each budget or gate. It has a failure only if one does not pass. */
#include "output/format.h"

#include <math.h>

#include "base/clock.h"
#include "base/containers.h"
#include "output/web/web.h"

enum result {
    PASSED,
    FAILURE,
    ERROR,
    SKIPPED,
    RESULT_COUNT
};

/* The cases are gathered first, since the suite's tag counts them. */
struct suite {
    struct mr_phrase name;
    struct mr_buffer cases;
    struct mr_buffer title, message; /* of the next case; raw */
    size_t counts[RESULT_COUNT], total;
};

static void suite_free(struct suite *suite)
{
    mr_buffer_free(&suite->cases);
    mr_buffer_free(&suite->title);
    mr_buffer_free(&suite->message);
}

static void put_attribute(struct mr_buffer *out, const char *name, const char *value)
{
    mr_buffer_printf(out, " %s=\"", name);
    mr_web_text(out, value, SIZE_MAX);
    mr_buffer_puts(out, "\"");
}

/* The message is given twice: GitLab shows an element's text, and Jenkins its attribute. */
static void end_case(struct suite *suite, enum result result)
{
    static const char *const tags[RESULT_COUNT] = {"system-out", "failure", "error", "skipped"};
    struct mr_buffer *out = &suite->cases;

    mr_buffer_puts(out, "    <testcase");
    put_attribute(out, "classname", suite->name.text);
    put_attribute(out, "name", mr_buffer_text(&suite->title));
    mr_buffer_printf(out, " time=\"0\">\n      <%s", tags[result]);
    if (result != PASSED)
        put_attribute(out, "message", mr_buffer_text(&suite->message));
    mr_buffer_puts(out, ">");
    mr_web_text(out, mr_buffer_text(&suite->message), SIZE_MAX);
    mr_buffer_printf(out, "</%s>\n    </testcase>\n", tags[result]);
    out->failed |= suite->title.failed || suite->message.failed;
    mr_buffer_clear(&suite->title);
    mr_buffer_clear(&suite->message);
    suite->counts[result]++;
    suite->total++;
}

static void put_suite(struct mr_buffer *out, const struct suite *suite, const struct mr_runs *runs,
                      const struct mr_warnings *warnings)
{
    double seconds = 0;

    MR_FOR_EACH(report, runs)
        seconds += mr_clock_seconds(report->duration);
    mr_buffer_printf(out,
                     "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
                     "  <testsuite name=\"memrecorder\" tests=\"%zu\" failures=\"%zu\" "
                     "errors=\"%zu\" skipped=\"%zu\" time=\"%.3f\">\n%s    <system-err>",
                     suite->total, suite->counts[FAILURE], suite->counts[ERROR],
                     suite->counts[SKIPPED], seconds, mr_buffer_text(&suite->cases));
    MR_FOR_EACH(warning, warnings) {
        mr_web_wrap(out, "warning: ", warning->message, SIZE_MAX, "\n");
    }
    MR_FOR_EACH(finding, mr_runs_findings(runs)) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

        mr_describe_finding(&text, finding);
        mr_web_wrap(out, "finding: ", mr_finding_title(finding).text, SIZE_MAX, " ");
        mr_web_text(out, mr_buffer_text(&text), SIZE_MAX);
        mr_web_wrap(out, "\n    ", finding->remedy, SIZE_MAX, "\n");
        out->failed |= text.failed;
    }
    mr_buffer_puts(out, "</system-err>\n  </testsuite>\n</testsuites>\n");
    out->failed |= suite->cases.failed;
}

static void add_outcome_case(struct suite *suite, const char *title, const struct mr_runs *runs)
{
    const struct mr_phrase failure = mr_runs_failure(runs);

    mr_buffer_puts(&suite->title, title);
    mr_buffer_puts(&suite->message,
                   failure.text[0] ? failure.text : mr_count_of(runs->count, "run").text);
    end_case(suite, failure.text[0] ? ERROR : PASSED);
}

static void add_budget_case(struct suite *suite, const struct mr_runs *runs,
                            const struct mr_budget *budget)
{
    const struct mr_phrase limit = mr_amount(mr_figure_unit(&budget->figure), budget->limit);

    mr_buffer_printf(&suite->title, "%s is at most %s", mr_figure_name(&budget->figure).text,
                     limit.text);
    if (isnan(budget->value))
        mr_buffer_puts(&suite->message, mr_why_unmeasured(runs, &budget->figure).text);
    else
        mr_buffer_printf(&suite->message, "%s, limit %s",
                         mr_amount(mr_figure_unit(&budget->figure), budget->value).text,
                         limit.text);
    if (!budget->passes && budget->value <= budget->limit)
        mr_buffer_puts(&suite->message, "; a failed run passes no budget");
    end_case(suite, budget->passes ? PASSED : FAILURE);
}

void mr_output_runs_junit(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_runs *runs)
{
    MR_CLEANUP(suite_free) struct suite suite = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};

    (void)style;
    mr_runs_merge_warnings(&warnings, runs);
    for (struct mr_runs group = {0}; mr_runs_next_group(runs, &group);) {
        struct mr_budgets budgets = {0};

        suite.name = mr_runs_title(&group);
        out->failed |= !mr_runs_worst_budgets(&budgets, &group);
        add_outcome_case(&suite, "every run ends well", &group);
        MR_FOR_EACH(budget, &budgets)
            add_budget_case(&suite, &group, budget);
        free(budgets.items);
    }
    put_suite(out, &suite, runs, &warnings);
}

static void add_gate_case(struct suite *suite, const struct mr_change *change,
                          const struct mr_sequence *sequence)
{
    static const enum result results[MR_VERDICT_COUNT] = {
        [MR_INCONCLUSIVE] = SKIPPED, [MR_REGRESSED] = FAILURE};
    const struct mr_figure *figure = &change->figure;

    mr_buffer_puts(&suite->title, mr_figure_name(figure).text);
    if (isnan(change->difference)) {
        mr_buffer_puts(&suite->message, "not measured on both sides");
        end_case(suite, ERROR);
        return;
    }
    mr_buffer_printf(&suite->message, "%s: %s, from %s to %s; threshold %s",
                     mr_verdict_names[change->verdict], mr_difference_text(change).text,
                     mr_amount(mr_figure_unit(figure), change->base.mean).text,
                     mr_amount(mr_figure_unit(figure), change->new.mean).text,
                     mr_amount(mr_figure_unit(figure), change->threshold).text);
    if (!isnan(change->low))
        mr_buffer_printf(&suite->message, "; interval %s", mr_interval_text(change).text);
    for (size_t i = 0; sequence && i < sequence->count; i++) {
        if (sequence->items[i].change == change && sequence->items[i].moves.count > 0) {
            mr_buffer_puts(&suite->message, ". ");
            mr_describe_moves(&suite->message, sequence, &sequence->items[i], SIZE_MAX);
        }
    }
    end_case(suite, results[change->verdict]);
}

void mr_output_comparison_junit(struct mr_buffer *out, const struct mr_style *style,
                                const struct mr_comparison *comparison)
{
    MR_CLEANUP(suite_free) struct suite suite = {.name = mr_runs_title(comparison->new)};
    const enum result passing = comparison->verdict == MR_INCONCLUSIVE ? SKIPPED : PASSED;

    (void)style;
    mr_buffer_puts(&suite.title, "verdict");
    mr_buffer_puts(&suite.message, mr_verdict_text(comparison).text);
    if (comparison->cause != MR_CAUSE_UNKNOWN)
        mr_buffer_printf(&suite.message, ". %s", mr_cause_text(comparison));
    end_case(&suite, comparison->passes ? passing : comparison->unmeasured ? ERROR : FAILURE);
    add_outcome_case(&suite, "every base run ends well", comparison->base);
    add_outcome_case(&suite, "every new run ends well", comparison->new);
    MR_FOR_EACH(change, &comparison->changes) {
        if (change->gates)
            add_gate_case(&suite, change, comparison->sequence);
    }
    put_suite(out, &suite, comparison->new, &comparison->warnings);
}
