/*
 * What the VM has allocated through its port library. It counts the bytes in a tree of
 * OMRMemCategory, which a javacore prints as NATIVEMEMINFO. It also puts a J9MemTag before each
 * block, which names the call site.
 */
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "classify/openj9/openj9.h"

/* A code is an index into the language's set of categories, or with this bit into OMR's. */
#define OMR_CODE UINT32_C(0x80000000)
#define ROOT_CODE 0       /* "JRE" */
#define CATEGORIES_MAX 96 /* 0.59 has about 40 */
#define CHILDREN_MAX 32
#define CATEGORY_NAME_BYTES 64

#define LIVE_TAG UINT32_C(0xb1234567) /* freeing the block overwrites it */
#define WINDOW_BYTES (64 * 1024)
#define SITE_SLOTS 8192 /* the VM has about 2,000 sites */
#define SITE_NAME_BYTES 200

struct mr_j9_category {
    uint64_t address;
    const struct known_category *known; /* or NULL */
    int parent;                         /* an earlier index, or -1 */
    enum mr_category explains;
    bool has_children, was_used;
    char name[MR_COUNTER_NAME_BYTES];
};

/* Any other category explains what its parent does. A javacore prints only the name. */
static const struct known_category {
    uint32_t code;
    const char *name;
    enum mr_category explains;
    bool is_mapped; /* and so does not come from malloc */
} known_categories[] = {
    {0x02, "Classes", MR_CLASS_SEGMENTS, false},
    {0x03, "Shared Class Cache", MR_SHARED_CLASSES, true},
    {OMR_CODE | 0x03, "Memory Manager (GC)", MR_GC_DATA, false},
    {OMR_CODE | 0x04, "Threads", MR_THREAD_STACKS, false},
    {OMR_CODE | 0x06, "Native Stack", MR_THREAD_STACKS, true},
    {OMR_CODE | 0x09, "Unused <32bit allocation regions", MR_RUNTIME_OTHER, false},
    {OMR_CODE | 0x0a, "Java Heap", MR_HEAP, true},
    {OMR_CODE | 0x0b, "JIT", MR_JIT_DATA, false},
    {OMR_CODE | 0x0c, "JIT Code Cache", MR_CODE_CACHE, true},
    {OMR_CODE | 0x11, "Classes", MR_CLASS_SEGMENTS, false}, /* these two moved to OMR after 0.59 */
    {OMR_CODE | 0x12, "Shared Class Cache", MR_SHARED_CLASSES, true},
    {OMR_CODE | 0x13, "Java Heap Sparse", MR_HEAP, true}, /* since 0.60: balanced's large arrays */
};

enum mr_category mr_j9_category_explains(const char *name)
{
    for (size_t i = 0; i < MR_COUNT_OF(known_categories); i++) {
        if (strcasecmp(name, known_categories[i].name) == 0)
            return known_categories[i].explains;
    }
    return MR_UNKNOWN;
}

/* A name that is too long is cut where any counter's name would be. */
bool mr_j9_name_counter(char counter[MR_COUNTER_NAME_BYTES], const char *parent, char *name)
{
    /* In a counter's name a dot separates the levels, and one category is "sun.misc.Unsafe". */
    for (char *dot = name; (dot = strchr(dot, '.'));)
        *dot = '_';
    return snprintf(counter, MR_COUNTER_NAME_BYTES, "%s.%s", parent, name) >= 0;
}

bool mr_j9_counts_buffers(const char *counter)
{
    return mr_text_ends_with(counter, ".Direct Byte Buffers");
}

/* Returns the address of the OMRMemCategory with that code; 0 if the VM has none. */
static uint64_t find_category(struct mr_vm_reader *reader, uint64_t control, uint32_t code)
{
    const size_t field =
        code & OMR_CODE ? MR_J9_CONTROL_OMR_CATEGORIES : MR_J9_CONTROL_LANGUAGE_CATEGORIES;
    const uint64_t set = mr_vm_address(reader, control, field);
    const uint32_t index = code & ~OMR_CODE;

    if (index >= (uint32_t)mr_vm_int(reader, set, MR_J9_SET_COUNT))
        return 0;
    return mr_vm_word_at(reader, mr_vm_word(reader, set, MR_J9_SET_ITEMS) + index * sizeof(set));
}

static void add_category(struct mr_vm_reader *reader, struct mr_j9 *j9, uint64_t control,
                         uint32_t code, int parent)
{
    struct mr_j9_category added = {.address = find_category(reader, control, code),
                                   .parent = parent,
                                   .explains = MR_MALLOC_ARENAS,
                                   .name = "openj9"};
    char name[CATEGORY_NAME_BYTES];

    MR_FOR_EACH(category, &j9->categories) {
        if (category->address == added.address)
            return;
    }
    if (added.address == 0 || j9->categories.count == CATEGORIES_MAX)
        return;
    const uint64_t name_address = mr_vm_word(reader, added.address, MR_J9_CATEGORY_NAME);
    if (!mr_read_string(reader->ctx, name_address, name, sizeof(name)) ||
        !MR_RESERVE(&j9->categories, j9->categories.count + 1)) {
        reader->failed = true;
        return;
    }

    for (size_t i = 0; i < MR_COUNT_OF(known_categories); i++) {
        if (known_categories[i].code == code)
            added.known = &known_categories[i];
    }
    if (parent >= 0) {
        struct mr_j9_category *above = &j9->categories.items[parent];

        reader->failed |= !mr_j9_name_counter(added.name, above->name, name);
        added.explains = added.known ? added.known->explains : above->explains;
        above->has_children = true;
    }
    j9->categories.items[j9->categories.count++] = added;
}

/* This goes breadth first, with the array as the queue. The tree never changes once it exists. */
static void load_categories(struct mr_vm_reader reader, struct mr_j9 *j9)
{
    const uint64_t control =
        mr_vm_address(&reader, mr_j9_port_globals(&reader, j9->vm), MR_J9_GLOBALS_CONTROL);

    add_category(&reader, j9, control, ROOT_CODE, -1);
    for (size_t i = 0; i < j9->categories.count && !reader.failed; i++) {
        const uint64_t address = j9->categories.items[i].address;
        const uint32_t children = (uint32_t)mr_vm_int(&reader, address, MR_J9_CATEGORY_CHILD_COUNT);
        const size_t count = MR_MIN(children, CHILDREN_MAX);
        uint32_t codes[CHILDREN_MAX];

        if (count > 0)
            mr_vm_bytes_at(&reader, mr_vm_word(&reader, address, MR_J9_CATEGORY_CHILDREN), codes,
                           count * sizeof(*codes));
        for (size_t child = 0; child < count; child++)
            add_category(&reader, j9, control, codes[child], (int)i);
    }
    if (reader.failed)
        j9->categories.count = 0;
}

void mr_j9_report_categories(struct mr_classify_ctx *ctx, struct mr_j9 *j9)
{
    const struct mr_vm_reader reader = {.ctx = ctx, .fields = j9->fields};
    uint64_t own[CATEGORIES_MAX], total[CATEGORIES_MAX] = {0};
    bool has_known_below[CATEGORIES_MAX] = {0};

    if (j9->categories.count == 0)
        load_categories(reader, j9);
    j9->allocated_bytes = j9->categories.count > 0 ? 0 : MR_ABSENT;
    for (size_t i = j9->categories.count; i-- > 0;) {
        const struct mr_j9_category *category = &j9->categories.items[i];
        struct mr_vm_reader copy = reader;

        own[i] = mr_vm_word(&copy, category->address, MR_J9_CATEGORY_BYTES);
        own[i] = copy.failed ? MR_ABSENT : own[i];
        total[i] = mr_bytes_add(total[i], own[i]);
        if (category->parent >= 0) {
            total[category->parent] = mr_bytes_add(total[category->parent], total[i]);
            has_known_below[category->parent] |= category->known || has_known_below[i];
        }
        if (!category->known || !category->known->is_mapped)
            j9->allocated_bytes = mr_bytes_add(j9->allocated_bytes, own[i]);
    }

    for (size_t i = 0; i < j9->categories.count; i++) {
        struct mr_j9_category *category = &j9->categories.items[i];
        char other[sizeof(category->name) + sizeof(".other")];

        category->was_used |= total[i] != 0;
        if (!category->was_used)
            continue;

        /* A sum over several kinds of memory, such as "VM", says nothing about malloc. */
        const bool is_mixed = category->explains == MR_MALLOC_ARENAS && has_known_below[i];
        mr_report_counter(ctx, category->parent < 0 ? MR_J9_TOTAL_COUNTER : category->name,
                          is_mixed ? MR_RUNTIME_OTHER : category->explains, total[i]);
        if (mr_j9_counts_buffers(category->name))
            mr_report_counter(ctx, MR_BUFFERS_COUNTER, MR_MALLOC_ARENAS, total[i]);
        snprintf(other, sizeof(other), "%s.other", category->name);
        if (category->has_children && own[i] != 0)
            mr_report_counter(ctx, other, category->explains, own[i]);
    }
}

struct site {
    uint64_t name; /* its address; 0 in a free slot */
    uint64_t bytes, blocks;
};

struct tag_scan {
    struct mr_vm_reader reader;
    size_t tag_bytes;
    size_t site_count;
    struct site sites[SITE_SLOTS]; /* a hash table, by name */
    unsigned char window[WINDOW_BYTES];
};

/* A tag's words and both halves of its address XOR to zero, so a copy elsewhere does not pass. */
static bool has_valid_checksum(const struct mr_vm_object *tag, uint64_t address)
{
    uint32_t sum = (uint32_t)address ^ (uint32_t)(address >> 32), word;

    for (size_t at = 0; at + sizeof(word) <= tag->length; at += sizeof(word)) {
        memcpy(&word, tag->bytes + at, sizeof(word));
        sum ^= word;
    }
    return sum == 0;
}

static void count_block(struct tag_scan *scan, const unsigned char *bytes, uint64_t address)
{
    struct mr_vm_object tag = {.length = scan->tag_bytes};

    memcpy(tag.bytes, bytes, tag.length);
    if (!has_valid_checksum(&tag, address))
        return;

    const uint64_t name = mr_vm_object_field(&scan->reader, &tag, 0, MR_J9_TAG_SITE, 8);
    const uint64_t size = mr_vm_object_field(&scan->reader, &tag, 0, MR_J9_TAG_BYTES, 8);
    size_t slot = (name * UINT64_C(0x9e3779b97f4a7c15) >> 32) % SITE_SLOTS;

    if (name == 0 || !mr_space_find(scan->reader.ctx->space, address + size) || size > INT64_MAX)
        return;
    while (scan->sites[slot].name != 0 && scan->sites[slot].name != name)
        slot = (slot + 1) % SITE_SLOTS;
    if (scan->sites[slot].name == 0 && ++scan->site_count > SITE_SLOTS / 2)
        return;
    scan->sites[slot] =
        (struct site){name, scan->sites[slot].bytes + size, scan->sites[slot].blocks + 1};
}

/* Windows overlap, so that each tag is whole in exactly one. */
static void scan_run(struct tag_scan *scan, struct mr_span run)
{
    for (uint64_t at = run.start; at + scan->tag_bytes <= run.end;
         at += WINDOW_BYTES - scan->tag_bytes + sizeof(uint64_t)) {
        const size_t length = (size_t)MR_MIN(WINDOW_BYTES, run.end - at);

        if (!mr_read_bytes(scan->reader.ctx, at, scan->window, length))
            continue;
        for (size_t i = 0; i + scan->tag_bytes <= length; i += sizeof(uint64_t)) {
            uint32_t eyecatcher;

            memcpy(&eyecatcher, scan->window + i, sizeof(eyecatcher));
            if (eyecatcher == LIVE_TAG)
                count_block(scan, scan->window + i, at + i);
        }
    }
}

static void scan_mapping(struct tag_scan *scan, const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    const struct mr_classify_ctx *ctx = scan->reader.ctx;

    for (struct mr_span rest = mr_mapping_span(mapping), gap;
         mr_next_unclaimed(ctx, &rest, &gap);) {
        const struct mr_span pages = mr_span_round_in(gap, ctx->space->page_size);

        if (pages.start >= pages.end || !mr_find_pages(ctx, pages, MR_PAGES_RESIDENT, &runs))
            continue;
        MR_FOR_EACH(run, &runs)
            scan_run(scan, *run);
    }
}

static int larger_first(const void *a, const void *b)
{
    const struct site *left = a, *right = b;

    return (left->bytes < right->bytes) - (left->bytes > right->bytes);
}

void mr_j9_find_sites(struct mr_classify_ctx *ctx, const struct mr_j9 *j9)
{
    struct mr_vm_reader reader = {.ctx = ctx, .fields = j9->fields};
    const uint64_t tag_bytes = mr_vm_address(&reader, 0, MR_J9_SIZE_OF_TAG);
    struct mr_layout *layout = ctx->layout;

    if (tag_bytes == 0 || tag_bytes % sizeof(uint64_t) != 0 || tag_bytes > MR_VM_OBJECT_BYTES)
        return;
    MR_CLEANUP(mr_freep) struct tag_scan *scan = calloc(1, sizeof(*scan));
    if (!scan)
        return;
    scan->reader = reader;
    scan->tag_bytes = (size_t)tag_bytes;
    MR_FOR_EACH(mapping, ctx->space) {
        if (mr_mapping_is_anonymous(mapping) && (mapping->flags & MR_MAP_WRITE) && mapping->rss > 0)
            scan_mapping(scan, mapping);
    }

    qsort(scan->sites, SITE_SLOTS, sizeof(*scan->sites), larger_first);
    for (const struct site *site = scan->sites;
         site->bytes > 0 && layout->site_count < MR_SITES_MAX; site++) {
        char name[SITE_NAME_BYTES];

        /* Most names are "FILE:LINE", with the folders of the machine that built the VM. */
        const char *label = mr_read_string(ctx, site->name, name, sizeof(name))
                                ? mr_copy_label(ctx, mr_text_base_name(name))
                                : NULL;

        layout->sites[layout->site_count++] =
            (struct mr_site){label ?: "?", site->bytes, site->blocks};
    }
}
