#include "recording/segment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"

/* Returns NULL if the slot is free. */
static struct mr_process_state *process_in(const struct mr_run_state *state, size_t slot)
{
    return slot < state->processes.count && state->processes.items[slot].name
               ? &state->processes.items[slot]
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

static int remember_join(struct mr_run_state *state, const struct mr_join *join)
{
    if (!MR_EXTEND(&state->processes, (size_t)join->slot + 1))
        return -ENOMEM;
    state->processes.items[join->slot].pid = join->pid;
    return replace_text(&state->processes.items[join->slot].name, join->name);
}

static void remember_leave(struct mr_run_state *state, uint32_t slot)
{
    struct mr_process_state *process = process_in(state, slot);

    if (process) {
        free(process->name);
        *process = (struct mr_process_state){0};
    }
}

static void remember_light(struct mr_run_state *state, const struct mr_light *light)
{
    for (size_t i = 0; i < light->count; i++) {
        struct mr_process_state *process = process_in(state, light->changed[i].slot);
        if (!process)
            continue;

        process->was_read = true;
        process->rss = light->changed[i].rss;
        process->swap = light->changed[i].swap;
    }
}

static int remember_heavy(struct mr_run_state *state, const struct mr_heavy *heavy)
{
    struct mr_counter_list counters = state->heavy.counters;

    if (heavy->counters.count > 0 && !MR_RESERVE(&counters, heavy->counters.count))
        return -ENOMEM;
    for (counters.count = 0; counters.count < heavy->counters.count; counters.count++)
        counters.items[counters.count] = heavy->counters.items[counters.count];

    MR_FOR_EACH(walked, &heavy->processes) {
        struct mr_process_state *process = process_in(state, walked->slot);

        if (process) {
            process->was_walked = true;
            process->pss = walked->pss;
        }
    }

    state->heavy = *heavy;
    mr_heavy_drop_lists(&state->heavy);
    state->heavy.counters = counters;
    state->heavy.reused = true; /* restating it walks nothing */
    state->has_heavy = true;
    return 0;
}

static int remember_origin(struct mr_run_state *state, const struct mr_origin *origin)
{
    if (!mr_origins_expect(state->origins, origin->id))
        return 0;
    if (!MR_RESERVE(&state->accounts, state->accounts.count + 1) ||
        !mr_origins_keep(&state->origins, origin))
        return -ENOMEM;
    state->accounts.items[state->accounts.count++] = (struct mr_account){.origin = origin->id};
    return 0;
}

static void remember_allocations(struct mr_run_state *state,
                                 const struct mr_allocations *allocations)
{
    state->tracker = *allocations;
    state->tracker.changed = NULL;
    state->tracker.count = 0;
    for (size_t i = 0; i < allocations->count; i++)
        if (allocations->changed[i].origin < state->accounts.count)
            state->accounts.items[allocations->changed[i].origin] = allocations->changed[i];
}

static int remember_event(struct mr_run_state *state, const struct mr_event *event)
{
    switch (event->kind) {
    case MR_EVENT_JOIN:
        return remember_join(state, &event->join);
    case MR_EVENT_LEAVE:
        remember_leave(state, event->leave);
        return 0;
    case MR_EVENT_LIGHT:
        remember_light(state, &event->light);
        return 0;
    case MR_EVENT_HEAVY:
        return remember_heavy(state, event->heavy);
    case MR_EVENT_CGROUP:
        state->has_cgroup = true;
        state->cgroup = *event->cgroup;
        return 0;
    case MR_EVENT_WARNING:
        mr_warnings_add(&state->warnings, event->warning->code, "%s", event->warning->message);
        return 0;
    case MR_EVENT_PHASE:
        return replace_text(&state->phase, event->phase);
    case MR_EVENT_ROUND:
        state->has_round = true;
        state->round =
            (struct mr_round){.last = true, .major_faults = MR_ABSENT, .stall = MR_ABSENT};
        mr_round_add_page_locations(&state->round, event->round);
        return 0;
    case MR_EVENT_ORIGIN:
        return remember_origin(state, event->origin);
    case MR_EVENT_ALLOCATIONS:
        remember_allocations(state, event->allocations);
        return 0;
    default:
        return 0;
    }
}

/* A sender sends nothing after a failure, so its users check `result` only at the end. */
struct sender {
    struct mr_sink sink;
    int64_t time;
    int result;
};

static void send_event(struct sender *sender, struct mr_event event)
{
    event.time = sender->time;
    if (sender->result == 0)
        sender->result = sender->sink.take(sender->sink.context, &event);
}

static void send_slot(struct sender *sender, uint32_t slot, const struct mr_process_state *now,
                      const struct mr_process_state *known)
{
    const bool stayed = now && known && now->pid == known->pid;

    if (known && !stayed)
        send_event(sender, (struct mr_event){.kind = MR_EVENT_LEAVE, .leave = slot});
    if (now && (!stayed || strcmp(now->name, known->name) != 0))
        send_event(sender,
                   (struct mr_event){.kind = MR_EVENT_JOIN, .join = {slot, now->pid, now->name}});
}

static void send_origin(struct sender *sender, uint32_t id, const struct mr_kept_origin *kept)
{
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    const struct mr_origin origin = {id, kept->library, frames, kept->depth, kept->blamed};

    for (size_t i = 0; i < kept->depth; i++)
        frames[i] = kept->stack[i]->frame;
    send_event(sender, (struct mr_event){.kind = MR_EVENT_ORIGIN, .origin = &origin});
}

/* Sends the processes, warnings, origins and phase, as far as they differ from those in `known`. */
static void send_names(struct sender *sender, const struct mr_run_state *state,
                       const struct mr_run_state *known)
{
    for (uint32_t slot = 0; slot < MR_MAX(state->processes.count, known->processes.count); slot++)
        send_slot(sender, slot, process_in(state, slot), process_in(known, slot));
    MR_FOR_EACH(warning, &state->warnings) {
        if (!mr_warnings_find(&known->warnings, warning->code))
            send_event(sender, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = warning});
    }
    for (size_t id = mr_origins_count(known->origins); id < mr_origins_count(state->origins); id++)
        send_origin(sender, (uint32_t)id, state->origins->items[id]);
    if (state->phase && (!known->phase || strcmp(state->phase, known->phase) != 0))
        send_event(sender, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = state->phase});
}

static void send_readings(struct sender *sender, const struct mr_run_state *state, bool absent)
{
    MR_CLEANUP(mr_freep)
    struct mr_reading *readings = calloc(state->processes.count + 1, sizeof(*readings));
    size_t count = 0;

    if (!readings) {
        sender->result = -ENOMEM;
        return;
    }
    for (uint32_t slot = 0; slot < state->processes.count; slot++) {
        const struct mr_process_state *process = &state->processes.items[slot];

        if (process->was_read)
            readings[count++] = (struct mr_reading){slot, absent ? MR_ABSENT : process->rss,
                                                    absent ? MR_ABSENT : process->swap};
    }
    if (count > 0)
        send_event(sender, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = {readings, count}});
}

static void send_heavy(struct sender *sender, const struct mr_run_state *state)
{
    MR_CLEANUP(mr_freep)
    struct mr_process_pss *list = calloc(state->processes.count + 1, sizeof(*list));
    struct mr_heavy heavy = state->heavy;

    if (!list) {
        sender->result = -ENOMEM;
        return;
    }
    heavy.processes.items = list;
    for (uint32_t slot = 0; slot < state->processes.count; slot++) {
        const struct mr_process_state *process = &state->processes.items[slot];

        if (process->was_walked)
            list[heavy.processes.count++] = (struct mr_process_pss){slot, process->pss};
    }
    send_event(sender, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &heavy});
}

/* Sends the last sample of each kind. Call send_names() first. */
static void send_samples(struct sender *sender, const struct mr_run_state *state)
{
    struct mr_allocations allocations = state->tracker;

    allocations.changed = state->accounts.items;
    allocations.count = state->accounts.count;
    send_readings(sender, state, false);
    if (state->has_heavy)
        send_heavy(sender, state);
    if (state->has_cgroup)
        send_event(sender, (struct mr_event){.kind = MR_EVENT_CGROUP, .cgroup = &state->cgroup});
    if (state->has_round)
        send_event(sender, (struct mr_event){.kind = MR_EVENT_ROUND, .round = &state->round});
    if (allocations.mode != MR_TRACK_OFF)
        send_event(sender,
                   (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = &allocations});
}

static void state_free(struct mr_run_state *state)
{
    MR_FOR_EACH(process, &state->processes)
        free(process->name);
    free(state->processes.items);
    mr_warnings_free(&state->warnings);
    free(state->phase);
    mr_counter_list_free(&state->heavy.counters);
    mr_origins_releasep(&state->origins);
    free(state->accounts.items);
    *state = (struct mr_run_state){0};
}

bool mr_segment_writer_can_begin(const struct mr_segment_writer *writer,
                                 const struct mr_event *next)
{
    return writer->started ? next->time / MR_MICROSECOND > writer->now / MR_MICROSECOND
                           : next->kind == MR_EVENT_START;
}

static void make_run_id(char run[MR_RUN_ID_BYTES])
{
    uint64_t id = 0;

    /* Early in a boot there is no entropy yet, and the loop must not wait for it. */
    if (getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id))
        id = (uint64_t)mr_clock_now();
    (void)snprintf(run, MR_RUN_ID_BYTES, "%016" PRIx64, id);
}

static int write_restatement(struct mr_segment_writer *writer)
{
    static const struct mr_run_state nothing;
    struct sender sender = {.sink = mr_recording_writer_sink(&writer->file)};

    send_event(&sender, (struct mr_event){.kind = MR_EVENT_START, .start = &writer->start});
    sender.time = writer->now;
    send_names(&sender, &writer->state, &nothing);
    send_samples(&sender, &writer->state);
    return sender.result;
}

int mr_segment_writer_begin(struct mr_segment_writer *writer, struct mr_outlet outlet)
{
    mr_segment_writer_end(writer);
    if (!writer->mark.run[0])
        make_run_id(writer->mark.run);

    /* Only a segment that has the run's real start is the first. */
    writer->mark.number = writer->started ? MR_MAX(writer->mark.number, 1) + 1 : 1;
    writer->mark.from = writer->now;
    writer->in_segment = true;
    writer->file = (struct mr_recording_writer){.outlet = outlet, .mark = writer->mark};

    const int result = writer->started ? write_restatement(writer) : 0;
    if (result < 0)
        mr_segment_writer_end(writer);
    return result;
}

static int update_writer(struct mr_segment_writer *writer, const struct mr_event *event)
{
    writer->now = MR_MAX(writer->now, event->time);
    if (event->kind != MR_EVENT_START)
        return remember_event(&writer->state, event);

    const int result = mr_target_set_command(&writer->target, event->start->command);
    writer->start = *event->start;
    writer->start.command = writer->target.command;
    writer->started = true;
    return result;
}

int mr_segment_writer_take(struct mr_segment_writer *writer, const struct mr_event *event)
{
    int result = update_writer(writer, event);

    if (result == 0 && writer->in_segment) {
        const struct mr_sink sink = mr_recording_writer_sink(&writer->file);

        result = sink.take(sink.context, event);
    }
    if (result < 0)
        mr_segment_writer_end(writer);
    return result;
}

void mr_segment_writer_end(struct mr_segment_writer *writer)
{
    mr_recording_writer_free(&writer->file);
    writer->in_segment = false;
}

void mr_segment_writer_free(struct mr_segment_writer *writer)
{
    mr_segment_writer_end(writer);
    mr_target_free(&writer->target);
    state_free(&writer->state);
}

static int forward(void *context, const struct mr_event *event)
{
    struct mr_splice *splice = context;
    struct mr_event shifted = *event;

    splice->now = MR_MAX(splice->now, event->time);
    shifted.time = splice->now - splice->origin;
    return splice->sink.take(splice->sink.context, &shifted);
}

static int forward_start(struct mr_splice *splice, const struct mr_start *original)
{
    struct mr_warning warning = {.code = "segments_missing"};
    struct mr_start start = *original;

    if (splice->started)
        return 0;
    splice->started = true;
    splice->origin = splice->now = splice->restating ? splice->mark.from : 0;
    start.unix_seconds += splice->origin / MR_SECOND;

    const int result = forward(splice, &(struct mr_event){.kind = MR_EVENT_START, .start = &start});
    if (result < 0 || !splice->restating)
        return result;
    (void)snprintf(warning.message, sizeof(warning.message),
                   "The segments of the run's first %s were deleted or not given. Figures and "
                   "times begin after that.",
                   mr_units_duration(splice->origin).text);
    return forward(splice, &(struct mr_event){.kind = MR_EVENT_WARNING, .warning = &warning});
}

/* Sends a warning, and a sample of each kind in which nothing was measured. */
static void send_gap(struct sender *sender, const struct mr_splice *splice)
{
    const struct mr_heavy nothing = mr_heavy_absent();
    const struct mr_cgroup_sample no_charge = mr_cgroup_sample_absent();
    struct mr_warning warning = {.code = "segments_gap"};

    (void)snprintf(warning.message, sizeof(warning.message),
                   "Nothing is recorded for %s after the first %s: a segment is missing, or the "
                   "disk was full or too slow. Sizes are absent in that gap and in any later one.",
                   mr_units_duration(MR_MAX(splice->mark.from - splice->now, 0)).text,
                   mr_units_duration(splice->now - splice->origin).text);
    send_event(sender, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = &warning});
    send_readings(sender, &splice->sent, true);
    if (splice->sent.has_heavy)
        send_event(sender, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &nothing});
    if (splice->sent.has_cgroup)
        send_event(sender, (struct mr_event){.kind = MR_EVENT_CGROUP, .cgroup = &no_charge});
}

/*
 * Sends what the segment restated and the sink lacks. It is called at the segment's first new
 * event, because a segment that was cut off before that may restate only a part.
 */
static int send_restated(struct mr_splice *splice)
{
    struct sender sender = {.sink = {forward, splice}, .time = splice->now};
    const bool adjoins = splice->mark.from == splice->now;

    if (!adjoins)
        send_gap(&sender, splice);
    sender.time = splice->mark.from;
    send_names(&sender, &splice->restated, &splice->sent);
    if (!adjoins || !splice->has_sent_event)
        send_samples(&sender, &splice->restated);
    state_free(&splice->sent);
    splice->sent = splice->restated;
    splice->restated = (struct mr_run_state){0};
    splice->restating = false;
    return sender.result;
}

static int splice_event(void *context, const struct mr_event *event)
{
    struct mr_splice *splice = context;

    if (event->kind == MR_EVENT_START)
        return forward_start(splice, event->start);
    if (splice->restating && event->time <= splice->mark.from)
        return remember_event(&splice->restated, event);

    int result = splice->restating ? send_restated(splice) : 0;
    if (result == 0)
        result = remember_event(&splice->sent, event);
    splice->has_sent_event = true;
    splice->ended = event->kind == MR_EVENT_END;
    return result < 0 ? result : forward(splice, event);
}

struct mr_sink mr_splice_enter(struct mr_splice *splice, const struct mr_segment_mark *mark)
{
    splice->mark = *mark;
    splice->restating = mark->number > 1;
    state_free(&splice->restated);
    return mark->number > 0 ? (struct mr_sink){splice_event, splice} : splice->sink;
}

void mr_splice_free(struct mr_splice *splice)
{
    state_free(&splice->sent);
    state_free(&splice->restated);
}
