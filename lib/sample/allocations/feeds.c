#include "sample/allocations/feeds.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/io.h"

#define FEEDS_MAX 8192

/* So that a flood of short processes delays no sample. */
#define DELIVERIES_AT_ONCE 128

/* A member is searched at the first reviews, and then at every so many. */
#define EAGER_SEARCHES 3
#define SEARCH_PERIOD 8

struct mr_feed {
    struct mr_aggregate_part part;
    struct mr_process process; /* MR_PROCESS_NONE if it had exited by the time we heard of it */
    struct mr_witness witness; /* of the address space that has the region, once a review saw it */
    uint32_t untracked_count;  /* the header's, when its list was last read */
    bool gone;
    bool excluded;
};

static int poll_also(const struct mr_feeds *feeds, int fd, struct mr_feed *feed)
{
    struct epoll_event event = {.events = EPOLLIN | (feed ? EPOLLONESHOT : 0), .data.ptr = feed};

    return epoll_ctl(feeds->fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int mr_feeds_open(struct mr_feeds *feeds)
{
    feeds->fd = epoll_create1(EPOLL_CLOEXEC);
    if (feeds->fd < 0)
        return -errno;
    return feeds->inbox ? poll_also(feeds, feeds->inbox->fd, NULL) : 0;
}

static void drop(struct mr_feeds *feeds, size_t index)
{
    struct mr_feed *feed = feeds->items[index];

    /* Closing is not enough while a naming has a copy of the descriptor. */
    if (feed->process.pidfd >= 0)
        mr_io_epoll_remove(feeds->fd, feed->process.pidfd);
    mr_aggregate_part_free(&feed->part);
    mr_witness_close(&feed->witness);
    mr_process_close(&feed->process);
    free(feed);
    feeds->items[index] = feeds->items[--feeds->count];
}

void mr_feeds_close(struct mr_feeds *feeds)
{
    while (feeds->count > 0)
        drop(feeds, 0);
    mr_freep(&feeds->items);
    mr_closep(&feeds->fd);
    if (feeds->inbox)
        mr_inbox_close(feeds->inbox);
}

/* The list goes back to the start of the process, so it is of use only if we launched that. */
static void read_untracked(struct mr_feeds *feeds, struct mr_feed *feed)
{
    const struct mr_region_state *state = &feed->part.state;
    struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED];

    if (state->header.flags & MR_TRACK_OWN_MALLOC)
        mr_untracked_add(&feeds->untracked, feeds->stream, mr_region_program_name(state),
                         feed->part.pid, mr_preload_obstacle_of_reason(MR_UNTRACKED_OWN_MALLOC));
    if (!feeds->inbox || state->header.untracked_count == feed->untracked_count)
        return;

    const size_t count = mr_region_read_untracked(&feed->part.file, &state->header, entries);

    feed->untracked_count = state->header.untracked_count;
    feeds->untracked.has_more |= feed->untracked_count > MR_TRACK_MAX_UNTRACKED;
    for (size_t i = 0; i < count; i++) {
        const struct mr_preload_obstacle *obstacle =
            mr_preload_obstacle_of_reason(entries[i].reason);

        if (obstacle && (feeds->children || !entries[i].is_child))
            mr_untracked_add(&feeds->untracked, feeds->stream, entries[i].name,
                             entries[i].is_child ? 0 : feed->part.pid, obstacle);
    }
}

/* False if it is a tool of ours, which does not count. */
static bool read_feed(struct mr_feeds *feeds, struct mr_feed *feed)
{
    const struct mr_member *member = mr_tree_find(feeds->tree, feed->part.pid);

    feed->excluded |= member && member->excluded;
    if (feed->excluded)
        return false;
    mr_aggregate_read(feeds->aggregate, &feed->part, feed->gone ? NULL : &feed->process,
                      feeds->stream);
    read_untracked(feeds, feed);
    return true;
}

static void retire(struct mr_feeds *feeds, size_t index, bool exited)
{
    feeds->items[index]->untracked_count = 0; /* an entry may have been read half written */
    if (read_feed(feeds, feeds->items[index]))
        mr_aggregate_close(feeds->aggregate, &feeds->items[index]->part, exited);
    drop(feeds, index);
}

/* Its index, or the count. */
static size_t find_pid(const struct mr_feeds *feeds, pid_t pid)
{
    size_t i = 0;

    while (i < feeds->count && feeds->items[i]->part.pid != pid)
        i++;
    return i;
}

static bool has_region(const struct mr_feeds *feeds, uint64_t inode)
{
    MR_FOR_EACH(feed, feeds) {
        if ((*feed)->part.file.inode == inode)
            return true;
    }
    return false;
}

static void warn_of_loss(struct mr_feeds *feeds, int cause)
{
    mr_stream_warn(feeds->stream, "track_incomplete",
                   "some tracked processes could not be followed, and are not counted: %s%s",
                   cause == -E2BIG ? "too many run at once" : strerror(-cause),
                   cause == -EMFILE ? "; raise the hard limit (ulimit -Hn)" : "");
}

/* Takes over the file. A second region of one pid means an exec, unless the pid is in new hands. */
static void admit(struct mr_feeds *feeds, struct mr_region_file *file, pid_t pid)
{
    const size_t earlier = find_pid(feeds, pid);
    struct mr_feed *feed = feeds->count < FEEDS_MAX ? malloc(sizeof(*feed)) : NULL;

    if (!feed || !MR_RESERVE(feeds, feeds->count + 1)) {
        warn_of_loss(feeds, feeds->count < FEEDS_MAX ? -ENOMEM : -E2BIG);
        mr_region_close(file);
        free(feed);
        return;
    }
    *feed = (struct mr_feed){.part = {.file = *file, .pid = pid}, .witness = MR_WITNESS_NONE};

    int result = mr_process_open(&feed->process, pid, NULL);
    if (result == 0)
        result = poll_also(feeds, feed->process.pidfd, feed);
    if (result < 0 && result != -ESRCH)
        warn_of_loss(feeds, result);
    feed->gone = result < 0;
    if (earlier < feeds->count)
        retire(feeds, earlier, feeds->items[earlier]->gone && !feed->gone);
    feeds->items[feeds->count++] = feed;
    feeds->has_had_any = true;
}

/* Our own user and root could do worse to us anyway. Any other must be seen to be of the tree. */
static bool is_ours(struct mr_feeds *feeds, const struct mr_delivery *delivery)
{
    if (delivery->pid == feeds->root || find_pid(feeds, delivery->pid) < feeds->count)
        return true;
    if (!feeds->children || delivery->pid <= 0)
        return false;
    if (delivery->user == 0 || delivery->user == geteuid())
        return true;
    mr_tree_discover(feeds->tree);
    if (mr_tree_find(feeds->tree, delivery->pid))
        return true;
    mr_stream_warn(feeds->stream, "track_refused",
                   "the allocations of process %d are not counted: it ran as user %u, and was not "
                   "among the command's descendants, or had already exited",
                   delivery->pid, delivery->user);
    return false;
}

/* False if there are no more for now. */
static bool take_delivery(struct mr_feeds *feeds)
{
    struct mr_delivery delivery;
    struct mr_region_file file;
    int result = feeds->inbox ? mr_inbox_take(feeds->inbox, &delivery) : -EAGAIN;

    if (result == -ENOMSG || result == -EAGAIN)
        return result == -ENOMSG;
    if (result < 0) {
        /* What cannot be accepted would keep waking the loop. Reviews still find processes. */
        warn_of_loss(feeds, result);
        mr_inbox_close(feeds->inbox);
        feeds->inbox = NULL;
        return false;
    }
    if (!is_ours(feeds, &delivery))
        mr_closep(&delivery.fd);
    else if (delivery.fd < 0 || mr_region_adopt(&file, delivery.fd) < 0)
        mr_stream_warn(feeds->stream, "track_refused",
                       "process %d handed over something other than a tracker's tables",
                       delivery.pid);
    else if (has_region(feeds, file.inode))
        mr_region_close(&file);
    else
        admit(feeds, &file, delivery.pid);
    return true;
}

static void note_exits(struct mr_feeds *feeds)
{
    struct epoll_event events[64];
    int count;

    do {
        count = epoll_wait(feeds->fd, events, MR_COUNT_OF(events), 0);
        for (int i = 0; i < count; i++) {
            struct mr_feed *feed = events[i].data.ptr;

            if (feed)
                feed->gone = true;
        }
    } while (count == MR_COUNT_OF(events));
}

static void retire_gone(struct mr_feeds *feeds)
{
    for (size_t i = feeds->count; i-- > 0;) {
        if (feeds->items[i]->gone)
            retire(feeds, i, true);
    }
}

/* The image that a process ended with is its last in the inbox, so the exits come after that. */
void mr_feeds_follow(struct mr_feeds *feeds, bool all)
{
    const size_t limit = all ? 2 * SOMAXCONN : DELIVERIES_AT_ONCE;
    size_t taken = 0;

    note_exits(feeds);
    while (taken < limit && take_delivery(feeds))
        taken++;
    if (taken < limit || all || feeds->count > FEEDS_MAX / 4)
        retire_gone(feeds);
}

void mr_feeds_ask_of_known(struct mr_feeds *feeds, struct mr_probes *probes)
{
    MR_FOR_EACH(item, feeds) {
        struct mr_feed *feed = *item;
        struct mr_probe *probe =
            feed->gone ? NULL : mr_probes_add(probes, MR_PROBE_VERIFY, &feed->process);

        if (probe) {
            probe->inode = feed->part.file.inode;
            probe->witness = feed->witness;
            feed->witness = MR_WITNESS_NONE;
        }
    }
}

static bool is_search_due(const struct mr_feeds *feeds, unsigned round)
{
    /* Regions must come in their order, and a newcomer's may be on their way to the inbox. */
    if (round == 0)
        return !feeds->inbox;
    return round < EAGER_SEARCHES || round % SEARCH_PERIOD == 0;
}

void mr_feeds_ask_of_others(struct mr_feeds *feeds, struct mr_probes *probes)
{
    MR_FOR_EACH(item, &feeds->tree->members) {
        struct mr_member *member = *item;

        if (find_pid(feeds, member->process.pid) < feeds->count)
            member->searches = 0;
        else if (!member->excluded && is_search_due(feeds, member->searches++))
            mr_probes_add(probes, MR_PROBE_OPEN, &member->process);
    }
}

static void learn_of_known(struct mr_feeds *feeds, struct mr_probe *probe)
{
    const size_t index = find_pid(feeds, probe->process.pid);

    feeds->items[index]->witness = probe->witness;
    probe->witness = MR_WITNESS_NONE;
    if (probe->result < 0)
        retire(feeds, index, false);
}

static void warn_untracked(struct mr_feeds *feeds, const struct mr_probe *probe)
{
    char program[32] = "";

    (void)mr_io_read_file(probe->process.dir_fd, "comm", program, sizeof(program));
    program[strcspn(program, "\n")] = '\0';
    mr_untracked_add(&feeds->untracked, feeds->stream, program, probe->process.pid,
                     probe->obstacle);
}

static void learn_of_other(struct mr_feeds *feeds, struct mr_probe *probe)
{
    const pid_t pid = probe->process.pid;

    /* Between fork and exec a child has its parent's region, and a new one is still blank. */
    if (probe->result == 0 && !probe->is_blank && !has_region(feeds, probe->file.inode)) {
        admit(feeds, &probe->file, pid);
        probe->file = MR_REGION_FILE_NONE;
        return;
    }
    /* At the first rounds the loader may just not have got that far. */
    if (mr_tree_find(feeds->tree, pid)->searches < EAGER_SEARCHES)
        return;
    if (probe->result == -ENOENT && (feeds->inbox || probe->obstacle))
        warn_untracked(feeds, probe);
    else if (probe->result == -EACCES)
        mr_stream_warn(feeds->stream, "track_not_permitted",
                       "the allocations of process %d are not counted: it is setuid or another "
                       "user's, and may not be read. Run as root",
                       pid);
}

void mr_feeds_learn(struct mr_feeds *feeds, struct mr_probes *probes)
{
    MR_FOR_EACH(probe, probes) {
        if (probe->kind == MR_PROBE_VERIFY)
            learn_of_known(feeds, probe);
        else
            learn_of_other(feeds, probe);
    }
}

void mr_feeds_sum(struct mr_feeds *feeds)
{
    MR_FOR_EACH(feed, feeds)
        read_feed(feeds, *feed);
    mr_aggregate_begin(feeds->aggregate);
    MR_FOR_EACH(feed, feeds) {
        if (!(*feed)->excluded)
            mr_aggregate_add(feeds->aggregate, &(*feed)->part);
    }
}
