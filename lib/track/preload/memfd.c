#include "track/preload/memfd.h"

#include <fcntl.h>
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

/* Out of the way of numbers that programs expect or choose, and within the usual limit of 1024. */
enum {
    HIGH_DESCRIPTOR = 1000
};

static int descriptor = -1;
static struct stat identity;

static void close_quietly(int fd)
{
    syscall(SYS_close, fd);
}

/* The program may have closed it, and have a file of its own under that number by now. */
static void close_inherited(void)
{
    struct stat now;

    if (descriptor >= 0 && fstat(descriptor, &now) == 0 && now.st_dev == identity.st_dev &&
        now.st_ino == identity.st_ino)
        close_quietly(descriptor);
    descriptor = -1;
}

static rlim_t limit_of(int resource)
{
    struct rlimit limit;

    return getrlimit((unsigned)resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static int move_high(int fd)
{
    rlim_t limit = limit_of(RLIMIT_NOFILE);
    int high = fcntl(fd, F_DUPFD_CLOEXEC, (int)MR_MIN(limit - limit / 64 - 1, HIGH_DESCRIPTOR));

    if (high < 0)
        high = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close_quietly(fd);
    return high;
}

static int create(void)
{
    int fd;

    /* Growing a file past this limit raises SIGXFSZ. */
    if (limit_of(RLIMIT_FSIZE) < sizeof(struct mr_track_region))
        return -1;
    fd = memfd_create(MR_TRACK_MEMFD, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    /* It is born with mode 0777. The seals keep anyone from shrinking it under our feet. */
    if (fchmod(fd, S_IRUSR | S_IWUSR) < 0 || ftruncate(fd, sizeof(struct mr_track_region)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
        fstat(fd, &identity) < 0) {
        close_quietly(fd);
        return -1;
    }
    return move_high(fd);
}

struct mr_track_region *mr_memfd_map(struct mr_track_region *before)
{
    struct mr_track_region *region = MAP_FAILED;

    close_inherited();
    descriptor = create();
    if (descriptor >= 0)
        region = mr_allocator_map(before, sizeof(*region), PROT_READ | PROT_WRITE,
                                  MAP_SHARED | (before ? MAP_FIXED : 0), descriptor, 0);
    if (region == MAP_FAILED) {
        close_inherited();
        if (before)
            syscall(SYS_munmap, before, sizeof(*before));
        return NULL;
    }
    /* A core dump would fill in every hole, and so would huge pages. */
    madvise(region, sizeof(*region), MADV_DONTDUMP);
    madvise(region, sizeof(*region), MADV_NOHUGEPAGE);
    return region;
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
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof(int));
    syscall(SYS_sendmsg, connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void mr_memfd_announce(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    int connection;

    if (length == 0)
        return;
    connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return;
    memcpy(address.sun_path + 1, name, length);
    length += offsetof(struct sockaddr_un, sun_path) + 1;
    if (syscall(SYS_connect, connection, &address, length) == 0 && is_trusted(connection))
        send_descriptor(connection);
    close_quietly(connection);
}
