#include "recording/segment_recap.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

/* NULL if the slot is free. */
static struct mr_recap_process *process_in(const struct mr_recap *recap, size_t slot)
{
    return slot < recap->processes.count && recap->processes.items[slot].name
               ? &recap->processes.items[slot]
               : NULL;
}

static int replace_text(char **kept, const char *text)
{
    char *copy = strdup(text ? text : "");

    if (!copy)
        return -ENOMEM;
    free(*kept);
    *kept = copy;
    return 0;
}

static int take_join(struct mr_recap *recap, const struct mr_join *join)
{
    if (!MR_EXTEND(&recap->processes, (size_t)join->slot + 1))
        return -ENOMEM;
    recap->processes.items[join->slot].pid = join->pid;
    return replace_text(&recap->processes.items[join->slot].name, join->name);
}

static void take_leave(struct mr_recap *recap, uint32_t slot)
{
    struct mr_recap_process *process = process_in(recap, slot);

    if (process) {
        free(process->name);
        *process = (struct mr_recap_process){0};
    }
}

static void take_light(struct mr_recap *recap, const struct mr_light *light)
{
    for (size_t i = 0; i < light->count; i++) {
        struct mr_recap_process *process = process_in(recap, light->changed[i].slot);
        if (!process)
            continue;

        process->was_read = true;
        process->rss = light->changed[i].rss;
        process->swap = light->changed[i].swap;
    }
}

static int take_heavy(struct mr_recap *recap, const struct mr_heavy *heavy)
{
    struct mr_gauges *gauges = &recap->heavy.gauges;

    if (heavy->gauges.count > 0 && !MR_RESERVE(gauges, heavy->gauges.count))
        return -ENOMEM;
    for (gauges->count = 0; gauges->count < heavy->gauges.count; gauges->count++)
        gauges->items[gauges->count] = heavy->gauges.items[gauges->count];

    MR_FOR_EACH(walked, &heavy->processes) {
        struct mr_recap_process *process = process_in(recap, walked->slot);

        if (process) {
            process->was_walked = true;
            process->pss = walked->pss;
        }
    }

    const struct mr_gauges own = *gauges;
    recap->heavy = *heavy;
    mr_heavy_drop_lists(&recap->heavy);
    recap->heavy.gauges = own;
    recap->heavy.reused = true; /* telling it again walks nothing */
    recap->has_heavy = true;
    return 0;
}

static int take_round(struct mr_recap *recap, const struct mr_round *round)
{
    if (!recap->account)
        recap->account = malloc(sizeof(*recap->account));
    if (!recap->account)
        return -ENOMEM;
    *recap->account = (struct mr_round){.last = true, .major_faults = MR_ABSENT};
    mr_round_add_whereabouts(recap->account, round);
    return 0;
}

static int take_origin(struct mr_recap *recap, const struct mr_origin *origin)
{
    if (!mr_origins_expect(recap->origins, origin->id))
        return 0;
    if (!MR_RESERVE(&recap->accounts, recap->accounts.count + 1) ||
        !mr_origins_keep(&recap->origins, origin))
        return -ENOMEM;
    recap->accounts.items[recap->accounts.count++] = (struct mr_account){.origin = origin->id};
    return 0;
}

static void take_allocations(struct mr_recap *recap, const struct mr_allocations *allocations)
{
    recap->tracker = *allocations;
    recap->tracker.changed = NULL;
    recap->tracker.count = 0;
    for (size_t i = 0; i < allocations->count; i++)
        if (allocations->changed[i].origin < recap->accounts.count)
            recap->accounts.items[allocations->changed[i].origin] = allocations->changed[i];
}

int mr_recap_take(struct mr_recap *recap, const struct mr_event *event)
{
    switch (event->kind) {
    case MR_EVENT_JOIN:
        return take_join(recap, &event->join);
    case MR_EVENT_LEAVE:
        take_leave(recap, event->leave);
        return 0;
    case MR_EVENT_LIGHT:
        take_light(recap, &event->light);
        return 0;
    case MR_EVENT_HEAVY:
        return take_heavy(recap, event->heavy);
    case MR_EVENT_WARNING:
        mr_warnings_add(&recap->warnings, event->warning->code, "%s", event->warning->message);
        return 0;
    case MR_EVENT_PHASE:
        return replace_text(&recap->phase, event->phase);
    case MR_EVENT_ROUND:
        return take_round(recap, event->round);
    case MR_EVENT_ORIGIN:
        return take_origin(recap, event->origin);
    case MR_EVENT_ALLOCATIONS:
        take_allocations(recap, event->allocations);
        return 0;
    default:
        return 0;
    }
}

/* Sends nothing after a failure, so that its users can read straight through. */
struct teller {
    struct mr_sink sink;
    int64_t time;
    int result;
};

static void tell(struct teller *teller, struct mr_event event)
{
    event.time = teller->time;
    if (teller->result == 0)
        teller->result = teller->sink.take(teller->sink.context, &event);
}

static void tell_slot(struct teller *teller, uint32_t slot, const struct mr_recap_process *now,
                      const struct mr_recap_process *known)
{
    const bool stayed = now && known && now->pid == known->pid;

    if (known && !stayed)
        tell(teller, (struct mr_event){.kind = MR_EVENT_LEAVE, .leave = slot});
    if (now && (!stayed || strcmp(now->name, known->name) != 0))
        tell(teller, (struct mr_event){.kind = MR_EVENT_JOIN, .join = {slot, now->pid, now->name}});
}

static void tell_origin(struct teller *teller, uint32_t id, const struct mr_kept_origin *kept)
{
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    const struct mr_origin origin = {id, kept->library, frames, kept->depth, kept->blamed};

    for (size_t i = 0; i < kept->depth; i++)
        frames[i] = kept->stack[i]->frame;
    tell(teller, (struct mr_event){.kind = MR_EVENT_ORIGIN, .origin = &origin});
}

static bool knows_warning(const struct mr_recap *known, const char *code)
{
    MR_FOR_EACH(warning, &known->warnings) {
        if (strcmp(warning->code, code) == 0)
            return true;
    }
    return false;
}

int mr_recap_tell_names(const struct mr_recap *recap, const struct mr_recap *known, int64_t time,
                        struct mr_sink sink)
{
    struct teller teller = {sink, time, 0};

    for (uint32_t slot = 0; slot < MR_MAX(recap->processes.count, known->processes.count); slot++)
        tell_slot(&teller, slot, process_in(recap, slot), process_in(known, slot));
    MR_FOR_EACH(warning, &recap->warnings) {
        if (!knows_warning(known, warning->code))
            tell(&teller, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = warning});
    }
    for (size_t id = mr_origins_count(known->origins); id < mr_origins_count(recap->origins); id++)
        tell_origin(&teller, (uint32_t)id, recap->origins->items[id]);
    if (recap->phase && (!known->phase || strcmp(recap->phase, known->phase) != 0))
        tell(&teller, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = recap->phase});
    return teller.result;
}

static void tell_readings(struct teller *teller, const struct mr_recap *recap, bool absent)
{
    MR_CLEANUP(mr_freep)
    struct mr_reading *readings = calloc(recap->processes.count + 1, sizeof(*readings));
    size_t count = 0;

    if (!readings) {
        teller->result = -ENOMEM;
        return;
    }
    for (uint32_t slot = 0; slot < recap->processes.count; slot++) {
        const struct mr_recap_process *process = &recap->processes.items[slot];

        if (process->was_read)
            readings[count++] = (struct mr_reading){slot, absent ? MR_ABSENT : process->rss,
                                                    absent ? MR_ABSENT : process->swap};
    }
    if (count > 0)
        tell(teller, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = {readings, count}});
}

static void tell_heavy(struct teller *teller, const struct mr_recap *recap)
{
    MR_CLEANUP(mr_freep)
    struct mr_process_pss *list = calloc(recap->processes.count + 1, sizeof(*list));
    struct mr_heavy heavy = recap->heavy;

    if (!list) {
        teller->result = -ENOMEM;
        return;
    }
    heavy.processes.items = list;
    for (uint32_t slot = 0; slot < recap->processes.count; slot++) {
        const struct mr_recap_process *process = &recap->processes.items[slot];

        if (process->was_walked)
            list[heavy.processes.count++] = (struct mr_process_pss){slot, process->pss};
    }
    tell(teller, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &heavy});
}

int mr_recap_tell_samples(const struct mr_recap *recap, int64_t time, struct mr_sink sink)
{
    struct teller teller = {sink, time, 0};
    struct mr_allocations allocations = recap->tracker;

    allocations.changed = recap->accounts.items;
    allocations.count = recap->accounts.count;
    tell_readings(&teller, recap, false);
    if (recap->has_heavy)
        tell_heavy(&teller, recap);
    if (recap->account)
        tell(&teller, (struct mr_event){.kind = MR_EVENT_ROUND, .round = recap->account});
    if (allocations.mode != MR_TRACK_OFF)
        tell(&teller, (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = &allocations});
    return teller.result;
}

int mr_recap_tell_absence(const struct mr_recap *recap, int64_t time, struct mr_sink sink)
{
    struct teller teller = {sink, time, 0};
    const struct mr_heavy nothing = mr_heavy_absent();

    tell_readings(&teller, recap, true);
    if (recap->has_heavy)
        tell(&teller, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &nothing});
    return teller.result;
}

void mr_recap_free(struct mr_recap *recap)
{
    MR_FOR_EACH(process, &recap->processes)
        free(process->name);
    free(recap->processes.items);
    mr_warnings_free(&recap->warnings);
    free(recap->phase);
    mr_gauges_free(&recap->heavy.gauges);
    free(recap->account);
    mr_origins_releasep(&recap->origins);
    free(recap->accounts.items);
    *recap = (struct mr_recap){0};
}
