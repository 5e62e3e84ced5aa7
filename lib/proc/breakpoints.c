#include "proc/breakpoints.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

/* A sample has the registers of the mask, in the order of their numbers in asm/perf_regs.h. */
#if defined __aarch64__
#define IS_SUPPORTED true
#define REGISTER_MASK UINT64_C(0x1e0000007) /* x0, x1, x2, x29, lr, sp, pc */
#define INSTRUCTION_BYTES HW_BREAKPOINT_LEN_4
enum {
    FIRST,
    SECOND,
    THIRD,
    FP,
    LINK,
    SP,
    PC,
    REGISTER_COUNT,
    RESULT = FIRST
};
#else
#if defined __x86_64__
#define IS_SUPPORTED true
#else
#define IS_SUPPORTED false
#endif
#define REGISTER_MASK UINT64_C(0x1f9) /* ax, dx, si, di, bp, sp, ip */
#define INSTRUCTION_BYTES sizeof(long)
enum {
    RESULT,
    THIRD,
    SECOND,
    FIRST,
    FP,
    SP,
    PC,
    REGISTER_COUNT
};
#endif

#define BUFFERED_HITS 128
#define BUFFER_BYTES_MIN (128 * MR_KIB)
#define BUFFER_BYTES_MAX (2 * MR_MIB)
#define TRIAL_HITS 16
#define TRIALS 9

/* The copy of the stack follows this, and then the number of its bytes that are valid. */
struct sample {
    struct perf_event_header header;
    uint64_t time, address;
    uint32_t cpu, reserved;
    uint64_t abi, registers[REGISTER_COUNT];
    uint64_t stack_bytes;
};

struct context_switch {
    struct perf_event_header header;
    uint64_t time;
};

void mr_breakpoint_request_add(struct mr_breakpoint_request *request, uint64_t address)
{
    for (size_t i = 0; i < request->count; i++)
        address = request->addresses[i] == address ? 0 : address;
    if (address != 0)
        request->addresses[request->count++] = address;
}

static int open_event(pid_t tid, const struct mr_breakpoint_request *request, size_t index)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(event),
        .bp_type = request->are_data ? HW_BREAKPOINT_RW : HW_BREAKPOINT_X,
        .bp_addr = request->addresses[index],
        .bp_len = request->are_data ? HW_BREAKPOINT_LEN_8 : INSTRUCTION_BYTES,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
        .sample_regs_user = REGISTER_MASK,
        .sample_stack_user = request->stack_bytes,
        .wakeup_events = request->hits_to_wake,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .context_switch = index == 0,
        .sample_id_all = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    const long fd = syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : (int)fd;
}

/* Without CAP_IPC_LOCK the buffers count as locked memory, so a smaller one may have to do. */
static int map_buffer(struct mr_breakpoints *breakpoints, uint32_t stack_bytes)
{
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = BUFFER_BYTES_MAX;

    while (size > BUFFER_BYTES_MIN &&
           size > 2 * BUFFERED_HITS * (stack_bytes + sizeof(struct sample)))
        size /= 2;
    for (; size >= BUFFER_BYTES_MIN; size /= 2) {
        void *buffer = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED,
                            breakpoints->fds[0], 0);

        if (buffer != MAP_FAILED) {
            breakpoints->buffer = buffer;
            breakpoints->buffer_bytes = page_size + size;
            return 0;
        }
    }
    return -ENOMEM;
}

int mr_breakpoints_open(struct mr_breakpoints *breakpoints, pid_t tid,
                        const struct mr_breakpoint_request *request)
{
    int result = IS_SUPPORTED ? 0 : -ENOENT;

    *breakpoints = (struct mr_breakpoints){0};
    while (result == 0 && breakpoints->count < request->count) {
        const int fd = open_event(tid, request, breakpoints->count);

        if (fd < 0) {
            result = fd;
            break;
        }
        breakpoints->fds[breakpoints->count++] = fd;
        if (breakpoints->count == 1)
            result = map_buffer(breakpoints, request->stack_bytes);
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, breakpoints->fds[0]) < 0)
            result = -errno;
    }
    if (result < 0)
        mr_breakpoints_close(breakpoints);
    return result;
}

void mr_breakpoints_start(const struct mr_breakpoints *breakpoints,
                          const struct mr_breakpoint_request *request)
{
    for (size_t i = 0; i < breakpoints->count; i++)
        ioctl(breakpoints->fds[i], PERF_EVENT_IOC_REFRESH, request->hits_max);
}

void mr_breakpoints_stop(const struct mr_breakpoints *breakpoints)
{
    for (size_t i = 0; i < breakpoints->count; i++)
        ioctl(breakpoints->fds[i], PERF_EVENT_IOC_DISABLE, 0);
}

void mr_breakpoints_resume(const struct mr_breakpoints *breakpoints)
{
    for (size_t i = 0; i < breakpoints->count; i++)
        ioctl(breakpoints->fds[i], PERF_EVENT_IOC_ENABLE, 0);
}

void mr_breakpoints_close(struct mr_breakpoints *breakpoints)
{
    if (breakpoints->buffer)
        munmap(breakpoints->buffer, breakpoints->buffer_bytes);
    while (breakpoints->count > 0)
        close(breakpoints->fds[--breakpoints->count]);
    breakpoints->buffer = NULL;
}

struct totals {
    uint64_t hits, run_time;
};

static struct totals read_totals(int fd)
{
    struct totals totals;

    return read(fd, &totals, sizeof(totals)) == sizeof(totals) ? totals : (struct totals){0};
}

uint64_t mr_breakpoints_count(const struct mr_breakpoints *breakpoints)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < breakpoints->count; i++)
        sum += read_totals(breakpoints->fds[i]).hits;
    return sum;
}

int64_t mr_breakpoints_run_time(const struct mr_breakpoints *breakpoints)
{
    return (int64_t)read_totals(breakpoints->fds[0]).run_time;
}

static uint64_t written(const struct mr_breakpoints *breakpoints)
{
    return __atomic_load_n(&breakpoints->buffer->data_head, __ATOMIC_ACQUIRE);
}

/* The buffer is a ring, and a record may wrap around its end. */
static void copy_out(const struct mr_breakpoints *breakpoints, uint64_t position, void *bytes,
                     size_t length)
{
    const struct perf_event_mmap_page *buffer = breakpoints->buffer;
    const char *data = (const char *)buffer + buffer->data_offset;
    const size_t at = (size_t)(position % buffer->data_size);
    const size_t first = (size_t)MR_MIN(length, buffer->data_size - at);

    memcpy(bytes, data + at, first);
    memcpy((char *)bytes + first, data, length - first);
}

static bool read_sample(const struct mr_breakpoints *breakpoints, uint64_t position,
                        struct mr_hit *hit)
{
    struct sample sample;
    uint64_t valid = 0;

    copy_out(breakpoints, position, &sample, sizeof(sample));
    if (sample.abi != PERF_SAMPLE_REGS_ABI_64 || sample.header.size < sizeof(sample) ||
        sample.stack_bytes > sample.header.size - sizeof(sample))
        return false;
    if (sample.stack_bytes > 0)
        copy_out(breakpoints, position + sizeof(sample) + sample.stack_bytes, &valid,
                 sizeof(valid));
    hit->time = (int64_t)sample.time;
    hit->address = sample.address;
    hit->cpu = (int)sample.cpu;
    hit->pc = sample.registers[PC];
    hit->sp = sample.registers[SP];
    hit->fp = sample.registers[FP];
#if defined __aarch64__
    hit->link = sample.registers[LINK];
#endif
    hit->arguments[0] = sample.registers[FIRST];
    hit->arguments[1] = sample.registers[SECOND];
    hit->arguments[2] = sample.registers[THIRD];
    hit->result = sample.registers[RESULT];
    hit->stack_bytes = (size_t)MR_MIN(valid, sample.stack_bytes);
    copy_out(breakpoints, position + sizeof(sample), hit->stack, hit->stack_bytes);
    return true;
}

bool mr_breakpoints_next(struct mr_breakpoints *breakpoints, struct mr_hit *hit)
{
    bool found = false;

    while (!found && breakpoints->position < written(breakpoints)) {
        struct perf_event_header header;

        copy_out(breakpoints, breakpoints->position, &header, sizeof(header));
        if (header.size < sizeof(header) ||
            header.size > written(breakpoints) - breakpoints->position) {
            breakpoints->has_lost_hits = true;
            breakpoints->position = written(breakpoints);
            break;
        }
        found = header.type == PERF_RECORD_SAMPLE &&
                read_sample(breakpoints, breakpoints->position, hit);
        breakpoints->has_lost_hits |= header.type == PERF_RECORD_LOST;
        breakpoints->switches +=
            header.type == PERF_RECORD_SWITCH && !(header.misc & PERF_RECORD_MISC_SWITCH_OUT);
        breakpoints->position += header.size;
    }
    __atomic_store_n(&breakpoints->buffer->data_tail, breakpoints->position, __ATOMIC_RELEASE);
    return found;
}

bool mr_breakpoints_is_preempted(const struct mr_breakpoints *breakpoints, const struct mr_hit *hit,
                                 int64_t delay)
{
    const uint64_t end = written(breakpoints);
    struct context_switch last;

    copy_out(breakpoints, breakpoints->position, &last, sizeof(last));
    return end > breakpoints->position && end == breakpoints->position + last.header.size &&
           last.header.type == PERF_RECORD_SWITCH &&
           (last.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) &&
           (int64_t)(last.time - (uint64_t)hit->time) <= delay;
}

static __attribute__((noinline)) void do_nothing(void)
{
    __asm__ volatile("");
}

static int compare_times(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

int64_t mr_breakpoints_measure(uint32_t stack_bytes)
{
    const struct mr_breakpoint_request request = {{(uintptr_t)do_nothing},
                                                  1,
                                                  .stack_bytes = stack_bytes,
                                                  .hits_max = 2 * TRIALS * TRIAL_HITS};
    MR_CLEANUP(mr_breakpoints_close) struct mr_breakpoints breakpoints = {0};
    void (*volatile const function)(void) = do_nothing;
    struct mr_hit hit = {0}; /* it also gives the kernel a whole stack to copy */
    int64_t times[TRIALS];
    int result = mr_breakpoints_open(&breakpoints, 0, &request);

    if (result < 0)
        return result;
    mr_breakpoints_start(&breakpoints, &request);
    /* The wall clock would add our own waits for a CPU, which can be ten times as long. */
    for (int trial = 0; trial < TRIALS; trial++) {
        const int64_t start = mr_clock_thread_cpu();

        for (int i = 0; i < TRIAL_HITS; i++)
            function();
        times[trial] = (mr_clock_thread_cpu() - start) / TRIAL_HITS;
        while (mr_breakpoints_next(&breakpoints, &hit))
            continue;
    }
    qsort(times, TRIALS, sizeof(*times), compare_times);
    return hit.pc == request.addresses[0] ? MR_MAX(times[TRIALS / 2], 1) : -ENOENT;
}

const char *mr_breakpoints_remedy(int code)
{
    if (code == -EACCES || code == -EPERM)
        return "perf_event_open was refused. Run as root or with CAP_PERFMON (CAP_SYS_ADMIN before "
               "Linux 5.8, and where kernel.perf_event_paranoid is above 2). A container's seccomp "
               "filter must allow the call too.";
    if (code == -ENOSPC)
        return "A debugger or a profiler is using them. End that first.";
    if (code == -ENOMEM || code == -EMFILE)
        return "There is no room for their buffers or descriptors. Raise ulimit -l and -n.";
    return "They take x86-64 or arm64, a kernel with CONFIG_PERF_EVENTS, and a machine with debug "
           "registers.";
}
