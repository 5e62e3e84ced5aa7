#include "sample/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/classify.h"
#include "classify/live_view.h"
#include "classify/openj9/javacore.h"
#include "proc/command.h"
#include "proc/counters.h"
#include "proc/maps/rollup.h"
#include "proc/maps/smaps.h"
#include "proc/maps/smaps_parser.h"
#include "proc/privilege.h"
#include "proc/status.h"
#include "sample/allocations/aggregate.h"
#include "sample/shmem.h"

/* Passes that an exec may cut short, as when a chain of wrapper scripts starts a program. */
#define ATTEMPTS_MAX 8

static void reset(struct mr_snapshot *snapshot, pid_t pid)
{
    mr_snapshot_free(snapshot);
    *snapshot = (struct mr_snapshot){.target = {.pid = pid, .exit_code = -1}};
}

static int classify(struct mr_snapshot *snapshot, const struct mr_view *view,
                    const struct mr_rules *rules, const struct mr_javacore *javacore)
{
    MR_CLEANUP(mr_classify_freep) struct mr_classify_state *state = mr_classify_new();
    const struct mr_classify_options options = {
        .thorough = true, .rules = rules, .javacore = javacore};

    if (!state)
        return -ENOMEM;
    int result = mr_classify(state, &snapshot->space, view, &options, &snapshot->layout);
    snapshot->target.runtime = snapshot->layout.runtime;
    mr_totals_of_space(&snapshot->totals, &snapshot->space);
    return result;
}

static int walk(struct mr_snapshot *snapshot, const struct mr_process *process,
                const struct mr_rules *rules, const struct mr_javacore *javacore,
                struct mr_error *error)
{
    MR_CLEANUP(mr_live_view_freep) struct mr_live_view *live = NULL;
    MR_CLEANUP(mr_shmem_free) struct mr_shmem shmem = {0};
    struct mr_shmem_sum files = {0};
    uint64_t *anon_swap = &snapshot->totals.metrics[MR_ANON_SWAP];
    struct mr_totals rollup;
    bool fresh;

    (void)mr_shmem_read_open(&shmem, process); /* a failure leaves the metric absent */
    int result = mr_live_view_new(&live, process);
    if (result >= 0)
        result = mr_live_view_begin(live, NULL, &snapshot->space, &fresh);
    if (result < 0)
        return result;

    if (javacore) {
        struct mr_status status;

        (void)mr_status_read(process, &status); /* without the pid, the match goes by addresses */
        result = mr_javacore_match(javacore, &snapshot->space, status.inner_pid, error);
    }
    if (result >= 0)
        result = classify(snapshot, mr_live_view_get(live), rules, javacore);
    if (result >= 0)
        result = mr_shmem_note_mapped(&shmem, &snapshot->space);
    mr_shmem_sum_add(&files, &shmem);
    mr_shmem_sum_finish(&files, snapshot->totals.metrics);
    /* The rollup can stall the target, so it is read only for what smaps could not tell. */
    if (result >= 0 && *anon_swap == MR_ABSENT && mr_rollup_read(process, &rollup) >= 0)
        *anon_swap = rollup.metrics[MR_ANON_SWAP];
    int ended = mr_live_view_end(live);
    return result < 0 ? result : ended;
}

static int read_counters(struct mr_snapshot *snapshot, const struct mr_process *process)
{
    MR_CLEANUP(mr_closep) int fd = -1;
    struct mr_totals *totals = &snapshot->totals;
    struct mr_counters counters;

    reset(snapshot, process->pid);
    int result = mr_counters_read(process, &fd, &counters);
    if (result < 0)
        return result;

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        totals->metrics[i] = MR_ABSENT;
    totals->metrics[MR_RSS] = counters.rss;
    totals->metrics[MR_SWAP] = counters.swap;
    totals->metrics[MR_HUGETLB] = counters.hugetlb;
    mr_warnings_add(&snapshot->layout.warnings, "not_permitted",
                    "the mappings of process %d may not be read, so there are only the kernel's "
                    "counters and no categories. %s",
                    process->pid, mr_privilege_smaps_remedy(process));
    return 0;
}

int mr_snapshot_take(struct mr_snapshot *snapshot, const struct mr_process *process,
                     const struct mr_rules *rules, const struct mr_javacore *javacore,
                     struct mr_error *error)
{
    int result = -EAGAIN;

    reset(snapshot, process->pid);
    for (int attempt = 0; result == -EAGAIN && attempt < ATTEMPTS_MAX; attempt++)
        result = walk(snapshot, process, rules, javacore, error);
    if (result == -EACCES)
        result = read_counters(snapshot, process);
    if (result >= 0)
        result = mr_command_peek(process, &snapshot->target);

    if (result >= 0)
        return 0;
    if (result == -EXDEV)
        return result;
    if (result == -ESRCH || mr_process_is_gone(process))
        return mr_error_set(error, -ESRCH, "process %d exited before it could be read",
                            process->pid);
    if (result == -EAGAIN)
        return mr_error_set(error, result,
                            "process %d exited or called exec each time it was read; try again",
                            process->pid);
    if (result == -E2BIG)
        return mr_error_set(error, result,
                            "process %d has more than %d mappings, or %zu MiB of names for them",
                            process->pid, MR_SMAPS_MAPPINGS_MAX, MR_SMAPS_NAME_BYTES_MAX >> 20);
    return mr_error_set_errno(error, result, "cannot read the memory map of process %d",
                              process->pid);
}

int mr_snapshot_allocations(const struct mr_process *process, struct mr_sink sink)
{
    MR_CLEANUP(mr_aggregate_part_free) struct mr_aggregate_part part = {.pid = process->pid};
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = sink};
    MR_CLEANUP(mr_naming_free) struct mr_naming naming = {0};

    if (mr_region_open(&part.file, process, O_RDONLY) < 0)
        return 0;

    MR_CLEANUP(mr_aggregate_freep) struct mr_aggregate *aggregate = mr_aggregate_new();
    if (!aggregate)
        return -ENOMEM;
    mr_aggregate_read(aggregate, &part, process, &stream);
    mr_aggregate_begin(aggregate);
    mr_aggregate_add(aggregate, &part);
    while (mr_aggregate_ask(aggregate, &naming)) {
        mr_naming_run(&naming);
        mr_aggregate_learn(aggregate, &naming, &stream);
    }
    mr_aggregate_send(aggregate, &stream);
    return stream.failure ? stream.failure : mr_aggregate_failure(aggregate);
}

int mr_snapshot_load(struct mr_snapshot *snapshot, const char *smaps_path,
                     const struct mr_rules *rules, const struct mr_javacore *javacore,
                     struct mr_error *error)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};

    reset(snapshot, 0);
    int result = mr_smaps_load(smaps_path, &snapshot->space, &warnings, error);
    if (result >= 0 && javacore)
        result = mr_javacore_match(javacore, &snapshot->space, 0, error);
    if (result < 0)
        return result;
    result = classify(snapshot, NULL, rules, javacore);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot classify %s", smaps_path);
    mr_warnings_merge(&snapshot->layout.warnings, &warnings);
    return 0;
}
