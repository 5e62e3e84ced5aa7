/* What the walks of all allocators share: reading, scanning for words, and collecting ranges. */
#include "classify/allocators/allocators.h"

#define WORDS_A_READ 2048
#define ISOLATION_BYTES (32 * MR_KIB)
#define FIRST_WINDOW (64 * MR_KIB)
#define WINDOW_GROWTH 16

/* The tries in one gap that find nothing. This limit keeps other code's terabytes cheap. */
#define MISSES_MAX 1024

static bool read_target(struct mr_alloc_scan *scan, uint64_t address, void *bytes, size_t length)
{
    const int result = mr_read_resident(scan->ctx, address, bytes, length);

    scan->met_swap |= result == -ENODATA;
    return result >= 0;
}

/* Returns NULL if the piece cannot be read. It lies within one page, so then no part of it can. */
static const struct mr_alloc_piece *find_piece(struct mr_alloc_scan *scan, uint64_t start)
{
    struct mr_alloc_cache *cache = scan->cache;

    for (size_t i = 0; i < MR_COUNT_OF(cache->pieces); i++) {
        if (cache->pieces[i].start == start)
            return &cache->pieces[i];
    }
    struct mr_alloc_piece *piece = &cache->pieces[cache->loads++ % MR_COUNT_OF(cache->pieces)];

    piece->start = read_target(scan, start, piece->bytes, sizeof(piece->bytes)) ? start : 0;
    return piece->start != 0 ? piece : NULL;
}

bool mr_alloc_read(struct mr_alloc_scan *scan, uint64_t address, void *bytes, size_t length)
{
    const uint64_t offset = address % MR_ALLOC_PIECE_BYTES;

    if (!scan->cache || address < MR_ALLOC_PIECE_BYTES || length > MR_ALLOC_PIECE_BYTES - offset)
        return read_target(scan, address, bytes, length);

    const struct mr_alloc_piece *piece = find_piece(scan, address - offset);

    if (piece)
        memcpy(bytes, piece->bytes + offset, length);
    return piece != NULL;
}

uint64_t mr_alloc_read_word(struct mr_alloc_scan *scan, uint64_t address)
{
    uint64_t word;

    return mr_alloc_read(scan, address, &word, sizeof(word)) ? word : 0;
}

bool mr_alloc_read_record(struct mr_alloc_scan *scan, struct mr_alloc_window *window,
                          uint64_t address, void *bytes, size_t length)
{
    const size_t size = sizeof(window->bytes);

    if (window->start == 0 || address < window->start || address - window->start > size - length) {
        /* The window may reach past the mapping's end, or into swap. */
        window->start = mr_read_resident(scan->ctx, address, window->bytes, size) < 0 ? 0 : address;
        if (window->start == 0)
            return mr_alloc_read(scan, address, bytes, length);
    }
    memcpy(bytes, window->bytes + (address - window->start), length);
    return true;
}

bool mr_alloc_is_anonymous(const struct mr_alloc_scan *scan, uint64_t address, uint64_t size)
{
    return mr_space_covers(scan->ctx->space, (struct mr_span){address, address + size},
                           mr_mapping_is_anonymous);
}

static bool scan_run(struct mr_alloc_scan *scan, struct mr_span run, mr_alloc_word_visitor *visit,
                     void *context)
{
    uint64_t words[WORDS_A_READ];

    for (uint64_t at = run.start; at < run.end && mr_may_read(scan->ctx); at += sizeof(words)) {
        const size_t count = (size_t)MR_MIN(WORDS_A_READ, (run.end - at) / sizeof(*words));

        if (!mr_alloc_read(scan, at, words, count * sizeof(*words)))
            continue;
        for (size_t i = 0; i < count; i++) {
            if (words[i] == 0)
                continue;
            const struct mr_alloc_word word = {.address = at + i * sizeof(*words),
                                               .value = words[i]};

            if (visit(scan, &word, context))
                return true;
        }
    }
    return false;
}

/* The windows grow, so that a scan that stops at its first word pays for few page tables. */
bool mr_alloc_scan_words(struct mr_alloc_scan *scan, struct mr_span span,
                         mr_alloc_word_visitor *visit, void *context)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    struct mr_classify_ctx *ctx = scan->ctx;
    const struct mr_mapping *mapping = mr_space_find(ctx->space, span.start);

    if (!mapping || span.end <= span.start || !mr_may_read(ctx))
        return false;
    ctx->reads++; /* for the page tables, so that the limit also ends scans that read nothing */

    for (uint64_t width = FIRST_WINDOW; span.start < span.end; width *= WINDOW_GROWTH) {
        const struct mr_span window = {span.start, span.start + MR_MIN(width, mr_span_bytes(span))};

        span.start = window.end;
        if (mapping->swap > 0 && mr_find_pages(ctx, window, MR_PAGES_SWAPPED, &runs))
            scan->met_swap |= runs.count > 0;
        if (!mr_find_readable_pages(ctx, window, &runs))
            continue;
        MR_FOR_EACH(run, &runs) {
            const struct mr_span part = mr_span_overlap(*run, window);

            if (scan_run(scan, part, visit, context))
                return true;
        }
    }
    return false;
}

/* A word is held back until the next one shows how many zeros follow it. */
struct filter {
    mr_alloc_word_visitor *visit;
    void *context;
    struct mr_alloc_word held; /* its value is 0 if there is none */
};

static bool visit_held_pointer(struct mr_alloc_scan *scan, const struct mr_alloc_word *next,
                               void *context)
{
    struct filter *filter = context;
    const bool is_apart = next->address - filter->held.address > ISOLATION_BYTES;
    struct mr_alloc_word word = filter->held;

    word.is_isolated |= is_apart;
    filter->held = (struct mr_alloc_word){next->address, next->value, is_apart};
    if (word.value == 0 || word.value % sizeof(uint64_t) != 0 ||
        !mr_alloc_is_anonymous(scan, word.value, 1) || !filter->visit(scan, &word, filter->context))
        return false;
    filter->held.value = 0;
    return true;
}

void mr_alloc_scan_variables(struct mr_alloc_scan *scan, mr_alloc_word_visitor *visit,
                             void *context)
{
    const struct mr_space *space = scan->ctx->space;
    const struct mr_span module = scan->module->span;

    for (size_t i = mr_space_seek(space, module.start);
         i < space->count && space->items[i].start < module.end; i++) {
        const struct mr_mapping *data = &space->items[i];

        if (data->flags & MR_MAP_WRITE)
            mr_alloc_scan_words(scan, (struct mr_span){data->start, MR_MIN(data->end, module.end)},
                                visit, context);
    }
}

void mr_alloc_scan_data(struct mr_alloc_scan *scan, mr_alloc_word_visitor *visit, void *context)
{
    struct filter filter = {.visit = visit, .context = context};

    mr_alloc_scan_variables(scan, visit_held_pointer, &filter);
    visit_held_pointer(scan, &(struct mr_alloc_word){.address = UINT64_MAX}, &filter);
}

static bool keep_word(struct mr_alloc_scan *scan, const struct mr_alloc_word *word, void *kept)
{
    (void)scan;
    *(struct mr_alloc_word *)kept = *word;
    return true;
}

bool mr_alloc_first_word(struct mr_alloc_scan *scan, struct mr_span span,
                         struct mr_alloc_word *word)
{
    return mr_alloc_scan_words(scan, span, keep_word, word);
}

void mr_alloc_try_aligned(struct mr_alloc_scan *scan, uint64_t alignment,
                          uint64_t (*try_at)(struct mr_alloc_scan *, uint64_t, const void *),
                          const void *context)
{
    uint64_t at = 0;

    MR_FOR_EACH(mapping, scan->ctx->space) {
        if (mapping->rss + mapping->swap == 0 || !(mapping->flags & MR_MAP_WRITE) ||
            !mr_mapping_is_anonymous(mapping))
            continue;
        for (struct mr_span rest = mr_mapping_span(mapping), gap;
             mr_next_unclaimed(scan->ctx, &rest, &gap);) {
            at = MR_MAX(at, mr_round_up(gap.start, alignment));
            for (unsigned misses = 0; at < gap.end && misses < MISSES_MAX;) {
                const uint64_t size = try_at(scan, at, context);

                misses += size == 0;
                at += MR_MAX(alignment, mr_round_up(size, alignment));
            }
        }
    }
}

static bool join(struct mr_alloc_range *range, const struct mr_alloc_range *other)
{
    if (range->kind != other->kind || range->tid != other->tid ||
        other->span.start > range->span.end || other->span.end < range->span.start)
        return false;
    range->span.start = MR_MIN(range->span.start, other->span.start);
    range->span.end = MR_MAX(range->span.end, other->span.end);
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    const uint64_t a = ((const struct mr_alloc_range *)left)->span.start;
    const uint64_t b = ((const struct mr_alloc_range *)right)->span.start;

    return (a > b) - (a < b);
}

static void sort_and_join(struct mr_alloc_ranges *ranges)
{
    size_t kept = 0;

    if (ranges->count > 1)
        qsort(ranges->items, ranges->count, sizeof(*ranges->items), compare_ranges);
    MR_FOR_EACH(range, ranges) {
        if (kept == 0 || !join(&ranges->items[kept - 1], range))
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

bool mr_alloc_add_range(struct mr_alloc_scan *scan, struct mr_alloc_range range)
{
    struct mr_alloc_ranges *ranges = &scan->ranges;

    if (!mr_space_covers(scan->ctx->space, range.span, mr_mapping_is_anonymous))
        return false;
    if (ranges->count > 0 && join(&ranges->items[ranges->count - 1], &range))
        return true;
    /* musl has a range for every few pages, in no order, so joining them comes before growing. */
    if (ranges->count == ranges->capacity) {
        sort_and_join(ranges);
        if (!MR_RESERVE(ranges, 2 * ranges->count + 1))
            return false;
    }
    ranges->items[ranges->count++] = range;
    return true;
}

bool mr_alloc_add(struct mr_alloc_scan *scan, uint64_t address, uint64_t size,
                  const struct mr_claim_kind *kind)
{
    return mr_alloc_add_range(scan, (struct mr_alloc_range){{address, address + size}, kind, 0});
}

static int compare_tid(const void *tid, const void *thread)
{
    const pid_t a = *(const pid_t *)tid, b = ((const struct mr_task *)thread)->tid;

    return (a > b) - (a < b);
}

static const char *label_of(struct mr_classify_ctx *ctx, const struct mr_alloc_range *range)
{
    const struct mr_tasks *threads =
        range->tid != 0 ? ctx->target->threads(ctx->target->context) : NULL;
    const struct mr_task *thread = NULL;

    if (threads && threads->count > 0)
        thread = bsearch(&range->tid, threads->items, threads->count, sizeof(*thread), compare_tid);
    return thread ? mr_copy_label(ctx, thread->name) : range->kind->label;
}

void mr_alloc_claim(struct mr_classify_ctx *ctx, struct mr_alloc_ranges *ranges)
{
    sort_and_join(ranges);
    MR_FOR_EACH(range, ranges)
        mr_claim(ctx, range->span, range->kind->category, range->kind->evidence,
                 label_of(ctx, range));
    mr_resolve_claims(ctx);
}
