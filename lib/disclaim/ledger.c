#include "disclaim/ledger.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"

#define PAGES MR_LEDGER_BLOCK_PAGES
#define STRIKES_MAX 3
#define PALETTE_MAX 4

/*
 * Rounds of rest, by strikes; the first is for pages that were marked or passed over. One strike
 * is brief: much of what comes back once was only wanted by the tail of a warm-up.
 */
static const uint32_t rests[STRIKES_MAX + 1] = {64, 8, 64, 512};

/* A page is one byte: its standing in bits 0 and 1, its strikes in 2 and 3, then its category. */
_Static_assert(MR_CATEGORY_COUNT <= 16, "a category must fit in four bits");

static uint8_t encode(enum mr_standing standing, unsigned strikes, enum mr_category category)
{
    return (uint8_t)(standing | strikes << 2 | (unsigned)category << 4);
}

static enum mr_standing standing_of(uint8_t page)
{
    return page & 3U;
}

static unsigned strikes_of(uint8_t page)
{
    return page >> 2 & 3U;
}

struct block {
    uint64_t start;
    uint8_t
        *packed; /* `width` bits a page: an index into the palette or, with 8, the page itself */

    uint32_t due[STRIKES_MAX + 1]; /* the rounds in which the rests end */
    uint8_t palette[PALETTE_MAX];
    uint8_t width;
};

struct mr_ledger {
    struct {
        struct block *items; /* by address */
        size_t count, capacity;
    } blocks;
    unsigned page_shift;
    uint32_t round;
    int failure;

    /* One block at a time is unpacked. It joins the others when it is closed, if it has changed. */
    struct block open;
    uint8_t pages[PAGES];
    bool changed;
};

struct mr_ledger *mr_ledger_new(uint64_t page_size)
{
    struct mr_ledger *ledger = calloc(1, sizeof(*ledger));

    if (ledger)
        ledger->page_shift = (unsigned)__builtin_ctzll(page_size);
    return ledger;
}

void mr_ledger_freep(struct mr_ledger **ledger)
{
    if (!*ledger)
        return;
    MR_FOR_EACH(block, &(*ledger)->blocks)
        free(block->packed);
    free((*ledger)->blocks.items);
    mr_freep(ledger);
}

static void unpack(const struct block *block, uint8_t pages[PAGES])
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

/* Gives the block a `packed` of its own. */
static int pack(struct block *block, const uint8_t pages[PAGES])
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

static size_t first_from(const struct mr_ledger *ledger, uint64_t address)
{
    size_t low = 0;
    size_t high = ledger->blocks.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ledger->blocks.items[middle].start < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds(const struct mr_ledger *ledger, size_t at, uint64_t start)
{
    return at < ledger->blocks.count && ledger->blocks.items[at].start == start;
}

static void close_block(struct mr_ledger *ledger)
{
    if (!ledger->changed)
        return;
    ledger->changed = false;
    if (!MR_RESERVE(&ledger->blocks, ledger->blocks.count + 1) ||
        pack(&ledger->open, ledger->pages) < 0) {
        ledger->failure = -ENOMEM;
        return;
    }

    size_t at = first_from(ledger, ledger->open.start);
    struct block *place = &ledger->blocks.items[at];

    if (holds(ledger, at, ledger->open.start))
        free(place->packed);
    else
        memmove(place + 1, place, (ledger->blocks.count++ - at) * sizeof(*place));
    *place = ledger->open;
}

static uint8_t *find_page(struct mr_ledger *ledger, uint64_t address)
{
    const uint64_t number = address >> ledger->page_shift;
    const uint64_t start = number / PAGES * PAGES << ledger->page_shift;

    if (start != ledger->open.start) {
        close_block(ledger);
        size_t at = first_from(ledger, start);
        ledger->open =
            holds(ledger, at, start) ? ledger->blocks.items[at] : (struct block){.start = start};
        unpack(&ledger->open, ledger->pages);
    }
    return &ledger->pages[number % PAGES];
}

struct mr_ledger_page mr_ledger_get(struct mr_ledger *ledger, uint64_t address)
{
    const uint8_t page = *find_page(ledger, address);

    return (struct mr_ledger_page){standing_of(page), page >> 4};
}

bool mr_ledger_is_due(struct mr_ledger *ledger, uint64_t address)
{
    const uint8_t page = *find_page(ledger, address);

    if (standing_of(page) == MR_STANDING_IN)
        return strikes_of(page) == 0 || ledger->round >= ledger->open.due[strikes_of(page)];
    return standing_of(page) != MR_STANDING_OUT && ledger->round >= ledger->open.due[0];
}

/* A block's pages share their clocks. A latecomer joins a rest of which at least half is left. */
static void begin_rest(struct mr_ledger *ledger, unsigned strikes)
{
    const uint32_t rest = rests[strikes];

    if (ledger->open.due[strikes] < ledger->round + rest / 2)
        ledger->open.due[strikes] = ledger->round + rest;
}

static void write_page(struct mr_ledger *ledger, uint8_t *page, uint8_t value)
{
    ledger->changed |= *page != value || value != 0;
    *page = value;
}

void mr_ledger_set(struct mr_ledger *ledger, uint64_t address, struct mr_ledger_page page)
{
    uint8_t *kept = find_page(ledger, address);

    write_page(ledger, kept, encode(page.standing, strikes_of(*kept), page.category));
    if (page.standing == MR_STANDING_MARKED || page.standing == MR_STANDING_PASSED)
        begin_rest(ledger, 0);
}

void mr_ledger_strike(struct mr_ledger *ledger, uint64_t address)
{
    uint8_t *kept = find_page(ledger, address);
    const unsigned strikes = MR_MIN(strikes_of(*kept) + 1, STRIKES_MAX);

    write_page(ledger, kept, encode(MR_STANDING_IN, strikes, 0));
    begin_rest(ledger, strikes);
}

void mr_ledger_forget(struct mr_ledger *ledger, uint64_t address)
{
    write_page(ledger, find_page(ledger, address), 0);
}

uint64_t mr_ledger_seek(struct mr_ledger *ledger, uint64_t address)
{
    close_block(ledger);

    size_t at = first_from(ledger, address);

    return at < ledger->blocks.count ? ledger->blocks.items[at].start : UINT64_MAX;
}

int mr_ledger_end_round(struct mr_ledger *ledger)
{
    size_t kept = 0;

    close_block(ledger);
    MR_FOR_EACH(block, &ledger->blocks)
        if (block->width != 0 || block->palette[0] != 0)
            ledger->blocks.items[kept++] = *block;
    ledger->blocks.count = kept;
    ledger->round++;

    int failure = ledger->failure;

    ledger->failure = 0;
    return failure;
}
