/*
 * Ruby 3.1 and later. It maps each page of its heap apart, aligned to the page's size. A page
 * starts with a pointer to its struct heap_page, which comes from malloc and points back into the
 * page. What does not fit in an object's slot, such as a long string, comes from malloc too.
 */
#include "base/text.h"
#include "classify/allocators/allocators.h"

#define SMALL_PAGE (16 * MR_KIB)
#define LARGE_PAGE (64 * MR_KIB) /* since 3.2 */
#define SLOT_MAX 1024            /* the first slot starts within this distance */
#define READS_MAX (UINT64_C(4) << 20)

static const struct mr_claim_kind heap = {MR_HEAP, MR_EVIDENCE_HEADER, "Ruby heap"};
static const struct mr_claim_kind transient = {MR_RUNTIME_OTHER, MR_EVIDENCE_HEADER,
                                               "Ruby transient heap"};

/* Up to Ruby 3.2, the contents of young arrays and hashes are in one more mapping, of blocks. */
#define TRANSIENT_BYTES (32 * MR_MIB)
#define TRANSIENT_BLOCK (32 * MR_KIB)

struct transient_block {
    int16_t used, last_marked, objects, padding; /* the second is -1 for none */
    uint64_t next;
};

/* The head of struct heap_page. A page that no size of slot has yet has zeros for the first two. */
struct page {
    uint16_t slot_bytes, slots, counts[2];
    uint64_t words[7];
};

struct state {
    bool is_ruby;
    struct mr_alloc_ranges pages; /* those found so far */
    struct mr_long_walk check;
};

static bool has_ruby(const struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(module, &ctx->modules) {
        const char *name = module->name;

        /* ruby, ruby3.1, libruby.so.3.4, libruby-3.1.so.3.1 */
        if (mr_text_starts_with(name, "libruby.") || mr_text_starts_with(name, "libruby-") ||
            (mr_text_starts_with(name, "ruby") && !name[4 + strspn(name + 4, "0123456789.")]))
            return true;
    }
    return false;
}

/* Returns the size of the page that starts at `address`, or 0. */
static uint64_t read_page(struct mr_alloc_scan *scan, uint64_t address)
{
    const uint64_t pointer = mr_alloc_read_word(scan, address);
    struct page page;

    if (pointer - address < LARGE_PAGE || !mr_alloc_is_anonymous(scan, pointer, sizeof(page)) ||
        !mr_alloc_read(scan, pointer, &page, sizeof(page)))
        return 0;

    const uint64_t slots = (uint64_t)page.slot_bytes * page.slots;
    const uint64_t size = slots > 0 && slots <= SMALL_PAGE ? SMALL_PAGE : LARGE_PAGE;

    if (address % size != 0 || (slots > 0 && size - slots > 2 * SLOT_MAX))
        return 0;
    for (size_t i = 0; i < MR_COUNT_OF(page.words); i++)
        if (page.words[i] - address < SLOT_MAX)
            return size;
    return 0;
}

static uint64_t try_page(struct mr_alloc_scan *scan, uint64_t address)
{
    const uint64_t size = read_page(scan, address);

    return size > 0 && mr_alloc_add(scan, address, size, &heap) ? size : 0;
}

/* Every block is in some list, so most of them link to another. */
static bool is_transient_heap(struct mr_alloc_scan *scan, uint64_t address)
{
    static const uint64_t numbers[] = {0, 1, 2, 511, 1022, 1023};
    size_t linked = 0;

    if (address % TRANSIENT_BLOCK != 0 || !mr_alloc_is_anonymous(scan, address, TRANSIENT_BYTES))
        return false;
    for (size_t i = 0; i < MR_COUNT_OF(numbers); i++) {
        struct transient_block block;

        if (!mr_alloc_read(scan, address + numbers[i] * TRANSIENT_BLOCK, &block, sizeof(block)) ||
            block.used < 0 || block.last_marked < -1 || block.next % TRANSIENT_BLOCK != 0 ||
            (block.next == 0 ? block.last_marked == 0 && block.used == 0
                             : block.next - address >= TRANSIENT_BYTES))
            return false;
        linked += block.next != 0;
    }
    return linked > 0;
}

static uint64_t try_address(struct mr_alloc_scan *scan, uint64_t address, const void *context)
{
    const uint64_t size = try_page(scan, address);

    (void)context;
    if (size == 0 && is_transient_heap(scan, address) &&
        mr_alloc_add(scan, address, TRANSIENT_BYTES, &transient))
        return TRANSIENT_BYTES;
    return size;
}

/* Keeps the pages of `span` that are still Ruby's. One in swap cannot have changed. */
static void check_pages(struct mr_alloc_scan *scan, struct mr_span span)
{
    for (uint64_t at = span.start; at < span.end;) {
        scan->met_swap = false;

        const uint64_t size = try_page(scan, at);

        if (size == 0 && scan->met_swap)
            mr_alloc_add(scan, at, SMALL_PAGE, &heap);
        at += size ?: SMALL_PAGE;
    }
}

/* A page that was found stays Ruby's while it is mapped, until a long walk checks it again. */
static void claim_known_pages(struct mr_classify_ctx *ctx, void *opaque)
{
    struct state *state = opaque;
    struct mr_alloc_scan scan = {.ctx = ctx};

    state->is_ruby = has_ruby(ctx);
    if (!state->is_ruby)
        return;
    mr_report_runtime(ctx, MR_RUNTIME_RUBY);

    const bool checks_all = mr_long_walk_begin(ctx, &state->check);

    mr_limit_reads(ctx, READS_MAX);
    MR_FOR_EACH(range, &state->pages)
        if ((checks_all && range->kind == &heap) || !mr_alloc_add_range(&scan, *range))
            check_pages(&scan, range->span);
    if (checks_all)
        mr_long_walk_end(ctx, &state->check);
    free(state->pages.items);
    state->pages = scan.ranges;
    mr_alloc_claim(ctx, &state->pages);
}

static void claim_new_pages(struct mr_classify_ctx *ctx, void *opaque)
{
    struct state *state = opaque;
    struct mr_alloc_scan scan = {.ctx = ctx, .ranges = state->pages};

    if (!state->is_ruby || !ctx->readable)
        return;
    mr_limit_reads(ctx, READS_MAX);
    mr_alloc_try_aligned(&scan, SMALL_PAGE, try_address, NULL);
    state->pages = scan.ranges;
    mr_alloc_claim(ctx, &state->pages);
}

static void claim_code(struct mr_classify_ctx *ctx, void *state)
{
    if (((struct state *)state)->is_ruby)
        mr_claim_generated_code(ctx, "Ruby JIT code");
}

static void free_state(void *state)
{
    free(((struct state *)state)->pages.items);
}

const struct mr_classifier mr_ruby_classifier = {
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_STRUCTURES] = claim_known_pages,
               [MR_PASS_SEARCH] = claim_new_pages,
               [MR_PASS_SHAPE] = claim_code},
    .free_state = free_state,
};
