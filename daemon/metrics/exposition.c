/* Every family of /metrics, and Prometheus's text format. */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/metrics/export.h"
#include "proc/process.h"

#define PREFIX "memrecorder_"

struct family {
    const char *name; /* after the prefix; only that of a Prometheus counter ends in "_total" */
    struct mr_buffer lines;
};

/* The format wants the lines of a family together, so each collects its own. */
struct page {
    struct family *items;
    size_t count, capacity;
    size_t latest;           /* modulo `count`, the family that was last found */
    struct mr_buffer labels; /* of the next samples */
    bool failed;
};

static struct family *find_or_add_family(struct page *page, const char *name)
{
    /* Each target has the families in the same order, so the search starts at the last one. */
    for (size_t i = 0; i < page->count; i++, page->latest++) {
        struct family *family = &page->items[page->latest % page->count];

        if (strcmp(family->name, name) == 0)
            return family;
    }

    struct family *added = MR_PUSH(page);
    if (added)
        *added = (struct family){.name = name};
    page->failed |= !added;
    return added;
}

/* A value of NaN was not measured and gets no line, and a family without lines gets no head. */
static void add_sample(struct page *page, const char *name, double value, const char *help)
{
    struct family *family = isnan(value) ? NULL : find_or_add_family(page, name);

    if (!family)
        return;

    struct mr_buffer *lines = &family->lines;

    /* The help of a metric is a phrase, which becomes a sentence. */
    if (lines->length == 0)
        mr_buffer_printf(lines, "# HELP " PREFIX "%s %c%s%s\n# TYPE " PREFIX "%s %s\n", name,
                         toupper(*help), help + 1, mr_text_ends_with(help, ".") ? "" : ".", name,
                         mr_text_ends_with(name, "_total") ? "counter" : "gauge");
    mr_buffer_puts(lines, PREFIX);
    mr_buffer_puts(lines, name);
    if (page->labels.length > 0) {
        mr_buffer_puts(lines, "{");
        mr_buffer_puts(lines, page->labels.data);
        mr_buffer_puts(lines, "}");
    }
    /* Most values are whole, and printf is several times as quick with an integer. */
    if (value == floor(value) && fabs(value) < 0x1p63)
        mr_buffer_printf(lines, " %lld\n", (long long)value);
    else
        mr_buffer_printf(lines, " %.6f\n", value);
}

/* `key` and `value` are of one more label, or NULL. */
static void set_labels(struct page *page, const struct daemon_target_readout *target,
                       const char *key, const char *value)
{
    mr_buffer_clear(&page->labels);
    mr_buffer_puts(&page->labels, target->labels);
    if (key)
        mr_buffer_printf(&page->labels, ",%s=\"%s\"", key, value);
    page->failed |= page->labels.failed;
}

static double size_value(uint64_t bytes)
{
    return bytes == MR_ABSENT ? (double)NAN : (double)bytes;
}

static double only_if(bool measured, double value)
{
    return measured ? value : (double)NAN;
}

static void add_sizes(struct page *page, const struct daemon_target_readout *target)
{
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct daemon_category_readout *category = &target->categories[i];
        const double rss = size_value(mr_area_level(&category->rss));

        if (!category->present)
            continue;
        set_labels(page, target, "category", mr_categories[i].name);
        add_sample(page, "resident_bytes", rss, "Resident memory by category.");
        add_sample(page, "swapped_bytes", only_if(!isnan(rss), size_value(category->swap)),
                   "Swapped memory by category.");
        add_sample(page, "resident_byte_seconds_total", round(category->rss.byte_seconds),
                   "Resident memory by category, integrated over time.");
    }
    set_labels(page, target, NULL, NULL);
    add_sample(page, "footprint_byte_seconds_total",
               only_if(target->has_footprint, round(target->footprint.byte_seconds)),
               "Resident memory integrated over time.");
    add_sample(page, "observed_seconds_total",
               only_if(target->has_footprint, mr_clock_seconds(target->footprint.covered)),
               "The time over which the footprint was integrated.");
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        const struct mr_metric_info *metric = &mr_metrics[i];

        add_sample(page, metric->key, only_if(target->up, size_value(target->metrics[i])),
                   metric->prometheus_help ?: metric->help);
    }
    add_sample(page, "unreadable_bytes", only_if(target->up, size_value(target->unreadable)),
               "The RSS of processes whose pages could not be walked.");
}

static void add_cgroup(struct page *page, const struct daemon_target_readout *target)
{
    static const struct {
        enum mr_cgroup_size size;
        const char *name, *help;
    } gauges[] = {
        {MR_CGROUP_CURRENT, "cgroup_current_bytes", "All that is charged to the cgroup."},
        {MR_CGROUP_WORKING_SET, "cgroup_working_set_bytes",
         "What is charged, less the inactive page cache, as Kubernetes computes it."},
        {MR_CGROUP_RECLAIMABLE, "cgroup_reclaimable_bytes",
         "The cached files and the slab that the kernel can drop."},
        {MR_CGROUP_LIMIT, "cgroup_limit_bytes", "The lowest limit of the cgroup and those above."},
    };
    const uint64_t *bytes = target->cgroup.bytes;

    for (int i = MR_PART_PROCESSES; i < MR_CGROUP_SIZE_COUNT; i++) {
        if (bytes[i] == MR_ABSENT)
            continue;
        set_labels(page, target, "part", mr_cgroup_sizes[i].name);
        add_sample(page, "cgroup_part_bytes", only_if(target->up, size_value(bytes[i])),
                   "What is charged to the cgroup, by part.");
    }
    set_labels(page, target, NULL, NULL);
    for (size_t i = 0; i < MR_COUNT_OF(gauges); i++)
        add_sample(page, gauges[i].name, only_if(target->up, size_value(bytes[gauges[i].size])),
                   gauges[i].help);
    add_sample(page, "cgroup_oom_kills_total",
               only_if(target->counts_oom_kills, (double)target->oom_kills),
               "Processes of the cgroup that the OOM killer ended.");
}

static void add_actions(struct page *page, const struct daemon_target_readout *target)
{
    const struct mr_disclaim_report *disclaim = &target->disclaim;
    const bool has_rounds = disclaim->rounds > 0, has_trims = target->trim.count > 0;

    add_sample(page, "disclaim_really_free_bytes",
               only_if(target->up, size_value(target->really_free)),
               "RAM that periodic disclaim has freed, net of the caches and of zram.");
    add_sample(page, "disclaim_stall_seconds_total",
               only_if(disclaim->seen, size_value(disclaim->stall) / (double)MR_SECOND),
               "Time that the target stalled on pages that rounds paged out.");
    add_sample(page, "disclaim_rounds_total", only_if(has_rounds, (double)disclaim->rounds),
               "Rounds of periodic disclaim.");
    add_sample(page, "disclaim_held_rounds_total", only_if(has_rounds, (double)disclaim->held),
               "Rounds that skipped a process because it had stalled for too long.");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_traffic *traffic = &disclaim->categories[i];

        if (!target->categories[i].present || (!has_rounds && traffic->marked == 0))
            continue;
        set_labels(page, target, "category", mr_categories[i].name);
        add_sample(page, "disclaim_paged_out_bytes_total",
                   only_if(has_rounds, (double)traffic->paged_out),
                   "Memory that rounds paged out.");
        add_sample(page, "disclaim_marked_cold_bytes_total",
                   only_if(traffic->marked > 0, (double)traffic->marked),
                   "Memory that a gentle round marked cold.");
        add_sample(page, "disclaim_refaulted_bytes_total",
                   only_if(has_rounds, (double)traffic->refaulted),
                   "Memory that came back after it was paged out.");
    }
    set_labels(page, target, NULL, NULL);
    add_sample(page, "disclaim_out_bytes", only_if(target->up, size_value(target->out)),
               "Memory that this run paged out and that has not come back.");
    add_sample(page, "major_faults_total",
               only_if(disclaim->seen, size_value(disclaim->major_faults)),
               "Major faults of the target, as the rounds of disclaim count them.");
    add_sample(page, "trims_total", only_if(has_trims, (double)target->trim.count),
               "Periodic trims.");
    add_sample(page, "trim_released_bytes_total",
               only_if(has_trims, size_value(target->trim.released)),
               "The drop in anonymous memory across trims.");
}

static void add_target(struct page *page, const struct daemon_target_readout *target)
{
    const double heavy_age = mr_clock_seconds(mr_clock_now() - target->heavy_at);

    set_labels(page, target, NULL, NULL);
    add_sample(page, "target_up", target->up,
               "1 while a process of the target is being watched, else 0.");
    add_sample(page, "runs_total", (double)target->runs,
               "Runs started: each lasts until the target has no process left.");
    add_sample(page, "run_start_time_seconds",
               only_if(target->up, (double)target->started_unix_seconds),
               "When this run started, since the Unix epoch.");
    add_sample(page, "processes", only_if(target->up, target->processes),
               "Processes of the target, with descendants.");
    add_sizes(page, target);
    add_cgroup(page, target);
    add_actions(page, target);
    add_sample(page, "heavy_sample_age_seconds",
               only_if(target->up && target->heavy_at > 0, heavy_age),
               "Time since the categories were last known to be current.");
    add_sample(page, "heavy_samples_total", (double)target->heavy_samples, "Page walks.");
    add_sample(page, "reused_samples_total", (double)target->reused_samples,
               "Heavy samples that needed no walk, as nothing had changed.");
    add_sample(page, "failed_samples_total", (double)target->failed_samples,
               "Heavy samples in which a process could not be walked.");
    add_sample(page, "missed_samples_total", (double)target->missed_samples,
               "Heavy samples skipped because an earlier one was still running.");
    add_sample(page, "watch_errors_total", (double)target->errors[DAEMON_ERROR_WATCH],
               "Times that a process was found and could not be watched.");
    add_sample(page, "recording_write_errors_total", (double)target->errors[DAEMON_ERROR_WRITE],
               "Failed writes of recordings and reports.");
    mr_buffer_clear(&page->labels);
}

static uint64_t count_descriptors(void)
{
    struct stat status;

    /* Since Linux 6.2 the folder's size is their number. To list 4,000 takes milliseconds. */
    if (stat("/proc/self/fd", &status) == 0 && status.st_size > 0)
        return (uint64_t)status.st_size;

    DIR *folder = opendir("/proc/self/fd");
    uint64_t count = 0;

    if (!folder)
        return MR_ABSENT;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1; /* less the folder's own */
}

/*
 * These avoid the usual process_* names, which in a textfile would clash with node_exporter's own.
 */
static void add_cost(struct page *page)
{
    struct mr_status status;
    struct rlimit limit;

    add_sample(page, "daemon_cpu_seconds_total", mr_clock_seconds(mr_clock_process_cpu()),
               "The daemon's CPU time, user and system.");
    if (mr_status_peek(getpid(), &status) == 0) {
        add_sample(page, "daemon_resident_bytes", size_value(status.rss), "The daemon's RSS.");
        add_sample(page, "daemon_anonymous_bytes", size_value(status.rss_anon),
                   "The anonymous part of the daemon's RSS.");
        add_sample(page, "daemon_threads", status.threads, "The daemon's threads.");
    }
    add_sample(page, "daemon_open_fds", size_value(count_descriptors()),
               "The daemon's open descriptors.");
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        add_sample(page, "daemon_max_fds", (double)limit.rlim_cur,
                   "The most descriptors that the daemon may open.");
}

static void add_archive(struct page *page, const struct daemon_archive_counts *archive)
{
    add_sample(page, "daemon_kept_bytes", size_value(archive->kept_bytes),
               "The recordings and reports under state_dir, as keep_size counts them.");
    add_sample(page, "daemon_write_errors_total", (double)archive->write_errors,
               "Segments and reports that could not be written in full.");
    add_sample(page, "daemon_dropped_events_total", (double)archive->dropped_events,
               "Samples and other events that came while their recording was paused.");
}

static void add_daemon(struct page *page, const struct daemon_own_readout *daemon)
{
    mr_buffer_puts(&page->labels, "version=\"" MR_VERSION "\"");
    add_sample(page, "build_info", 1, "Always 1; the label has the daemon's version.");
    mr_buffer_clear(&page->labels);
    add_sample(page, "daemon_start_time_seconds", (double)daemon->started_unix_seconds,
               "When the daemon started, since the Unix epoch.");
    add_sample(page, "config_reloads_total", (double)daemon->reloads,
               "Attempts to reload the config.");
    add_sample(page, "config_reload_errors_total", (double)daemon->failed_reloads,
               "Reloads that left the old config in force.");
    add_sample(page, "config_last_reload_successful", !daemon->last_reload_failed,
               "0 if the last reload failed, else 1.");
    add_sample(page, "textfile_write_errors_total", (double)daemon->textfile_errors,
               "Failed writes of the textfile.");
}

int daemon_exposition_write(struct mr_buffer *out, struct daemon_meters *meters)
{
    MR_CLEANUP(daemon_readout_free) struct daemon_readout readout = {0};
    struct page page = {0};

    if (daemon_meters_read(meters, &readout) < 0)
        return -ENOMEM;
    MR_FOR_EACH(target, &readout)
        add_target(&page, target);
    add_daemon(&page, &readout.daemon);
    if (readout.daemon.has_archive)
        add_archive(&page, &readout.daemon.archive);
    add_cost(&page);

    MR_FOR_EACH(family, &page) {
        mr_buffer_puts(out, mr_buffer_text(&family->lines));
        page.failed |= family->lines.failed;
        mr_buffer_free(&family->lines);
    }
    free(page.items);
    mr_buffer_free(&page.labels);
    return page.failed || out->failed ? -ENOMEM : 0;
}
