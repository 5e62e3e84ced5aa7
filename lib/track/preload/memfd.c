#include "track/preload/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/macros.h"
#include "track/preload/allocator.h"
#include "track/preload/lookup.h"

/* This is above the numbers that programs expect or choose, and within the usual limit of 1024. */
enum {
    HIGH_DESCRIPTOR = 1000
};

static atomic_int descriptor = -1;
static struct stat identity;

static void close_by_syscall(int fd)
{
    syscall(SYS_close, fd);
}

/* The program may have closed the descriptor, and opened another file under that number. */
static bool is_counts_file(int fd)
{
    struct stat now;

    return fd >= 0 && fstat(fd, &now) == 0 && now.st_dev == identity.st_dev &&
           now.st_ino == identity.st_ino;
}

static void close_descriptor(void)
{
    const int fd = atomic_exchange(&descriptor, -1);

    if (is_counts_file(fd))
        close_by_syscall(fd);
}

static rlim_t limit_of(int resource)
{
    struct rlimit limit;

    return getrlimit((unsigned)resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static int create_memfd(void)
{
    int fd;

    /* Growing a file past this limit raises SIGXFSZ. */
    if (limit_of(RLIMIT_FSIZE) < sizeof(struct mr_counts_file))
        return -1;
    fd = memfd_create(MR_TRACK_MEMFD, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    /* A memfd starts with mode 0777. The seals stop anyone from shrinking it while it is mapped. */
    if (fchmod(fd, S_IRUSR | S_IWUSR) < 0 || ftruncate(fd, sizeof(struct mr_counts_file)) < 0 ||
        syscall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
        fstat(fd, &identity) < 0) {
        close_by_syscall(fd);
        return -1;
    }
    return fd;
}

struct mr_counts_file *mr_memfd_map(struct mr_counts_file *before)
{
    struct mr_counts_file *file = MAP_FAILED;

    close_descriptor();
    descriptor = create_memfd();
    if (descriptor >= 0)
        file = mr_allocator_map(before, sizeof(*file), PROT_READ | PROT_WRITE,
                                MAP_SHARED | (before ? MAP_FIXED : 0), descriptor, 0);
    if (file == MAP_FAILED) {
        close_descriptor();
        if (before)
            syscall(SYS_munmap, before, sizeof(*before));
        return NULL;
    }
    /* A core dump would fill in every hole, and so would huge pages. */
    madvise(file, sizeof(*file), MADV_DONTDUMP);
    madvise(file, sizeof(*file), MADV_NOHUGEPAGE);
    return file;
}

/* Anyone can take an abstract name once the recorder has gone. */
static bool is_trusted(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

static void send_descriptor(int connection)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } control = {.room = {0}};
    const int fd = descriptor;
    char byte = 0;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };

    control.header.cmsg_len = CMSG_LEN(sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    syscall(SYS_sendmsg, connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void send_to_recorder(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (connection < 0)
        return;
    memcpy(address.sun_path + 1, name, length);
    length += offsetof(struct sockaddr_un, sun_path) + 1;
    if (syscall(SYS_connect, connection, &address, length) == 0 && is_trusted(connection))
        send_descriptor(connection);
    close_by_syscall(connection);
}

/* Returns an O_PATH descriptor, which cannot be read or written, or -1 under a low limit. */
static int open_for_later(void)
{
    const int path_fd =
        (int)syscall(SYS_openat, AT_FDCWD, mr_fd_link_of(descriptor).path, O_PATH | O_CLOEXEC);
    const int high = (int)syscall(SYS_fcntl, path_fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);

    close_by_syscall(path_fd);
    return high;
}

void mr_memfd_publish(const char *name)
{
    const int kept = name[0] ? -1 : open_for_later();

    if (name[0])
        send_to_recorder(name);
    close_descriptor();
    descriptor = kept;
}

static int (*next_fcntl)(int fd, int command, ...);

void mr_memfd_start(void)
{
    next_fcntl = mr_lookup_next("fcntl");
}

/*
 * A program that asks about our number is about to use it. bash would take an open descriptor for
 * one of its own, and undo the redirection in `exec 1000>file`. So ours moves to the next number.
 */
static void move_descriptor(int fd)
{
    const int saved_errno = errno;
    int expected = fd;

    /* A child of vfork shares this variable with its parent, but not the descriptors. */
    if (mr_image.file && mr_image.file->header.pid != getpid()) {
        if (is_counts_file(fd))
            close_by_syscall(fd);
    } else if (atomic_compare_exchange_strong(&descriptor, &expected, -1) && is_counts_file(fd)) {
        descriptor = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, fd + 1);
        close_by_syscall(fd);
    }
    errno = saved_errno;
}

/* The third argument is an integer, a pointer or nothing, and is in a register either way. */
MR_EXPORT int fcntl(int fd, int cmd, ...)
{
    va_list arguments;

    va_start(arguments, cmd);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (fd >= HIGH_DESCRIPTOR && fd == descriptor)
        move_descriptor(fd);
    return next_fcntl ? next_fcntl(fd, cmd, argument) : (int)syscall(SYS_fcntl, fd, cmd, argument);
}

MR_EXPORT int fcntl64(int fd, int cmd, ...) __attribute__((alias("fcntl")));
