#include "sample/allocations/accounts.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "track/naming.h"

int mr_account_table_find(struct mr_account_table *table, const void *key, size_t length,
                          size_t limit)
{
    if (!MR_RESERVE(table, table->count + 1))
        return -ENOMEM;

    int row = mr_index_add(&table->keys, key, length, limit);
    if (table->count < table->keys.count)
        table->items[table->count++] = (struct mr_account_row){.origin = -1};
    return row;
}

void mr_account_table_begin(struct mr_account_table *table)
{
    MR_FOR_EACH(row, table)
        row->sum = row->closed;
}

void mr_account_table_post(struct mr_account_table *table, int row, struct mr_account held,
                           enum mr_fate fate)
{
    struct mr_account kept = {.allocated = held.allocated};

    if (row < 0)
        return;
    if (fate == MR_FATE_EXITED) {
        kept.left = held.live;
        kept.left_blocks = held.blocks;
        kept.left_mapped = held.mapped;
    }
    if (fate == MR_FATE_RUNNING)
        mr_account_merge(&table->items[row].sum, &held);
    else
        mr_account_merge(&table->items[row].closed, &kept);
}

void mr_account_table_free(struct mr_account_table *table)
{
    mr_index_free(&table->keys);
    free(table->items);
    *table = (struct mr_account_table){0};
}

struct mr_origin_entry {
    const char *name; /* a library's, or a naming's answer */
    bool is_site, announced;
    struct mr_account sum, sent;
    uint64_t peak;
};

static int add(struct mr_origin_table *table, const char *name, bool is_site)
{
    struct mr_origin_entry *entry = MR_PUSH(table);

    if (!entry)
        return -ENOMEM;
    *entry = (struct mr_origin_entry){.name = name, .is_site = is_site};
    return (int)(entry - table->items);
}

int mr_origin_table_add_library(struct mr_origin_table *table, const char *name)
{
    return add(table, name, false);
}

int mr_origin_table_find_site(struct mr_origin_table *table, const char *answer, size_t length,
                              size_t limit)
{
    if (!MR_RESERVE(&table->site_numbers, table->sites.count + 1))
        return -ENOMEM;

    const int site = mr_index_add(&table->sites, answer, length, limit);
    if (site < 0)
        return site;
    if (table->site_numbers.count < table->sites.count)
        table->site_numbers.items[table->site_numbers.count++] =
            add(table, table->sites.items[site].bytes, true);
    return table->site_numbers.items[site];
}

uint64_t mr_origin_table_peak(const struct mr_origin_table *table, int number)
{
    return table->items[number].peak;
}

void mr_origin_table_add_sums(struct mr_origin_table *table, const struct mr_account_table *rows)
{
    MR_FOR_EACH(row, rows) {
        if (row->origin >= 0)
            mr_account_merge(&table->items[row->origin].sum, &row->sum);
    }
}

static bool has_changed(const struct mr_origin_entry *entry)
{
    const size_t first = offsetof(struct mr_account, live);

    return memcmp((const char *)&entry->sum + first, (const char *)&entry->sent + first,
                  sizeof(entry->sum) - first) != 0;
}

static void announce(struct mr_origin_table *table, struct mr_origin_entry *entry,
                     struct mr_stream *stream)
{
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    struct mr_origin origin = {.id = table->announced++, .library = entry->name};

    if (entry->is_site)
        mr_naming_unpack(entry->name, &origin, frames);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_ORIGIN, .origin = &origin});
    entry->sum.origin = origin.id;
    entry->announced = true;
}

int mr_origin_table_send(struct mr_origin_table *table, struct mr_allocations allocations,
                         struct mr_stream *stream)
{
    const bool has_room = MR_RESERVE(&table->changed, table->count);

    allocations.changed = table->changed.items;
    allocations.count = 0;
    MR_FOR_EACH(entry, table) {
        if (has_room && has_changed(entry)) {
            if (!entry->announced)
                announce(table, entry, stream);
            entry->peak = MR_MAX(entry->peak, entry->sum.live);
            entry->sent = table->changed.items[allocations.count++] = entry->sum;
        }
        entry->sum = (struct mr_account){.origin = entry->sent.origin};
    }
    if (!has_room)
        return -ENOMEM;
    mr_stream_send(stream,
                   (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = &allocations});
    return 0;
}

void mr_origin_table_free(struct mr_origin_table *table)
{
    mr_index_free(&table->sites);
    free(table->site_numbers.items);
    free(table->changed.items);
    free(table->items);
    *table = (struct mr_origin_table){0};
}
