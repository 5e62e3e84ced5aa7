/*
 * What paging out costs a process: the time that it stalls on refaults. No kernel reports that for
 * each process without a sysctl, so it is the faults that were counted, times the time that such a
 * fault takes on this machine.
 */
#pragma once

#include "base/token_bucket.h"
#include "model/space.h"
#include "proc/pages/swap_speed.h"
#include "proc/process.h"

#define MR_TIMED_DISKS_MAX 8

/* The speed of swap, and of the disks that mapped files are on. Zero it to start. */
struct mr_devices {
    struct mr_swap_speed swap; /* with a typical SSD's figures for what could not be measured */
    bool has_timed_swap;
    struct {
        uint32_t device;
        int64_t read_time;
    } disks[MR_TIMED_DISKS_MAX];
    size_t disk_count;
    int64_t expiry;
};

/* Times the swap if that is due, and then forgets the disks. */
void mr_devices_refresh(struct mr_devices *devices, bool has_swap, bool is_compressed);

/* Returns the time of a major fault on a file's page. It times the disk if that is new. */
int64_t mr_devices_read_time(struct mr_devices *devices, const struct mr_process *process,
                             const struct mr_space *space, const struct mr_mapping *mapping);

/* The times of one fault. */
struct mr_fault_times {
    int64_t minor, swap, file;
};

/* The pages that came back, by where they had been, and all the process's faults meanwhile. */
struct mr_refaults {
    uint64_t from_swap_cache, from_swap, from_files;
    uint64_t minor_faults, major_faults;
};

/* Returns the time that the process stalled on these refaults. */
int64_t mr_refault_time(const struct mr_refaults *refaults, const struct mr_fault_times *times);

/* Returns how many pages of heap may be out, for a full collection to stall `pause` at most. */
uint64_t mr_heap_pages_allowed(int64_t pause, int64_t major_fault);

/* Holds one process to --disclaim-cost. Nothing here reads a clock. */
struct mr_cost_limit {
    struct mr_token_bucket stall;
    double returning; /* the share of the pages that the last sweep took which came back at once */
    uint64_t taken;   /* the pages of a sweep that has not been judged yet */
};

void mr_cost_limit_start(struct mr_cost_limit *limit, double share, int64_t period, int64_t now);

/* Pays for the stall since the last call, and judges the last sweep by the pages that came back. */
void mr_cost_limit_pay(struct mr_cost_limit *limit, int64_t now, int64_t stall, uint64_t refaulted);

/* Returns the stall that a sweep may risk if all its pages came back. 0 holds the process off. */
int64_t mr_cost_limit_allowance(const struct mr_cost_limit *limit, bool is_idle);
