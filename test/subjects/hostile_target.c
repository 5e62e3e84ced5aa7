/*
 * hostile_target STEP...
 *
 * Does what a target's owner could do to be a burden to whoever watches it, then prints "ready PID"
 * and stays.
 *
 *   linger=SOCKET      sends this abstract socket a descriptor whose last close takes ten minutes
 *   long_paths=N       has N mappings, of two files with paths of 16 KiB
 *   fake_counts=SIZE   maps a file that has the name of the tracker's, and no seals
 *   userfault=TEXT     has reads of its own long argument wait for a handler that never answers
 */
#include "subject.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#define FOLDERS 64

static int must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return (int)result;
}

/* A connection to ourselves, on loopback, with data that nobody will read. */
static int open_lingering(void)
{
    static const char filling[65536];
    const struct linger linger = {.l_onoff = 1, .l_linger = LIFETIME_SECONDS};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    const int listener = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    const int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");

    must(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){1}, sizeof(int)), "setsockopt");
    must(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)), "setsockopt");
    must(bind(listener, (struct sockaddr *)&address, length), "bind");
    must(listen(listener, 1), "listen");
    must(getsockname(listener, (struct sockaddr *)&address, &length), "getsockname");
    must(connect(fd, (struct sockaddr *)&address, length), "connect");
    while (send(fd, filling, sizeof filling, MSG_DONTWAIT) > 0)
        continue;
    must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger), "setsockopt");
    return fd;
}

static int connect_to(const char *name)
{
    static const int types[] = {SOCK_DGRAM, SOCK_SEQPACKET};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);

    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        const int fd = must(socket(AF_UNIX, types[i] | SOCK_CLOEXEC, 0), "socket");

        if (connect(fd, (struct sockaddr *)&address,
                    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) == 0)
            return fd;
        close(fd);
    }
    err(1, "cannot connect to %s", name);
}

/* Twice: once in the message that is read, and once in one that may be left in the queue. */
static void send_lingering(const char *name)
{
    const int connection = connect_to(name);

    for (int i = 0; i < 2; i++) {
        const int fd = open_lingering();
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
        struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);

        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &fd, sizeof fd);
        must(sendmsg(connection, &message, MSG_NOSIGNAL), "sendmsg");
        close(fd);
    }
}

static void map_long_paths(const char *count)
{
    char name[NAME_MAX + 1] = "";

    memset(name, 'x', NAME_MAX);
    for (int i = 0; i < FOLDERS; i++) {
        must(mkdir(name, 0700), "mkdir");
        must(chdir(name), "chdir");
    }

    const int files[] = {must(open("a", O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open"),
                         must(open("b", O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open")};
    for (size_t i = 0; i < number(count); i++)
        map(page_size(), PROT_READ, MAP_PRIVATE, files[i % 2]);
}

static void map_fake_counts(const char *size)
{
    const int fd = must(memfd_create("memrecorder-track", MFD_CLOEXEC), "memfd_create");

    must(ftruncate(fd, (off_t)number(size)), "ftruncate");
    map(number(size), PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    close(fd);
}

static void serve_no_faults(const char *text)
{
    const size_t skipped = page_size() - (uintptr_t)text % page_size();
    const size_t length = (strlen(text) - skipped) / page_size() * page_size();
    struct uffdio_register pages = {.range = {(uintptr_t)text + skipped, length},
                                    .mode = UFFDIO_REGISTER_MODE_MISSING};
    const int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);

    if (fd < 0) {
        puts("unsupported");
        return;
    }
    must(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}), "UFFDIO_API");
    must(ioctl(fd, UFFDIO_REGISTER, &pages), "UFFDIO_REGISTER");
    must(madvise((char *)text + skipped, length, MADV_DONTNEED), "madvise");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const char *value);
    } steps[] = {
        {"linger", send_lingering},
        {"long_paths", map_long_paths},
        {"fake_counts", map_fake_counts},
        {"userfault", serve_no_faults},
    };

    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *name = strsep(&value, "=");
        size_t at = 0;

        while (at < sizeof steps / sizeof *steps && strcmp(steps[at].name, name) != 0)
            at++;
        if (at == sizeof steps / sizeof *steps || !value)
            errx(2, "no such step: %s", name);
        steps[at].run(value);
    }
    printf("ready %d\n", getpid());
    fflush(stdout);
    sleep(LIFETIME_SECONDS);
    return 0;
}
