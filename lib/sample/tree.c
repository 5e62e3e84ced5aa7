#include "sample/tree.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"

/* The kernel adds up a process's CPU time thread by thread. Past this, discovery is cheaper. */
#define SUMMED_THREADS_MAX 256

/* Without a sign of criu, a larger tree is not searched for children that have an old id. */
#define SEARCHED_MEMBERS_MAX 16

/* Each round finds one more level of a tree. One that keeps forking must not hold up the loop. */
#define SEARCH_ROUNDS_MAX 8

int mr_tree_copy_members(const struct mr_tree *tree, struct mr_members *copy)
{
    mr_members_free(copy);
    if (!MR_RESERVE(copy, tree->members.count))
        return -ENOMEM;
    MR_FOR_EACH(member, &tree->members)
        if ((*member)->held && !(*member)->excluded)
            copy->items[copy->count++] = mr_member_retain(*member);
    return 0;
}

/* Returns the index of the first member whose pid is not below `pid`. */
static size_t seek_member(const struct mr_members *members, pid_t pid)
{
    return MR_SEEK(member, members, (*member)->process.pid >= pid);
}

struct mr_member *mr_tree_find(const struct mr_tree *tree, pid_t pid)
{
    size_t at = seek_member(&tree->members, pid);

    if (at == tree->members.count || tree->members.items[at]->process.pid != pid)
        return NULL;
    return tree->members.items[at];
}

static int find_free_slot(struct mr_tree *tree)
{
    const bool *hole = tree->slots.count ? memchr(tree->slots.items, 0, tree->slots.count) : NULL;

    if (hole)
        return (int)(hole - tree->slots.items);
    if (tree->slots.count == MR_SLOTS_MAX)
        return -E2BIG;
    return MR_EXTEND(&tree->slots, tree->slots.count + 1) ? (int)tree->slots.count - 1 : -ENOMEM;
}

/* The tree takes a reference of its own. */
static int insert_member(struct mr_tree *tree, struct mr_member *member)
{
    struct mr_members *members = &tree->members;

    int slot = find_free_slot(tree);
    if (slot < 0)
        return slot;
    if (!MR_RESERVE(members, members->count + 1))
        return -ENOMEM;
    int result = member->held ? mr_io_epoll_add(tree->exit_fd, member->process.pidfd, member) : 0;
    if (result < 0)
        return result;

    size_t at = seek_member(members, member->process.pid);
    memmove(members->items + at + 1, members->items + at,
            (members->count++ - at) * sizeof(struct mr_member *));
    members->items[at] = mr_member_retain(member);
    member->slot = (uint32_t)slot;
    tree->slots.items[slot] = true;
    tree->not_held += !member->held;
    tree->generation++;
    return 0;
}

void mr_tree_remove(struct mr_tree *tree, struct mr_member *member)
{
    struct mr_members *members = &tree->members;
    size_t at = seek_member(members, member->process.pid);

    memmove(members->items + at, members->items + at + 1,
            (--members->count - at) * sizeof(struct mr_member *));
    /* Closing is not enough: a heavy sample may keep the pidfd open. */
    if (member->held)
        mr_io_epoll_remove(tree->exit_fd, member->process.pidfd);
    tree->not_held -= !member->held;
    member->removed = true;
    tree->slots.items[member->slot] = false;
    tree->generation++;
    mr_member_releasep(&member);
}

struct mr_member *mr_tree_find_exited(const struct mr_tree *tree)
{
    struct epoll_event event;

    for (size_t i = tree->members.count; tree->not_held > 0 && i-- > 0;)
        if (tree->members.items[i]->exited)
            return tree->members.items[i];
    return epoll_wait(tree->exit_fd, &event, 1, 0) == 1 ? event.data.ptr : NULL;
}

/* The command and its orphans are children of the main thread, and a sandbox is another's. */
static bool is_child_of_other_thread(pid_t pid)
{
    siginfo_t info;

    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) <
               0 &&
           errno == ECHILD;
}

static bool belongs_to_tree(const struct mr_tree *tree, pid_t pid, pid_t ppid)
{
    if (pid == tree->self)
        return false;
    if (tree->reach == MR_REACH_LISTED)
        return ppid != tree->self;
    if (ppid != tree->self || tree->reach != MR_REACH_ORPHANS)
        return mr_tree_find(tree, ppid) != NULL;
    MR_FOR_EACH(child, &tree->earlier_children)
        if (child->pid == pid)
            return false;
    return !is_child_of_other_thread(pid);
}

void mr_tree_signal(const struct mr_tree *tree, int signal)
{
    MR_FOR_EACH(member, &tree->members) {
        MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
        const struct mr_process *process;

        if (mr_member_handle(*member, &spare, &process) == 0 && process->pid != tree->self)
            syscall(SYS_pidfd_send_signal, process->pidfd, signal, NULL, 0);
    }
}

bool mr_tree_has_new_child(const struct mr_tree *tree)
{
    struct mr_list list = {0};
    bool found = false;

    if (mr_list_all(&list) >= 0)
        MR_FOR_EACH(listed, &list)
            found |= listed->ppid == tree->self && belongs_to_tree(tree, listed->pid, listed->ppid);
    free(list.items);
    return found;
}

/* The kernel gives out the lowest free number. The upper half is left for walks and outputs. */
static bool are_descriptors_short(int newest_fd)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)newest_fd >= limit.rlim_cur / 2;
}

bool mr_tree_add_if_it_belongs(struct mr_tree *tree, pid_t pid, pid_t ppid)
{
    MR_CLEANUP(mr_member_releasep) struct mr_member *member = NULL;

    if (!belongs_to_tree(tree, pid, ppid) || mr_tree_find(tree, pid))
        return false;

    int result = mr_member_open(&member, pid, NULL);
    if (result == 0) {
        /* Until it was open, the id could pass to another process. */
        if (!belongs_to_tree(tree, pid, member->status.ppid))
            return false;
        member->may_borrow = true;
        if (are_descriptors_short(member->status_fd))
            result = mr_member_close_descriptors(member);
        if (result == 0)
            result = insert_member(tree, member);
    }
    if (result < 0 && result != -ESRCH && result != -EINVAL && result != -ENOENT)
        tree->failure = result;
    return result == 0;
}

static void add_new_descendants(struct mr_tree *tree)
{
    const struct mr_scanner *scanner = tree->shared_scanner ?: &tree->scanner;
    const struct mr_list *list = &scanner->list;
    const size_t first = mr_scanner_take_new(scanner, &tree->scanned);

    /* A parent comes before its child, unless the ids wrapped between them. */
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = first; i < list->count; i++)
            grew |= mr_tree_add_if_it_belongs(tree, list->items[i].pid, list->items[i].ppid);
    }
    if (scanner->failure)
        tree->failure = scanner->failure;
}

struct parent {
    struct mr_tree *tree;
    pid_t pid;
};

/* A kernel that can restore a process has this file. Reading it takes no lock of the process. */
static int add_children_of_thread(void *context, pid_t tid)
{
    const struct parent *parent = context;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/children", parent->pid, tid);
    FILE *file = fopen(path, "re");
    MR_CLEANUP(mr_freep) char *word = NULL;

    if (!file)
        return 0;
    for (size_t size = 0; getdelim(&word, &size, ' ', file) > 0;)
        mr_tree_add_if_it_belongs(parent->tree, (pid_t)strtol(word, NULL, 10), parent->pid);
    (void)fclose(file);
    return 0;
}

/*
 * criu gives each process the id that it had before, which the scanner does not try. A launched
 * command is always searched, as a whole restore can pass between two looks.
 */
static void add_children_with_old_ids(struct mr_tree *tree)
{
    const bool is_restoring = tree->restore.is_under_way;
    uint64_t generation;
    int rounds = 0;

    if (tree->reach == MR_REACH_ORPHANS)
        add_children_of_thread(&(struct parent){tree, tree->self}, tree->self);
    else if (!is_restoring)
        return;
    do {
        generation = tree->generation;
        /* A new member shifts the others, so one may be passed over until the next round. */
        for (size_t i = 0; i < tree->members.count; i++) {
            const struct mr_member *member = tree->members.items[i];
            struct parent parent = {tree, member->process.pid};

            if (is_restoring && member->held)
                mr_process_each_thread(&member->process, add_children_of_thread, &parent);
            else if (tree->members.count <= SEARCHED_MEMBERS_MAX)
                add_children_of_thread(&parent, parent.pid);
        }
    } while (generation != tree->generation && ++rounds < SEARCH_ROUNDS_MAX);
}

void mr_tree_discover(struct mr_tree *tree)
{
    if (tree->reach <= MR_REACH_LISTED)
        return;

    /* An empty tree ends the run, so an orphan must not wait for the next full list. */
    if (!tree->shared_scanner && tree->members.count == 0 && tree->scanner.last_id == 0)
        (void)mr_scanner_list(&tree->scanner);
    else if (!tree->shared_scanner)
        mr_scanner_update(&tree->scanner);
    add_new_descendants(tree);
    add_children_with_old_ids(tree);
}

void mr_tree_update(struct mr_tree *tree)
{
    tree->is_idle = tree->members.count > 0 && tree->generation == tree->last_generation;
    tree->last_generation = tree->generation;
    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;
        const int64_t cpu = member->held && member->status.threads <= SUMMED_THREADS_MAX
                                ? mr_process_cpu_time(&member->process)
                                : 0;

        member->idle_samples = cpu > 0 && cpu == member->cpu_time ? member->idle_samples + 1 : 0;
        member->cpu_time = cpu;
        tree->is_idle &= member->idle_samples > 0;
    }
    if (!tree->is_idle || tree->shared_scanner || !mr_scanner_may_skip(&tree->scanner))
        mr_tree_discover(tree);
}

int mr_tree_adopt(struct mr_tree *tree, pid_t root, struct mr_error *error)
{
    MR_CLEANUP(mr_member_releasep) struct mr_member *member = NULL;
    int result = mr_member_open(&member, root, error);

    if (result < 0)
        return result;
    result = insert_member(tree, member);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot follow process %d", root);
    tree->has_new_root = true;
    tree->scanned = (struct mr_scan_position){0};
    return 0;
}

static int save_earlier_children(struct mr_tree *tree)
{
    MR_FOR_EACH(listed, &tree->scanner.list) {
        if (listed->ppid != tree->self || mr_tree_find(tree, listed->pid))
            continue;
        if (MR_APPEND(&tree->earlier_children, *listed) < 0)
            return -ENOMEM;
    }
    return 0;
}

int mr_tree_open(struct mr_tree *tree, pid_t root, enum mr_reach reach,
                 const struct mr_scanner *scanner, struct mr_error *error)
{
    *tree = (struct mr_tree){.reach = reach, .self = getpid(), .shared_scanner = scanner};
    tree->exit_fd = epoll_create1(EPOLL_CLOEXEC);
    if (tree->exit_fd < 0)
        return mr_error_set_errno(error, -errno, "cannot create an epoll descriptor");
    if (reach == MR_REACH_LISTED)
        return 0;

    int result = mr_tree_adopt(tree, root, error);
    if (result < 0 || reach == MR_REACH_ROOT)
        return result;
    if (!scanner)
        result = mr_scanner_list(&tree->scanner) ?: save_earlier_children(tree);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot list the processes in /proc");
    add_new_descendants(tree);
    return 0;
}

void mr_tree_free(struct mr_tree *tree)
{
    mr_members_free(&tree->members);
    mr_member_releasep(&tree->restore.program);
    free(tree->earlier_children.items);
    free(tree->slots.items);
    mr_scanner_free(&tree->scanner);
    mr_closep(&tree->exit_fd);
    *tree = (struct mr_tree){.exit_fd = -1};
}
