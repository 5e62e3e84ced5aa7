/*
 * The interface for classifiers. To add a runtime, write a folder that defines one struct
 * mr_classifier, declare that at the end of this file, and give it a row in classify.c.
 *
 * A classifier sees the whole address space and makes claims: "this range is that category, on this
 * evidence". The first claim on a byte wins. The driver runs each pass over all classifiers in
 * order, and resolves the claims after every call. The target's memory is untrusted and changes
 * while it is read (see target/read.h), so a classifier whose walk fails claims nothing and warns.
 */
#pragma once

#include "base/containers.h"
#include "base/units.h"
#include "classify/target/access.h"
#include "model/snapshot.h"

enum mr_pass {
    MR_PASS_TABLES,     /* ranges that a runtime's own tables give exactly */
    MR_PASS_STRUCTURES, /* validated headers, paths and kernel flags */
    MR_PASS_SEARCH,     /* weak signatures and followed pointers, in unclaimed memory */
    MR_PASS_SHAPE,      /* guesses from a mapping's size, flags and neighbours */
    MR_PASS_SUMMARY,    /* no claims: counters and warnings that depend on other classifiers */
    MR_PASS_OWNERS,     /* after the last rules: labels for memory that stays unknown */
    MR_PASS_COUNT,
};

struct mr_claim {
    struct mr_span span;
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label;
};

struct mr_claims {
    struct mr_claim *items;
    size_t count, capacity;
};

/* A claim without its range, for tables of the kinds of memory that a runtime has. */
struct mr_claim_kind {
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label;
};

/* An executable or a shared object that the target has loaded. */
struct mr_module {
    const struct mr_mapping *first; /* its lowest mapping, which has the path */
    const char *name;               /* the base name */
    struct mr_span span;            /* includes the bss if `has_headers` */
    bool has_headers;               /* its program headers could be read */
    uint64_t bias;                  /* the load bias, to be added to the file's addresses */
};

/* One address space, during one sample. */
struct mr_classify_ctx {
    const struct mr_space *space;
    const struct mr_target_access *target; /* NULL for a saved smaps */
    const struct mr_javacore *javacore;    /* or NULL */
    struct mr_layout *layout;              /* the result */
    struct {
        struct mr_module *items; /* by address, so the program comes first */
        size_t count, capacity;
    } modules;
    bool readable;                /* the target's memory may be read */
    bool thorough, exhaustive;    /* as in struct mr_classify_options */
    bool generations, for_census; /* likewise */
    uint64_t reads, read_limit;   /* see mr_limit_reads() */
    uint64_t paged_out_reads;     /* those of `reads` that failed as a page was not resident */
    bool is_reading_tables;       /* reads call mr_note_table_page(); until the pass returns */

    /* The rest is the driver's. */
    const struct mr_space *image_space; /* the real mappings if `space` is a view, or else NULL */
    struct mr_index table_pages;        /* their addresses; kept between samples */
    struct mr_claims resolved;          /* sorted and disjoint */
    struct mr_claims pending, merged;
    bool out_of_memory; /* so a claim or a warning is missing */
    struct {
        struct mr_unrecognised *items;
        size_t count, capacity;
    } unrecognised;
    struct {
        struct mr_module_file *items; /* kept between samples, so that a steady one opens no file */
        size_t count, capacity;
    } module_files;
    const struct mr_module *open_module; /* the last one whose file was needed in this sample */
    int open_fd;                         /* that file, or a negative errno */
};

struct mr_classifier {
    size_t state_size; /* the state starts zeroed, and lasts until the process calls exec */
    void (*passes[MR_PASS_COUNT])(struct mr_classify_ctx *ctx, void *state); /* any may be NULL */
    void (*free_state)(void *state); /* frees what the state points to; may be NULL */
};

/*
 * The span may cross mappings and holes, and its ends may lie inside a page. `label` must last as
 * long as the layout: a literal, a mapping's name, or a result of mr_copy_label(). NULL means "".
 */
void mr_claim(struct mr_classify_ctx *ctx, struct mr_span span, enum mr_category category,
              enum mr_evidence evidence, const char *label);
const char *mr_copy_label(struct mr_classify_ctx *ctx, const char *text); /* NULL without memory */

/*
 * Gives the claims so far precedence over later ones. Where pending claims overlap, the one that
 * starts lower wins, and then the shorter.
 */
void mr_resolve_claims(struct mr_classify_ctx *ctx);

/*
 * A classifier keeps the ranges that a walk found in a list of its own, and claims them again in
 * samples that skip the walk. mr_claims_add() is false, and adds nothing, if an end of the range is
 * not mapped or memory is out. mr_claim_all() also resolves.
 */
bool mr_claims_add(struct mr_claims *list, const struct mr_space *space, struct mr_claim claim);
void mr_claim_all(struct mr_classify_ctx *ctx, const struct mr_claims *list);
void mr_claims_swap(struct mr_claims *a, struct mr_claims *b);

/* Finds the first range in `*rest` that no resolved claim covers, and moves `*rest` past it. */
bool mr_next_unclaimed(const struct mr_classify_ctx *ctx, struct mr_span *rest,
                       struct mr_span *gap);
uint64_t mr_unclaimed_bytes(const struct mr_classify_ctx *ctx, struct mr_span span);
bool mr_is_unclaimed(const struct mr_classify_ctx *ctx, uint64_t address);

/* Sets of categories are made of these bits. */
#define MR_CATEGORY_BIT(category) (1U << (category))
#define MR_MALLOC_CATEGORIES (MR_CATEGORY_BIT(MR_MALLOC_ARENAS) | MR_CATEGORY_BIT(MR_MALLOC_LARGE))

/* Returns those of `categories` that no resolved claim has. */
unsigned mr_missing_categories(const struct mr_classify_ctx *ctx, unsigned categories);

/*
 * Returns true if so much anonymous memory is unclaimed that a heap could be hiding in it: 1 MiB,
 * and a tenth of what `categories` have. A runtime that is starting or an unused allocator has
 * less.
 */
bool mr_has_unexplained_memory(const struct mr_classify_ctx *ctx, unsigned categories);

/*
 * Reports that a runtime or allocator is present and that its layout was not recognised. Its
 * `categories` become null and lose their claims, except for one that a user's rule claims. The
 * warning `code` says so, and ends with the formatted text, which gives the cause and the remedy.
 * Do not call this for a runtime that is only starting.
 */
void mr_mark_unrecognised(struct mr_classify_ctx *ctx, unsigned categories, const char *code,
                          const char *format, ...) MR_PRINTF(4, 5);

/* The usual remedies. */
#define MR_READ_IT_LIVE "Look at the live process, with permission to read its memory"
#define MR_NAME_IT_WITH_RULES "'snapshot --ranges' lists the mappings, and --rules can name them"

void mr_classify_warn(struct mr_classify_ctx *ctx, const char *code, const char *format, ...)
    MR_PRINTF(3, 4);

/* Names the process after `runtime`, unless it has one that outranks it. */
static inline void mr_report_runtime(struct mr_classify_ctx *ctx, enum mr_runtime runtime)
{
    ctx->layout->runtime = MR_MAX(ctx->layout->runtime, runtime);
}

/* Reports one of the runtime's own counters, which explains `category`. */
void mr_report_counter(struct mr_classify_ctx *ctx, const char *name, enum mr_category category,
                       uint64_t bytes);

/* Does nothing without ctx->generations. Only what ends up as MR_HEAP counts, and young wins. */
void mr_report_generation(struct mr_classify_ctx *ctx, struct mr_span span,
                          enum mr_generation generation);

/* Adds the page at `address` to the layout's `vm_tables`, in this sample and all later ones. */
void mr_note_table_page(struct mr_classify_ctx *ctx, uint64_t address);

/* The steps of one classification, in order. Only the driver, classify.c, calls them. */

struct mr_rules;

/* Replaces ctx->modules. 0 or -ENOMEM. */
int mr_find_modules(struct mr_classify_ctx *ctx);

/* Applies the rules whose `only_unknown` is as given. `rules` may be NULL. */
void mr_apply_rules(struct mr_classify_ctx *ctx, const struct mr_rules *rules, bool only_unknown);

/* Carries out the calls of mr_mark_unrecognised(), after the last claim for a category. */
void mr_apply_unrecognised(struct mr_classify_ctx *ctx);

/* Closes the file that reads of a module have left open, so that none is held between samples. */
void mr_close_module(struct mr_classify_ctx *ctx);

/* Fills the layout's ranges and sums, which must be empty. Returns 0 or -ENOMEM. */
int mr_count_usage(struct mr_classify_ctx *ctx, bool join_heap);

/* Makes the generations and `vm_tables` what struct mr_layout promises. Returns 0 or -ENOMEM. */
int mr_finish_generations(struct mr_classify_ctx *ctx);

extern const struct mr_classifier mr_allocators_classifier;
extern const struct mr_classifier mr_anon_names_classifier;
extern const struct mr_classifier mr_dotnet_classifier;
extern const struct mr_classifier mr_files_classifier;
extern const struct mr_classifier mr_glibc_classifier;
extern const struct mr_classifier mr_hotspot_classifier;
extern const struct mr_classifier mr_openj9_classifier;
extern const struct mr_classifier mr_ruby_classifier;
extern const struct mr_classifier mr_stacks_classifier;
extern const struct mr_classifier mr_tracker_classifier;
extern const struct mr_classifier mr_unread_heaps_classifier;
extern const struct mr_classifier mr_v8_classifier;
