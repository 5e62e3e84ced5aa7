/* Finds a process's counts file, and copies and validates its tables. */
#include "track/counts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/files.h"

#define SHOWN_NAME "/memfd:" MR_TRACK_MEMFD " (deleted)"

/* The counts file of another version has another size, and its header must still be readable. */
#define FILE_BYTES_MAX MR_GIB

#define ANCESTORS_MAX 64
#define ATTEMPTS_MAX 4
#define PREEMPTED (200 * MR_MICROSECOND)
#define STAT_BLOCK_BYTES 512

#define AT(member) offsetof(struct mr_counts_file, member)

struct location {
    uint64_t start, end, inode;
};

/* 7f2c4e000000-7f2c51400000 rw-s 00000000 00:01 5123 /memfd:memrecorder-track (deleted) */
static int parse_maps_line(void *context, char *line)
{
    struct location *location = context;
    const char *fields[5];
    char *dash;

    if (!mr_text_ends_with(line, SHOWN_NAME))
        return 0;
    for (size_t i = 0; i < MR_COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line || strcmp(line + strspn(line, " "), SHOWN_NAME) != 0 ||
        strtoull(fields[2], NULL, 16) != 0)
        return 0;
    location->start = strtoull(fields[0], &dash, 16);
    location->end = strtoull(dash + 1, NULL, 16);
    location->inode = strtoull(fields[4], NULL, 10);
    return 1;
}

/*
 * This searches maps, as a recorder that is itself tracked has descriptors of other counts files.
 */
static int find_location(const struct mr_process *process, struct location *location)
{
    const int result = mr_process_each_line(process, "maps", parse_maps_line, location);

    return result == 0 ? -ENOENT : MR_MIN(result, 0);
}

int mr_counts_find(const struct mr_process *process, uint64_t *inode)
{
    struct location location = {0};
    int result = find_location(process, &location);

    *inode = location.inode;
    return result;
}

struct descriptor_search {
    int folder_fd; /* /proc/PID/fd */
    uint64_t inode;
    int opened;
};

static int open_if_counts_file(void *context, int number)
{
    struct descriptor_search *search = context;
    char link[16], target[sizeof(SHOWN_NAME)];

    (void)snprintf(link, sizeof(link), "%d", number);
    if (readlinkat(search->folder_fd, link, target, sizeof(target)) == sizeof(target) - 1 &&
        memcmp(target, SHOWN_NAME, sizeof(target) - 1) == 0)
        search->opened = mr_files_open_at(search->folder_fd, link, search->inode);
    return search->opened >= 0;
}

static int open_descriptor(const struct mr_process *process, uint64_t inode)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
    struct descriptor_search search = {fd, inode, -ENOENT};

    if (fd >= 0)
        mr_io_each_number(fd, open_if_counts_file, &search);
    return search.opened;
}

/* The recorder that launched the process holds the only descriptor, and stays its ancestor. */
static int open_in_ancestor(const struct mr_process *process, uint64_t inode)
{
    struct mr_stat stat;
    int result = mr_stat_read(process, &stat);

    for (int i = 0; result == 0 && stat.ppid > 0 && i < ANCESTORS_MAX; i++) {
        MR_CLEANUP(mr_process_close) struct mr_process ancestor = MR_PROCESS_NONE;

        if (mr_process_open(&ancestor, stat.ppid, NULL) < 0)
            break;

        const int fd = open_descriptor(&ancestor, inode);

        if (fd >= 0)
            return fd;
        result = mr_stat_read(&ancestor, &stat);
    }
    return -ENOENT;
}

/* A process has no descriptor under --track, and a daemon closes those that it does not know. */
static int open_mapping(const struct mr_process *process, const struct location *location)
{
    char name[64];

    (void)snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, location->start,
                   location->end);
    return mr_files_open_at(process->dir_fd, name, location->inode);
}

/* /proc/PID/mem is the last resort, as a read takes the target's mmap lock and faults pages in. */
static int open_memory(struct mr_counts_handle *file, const struct mr_process *process,
                       const struct location *location, int access)
{
    struct location again = {0};
    int fd = mr_process_open_file(process, "mem", access);

    if (fd < 0)
        return fd;
    /* After an exec, the address could be any of a setuid program's. */
    if (find_location(process, &again) < 0 || again.start != location->start ||
        again.inode != location->inode) {
        close(fd);
        return -ESRCH;
    }
    *file = (struct mr_counts_handle){.fd = fd, .base = location->start, .inode = location->inode};
    return 0;
}

int mr_counts_open(struct mr_counts_handle *file, const struct mr_process *process, int access)
{
    struct location location = {0};

    *file = MR_COUNTS_HANDLE_NONE;
    int result = find_location(process, &location);
    if (result < 0)
        return result;

    int fd = open_descriptor(process, location.inode);
    if (fd < 0)
        fd = open_mapping(process, &location);
    /* map_files needs a capability, and is empty once the target's main thread has exited. */
    if (fd == -EPERM || fd == -EACCES || (fd < 0 && geteuid() != 0)) {
        fd = open_in_ancestor(process, location.inode);
        if (fd < 0)
            return open_memory(file, process, &location, access);
    }
    if (fd < 0)
        return fd == -ENOENT ? -ESRCH : fd;

    /* Any file can have that name, so none is opened for writing until it has shown its seals. */
    result = mr_counts_adopt(file, fd);
    if (result < 0 || access == O_RDONLY)
        return result;
    fd = mr_files_reopen(file->fd, access);
    mr_counts_close(file);
    file->fd = MR_MAX(fd, -1);
    return MR_MIN(fd, 0);
}

int mr_counts_adopt(struct mr_counts_handle *file, int fd)
{
    const int needed = F_SEAL_SHRINK | F_SEAL_GROW;
    const int seals = fcntl(fd, F_GET_SEALS);
    struct stat status;

    *file = MR_COUNTS_HANDLE_NONE;
    /* Only a memfd has these seals, and a read of one cannot be made to wait. */
    if (seals < 0 || (seals & needed) != needed || fstat(fd, &status) < 0 ||
        (uint64_t)status.st_size < sizeof(struct mr_track_header) ||
        (uint64_t)status.st_size > FILE_BYTES_MAX) {
        close(fd);
        return -EBADMSG;
    }
    *file = (struct mr_counts_handle){.fd = fd, .inode = status.st_ino};
    return 0;
}

void mr_counts_close(struct mr_counts_handle *file)
{
    mr_closep(&file->fd);
}

int mr_counts_fetch(const struct mr_counts_handle *file, size_t offset, void *bytes, size_t length)
{
    if (offset > sizeof(struct mr_counts_file) || length > sizeof(struct mr_counts_file) - offset)
        return -ERANGE;

    /* A count must be read before the entries that it covers, and a system call is no barrier. */
    atomic_thread_fence(memory_order_acquire);
    ssize_t got = pread(file->fd, bytes, length, (off_t)(file->base + offset));
    if (got == (ssize_t)length)
        return 0;
    if (file->base != 0)
        return -ESRCH;
    return got < 0 ? -errno : -EBADMSG;
}

int mr_counts_read_header(const struct mr_counts_handle *file, struct mr_track_header *header)
{
    int result = mr_counts_fetch(file, AT(header), header, sizeof(*header));

    if (result < 0)
        return result;
    if (header->magic != MR_TRACK_MAGIC)
        return -EBADMSG;
    if (header->version != MR_TRACK_VERSION)
        return -EPROTO;
    if ((header->mode != MR_TRACK_SUMMARY && header->mode != MR_TRACK_DETAIL) ||
        header->module_count > MR_TRACK_MAX_MODULES || header->slab_count > MR_TRACK_MAX_SLABS ||
        header->site_count > MR_TRACK_MAX_SITES || header->block_count > MR_TRACK_MAX_BLOCKS ||
        header->mapping_count > MR_TRACK_MAX_MAPPINGS || header->name_count > MR_TRACK_MAX_NAMES)
        return -EBADMSG;
    header->module_count = MR_MAX(header->module_count, 1);
    header->allocator[sizeof(header->allocator) - 1] = '\0';
    header->trim.call[sizeof(header->trim.call) - 1] = '\0';
    return 0;
}

static size_t bytes_needed(const struct mr_counts_copy *copy, const struct mr_track_header *header)
{
    const size_t counts = sizeof(struct mr_track_counts);

    return MR_MAX(copy->modules.count, header->module_count) *
               (sizeof(struct mr_track_module) + counts) +
           MR_MAX(copy->stacks.count, header->site_count) *
               (sizeof(struct mr_track_stack) + counts) +
           MR_MAX(copy->names.count, header->name_count) * sizeof(struct mr_track_name) +
           MR_MAX(copy->mappings.capacity, header->mapping_count) * sizeof(struct mr_track_mapping);
}

size_t mr_counts_copy_bytes(const struct mr_counts_copy *copy)
{
    return bytes_needed(copy, &(struct mr_track_header){0});
}

static int read_header_that_fits(const struct mr_counts_handle *file,
                                 const struct mr_counts_copy *copy, struct mr_track_header *header)
{
    const int result = mr_counts_read_header(file, header);

    if (result == 0 && copy->bytes_max && bytes_needed(copy, header) > copy->bytes_max)
        return -ENOSPC;
    return result;
}

/* A module's name never changes, so only the new entries are read. */
static int read_modules(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    const size_t known = copy->modules.count, count = copy->header.module_count;

    if (count <= known)
        return 0;
    if (!MR_RESERVE(&copy->modules, count) || !MR_RESERVE(&copy->owners, count))
        return -ENOMEM;

    struct mr_track_module *modules = copy->modules.items;
    int result = mr_counts_fetch(file, AT(modules) + known * sizeof(*modules), modules + known,
                                 (count - known) * sizeof(*modules));
    if (result < 0)
        return result;
    for (size_t i = known; i < count; i++) {
        modules[i].path[sizeof(modules[i].path) - 1] = '\0';
        if (modules[i].build_id_size > sizeof(modules[i].build_id))
            modules[i].build_id_size = 0;
        copy->owners.items[i] = (struct mr_track_counts){0};
    }
    copy->modules.count = copy->owners.count = count;
    return 0;
}

static int sum_slabs(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    struct mr_track_counts *sums = copy->owners.items;
    struct mr_track_slab slab;
    const size_t length = copy->owners.count * sizeof(*sums);

    memset(sums, 0, length);
    for (size_t i = 0; i < copy->header.slab_count; i++) {
        int result = mr_counts_fetch(file, AT(slabs) + i * sizeof(slab), &slab, length);

        if (result < 0)
            return result;
        for (size_t owner = 0; owner < copy->owners.count; owner++)
            mr_track_counts_add(&sums[owner], &slab.owners[owner]);
    }
    return 0;
}

/*
 * One thread may free what another allocates. If the reader is preempted between their slabs, the
 * blocks that passed between them meanwhile would show as a spike or a dip, so it reads again.
 */
static int read_owners(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    for (int attempt = 1;; attempt++) {
        const int64_t off_cpu = mr_clock_now() - mr_clock_thread_cpu();
        int result = sum_slabs(file, copy);

        if (result < 0 || attempt == ATTEMPTS_MAX ||
            mr_clock_now() - mr_clock_thread_cpu() - off_cpu < PREEMPTED)
            return result;
    }
}

static void bound_name(struct mr_track_name *name, size_t module_count)
{
    name->function[sizeof(name->function) - 1] = name->file[sizeof(name->file) - 1] = '\0';
    if (name->language >= MR_LANGUAGE_COUNT)
        name->language = MR_LANGUAGE_NATIVE;
    if (mr_track_frame_module(name->native_frame) >= module_count)
        name->native_frame = 0;
}

/* The count is read again, so that it covers the names of all the sites that the header had. */
static int read_names(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    const size_t known = copy->names.count;
    uint32_t count;
    int result = mr_counts_fetch(file, AT(header.name_count), &count, sizeof(count));

    if (result < 0 || count <= known)
        return result;
    if (count > MR_TRACK_MAX_NAMES)
        return -EBADMSG;
    if (!MR_RESERVE(&copy->names, count))
        return -ENOMEM;

    struct mr_track_name *names = copy->names.items;

    result = mr_counts_fetch(file, AT(names) + known * sizeof(*names), names + known,
                             (count - known) * sizeof(*names));
    for (; result == 0 && copy->names.count < count; copy->names.count++)
        bound_name(&names[copy->names.count], copy->modules.count);
    return result;
}

static void bound_stack(struct mr_track_stack *stack, const struct mr_counts_copy *copy)
{
    if (stack->owner >= copy->modules.count)
        stack->owner = MR_TRACK_NO_MODULE;
    stack->depth = MR_MIN(stack->depth, MR_TRACK_MAX_FRAMES);
    for (size_t i = 0; i < stack->depth; i++) {
        const uint32_t module = mr_track_frame_module(stack->frames[i]);
        const uint64_t address = mr_track_frame_address(stack->frames[i]);

        if (module == MR_TRACK_NAMED ? address >= copy->names.count : module >= copy->modules.count)
            stack->frames[i] = address;
    }
}

static int read_sites(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    const size_t known = copy->stacks.count, count = MR_MAX(known, copy->header.site_count);

    if (count == 0)
        return 0;
    if (!MR_RESERVE(&copy->stacks, count) || !MR_RESERVE(&copy->sites, count))
        return -ENOMEM;

    struct mr_track_stack *stacks = copy->stacks.items;
    int result = count > known ? read_names(file, copy) : 0;
    if (result == 0)
        result = mr_counts_fetch(file, AT(stacks) + known * sizeof(*stacks), stacks + known,
                                 (count - known) * sizeof(*stacks));
    if (result == 0)
        result =
            mr_counts_fetch(file, AT(sites), copy->sites.items, count * sizeof(*copy->sites.items));
    if (result < 0)
        return result;
    for (size_t i = known; i < count; i++)
        bound_stack(&stacks[i], copy);
    copy->stacks.count = copy->sites.count = count;
    return 0;
}

/* `found` is highest first. A process that died in mid-change leaves an entry twice. */
static void keep_mappings(struct mr_counts_copy *copy, const struct mr_track_mapping *found,
                          size_t count)
{
    uint64_t floor = 0;

    copy->mappings.count = 0;
    for (size_t i = count; i-- > 0;) {
        if (found[i].start < floor || found[i].end <= found[i].start)
            continue;
        struct mr_track_mapping *kept = &copy->mappings.items[copy->mappings.count++];

        *kept = found[i];
        if (kept->owner >= copy->modules.count)
            kept->owner = MR_TRACK_NO_MODULE;
        floor = kept->end;
    }
}

/* If the table changes during every attempt, the last reading is kept. */
static int read_mappings(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    struct mr_track_header before = copy->header, after = {0};

    for (int attempt = 1;; attempt++, before = after) {
        const size_t count = before.mapping_count;
        MR_CLEANUP(mr_freep) struct mr_track_mapping *found = calloc(count + 1, sizeof(*found));

        if (!found || !MR_RESERVE(&copy->mappings, count + 1))
            return -ENOMEM;
        int result = mr_counts_fetch(file, AT(mappings), found, count * sizeof(*found));
        if (result == 0)
            result = read_header_that_fits(file, copy, &after);
        if (result < 0)
            return result;
        if (attempt == ATTEMPTS_MAX || (before.mapping_sequence % 2 == 0 &&
                                        after.mapping_sequence == before.mapping_sequence)) {
            keep_mappings(copy, found, count);
            return 0;
        }
    }
}

int mr_counts_read(const struct mr_counts_handle *file, unsigned parts, struct mr_counts_copy *copy)
{
    struct mr_track_header header;
    int result = read_header_that_fits(file, copy, &header);

    if (result < 0)
        return result;
    copy->header = header;
    result = read_modules(file, copy);
    if (result == 0 && (parts & MR_COUNTS_OWNERS))
        result = read_owners(file, copy);
    if (result == 0 && (parts & MR_COUNTS_SITES))
        result = read_sites(file, copy);
    if (result == 0 && (parts & MR_COUNTS_MAPPINGS))
        result = read_mappings(file, copy);
    return result;
}

void mr_counts_copy_free(struct mr_counts_copy *copy)
{
    free(copy->modules.items);
    free(copy->owners.items);
    free(copy->stacks.items);
    free(copy->names.items);
    free(copy->sites.items);
    free(copy->mappings.items);
    *copy = (struct mr_counts_copy){0};
}

const char *mr_counts_owner_name(const struct mr_counts_copy *copy, uint32_t owner)
{
    if (owner == MR_TRACK_NO_MODULE || owner >= copy->modules.count)
        return MR_COUNTS_NO_LIBRARY;

    const char *name = mr_text_base_name(copy->modules.items[owner].path);

    return name[0] ? name : MR_COUNTS_NO_LIBRARY;
}

const char *mr_counts_program_name(const struct mr_counts_copy *copy)
{
    MR_FOR_EACH(module, &copy->modules) {
        if (module->flags & MR_TRACK_MODULE_PROGRAM)
            return mr_text_base_name(module->path);
    }
    return "a program";
}

size_t mr_counts_read_untracked(const struct mr_counts_handle *file,
                                const struct mr_track_header *header,
                                struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED])
{
    const size_t count = MR_MIN(header->untracked_count, MR_TRACK_MAX_UNTRACKED);

    if (mr_counts_fetch(file, AT(untracked), entries, count * sizeof(*entries)) < 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        entries[i].name[sizeof(entries[i].name) - 1] = '\0';
    return count;
}

/* Estimates the size of a counts file that is read through /proc/PID/mem, from its used entries. */
static uint64_t estimate_pages(const struct mr_track_header *header)
{
    return header->module_count * (sizeof(struct mr_track_module) +
                                   header->slab_count * sizeof(struct mr_track_counts)) +
           header->site_count * (sizeof(struct mr_track_stack) + sizeof(struct mr_track_counts)) +
           header->name_count * sizeof(struct mr_track_name) +
           header->mapping_count * sizeof(struct mr_track_mapping) +
           header->block_count * sizeof(struct mr_track_block);
}

uint64_t mr_counts_overhead(const struct mr_counts_handle *file, const struct mr_counts_copy *copy)
{
    struct stat status;
    uint64_t bytes = file->base == 0 && fstat(file->fd, &status) == 0
                         ? (uint64_t)status.st_blocks * STAT_BLOCK_BYTES
                         : estimate_pages(&copy->header);

    if (copy->header.flags & MR_TRACK_NO_TRAILERS)
        return bytes;
    MR_FOR_EACH(owner, &copy->owners)
        bytes +=
            mr_counts_live(owner->allocated_blocks, owner->freed_blocks) * MR_TRACK_TRAILER_BYTES;
    return bytes;
}
