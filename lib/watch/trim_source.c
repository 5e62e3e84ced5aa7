/* --trim-every: trims each process of the tree that can be trimmed, and sends MR_EVENT_TRIM. */
#include <errno.h>

#include "base/containers.h"
#include "base/units.h"
#include "proc/process.h"
#include "sample/snapshot.h"
#include "sample/source.h"
#include "trim/trim.h"
#include "watch/watch.h"

#define TIMEOUT (10 * MR_SECOND)
#define GRACE (500 * MR_MILLISECOND) /* for a request that is under way when the run ends */
#define PAUSE_MAX 32                 /* rounds between tries of a process that keeps refusing */
#define IDLE_MIN (20 * MR_MILLISECOND)

/* A process that may be trimmable. What is known of it holds until it calls exec. */
struct candidate {
    struct mr_member *member;
    struct mr_space_ref space;
    const struct mr_trim_method *method; /* once that has worked */
    struct mr_hotspot_flags hotspot;     /* from the snapshot that found the method */
    unsigned pause, rounds_to_wait;
    bool unsupported;
    bool idle;    /* the last request found the process idle */
    bool refused; /* the last request failed, for `reason` */
    struct mr_error reason;
};

struct trimming {
    struct mr_members members; /* for this round */
    struct {
        struct candidate *items;
        size_t count, capacity;
    } candidates;
    int64_t period;
    _Atomic int64_t cutoff;

    /* These describe the current round. */
    bool trimmed;
    bool undecided; /* a process may still be trimmed in a later round */
    uint64_t released;
    pid_t idle; /* a process that was idle in the round before too, or 0 */

    bool ever_trimmed;
};

static int open_trimming(struct mr_sampler *sampler, struct mr_error *error)
{
    const struct mr_action_options *actions = sampler->scheduler->actions;

    (void)error;
    if (actions->trim_every == 0)
        return 0;

    struct trimming *trimming = sampler->state = calloc(1, sizeof(*trimming));
    if (!trimming)
        return -ENOMEM;
    trimming->period = sampler->period = actions->trim_every;
    trimming->cutoff = INT64_MAX;
    sampler->due = actions->after;
    return 0;
}

static void close_candidate(struct candidate *candidate)
{
    mr_space_ref_close(&candidate->space);
    mr_member_releasep(&candidate->member);
}

static void close_trimming(void *state)
{
    struct trimming *trimming = state;

    mr_members_free(&trimming->members);
    MR_FOR_EACH(candidate, &trimming->candidates)
        close_candidate(candidate);
    free(trimming->candidates.items);
    free(trimming);
}

static int prepare(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    const struct mr_tree *tree = &sampler->scheduler->tree;
    struct trimming *trimming = sampler->state;

    if (reason == MR_SAMPLE_LAST || tree->members.count == 0)
        return 0;
    return mr_tree_copy_members(tree, &trimming->members) ?: 1;
}

static void drop_replaced(struct trimming *trimming)
{
    size_t kept = 0;

    MR_FOR_EACH(candidate, &trimming->candidates) {
        if (mr_space_ref_is_current(&candidate->space, &candidate->member->process))
            trimming->candidates.items[kept++] = *candidate;
        else
            close_candidate(candidate);
    }
    trimming->candidates.count = kept;
}

static void add_candidate(struct trimming *trimming, struct mr_member *member)
{
    const struct mr_process *process = &member->process;
    struct mr_space_ref space = MR_SPACE_REF_NONE;

    MR_FOR_EACH(candidate, &trimming->candidates)
        if (candidate->member == member)
            return;
    if (!mr_trim_may_apply(process) || mr_space_ref_open(&space, process) < 0)
        return;

    struct candidate *added = MR_PUSH(&trimming->candidates);
    if (!added) {
        mr_space_ref_close(&space);
        return;
    }
    *added = (struct candidate){.member = mr_member_retain(member), .space = space};
}

/* Only the first trim of a process needs a snapshot. */
static int trim_candidate(struct candidate *candidate, struct mr_trim_effect *effect,
                          struct mr_trim_wait wait, struct mr_error *error)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    const struct mr_process *process = &candidate->member->process;

    if (candidate->method)
        return mr_trim_apply(effect, &candidate->method, process, NULL, &candidate->hotspot, wait,
                             error);
    if (mr_snapshot_take(&snapshot, process, NULL, NULL, error) < 0)
        return -EAGAIN;

    candidate->hotspot = snapshot.layout.hotspot;
    int result = mr_trim_find(&candidate->method, process, &snapshot.layout, error);
    if (result == 0)
        return mr_trim_apply(effect, &candidate->method, process, &snapshot.layout,
                             &candidate->hotspot, wait, error);
    candidate->unsupported = result != -EAGAIN;
    return result;
}

/* Idle processes, such as the shells around a server, together take half a period at most. */
static struct mr_trim_wait wait_per_candidate(const struct trimming *trimming)
{
    const int64_t share = trimming->period / 2 / (int64_t)trimming->candidates.count;

    return (struct mr_trim_wait){mr_deadline_after(TIMEOUT, &trimming->cutoff),
                                 MR_MAX(share, IDLE_MIN)};
}

/* A process that has just gone idle is examined again, as another method may reach it. */
static void mark_idle(struct trimming *trimming, struct candidate *candidate)
{
    if (candidate->idle)
        trimming->idle = candidate->member->process.pid;
    else
        candidate->method = NULL;
    candidate->idle = trimming->undecided = true;
}

static void try_candidate(struct trimming *trimming, struct candidate *candidate)
{
    struct mr_trim_effect effect;
    struct mr_error error;
    const int result = trim_candidate(candidate, &effect, wait_per_candidate(trimming), &error);

    candidate->refused = false;
    if (result == -ETIME) {
        mark_idle(trimming, candidate);
        return;
    }
    candidate->idle = false;
    if (result == 0) {
        trimming->trimmed = true;
        trimming->released += effect.released == MR_ABSENT ? 0 : effect.released;
        candidate->pause = 0;
        return;
    }
    /* A process that is starting or ending gets another round before the user hears of it. */
    if ((result == -EAGAIN && candidate->pause == 0) ||
        mr_process_is_gone(&candidate->member->process)) {
        trimming->undecided = true;
    } else {
        candidate->refused = true;
        candidate->reason = error;
    }
    candidate->method = NULL;
    candidate->unsupported |= result == -ENOTSUP;
    candidate->rounds_to_wait = candidate->pause;
    candidate->pause = MR_MIN(candidate->pause * 2 + 1, PAUSE_MAX);
}

static void run_round(void *state)
{
    struct trimming *trimming = state;

    trimming->trimmed = trimming->undecided = false;
    trimming->released = 0;
    trimming->idle = 0;
    drop_replaced(trimming);
    MR_FOR_EACH(member, &trimming->members)
        add_candidate(trimming, *member);
    mr_members_free(&trimming->members);

    MR_FOR_EACH(candidate, &trimming->candidates) {
        if (candidate->rounds_to_wait > 0)
            candidate->rounds_to_wait--;
        else if (!candidate->unsupported && trimming->cutoff == INT64_MAX)
            try_candidate(trimming, candidate);
    }
}

static void warn_of_round(const struct trimming *trimming, struct mr_scheduler *scheduler)
{
    const char *setting = scheduler->pace.in_group ? "trim_every" : "--trim-every";
    struct mr_stream *stream = &scheduler->stream;
    const struct candidate *refusing = NULL;

    MR_FOR_EACH(candidate, &trimming->candidates) {
        if (candidate->refused)
            refusing = candidate;
    }
    /* A report drops no_way_in and trim_idle once it has a trim. */
    if (refusing)
        mr_stream_warn(stream, trimming->ever_trimmed ? "trim_failed" : "no_way_in",
                       refusing->unsupported
                           ? "%s cannot trim process %d: %s"
                           : "%s keeps trying, but one trim of process %d failed: %s",
                       setting, refusing->member->process.pid, refusing->reason.message);
    else if (!trimming->ever_trimmed && trimming->idle)
        mr_stream_warn(
            stream, "trim_idle",
            "%s found process %d idle, and the tracker trims only at an "
            "allocator call. Start it with --track-thread, or with MEMRECORDER_TRACK_THREAD=1",
            setting, trimming->idle);
    else if (!trimming->ever_trimmed && !trimming->undecided)
        mr_stream_warn(stream, "no_way_in",
                       "%s found no process that it can trim: it needs a HotSpot "
                       "JVM, or a command started with --track",
                       setting);
}

static int send_round(struct mr_sampler *sampler)
{
    struct mr_stream *stream = &sampler->scheduler->stream;
    struct trimming *trimming = sampler->state;

    if (trimming->trimmed)
        mr_stream_send(
            stream, (struct mr_event){.kind = MR_EVENT_TRIM, .trim.released = trimming->released});
    trimming->ever_trimmed |= trimming->trimmed;
    if (trimming->cutoff == INT64_MAX)
        warn_of_round(trimming, sampler->scheduler);
    return 0;
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    struct trimming *trimming = sampler->state;

    (void)member;
    if (notice == MR_NOTICE_STOPPING)
        trimming->cutoff = mr_clock_now() + GRACE;
}

const struct mr_source mr_source_trim = {
    .name = "periodic trim",
    .is_action = true,
    .open = open_trimming,
    .prepare = prepare,
    .sample = run_round,
    .send = send_round,
    .notify = notify,
    .close = close_trimming,
};
