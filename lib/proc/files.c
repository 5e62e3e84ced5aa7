#include "proc/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <linux/stat.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/macros.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/privilege.h"
#include "proc/process.h"

/* glibc 2.31 does not name it. */
#ifndef SYS_openat2
#define SYS_openat2 __NR_openat2
#endif

#ifndef AT_STATX_DONT_SYNC
#define AT_STATX_DONT_SYNC 0x4000
#endif

#define BLOCK_BYTES 512
#define WINDOW_PAGES 512

/* Files of these types look regular, but a read may wait, consume a log or reach a device. */
static bool is_kernel_interface(int fd)
{
    static const unsigned long types[] = {PROC_SUPER_MAGIC, SYSFS_MAGIC,      DEBUGFS_MAGIC,
                                          TRACEFS_MAGIC,    SECURITYFS_MAGIC, EFIVARFS_MAGIC};
    struct statfs system;

    if (fstatfs(fd, &system) < 0)
        return false;
    for (size_t i = 0; i < MR_COUNT_OF(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}

int mr_files_reopen(int fd, int access)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    /* Without O_NONBLOCK, the holder of a lease could make us wait. */
    const int opened = open(path, access | O_NONBLOCK | O_CLOEXEC);
    return opened < 0 ? -errno : opened;
}

/* Opens the file of an O_PATH descriptor, and closes that. A negative `found` is returned. */
static int open_regular(int found, uint64_t inode)
{
    MR_CLEANUP(mr_closep) int path_fd = found;
    struct stat status;
    if (path_fd < 0)
        return path_fd;
    if (fstat(path_fd, &status) < 0)
        return -errno;
    /* On btrfs and overlayfs the device differs from the one in smaps, so it cannot be checked. */
    if (inode != MR_ANY_INODE && status.st_ino != inode)
        return -ENOENT;
    if (!S_ISREG(status.st_mode) || is_kernel_interface(path_fd))
        return -EINVAL;
    return mr_files_reopen(path_fd, O_RDONLY);
}

int mr_files_open_at(int dir_fd, const char *path, uint64_t inode)
{
    const int found = openat(dir_fd, path, O_PATH | O_CLOEXEC);
    return found < 0 ? -errno : open_regular(found, inode);
}

int mr_files_find_in_root(const struct mr_process *process, const char *path, int flags)
{
    if (path[0] != '/')
        return -ENOENT;
    MR_CLEANUP(mr_closep) int root = mr_process_open_file(process, "root", O_PATH | O_DIRECTORY);
    if (root < 0)
        return root;

    /* Otherwise an absolute link in a container would lead to our own files. */
    struct open_how how = {.flags = (unsigned)(O_PATH | O_CLOEXEC | (flags & ~O_NOFOLLOW)),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (fd < 0 && (errno == ENOSYS || errno == EPERM))
        fd = openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC | flags);
    return fd < 0 ? -errno : fd;
}

int mr_files_open_mapped(const struct mr_process *process, const struct mr_mapping *mapping)
{
    if (mapping->inode == 0 || mapping->name[0] != '/')
        return -ENOENT;

    /* map_files reaches a deleted file too, but needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE. */
    char name[64];
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    int fd = mr_files_open_at(process->dir_fd, name, mapping->inode);
    if (fd >= 0)
        return fd;

    int in_root = open_regular(mr_files_find_in_root(process, mapping->name, 0), mapping->inode);
    if (in_root >= 0)
        return in_root;

    /* After a plain chroot, smaps gives the path from our root. */
    fd = mr_files_open_at(AT_FDCWD, mapping->name, mapping->inode);
    if (fd < 0)
        fd = open_regular(mr_process_open_file(process, "exe", O_PATH), mapping->inode);
    return fd >= 0 ? fd : in_root;
}

struct deleted_search {
    uint64_t address;
    char link[64]; /* "" unless it was found */
};

/* 7f2c4e000000-7f2c4e021000 r--p 00000000 fe:01 5123 /tmp/libnative1234.so (deleted) */
static int find_deleted(void *context, char *line)
{
    struct deleted_search *search = context;
    char *dash;
    const uint64_t start = strtoull(line, &dash, 16);
    const uint64_t end = *dash == '-' ? strtoull(dash + 1, NULL, 16) : 0;

    if (start <= search->address && search->address < end && mr_text_ends_with(line, " (deleted)"))
        snprintf(search->link, sizeof search->link, "map_files/%" PRIx64 "-%" PRIx64, start, end);
    return end > search->address;
}

int mr_files_open_deleted(const struct mr_process *process, uint64_t address)
{
    struct deleted_search search = {.address = address};

    mr_process_each_line(process, "maps", find_deleted, &search);
    return search.link[0] ? mr_files_open_at(process->dir_fd, search.link, MR_ANY_INODE) : -ENOENT;
}

int mr_files_open_path(const struct mr_process *process, const char *path)
{
    return open_regular(mr_files_find_in_root(process, path, 0), MR_ANY_INODE);
}

struct fd_listing {
    int folder_fd, count;
    int (*visit)(void *context, const struct mr_open_file *file);
    void *context;
};

static int visit_descriptor(void *context, int number)
{
    struct fd_listing *fd_listing = context;
    struct statx status;
    char name[16];

    fd_listing->count++;
    (void)snprintf(name, sizeof(name), "%d", number);
    /* The descriptor may have been closed meanwhile, and FUSE may refuse us its own files. */
    if (syscall(SYS_statx, fd_listing->folder_fd, name, AT_STATX_DONT_SYNC,
                STATX_TYPE | STATX_INO | STATX_BLOCKS, &status) < 0)
        return errno == ENOSYS || errno == EPERM ? -errno : 0;
    if (!S_ISREG(status.stx_mode))
        return 0;

    const struct mr_open_file file = {
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .allocated = status.stx_blocks * BLOCK_BYTES,
    };
    return fd_listing->visit(fd_listing->context, &file);
}

int mr_files_each_open(const struct mr_process *process,
                       int (*visit)(void *context, const struct mr_open_file *file), void *context)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
    struct fd_listing fd_listing = {fd, 0, visit, context};

    const int result = fd < 0 ? fd : mr_io_each_number(fd, visit_descriptor, &fd_listing);

    return result < 0 ? result : fd_listing.count;
}

/* The kernel's own tmpfs is mounted nowhere, so only a file on it can tell its device. */
static bool is_internal_tmpfs(dev_t device)
{
    MR_CLEANUP(mr_closep) int fd = memfd_create("empty", MFD_CLOEXEC);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == device;
}

/* "26 24 0:23 / /dev/shm rw,nosuid shared:3 - tmpfs tmpfs rw". Spaces in paths are escaped. */
static int is_tmpfs_line(void *device, char *line)
{
    const char *parent = strchr(line, ' ');
    const char *own = parent ? strchr(parent + 1, ' ') : NULL;
    const char *type = strstr(line, " - ");
    return own && type && mr_text_starts_with(own, device) &&
           (mr_text_starts_with(type, " - tmpfs ") || mr_text_starts_with(type, " - devtmpfs "));
}

bool mr_mounts_is_tmpfs(struct mr_mounts *mounts, const struct mr_process *process, dev_t device)
{
    /* Every file system without a block device has major number 0. */
    if (device == 0 || major(device) != 0)
        return false;
    MR_FOR_EACH(known, mounts)
        if (known->device == device)
            return known->is_tmpfs;

    char wanted[32];
    snprintf(wanted, sizeof wanted, " %u:%u ", major(device), minor(device));
    const int answer = is_internal_tmpfs(device)
                           ? 1
                           : mr_process_each_line(process, "mountinfo", is_tmpfs_line, wanted);
    struct mr_mount *mount = answer >= 0 ? MR_PUSH(mounts) : NULL;
    if (mount)
        *mount = (struct mr_mount){device, answer > 0};
    return answer > 0;
}

void mr_mounts_free(struct mr_mounts *mounts)
{
    free(mounts->items);
    *mounts = (struct mr_mounts){0};
}

bool mr_page_cache_is_ours(int file_fd)
{
    struct stat status;
    char path[32];

    if (mr_privilege_held(CAP_FOWNER) ||
        (fstat(file_fd, &status) == 0 && status.st_uid == geteuid()))
        return true;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file_fd);
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

/* This uses mincore on an untouched mapping. cachestat needs Linux 6.5, and misses overlayfs. */
static uint64_t cached_pages(int file_fd, uint64_t offset, size_t length, size_t pages)
{
    void *window = mmap(NULL, length, PROT_NONE, MAP_PRIVATE, file_fd, (off_t)offset);
    unsigned char states[WINDOW_PAGES];
    uint64_t cached = MR_ABSENT;

    if (window == MAP_FAILED)
        return MR_ABSENT;
    if (mincore(window, length, states) == 0) {
        cached = 0;
        for (size_t i = 0; i < pages; i++)
            cached += states[i] & 1U;
    }
    munmap(window, length);
    return cached;
}

static uint64_t cached_bytes(int file_fd, uint64_t offset, uint64_t length)
{
    const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t bytes = 0;

    for (uint64_t done = 0; done < length; done += WINDOW_PAGES * page_size) {
        size_t pages = (size_t)MR_MIN((length - done) / page_size, WINDOW_PAGES);
        uint64_t cached = cached_pages(file_fd, offset + done, (size_t)(pages * page_size), pages);

        if (cached == MR_ABSENT)
            return MR_ABSENT;
        bytes += cached * page_size;
    }
    return bytes;
}

uint64_t mr_page_cache_bytes(struct mr_page_cache *cache, const struct mr_mapping *mapping,
                             struct mr_span span)
{
    if (cache->opened != mapping) {
        mr_closep(&cache->fd);
        cache->opened = mapping;
        cache->fd = mr_files_open_mapped(cache->process, mapping);
        if (cache->fd >= 0 && !mr_page_cache_is_ours(cache->fd))
            mr_closep(&cache->fd);
    }
    if (cache->fd < 0)
        return MR_ABSENT;
    return cached_bytes(cache->fd, mapping->offset + span.start - mapping->start,
                        span.end - span.start);
}

uint64_t mr_page_cache_evict(struct mr_page_cache *cache, const struct mr_mapping *mapping,
                             struct mr_span span)
{
    const uint64_t cached = mr_page_cache_bytes(cache, mapping, span);

    if (cached == 0 || cached == MR_ABSENT)
        return cached;
    (void)posix_fadvise(cache->fd, (off_t)(mapping->offset + span.start - mapping->start),
                        (off_t)(span.end - span.start), POSIX_FADV_DONTNEED);
    return mr_page_cache_bytes(cache, mapping, span);
}

void mr_page_cache_close(struct mr_page_cache *cache)
{
    mr_closep(&cache->fd);
    cache->opened = NULL;
}
