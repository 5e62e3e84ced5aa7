#include "model/figure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static const char *const statistic_names[MR_STATISTIC_COUNT] = {
    [MR_MEAN] = "mean", [MR_PEAK] = "peak", [MR_P50] = "p50",       [MR_P95] = "p95",
    [MR_LAST] = "last", [MR_AUC] = "auc",   [MR_GROWTH] = "growth",
};

static bool take_subject(struct mr_figure *figure, const char *text, size_t length)
{
    char name[32];

    snprintf(name, sizeof(name), "%.*s", (int)MR_MIN(length, sizeof(name)), text);
    figure->subject = mr_metric_find(name) >= 0 ? MR_SUBJECT_METRIC : MR_SUBJECT_CATEGORY;
    figure->index =
        figure->subject == MR_SUBJECT_METRIC ? mr_metric_find(name) : mr_category_find(name);
    return figure->index >= 0;
}

static int refuse_subject(const char *name, int length, struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer metrics = {0};

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        mr_buffer_printf(&metrics, "%s%s", i > 0 ? ", " : "", mr_metrics[i].name);
    return mr_error_set(error, -EINVAL,
                        "'%.*s' is neither a metric (%s) nor a category (such as heap or "
                        "malloc_arenas)",
                        length, name, mr_buffer_text(&metrics));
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
    if (!take_subject(figure, name, (size_t)(dot - name)))
        return refuse_subject(name, (int)(dot - name), error);
    for (figure->statistic = 0; *dot && figure->statistic < MR_STATISTIC_COUNT;
         figure->statistic++) {
        if (mr_text_same_name(dot + 1, statistic_names[figure->statistic]))
            return 0;
    }
    return mr_error_set(error, -EINVAL,
                        "'%s' must end in .mean, .peak, .p50, .p95, .last, .auc or .growth", text);
}

struct mr_figure_name mr_figure_name(const struct mr_figure *figure)
{
    struct mr_figure_name name = {"score"};

    if (figure->subject != MR_SUBJECT_SCORE)
        snprintf(name.text, sizeof(name.text), "%s%s%s.%s", figure->phase,
                 figure->phase[0] ? ":" : "",
                 figure->subject == MR_SUBJECT_METRIC ? mr_metrics[figure->index].name
                                                      : mr_categories[figure->index].name,
                 statistic_names[figure->statistic]);
    return name;
}

bool mr_figure_equals(const struct mr_figure *a, const struct mr_figure *b)
{
    return a->subject == b->subject && a->index == b->index && a->statistic == b->statistic &&
           strcmp(a->phase, b->phase) == 0;
}

enum mr_unit mr_figure_unit(const struct mr_figure *figure)
{
    if (figure->subject == MR_SUBJECT_SCORE)
        return MR_UNIT_SCORE;
    if (figure->statistic == MR_AUC)
        return MR_UNIT_BYTE_SECONDS;
    return figure->statistic == MR_GROWTH ? MR_UNIT_BYTES_A_SECOND : MR_UNIT_BYTES;
}
