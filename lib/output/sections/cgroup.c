/*
 * What a cgroup is charged for:
 *
 * Cgroup: api has a working set of 498.0 MiB, 97.3% of its limit of 512.0 MiB. ...
 *                       mean   1m00s before   at the kill     change
 * heap             301.2 MiB      210.0 MiB     420.0 MiB  +210.0 MiB
 */
#include "output/sections/sections.h"

#include "base/units.h"

#define EARLIER_WIDTH 16
#define CHANGE_WIDTH 12

/* A table's columns of sizes. The last of them decides the order of the rows. */
struct table {
    const struct mr_breakdown *columns[3];
    size_t count;
};

static void describe(struct mr_buffer *text, const struct mr_cgroup_name *name,
                     const struct mr_cgroup_sample *sample, const char *working_set)
{
    const uint64_t *bytes = sample->bytes, limit = bytes[MR_CGROUP_LIMIT];
    const struct mr_phrase share = mr_share((double)bytes[MR_CGROUP_WORKING_SET], (double)limit);

    if (!name->is_target) {
        mr_buffer_printf(text, "%s %s, %s of its limit of %s", working_set,
                         mr_units_size(bytes[MR_CGROUP_WORKING_SET]).text, share.text,
                         mr_units_size(limit).text);
        return;
    }
    mr_buffer_printf(text, "%s has a %s of %s", mr_cgroup_title(name).text, working_set,
                     mr_units_size(bytes[MR_CGROUP_WORKING_SET]).text);
    if (limit == MR_ABSENT)
        mr_buffer_puts(text, ", and no limit");
    else
        mr_buffer_printf(text, ", %s of its limit of %s", share.text, mr_units_size(limit).text);
    if (bytes[MR_CGROUP_HIGH] < limit)
        mr_buffer_printf(text, ". It is slowed down above %s",
                         mr_units_size(bytes[MR_CGROUP_HIGH]).text);
    mr_buffer_printf(text, ". Of what is charged, %s can be reclaimed",
                     mr_units_size(bytes[MR_CGROUP_RECLAIMABLE]).text);
    if (mr_bytes_or_zero(bytes[MR_CGROUP_SWAP]) > 0)
        mr_buffer_printf(text, ". Another %s is in swap",
                         mr_units_size(bytes[MR_CGROUP_SWAP]).text);
}

static void put_summary(struct mr_document *doc, const struct mr_cgroup_name *name,
                        const struct mr_cgroup_sample *sample, const char *working_set)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    describe(&text, name, sample, working_set);
    if (mr_bytes_or_zero(sample->oom_kills) > 0)
        mr_buffer_printf(&text, ". It had %s", mr_count_of(sample->oom_kills, "OOM kill").text);
    mr_buffer_puts(&text, ".");
    mr_doc_summary(doc, "Cgroup", mr_buffer_text(&text));
    doc->out->failed |= text.failed;
}

/* `row` is MR_ROW_COUNT for the total. */
static void put_row(struct mr_document *doc, const struct table *table, int row)
{
    const bool is_total = row == MR_ROW_COUNT;
    const struct mr_breakdown *last = table->columns[table->count - 1];
    uint64_t sizes[MR_COUNT_OF(table->columns)] = {0}, any = 0;

    for (size_t i = 0; i < table->count; i++) {
        sizes[i] = is_total ? mr_breakdown_total(table->columns[i]) : table->columns[i]->rows[row];
        any |= sizes[i];
    }
    if (row <= MR_ROW_UNSEEN && any == 0)
        return;
    mr_row(doc, is_total ? MR_INK_BOLD : MR_INK_PLAIN);
    MR_CELL(doc, is_total ? "charged" : mr_breakdown_row_name(row), .is_name = !is_total);
    for (size_t i = 0; i < table->count; i++)
        mr_cell_size(doc, sizes[i]);
    if (table->count == 1 && sizes[0] != MR_ABSENT)
        MR_CELL(doc, mr_share((double)sizes[0], (double)mr_breakdown_total(last)).text);
    else if (table->count > 1 && sizes[1] != sizes[2] && MR_MAX(sizes[1], sizes[2]) != MR_ABSENT)
        MR_CELL(doc, mr_signed_amount(MR_UNIT_BYTES, (double)sizes[2] - (double)sizes[1]).text);
    mr_row_end(doc);
}

static void put_rows(struct mr_document *doc, const struct table *table)
{
    enum mr_category order[MR_CATEGORY_COUNT];

    mr_category_rank(order, table->columns[table->count - 1]->rows);
    for (int row = 0; row <= MR_ROW_COUNT; row++)
        put_row(doc, table, row < MR_CATEGORY_COUNT ? (int)order[row] : row);
}

void mr_section_cgroup_snapshot(struct mr_document *doc, const struct mr_cgroup_snapshot *cgroup)
{
    const struct mr_column columns[] = {
        {MR_NAMES, MR_CATEGORY_WIDTH, {""}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"charged"}},
        {MR_FIGURES, doc->style.columns >= 32 ? MR_SHARE_WIDTH : 0, {"share"}},
    };

    if (!cgroup)
        return;
    mr_doc_section(doc, "cgroup", "Cgroup");
    put_summary(doc, &cgroup->name, &cgroup->sample, "working set");
    if (!cgroup->name.is_target)
        return;
    MR_TABLE(doc, columns);
    put_rows(doc, &(struct table){{&cgroup->breakdown}, 1});
}

/* A narrow terminal loses the mean, then the earlier sizes, then the change. */
static void put_last_minute(struct mr_document *doc, const struct mr_report *report)
{
    const struct mr_last_minute *minute = &report->cgroup.last_minute;
    const struct mr_phrase earlier =
        mr_phrase("%s before", mr_units_duration(minute->to - minute->from).text);
    const char *end = minute->killed ? "at the kill" : "at the end";
    int room = doc->style.columns - MR_CATEGORY_WIDTH - MR_SIZE_WIDTH;
    const int last = MR_SIZE_WIDTH + mr_table_fit(&room, 2);
    const int change = mr_table_fit(&room, CHANGE_WIDTH);
    const int before = mr_table_fit(&room, EARLIER_WIDTH);
    const struct mr_column columns[] = {
        {MR_NAMES, MR_CATEGORY_WIDTH, {"", "Part", "part"}},
        {MR_FIGURES, mr_table_fit(&room, MR_SIZE_WIDTH), {"mean", "Mean", "mean"}},
        {MR_FIGURES, before, {earlier.text, earlier.text, earlier.text}},
        {MR_FIGURES, last, {end, minute->killed ? "At the kill" : "At the end", end}},
        {MR_FIGURES, change, {"change", "Change", "change"}},
    };

    MR_TABLE(doc, columns);
    put_rows(doc, &(struct table){{&report->cgroup.mean, &minute->before, &minute->after}, 3});
}

bool mr_cgroup_has_table(const struct mr_report *report)
{
    const struct mr_last_minute *minute = &report->cgroup.last_minute;

    return minute->seen && (report->start.cgroup.is_target || (minute->killed && minute->victim));
}

void mr_section_cgroup(struct mr_document *doc, const struct mr_report *report)
{
    struct mr_cgroup_sample sample = mr_report_last_charges(report);

    if (!mr_report_has_cgroup(report))
        return;
    sample.bytes[MR_CGROUP_WORKING_SET] = report->footprint.cgroup[MR_CGROUP_WORKING_SET].peak;
    mr_doc_section(doc, "cgroup", "Cgroup");
    put_summary(doc, &report->start.cgroup, &sample, "peak working set");
    if (mr_cgroup_has_table(report))
        put_last_minute(doc, report);
    mr_doc_end_section(doc, NULL);
}
