/*
 * Allocators other than glibc's, and the heaps of Go and .NET. Programs are stripped, and an
 * allocator may be linked into any module. So each is recognised by its anchor: a word in a
 * module's data that leads to structures which agree with each other. To add one, define a struct
 * mr_allocator, declare it here, and give it a row in allocators.c.
 */
#pragma once

#include "classify/target/read.h"

/* Memory that an allocator's structures name. Neighbours that point to one kind are joined. */
struct mr_alloc_range {
    struct mr_span span;
    const struct mr_claim_kind *kind;
    pid_t tid; /* if not 0, the thread whose name is a better label */
};

struct mr_alloc_ranges {
    struct mr_alloc_range *items;
    size_t count, capacity;
};

#define MR_ALLOC_PIECE_BYTES (4 * MR_KIB)

/* The pieces of the target that a search read last. Zero it to start. */
struct mr_alloc_cache {
    struct mr_alloc_piece {
        uint64_t start; /* of `bytes`; 0 if they are not valid */
        unsigned char bytes[MR_ALLOC_PIECE_BYTES];
    } pieces[8];
    size_t loads; /* each replaces the oldest piece */
};

/* One search for an allocator, or one walk of its structures. Its reads are limited. */
struct mr_alloc_scan {
    struct mr_classify_ctx *ctx;
    const struct mr_module *module; /* which holds the allocator's variables */
    struct mr_alloc_ranges ranges;  /* what a walk has found */
    struct mr_alloc_cache *cache;   /* for small reads; NULL outside a search */
    bool met_swap;                  /* something that was to be read is in swap */
};

/* A word of the target's memory. */
struct mr_alloc_word {
    uint64_t address, value;
    bool is_isolated; /* by mr_alloc_scan_data(): 32 KiB of zeros lie before or after it */
};

/* What recognition has found. It holds for as long as the module is loaded. */
struct mr_alloc_anchor {
    uint64_t address; /* of the variable or table where a walk starts */
    uint64_t detail;  /* for the allocator's own use: a secret, a size or an offset */
};

/* What an allocator's `measure` keeps between samples. */
struct mr_alloc_detail {
    struct mr_long_walk walk;
    uint64_t variable;            /* the address of one that it has found, or 0 */
    struct mr_alloc_ranges parts; /* of the walk's ranges, which get another category or label */
};

struct mr_allocator {
    const char *name;
    enum mr_runtime runtime; /* that it belongs to, if any */
    const char *library;     /* how the name of its shared object starts; NULL if it is no malloc */
    bool keeps_addresses;    /* it gives pages back, but never their addresses */

    /*
     * `word` points into anonymous memory. A program may have a million such words in an array, so
     * refuse them without a read of the place that each points to.
     */
    bool (*recognise)(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                      struct mr_alloc_anchor *anchor);

    /* Adds all its memory to the scan. Returns false if the anchor no longer leads anywhere. */
    bool (*walk)(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor);

    /* Reports its counters, in every sample. It may be NULL, and is not called for a malloc that
     * serves only one library. */
    void (*measure)(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                    struct mr_alloc_detail *detail);
};

extern const struct mr_allocator mr_dotnet_allocator;
extern const struct mr_allocator mr_go_allocator;
extern const struct mr_allocator mr_jemalloc_allocator;
extern const struct mr_allocator mr_mimalloc2_allocator;
extern const struct mr_allocator mr_mimalloc3_allocator;
extern const struct mr_allocator mr_musl_allocator;
extern const struct mr_allocator mr_pymalloc_allocator;
extern const struct mr_allocator mr_tcmalloc_allocator;

/* scan.c */

bool mr_alloc_read(struct mr_alloc_scan *scan, uint64_t address, void *bytes, size_t length);
uint64_t mr_alloc_read_word(struct mr_alloc_scan *scan, uint64_t address); /* 0 on a failure */

/* For small records that are read in the order of their addresses. Zero it to start. */
struct mr_alloc_window {
    uint64_t start; /* of `bytes`; 0 if they are not valid */
    unsigned char bytes[16 * MR_KIB];
};

/* As mr_alloc_read(), but one read of the target serves all records in the same window. */
bool mr_alloc_read_record(struct mr_alloc_scan *scan, struct mr_alloc_window *window,
                          uint64_t address, void *bytes, size_t length);

/* Returns true if all of this is private anonymous memory, whether accessible or not. */
bool mr_alloc_is_anonymous(const struct mr_alloc_scan *scan, uint64_t address, uint64_t size);

/* Returns true to stop the scan. */
typedef bool mr_alloc_word_visitor(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                                   void *context);

/* Visits the resident nonzero words of `span`, upwards. Returns true if the visitor stopped. */
bool mr_alloc_scan_words(struct mr_alloc_scan *scan, struct mr_span span,
                         mr_alloc_word_visitor *visit, void *context);

/* These visit the nonzero words of the module's data and bss, or only those that point into
 * anonymous memory. */
void mr_alloc_scan_variables(struct mr_alloc_scan *scan, mr_alloc_word_visitor *visit,
                             void *context);
void mr_alloc_scan_data(struct mr_alloc_scan *scan, mr_alloc_word_visitor *visit, void *context);

/* The first resident word of `span` that is not 0. Returns false if there is none. */
bool mr_alloc_first_word(struct mr_alloc_scan *scan, struct mr_span span,
                         struct mr_alloc_word *word);

/*
 * Calls `try_at` for the multiples of `alignment` in unclaimed anonymous memory. That returns the
 * size of what starts there, or 0.
 */
void mr_alloc_try_aligned(struct mr_alloc_scan *scan, uint64_t alignment,
                          uint64_t (*try_at)(struct mr_alloc_scan *, uint64_t, const void *),
                          const void *context);

/* These add a range, unless some of it is not anonymous memory. */
bool mr_alloc_add(struct mr_alloc_scan *scan, uint64_t address, uint64_t size,
                  const struct mr_claim_kind *kind);
bool mr_alloc_add_range(struct mr_alloc_scan *scan, struct mr_alloc_range range);

/* Sorts and joins the ranges, claims them, and resolves the claims. */
void mr_alloc_claim(struct mr_classify_ctx *ctx, struct mr_alloc_ranges *ranges);

/*
 * radix.c: the radix tree from page to descriptor that both jemalloc and tcmalloc keep. Its root is
 * in the bss, and the root and the leaves share 48 bits of address evenly. The first and the last
 * page of every run of pages have an entry, and those between may have none.
 */
struct mr_radix {
    unsigned page_shift;

    /* Reads the range of the descriptor that an entry points to. Returns false without one. */
    bool (*describe)(struct mr_alloc_scan *scan, const struct mr_radix *radix, uint64_t entry,
                     struct mr_span *span);
};

uint64_t mr_radix_root_bytes(const struct mr_radix *radix);
uint64_t mr_radix_leaf_bytes(const struct mr_radix *radix);

/* Returns true if `word` is in the root of such a tree. The anchor's address is then the root's. */
bool mr_radix_recognise(struct mr_alloc_scan *scan, const struct mr_radix *radix,
                        const struct mr_alloc_word *word, struct mr_alloc_anchor *anchor);

typedef void mr_radix_page_visitor(struct mr_alloc_scan *scan, uint64_t page, uint64_t entry,
                                   void *context);

/* Visits the pages of `span` that have an entry, upwards. */
void mr_radix_walk(struct mr_alloc_scan *scan, const struct mr_radix *radix, uint64_t root,
                   struct mr_span span, mr_radix_page_visitor *visit, void *context);
