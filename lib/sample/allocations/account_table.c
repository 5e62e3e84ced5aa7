#include "sample/allocations/account_table.h"

#include <errno.h>

#include "base/array.h"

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
