/*
 * A run as a time series: a row a sample, with an empty cell for what it did not measure.
 *
 * A counter can first appear late in a run, and a pipe can be read only once. So the rows wait in a
 * temporary file until the columns are known.
 */
#include "output/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "analyze/curve/processes.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"

#define FIXED_COLUMNS (2 + MR_METRIC_COUNT + MR_CATEGORY_COUNT)

/* Metrics that came later follow the categories, so that every column keeps its number. */
#define LEADING_METRICS (MR_ANON_SWAP + 1)
#define COLUMNS_MAX (FIXED_COLUMNS + MR_COUNTERS_MAX)

struct csv {
    struct mr_buffer *out;
    struct mr_buffer row;
    size_t commas_due; /* before its next number */
    FILE *spool;
    int spool_error;
    bool finishing;
    struct mr_counter_list columns;
    struct mr_tree_sum tree;
};

static void put_header(struct mr_buffer *out, const struct mr_counter_list *columns)
{
    mr_buffer_puts(out, "seconds,sample");
    for (size_t i = 0; i < LEADING_METRICS; i++)
        mr_buffer_printf(out, ",%s", mr_metrics[i].key);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        mr_buffer_printf(out, ",%s_rss_bytes", mr_categories[i].name);
    for (size_t i = LEADING_METRICS; i < MR_METRIC_COUNT; i++)
        mr_buffer_printf(out, ",%s", mr_metrics[i].key);
    MR_FOR_EACH(column, columns)
        mr_buffer_printf(out, ",counter.%s_bytes", column->name);
    mr_buffer_puts(out, "\n");
}

/* Most cells of most rows are empty, so their commas are put in runs. */
static void put_commas(struct mr_buffer *out, size_t count)
{
    char commas[COLUMNS_MAX];

    memset(commas, ',', count);
    mr_buffer_append(out, commas, count);
}

/* A row's empty cells at the end are left for write_next_row() to add. */
static void put_cell(struct csv *csv, uint64_t bytes)
{
    csv->commas_due++;
    if (bytes == MR_ABSENT)
        return;
    put_commas(&csv->row, csv->commas_due);
    mr_buffer_printf(&csv->row, "%" PRIu64, bytes);
    csv->commas_due = 0;
}

static void put_row(struct csv *csv, int64_t time, const char *kind, const struct mr_heavy *sample)
{
    struct mr_buffer *out = &csv->row;

    MR_FOR_EACH(counter, &sample->counters)
        mr_counter_find_or_add(&csv->columns, counter);
    mr_buffer_clear(out);
    csv->commas_due = 0;
    mr_buffer_printf(out, "%" PRId64 ".%06" PRId64 ",%s", time / MR_SECOND,
                     time % MR_SECOND / MR_MICROSECOND, kind);
    for (size_t i = 0; i < LEADING_METRICS; i++)
        put_cell(csv, sample->metrics[i]);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        put_cell(csv, sample->classified ? sample->categories[i].rss : MR_ABSENT);
    for (size_t i = LEADING_METRICS; i < MR_METRIC_COUNT; i++)
        put_cell(csv, sample->metrics[i]);
    MR_FOR_EACH(column, &csv->columns) {
        const struct mr_counter *counter = mr_counter_find(&sample->counters, column->name);

        put_cell(csv, counter ? counter->bytes : MR_ABSENT);
    }
    mr_buffer_puts(out, "\n");
    if (out->failed)
        csv->spool_error = -ENOMEM;
    else if (fputs(out->data, csv->spool) < 0)
        csv->spool_error = -errno;
}

static void put_light_row(struct csv *csv, int64_t time)
{
    struct mr_heavy sample = mr_heavy_absent();

    sample.metrics[MR_RSS] = mr_running_sum_bytes(csv->tree.rss);
    sample.metrics[MR_SWAP] = mr_running_sum_bytes(csv->tree.swap);
    put_row(csv, time, "light", &sample);
}

static const char *kind_of(const struct mr_heavy *heavy)
{
    if (heavy->estimated)
        return "estimated";
    return heavy->reused ? "reused" : "heavy";
}

static int add_event(void *state, const struct mr_event *event)
{
    struct csv *csv = state;

    if (mr_tree_sum_take(&csv->tree, event) < 0)
        return -ENOMEM;
    if (event->kind == MR_EVENT_LIGHT && csv->tree.counted > 0)
        put_light_row(csv, event->time);
    else if (event->kind == MR_EVENT_HEAVY)
        put_row(csv, event->time, kind_of(event->heavy), event->heavy);
    return 0;
}

/* The first call writes the header, and each later one a row that is padded to the last column. */
static int write_next_row(void *state, const struct mr_report *report)
{
    struct csv *csv = state;
    size_t cells = 1;
    char row[COLUMNS_MAX * 22];

    (void)report;
    if (csv->spool_error)
        return csv->spool_error;
    if (!csv->finishing) {
        csv->finishing = true;
        put_header(csv->out, &csv->columns);
        return fseek(csv->spool, 0, SEEK_SET) < 0 ? -errno : 1;
    }
    if (!fgets(row, sizeof(row), csv->spool))
        return ferror(csv->spool) ? -EIO : 0;

    size_t length = 0;
    for (; row[length] && row[length] != '\n'; length++)
        cells += row[length] == ',';
    mr_buffer_append(csv->out, row, length);
    put_commas(csv->out, FIXED_COLUMNS + csv->columns.count - cells);
    mr_buffer_puts(csv->out, "\n");
    return 1;
}

/* A week's rows take hundreds of MiB, and /tmp is often in RAM. A container may lack both. */
static FILE *open_spool(void)
{
    const int fd =
        open(secure_getenv("TMPDIR") ?: "/var/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);

    if (fd >= 0)
        return fdopen(fd, "w+");
    return tmpfile() ?: fdopen(memfd_create("rows", MFD_CLOEXEC), "w+");
}

static void *create(struct mr_buffer *out)
{
    struct csv *csv = calloc(1, sizeof(*csv));

    if (!csv)
        return NULL;
    csv->out = out;
    csv->spool = open_spool();
    if (!csv->spool)
        mr_freep((void *)&csv);
    return csv;
}

static void destroy(void *state)
{
    struct csv *csv = state;

    (void)fclose(csv->spool);
    mr_buffer_free(&csv->row);
    mr_counter_list_free(&csv->columns);
    mr_tree_sum_free(&csv->tree);
    free(csv);
}

const struct mr_stream_format mr_csv_format = {
    .create = create, .take = add_event, .finish = write_next_row, .destroy = destroy};
