/*
 * What periodic disclaim has learnt of each page of one address space. A page that comes back gets
 * a strike, and is left alone for eight times as many rounds as after the strike before. A page
 * that stays out loses its strikes again, so that rare uses do not add up over the hours.
 *
 * Pages are kept in blocks of MR_HISTORY_BLOCK_PAGES. A block whose pages are all alike takes 40
 * bytes, one with two kinds of page 64 more, and the worst a byte a page. Calls are fastest in
 * address order.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/category.h"
#include "model/skip.h"
#include "model/space.h"

#define MR_HISTORY_BLOCK_PAGES 512
#define MR_HISTORY_STRIKES_MAX 3
#define MR_HISTORY_PALETTE_MAX 4

struct mr_history_block {
    uint64_t start;
    uint8_t *packed; /* `width` bits a page: an index into the palette or, with 8, the page */
    uint32_t due[MR_HISTORY_STRIKES_MAX + 1]; /* the rounds in which the delays end */
    uint8_t palette[MR_HISTORY_PALETTE_MAX];
    uint8_t width;
    bool had_major_fault;
    uint16_t taken; /* the low bits of the round in which a page was last cached or marked */
};

/* Zero it and set `page_size` to start. The rest is private. */
struct mr_history {
    uint64_t page_size;
    struct {
        struct mr_history_block *items; /* by address */
        size_t count, capacity;
    } blocks;
    uint32_t round;
    int failure;

    /* One block at a time is unpacked. It joins the others when it is closed, if it has changed. */
    struct mr_history_block open;
    uint8_t pages[MR_HISTORY_BLOCK_PAGES];
    bool changed;
};

enum mr_page_state {
    MR_PAGE_STATE_IN,      /* we have not paged it out, or it is back; every page starts so */
    MR_PAGE_STATE_OUT,     /* we paged it out, and have not seen it since */
    MR_PAGE_STATE_CACHED,  /* likewise, and we have yet to remove it from the swap cache */
    MR_PAGE_STATE_MARKED,  /* we marked it cold */
    MR_PAGE_STATE_SKIPPED, /* it stayed for another reason than being in use */
};

struct mr_history_page {
    enum mr_page_state state;
    enum mr_category category; /* as it was when the page went out or was marked */
    enum mr_skip skip;         /* why it was skipped: one of the reasons of a plan */
};

void mr_history_free(struct mr_history *history);

struct mr_history_page mr_history_get(struct mr_history *history, uint64_t address);

/* Returns whether this round should try to page out a resident page. */
bool mr_history_is_due(struct mr_history *history, uint64_t address);

/* Returns for how many rounds no page of that block has become MR_PAGE_STATE_CACHED or _MARKED. */
unsigned mr_history_rounds_since_taken(struct mr_history *history, uint64_t address);

/* A flag of the block that holds the address. A new block has it clear. */
bool mr_history_had_major_fault(struct mr_history *history, uint64_t address);
void mr_history_set_major_fault(struct mr_history *history, uint64_t address, bool had);

void mr_history_set(struct mr_history *history, uint64_t address, struct mr_history_page page);
void mr_history_set_span(struct mr_history *history, struct mr_span span,
                         struct mr_history_page page);
void mr_history_strike(struct mr_history *history, uint64_t address); /* it is in use */

/* A page that we took is back. Heap that did not last its trial is hot for good, and gets two. */
void mr_history_strike_refault(struct mr_history *history, uint64_t address);

void mr_history_forget(struct mr_history *history, uint64_t address); /* it has been unmapped */

/* Clears the strikes of every page. */
void mr_history_clear_strikes(struct mr_history *history);

/* The start of the first block from `address` on that may hold anything; UINT64_MAX if none. */
uint64_t mr_history_seek(struct mr_history *history, uint64_t address);

/* Returns -ENOMEM if some change in this round could not be stored. */
int mr_history_end_round(struct mr_history *history);
