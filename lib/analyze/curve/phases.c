#include "analyze/curve/phases.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"

static struct mr_phase *last_of(const struct mr_phases *phases)
{
    return &phases->items[phases->count - 1];
}

int mr_phasing_add_light(struct mr_phasing *phasing, int64_t time, uint64_t rss, uint64_t swap)
{
    phasing->has_light = true;
    phasing->rss = rss;
    phasing->swap = swap;
    if (!phasing->curves)
        return 0;
    return mr_curves_add_light(phasing->curves, time - last_of(&phasing->phases)->start, rss, swap);
}

int mr_phasing_add_heavy(struct mr_phasing *phasing, int64_t time, const struct mr_heavy *heavy)
{
    phasing->has_heavy = true;
    phasing->heavy = *heavy;
    mr_heavy_drop_lists(&phasing->heavy);
    if (!phasing->curves)
        return 0;
    return mr_curves_add_heavy(phasing->curves, time - last_of(&phasing->phases)->start, heavy);
}

void mr_phasing_add_peak(struct mr_phasing *phasing, uint64_t rss)
{
    if (phasing->curves)
        mr_curves_add_peak(phasing->curves, rss);
}

static int repeat_samples(const struct mr_phasing *phasing, struct mr_curves *curves, int64_t time)
{
    int result = 0;

    if (phasing->has_light)
        result = mr_curves_add_light(curves, time, phasing->rss, phasing->swap);
    if (phasing->has_heavy && result == 0)
        result = mr_curves_add_heavy(curves, time, &phasing->heavy);
    return result;
}

static bool is_taken(const struct mr_phases *phases, const char *name)
{
    MR_FOR_EACH(phase, phases) {
        if (strcmp(phase->name, name) == 0)
            return true;
    }
    return false;
}

/* `stem` is valid UTF-8, and is cut between characters to leave room for the number. */
static void number_name(char name[MR_PHASE_NAME_BYTES], const char *stem, int number)
{
    char suffix[16] = "";

    if (number > 1)
        (void)snprintf(suffix, sizeof(suffix), "-%d", number);

    size_t length = strnlen(stem, MR_PHASE_NAME_BYTES - 1 - strlen(suffix));

    while (length > 0 && ((unsigned char)stem[length] & 0xc0) == 0x80)
        length--;
    memcpy(name, stem, length);
    memcpy(name + length, suffix, strlen(suffix) + 1);
}

static int push_phase(struct mr_phases *phases, int64_t start, const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer stem = {0};
    struct mr_phase phase = {.start = start};
    int number = 1;

    /* As a recording stores it, so that a replay finds the same names to be equal. */
    mr_text_repair(&stem, name);
    do
        number_name(phase.name, mr_buffer_text(&stem), number++);
    while (is_taken(phases, phase.name));

    if (stem.failed || !MR_RESERVE(phases, phases->count + 1))
        return -ENOMEM;
    phases->items[phases->count++] = phase;
    return 0;
}

static void close_phase(struct mr_phase *phase, const struct mr_phasing *phasing,
                        const struct mr_curves *run, int64_t end)
{
    phase->duration = end - phase->start;
    mr_curves_report(phasing->curves ? phasing->curves : run, phase->duration, &phase->footprint);
    mr_reclaim_report(&phasing->reclaim, end, &phase->disclaim, &phase->trim);
}

static int renew_curves(struct mr_phasing *phasing)
{
    if (phasing->curves)
        mr_curves_free(phasing->curves);
    else
        phasing->curves = malloc(sizeof(*phasing->curves));
    if (!phasing->curves)
        return -ENOMEM;
    mr_curves_init(phasing->curves);
    return repeat_samples(phasing, phasing->curves, 0);
}

int mr_phasing_begin(struct mr_phasing *phasing, struct mr_curves *run, int64_t time,
                     const char *name)
{
    struct mr_phases *phases = &phasing->phases;

    if (phases->count == MR_PHASES_MAX)
        return -E2BIG;
    if (phases->count == 0 && (time == 0 || strcmp(name, MR_PHASE_STARTUP) == 0))
        return push_phase(phases, 0, name);
    if (phases->count == 0 && push_phase(phases, 0, MR_PHASE_STARTUP) < 0)
        return -ENOMEM;

    close_phase(last_of(phases), phasing, run, time);
    mr_reclaim_begin_stretch(&phasing->reclaim, time);
    if (repeat_samples(phasing, run, time) < 0 || push_phase(phases, time, name) < 0)
        return -ENOMEM;
    return renew_curves(phasing);
}

struct mr_first_response mr_phasing_response(const struct mr_phasing *phasing, int64_t time)
{
    const struct mr_heavy *heavy = &phasing->heavy;
    struct mr_first_response response = {.seen = true, .time = time, .rss = MR_ABSENT};

    /* The walk's own total, where there is one, is what the categories add up to. */
    if (phasing->has_heavy && heavy->metrics[MR_RSS] != MR_ABSENT)
        response.rss = heavy->metrics[MR_RSS];
    else if (phasing->has_light)
        response.rss = phasing->rss;
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        response.categories[i] = heavy->classified ? heavy->categories[i].rss : MR_ABSENT;
    return response;
}

int mr_phasing_report(const struct mr_phasing *phasing, const struct mr_curves *run,
                      struct mr_report *report)
{
    const struct mr_phases *phases = &phasing->phases;

    if (phases->count == 0)
        return 0;
    if (!MR_RESERVE(&report->phases, phases->count))
        return -ENOMEM;
    memcpy(report->phases.items, phases->items, phases->count * sizeof(*phases->items));
    report->phases.count = phases->count;
    close_phase(last_of(&report->phases), phasing, run, report->duration);
    return 0;
}

void mr_phasing_free(struct mr_phasing *phasing)
{
    if (phasing->curves)
        mr_curves_free(phasing->curves);
    free(phasing->curves);
    free(phasing->phases.items);
}
