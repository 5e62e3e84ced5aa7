#include "sample/tree.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/io.h"

#define BLIND_SHARE 0.01

/* The kernel adds up a process's CPU time thread by thread: past this, a discovery is cheaper. */
#define SUMMED_THREADS_MAX 256

/* The index of the first member whose pid is not below `pid`. */
static size_t seek(const struct mr_members *members, pid_t pid)
{
    size_t low = 0;

    for (size_t left = members->count; left > 0;) {
        size_t half = left / 2;
        bool below = members->items[low + half]->process.pid < pid;
        low += below ? half + 1 : 0;
        left = below ? left - half - 1 : half;
    }
    return low;
}

struct mr_member *mr_tree_find(const struct mr_tree *tree, pid_t pid)
{
    size_t at = seek(&tree->members, pid);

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
    if (!MR_RESERVE(&tree->slots, tree->slots.count + 1))
        return -ENOMEM;
    tree->slots.items[tree->slots.count] = false;
    return (int)tree->slots.count++;
}

/* Takes a reference of its own. */
static int insert(struct mr_tree *tree, struct mr_member *member)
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

    size_t at = seek(members, member->process.pid);
    memmove(members->items + at + 1, members->items + at,
            (members->count++ - at) * sizeof(struct mr_member *));
    members->items[at] = member;
    member->references++;
    member->slot = (uint32_t)slot;
    tree->slots.items[slot] = true;
    tree->not_held += !member->held;
    tree->generation++;
    return 0;
}

void mr_tree_remove(struct mr_tree *tree, struct mr_member *member)
{
    struct mr_members *members = &tree->members;
    size_t at = seek(members, member->process.pid);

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

static bool belongs(const struct mr_tree *tree, pid_t pid, pid_t ppid)
{
    if (pid == tree->self)
        return false;
    if (ppid != tree->self || tree->reach != MR_REACH_ORPHANS)
        return mr_tree_find(tree, ppid) != NULL;
    MR_FOR_EACH(child, &tree->earlier_children)
        if (child->pid == pid)
            return false;
    return true;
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
            found |= listed->ppid == tree->self && belongs(tree, listed->pid, listed->ppid);
    free(list.items);
    return found;
}

/* The kernel gives out the lowest free number. The upper half is left for walks and outputs. */
static bool are_descriptors_short(int newest_fd)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)newest_fd >= limit.rlim_cur / 2;
}

/* True if the process is a new member. */
static bool admit(struct mr_tree *tree, pid_t pid, pid_t ppid)
{
    MR_CLEANUP(mr_member_releasep) struct mr_member *member = NULL;

    if (!belongs(tree, pid, ppid) || mr_tree_find(tree, pid))
        return false;
    int result = mr_member_open(&member, pid, NULL);
    if (result == 0) {
        /* Until it was open, the id could pass to another process. */
        if (!belongs(tree, pid, member->counters.ppid))
            return false;
        member->may_borrow = true;
        if (are_descriptors_short(member->status_fd))
            result = mr_member_let_go(member);
    }
    if (result == 0)
        result = insert(tree, member);
    if (result < 0 && result != -ESRCH && result != -EINVAL && result != -ENOENT)
        tree->failure = result;
    return result == 0;
}

static int admit_listed(struct mr_tree *tree, pid_t last, bool first)
{
    struct mr_list list = {0};
    int result = mr_pid_cursor_list(&tree->cursor, last, &list);

    for (size_t i = 0; first && result >= 0 && i < list.count; i++) {
        if (list.items[i].ppid != tree->self || mr_tree_find(tree, list.items[i].pid))
            continue;
        struct mr_listed *child = MR_PUSH(&tree->earlier_children);
        if (child)
            *child = list.items[i];
        else
            result = -ENOMEM;
    }
    /* A parent comes before its child, unless the ids wrapped between them. */
    for (bool grew = result >= 0; grew;) {
        grew = false;
        MR_FOR_EACH(listed, &list)
            grew |= admit(tree, listed->pid, listed->ppid);
    }
    free(list.items);
    return result;
}

static void admit_up_to(struct mr_tree *tree, pid_t last)
{
    struct mr_listed found;

    for (pid_t pid = mr_pid_cursor_advance(&tree->cursor, last); pid <= last; pid++)
        if (!mr_tree_find(tree, pid) && mr_pid_probe(pid, &found))
            admit(tree, pid, found.ppid);
}

static void admit_from_ancestry(struct mr_tree *tree)
{
    const struct mr_list *list = &tree->ancestry->list;
    const size_t first = tree->edition == tree->ancestry->edition ? tree->entries_read : 0;

    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = first; i < list->count; i++)
            grew |= admit(tree, list->items[i].pid, list->items[i].ppid);
    }
    tree->edition = tree->ancestry->edition;
    tree->entries_read = list->count;
    if (tree->ancestry->failure)
        tree->failure = tree->ancestry->failure;
}

void mr_tree_discover(struct mr_tree *tree)
{
    if (tree->reach == MR_REACH_ROOT)
        return;
    if (tree->ancestry) {
        admit_from_ancestry(tree);
        return;
    }

    pid_t last = mr_list_last_pid();
    if (mr_pid_cursor_needs_list(&tree->cursor, last, BLIND_SHARE) ||
        (last <= 0 && tree->members.count == 0)) {
        int result = admit_listed(tree, last, false);
        if (result < 0)
            tree->failure = result;
    } else if (last > 0) {
        admit_up_to(tree, last);
    }
}

/* The CPU time of all members, or -1 if that of one is not known or there are too many to ask. */
static int64_t sum_cpu(const struct mr_tree *tree)
{
    size_t threads = 0;
    int64_t sum = 0;

    MR_FOR_EACH(member, &tree->members)
        threads += (*member)->counters.threads;
    if (threads > SUMMED_THREADS_MAX)
        return -1;
    MR_FOR_EACH(member, &tree->members) {
        int64_t cpu = mr_process_cpu_time(&(*member)->process);
        if (cpu < 0)
            return -1;
        sum += cpu;
    }
    return sum;
}

void mr_tree_discover_if_active(struct mr_tree *tree)
{
    if (tree->reach == MR_REACH_ROOT || tree->ancestry) {
        mr_tree_discover(tree);
        return;
    }

    /* Where discovery is a full list it may be put off, and must then be asked for again. */
    const int64_t cpu = sum_cpu(tree);
    const bool rested = cpu > 0 && cpu == tree->last_cpu && tree->cursor.seen_once > 0 &&
                        tree->generation == tree->last_generation;

    tree->last_cpu = cpu;
    tree->last_generation = tree->generation;
    if (!rested || mr_pid_cursor_is_list_old(&tree->cursor))
        mr_tree_discover(tree);
}

int mr_tree_adopt(struct mr_tree *tree, pid_t root, struct mr_error *error)
{
    MR_CLEANUP(mr_member_releasep) struct mr_member *member = NULL;

    int result = mr_member_open(&member, root, error);
    if (result < 0)
        return result;
    result = insert(tree, member);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot follow process %d", root);
    tree->entries_read = 0;
    return 0;
}

int mr_tree_open_among(struct mr_tree *tree, pid_t root, enum mr_reach reach,
                       const struct mr_ancestry *ancestry, struct mr_error *error)
{
    *tree = (struct mr_tree){.reach = reach, .self = getpid(), .ancestry = ancestry};
    tree->exit_fd = epoll_create1(EPOLL_CLOEXEC);
    if (tree->exit_fd < 0)
        return mr_error_set_errno(error, -errno, "cannot create an epoll descriptor");

    int result = mr_tree_adopt(tree, root, error);
    if (result == 0 && ancestry)
        mr_tree_discover(tree);
    return result;
}

int mr_tree_open(struct mr_tree *tree, pid_t root, enum mr_reach reach, struct mr_error *error)
{
    int result = mr_tree_open_among(tree, root, reach, NULL, error);
    if (result < 0 || reach == MR_REACH_ROOT)
        return result;

    result = admit_listed(tree, mr_list_last_pid(), true);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot list the processes in /proc");
    return 0;
}

void mr_tree_free(struct mr_tree *tree)
{
    MR_FOR_EACH(member, &tree->members)
        mr_member_releasep(member);
    free(tree->members.items);
    free(tree->earlier_children.items);
    free(tree->slots.items);
    mr_closep(&tree->exit_fd);
    *tree = (struct mr_tree){.exit_fd = -1};
}
