/*
 * What periodic disclaim has learnt of each page of one address space. A page that comes back earns
 * a strike, and with it a rest that is eight times as long as the one before.
 *
 * Pages are kept in blocks of MR_LEDGER_BLOCK_PAGES. A block whose pages are all alike takes 40
 * bytes, one with two kinds of page 64 more, and the worst a byte a page. Calls are fastest in
 * address order.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "model/category.h"

#define MR_LEDGER_BLOCK_PAGES 512

struct mr_ledger;

enum mr_standing {
    MR_STANDING_IN,     /* not ours to follow; every page starts so */
    MR_STANDING_OUT,    /* we paged it out, and have not seen it since */
    MR_STANDING_MARKED, /* we marked it cold */
    MR_STANDING_PASSED, /* it could not go, through no fault of its own */
};

struct mr_ledger_page {
    enum mr_standing standing;
    enum mr_category category; /* as it was when the page went out or was marked */
};

struct mr_ledger *mr_ledger_new(uint64_t page_size); /* NULL when memory is out */
void mr_ledger_freep(struct mr_ledger **ledger);

struct mr_ledger_page mr_ledger_get(struct mr_ledger *ledger, uint64_t address);

/* If this page is resident, is it worth a try in this round? */
bool mr_ledger_is_due(struct mr_ledger *ledger, uint64_t address);

void mr_ledger_set(struct mr_ledger *ledger, uint64_t address, struct mr_ledger_page page);
void mr_ledger_strike(struct mr_ledger *ledger, uint64_t address); /* it is in, and in use */
void mr_ledger_forget(struct mr_ledger *ledger, uint64_t address); /* it is mapped no more */

/* The start of the first block from `address` on that may hold anything; UINT64_MAX if none. */
uint64_t mr_ledger_seek(struct mr_ledger *ledger, uint64_t address);

/* -ENOMEM if something could not be noted in this round. */
int mr_ledger_end_round(struct mr_ledger *ledger);
