/* Keeps the metrics in a file for node_exporter. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/worker.h"
#include "daemon/log.h"
#include "daemon/metrics/export.h"
#include "output/destination.h"

/* node_exporter reads only names that end in ".prom", and so never a draft. */
#define DRAFT_SUFFIX ".XXXXXX"
#define TIMEOUT MR_SECOND /* how long a stop waits for a disk that does not answer */

struct daemon_textfile {
    char path[PATH_MAX];
    int64_t period;
    int quit_fd;
    struct mr_worker *worker; /* it owns this struct, as its job may be abandoned */

    pthread_mutex_t lock;         /* never held across a call on the disk */
    struct daemon_meters *meters; /* NULL once the thread is to end */
};

/* There is no fsync: after a crash, the next write replaces whatever is there. */
static int replace_file(const char *path, const struct mr_buffer *text)
{
    char draft[PATH_MAX + sizeof(DRAFT_SUFFIX)];

    (void)snprintf(draft, sizeof(draft), "%s" DRAFT_SUFFIX, path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -errno;

    /* node_exporter runs as another user, and the metrics hold no command line. */
    int result = fchmod(fd, 0644) < 0 ? -errno : mr_io_write_all(fd, text->data, text->length);
    if (close(fd) < 0 && result == 0)
        result = -errno;
    if (result == 0 && rename(draft, path) < 0)
        result = -errno;
    if (result < 0)
        unlink(draft);
    return result;
}

/* Rewrites the file. `before` is the previous result, so that only a change is logged. */
static int refresh(struct daemon_textfile *textfile, int before)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    pthread_mutex_lock(&textfile->lock);
    int result = textfile->meters ? daemon_exposition_write(&text, textfile->meters) : -ECANCELED;
    pthread_mutex_unlock(&textfile->lock);

    if (result == -ECANCELED)
        return result;
    if (result == 0)
        result = replace_file(textfile->path, &text);
    if (result < 0 && result != before)
        daemon_log(DAEMON_LOG_ERROR, "cannot write the textfile %s: %s", textfile->path,
                   strerror(-result));
    if (result == 0 && before < 0)
        daemon_log(DAEMON_LOG_INFO, "the textfile %s is being written again", textfile->path);

    pthread_mutex_lock(&textfile->lock);
    if (result < 0 && textfile->meters)
        daemon_meters_note_textfile_error(textfile->meters);
    pthread_mutex_unlock(&textfile->lock);
    return result;
}

static void destroy(void *context)
{
    struct daemon_textfile *textfile = context;

    mr_closep(&textfile->quit_fd);
    pthread_mutex_destroy(&textfile->lock);
    free(textfile);
}

static void keep_fresh(void *context)
{
    struct daemon_textfile *textfile = context;
    struct pollfd quit = {.fd = textfile->quit_fd, .events = POLLIN};
    int result = 0;

    do
        result = refresh(textfile, result);
    while (poll(&quit, 1, mr_clock_poll_timeout(mr_clock_now() + textfile->period)) <= 0);
    unlink(textfile->path);
}

static int check_path(const char *path, struct mr_error *error)
{
    char folder[PATH_MAX];
    struct stat status;

    if (strlen(path) >= sizeof(folder))
        return mr_error_set_errno(error, -ENAMETOOLONG, "cannot write the textfile");
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return mr_error_set(error, -EINVAL, "cannot write the textfile %s: it is not a plain file",
                            path);
    if (mr_destination_may_replace(path, MR_CONTENT_RESULT, error) < 0)
        return -EEXIST;
    (void)snprintf(folder, sizeof(folder), "%s", path);
    if (faccessat(AT_FDCWD, dirname(folder), W_OK | X_OK, AT_EACCESS) < 0)
        return mr_error_set_errno(error, -errno, "cannot write in the directory of the textfile %s",
                                  path);
    return 0;
}

int daemon_textfile_new(struct daemon_textfile **textfile, const char *path, int64_t period,
                        struct daemon_meters *meters, struct mr_error *error)
{
    int result = check_path(path, error);
    if (result < 0)
        return result;

    struct daemon_textfile *made = malloc(sizeof(*made));
    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot write the textfile %s", path);
    *made = (struct daemon_textfile){
        .period = period,
        .quit_fd = eventfd(0, EFD_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .meters = meters,
    };
    (void)snprintf(made->path, sizeof(made->path), "%s", path);

    struct mr_worker *worker = NULL;

    if (made->quit_fd < 0) {
        result = -errno;
        destroy(made);
    } else {
        result = mr_worker_new(&worker, (struct mr_job){keep_fresh, destroy, made});
    }
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot start the textfile's thread");
    made->worker = worker;
    mr_worker_start(worker);
    *textfile = made;
    return 0;
}

void daemon_textfile_freep(struct daemon_textfile **textfile)
{
    struct daemon_textfile *freed = *textfile;

    *textfile = NULL;
    if (!freed)
        return;

    struct mr_worker *worker = freed->worker;

    pthread_mutex_lock(&freed->lock);
    freed->meters = NULL;
    pthread_mutex_unlock(&freed->lock);
    eventfd_write(freed->quit_fd, 1);
    if (!mr_worker_await(worker, mr_clock_now() + TIMEOUT))
        daemon_log(DAEMON_LOG_WARNING, "the textfile %s may stay: its disk is slow to answer",
                   freed->path);
    mr_worker_freep(&worker);
}
