#include "daemon/metrics/meter.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "analyze/curve/processes.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

struct daemon_meters {
    pthread_mutex_t lock; /* over this and every meter */
    TAILQ_HEAD(, daemon_meter) list;
    struct daemon_own_readout daemon;
};

/* This state lasts for one run. */
struct run {
    struct mr_tree_sum sum;
    int64_t now;
    bool swap_walked; /* a light sample's swap lacks shared memory, so a walk's is preferred */
    struct mr_last_heavy last_heavy;
    uint64_t oom_kills; /* the cgroup's latest count */
};

struct daemon_meter {
    struct daemon_meters *meters;
    TAILQ_ENTRY(daemon_meter) link;
    struct daemon_target_readout shown;
    struct run run;
};

/* Holds the last size until `end`. The sums stay, and the next sample is another run's first. */
static void end_area(struct mr_area *area, int64_t end)
{
    mr_area_add(area, end, MR_ABSENT, MR_PROGRESS_LINEAR);
    *area = (struct mr_area){.byte_seconds = area->byte_seconds, .covered = area->covered};
}

static void end_run(struct daemon_meter *meter)
{
    struct daemon_target_readout *shown = &meter->shown;

    end_area(&shown->footprint, meter->run.now);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        end_area(&shown->categories[i].rss, meter->run.now);
    shown->up = false;
    mr_tree_sum_free(&meter->run.sum);
    meter->run = (struct run){0};
}

static void begin_run(struct daemon_meter *meter, const struct mr_start *start)
{
    struct daemon_target_readout *shown = &meter->shown;

    end_run(meter);
    shown->up = true;
    shown->runs++;
    shown->processes = 0;
    shown->started_unix_seconds = start->unix_seconds;
    shown->heavy_at = 0;
    shown->out = shown->really_free = shown->unreadable = MR_ABSENT;
    mr_metrics_clear(shown->metrics);
    shown->cgroup = mr_cgroup_sample_absent();
    meter->run.oom_kills = MR_ABSENT;
}

static void add_light(struct daemon_meter *meter)
{
    const struct run *run = &meter->run;
    const uint64_t rss = mr_running_sum_bytes(run->sum.rss);

    if (run->sum.counted == 0)
        return;
    mr_area_add(&meter->shown.footprint, run->now, rss, MR_PROGRESS_LINEAR);
    meter->shown.has_footprint |= rss != MR_ABSENT;
    meter->shown.metrics[MR_RSS] = rss;
    if (!run->swap_walked)
        meter->shown.metrics[MR_SWAP] = mr_running_sum_bytes(run->sum.swap);
}

static void add_categories(struct daemon_meter *meter, const struct mr_heavy *heavy)
{
    const double progress = mr_heavy_progress(&meter->run.last_heavy, &meter->shown.footprint,
                                              meter->run.now, heavy->metrics[MR_RSS]);

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_usage usage = heavy->classified ? heavy->categories[i] : MR_USAGE_ABSENT;
        struct daemon_category_readout *category = &meter->shown.categories[i];

        mr_area_add(&category->rss, meter->run.now, usage.rss, progress);
        category->swap = usage.swap;
        category->present |= mr_bytes_or_zero(usage.rss) > 0 || mr_bytes_or_zero(usage.swap) > 0;
    }
}

static void add_heavy(struct daemon_meter *meter, const struct mr_heavy *heavy)
{
    struct daemon_target_readout *shown = &meter->shown;
    struct run *run = &meter->run;

    add_categories(meter, heavy);
    shown->unreadable =
        heavy->metrics[MR_RSS] == MR_ABSENT ? shown->metrics[MR_RSS] : heavy->unreadable;
    run->swap_walked = heavy->metrics[MR_SWAP] != MR_ABSENT;
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        if (!mr_metrics[i].in_light_samples || (i == MR_SWAP && run->swap_walked))
            shown->metrics[i] = heavy->metrics[i];

    if (heavy->estimated)
        return;
    shown->failed_samples += heavy->metrics[MR_RSS] == MR_ABSENT || heavy->unreadable > 0;
    if (heavy->metrics[MR_RSS] == MR_ABSENT)
        return;
    shown->heavy_at = mr_clock_now();
    if (heavy->reused)
        shown->reused_samples++;
    else
        shown->heavy_samples++;
}

static int handle_locked(struct daemon_meter *meter, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_START)
        begin_run(meter, event->start);
    if (!meter->shown.up)
        return 0;

    meter->run.now = MR_MAX(meter->run.now, event->time);
    if (mr_tree_sum_take(&meter->run.sum, event) < 0)
        return -ENOMEM;
    meter->shown.processes = meter->run.sum.joined;
    switch (event->kind) {
    case MR_EVENT_LIGHT:
        add_light(meter);
        break;
    case MR_EVENT_HEAVY:
        add_heavy(meter, event->heavy);
        break;
    case MR_EVENT_CGROUP:
        meter->shown.cgroup = *event->cgroup;
        meter->shown.counts_oom_kills |= event->cgroup->oom_kills != MR_ABSENT;
        meter->shown.oom_kills += mr_cgroup_new_kills(&meter->run.oom_kills, event->cgroup);
        break;
    case MR_EVENT_MISSED:
        meter->shown.missed_samples += event->missed;
        break;
    case MR_EVENT_ROUND:
        mr_disclaim_report_add(&meter->shown.disclaim, event->round);
        meter->shown.out = event->round->out;
        meter->shown.really_free = mr_round_really_free(event->round);
        break;
    case MR_EVENT_TRIM:
        mr_trim_report_add(&meter->shown.trim, &event->trim);
        break;
    case MR_EVENT_END:
        end_run(meter);
        break;
    default:
        break;
    }
    return 0;
}

static int handle_event(void *context, const struct mr_event *event)
{
    struct daemon_meter *meter = context;

    pthread_mutex_lock(&meter->meters->lock);
    int result = handle_locked(meter, event);
    pthread_mutex_unlock(&meter->meters->lock);
    return result;
}

struct mr_sink daemon_meter_sink(struct daemon_meter *meter)
{
    return (struct mr_sink){handle_event, meter};
}

void daemon_meter_count(struct daemon_meter *meter, enum daemon_error kind, uint64_t more)
{
    pthread_mutex_lock(&meter->meters->lock);
    meter->shown.errors[kind] += more;
    pthread_mutex_unlock(&meter->meters->lock);
}

static void append_label(struct mr_buffer *out, const char *key, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer valid = {0};

    if (!text[0])
        return;
    mr_buffer_printf(out, "%s%s=\"", out->length > 0 ? "," : "", key);
    mr_text_repair(&valid, text);
    out->failed |= valid.failed;
    for (const char *c = mr_buffer_text(&valid); *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            mr_buffer_puts(out, "\\");
        mr_buffer_append(out, *c == '\n' ? "n" : c, 1);
    }
    mr_buffer_puts(out, "\"");
}

/* Returns NULL when memory is out. */
static char *make_labels(const char *name, const struct mr_cgroup_name *container)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer labels = {0};

    append_label(&labels, "target", name);
    if (container) {
        append_label(&labels, "namespace", container->pod_namespace);
        append_label(&labels, "pod", container->pod);
        append_label(&labels, "container",
                     container->pod[0] ? container->container : mr_cgroup_title(container).text);
    }
    return labels.failed ? NULL : strdup(mr_buffer_text(&labels));
}

int daemon_meter_new(struct daemon_meter **meter, struct daemon_meters *meters, const char *name,
                     const struct mr_cgroup_name *container)
{
    struct daemon_meter *made = malloc(sizeof(*made));
    char *copy = make_labels(name, container);

    if (!made || !copy) {
        free(made);
        free(copy);
        return -ENOMEM;
    }
    *made = (struct daemon_meter){
        .meters = meters,
        .shown.labels = copy,
    };
    pthread_mutex_lock(&meters->lock);
    TAILQ_INSERT_TAIL(&meters->list, made, link);
    pthread_mutex_unlock(&meters->lock);
    *meter = made;
    return 0;
}

void daemon_meter_freep(struct daemon_meter **meter)
{
    struct daemon_meter *freed = *meter;

    *meter = NULL;
    if (!freed)
        return;
    pthread_mutex_lock(&freed->meters->lock);
    TAILQ_REMOVE(&freed->meters->list, freed, link);
    pthread_mutex_unlock(&freed->meters->lock);
    mr_tree_sum_free(&freed->run.sum);
    free(freed->shown.labels);
    free(freed);
}

int daemon_meters_new(struct daemon_meters **meters)
{
    struct daemon_meters *made = malloc(sizeof(*made));

    if (!made)
        return -ENOMEM;
    *made = (struct daemon_meters){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .daemon.started_unix_seconds = time(NULL),
    };
    TAILQ_INIT(&made->list);
    *meters = made;
    return 0;
}

void daemon_meters_freep(struct daemon_meters **meters)
{
    if (*meters)
        pthread_mutex_destroy(&(*meters)->lock);
    mr_freep(meters);
}

void daemon_meters_note_reload(struct daemon_meters *meters, bool succeeded)
{
    pthread_mutex_lock(&meters->lock);
    meters->daemon.reloads++;
    meters->daemon.failed_reloads += !succeeded;
    meters->daemon.last_reload_failed = !succeeded;
    pthread_mutex_unlock(&meters->lock);
}

void daemon_meters_note_archive(struct daemon_meters *meters,
                                const struct daemon_archive_counts *counts)
{
    pthread_mutex_lock(&meters->lock);
    meters->daemon.has_archive = counts != NULL;
    if (counts)
        meters->daemon.archive = *counts;
    pthread_mutex_unlock(&meters->lock);
}

void daemon_meters_note_textfile_error(struct daemon_meters *meters)
{
    pthread_mutex_lock(&meters->lock);
    meters->daemon.textfile_errors++;
    pthread_mutex_unlock(&meters->lock);
}

static int read_locked(const struct daemon_meters *meters, struct daemon_readout *readout)
{
    const struct daemon_meter *meter;

    readout->daemon = meters->daemon;
    TAILQ_FOREACH(meter, &meters->list, link)
    {
        struct daemon_target_readout *copy = MR_PUSH(readout);
        if (!copy)
            return -ENOMEM;

        *copy = meter->shown;
        copy->labels = strdup(meter->shown.labels);
        if (!copy->labels)
            return -ENOMEM;
    }
    return 0;
}

int daemon_meters_read(struct daemon_meters *meters, struct daemon_readout *readout)
{
    pthread_mutex_lock(&meters->lock);
    int result = read_locked(meters, readout);
    pthread_mutex_unlock(&meters->lock);
    return result;
}

void daemon_readout_free(struct daemon_readout *readout)
{
    for (size_t i = 0; i < readout->count; i++)
        free(readout->items[i].labels);
    free(readout->items);
    *readout = (struct daemon_readout){0};
}
