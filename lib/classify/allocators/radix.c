/* The two-level radix tree of jemalloc and tcmalloc. */
#include "classify/allocators/allocators.h"

#define ADDRESS_BITS 48
#define ENTRY sizeof(uint64_t)

static uint64_t leaf_pages(const struct mr_radix *radix)
{
    return UINT64_C(1) << ((ADDRESS_BITS - radix->page_shift + 1) / 2);
}

uint64_t mr_radix_leaf_bytes(const struct mr_radix *radix)
{
    return leaf_pages(radix) * ENTRY;
}

uint64_t mr_radix_root_bytes(const struct mr_radix *radix)
{
    return ENTRY << ((ADDRESS_BITS - radix->page_shift) / 2);
}

static bool leads_back(struct mr_alloc_scan *scan, const struct mr_radix *radix, uint64_t root,
                       uint64_t page, struct mr_span span)
{
    const uint64_t leaf = mr_alloc_read_word(scan, root + page / leaf_pages(radix) * ENTRY);
    struct mr_span found;

    return leaf != 0 &&
           radix->describe(scan, radix,
                           mr_alloc_read_word(scan, leaf + page % leaf_pages(radix) * ENTRY),
                           &found) &&
           found.start == span.start && found.end == span.end;
}

bool mr_radix_recognise(struct mr_alloc_scan *scan, const struct mr_radix *radix,
                        const struct mr_alloc_word *word, struct mr_alloc_anchor *anchor)
{
    const struct mr_span module = scan->module->span;
    const uint64_t pages = leaf_pages(radix);
    struct mr_alloc_word entry;
    struct mr_span span;

    /* The root has an entry for each GiB or more of addresses, so nearly all of it is zeros. */
    if (!word->is_isolated || module.end - module.start < mr_radix_root_bytes(radix) ||
        !mr_alloc_is_anonymous(scan, word->value, pages * ENTRY) ||
        !mr_alloc_first_word(scan, (struct mr_span){word->value, word->value + pages * ENTRY},
                             &entry) ||
        !radix->describe(scan, radix, entry.value, &span) ||
        !mr_alloc_is_anonymous(scan, span.start, span.end - span.start))
        return false;

    /* The descriptor says which leaf this is, and so where the root starts. */
    const uint64_t first = span.start >> radix->page_shift;
    const uint64_t last = (span.end - 1) >> radix->page_shift;
    const uint64_t page = first % pages == (entry.address - word->value) / ENTRY ? first : last;
    const uint64_t root = word->address - page / pages * ENTRY;

    anchor->address = root;
    return root >= module.start && root <= module.end - mr_radix_root_bytes(radix) &&
           leads_back(scan, radix, root, first, span) && leads_back(scan, radix, root, last, span);
}

struct walk {
    const struct mr_radix *radix;
    uint64_t root, first, end; /* `first` and `end` are page numbers */
    mr_radix_page_visitor *visit;
    void *context;
    uint64_t leaf, leaf_page; /* the current leaf, and the number of its first page */
};

static bool visit_entry(struct mr_alloc_scan *scan, const struct mr_alloc_word *word, void *context)
{
    const struct walk *walk = context;
    const uint64_t page = walk->leaf_page + (word->address - walk->leaf) / ENTRY;

    walk->visit(scan, page << walk->radix->page_shift, word->value, walk->context);
    return false;
}

static bool visit_leaf(struct mr_alloc_scan *scan, const struct mr_alloc_word *word, void *context)
{
    struct walk *walk = context;
    const uint64_t pages = leaf_pages(walk->radix);

    walk->leaf = word->value;
    walk->leaf_page = (word->address - walk->root) / ENTRY * pages;

    const uint64_t from = MR_MAX(walk->first, walk->leaf_page) - walk->leaf_page;
    const uint64_t to = MR_MIN(walk->end - walk->leaf_page, pages);
    if (walk->leaf % ENTRY == 0 && mr_alloc_is_anonymous(scan, walk->leaf, pages * ENTRY))
        mr_alloc_scan_words(scan,
                            (struct mr_span){walk->leaf + from * ENTRY, walk->leaf + to * ENTRY},
                            visit_entry, walk);
    return false;
}

void mr_radix_walk(struct mr_alloc_scan *scan, const struct mr_radix *radix, uint64_t root,
                   struct mr_span span, mr_radix_page_visitor *visit, void *context)
{
    const uint64_t pages = leaf_pages(radix);
    struct walk walk = {
        .radix = radix,
        .root = root,
        .first = span.start >> radix->page_shift,
        .end = MR_MIN(span.end, UINT64_C(1) << ADDRESS_BITS) >> radix->page_shift,
        .visit = visit,
        .context = context,
    };
    const struct mr_span entries = {root + walk.first / pages * ENTRY,
                                    root + (walk.end + pages - 1) / pages * ENTRY};

    mr_alloc_scan_words(scan, entries, visit_leaf, &walk);
}
