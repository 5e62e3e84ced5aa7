/*
 * Samples of a cgroup's own figures. For a tree that follows the cgroup, this also keeps the
 * members the same as the cgroup's. A poll reads only what is charged, and a sample reads all the
 * files.
 */
#include <errno.h>
#include <fcntl.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"
#include "proc/cgroup/cgroup.h"
#include "sample/source.h"

/* Polls come with light samples. Far from the limit, they are at least this far apart. */
#define POLL_PERIOD (200 * MR_MILLISECOND)

/* A cgroup that does not change gets a sample each interval, but no more often than this. */
#define SAMPLE_PERIOD MR_SECOND

/* A cgroup is near its limit with this share of it left, or room for this many of its last rise. */
#define NEAR_PERCENT 20
#define NEAR_RISES 4

/*
 * From there on, each halving of the room gets a walk that the CPU budget pays for later, down to
 * this share of the limit. They are given again after a while.
 */
#define FREE_WALK_PERCENT_MIN 2
#define FREE_WALKS_PERIOD (600 * MR_SECOND)

struct charges {
    const struct mr_cgroup *cgroup;
    struct mr_pids pids;
    struct mr_cgroup_sample sent;
    uint64_t kills_in_parent; /* as of the latest read */
    int64_t next_poll, next_sample;
    uint64_t room_at_free_walk;
    int64_t free_walks_renewal;
    bool has_lost_member; /* since the latest sample; the kernel may have killed it */
    bool has_been_near;
};

static bool is_followed(const struct mr_scheduler *scheduler)
{
    return scheduler->tree.reach == MR_REACH_LISTED;
}

/* Returns how many processes are in other pid namespaces, or a negative errno. */
static int follow_members(struct charges *charges, struct mr_scheduler *scheduler)
{
    struct mr_tree *tree = &scheduler->tree;
    const int foreign = mr_cgroup_members(charges->cgroup, &charges->pids);

    if (foreign < 0 && foreign != -ENOENT)
        return foreign;
    for (size_t i = tree->members.count; i-- > 0;)
        if (!mr_pids_has(&charges->pids, tree->members.items[i]->process.pid))
            mr_scheduler_remove(scheduler, tree->members.items[i]);
    MR_FOR_EACH(pid, &charges->pids)
        tree->has_new_root |= mr_tree_add_if_it_belongs(tree, *pid, 0);

    /* The owner of a group begins a new run when a process comes. */
    scheduler->awaits_members &=
        tree->members.count == 0 && foreign >= (scheduler->pace.in_group ? 1 : 0);
    return foreign;
}

static int open_cgroup(struct mr_sampler *sampler, struct mr_error *error)
{
    struct mr_scheduler *scheduler = sampler->scheduler;

    if (!scheduler->cgroup)
        return 0;

    struct charges *charges = sampler->state = calloc(1, sizeof(*charges));
    if (!charges)
        return -ENOMEM;
    charges->cgroup = scheduler->cgroup;
    charges->sent = mr_cgroup_sample_absent();
    if (!is_followed(scheduler))
        return 0;

    /* A cgroup that cannot be read is an error now, and only a warning once the run has begun. */
    struct mr_cgroup_sample first;
    int result = mr_cgroup_read(charges->cgroup, 0, &first, error);

    scheduler->awaits_members = true;
    if (result == 0 && (result = follow_members(charges, scheduler)) < 0)
        return mr_cgroup_fail_members(charges->cgroup, result, error);
    return MR_MIN(result, 0);
}

static void close_cgroup(void *state)
{
    struct charges *charges = state;

    mr_pids_free(&charges->pids);
    free(charges);
}

static bool is_due(struct mr_sampler *sampler)
{
    const struct mr_scheduler *scheduler = sampler->scheduler;
    const struct charges *charges = sampler->state;
    const int64_t now = scheduler->stream.time;

    if (charges->has_lost_member || (scheduler->intervals > 0 && now >= charges->next_sample))
        return true;
    if (now < scheduler->pace.next_light || now < charges->next_poll)
        return false;
    return !scheduler->pace.in_group || mr_cpu_account_can_pay(&sampler->account);
}

/* Processes that share a page each have it in their RSS, so that is scaled as their PSS is. */
static uint64_t mapped_shmem(const struct mr_tree *tree)
{
    uint64_t sum = 0;

    MR_FOR_EACH(member, &tree->members)
        sum += mr_shmem_share((*member)->status.rss_shmem, (*member)->categories);
    return sum;
}

static bool differs(uint64_t before, uint64_t now)
{
    return MR_MAX(before, now) - MR_MIN(before, now) > MR_MIN(before, now) / 100;
}

/* In a full cgroup the total stands still, while other memory takes the page cache's place. */
static bool may_have_changed(const struct charges *charges)
{
    const uint64_t *sent = charges->sent.bytes, current = mr_cgroup_current(charges->cgroup);

    return differs(sent[MR_CGROUP_CURRENT], current) ||
           current >= sent[MR_CGROUP_LIMIT] / 100 * (100 - NEAR_PERCENT);
}

/*
 * Exempts a recorder inside the cgroup from the OOM killer, which needs CAP_SYS_RESOURCE. Children
 * inherit oom_score_adj, so this is done near the limit and not at the start.
 */
static void avoid_oom_kill(struct charges *charges, struct mr_stream *stream)
{
    if (mr_cgroup_members(charges->cgroup, &charges->pids) < 0 ||
        !mr_pids_has(&charges->pids, getpid()))
        return;

    MR_CLEANUP(mr_closep) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    if (mr_io_write_all(fd, "-1000", 5) < 0 &&
        mr_cgroup_number(charges->cgroup->folder, "memory.oom.group") == 1)
        mr_stream_warn(stream, "recorder_at_risk",
                       "the recorder is in the cgroup, which is near its limit, and an OOM kill "
                       "would end all of its processes. Record from the host or from a sidecar, "
                       "or keep the recording with -o on a volume");
}

static void grant_walk(struct charges *charges, struct mr_scheduler *scheduler,
                       const struct mr_cgroup_sample *sample)
{
    const int64_t now = scheduler->stream.time;
    const uint64_t room = mr_cgroup_room(sample);

    if (now >= charges->free_walks_renewal)
        charges->free_walks_renewal = now + FREE_WALKS_PERIOD;
    else if (room >= charges->room_at_free_walk / 2)
        return;
    charges->room_at_free_walk = mr_cgroup_is_near_limit(sample, FREE_WALK_PERCENT_MIN) ? 0 : room;
    scheduler->pace.has_free_walk = true;
}

static void watch_limit(struct charges *charges, struct mr_scheduler *scheduler,
                        const struct mr_cgroup_sample *sample)
{
    const uint64_t room = mr_cgroup_room(sample), room_before = mr_cgroup_room(&charges->sent);
    const uint64_t rise = room_before == MR_ABSENT ? 0 : mr_bytes_less(room_before, room);
    const bool is_near = mr_cgroup_is_near_limit(sample, NEAR_PERCENT) || room / NEAR_RISES < rise;

    scheduler->pace.is_near_limit = is_near;
    if (is_near && rise > 0) {
        mr_pace_hurry(&scheduler->pace, scheduler->stream.time);
        grant_walk(charges, scheduler, sample);
    }
    if (is_near && !charges->has_been_near && !scheduler->pace.in_group)
        avoid_oom_kill(charges, &scheduler->stream);
    charges->has_been_near |= is_near;
}

/* A runtime removes a container's cgroup soon after a kill, but the parent's count remains. */
static uint64_t kills_of_removed(const struct charges *charges)
{
    const uint64_t in_parent = mr_cgroup_kills_in_parent(charges->cgroup);

    if (in_parent == MR_ABSENT || charges->kills_in_parent == MR_ABSENT)
        return charges->sent.oom_kills;
    return mr_bytes_add(charges->sent.oom_kills,
                        mr_bytes_less(in_parent, charges->kills_in_parent));
}

static struct mr_cgroup_sample read_sample(struct charges *charges, struct mr_scheduler *scheduler)
{
    const uint64_t in_parent = mr_cgroup_kills_in_parent(charges->cgroup);
    struct mr_cgroup_sample sample;
    struct mr_error error;
    const int result =
        mr_cgroup_read(charges->cgroup, mapped_shmem(&scheduler->tree), &sample, &error);

    if (result == -ENOENT)
        sample.oom_kills = kills_of_removed(charges);
    else if (result < 0)
        mr_stream_warn(&scheduler->stream, "cgroup_unreadable", "%.400s", error.message);
    charges->kills_in_parent = result == -ENOENT ? MR_ABSENT : in_parent;

    /* The run ends with its last process, and what that leaves behind is no part of it. */
    if (scheduler->tree.members.count == 0 && !scheduler->awaits_members)
        for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
            sample.bytes[i] = MR_ABSENT;
    return sample;
}

static void send_sample(struct charges *charges, struct mr_scheduler *scheduler,
                        struct mr_cgroup_sample sample)
{
    charges->sent = sample;
    mr_stream_send(&scheduler->stream,
                   (struct mr_event){.kind = MR_EVENT_CGROUP, .cgroup = &charges->sent});
}

static void update_members(struct charges *charges, struct mr_scheduler *scheduler)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    const bool is_first = charges->next_poll == 0;
    const int foreign = follow_members(charges, scheduler);

    if (foreign < 0 && foreign != -ENOENT)
        scheduler->tree.failure = foreign;
    else if (foreign > 0 || (is_first && !scheduler->pace.in_group))
        mr_cgroup_warn_of_members(&warnings, charges->cgroup, scheduler->tree.members.count,
                                  foreign);
    mr_stream_move_warnings(&scheduler->stream, &warnings);
}

static int poll_cgroup(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct charges *charges = sampler->state;
    const int64_t now = scheduler->stream.time;
    const bool is_timed = scheduler->intervals > 0 && now >= charges->next_sample;

    sampler->is_free |= !scheduler->pace.in_group || is_timed;
    if (is_followed(scheduler))
        update_members(charges, scheduler);

    const bool is_needed = is_timed || charges->has_lost_member || reason != MR_SAMPLE_REQUESTED;

    charges->has_lost_member = false;
    if (is_timed)
        charges->next_sample = now - now % SAMPLE_PERIOD + SAMPLE_PERIOD;
    if (is_needed || may_have_changed(charges)) {
        const struct mr_cgroup_sample sample = read_sample(charges, scheduler);
        const struct mr_cgroup_sample *sent = &charges->sent;

        if (is_needed || sample.oom_kills != sent->oom_kills ||
            differs(sample.bytes[MR_CGROUP_CURRENT], sent->bytes[MR_CGROUP_CURRENT]) ||
            differs(mr_cgroup_unreclaimable(&sample), mr_cgroup_unreclaimable(sent))) {
            watch_limit(charges, scheduler, &sample);
            send_sample(charges, scheduler, sample);
        }
    }

    const bool hurries = scheduler->pace.is_near_limit && now < scheduler->pace.fast_until;

    charges->next_poll = now + (hurries ? POLL_PERIOD / 10 : POLL_PERIOD);
    return 0;
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct charges *charges = sampler->state;
    struct mr_cgroup_sample nothing = mr_cgroup_sample_absent();

    /* A script's many small processes can wait for the next poll. */
    if (notice == MR_NOTICE_LEAVE)
        charges->has_lost_member |=
            member->peak >= scheduler->level.rss / 2 || scheduler->tree.members.count == 1;
    nothing.oom_kills = charges->sent.oom_kills;
    if (notice == MR_NOTICE_GAP)
        send_sample(charges, scheduler, nothing);
}

const struct mr_source mr_source_cgroup = {
    .name = "samples of the cgroup",
    .open = open_cgroup,
    .tick = is_due,
    .prepare = poll_cgroup,
    .notify = notify,
    .close = close_cgroup,
};
