/*
 * The named libraries and call sites of a run, and what has been sent of each. Stacks that differ
 * only in their addresses are one site. An origin is announced with its first account.
 */
#pragma once

#include "sample/allocations/account_table.h"
#include "sample/stream.h"

/* Zero it to start. */
struct mr_origin_table {
    struct mr_origin_entry *items;
    size_t count, capacity;
    struct mr_index sites; /* their packed names */
    struct {
        int *items; /* as `sites` */
        size_t count, capacity;
    } site_numbers;
    struct {
        struct mr_account *items;
        size_t count, capacity;
    } changed;
    uint32_t announced;
};

/* A new origin's number, or -ENOMEM. `name` must outlive the table. */
int mr_origin_table_add_library(struct mr_origin_table *table, const char *name);

/* The number of the site that an mr_naming's answer names. Fails as mr_index_add() does. */
int mr_origin_table_find_site(struct mr_origin_table *table, const char *answer, size_t length,
                              size_t limit);

/* The most live bytes that were sent for it. */
uint64_t mr_origin_table_peak(const struct mr_origin_table *table, int number);

/* Adds the sum of each row that has an origin to what will be sent next. */
void mr_origin_table_add_sums(struct mr_origin_table *table, const struct mr_account_table *rows);

/* Sends the new origins, and `allocations` with the accounts that have changed. 0 or -ENOMEM. */
int mr_origin_table_send(struct mr_origin_table *table, struct mr_allocations allocations,
                         struct mr_stream *stream);

void mr_origin_table_free(struct mr_origin_table *table);
