#include "disclaim/periodic/cost.h"

#include <errno.h>
#include <math.h>

#include "base/containers.h"
#include "proc/files.h"

#define TYPICAL_MAJOR_FAULT (100 * MR_MICROSECOND)
#define TYPICAL_MINOR_FAULT (2 * MR_MICROSECOND)

/* A device that seemed slow may only have been busy, so it is timed again sooner. */
#define TIMING_LIFE (300 * MR_SECOND)
#define SLOW_TIMING_LIFE (30 * MR_SECOND)

/* A process may save up its stall for this long, or for one round. */
#define SAVING_TIME (5 * MR_SECOND)

/* A process that has stalled for more than its share is left alone for this long at most. */
#define DEBT_TIME_MAX (600 * MR_SECOND)

/*
 * An idle process may owe this much time's share, as V8 collects its whole heap soon after its load
 * ends. The debt is kept, so the limit holds over a longer time.
 */
#define IDLE_CREDIT_TIME (60 * MR_SECOND)

/*
 * With readahead a full collection takes fewer faults than it reads pages. On a map of a million
 * small entries with random keys, four collectors lost 0.23 to 0.44 of a fault's time for each
 * page.
 */
#define COLLECTED_PAGES_A_FAULT 2

/* After a sweep of cold pages, the next is at most this many times as large. */
#define BOLDNESS_MAX 8

static void note_if_slow(struct mr_devices *devices, int64_t read_time)
{
    const int64_t soon = mr_clock_now() + SLOW_TIMING_LIFE;

    if (read_time > MR_SLOW_READ)
        devices->expiry = MR_MIN(devices->expiry, soon);
}

void mr_devices_refresh(struct mr_devices *devices, bool has_swap, bool is_compressed)
{
    struct mr_swap_speed *swap = &devices->swap;
    const int64_t now = mr_clock_now();

    if (now < devices->expiry && has_swap == devices->has_timed_swap)
        return;
    *devices = (struct mr_devices){.has_timed_swap = has_swap, .expiry = now + TIMING_LIFE};

    const int result = mr_swap_speed_measure(swap);

    /* Our own cgroup may forbid swap where the target's does not. */
    if (result < 0) {
        swap->major_fault = result == -ETIMEDOUT ? MR_SECOND : TYPICAL_MAJOR_FAULT;
        swap->lingers |= !is_compressed;
    }
    swap->minor_fault = swap->minor_fault ?: TYPICAL_MINOR_FAULT;
    note_if_slow(devices, swap->major_fault);
}

/* Only reads that lie far apart make a disk seek, so the largest mapping's file is used. */
static int64_t time_disk(const struct mr_process *process, const struct mr_space *space,
                         const struct mr_mapping *largest)
{
    MR_FOR_EACH(mapping, space)
        if (mapping->device == largest->device && mapping->inode &&
            mapping->end - mapping->start > largest->end - largest->start)
            largest = mapping;

    MR_CLEANUP(mr_closep) int fd = mr_files_open_mapped(process, largest);

    return (fd < 0 ? 0 : mr_device_read_time(fd)) ?: TYPICAL_MAJOR_FAULT;
}

int64_t mr_devices_read_time(struct mr_devices *devices, const struct mr_process *process,
                             const struct mr_space *space, const struct mr_mapping *mapping)
{
    for (size_t i = 0; i < devices->disk_count; i++)
        if (devices->disks[i].device == mapping->device)
            return devices->disks[i].read_time;
    if (devices->disk_count == MR_TIMED_DISKS_MAX)
        return TYPICAL_MAJOR_FAULT;

    const int64_t read_time = time_disk(process, space, mapping);

    devices->disks[devices->disk_count].device = mapping->device;
    devices->disks[devices->disk_count++].read_time = read_time;
    note_if_slow(devices, read_time);
    return read_time;
}

/* Charges for one of `*faults` on each page, while there are any. */
static int64_t charge(uint64_t *faults, uint64_t *pages, int64_t time)
{
    const uint64_t count = MR_MIN(*faults, *pages);

    *faults -= count;
    *pages -= count;
    return (int64_t)count * time;
}

/*
 * A page costs at most one fault, and less where readahead and fault-around bring several. The
 * process's other faults are not ours. Major faults go to the slower store first.
 */
int64_t mr_refault_time(const struct mr_refaults *refaults, const struct mr_fault_times *times)
{
    struct mr_refaults left = *refaults;
    int64_t time = 0;

    if (times->file > times->swap)
        time += charge(&left.major_faults, &left.from_files, times->file);
    time += charge(&left.major_faults, &left.from_swap, times->swap);
    time += charge(&left.major_faults, &left.from_files, times->file);
    time += charge(&left.major_faults, &left.from_swap_cache, times->swap); /* it was reclaimed */

    uint64_t pages = left.from_swap_cache + left.from_swap + left.from_files;

    return time + charge(&left.minor_faults, &pages, times->minor);
}

uint64_t mr_heap_pages_allowed(int64_t pause, int64_t major_fault)
{
    return (uint64_t)(pause / major_fault) * COLLECTED_PAGES_A_FAULT;
}

void mr_cost_limit_start(struct mr_cost_limit *limit, double share, int64_t period, int64_t now)
{
    const double capacity = share * (double)MR_MAX(period, SAVING_TIME);

    *limit = (struct mr_cost_limit){
        .stall = {.rate = share, .capacity = capacity, .tokens = capacity, .time = now},
        .returning = 1,
    };
}

void mr_cost_limit_pay(struct mr_cost_limit *limit, int64_t now, int64_t stall, uint64_t refaulted)
{
    struct mr_token_bucket *bucket = &limit->stall;

    /* The stall is paid first, since it came during the time that earns the refill. */
    bucket->tokens = fmax(bucket->tokens - (double)stall, -bucket->rate * (double)DEBT_TIME_MAX);
    mr_token_bucket_refill(bucket, now);
    if (limit->taken > 0)
        limit->returning = fmin((double)refaulted / (double)limit->taken, 1);
    limit->taken = 0;
}

int64_t mr_cost_limit_allowance(const struct mr_cost_limit *limit, bool is_idle)
{
    const double credit = is_idle ? limit->stall.rate * (double)IDLE_CREDIT_TIME : 0;

    return (int64_t)(fmax(limit->stall.tokens + credit, 0) /
                     fmax(limit->returning, 1.0 / BOLDNESS_MAX));
}
