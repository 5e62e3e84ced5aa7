#include "daemon/metrics/exposition.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/metrics/families.h"
#include "proc/counters.h"

#define PREFIX "memrecorder_"

static void put_head(struct mr_buffer *out, const char *name, const char *help)
{
    mr_buffer_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name,
                     mr_text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void put_value(struct mr_buffer *out, double value)
{
    mr_buffer_printf(out, " %.*f\n", value == floor(value) ? 0 : 6, value);
}

static void put_label_value(struct mr_buffer *out, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer valid = {0};

    mr_text_repair(&valid, text);
    out->failed |= valid.failed;
    for (const char *c = mr_buffer_text(&valid); *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            mr_buffer_puts(out, "\\");
        mr_buffer_append(out, *c == '\n' ? "n" : c, 1);
    }
}

/* The lines of one family. One without samples has no head either. */
struct section {
    struct mr_buffer *out;
    const struct daemon_family *family;
    bool begun;
};

static void put_sample(struct section *section, const char *target, const char *category,
                       double value)
{
    if (isnan(value))
        return;
    if (!section->begun)
        put_head(section->out, section->family->name, section->family->help);
    section->begun = true;

    mr_buffer_printf(section->out, PREFIX "%s{target=\"", section->family->name);
    put_label_value(section->out, target);
    if (category)
        mr_buffer_printf(section->out, "\",category=\"%s", category);
    mr_buffer_puts(section->out, "\"}");
    put_value(section->out, value);
}

static void put_target(struct section *section, const struct daemon_target_readout *target)
{
    const struct daemon_family *family = section->family;

    if (family->of_target)
        put_sample(section, target->name, NULL, family->of_target(target));
    if (family->of_field)
        put_sample(section, target->name, NULL, family->of_field(target, family->field));
    for (enum mr_category i = 0; family->of_category && i < MR_CATEGORY_COUNT; i++)
        if (target->categories[i].present)
            put_sample(section, target->name, mr_categories[i].name,
                       family->of_category(target, i));
}

static void put_own(struct mr_buffer *out, const char *name, double value, const char *help)
{
    if (isnan(value))
        return;
    put_head(out, name, help);
    mr_buffer_printf(out, PREFIX "%s", name);
    put_value(out, value);
}

static uint64_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    uint64_t count = 0;

    if (!folder)
        return MR_ABSENT;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1; /* less the folder's own */
}

/* Not under the usual process_* names: in a textfile they would clash with node_exporter's own. */
static void put_cost(struct mr_buffer *out)
{
    struct mr_counters counters;
    struct rlimit limit;

    put_own(out, "daemon_cpu_seconds_total", mr_clock_seconds(mr_clock_process_cpu()),
            "The daemon's CPU time, user and system.");
    if (mr_counters_peek(getpid(), &counters) == 0) {
        put_own(out, "daemon_resident_bytes", daemon_family_value(counters.rss),
                "The daemon's RSS.");
        put_own(out, "daemon_anonymous_bytes", daemon_family_value(counters.rss_anon),
                "The anonymous part of the daemon's RSS.");
        put_own(out, "daemon_threads", counters.threads, "The daemon's threads.");
    }
    put_own(out, "daemon_open_fds", daemon_family_value(count_descriptors()),
            "The daemon's open descriptors.");
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        put_own(out, "daemon_max_fds", (double)limit.rlim_cur,
                "The most descriptors that the daemon may open.");
}

static void put_archive(struct mr_buffer *out, const struct daemon_archive_counts *archive)
{
    put_own(out, "daemon_kept_bytes", daemon_family_value(archive->kept_bytes),
            "The recordings and reports under state_dir, as keep_size counts them.");
    put_own(out, "daemon_write_errors_total", (double)archive->write_errors,
            "Segments and reports that could not be written in full.");
    put_own(out, "daemon_dropped_events_total", (double)archive->dropped_events,
            "Samples and other events that came while their recording was paused.");
}

static void put_daemon(struct mr_buffer *out, const struct daemon_own_readout *daemon)
{
    put_head(out, "build_info", "Always 1; the label has the daemon's version.");
    mr_buffer_puts(out, PREFIX "build_info{version=\"" MR_VERSION "\"} 1\n");
    put_own(out, "daemon_start_time_seconds", (double)daemon->started_unix_seconds,
            "When the daemon started, since the Unix epoch.");
    put_own(out, "config_reloads_total", (double)daemon->reloads, "Attempts to reload the config.");
    put_own(out, "config_reload_errors_total", (double)daemon->failed_reloads,
            "Reloads that left the old config in force.");
    put_own(out, "config_last_reload_successful", !daemon->last_reload_failed,
            "0 if the last reload failed, else 1.");
    put_own(out, "textfile_write_errors_total", (double)daemon->textfile_errors,
            "Failed writes of the textfile.");
}

int daemon_exposition_write(struct mr_buffer *out, struct daemon_meters *meters)
{
    MR_CLEANUP(daemon_readout_free) struct daemon_readout readout = {0};
    int result = daemon_meters_read(meters, &readout);

    if (result < 0)
        return result;
    for (const struct daemon_family *family = daemon_families; family->name; family++) {
        struct section section = {.out = out, .family = family};

        for (size_t i = 0; i < readout.count; i++)
            put_target(&section, &readout.items[i]);
    }
    put_daemon(out, &readout.daemon);
    if (readout.daemon.has_archive)
        put_archive(out, &readout.daemon.archive);
    put_cost(out);
    return out->failed ? -ENOMEM : 0;
}
