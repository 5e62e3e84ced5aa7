#include "disclaim/periodic/history.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/macros.h"

#define PAGES MR_HISTORY_BLOCK_PAGES
#define STRIKES_MAX MR_HISTORY_STRIKES_MAX
#define PALETTE_MAX MR_HISTORY_PALETTE_MAX

/*
 * The rounds until a page is tried again, by its strikes. The first is for pages that were marked
 * or skipped. The delay after one strike is short, as many pages come back only during warm-up.
 */
static const uint32_t delays[STRIKES_MAX + 1] = {64, 8, 64, 512};

/* The pages that are out lose one strike every so many rounds. */
#define STRIKE_ROUNDS 64

/*
 * A page is one byte: its state in bits 0 and 1, its strikes in 2 and 3, then its category. A
 * skipped page has the state of one that is in, and its reason plus one in place of the category.
 */
_Static_assert(MR_CATEGORY_COUNT <= 16 && MR_SKIP_NOT_IDLE < 15, "they must fit in four bits");
#define ONE_STRIKE 4U

static uint8_t encode(struct mr_history_page page, unsigned strikes)
{
    if (page.state == MR_PAGE_STATE_SKIPPED)
        return (uint8_t)(strikes * ONE_STRIKE | (page.skip + 1U) << 4);
    return (uint8_t)(page.state | strikes * ONE_STRIKE | (unsigned)page.category << 4);
}

static enum mr_page_state state_of(uint8_t page)
{
    return (page & 3U) == MR_PAGE_STATE_IN && page >> 4 ? MR_PAGE_STATE_SKIPPED : page & 3U;
}

static bool is_out(uint8_t page)
{
    return state_of(page) == MR_PAGE_STATE_OUT || state_of(page) == MR_PAGE_STATE_CACHED;
}

static unsigned strikes_of(uint8_t page)
{
    return page >> 2 & 3U;
}

void mr_history_free(struct mr_history *history)
{
    MR_FOR_EACH(block, &history->blocks)
        free(block->packed);
    free(history->blocks.items);
    *history = (struct mr_history){0};
}

static void unpack(const struct mr_history_block *block, uint8_t pages[PAGES])
{
    const unsigned width = block->width;

    if (width == 0)
        memset(pages, block->palette[0], PAGES);
    else if (width == 8)
        memcpy(pages, block->packed, PAGES);
    else
        for (unsigned i = 0, bit = 0; i < PAGES; i++, bit += width)
            pages[i] =
                block->palette[(unsigned)block->packed[bit / 8] >> bit % 8 & ((1U << width) - 1)];
}

/* Allocates a new `packed` for the block, and does not free the old one. */
static int pack(struct mr_history_block *block, const uint8_t pages[PAGES])
{
    uint8_t index[UINT8_MAX + 1] = {0}; /* into the palette, from 1 */
    unsigned kinds = 0;

    for (unsigned i = 0; i < PAGES && kinds <= PALETTE_MAX; i++) {
        if (index[pages[i]])
            continue;
        index[pages[i]] = (uint8_t)++kinds;
        if (kinds <= PALETTE_MAX)
            block->palette[kinds - 1] = pages[i];
    }
    block->width = kinds > PALETTE_MAX ? 8 : kinds > 2 ? 2 : kinds == 2;
    block->packed = NULL;
    if (block->width == 0)
        return 0;

    block->packed = calloc(PAGES / 8, block->width);
    if (!block->packed)
        return -ENOMEM;
    for (unsigned i = 0, bit = 0; i < PAGES; i++, bit += block->width) {
        unsigned value = block->width == 8 ? pages[i] : index[pages[i]] - 1U;
        block->packed[bit / 8] |= (uint8_t)(value << bit % 8);
    }
    return 0;
}

static size_t seek_block(const struct mr_history *history, uint64_t address)
{
    return MR_SEEK(block, &history->blocks, block->start >= address);
}

static bool has_block_at(const struct mr_history *history, size_t at, uint64_t start)
{
    return at < history->blocks.count && history->blocks.items[at].start == start;
}

static void close_block(struct mr_history *history)
{
    if (!history->changed)
        return;
    history->changed = false;
    if (!MR_RESERVE(&history->blocks, history->blocks.count + 1) ||
        pack(&history->open, history->pages) < 0) {
        history->failure = -ENOMEM;
        return;
    }

    size_t at = seek_block(history, history->open.start);
    struct mr_history_block *place = &history->blocks.items[at];

    if (has_block_at(history, at, history->open.start))
        free(place->packed);
    else
        memmove(place + 1, place, (history->blocks.count++ - at) * sizeof(*place));
    *place = history->open;
}

static uint8_t *find_page(struct mr_history *history, uint64_t address)
{
    const uint64_t number = address >> __builtin_ctzll(history->page_size);
    const uint64_t start = number / PAGES * PAGES * history->page_size;

    if (start != history->open.start) {
        close_block(history);
        size_t at = seek_block(history, start);
        history->open = has_block_at(history, at, start)
                            ? history->blocks.items[at]
                            : (struct mr_history_block){.start = start};
        unpack(&history->open, history->pages);
    }
    return &history->pages[number % PAGES];
}

struct mr_history_page mr_history_get(struct mr_history *history, uint64_t address)
{
    const uint8_t page = *find_page(history, address);

    if (state_of(page) == MR_PAGE_STATE_SKIPPED)
        return (struct mr_history_page){.state = MR_PAGE_STATE_SKIPPED, .skip = (page >> 4) - 1};
    return (struct mr_history_page){.state = state_of(page), .category = page >> 4};
}

bool mr_history_is_due(struct mr_history *history, uint64_t address)
{
    const uint8_t page = *find_page(history, address);

    if (state_of(page) == MR_PAGE_STATE_IN)
        return strikes_of(page) == 0 || history->round >= history->open.due[strikes_of(page)];
    return !is_out(page) && history->round >= history->open.due[0];
}

unsigned mr_history_rounds_since_taken(struct mr_history *history, uint64_t address)
{
    find_page(history, address);
    return (uint16_t)(history->round - history->open.taken);
}

bool mr_history_had_major_fault(struct mr_history *history, uint64_t address)
{
    find_page(history, address);
    return history->open.had_major_fault;
}

void mr_history_set_major_fault(struct mr_history *history, uint64_t address, bool had)
{
    find_page(history, address);
    history->changed |= history->open.had_major_fault != had;
    history->open.had_major_fault = had;
}

/* A block's pages share their delays. A page joins one of which at least half is left. */
static void begin_delay(struct mr_history *history, unsigned strikes)
{
    const uint32_t delay = delays[strikes];

    if (history->open.due[strikes] < history->round + delay / 2)
        history->open.due[strikes] = history->round + delay;
}

static void write_page(struct mr_history *history, uint8_t *page, uint8_t value)
{
    history->changed |= *page != value || value != 0;
    *page = value;
}

void mr_history_set(struct mr_history *history, uint64_t address, struct mr_history_page page)
{
    uint8_t *kept = find_page(history, address);

    write_page(history, kept, encode(page, strikes_of(*kept)));
    if (page.state == MR_PAGE_STATE_CACHED || page.state == MR_PAGE_STATE_MARKED)
        history->open.taken = (uint16_t)history->round;
    if (page.state == MR_PAGE_STATE_MARKED || page.state == MR_PAGE_STATE_SKIPPED)
        begin_delay(history, 0);
}

void mr_history_set_span(struct mr_history *history, struct mr_span span,
                         struct mr_history_page page)
{
    for (; span.start < span.end; span.start += history->page_size)
        mr_history_set(history, span.start, page);
}

void mr_history_strike(struct mr_history *history, uint64_t address)
{
    uint8_t *kept = find_page(history, address);
    const unsigned strikes = MR_MIN(strikes_of(*kept) + 1, STRIKES_MAX);

    write_page(history, kept, encode((struct mr_history_page){0}, strikes));
    begin_delay(history, strikes);
}

void mr_history_strike_refault(struct mr_history *history, uint64_t address)
{
    const struct mr_history_page page = mr_history_get(history, address);

    if (page.category == MR_HEAP && page.state == MR_PAGE_STATE_CACHED)
        mr_history_strike(history, address);
    mr_history_strike(history, address);
}

void mr_history_forget(struct mr_history *history, uint64_t address)
{
    write_page(history, find_page(history, address), 0);
}

static void remove_strikes(struct mr_history *history, bool all)
{
    close_block(history);
    for (size_t block = 0; block < history->blocks.count; block++) {
        uint8_t *pages = find_page(history, history->blocks.items[block].start);

        for (uint8_t *page = pages; page < pages + PAGES; page++)
            if (strikes_of(*page) > 0 && (all || is_out(*page)))
                write_page(history, page,
                           (uint8_t)(*page - ONE_STRIKE * (all ? strikes_of(*page) : 1)));
    }
}

void mr_history_clear_strikes(struct mr_history *history)
{
    remove_strikes(history, true);
}

uint64_t mr_history_seek(struct mr_history *history, uint64_t address)
{
    close_block(history);

    size_t at = seek_block(history, address);

    return at < history->blocks.count ? history->blocks.items[at].start : UINT64_MAX;
}

int mr_history_end_round(struct mr_history *history)
{
    size_t kept = 0;

    if ((history->round + 1) % STRIKE_ROUNDS == 0)
        remove_strikes(history, false);
    close_block(history);
    MR_FOR_EACH(block, &history->blocks)
        if (block->width != 0 || block->palette[0] != 0)
            history->blocks.items[kept++] = *block;
    history->blocks.count = kept;
    history->round++;

    int failure = history->failure;

    history->failure = 0;
    return failure;
}
