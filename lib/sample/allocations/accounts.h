/* The two tables behind aggregate.h: accounts summed by a key, and the origins that are sent. */
#pragma once

#include "base/containers.h"
#include "sample/stream.h"

struct mr_account_row {
    struct mr_account closed; /* of the address spaces that have gone */
    struct mr_account sum;    /* that, and the running ones that were posted since the beginning */
    int origin;               /* its number in an mr_origin_table; negative if it has none */
    bool asked;               /* its name has been asked for */
};

/* Sums the accounts of many processes by a library's name or by a stack. Zero it to start. */
struct mr_account_table {
    struct mr_account_row *items; /* as `keys` */
    size_t count, capacity;
    struct mr_index keys;
};

/* What has become of the address space that an account is of. */
enum mr_fate {
    MR_FATE_RUNNING,
    MR_FATE_EXITED,   /* what it held counts as left behind */
    MR_FATE_REPLACED, /* by an exec: only what it allocated counts */
};

/* The key's row, which may be new. Fails as mr_index_add() does. */
int mr_account_table_find(struct mr_account_table *table, const void *key, size_t length,
                          size_t limit);

/* Starts each sum again, from what is closed. */
void mr_account_table_begin(struct mr_account_table *table);

/* A negative `row` is passed over. */
void mr_account_table_post(struct mr_account_table *table, int row, struct mr_account held,
                           enum mr_fate fate);

void mr_account_table_free(struct mr_account_table *table);

/*
 * The named libraries and call sites of a run, and what has been sent of each. Stacks that differ
 * only in their addresses are one site. An origin is announced with its first account. Zero the
 * table to start.
 */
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
