/*
 * Leaked memory is the first to be swapped out, and reading it would bring it back. But a page in
 * swap has not changed since it was last read. So once a process uses swap, each census notes the
 * blocks of every page, and takes those of the pages in swap from the census before.
 */
#include "leaks/census.h"

/* Past this, a new kind has no type, and a size that is rounded to four bits. */
#define EXACT_KINDS_MAX 32768
#define ROUNDED_BITS 4
#define KINDS_MAX (EXACT_KINDS_MAX + 1024)

#define RECENT_KINDS 1024
#define TALLIES_MAX (8 << 20)

/* The blocks of one kind that start in one page. */
struct mr_page_tally {
    uint64_t address; /* of the first */
    uint32_t kind, blocks;
};

struct key {
    uint64_t size, type;
};

struct count {
    struct mr_census *census;
    struct mr_types *types;
    uint64_t page_size;
    bool keeps_tallies, failed;
    struct {
        struct key key;
        uint32_t kind;
    } recent[RECENT_KINDS];
};

void mr_census_free(struct mr_census *census)
{
    free(census->kinds.items);
    mr_index_free(&census->keys);
    free(census->tallies.items);
    free(census->last_tallies.items);
}

/* Returns the kind's number, or a negative errno. */
static int find_kind(struct mr_census *census, struct key key)
{
    const size_t known = census->keys.count;

    if (!MR_RESERVE(&census->kinds, known + 1))
        return -ENOMEM;

    int number = mr_index_add(&census->keys, &key, sizeof(key), EXACT_KINDS_MAX);

    if (number == -E2BIG) {
        const int dropped = 64 - __builtin_clzll(key.size) - ROUNDED_BITS;

        key = (struct key){key.size >> dropped << dropped, MR_TYPE_UNKNOWN};
        number = mr_index_add(&census->keys, &key, sizeof(key), KINDS_MAX);
    }
    if (census->keys.count > known)
        census->kinds.items[census->kinds.count++] =
            (struct mr_kind){.size = key.size, .type = (uint32_t)key.type};
    return number;
}

static void add_tally(struct count *count, struct mr_page_tally tally)
{
    struct mr_page_tallies *tallies = &count->census->tallies;
    const uint64_t page = tally.address / count->page_size;

    for (size_t i = tallies->count;
         i-- > 0 && tallies->items[i].address / count->page_size == page;) {
        if (tallies->items[i].kind == tally.kind) {
            tallies->items[i].blocks += tally.blocks;
            return;
        }
    }
    if (tallies->count < TALLIES_MAX)
        (void)MR_APPEND(tallies, tally);
}

static void count_block(void *context, const struct mr_block *block)
{
    struct count *count = context;
    struct mr_census *census = count->census;
    const struct key key = {block->size, mr_types_of_block(count->types, block)};
    __typeof__(*count->recent) *recent =
        &count->recent[(key.size / MR_GLIBC_ALIGNMENT + key.type * 97) % RECENT_KINDS];

    if (recent->key.size != key.size || recent->key.type != key.type) {
        const int number = find_kind(census, key);

        count->failed |= number < 0;
        if (number < 0)
            return;
        recent->key = key;
        recent->kind = (uint32_t)number;
    }

    struct mr_kind *kind = &census->kinds.items[recent->kind];

    kind->bytes[census->count] += block->size;
    if (census->keeps_contents)
        memcpy(kind->contents, block->head, sizeof(kind->contents));
    if (count->keeps_tallies)
        add_tally(count,
                  (struct mr_page_tally){block->address - MR_GLIBC_CHUNK_HEADER, recent->kind, 1});
}

static void count_from_last_census(void *context, struct mr_span span)
{
    struct count *count = context;
    struct mr_census *census = count->census;
    const struct mr_page_tallies *last = &census->last_tallies;

    census->swapped_bytes += mr_span_bytes(span);
    for (size_t i = MR_SEEK(tally, last, tally->address >= span.start);
         i < last->count && last->items[i].address < span.end; i++) {
        struct mr_kind *kind = &census->kinds.items[last->items[i].kind];

        kind->bytes[census->count] += last->items[i].blocks * kind->size;
        add_tally(count, last->items[i]);
    }
}

static int compare_tallies(const void *left, const void *right)
{
    const struct mr_page_tally *a = left, *b = right;

    return (a->address > b->address) - (a->address < b->address);
}

int mr_census_take(struct mr_census *census, struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                   struct mr_types *types)
{
    struct count count = {.census = census,
                          .types = types,
                          .page_size = ctx->space->page_size,
                          .keeps_tallies = census->tallies.count > 0};

    MR_FOR_EACH(mapping, ctx->space)
        count.keeps_tallies |= mapping->swap > 0;
    MR_SWAP_VALUES(census->tallies, census->last_tallies);
    MR_SORT(&census->last_tallies, compare_tallies);
    census->tallies.count = 0;
    census->swapped_bytes = 0;
    MR_FOR_EACH(kind, &census->kinds)
        kind->bytes[census->count] = 0;

    const int result = mr_glibc_each_block(
        ctx, glibc, &(struct mr_block_visitor){&count, count_block, count_from_last_census});

    return count.failed ? -ENOMEM : result;
}
