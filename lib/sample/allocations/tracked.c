#include "sample/allocations/tracked.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/containers.h"
#include "base/io.h"

#define PROCESSES_MAX 8192

/* The limit keeps a flood of short processes from delaying a sample. */
#define DELIVERIES_AT_ONCE 128

/* A member is searched in its first intervals, and then at every so many. */
#define EAGER_SEARCHES 3
#define SEARCH_PERIOD 8

struct mr_tracked_process {
    struct mr_aggregate_part part;
    struct mr_process process; /* MR_PROCESS_NONE if it had exited by the time we heard of it */
    struct mr_space_ref space; /* in which a search last saw the counts file */
    uint32_t untracked_count;  /* the header's, when its list was last read */
    bool has_exited;
    bool excluded;
};

int mr_tracked_open(struct mr_tracked *tracked)
{
    tracked->fd = epoll_create1(EPOLL_CLOEXEC);
    if (tracked->fd < 0)
        return -errno;
    return tracked->inbox ? mr_io_epoll_add(tracked->fd, tracked->inbox->fd, NULL) : 0;
}

static void remove_process(struct mr_tracked *tracked, size_t index)
{
    struct mr_tracked_process *entry = tracked->items[index];

    /* Closing is not enough while a naming has a copy of the descriptor. */
    if (entry->process.pidfd >= 0)
        mr_io_epoll_remove(tracked->fd, entry->process.pidfd);
    mr_aggregate_part_free(&entry->part);
    mr_space_ref_close(&entry->space);
    mr_process_close(&entry->process);
    free(entry);
    tracked->items[index] = tracked->items[--tracked->count];
}

void mr_tracked_close(struct mr_tracked *tracked)
{
    while (tracked->count > 0)
        remove_process(tracked, 0);
    mr_freep(&tracked->items);
    mr_closep(&tracked->fd);
    if (tracked->inbox)
        mr_inbox_close(tracked->inbox);
    tracked->inbox = NULL;
}

/* The list goes back to the start of the process, so it is read only for a launched command. */
static void read_untracked(struct mr_tracked *tracked, struct mr_tracked_process *entry)
{
    const struct mr_counts_copy *copy = &entry->part.copy;
    struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED];

    if (copy->header.flags & MR_TRACK_OWN_MALLOC)
        mr_untracked_add(&tracked->untracked, tracked->stream, mr_counts_program_name(copy),
                         entry->part.pid, mr_preload_obstacle_of_reason(MR_UNTRACKED_OWN_MALLOC));
    if (!tracked->inbox || copy->header.untracked_count == entry->untracked_count)
        return;

    const size_t count = mr_counts_read_untracked(&entry->part.file, &copy->header, entries);

    entry->untracked_count = copy->header.untracked_count;
    tracked->untracked.has_more |= entry->untracked_count > MR_TRACK_MAX_UNTRACKED;
    for (size_t i = 0; i < count; i++) {
        const struct mr_preload_obstacle *obstacle =
            mr_preload_obstacle_of_reason(entries[i].reason);

        if (obstacle && (tracked->children || !entries[i].is_child))
            mr_untracked_add(&tracked->untracked, tracked->stream, entries[i].name,
                             entries[i].is_child ? 0 : entry->part.pid, obstacle);
    }
}

/* Returns false for a process that is excluded from the recording, such as a probe. */
static bool read_counts(struct mr_tracked *tracked, struct mr_tracked_process *entry)
{
    const struct mr_member *member = mr_tree_find(tracked->tree, entry->part.pid);

    entry->excluded |= member && member->excluded;
    if (entry->excluded)
        return false;
    mr_aggregate_read(&tracked->aggregate, &entry->part, entry->has_exited ? NULL : &entry->process,
                      tracked->stream);
    read_untracked(tracked, entry);
    return true;
}

static void close_process(struct mr_tracked *tracked, size_t index, bool exited)
{
    tracked->items[index]->untracked_count = 0; /* an entry may have been read half written */
    if (read_counts(tracked, tracked->items[index]))
        mr_aggregate_close(&tracked->aggregate, &tracked->items[index]->part, exited);
    remove_process(tracked, index);
}

/* Returns the process's index, or the count if it is not tracked. */
static size_t find_pid(const struct mr_tracked *tracked, pid_t pid)
{
    size_t i = 0;

    while (i < tracked->count && tracked->items[i]->part.pid != pid)
        i++;
    return i;
}

static bool has_file(const struct mr_tracked *tracked, uint64_t inode)
{
    MR_FOR_EACH(entry, tracked) {
        if ((*entry)->part.file.inode == inode)
            return true;
    }
    return false;
}

static void warn_of_lost_process(struct mr_tracked *tracked, int cause)
{
    mr_stream_warn(tracked->stream, "track_incomplete",
                   "some tracked processes could not be followed, and are not counted: %s%s",
                   cause == -E2BIG ? "too many run at once" : strerror(-cause),
                   cause == -EMFILE ? "; raise the hard limit (ulimit -Hn)" : "");
}

/*
 * Takes over the file. A second counts file for one pid means an exec, unless the pid was reused.
 */
static void add_process(struct mr_tracked *tracked, struct mr_counts_handle *file, pid_t pid)
{
    const size_t earlier = find_pid(tracked, pid);
    struct mr_tracked_process *entry =
        tracked->count < PROCESSES_MAX ? malloc(sizeof(*entry)) : NULL;

    if (!entry || !MR_RESERVE(tracked, tracked->count + 1)) {
        warn_of_lost_process(tracked, tracked->count < PROCESSES_MAX ? -ENOMEM : -E2BIG);
        mr_counts_close(file);
        free(entry);
        return;
    }
    *entry = (struct mr_tracked_process){.part = {.file = *file, .pid = pid},
                                         .space = MR_SPACE_REF_NONE};

    struct epoll_event exit_event = {.events = EPOLLIN | EPOLLONESHOT, .data.ptr = entry};
    int result = mr_process_open(&entry->process, pid, NULL);
    if (result == 0 && epoll_ctl(tracked->fd, EPOLL_CTL_ADD, entry->process.pidfd, &exit_event) < 0)
        result = -errno;
    if (result < 0 && result != -ESRCH)
        warn_of_lost_process(tracked, result);
    entry->has_exited = result < 0;
    if (earlier < tracked->count)
        close_process(tracked, earlier, tracked->items[earlier]->has_exited && !entry->has_exited);
    tracked->items[tracked->count++] = entry;
    tracked->has_had_any = true;
}

/* Root and our own user are trusted, as they control us anyway. Any other must be in the tree. */
static bool is_from_tree(struct mr_tracked *tracked, const struct mr_delivery *delivery)
{
    if (delivery->pid == tracked->root || find_pid(tracked, delivery->pid) < tracked->count)
        return true;
    if (!tracked->children || delivery->pid <= 0)
        return false;
    if (delivery->user == 0 || delivery->user == geteuid())
        return true;
    mr_tree_discover(tracked->tree);
    if (mr_tree_find(tracked->tree, delivery->pid))
        return true;
    mr_stream_warn(tracked->stream, "track_refused",
                   "the allocations of process %d are not counted: it ran as user %u, and was not "
                   "among the command's descendants, or had already exited",
                   delivery->pid, delivery->user);
    return false;
}

/* Returns false if the inbox is empty. */
static bool receive_delivery(struct mr_tracked *tracked)
{
    struct mr_delivery delivery;
    struct mr_counts_handle file;
    int result = tracked->inbox ? mr_inbox_receive(tracked->inbox, &delivery) : -EAGAIN;

    if (result == -ENOMSG || result == -EAGAIN)
        return result == -ENOMSG;
    if (result < 0) {
        /* What cannot be accepted would keep waking the loop. Searches still find processes. */
        warn_of_lost_process(tracked, result);
        mr_inbox_close(tracked->inbox);
        tracked->inbox = NULL;
        return false;
    }
    if (!is_from_tree(tracked, &delivery))
        mr_closep(&delivery.fd);
    else if (delivery.fd < 0 || mr_counts_adopt(&file, delivery.fd) < 0)
        mr_stream_warn(tracked->stream, "track_refused",
                       "process %d handed over something other than a tracker's tables",
                       delivery.pid);
    else if (has_file(tracked, file.inode))
        mr_counts_close(&file);
    else
        add_process(tracked, &file, delivery.pid);
    return true;
}

static void mark_exited(struct mr_tracked *tracked)
{
    struct epoll_event events[64];
    int count;

    do {
        count = epoll_wait(tracked->fd, events, MR_COUNT_OF(events), 0);
        for (int i = 0; i < count; i++) {
            struct mr_tracked_process *entry = events[i].data.ptr;

            if (entry)
                entry->has_exited = true;
        }
    } while (count == MR_COUNT_OF(events));
}

static void close_exited(struct mr_tracked *tracked)
{
    for (size_t i = tracked->count; i-- > 0;) {
        if (tracked->items[i]->has_exited)
            close_process(tracked, i, true);
    }
}

/* A process's last counts file may still be in the inbox, so exits are handled after the inbox. */
void mr_tracked_update(struct mr_tracked *tracked, bool all)
{
    const size_t limit = all ? 2 * SOMAXCONN : DELIVERIES_AT_ONCE;
    size_t taken = 0;

    mark_exited(tracked);
    while (taken < limit && receive_delivery(tracked))
        taken++;
    if (taken < limit || all || tracked->count > PROCESSES_MAX / 4)
        close_exited(tracked);
}

/* Returns NULL if memory or descriptors are out. */
static struct mr_search *add_search(struct mr_searches *searches, enum mr_search_kind kind,
                                    const struct mr_process *process)
{
    struct mr_search search = {
        .kind = kind, .space = MR_SPACE_REF_NONE, .file = MR_COUNTS_HANDLE_NONE};

    if (!MR_RESERVE(searches, searches->count + 1) || mr_process_copy(&search.process, process) < 0)
        return NULL;
    searches->items[searches->count] = search;
    return &searches->items[searches->count++];
}

/* Returns whether an exec has removed the counts file; false if the process may not be read. */
static bool was_replaced(struct mr_search *search)
{
    uint64_t inode = 0;

    if (mr_space_ref_is_current(&search->space, &search->process))
        return false;
    mr_space_ref_close(&search->space);
    if (mr_space_ref_open(&search->space, &search->process) < 0)
        return false;

    int result = mr_counts_find(&search->process, &inode);
    if (result == 0 && inode == search->inode)
        return false;
    /* A list of mappings that an exit cuts short lacks the counts file too. */
    const bool replaced = (result == 0 || result == -ENOENT) &&
                          mr_space_ref_is_current(&search->space, &search->process);

    mr_space_ref_close(&search->space);
    return replaced;
}

static int open_counts(struct mr_search *search)
{
    struct mr_track_header header;
    const int result = mr_counts_open(&search->file, &search->process, O_RDONLY);

    if (result == 0)
        search->is_blank = mr_counts_read_header(&search->file, &header) == -EBADMSG;
    if (result == -ENOENT) {
        search->obstacle = mr_preload_obstacle_of_process(&search->process);
        mr_process_read_name(&search->process, search->process.pid, search->program);
    }
    return result;
}

void mr_searches_run(struct mr_searches *searches)
{
    MR_FOR_EACH(search, searches) {
        if (search->kind == MR_SEARCH_OPEN)
            search->result = open_counts(search);
        else
            search->result = was_replaced(search) ? -ENOENT : 0;
    }
}

void mr_searches_clear(struct mr_searches *searches)
{
    MR_FOR_EACH(search, searches) {
        mr_process_close(&search->process);
        mr_space_ref_close(&search->space);
        mr_counts_close(&search->file);
    }
    searches->count = 0;
}

static bool is_search_due(const struct mr_tracked *tracked, unsigned round)
{
    /*
     * A process's counts files must be added in order, and a new member's may be on their way to
     * the inbox.
     */
    if (round == 0)
        return !tracked->inbox;
    return round < EAGER_SEARCHES || round % SEARCH_PERIOD == 0;
}

void mr_tracked_plan_searches(struct mr_tracked *tracked, struct mr_searches *searches)
{
    MR_FOR_EACH(item, tracked) {
        struct mr_tracked_process *entry = *item;
        struct mr_search *search =
            entry->has_exited ? NULL : add_search(searches, MR_SEARCH_VERIFY, &entry->process);

        if (search) {
            search->inode = entry->part.file.inode;
            search->space = entry->space;
            entry->space = MR_SPACE_REF_NONE;
        }
    }
    MR_FOR_EACH(item, &tracked->tree->members) {
        struct mr_member *member = *item;

        if (find_pid(tracked, member->process.pid) < tracked->count)
            member->searches = 0;
        else if (!member->excluded && is_search_due(tracked, member->searches++))
            add_search(searches, MR_SEARCH_OPEN, &member->process);
    }
}

/* Returns whether the process has called exec, unless the inbox has reported that meanwhile. */
static bool apply_verification(struct mr_tracked *tracked, struct mr_search *search)
{
    const size_t index = find_pid(tracked, search->process.pid);

    if (index == tracked->count || tracked->items[index]->part.file.inode != search->inode)
        return false;
    tracked->items[index]->space = search->space;
    search->space = MR_SPACE_REF_NONE;
    if (search->result < 0)
        close_process(tracked, index, false);
    return search->result < 0;
}

static void apply_opening(struct mr_tracked *tracked, struct mr_search *search)
{
    const pid_t pid = search->process.pid;
    const struct mr_member *member = mr_tree_find(tracked->tree, pid);

    /* During the search, the inbox may have brought this counts file or a later one. */
    if (find_pid(tracked, pid) < tracked->count ||
        (tracked->inbox && mr_process_is_gone(&search->process)))
        return;

    /* Between fork and exec a child has its parent's counts file, and a new one is still blank. */
    if (search->result == 0 && !search->is_blank && !has_file(tracked, search->file.inode)) {
        add_process(tracked, &search->file, pid);
        search->file = MR_COUNTS_HANDLE_NONE;
        return;
    }
    /* In the first rounds the loader may not have started the tracker yet. */
    if (!member || member->searches < EAGER_SEARCHES)
        return;
    if (search->result == -ENOENT && (tracked->inbox || search->obstacle))
        mr_untracked_add(&tracked->untracked, tracked->stream, search->program, pid,
                         search->obstacle);
    else if (search->result == -EACCES)
        mr_stream_warn(tracked->stream, "track_not_permitted",
                       "the allocations of process %d are not counted: it is setuid or another "
                       "user's, and may not be read. Run as root",
                       pid);
}

bool mr_tracked_apply_searches(struct mr_tracked *tracked, struct mr_searches *searches)
{
    bool any_exec = false;

    MR_FOR_EACH(search, searches) {
        if (search->kind == MR_SEARCH_VERIFY)
            any_exec |= apply_verification(tracked, search);
        else
            apply_opening(tracked, search);
    }
    mr_searches_clear(searches);
    return any_exec;
}

void mr_tracked_sum(struct mr_tracked *tracked)
{
    MR_FOR_EACH(entry, tracked)
        read_counts(tracked, *entry);
    mr_aggregate_begin(&tracked->aggregate);
    MR_FOR_EACH(entry, tracked) {
        if (!(*entry)->excluded)
            mr_aggregate_add(&tracked->aggregate, &(*entry)->part);
    }
}
