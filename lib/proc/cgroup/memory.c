/* Reads the memory controller's files, and divides what is charged into its parts. */
#include "proc/cgroup/cgroup.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

/* Version 1 gives nearly 2^63 where there is no limit. No real size is above this. */
#define BYTES_MAX (UINT64_C(1) << 47)

struct text {
    char lines[8192];
};

static int read_text(struct text *text, const char *folder, const char *name)
{
    char path[PATH_MAX];
    ssize_t length = -ENAMETOOLONG;

    if (snprintf(path, sizeof(path), "%s/%s", folder, name) < PATH_MAX)
        length = mr_io_read_file(AT_FDCWD, path, text->lines, sizeof(text->lines));
    if (length < 0)
        text->lines[0] = '\0';
    if (mr_text_starts_with(text->lines, MR_TEXT_BOM))
        memmove(text->lines, text->lines + strlen(MR_TEXT_BOM), strlen(text->lines) - 2);
    return length == -ENODEV ? -ENOENT : (int)MR_MIN(length, 0);
}

static uint64_t parse_number(const char *text)
{
    char *end;
    const uint64_t number = strtoull(text, &end, 10);

    return end != text && strchr(" \t\r\n", *end) && number < BYTES_MAX ? number : MR_ABSENT;
}

/* The lines are "KEY NUMBER". */
static uint64_t find_value(const struct text *text, const char *key)
{
    const size_t length = strlen(key);

    for (const char *at = text->lines; (at = strstr(at, key)); at += length)
        if ((at == text->lines || strchr("\r\n", at[-1])) &&
            (at[length] == ' ' || at[length] == '\t'))
            return parse_number(at + length);
    return MR_ABSENT;
}

static uint64_t value_or_zero(const struct text *text, const char *key)
{
    return mr_bytes_or_zero(find_value(text, key));
}

uint64_t mr_cgroup_number(const char *folder, const char *name)
{
    struct text text;

    return read_text(&text, folder, name) == 0 ? parse_number(text.lines) : MR_ABSENT;
}

static const char *current_name(const struct mr_cgroup *cgroup)
{
    return cgroup->is_v1 ? "memory.usage_in_bytes" : "memory.current";
}

uint64_t mr_cgroup_current(const struct mr_cgroup *cgroup)
{
    return mr_cgroup_number(cgroup->folder, current_name(cgroup));
}

/*
 * Under systemd, crun puts a container's processes and its limits in "container", the only group
 * below the scope. A folder has two links, and one more for each folder in it.
 */
static uint64_t limit_below_scope(const struct mr_cgroup *cgroup, const char *name)
{
    char folder[sizeof(cgroup->folder) + sizeof("/container")];
    struct stat status;

    if (stat(cgroup->folder, &status) < 0 || status.st_nlink > 3)
        return MR_ABSENT;
    snprintf(folder, sizeof(folder), "%s/container", cgroup->folder);
    return mr_cgroup_number(folder, name);
}

/* Returns the lowest value of a file of version 2, there, in the group and in those above it. */
static uint64_t lowest_limit(const struct mr_cgroup *cgroup, const char *name)
{
    char folder[sizeof(cgroup->folder) + MR_CGROUP_DEPTH_MAX * sizeof("/..")];
    char *end = stpcpy(folder, cgroup->folder);
    uint64_t lowest = limit_below_scope(cgroup, name);
    struct text text;

    for (int depth = 0; depth < MR_CGROUP_DEPTH_MAX && read_text(&text, folder, name) == 0;
         depth++) {
        lowest = MR_MIN(lowest, parse_number(text.lines));
        end = stpcpy(end, "/..");
    }
    return lowest;
}

static uint64_t v1_limit(const struct mr_cgroup *cgroup, const struct text *stat)
{
    const uint64_t own = mr_cgroup_number(cgroup->folder, "memory.limit_in_bytes");

    return MR_MIN(own, find_value(stat, "hierarchical_memory_limit"));
}

uint64_t mr_cgroup_limit(const struct mr_cgroup *cgroup)
{
    struct text stat;

    if (cgroup->is_v1)
        return read_text(&stat, cgroup->folder, "memory.stat") == 0 ? v1_limit(cgroup, &stat)
                                                                    : MR_ABSENT;

    const uint64_t limit = lowest_limit(cgroup, "memory.max");

    return limit != MR_ABSENT ? limit : lowest_limit(cgroup, "memory.high");
}

static uint64_t read_kills(const char *folder, const char *name)
{
    struct text events;

    (void)read_text(&events, folder, name);
    return find_value(&events, "oom_kill");
}

uint64_t mr_cgroup_kills_in_parent(const struct mr_cgroup *cgroup)
{
    char parent[sizeof(cgroup->folder) + sizeof("/..")], *end = stpcpy(parent, cgroup->folder);

    if (cgroup->is_v1)
        return MR_ABSENT;
    while (end > parent && end[-1] == '/')
        *--end = '\0';

    /* The cgroup's own folder may be gone, so the path avoids it wherever it has its name. */
    char *name = parent + (mr_text_base_name(parent) - parent);

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        stpcpy(end, "/..");
    else
        stpcpy(name, ".");
    return read_kills(parent, "memory.events");
}

/* What both versions tell. `file` includes `shmem`, and `mapped` is a part of `file`. */
struct charges {
    uint64_t anonymous, file, shmem, mapped, inactive_file, active_file;
    uint64_t kernel, reclaimable_slab, sockets;
};

/* The key `kernel` came with Linux 5.18, and `slab` was missing for a while in 5.9. */
static uint64_t v2_kernel(const struct text *stat)
{
    static const char *const parts[] = {"kernel_stack", "pagetables", "percpu", "vmalloc"};
    uint64_t sum =
        value_or_zero(stat, "slab_reclaimable") + value_or_zero(stat, "slab_unreclaimable");

    sum = MR_MAX(sum, value_or_zero(stat, "slab"));
    for (size_t i = 0; i < MR_COUNT_OF(parts); i++)
        sum += value_or_zero(stat, parts[i]);
    return find_value(stat, "kernel") != MR_ABSENT ? find_value(stat, "kernel") : sum;
}

static struct charges read_v2(const struct mr_cgroup *cgroup, const struct text *stat,
                              uint64_t *bytes)
{
    bytes[MR_CGROUP_LIMIT] = mr_cgroup_limit(cgroup);
    bytes[MR_CGROUP_HIGH] = lowest_limit(cgroup, "memory.high");
    bytes[MR_CGROUP_SWAP] = mr_cgroup_number(cgroup->folder, "memory.swap.current");
    return (struct charges){
        .anonymous = mr_bytes_add(find_value(stat, "anon"), value_or_zero(stat, "hugetlb")),
        .file = find_value(stat, "file"),
        .shmem = value_or_zero(stat, "shmem"),
        .mapped = value_or_zero(stat, "file_mapped"),
        .inactive_file = find_value(stat, "inactive_file"),
        .active_file = value_or_zero(stat, "active_file"),
        .kernel = v2_kernel(stat),
        .reclaimable_slab = value_or_zero(stat, "slab_reclaimable"),
        .sockets = value_or_zero(stat, "sock"),
    };
}

/* Version 1 keeps network buffers out of its total. */
static struct charges read_v1(const struct mr_cgroup *cgroup, const struct text *stat,
                              uint64_t *bytes)
{
    bytes[MR_CGROUP_LIMIT] = v1_limit(cgroup, stat);
    bytes[MR_CGROUP_SWAP] = find_value(stat, "total_swap");
    return (struct charges){
        .anonymous = find_value(stat, "total_rss"),
        .file = find_value(stat, "total_cache"),
        .shmem = value_or_zero(stat, "total_shmem"),
        .mapped = value_or_zero(stat, "total_mapped_file"),
        .inactive_file = find_value(stat, "total_inactive_file"),
        .active_file = value_or_zero(stat, "total_active_file"),
        .kernel = mr_cgroup_number(cgroup->folder, "memory.kmem.usage_in_bytes"),
    };
}

static uint64_t whole_kib(uint64_t bytes)
{
    return bytes == MR_ABSENT ? bytes : bytes - bytes % MR_KIB;
}

/* The kernel's counters lag behind its total, so they may add up to a little more. */
static void fit_parts(uint64_t *bytes)
{
    uint64_t sum = 0;

    for (int part = MR_PART_PROCESSES; part < MR_PART_OTHER; part++)
        sum += mr_bytes_or_zero(bytes[part]);
    while (sum > bytes[MR_CGROUP_CURRENT]) {
        uint64_t *largest = &bytes[MR_PART_PROCESSES];

        for (int part = MR_PART_PROCESSES; part < MR_PART_OTHER; part++)
            if (mr_bytes_or_zero(bytes[part]) > *largest)
                largest = &bytes[part];

        const uint64_t excess = MR_MIN(sum - bytes[MR_CGROUP_CURRENT], *largest);

        *largest -= excess;
        sum -= excess;
    }
    bytes[MR_PART_OTHER] = bytes[MR_CGROUP_CURRENT] - sum;
}

static void divide(const struct charges *charges, uint64_t mapped_shmem, uint64_t *bytes)
{
    const uint64_t current = bytes[MR_CGROUP_CURRENT];
    const uint64_t shmem = MR_MIN(charges->shmem, charges->file), on_disk = charges->file - shmem;
    const uint64_t mapped = MR_MIN(charges->mapped, charges->file);

    mapped_shmem = MR_MAX(mapped_shmem, mr_bytes_less(mapped, on_disk));
    mapped_shmem = MR_MIN(mapped_shmem, MR_MIN(shmem, mapped));
    bytes[MR_CGROUP_WORKING_SET] = mr_bytes_less(current, charges->inactive_file);
    bytes[MR_CGROUP_RECLAIMABLE] =
        MR_MIN(charges->inactive_file + charges->active_file + charges->reclaimable_slab, current);
    bytes[MR_CGROUP_MAPPED] = mapped;
    bytes[MR_PART_PROCESSES] = charges->anonymous + mapped;
    bytes[MR_PART_PAGE_CACHE] = on_disk - (mapped - mapped_shmem);
    bytes[MR_PART_UNMAPPED_SHMEM] = shmem - mapped_shmem;
    bytes[MR_PART_KERNEL] = charges->kernel;
    bytes[MR_PART_SOCKETS] = charges->sockets;
    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        bytes[i] = whole_kib(bytes[i]);
    fit_parts(bytes);
}

/* A limit that cannot be read must not pass for none. */
static bool has_bad_limit(const struct mr_cgroup *cgroup, const char *name)
{
    struct text text;

    return read_text(&text, cgroup->folder, name) == 0 && !isdigit((unsigned char)text.lines[0]) &&
           !mr_text_starts_with(text.lines, "max");
}

int mr_cgroup_read(const struct mr_cgroup *cgroup, uint64_t mapped_shmem,
                   struct mr_cgroup_sample *sample, struct mr_error *error)
{
    const char *name = "memory.stat";
    struct text stat, current;
    int result = read_text(&stat, cgroup->folder, name);

    *sample = mr_cgroup_sample_absent();
    if (result == 0)
        result = read_text(&current, cgroup->folder, name = current_name(cgroup));
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot read %s/%s", cgroup->folder, name);

    struct mr_cgroup_sample read = *sample;
    const struct charges charges = (cgroup->is_v1 ? read_v1 : read_v2)(cgroup, &stat, read.bytes);

    read.bytes[MR_CGROUP_CURRENT] = parse_number(current.lines);

    const char *limit = cgroup->is_v1 ? "memory.limit_in_bytes" : "memory.max";
    const bool is_bad = read.bytes[MR_CGROUP_LIMIT] == MR_ABSENT && has_bad_limit(cgroup, limit);

    if (is_bad || read.bytes[MR_CGROUP_CURRENT] == MR_ABSENT)
        return mr_error_set(error, -EBADMSG, "%s/%s must hold a number of bytes, in plain ASCII",
                            cgroup->folder, is_bad ? limit : name);
    if (charges.anonymous == MR_ABSENT || charges.file == MR_ABSENT ||
        charges.inactive_file == MR_ABSENT)
        return mr_error_set(error, -EBADMSG,
                            "%s/memory.stat must have the lines %s, each with a number, in plain "
                            "ASCII",
                            cgroup->folder,
                            cgroup->is_v1 ? "total_rss, total_cache and total_inactive_file"
                                          : "anon, file and inactive_file");
    divide(&charges, mapped_shmem, read.bytes);

    /* The count comes last, so a sample that has the old count is surely from before a kill. */
    read.oom_kills =
        read_kills(cgroup->folder, cgroup->is_v1 ? "memory.oom_control" : "memory.events");
    *sample = read;
    return 0;
}
