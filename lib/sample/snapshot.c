#include "sample/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "classify/openj9/javacore.h"
#include "proc/command.h"
#include "proc/maps/smaps.h"
#include "proc/maps/smaps_parser.h"
#include "proc/privilege.h"
#include "sample/allocations/aggregate.h"
#include "sample/shmem.h"
#include "sample/walk.h"

static void reset(struct mr_snapshot *snapshot, pid_t pid)
{
    mr_snapshot_free(snapshot);
    *snapshot = (struct mr_snapshot){.target = {.pid = pid, .exit_code = -1}};
}

/* A failure to list the open files only leaves their metric absent. */
static int take_walk(struct mr_snapshot *snapshot, const struct mr_process *process,
                     const struct mr_walk_request *request, struct mr_shmem_sum *tree_files,
                     struct mr_error *error)
{
    MR_CLEANUP(mr_walker_free) struct mr_walker walker = MR_WALKER_NEW;
    MR_CLEANUP(mr_walk_releasep) struct mr_walk *walk = NULL;
    MR_CLEANUP(mr_shmem_free) struct mr_shmem shmem = {0};
    struct mr_shmem_sum files = {0};

    (void)mr_shmem_read_open(&shmem, process);
    int result = mr_walk(&walker, process, request, &walk);
    if (result >= 0 && request->javacore)
        result = mr_javacore_match(request->javacore, &walk->space, walk->status.inner_pid, error);
    if (result >= 0)
        result = mr_shmem_note_mapped(&shmem, &walk->space);
    if (result < 0)
        return result;

    snapshot->target.runtime = walk->layout.runtime;
    snapshot->totals = walk->totals;
    snapshot->space = walk->space;
    snapshot->layout = walk->layout;
    walk->space = (struct mr_space){0};
    walk->layout = (struct mr_layout){0};
    if (tree_files && shmem.listed)
        mr_shmem_sum_add(tree_files, &shmem);
    mr_shmem_sum_add(&files, &shmem);
    mr_shmem_sum_finish(&files, snapshot->totals.metrics);
    return 0;
}

static int take_status(struct mr_snapshot *snapshot, const struct mr_process *process)
{
    struct mr_status status;
    const int result = mr_status_read(process, &status);

    if (result < 0)
        return result;
    memcpy(snapshot->totals.metrics, status.metrics, sizeof(status.metrics));
    mr_warnings_add(&snapshot->layout.warnings, "not_permitted",
                    "the mappings of process %d may not be read, so there are only the kernel's "
                    "counters and no categories. %s",
                    process->pid, mr_privilege_smaps_remedy(process));
    return 0;
}

int mr_snapshot_take_part(struct mr_snapshot *snapshot, const struct mr_process *process,
                          const struct mr_rules *rules, const struct mr_javacore *javacore,
                          struct mr_shmem_sum *tree_files, struct mr_error *error)
{
    const struct mr_walk_request request = {.detail = MR_DETAIL_AUTO,
                                            .rules = rules,
                                            .javacore = javacore,
                                            .thorough = true,
                                            .forget = true};

    reset(snapshot, process->pid);
    int result = take_walk(snapshot, process, &request, tree_files, error);
    if (result == -EACCES)
        result = take_status(snapshot, process);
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

int mr_snapshot_take(struct mr_snapshot *snapshot, const struct mr_process *process,
                     const struct mr_rules *rules, const struct mr_javacore *javacore,
                     struct mr_error *error)
{
    return mr_snapshot_take_part(snapshot, process, rules, javacore, NULL, error);
}

int mr_snapshot_allocations(const struct mr_process *process, struct mr_sink sink)
{
    MR_CLEANUP(mr_aggregate_part_free) struct mr_aggregate_part part = {.pid = process->pid};
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = sink};
    MR_CLEANUP(mr_naming_free) struct mr_naming naming = {0};

    if (mr_counts_open(&part.file, process, O_RDONLY) < 0)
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
    MR_CLEANUP(mr_classify_freep) struct mr_classify_state *state = mr_classify_new();
    const struct mr_classify_options options = {
        .thorough = true, .rules = rules, .javacore = javacore};

    reset(snapshot, 0);
    int result = mr_smaps_load(smaps_path, &snapshot->space, &warnings, error);
    if (result >= 0 && javacore)
        result = mr_javacore_match(javacore, &snapshot->space, 0, error);
    if (result < 0)
        return result;
    result =
        state ? mr_classify(state, &snapshot->space, NULL, &options, &snapshot->layout) : -ENOMEM;
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot classify %s", smaps_path);
    snapshot->target.runtime = snapshot->layout.runtime;
    mr_totals_of_space(&snapshot->totals, &snapshot->space);
    mr_warnings_merge(&snapshot->layout.warnings, &warnings);
    return 0;
}
