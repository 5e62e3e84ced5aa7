#include "watch/snapshot_tree.h"

#include <errno.h>
#include <string.h>

#include "analyze/snapshot_sum.h"
#include "base/containers.h"
#include "base/units.h"
#include "proc/scanner.h"
#include "proc/status.h"
#include "sample/shmem.h"

/* A child of vfork has no memory of its own until it calls exec. */
static bool borrows_space(const struct mr_listed *child)
{
    return mr_process_shares_space(child->pid, child->ppid) == 1;
}

void mr_snapshot_warn_of_children(struct mr_snapshot *snapshot)
{
    struct mr_list descendants = {0};
    struct mr_status status;
    uint64_t rss = 0;
    size_t count = 0;

    (void)mr_list_descendants(&descendants, snapshot->target.pid);
    MR_FOR_EACH(child, &descendants) {
        if (mr_status_peek(child->pid, &status) >= 0 && !borrows_space(child)) {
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

struct tree_snapshot {
    struct mr_process_snapshots *processes;
    const struct mr_rules *rules;
    struct mr_shmem_sum shared_files;
};

/* A file that several processes hold counts once. */
static void finish_shared_files(struct mr_shmem_sum *sum, uint64_t *metrics)
{
    const bool measured = metrics[MR_UNMAPPED_SHMEM] != MR_ABSENT;

    mr_shmem_sum_finish(sum, metrics);
    if (!measured)
        metrics[MR_UNMAPPED_SHMEM] = MR_ABSENT;
}

/* With a `parent` above 0, -ESRCH unless the process is still its child: its id may be reused. */
static int add_process(struct tree_snapshot *tree, const struct mr_process *process, pid_t parent,
                       const struct mr_javacore *javacore, struct mr_error *error)
{
    struct mr_process_snapshot taken = {0};
    struct mr_status status = {0};
    int result = mr_status_read(process, &status);

    if (parent > 0 && (result == -ESRCH || (result >= 0 && status.ppid != parent)))
        return -ESRCH;
    taken.parent = status.ppid;
    memcpy(taken.name, status.name, sizeof(taken.name));
    result = mr_snapshot_take_part(&taken.snapshot, process, tree->rules, javacore,
                                   &tree->shared_files, error);
    if (result >= 0 && !MR_RESERVE(tree->processes, tree->processes->count + 1))
        result = mr_error_set_errno(error, -ENOMEM, "cannot keep process %d", process->pid);
    if (result < 0) {
        mr_snapshot_free(&taken.snapshot);
        return result;
    }
    tree->processes->items[tree->processes->count++] = taken;
    return 0;
}

static int add_descendant(struct tree_snapshot *tree, const struct mr_listed *child,
                          struct mr_error *error)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    int result = mr_process_open(&process, child->pid, error);

    if (result >= 0 && !borrows_space(child))
        result = add_process(tree, &process, child->ppid, NULL, error);
    /* -EINVAL is for a kernel thread, which has no memory. */
    return result == -ESRCH || result == -EINVAL ? 0 : result;
}

int mr_snapshot_take_tree(struct mr_snapshot *snapshot, const struct mr_process *root,
                          const struct mr_rules *rules, const struct mr_javacore *javacore,
                          void (*on_process)(pid_t pid), struct mr_error *error)
{
    struct tree_snapshot tree = {.processes = &snapshot->processes, .rules = rules};
    struct mr_list descendants = {0};
    struct mr_error first_failure;
    size_t failures = 0;

    mr_snapshot_free(snapshot);
    *snapshot = (struct mr_snapshot){0};
    on_process(root->pid);

    int result = mr_list_descendants(&descendants, root->pid);
    if (result < 0)
        result = mr_error_set_errno(error, result, "cannot list the processes in /proc");
    else
        result = add_process(&tree, root, 0, javacore, error);
    for (size_t i = 0; result >= 0 && i < descendants.count; i++) {
        on_process(descendants.items[i].pid);
        if (add_descendant(&tree, &descendants.items[i], error) < 0 && failures++ == 0)
            first_failure = *error;
    }
    if (result >= 0 && mr_snapshot_sum(snapshot) < 0)
        result = mr_error_set_errno(error, -ENOMEM, "cannot add up the processes");
    finish_shared_files(&tree.shared_files, snapshot->totals.metrics);
    if (failures > 0)
        mr_warnings_add(&snapshot->layout.warnings, "children_left_out",
                        "the figures leave out %zu of %zu descendants. The first reason: %.300s",
                        failures, descendants.count, first_failure.message);
    free(descendants.items);
    return result;
}
