#include "record/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/io.h"
#include "proc/witness.h"
#include "record/track_warnings.h"

#define SOURCES_MAX 8192

/* So that a flood of short processes delays no sample. */
#define DELIVERIES_AT_ONCE 128

/* A member is searched at the first reviews, and then at every so many. */
#define EAGER_SEARCHES 3
#define SEARCH_PERIOD 8

struct mr_source {
    struct mr_book book;
    struct mr_process process; /* MR_PROCESS_NONE if it had exited by the time we heard of it */
    struct mr_witness witness; /* of the address space that has the region, once a review saw it */
    bool gone;
    bool overlooked;
};

int mr_sources_find_any(const struct mr_tree *tree)
{
    int cause = -ENOENT;

    MR_FOR_EACH(member, &tree->members) {
        uint64_t inode;
        int result = mr_region_find(&(*member)->process, &inode);

        if (result == 0)
            return 0;
        if (result == -EACCES)
            cause = result;
    }
    return cause;
}

static int poll_also(const struct mr_sources *sources, int fd, struct mr_source *source)
{
    struct epoll_event event = {.events = EPOLLIN | (source ? EPOLLONESHOT : 0),
                                .data.ptr = source};

    return epoll_ctl(sources->fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int mr_sources_open(struct mr_sources *sources)
{
    sources->fd = epoll_create1(EPOLL_CLOEXEC);
    if (sources->fd < 0)
        return -errno;
    return sources->inbox ? poll_also(sources, sources->inbox->fd, NULL) : 0;
}

static void drop(struct mr_sources *sources, size_t index)
{
    struct mr_source *source = sources->items[index];

    /* Closing is not enough while a naming has a copy of the descriptor. */
    if (source->process.pidfd >= 0)
        epoll_ctl(sources->fd, EPOLL_CTL_DEL, source->process.pidfd, NULL);
    mr_book_free(&source->book);
    mr_witness_close(&source->witness);
    mr_process_close(&source->process);
    free(source);
    sources->items[index] = sources->items[--sources->count];
}

void mr_sources_close(struct mr_sources *sources)
{
    while (sources->count > 0)
        drop(sources, 0);
    mr_freep(&sources->items);
    mr_closep(&sources->fd);
    if (sources->inbox)
        mr_inbox_close(sources->inbox);
}

/* False if it is a tool of ours, which does not count. */
static bool read_source(struct mr_sources *sources, struct mr_source *source)
{
    const struct mr_member *member = mr_tree_find(sources->tree, source->book.pid);

    source->overlooked |= member && member->overlooked;
    if (!source->overlooked)
        mr_books_read(sources->books, &source->book, source->gone ? NULL : &source->process,
                      sources->stream);
    return !source->overlooked;
}

static void retire(struct mr_sources *sources, size_t index, bool exited)
{
    if (read_source(sources, sources->items[index]))
        mr_books_close(sources->books, &sources->items[index]->book, exited);
    drop(sources, index);
}

/* Its index, or the count. */
static size_t find_pid(const struct mr_sources *sources, pid_t pid)
{
    size_t i = 0;

    while (i < sources->count && sources->items[i]->book.pid != pid)
        i++;
    return i;
}

static bool has_region(const struct mr_sources *sources, uint64_t inode)
{
    MR_FOR_EACH(source, sources) {
        if ((*source)->book.file.inode == inode)
            return true;
    }
    return false;
}

static void warn_of_loss(struct mr_sources *sources, int cause)
{
    mr_stream_warn(sources->stream, "track_incomplete",
                   "some tracked processes could not be followed, and are not counted: %s%s",
                   cause == -E2BIG ? "too many run at once" : strerror(-cause),
                   cause == -EMFILE ? "; raise the hard limit (ulimit -Hn)" : "");
}

/* Takes over the file. A second region of one pid means an exec, unless the pid is in new hands. */
static void admit(struct mr_sources *sources, struct mr_region_file *file, pid_t pid)
{
    const size_t earlier = find_pid(sources, pid);
    struct mr_source *source = sources->count < SOURCES_MAX ? malloc(sizeof(*source)) : NULL;

    if (!source || !MR_RESERVE(sources, sources->count + 1)) {
        warn_of_loss(sources, sources->count < SOURCES_MAX ? -ENOMEM : -E2BIG);
        mr_region_close(file);
        free(source);
        return;
    }
    *source = (struct mr_source){.book = {.file = *file, .pid = pid}, .witness = MR_WITNESS_NONE};

    int result = mr_process_open(&source->process, pid, NULL);
    if (result == 0)
        result = poll_also(sources, source->process.pidfd, source);
    if (result < 0 && result != -ESRCH)
        warn_of_loss(sources, result);
    source->gone = result < 0;
    if (earlier < sources->count)
        retire(sources, earlier, sources->items[earlier]->gone && !source->gone);
    sources->items[sources->count++] = source;
    sources->has_had_any = true;
}

/* Our own user and root could do worse to us anyway. Any other must be seen to be of the tree. */
static bool is_ours(struct mr_sources *sources, const struct mr_delivery *delivery)
{
    if (delivery->pid == sources->root || find_pid(sources, delivery->pid) < sources->count)
        return true;
    if (!sources->children || delivery->pid <= 0)
        return false;
    if (delivery->user == 0 || delivery->user == geteuid())
        return true;
    mr_tree_discover(sources->tree);
    if (mr_tree_find(sources->tree, delivery->pid))
        return true;
    mr_stream_warn(sources->stream, "track_refused",
                   "the allocations of process %d are not counted: it ran as user %u, and was not "
                   "among the command's descendants, or had already exited",
                   delivery->pid, delivery->user);
    return false;
}

/* False if there are no more for now. */
static bool take_delivery(struct mr_sources *sources)
{
    struct mr_delivery delivery;
    struct mr_region_file file;
    int result = sources->inbox ? mr_inbox_take(sources->inbox, &delivery) : -EAGAIN;

    if (result == -ENOMSG || result == -EAGAIN)
        return result == -ENOMSG;
    if (result < 0) {
        /* What cannot be accepted would keep waking the loop. Reviews still find processes. */
        warn_of_loss(sources, result);
        mr_inbox_close(sources->inbox);
        sources->inbox = NULL;
        return false;
    }
    if (!is_ours(sources, &delivery))
        close(delivery.fd);
    else if (mr_region_adopt(&file, delivery.fd) < 0)
        mr_stream_warn(sources->stream, "track_refused",
                       "process %d handed over something other than a tracker's tables",
                       delivery.pid);
    else if (has_region(sources, file.inode))
        mr_region_close(&file);
    else
        admit(sources, &file, delivery.pid);
    return true;
}

static void note_exits(struct mr_sources *sources)
{
    struct epoll_event events[64];
    int count;

    do {
        count = epoll_wait(sources->fd, events, MR_COUNT_OF(events), 0);
        for (int i = 0; i < count; i++) {
            struct mr_source *source = events[i].data.ptr;

            if (source)
                source->gone = true;
        }
    } while (count == MR_COUNT_OF(events));
}

static void retire_gone(struct mr_sources *sources)
{
    for (size_t i = sources->count; i-- > 0;) {
        if (sources->items[i]->gone)
            retire(sources, i, true);
    }
}

/* The image that a process ended with is its last in the inbox, so the exits come after that. */
void mr_sources_follow(struct mr_sources *sources, bool all)
{
    const size_t limit = all ? 2 * SOMAXCONN : DELIVERIES_AT_ONCE;
    size_t taken = 0;

    note_exits(sources);
    while (taken < limit && take_delivery(sources))
        taken++;
    if (taken < limit || all || sources->count > SOURCES_MAX / 4)
        retire_gone(sources);
}

/* If we may not look, it is taken to be there. */
static bool was_replaced(struct mr_source *source)
{
    uint64_t inode = 0;

    if (source->gone ||
        (source->witness.fd >= 0 && mr_witness_holds(&source->witness, &source->process)))
        return false;
    mr_witness_close(&source->witness);
    if (mr_witness_open(&source->witness, &source->process) < 0)
        return false;

    int result = mr_region_find(&source->process, &inode);
    if (result == 0 && inode == source->book.file.inode)
        return false;
    /* A list of mappings that an exit cuts short lacks the region too. */
    const bool replaced =
        (result == 0 || result == -ENOENT) && mr_witness_holds(&source->witness, &source->process);

    mr_witness_close(&source->witness);
    return replaced;
}

static void warn_untracked(struct mr_sources *sources, const struct mr_process *process)
{
    char program[32] = "", name[64];

    (void)mr_io_read_file(process->dir_fd, "comm", program, sizeof(program));
    (void)snprintf(name, sizeof(name), "%.*s (process %d)", (int)strcspn(program, "\n"), program,
                   process->pid);
    mr_track_warn_untracked(sources->stream, name, mr_hindrance_of_process(process));
}

static void search(struct mr_sources *sources, struct mr_member *member)
{
    const unsigned round = member->searches++;
    struct mr_region_file file;
    struct mr_track_header header;

    /* Regions must come in their order, and a newcomer's may be on their way to the inbox. */
    if ((round == 0 && sources->inbox) || (round >= EAGER_SEARCHES && round % SEARCH_PERIOD != 0))
        return;

    int result = mr_region_open(&file, &member->process, O_RDONLY);
    /* Between its fork and its exec a child has its parent's region, and a new one is still blank.
     */
    if (result == 0 && !has_region(sources, file.inode) &&
        mr_region_read_header(&file, &header) != -EBADMSG) {
        admit(sources, &file, member->process.pid);
        return;
    }
    mr_region_close(&file);
    /* At the first rounds the loader may just not have got that far. */
    if (round + 1 < EAGER_SEARCHES)
        return;
    if (result == -ENOENT && (sources->inbox || mr_hindrance_of_process(&member->process)))
        warn_untracked(sources, &member->process);
    else if (result == -EACCES)
        mr_stream_warn(sources->stream, "track_not_permitted",
                       "the allocations of process %d are not counted: it is setuid or another "
                       "user's, and may not be read. Run as root",
                       member->process.pid);
}

void mr_sources_review(struct mr_sources *sources)
{
    for (size_t i = sources->count; i-- > 0;) {
        if (was_replaced(sources->items[i]))
            retire(sources, i, false);
    }
    MR_FOR_EACH(member, &sources->tree->members) {
        if (find_pid(sources, (*member)->process.pid) < sources->count)
            (*member)->searches = 0;
        else if (!(*member)->overlooked)
            search(sources, *member);
    }
}

void mr_sources_sum(struct mr_sources *sources)
{
    MR_FOR_EACH(source, sources)
        read_source(sources, *source);
    mr_books_begin(sources->books);
    MR_FOR_EACH(source, sources) {
        if (!(*source)->overlooked)
            mr_books_add(sources->books, &(*source)->book);
    }
}
