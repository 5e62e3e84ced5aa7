#include "sample/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "classify/openj9/javacore.h"
#include "proc/cgroup/cgroup.h"
#include "proc/command.h"
#include "proc/maps/smaps.h"
#include "proc/maps/smaps_parser.h"
#include "proc/privilege.h"
#include "sample/allocations/aggregate.h"
#include "sample/huge_zeros.h"
#include "sample/restore.h"

static void reset_snapshot(struct mr_snapshot *snapshot, pid_t pid)
{
    mr_snapshot_free(snapshot);
    *snapshot = (struct mr_snapshot){.target = {.pid = pid, .exit_code = -1}};
}

/* A failure to list the open files only leaves their metric absent. */
static int fill_from_walk(struct mr_snapshot *snapshot, const struct mr_process *process,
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
        result = mr_shmem_read_mapped(&shmem, process, &walk->space);
    if (result < 0)
        return result;

    mr_restore_warn_of_image(&walk->layout.warnings, &walk->space, false);
    snapshot->target.runtime = walk->layout.runtime;
    snapshot->totals = walk->totals;
    snapshot->mapped_shmem = mr_shmem_share(walk->status.rss_shmem, walk->layout.categories);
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

static int fill_from_status(struct mr_snapshot *snapshot, const struct mr_process *process)
{
    struct mr_status status;
    const int result = mr_status_read(process, &status);

    if (result < 0)
        return result;
    memcpy(snapshot->totals.metrics, status.metrics, sizeof(status.metrics));
    snapshot->mapped_shmem = mr_bytes_or_zero(status.rss_shmem);
    mr_warnings_add(&snapshot->layout.warnings, "not_permitted",
                    "the mappings of process %d may not be read, so there are only the kernel's "
                    "counters and no categories. %s",
                    process->pid, mr_privilege_smaps_remedy(process));
    return 0;
}

/* Also adds the process's files to `tree_files`, unless that is NULL. */
static int snapshot_process(struct mr_snapshot *snapshot, const struct mr_process *process,
                            const struct mr_rules *rules, const struct mr_javacore *javacore,
                            struct mr_shmem_sum *tree_files, struct mr_error *error)
{
    const struct mr_walk_request request = {.detail = MR_DETAIL_AUTO,
                                            .rules = rules,
                                            .javacore = javacore,
                                            .thorough = true,
                                            .forget = true};

    reset_snapshot(snapshot, process->pid);
    int result = fill_from_walk(snapshot, process, &request, tree_files, error);
    if (result == -EACCES)
        result = fill_from_status(snapshot, process);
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
    return snapshot_process(snapshot, process, rules, javacore, NULL, error);
}

/* Returns -ESRCH if the child has exited, has no memory of its own, or its id was reused. */
static int open_descendant(struct mr_process *process, const struct mr_listed *child,
                           struct mr_error *error)
{
    struct mr_status status;
    int result = mr_process_open(process, child->pid, error);

    /* -EINVAL is for a kernel thread. */
    if (result < 0)
        return result == -EINVAL ? -ESRCH : result;
    result = mr_status_read(process, &status);
    if (result == -ESRCH || (result == 0 && child->ppid && status.ppid != child->ppid))
        return -ESRCH;
    return mr_borrows_space(process) ? -ESRCH : 0;
}

void mr_snapshot_warn_of_children(struct mr_snapshot *snapshot)
{
    struct mr_list descendants = {0};
    uint64_t rss = 0;
    size_t count = 0;

    (void)mr_list_descendants(&descendants, snapshot->target.pid);
    MR_FOR_EACH(child, &descendants) {
        MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
        struct mr_status status;

        if (open_descendant(&process, child, NULL) == 0 && mr_status_read(&process, &status) == 0) {
            rss += status.rss;
            count++;
        }
    }
    free(descendants.items);
    if (count > 0)
        mr_warnings_add(&snapshot->layout.warnings, "has_children",
                        "process %d has children, which these figures leave out: %zu process%s "
                        "with %s of %sRSS. --children shows the whole tree",
                        snapshot->target.pid, count, count == 1 ? "" : "es",
                        mr_units_size(rss).text, count == 1 ? "" : "summed ");
}

static int add_process(struct mr_process_snapshots *processes, const struct mr_process *process,
                       const struct mr_rules *rules, const struct mr_javacore *javacore,
                       struct mr_shmem_sum *tree_files, struct mr_error *error)
{
    struct mr_process_snapshot *added = MR_PUSH(processes);
    struct mr_status status = {0};
    struct mr_stat stat;

    if (!added)
        return mr_error_set_errno(error, -ENOMEM, "cannot keep process %d", process->pid);
    (void)mr_status_read(process, &status);
    *added = (struct mr_process_snapshot){.parent = status.ppid,
                                          .is_fork = mr_is_forked_without_exec(process, &stat)};
    memcpy(added->name, status.name, sizeof(added->name));

    const int result =
        snapshot_process(&added->snapshot, process, rules, javacore, tree_files, error);
    if (result < 0)
        mr_snapshot_free(&processes->items[--processes->count].snapshot);
    else
        mr_huge_zeros_add(&added->snapshot, process);
    return result;
}

/* Adds those of `list` that can be read to the snapshot's processes, and then sums them all. */
static int add_listed(struct mr_snapshot *snapshot, const struct mr_list *list, const char *noun,
                      const struct mr_rules *rules, struct mr_shmem_sum *files,
                      void (*on_process)(pid_t pid), struct mr_error *error)
{
    uint64_t *metrics = snapshot->totals.metrics;
    struct mr_error first_failure;
    size_t failures = 0;

    MR_FOR_EACH(listed, list) {
        MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;

        on_process(listed->pid);
        const int added =
            open_descendant(&process, listed, error)
                ?: add_process(&snapshot->processes, &process, rules, NULL, files, error);
        if (added < 0 && added != -ESRCH && failures++ == 0)
            first_failure = *error;
    }
    mr_metrics_clear(metrics);
    if (snapshot->processes.count > 0 && mr_snapshot_sum(snapshot) < 0)
        return mr_error_set_errno(error, -ENOMEM, "cannot add up the processes");
    if (rules && snapshot->processes.count > 0)
        mr_rules_warn_of_unused(rules, &snapshot->layout);

    /* A file that several processes hold counts once. */
    files->incomplete |= metrics[MR_UNMAPPED_SHMEM] == MR_ABSENT;
    if (snapshot->processes.count > 0)
        mr_shmem_sum_finish(files, metrics);
    if (failures > 0)
        mr_warnings_add(&snapshot->layout.warnings, "children_left_out",
                        "the figures leave out %zu of %zu %s. The first reason: %.300s", failures,
                        list->count, noun, first_failure.message);
    return 0;
}

int mr_snapshot_take_tree(struct mr_snapshot *snapshot, const struct mr_process *root,
                          const struct mr_rules *rules, const struct mr_javacore *javacore,
                          void (*on_process)(pid_t pid), struct mr_error *error)
{
    struct mr_shmem_sum files = {0};
    struct mr_list descendants = {0};

    reset_snapshot(snapshot, root->pid);
    on_process(root->pid);

    int result = mr_list_descendants(&descendants, root->pid);
    if (result < 0)
        result = mr_error_set_errno(error, result, "cannot list the processes in /proc");
    else
        result = add_process(&snapshot->processes, root, rules, javacore, &files, error);
    if (result >= 0)
        result =
            add_listed(snapshot, &descendants, "descendants", rules, &files, on_process, error);
    free(descendants.items);
    return result;
}

int mr_snapshot_add_cgroup(struct mr_snapshot *snapshot, const struct mr_cgroup *cgroup,
                           struct mr_error *error)
{
    const struct mr_walked_pss walked = mr_walked_pss_of(
        snapshot->layout.categories, snapshot->layout.copied, snapshot->totals.metrics);
    struct mr_cgroup_sample sample;
    const int result = mr_cgroup_read(cgroup, snapshot->mapped_shmem, &sample, error);

    if (result < 0)
        return result;
    snapshot->cgroup = malloc(sizeof(*snapshot->cgroup));
    if (!snapshot->cgroup)
        return mr_error_set(error, -ENOMEM, "out of memory");
    *snapshot->cgroup =
        (struct mr_cgroup_snapshot){cgroup->name, sample, mr_breakdown_of(&sample, &walked)};
    return 0;
}

int mr_snapshot_take_cgroup(struct mr_snapshot *snapshot, const struct mr_cgroup *cgroup,
                            const struct mr_rules *rules, void (*on_process)(pid_t pid),
                            struct mr_error *error)
{
    MR_CLEANUP(mr_pids_free) struct mr_pids pids = {0};
    struct mr_shmem_sum files = {0};
    struct mr_list list = {0};
    const int foreign = mr_cgroup_members(cgroup, &pids);

    reset_snapshot(snapshot, 0);
    if (foreign < 0 || !MR_RESERVE(&list, pids.count))
        return mr_cgroup_fail_members(cgroup, foreign < 0 ? foreign : -ENOMEM, error);
    MR_FOR_EACH(pid, &pids)
        if (*pid != getpid())
            list.items[list.count++] = (struct mr_listed){.pid = *pid};

    const int result = add_listed(snapshot, &list, "processes", rules, &files, on_process, error);

    free(list.items);
    mr_cgroup_warn_of_members(&snapshot->layout.warnings, cgroup, snapshot->processes.count,
                              foreign);
    return result ?: mr_snapshot_add_cgroup(snapshot, cgroup, error);
}

int mr_snapshot_allocations(const struct mr_process *process, struct mr_sink sink)
{
    MR_CLEANUP(mr_aggregate_part_free) struct mr_aggregate_part part = {.pid = process->pid};
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = sink};
    MR_CLEANUP(mr_naming_free) struct mr_naming naming = {0};

    if (mr_counts_open(&part.file, process, O_RDONLY) < 0)
        return 0;

    MR_CLEANUP(mr_aggregate_free) struct mr_aggregate aggregate = {0};

    mr_aggregate_send_part(&aggregate, &part, process, &naming, &stream);
    return stream.failure ?: aggregate.failure;
}

int mr_snapshot_load(struct mr_snapshot *snapshot, const char *smaps_path,
                     const struct mr_rules *rules, const struct mr_javacore *javacore,
                     struct mr_error *error)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    MR_CLEANUP(mr_classify_freep) struct mr_classify_state *state = mr_classify_new();
    const struct mr_classify_options options = {
        .thorough = true, .rules = rules, .javacore = javacore};

    reset_snapshot(snapshot, 0);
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
    mr_restore_warn_of_image(&warnings, &snapshot->space, false);
    mr_warnings_merge(&snapshot->layout.warnings, &warnings);
    return 0;
}
