#include "proc/status.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/units.h"
#include "proc/fields.h"

/* A status file is under 2 KiB, but its Groups line can list 65,536 ids. */
#define STATUS_BYTES_USUAL 4096
#define STATUS_BYTES_MAX ((size_t)1024 * 1024)

#define PAGES_A_THREAD UINT64_C(64)
#define PAGES_A_CPU_MIN 32

#define AT(member) offsetof(struct mr_status, member)

/* A metric needs no line here: its row in the metric table names its key. */
static const struct mr_field size_fields[] = {
    {"VmSize", AT(size)},      {"VmHWM", AT(high_water)},     {"VmRSS", AT(rss)},
    {"RssAnon", AT(rss_anon)}, {"RssFile", AT(rss_file)},     {"RssShmem", AT(rss_shmem)},
    {"VmSwap", AT(swap)},      {"HugetlbPages", AT(hugetlb)},
};

/* Those and the metrics' keys, packed, since a light sample finds the caches cold. */
static struct {
    char key[23];
    uint8_t key_length;
    size_t offset;
} sizes[MR_COUNT_OF(size_fields) + MR_METRIC_COUNT];
static size_t size_count;

__attribute__((constructor)) static void list_sizes(void)
{
    for (size_t i = 0; i < MR_COUNT_OF(sizes); i++) {
        const struct mr_field field =
            i < MR_METRIC_COUNT
                ? (struct mr_field){mr_metrics[i].status_key, AT(metrics) + i * sizeof(uint64_t)}
                : size_fields[i - MR_METRIC_COUNT];

        if (!field.key)
            continue;
        sizes[size_count].key_length =
            (uint8_t)snprintf(sizes[size_count].key, sizeof(sizes->key), "%s", field.key);
        sizes[size_count++].offset = field.offset;
    }
}

void mr_status_clear(struct mr_status *status)
{
    *status = (struct mr_status){.uid = (uid_t)-1, .gid = (gid_t)-1};
    for (size_t i = 0; i < MR_COUNT_OF(size_fields); i++)
        *mr_field_in(status, size_fields[i].offset) = MR_ABSENT;
    mr_metrics_clear(status->metrics);
}

/* "Name:\ttwo\\nlines": the kernel escapes a newline and a backslash. */
static void parse_name(const char *text, char *name, size_t size)
{
    size_t length = 0;

    for (; *text && *text != '\n' && length < size - 1; text++) {
        if (text[0] == '\\' && text[1] == 'n') {
            name[length++] = '\n';
            text++;
        } else {
            name[length++] = *text;
            text += text[0] == '\\' && text[1] == '\\';
        }
    }
    name[length] = '\0';
}

/* "Uid:\t1000\t1000\t1000\t1000" */
static unsigned parse_effective_id(const char *ids)
{
    char *second;

    (void)strtoul(ids, &second, 10);
    return (unsigned)strtoul(second, NULL, 10);
}

/* "NStgid:\t4242\t1" has an id for each pid namespace, the innermost last. */
static pid_t parse_innermost_id(const char *ids)
{
    const char *last = memrchr(ids, '\t', strcspn(ids, "\n"));

    return (pid_t)strtol(last ? last : ids, NULL, 10);
}

static void parse_size(const char *line, size_t key_length, struct mr_status *status)
{
    for (size_t i = 0; i < size_count; i++) {
        if (sizes[i].key_length == key_length && mr_field_has_key(line, key_length, sizes[i].key))
            mr_field_parse_size(line + key_length + 1, mr_field_in(status, sizes[i].offset));
    }
}

#define HAS_KEY(key) (key_length == sizeof(key) - 1 && memcmp(line, key, sizeof(key) - 1) == 0)

static void parse_line(const char *line, size_t key_length, struct mr_status *status)
{
    const char *value = line + key_length + 1;

    if (HAS_KEY("Name"))
        parse_name(value + (*value == '\t'), status->name, sizeof status->name);
    else if (HAS_KEY("Pid"))
        status->tid = (pid_t)strtol(value, NULL, 10);
    else if (HAS_KEY("Tgid"))
        status->tgid = (pid_t)strtol(value, NULL, 10);
    else if (HAS_KEY("PPid"))
        status->ppid = (pid_t)strtol(value, NULL, 10);
    else if (HAS_KEY("NStgid"))
        status->inner_pid = parse_innermost_id(value);
    else if (HAS_KEY("Uid"))
        status->uid = parse_effective_id(value);
    else if (HAS_KEY("Gid"))
        status->gid = parse_effective_id(value);
    else if (HAS_KEY("Threads"))
        status->threads = (unsigned)strtoul(value, NULL, 10);
    else if (HAS_KEY("TracerPid"))
        status->traced = strtol(value, NULL, 10) != 0;
    else if (HAS_KEY("ShdPnd"))
        status->pending_signals = strtoull(value, NULL, 16);
    else if (HAS_KEY("SigCgt"))
        status->caught_signals = strtoull(value, NULL, 16);
    else
        parse_size(line, key_length, status);
}

int mr_status_parse(const char *text, struct mr_status *status)
{
    mr_status_clear(status);
    while (*text) {
        const char *end = strchrnul(text, '\n');
        const char *colon = memchr(text, ':', (size_t)(end - text));

        if (colon)
            parse_line(text, (size_t)(colon - text), status);
        text = end + (*end == '\n');
    }
    return status->rss == MR_ABSENT ? -ESRCH : 0;
}

int mr_status_read_fd(int fd, struct mr_status *status)
{
    char usual[STATUS_BYTES_USUAL];
    MR_CLEANUP(mr_freep) char *large = NULL;
    char *text = usual;
    ssize_t length = pread(fd, text, sizeof usual - 1, 0);

    if (length == sizeof usual - 1) {
        large = malloc(STATUS_BYTES_MAX);
        if (!large)
            return -ENOMEM;
        text = large;
        length = pread(fd, text, STATUS_BYTES_MAX - 1, 0);
    }
    if (length < 0)
        return -errno;
    text[length] = '\0';
    return mr_status_parse(text, status);
}

int mr_status_peek(pid_t pid, struct mr_status *status)
{
    char path[32];

    mr_status_clear(status);
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    MR_CLEANUP(mr_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int result = fd < 0 ? -errno : mr_status_read_fd(fd, status);
    return result == -ENOENT ? -ESRCH : result;
}

static bool totals_are_exact;
static uint64_t cpu_count;

/*
 * Touches one page at a time and looks whether RssAnon follows. A total that is summed lazily moves
 * by 32 pages or more. Our other threads may spoil a try.
 */
static void test_exactness(void)
{
    enum {
        TRIES = 32,
        HITS_NEEDED = 4
    };
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    MR_CLEANUP(mr_closep) int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    char *pages =
        mmap(NULL, TRIES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct mr_status before = {0}, after = {0};
    int hits = 0;

    cpu_count = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    if (pages == MAP_FAILED)
        return;

    /* A kernel without huge pages gives EINVAL. */
    const bool has_small_pages =
        madvise(pages, TRIES * page, MADV_NOHUGEPAGE) == 0 || errno == EINVAL;

    for (size_t i = 0;
         has_small_pages && i < TRIES && hits < HITS_NEEDED && mr_status_read_fd(fd, &before) == 0;
         i++) {
        ((volatile char *)pages)[i * page] = 1;
        hits += mr_status_read_fd(fd, &after) == 0 && after.rss_anon - before.rss_anon == page;
    }
    munmap(pages, TRIES * page);
    totals_are_exact = hits == HITS_NEEDED;
}

bool mr_kernel_totals_are_exact(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, test_exactness);
    return totals_are_exact;
}

uint64_t mr_kernel_thread_batches(unsigned threads)
{
    return threads * PAGES_A_THREAD * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t mr_kernel_cpu_batches(void)
{
    (void)mr_kernel_totals_are_exact();
    return cpu_count * MR_MAX(2 * cpu_count, PAGES_A_CPU_MIN) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* A CPU's batch may hold pages that were gained, or pages that were lost. */
uint64_t mr_kernel_total_lag_max(unsigned threads)
{
    if (mr_kernel_totals_are_exact())
        return 0;
    return MR_MAX(mr_kernel_thread_batches(threads), 2 * mr_kernel_cpu_batches());
}

/* As proc(5) numbers them. */
enum stat_field {
    STAT_PPID = 4,
    STAT_FLAGS = 9,
    STAT_MINOR_FAULTS = 10,
    STAT_CHILD_MINOR_FAULTS = 11,
    STAT_MAJOR_FAULTS = 12,
    STAT_START_TIME = 22,
    STAT_BREAK_START = 47,
    STAT_ARGUMENTS_START = 48,
    STAT_ARGUMENTS_END = 49,
};

/* "42 (a) b) S 1 42 42 0 -1 4194560 93 0 0 ...": only the last parenthesis ends the name. */
int mr_stat_parse(const char *text, struct mr_stat *stat)
{
    const char *name_end = strrchr(text, ')');
    if (!name_end || name_end[1] != ' ' || name_end[2] == '\0')
        return -EBADMSG;

    uint64_t values[STAT_ARGUMENTS_END + 1];
    text = name_end + 3;
    for (size_t i = STAT_PPID; i < MR_COUNT_OF(values); i++) {
        char *end;
        values[i] = strtoull(text, &end, 10);
        if (end == text && i <= STAT_START_TIME)
            return -EBADMSG;
        text = end;
    }
    *stat = (struct mr_stat){
        .state = name_end[2],
        .ppid = (pid_t)values[STAT_PPID],
        .flags = (unsigned)values[STAT_FLAGS],
        .minor_faults = values[STAT_MINOR_FAULTS],
        .major_faults = values[STAT_MAJOR_FAULTS],
        .child_minor_faults = values[STAT_CHILD_MINOR_FAULTS],
        .start_ticks = values[STAT_START_TIME],
        .break_start = values[STAT_BREAK_START],
        .arguments_start = values[STAT_ARGUMENTS_START],
        .arguments_end = values[STAT_ARGUMENTS_END],
    };
    return 0;
}
