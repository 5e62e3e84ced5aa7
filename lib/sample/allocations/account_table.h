/* Sums the trackers' accounts of many processes by a key: a library's name, or a stack. */
#pragma once

#include <stdbool.h>

#include "base/index.h"
#include "model/allocations.h"

struct mr_account_row {
    struct mr_account closed; /* of the address spaces that have gone */
    struct mr_account sum;    /* that, and the running ones that were posted since the beginning */
    int origin;               /* its number in an mr_origin_table; negative if it has none */
    bool asked;               /* its name has been asked for */
};

/* Zero it to start. */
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
