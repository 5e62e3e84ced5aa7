/* The tracker makes the allocator's own call for whoever writes to its mailbox. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "track/counts.h"
#include "trim/trim.h"

#define REQUEST_AT MR_COUNTS_OFFSET(header.trim.request)

/* The first pauses are short, as what the program does meanwhile blurs the measurement. */
#define PAUSE_MIN (50 * MR_MICROSECOND)
#define PAUSE_MAX (5 * MR_MILLISECOND)

static bool may_apply(const struct mr_process *process)
{
    uint64_t inode;

    return mr_counts_find(process, &inode) == 0;
}

static int open_mailbox(struct mr_counts_handle *file, struct mr_track_header *header,
                        const struct mr_process *process, struct mr_error *error)
{
    int result = mr_counts_open(file, process, O_RDWR);

    if (result == 0)
        result = mr_counts_read_header(file, header);
    if (result == -EACCES || result == -EPERM)
        return mr_error_set(error, -EACCES, "only its own user or root may ask its tracker");
    if (result == -EPROTO)
        return mr_error_set(error, result, "its tracker is of another version of memrecorder");
    if (result < 0 || !header->trim.is_open)
        return mr_error_set(error, -EAGAIN, "its tracker is starting, ending or damaged");
    if (!header->trim.call[0])
        return mr_error_set(error, -ENOTSUP,
                            "its allocator, in %s, has no call that gives free pages back",
                            header->allocator);
    if (header->flags & MR_TRACK_OWN_MALLOC && !header->trim.has_thread)
        return mr_error_set(error, -ENOTSUP,
                            "it has a malloc of its own, whose calls the tracker does not see. "
                            "Start it with --track-thread, or with " MR_TRACK_ENV_THREAD "=1");
    return 0;
}

static int check(const struct mr_process *process, const struct mr_layout *layout,
                 struct mr_error *error)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = MR_COUNTS_HANDLE_NONE;
    struct mr_track_header header = {0};

    (void)layout;
    return may_apply(process) ? open_mailbox(&file, &header, process, error) : -ENOENT;
}

static void name_call(const struct mr_process *process, char *name, size_t size)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = MR_COUNTS_HANDLE_NONE;
    struct mr_track_header header = {0};

    if (open_mailbox(&file, &header, process, NULL) == 0)
        (void)snprintf(name, size, "%s", header.trim.call);
}

static int write_request(const struct mr_counts_handle *file, uint32_t request)
{
    const off_t offset = (off_t)(file->base + REQUEST_AT);

    return pwrite(file->fd, &request, sizeof(request), offset) == sizeof(request) ? 0 : -EIO;
}

/* If this fails, the tracker's thread finds the request at its next poll. */
static void wake_thread(const struct mr_counts_handle *file)
{
    const size_t size = sizeof(struct mr_track_header);
    char *mapped = file->base ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_SHARED, file->fd, 0);

    if (mapped == MAP_FAILED)
        return;
    (void)syscall(SYS_futex, mapped + REQUEST_AT, FUTEX_WAKE, 1, NULL, NULL, 0);
    munmap(mapped, size);
}

static bool has_passed(uint32_t count, uint32_t mark)
{
    return (int32_t)(count - mark) > 0;
}

/* Posts the request again if someone else, who gave up, withdrew it. */
static int await_trim(const struct mr_counts_handle *file, struct mr_track_header *header,
                      const struct mr_process *process, struct mr_trim_wait wait)
{
    const struct mr_track_mailbox *mailbox = &header->trim;
    const uint32_t mark = mailbox->begun;
    const int64_t start = mr_clock_now();

    for (int64_t pause = PAUSE_MIN; !has_passed(mailbox->finished, mark);
         pause = MR_MIN(2 * pause, PAUSE_MAX)) {
        const bool begun = mailbox->begun != mark;

        if (mr_deadline_has_passed(wait.deadline) ||
            (!begun && mr_clock_now() - start >= wait.idle))
            return begun ? -ETIMEDOUT : -ETIME;
        if (!begun && !mailbox->request) {
            if (write_request(file, 1) < 0)
                return -EIO;
            if (mailbox->has_thread)
                wake_thread(file);
        }
        if (mr_process_sleep(process, pause) == -ESRCH || mr_counts_read_header(file, header) < 0)
            return -EIO;
    }
    return 0;
}

static int request_trim(const struct mr_process *process, const struct mr_hotspot_flags *hotspot,
                        struct mr_trim_wait wait, struct mr_error *error)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = MR_COUNTS_HANDLE_NONE;
    struct mr_track_header header = {0};
    int result = open_mailbox(&file, &header, process, error);

    (void)hotspot;
    if (result < 0)
        return result;
    result = await_trim(&file, &header, process, wait);
    if (result == 0 && header.trim.refused)
        return mr_error_set(error, -ENOTSUP, "its allocator, in %s, turned down %s",
                            header.allocator, header.trim.call);
    if (result == 0)
        return 0;

    (void)write_request(&file, 0);
    if (result == -ETIMEDOUT)
        return mr_error_set(error, result, "its %s has begun, but did not end in time",
                            header.trim.call);
    if (result != -ETIME)
        return mr_error_set(error, result, "its tracker's mailbox could not be used");
    if (header.trim.has_thread)
        return mr_error_set(error, result,
                            "its tracker's thread did not answer in time, so the request was "
                            "withdrawn. The process may be stopped or frozen");
    return mr_error_set(error, result,
                        "it made no allocator call in time, so the request was withdrawn. For an "
                        "idle program, start it with --track-thread, or with " MR_TRACK_ENV_THREAD
                        "=1");
}

const struct mr_trim_method mr_trim_by_tracker = {
    .name = "tracker",
    .help = "the allocator's own call, through the tracker",
    .may_apply = may_apply,
    .check = check,
    .trim = request_trim,
    .name_call = name_call,
};
