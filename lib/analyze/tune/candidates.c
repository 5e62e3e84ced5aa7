/* Turns the variables of findings into environments to try. */
#include "analyze/tune/tuning.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

/* These variables hold lists, in which a later item overrides an earlier one. */
static const char *separator_of(const char *name)
{
    if (mr_text_ends_with(name, "_OPTIONS"))
        return " ";
    if (mr_text_ends_with(name, "MALLOC_CONF") || strcmp(name, "GODEBUG") == 0)
        return ",";
    return strcmp(name, "GLIBC_TUNABLES") == 0 ? ":" : NULL;
}

static int add_variable(struct mr_candidate *candidate, const struct mr_variable *variable)
{
    const size_t length = strlen(variable->name);
    const char *separator = separator_of(variable->name);
    char **slot = candidate->environment, *joined;

    while (*slot && !(strncmp(*slot, variable->name, length) == 0 && (*slot)[length] == '='))
        slot++;

    const char *before = *slot ? *slot + length + 1 : getenv(variable->name);

    if (!separator || !before || !before[0])
        before = separator = "";
    if (asprintf(&joined, "%s=%s%s%s", variable->name, before, separator, variable->value) < 0)
        return -ENOMEM;
    free(*slot);
    *slot = joined;
    candidate->saves = mr_bytes_add(candidate->saves, variable->saves);
    if (variable->heap_limit != 0) {
        candidate->heap_limit = variable->heap_limit;
        candidate->heap_live = variable->heap_live;
    }
    return 0;
}

static struct mr_candidate *add_candidate(struct mr_tuning *tuning)
{
    const struct mr_estimate none = {NAN, NAN, NAN};
    const struct mr_trial empty = {.mean = {{NAN, NAN}, {NAN, NAN}}, .memory = none, .speed = none};
    struct mr_candidate *candidate = &tuning->items[tuning->count++];

    *candidate = (struct mr_candidate){.screening = empty, .confirmation = empty};
    return candidate;
}

/* The last place is kept for the combination. */
static int list_candidates(struct mr_tuning *tuning)
{
    size_t remedies = 0;
    int result = 0;

    MR_FOR_EACH(finding, &tuning->findings) {
        remedies += finding->variable_count > 0;
        for (size_t i = 0; i < finding->variable_count && tuning->count + 1 < MR_CANDIDATES_MAX;
             i++)
            result = result ?: add_variable(add_candidate(tuning), &finding->variables[i]);
    }
    if (remedies < 2)
        return result;

    struct mr_candidate *together = add_candidate(tuning);

    MR_FOR_EACH(finding, &tuning->findings)
        if (finding->variable_count > 0)
            result = result ?: add_variable(together, &finding->variables[0]);
    return result;
}

int mr_tuning_begin(struct mr_tuning *tuning, const struct mr_report *first)
{
    /* The findings predict a median too, so that a warm-up dilutes neither. */
    if (!tuning->has_figure) {
        tuning->figure =
            (struct mr_figure){.index = (int)mr_headline_metric(first), .statistic = MR_P50};
        if (mr_phases_find(&first->phases, MR_PHASE_LOAD))
            strcpy(tuning->figure.phase, MR_PHASE_LOAD);
    }
    tuning->first = mr_tuning_measure(tuning, first);
    mr_findings_other_warnings(&first->findings, &first->warnings, &tuning->warnings);
    MR_FOR_EACH(finding, &first->findings)
        if (mr_findings_add(&tuning->findings, finding) < 0)
            return -ENOMEM;
    return list_candidates(tuning);
}

void mr_tuning_free(struct mr_tuning *tuning)
{
    for (struct mr_candidate *at = tuning->items; at < tuning->items + tuning->count; at++) {
        for (char **variable = at->environment; *variable; variable++)
            free(*variable);
        free(at->screening.items);
        free(at->confirmation.items);
    }
    tuning->count = 0;
    mr_findings_free(&tuning->findings);
    mr_warnings_free(&tuning->warnings);
}
