#include "model/figure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/input/names.h"
#include "model/cgroup.h"

const char *const mr_statistic_names[MR_STATISTIC_COUNT] = {
    [MR_MEAN] = "mean", [MR_PEAK] = "peak", [MR_P50] = "p50",       [MR_P95] = "p95",
    [MR_LAST] = "last", [MR_AUC] = "auc",   [MR_GROWTH] = "growth",
};

#define SUBJECT_NAMES (MR_METRIC_COUNT + MR_COMMON_COUNTER_COUNT + MR_CATEGORY_COUNT + 1)

static const int subject_counts[MR_SUBJECT_SCORE] = {
    [MR_SUBJECT_METRIC] = MR_METRIC_COUNT,
    [MR_SUBJECT_COUNTER] = MR_COMMON_COUNTER_COUNT,
    [MR_SUBJECT_CATEGORY] = MR_CATEGORY_COUNT,
    [MR_SUBJECT_WORKING_SET] = 1,
};

static const char *subject_name(enum mr_subject subject, int index)
{
    if (subject == MR_SUBJECT_WORKING_SET)
        return mr_cgroup_sizes[MR_CGROUP_WORKING_SET].name;
    if (subject == MR_SUBJECT_COUNTER)
        return mr_common_counter_names[index];
    return subject == MR_SUBJECT_METRIC ? mr_metrics[index].name : mr_categories[index].name;
}

static int parse_subject(struct mr_figure *figure, const char *text, int length,
                         struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer metrics = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer suggestion = {0};
    const char *names[SUBJECT_NAMES];
    size_t count = 0;
    char name[32];

    (void)snprintf(name, sizeof(name), "%.*s", length, text);
    for (figure->subject = 0; figure->subject < MR_SUBJECT_SCORE; figure->subject++) {
        const size_t first = count;

        for (int i = 0; i < subject_counts[figure->subject]; i++)
            names[count++] = subject_name(figure->subject, i);
        figure->index = mr_names_find(name, names + first, count - first);
        if (figure->index >= 0)
            return 0;
    }
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        mr_buffer_printf(&metrics, "%s%s", i > 0 ? ", " : "", names[i]);
    return mr_error_set(error, -EINVAL,
                        "'%.*s' is neither a metric (%s) nor a category (such as heap or "
                        "malloc_arenas) nor a counter (such as heap_live or malloc_in_use) nor a "
                        "cgroup's working_set%s",
                        length, text, mr_buffer_text(&metrics),
                        mr_names_suggest(&suggestion, name, names, count));
}

int mr_figure_parse(struct mr_figure *figure, const char *text, struct mr_error *error)
{
    /* A phase's name may hold colons and dots of its own. */
    const char *colon = strrchr(text, ':');
    const char *name = colon ? colon + 1 : text;
    const char *dot = strchrnul(name, '.');

    *figure = (struct mr_figure){.subject = MR_SUBJECT_SCORE};
    if (mr_text_same_name(text, "score"))
        return 0;
    if (colon && (colon == text || colon - text >= MR_PHASE_NAME_BYTES))
        return mr_error_set(error, -EINVAL, "'%s': a phase's name has 1 to %d bytes", text,
                            MR_PHASE_NAME_BYTES - 1);
    if (colon)
        memcpy(figure->phase, text, (size_t)(colon - text));
    if (parse_subject(figure, name, (int)(dot - name), error) < 0)
        return -EINVAL;

    MR_CLEANUP(mr_buffer_free) struct mr_buffer suggestion = {0};
    const char *untyped = mr_figure_is_live_heap(figure) ? mr_statistic_names[MR_LAST] : "";
    const char *typed = *dot ? dot + 1 : untyped;
    const int statistic = mr_names_find(typed, mr_statistic_names, MR_STATISTIC_COUNT);

    if (statistic < 0)
        return mr_error_set(
            error, -EINVAL, "'%s' must end in .mean, .peak, .p50, .p95, .last, .auc or .growth%s",
            text, mr_names_suggest(&suggestion, typed, mr_statistic_names, MR_STATISTIC_COUNT));
    figure->statistic = (enum mr_statistic)statistic;
    return 0;
}

struct mr_figure_name mr_figure_name(const struct mr_figure *figure)
{
    struct mr_figure_name name = {"score"};

    if (figure->subject != MR_SUBJECT_SCORE)
        snprintf(name.text, sizeof(name.text), "%s%s%s.%s", figure->phase,
                 figure->phase[0] ? ":" : "", subject_name(figure->subject, figure->index),
                 mr_statistic_names[figure->statistic]);
    return name;
}

bool mr_figure_equals(const struct mr_figure *a, const struct mr_figure *b)
{
    return a->subject == b->subject && a->index == b->index && a->statistic == b->statistic &&
           strcmp(a->phase, b->phase) == 0;
}

bool mr_figure_is_live_heap(const struct mr_figure *figure)
{
    return figure->subject == MR_SUBJECT_COUNTER && figure->index == MR_HEAP_LIVE;
}

enum mr_unit mr_figure_unit(const struct mr_figure *figure)
{
    if (figure->subject == MR_SUBJECT_SCORE)
        return MR_UNIT_SCORE;
    if (figure->statistic == MR_AUC)
        return MR_UNIT_BYTE_SECONDS;
    return figure->statistic == MR_GROWTH ? MR_UNIT_BYTES_A_SECOND : MR_UNIT_BYTES;
}
