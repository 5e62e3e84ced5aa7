#include "daemon/metrics/families.h"

#include <math.h>

#include "base/clock.h"
#include "base/units.h"

#define FIELD(member) offsetof(struct daemon_target_readout, member)

double daemon_family_value(uint64_t figure)
{
    return figure == MR_ABSENT ? (double)NAN : (double)figure;
}

static double only_if(bool measured, double value)
{
    return measured ? value : (double)NAN;
}

/* A uint64_t, by its offset. */
static double counter(const struct daemon_target_readout *target, size_t field)
{
    return daemon_family_value(*(const uint64_t *)((const char *)target + field));
}

static double gauge(const struct daemon_target_readout *target, size_t field)
{
    return only_if(target->up, counter(target, field));
}

static double disclaim_counter(const struct daemon_target_readout *target, size_t field)
{
    return only_if(target->rounds > 0, counter(target, field));
}

static double trim_counter(const struct daemon_target_readout *target, size_t field)
{
    return only_if(target->trims > 0, counter(target, field));
}

static double up(const struct daemon_target_readout *target)
{
    return target->up;
}

static double processes(const struct daemon_target_readout *target)
{
    return only_if(target->up, target->processes);
}

static double run_start(const struct daemon_target_readout *target)
{
    return only_if(target->up, (double)target->started_unix_seconds);
}

static double heavy_age(const struct daemon_target_readout *target)
{
    return only_if(target->up && target->heavy_at > 0,
                   mr_clock_seconds(mr_clock_now() - target->heavy_at));
}

static double footprint(const struct daemon_target_readout *target)
{
    return only_if(target->footprint.measured, round(target->footprint.byte_seconds));
}

static double observed(const struct daemon_target_readout *target)
{
    return only_if(target->footprint.measured, mr_clock_seconds(target->footprint.covered));
}

static double resident(const struct daemon_target_readout *target, enum mr_category category)
{
    return daemon_family_value(daemon_area_level(&target->categories[category].rss));
}

static double swapped(const struct daemon_target_readout *target, enum mr_category category)
{
    return only_if(!isnan(resident(target, category)),
                   daemon_family_value(target->categories[category].swap));
}

static double resident_area(const struct daemon_target_readout *target, enum mr_category category)
{
    const struct daemon_area *area = &target->categories[category].rss;

    return only_if(area->measured, round(area->byte_seconds));
}

static double paged_out(const struct daemon_target_readout *target, enum mr_category category)
{
    return only_if(target->rounds > 0, (double)target->categories[category].traffic.paged_out);
}

static double refaulted(const struct daemon_target_readout *target, enum mr_category category)
{
    return only_if(target->rounds > 0, (double)target->categories[category].traffic.refaulted);
}

static double marked(const struct daemon_target_readout *target, enum mr_category category)
{
    uint64_t bytes = target->categories[category].traffic.marked;

    return only_if(bytes > 0, (double)bytes);
}

const struct daemon_family daemon_families[] = {
    {"target_up", "1 while a process of the target is being watched, else 0.", .of_target = up},
    {"runs_total", "Runs started: each lasts until the target has no process left.",
     .of_field = counter, .field = FIELD(runs)},
    {"run_start_time_seconds", "When this run started, since the Unix epoch.",
     .of_target = run_start},
    {"processes", "Processes of the target, with descendants.", .of_target = processes},

    {"resident_bytes", "Resident memory by category.", .of_category = resident},
    {"swapped_bytes", "Swapped memory by category.", .of_category = swapped},
    {"resident_byte_seconds_total", "Resident memory by category, integrated over time.",
     .of_category = resident_area},
    {"footprint_byte_seconds_total", "Resident memory integrated over time.",
     .of_target = footprint},
    {"observed_seconds_total", "The time over which the footprint was integrated.",
     .of_target = observed},
    {"rss_bytes", "Resident memory; a shared page counts in each process.", .of_field = gauge,
     .field = FIELD(metrics[MR_RSS])},
    {"pss_bytes", "Resident memory, with shared pages divided among their users.",
     .of_field = gauge, .field = FIELD(metrics[MR_PSS])},
    {"uss_bytes", "Resident memory that no other process maps.", .of_field = gauge,
     .field = FIELD(metrics[MR_USS])},
    {"swap_bytes", "Swapped memory.", .of_field = gauge, .field = FIELD(metrics[MR_SWAP])},
    {"anon_swap_bytes", "Anonymous memory, resident or swapped, with shared pages divided.",
     .of_field = gauge, .field = FIELD(metrics[MR_ANON_SWAP])},
    {"hugetlb_bytes", "Pages of hugetlbfs, which RSS leaves out.", .of_field = gauge,
     .field = FIELD(metrics[MR_HUGETLB])},
    {"huge_pages_bytes", "The part of RSS in transparent huge pages.", .of_field = gauge,
     .field = FIELD(metrics[MR_HUGE_PAGES])},
    {"lazy_free_bytes", "The part of RSS that MADV_FREE has given up.", .of_field = gauge,
     .field = FIELD(metrics[MR_LAZY_FREE])},
    {"unmapped_shmem_bytes", "Pages of open tmpfs and memfd files that are not in RSS.",
     .of_field = gauge, .field = FIELD(metrics[MR_UNMAPPED_SHMEM])},
    {"unreadable_bytes", "The RSS of processes whose pages could not be walked.", .of_field = gauge,
     .field = FIELD(unreadable)},

    {"disclaim_rounds_total", "Rounds of periodic disclaim.", .of_field = disclaim_counter,
     .field = FIELD(rounds)},
    {"disclaim_held_rounds_total", "Rounds that skipped a process because of its major faults.",
     .of_field = disclaim_counter, .field = FIELD(held_rounds)},
    {"disclaim_paged_out_bytes_total", "Memory that rounds paged out.", .of_category = paged_out},
    {"disclaim_marked_cold_bytes_total", "Memory that a gentle round marked cold.",
     .of_category = marked},
    {"disclaim_refaulted_bytes_total", "Memory that came back after it was paged out.",
     .of_category = refaulted},
    {"disclaim_out_bytes", "Memory that this run paged out and that has not come back.",
     .of_field = gauge, .field = FIELD(out)},
    {"major_faults_total", "Major faults of the target, as the rounds of disclaim count them.",
     .of_field = counter, .field = FIELD(major_faults)},
    {"trims_total", "Periodic trims.", .of_field = trim_counter, .field = FIELD(trims)},
    {"trim_released_bytes_total", "The drop in anonymous memory across trims.",
     .of_field = trim_counter, .field = FIELD(trimmed)},

    {"heavy_sample_age_seconds", "Time since the categories were last known to be current.",
     .of_target = heavy_age},
    {"heavy_samples_total", "Page walks.", .of_field = counter, .field = FIELD(heavy_samples)},
    {"reused_samples_total", "Heavy samples that needed no walk, as nothing had changed.",
     .of_field = counter, .field = FIELD(reused_samples)},
    {"failed_samples_total", "Heavy samples in which a process could not be walked.",
     .of_field = counter, .field = FIELD(failed_samples)},
    {"missed_samples_total", "Heavy samples skipped because an earlier one was still running.",
     .of_field = counter, .field = FIELD(missed_samples)},
    {"watch_errors_total", "Times that a process was found and could not be watched.",
     .of_field = counter, .field = FIELD(errors[DAEMON_ERROR_WATCH])},
    {"recording_write_errors_total", "Failed writes of recordings and reports.",
     .of_field = counter, .field = FIELD(errors[DAEMON_ERROR_WRITE])},
    {0},
};
