/*
 * What periodic disclaim has learnt of each page of one address space. A page that comes back gets
 * a strike, and is left alone for eight times as many rounds as after the strike before.
 *
 * Pages are kept in blocks of MR_HISTORY_BLOCK_PAGES. A block whose pages are all alike takes 40
 * bytes, one with two kinds of page 64 more, and the worst a byte a page. Calls are fastest in
 * address order.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "model/category.h"

#define MR_HISTORY_BLOCK_PAGES 512

struct mr_history;

enum mr_page_state {
    MR_PAGE_STATE_IN,     /* not ours to follow; every page starts so */
    MR_PAGE_STATE_OUT,    /* we paged it out, and have not seen it since */
    MR_PAGE_STATE_MARKED, /* we marked it cold */
    MR_PAGE_STATE_PASSED, /* it could not go, but not for being in use */
};

struct mr_history_page {
    enum mr_page_state state;
    enum mr_category category; /* as it was when the page went out or was marked */
};

struct mr_history *mr_history_new(uint64_t page_size); /* NULL when memory is out */
void mr_history_freep(struct mr_history **history);

struct mr_history_page mr_history_get(struct mr_history *history, uint64_t address);

/* If this page is resident, is it worth a try in this round? */
bool mr_history_is_due(struct mr_history *history, uint64_t address);

void mr_history_set(struct mr_history *history, uint64_t address, struct mr_history_page page);
void mr_history_strike(struct mr_history *history, uint64_t address); /* it is in, and in use */
void mr_history_forget(struct mr_history *history, uint64_t address); /* it is mapped no more */

/* The start of the first block from `address` on that may hold anything; UINT64_MAX if none. */
uint64_t mr_history_seek(struct mr_history *history, uint64_t address);

/* -ENOMEM if something could not be noted in this round. */
int mr_history_end_round(struct mr_history *history);
