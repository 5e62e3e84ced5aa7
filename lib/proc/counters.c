#include "proc/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/fields.h"

/* A status file is under 2 KiB, but its Groups line can list 65,536 ids. */
#define STATUS_BYTES_USUAL 4096
#define STATUS_BYTES_MAX ((size_t)1024 * 1024)

struct status {
    struct mr_counters counters;
    uint64_t tid, tgid, ppid, threads;
};

static const struct mr_field status_fields[] = {
    MR_FIELD_COUNT("Pid", struct status, tid),
    MR_FIELD_COUNT("Tgid", struct status, tgid),
    MR_FIELD_COUNT("PPid", struct status, ppid),
    MR_FIELD_COUNT("Threads", struct status, threads),
    MR_FIELD_SIZE("VmSize", struct status, counters.size),
    MR_FIELD_SIZE("VmHWM", struct status, counters.high_water),
    MR_FIELD_SIZE("VmRSS", struct status, counters.rss),
    MR_FIELD_SIZE("RssAnon", struct status, counters.rss_anon),
    MR_FIELD_SIZE("RssFile", struct status, counters.rss_file),
    MR_FIELD_SIZE("RssShmem", struct status, counters.rss_shmem),
    MR_FIELD_SIZE("VmSwap", struct status, counters.swap),
    MR_FIELD_SIZE("HugetlbPages", struct status, counters.hugetlb),
};

static const struct mr_counters unmeasured = {
    .rss = MR_ABSENT,
    .rss_anon = MR_ABSENT,
    .rss_file = MR_ABSENT,
    .rss_shmem = MR_ABSENT,
    .swap = MR_ABSENT,
    .high_water = MR_ABSENT,
    .size = MR_ABSENT,
    .hugetlb = MR_ABSENT,
};

/* "Name:\ttwo\\nlines": the kernel escapes a newline and a backslash. */
static void parse_name(const char *text, char *name, size_t size)
{
    static const char key[] = "Name:\t";
    if (!mr_text_starts_with(text, key))
        return;
    size_t length = 0;
    for (text += strlen(key); *text && *text != '\n' && length < size - 1; text++) {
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

static int parse_status(const char *text, struct status *status)
{
    *status = (struct status){.counters = unmeasured};
    struct mr_counters *counters = &status->counters;
    parse_name(text, counters->name, sizeof counters->name);
    mr_fields_parse(text, status_fields, MR_COUNT_OF(status_fields), status);
    counters->tgid = (pid_t)status->tgid;
    counters->ppid = (pid_t)status->ppid;
    counters->threads = (unsigned)status->threads;
    return counters->rss == MR_ABSENT ? -ESRCH : 0;
}

int mr_counters_parse(const char *text, struct mr_counters *counters)
{
    struct status status;
    int result = parse_status(text, &status);
    *counters = status.counters;
    return result;
}

static int read_status(int fd, struct status *status)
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
    return parse_status(text, status);
}

int mr_counters_read(const struct mr_process *process, int *fd, struct mr_counters *counters)
{
    struct status status = {.counters = unmeasured};
    if (*fd < 0)
        *fd = openat(process->dir_fd, "status", O_RDONLY | O_CLOEXEC);
    int result = *fd < 0 ? -ESRCH : read_status(*fd, &status);

    /* The thread that we read through has exited. Another may live. */
    if (result == -ESRCH) {
        mr_closep(fd);
        result = mr_process_open_file(process, "status", O_RDONLY);
        if (result >= 0) {
            *fd = result;
            result = read_status(*fd, &status);
        }
    }
    *counters = status.counters;
    /* A process goes by the name of its main thread, even after that has exited. */
    if (status.tid != status.tgid)
        mr_process_read_name(process, process->pid, counters->name);
    return result;
}

int mr_counters_peek(pid_t pid, struct mr_counters *counters)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    struct status status = {.counters = unmeasured};
    MR_CLEANUP(mr_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : read_status(fd, &status);
    *counters = status.counters;
    return result == -ENOENT ? -ESRCH : result;
}

static bool counters_are_exact;

/* A count that is summed lazily moves by 32 pages or more. Our other threads may spoil a try. */
static void probe_counters(void)
{
    enum {
        TRIES = 32,
        HITS_NEEDED = 4
    };
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    MR_CLEANUP(mr_closep) int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    char *pages =
        mmap(NULL, TRIES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct status before = {0}, after = {0};
    int hits = 0;

    if (pages == MAP_FAILED)
        return;
    (void)madvise(pages, TRIES * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < TRIES && hits < HITS_NEEDED && read_status(fd, &before) == 0; i++) {
        ((volatile char *)pages)[i * page] = 1;
        hits += read_status(fd, &after) == 0 &&
                after.counters.rss_anon - before.counters.rss_anon == page;
    }
    munmap(pages, TRIES * page);
    counters_are_exact = hits == HITS_NEEDED;
}

bool mr_counters_are_exact(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, probe_counters);
    return counters_are_exact;
}

/* As proc(5) numbers them. */
enum stat_field {
    STAT_PPID = 4,
    STAT_FLAGS = 9,
    STAT_MINOR_FAULTS = 10,
    STAT_CHILD_MINOR_FAULTS = 11,
    STAT_MAJOR_FAULTS = 12,
    STAT_START_TIME = 22,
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
        .arguments_start = values[STAT_ARGUMENTS_START],
        .arguments_end = values[STAT_ARGUMENTS_END],
    };
    return 0;
}

int mr_stat_read(const struct mr_process *process, struct mr_stat *stat)
{
    char text[2048];
    ssize_t length = mr_io_read_file(process->dir_fd, "stat", text, sizeof text);
    if (length < 0)
        return mr_process_is_gone(process) ? -ESRCH : (int)length;
    return mr_stat_parse(text, stat);
}
