#include "daemon/log.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/text.h"

#define WINDOW (60 * MR_SECOND)
#define BURST 10
#define KINDS 1024

/* The rate limit of the messages that differ only in their numbers. */
struct kind {
    uint64_t hash;
    int64_t since; /* the start of its window */
    unsigned written;
    uint64_t left_out;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kind kinds[KINDS];
static bool to_journal;

/* JOURNAL_STREAM is inherited, so it counts only if it names our own standard error. */
void daemon_log_open(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char identity[48];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return;
    (void)snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev,
                   (uintmax_t)status.st_ino);
    to_journal = strcmp(stream, identity) == 0;
}

/* Digits within a word are kept: web1 and web2 are two targets. */
static uint64_t hash_wording(const char *text)
{
    char wording[256];
    size_t length = 0;

    for (const char *at = text; *at && length < sizeof(wording); at++)
        if (at > text && at[-1] == ' ' && isdigit((unsigned char)*at))
            at += strspn(at, "0123456789.") - 1;
        else
            wording[length++] = *at;
    return mr_index_hash(wording, length);
}

/* A new wording takes the place of the one whose window began first. */
static struct kind *find_kind(uint64_t hash, int64_t now)
{
    struct kind *oldest = kinds;

    for (struct kind *kind = kinds; kind < kinds + KINDS; kind++) {
        if (kind->hash == hash)
            return kind;
        if (kind->since < oldest->since)
            oldest = kind;
    }
    *oldest = (struct kind){.hash = hash, .since = now};
    return oldest;
}

/* Returns false if the reader is behind. A pipe that polls writable accepts PIPE_BUF bytes. */
static bool write_line(enum daemon_log_priority priority, const char *text, uint64_t left_out)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    struct pollfd reader = {.fd = STDERR_FILENO, .events = POLLOUT};

    if (to_journal)
        mr_buffer_printf(&line, "<%d>", priority);
    else
        mr_buffer_puts(&line, priority == DAEMON_LOG_WARNING ? "memrecorderd: warning: "
                                                             : "memrecorderd: ");
    mr_text_escape(&line, text);
    if (left_out)
        mr_buffer_printf(&line, " (%" PRIu64 " like this left out)", left_out);
    line.length = MR_MIN(line.length, PIPE_BUF - 1);
    mr_buffer_puts(&line, "\n");
    return !line.failed && poll(&reader, 1, 0) == 1 &&
           mr_io_write_all(STDERR_FILENO, line.data, line.length) == 0;
}

void daemon_log(enum daemon_log_priority priority, const char *format, ...)
{
    const int64_t now = mr_clock_now();
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    struct kind *kind = find_kind(hash_wording(text), now);
    if (now - kind->since >= WINDOW) {
        kind->since = now;
        kind->written = 0;
    }
    if (kind->written < BURST && write_line(priority, text, kind->left_out)) {
        kind->written++;
        kind->left_out = 0;
    } else {
        kind->left_out++;
    }
    pthread_mutex_unlock(&lock);
}

/* The name is a path, or an abstract one after '@'. */
static int send_notification(const char *name, const char *state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t length = strlen(name);

    if (name[0] != '/' && name[0] != '@')
        return -EAFNOSUPPORT;
    if (length >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, name, length);
    if (name[0] == '@')
        address.sun_path[0] = '\0';

    MR_CLEANUP(mr_closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        return -errno;
    return 0;
}

void daemon_notify(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");
    const int result = name && name[0] ? send_notification(name, state) : 0;

    if (result < 0)
        daemon_log(DAEMON_LOG_WARNING, "cannot notify the service manager at %s: %s", name,
                   strerror(-result));
}
