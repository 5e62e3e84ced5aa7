/*
 * How to write a classifier: one module, one const mr_classifier, one line in classify/table.c.
 *
 * A classifier sees the whole address space and says "these bytes are that category, on this
 * evidence". The first claim on a byte wins. The driver runs each pass over the table in order,
 * and settles the claims after every call. The target's memory is untrusted and moving: bound
 * every walk, and when one fails, claim nothing and warn.
 */
#pragma once

#include "classify/view.h"
#include "model/layout.h"

enum mr_pass {
    MR_PASS_TABLES,     /* what the user or a runtime states exactly */
    MR_PASS_STRUCTURES, /* checked headers, paths and kernel flags */
    MR_PASS_SEARCH,     /* weak signatures and followed pointers, in what is left */
    MR_PASS_SHAPE,      /* sizes and neighbours */
    MR_PASS_SUMS,       /* no claims: figures that rest on those of other classifiers */
    MR_PASS_OWNERS, /* after the last rules: unknown, on no evidence, with its owner as the label */
    MR_PASS_COUNT,
};

/* An executable or a shared object that the target has loaded. */
struct mr_module {
    const struct mr_mapping *first; /* its lowest mapping, which has the path */
    const char *name;               /* the base name */
    struct mr_span span;            /* with the bss, if `measured` */
    bool measured;                  /* its program headers could be read */
    uint64_t bias;                  /* added to the file's addresses */
};

struct mr_modules {
    struct mr_module *items;
    size_t count, capacity;
};

/* One address space under classification. */
struct mr_scene {
    const struct mr_space *space;
    const struct mr_view *view;       /* NULL for a saved smaps */
    const struct mr_modules *modules; /* by address */
    struct mr_layout *layout;         /* for the runtime, warnings and labels */
    bool readable;                    /* the target's memory may be read */
    bool thorough; /* a single look: search to the end, where a recording goes on next time */
    bool runtime_was_read; /* set by a walk of the runtime's tables: weaker sources keep out */
    const struct mr_javacore *javacore; /* or NULL */
    struct mr_scene_private *driver;
};

struct mr_classifier {
    const char *name;
    size_t state_size; /* zeroed at first, and kept for one process until it execs */
    void (*passes[MR_PASS_COUNT])(struct mr_scene *scene, void *state); /* any may be NULL */
    void (*free_state)(void *state); /* frees what the state points to; may be NULL */
};

/*
 * The span may cross mappings and holes, and its ends may lie inside a page. `label` must last as
 * long as the layout: a literal, a mapping's name, or a string in layout->labels. NULL is "".
 */
void mr_scene_claim(struct mr_scene *scene, struct mr_span span, enum mr_category category,
                    enum mr_evidence evidence, const char *label);

#define MR_CATEGORY_BIT(category) (1U << (category))

/*
 * Says that a runtime or allocator is present and that its layout was not recognised, which makes
 * `categories` (a set of MR_CATEGORY_BIT) null. Do not call it for a runtime that is only starting.
 * Claims for those categories are dropped, unless one of the user's rules claims the category: then
 * it is measured. The warning `code` says that they are not measured, and ends with the formatted
 * text, which gives the reason and what to try.
 */
void mr_scene_mark_unrecognised(struct mr_scene *scene, unsigned categories, const char *code,
                                const char *format, ...) MR_PRINTF(4, 5);

/* What to try, for such a text. */
#define MR_READ_IT_LIVE "Look at the live process, with permission to read its memory"
#define MR_NAME_IT_WITH_RULES "'snapshot --ranges' lists the mappings, and --rules can name them"

/* The categories of the settled claims, as a set of MR_CATEGORY_BIT. */
unsigned mr_scene_claimed_categories(const struct mr_scene *scene);

/*
 * Is enough anonymous memory unclaimed that a heap could be missing? That is 1 MiB, and a tenth of
 * what `categories` have. It is false for a runtime that is starting, or an unused allocator.
 */
bool mr_scene_has_unexplained_memory(const struct mr_scene *scene, unsigned categories);

/* Gives the claims so far precedence over later ones. Among unsettled ones the lower start wins. */
void mr_scene_settle(struct mr_scene *scene);

/* Finds the first stretch of `within` that no settled claim covers. */
bool mr_scene_next_gap(const struct mr_scene *scene, struct mr_span within, struct mr_span *gap);
bool mr_scene_is_unclaimed(const struct mr_scene *scene, uint64_t address);

/*
 * How many bytes of addresses one job may give to the view's `find_pages`, where `held` bytes are
 * resident or in swap. There is no limit unless the view reads holes.
 */
uint64_t mr_scene_walk_limit(const struct mr_scene *scene, uint64_t held);

/* Says that the limit has left some memory estimated or unknown. */
void mr_scene_warn_of_walk_limit(struct mr_scene *scene);

/* As the view's `read`, but a module's pages that are not resident come from its file. */
bool mr_scene_read(struct mr_scene *scene, uint64_t address, void *bytes, size_t length);
bool mr_scene_read_word(struct mr_scene *scene, uint64_t address, uint64_t *word);

/* False unless the string ends within `size` bytes. */
bool mr_scene_read_string(struct mr_scene *scene, uint64_t address, char *text, size_t size);

/* The first module whose base name starts with `prefix`, or NULL. */
const struct mr_module *mr_scene_find_module(const struct mr_scene *scene, const char *prefix);

struct mr_symbol {
    const char *name;
    uint64_t address, size; /* in the target; the address is 0 if there is no such symbol */
};

/*
 * Looks the names up in the module's file, local symbols too. If the file cannot be opened, it
 * warns and finds the exported ones in memory. Slow: keep the result in the state.
 */
int mr_scene_find_symbols(struct mr_scene *scene, const struct mr_module *module,
                          struct mr_symbol *symbols, size_t count);
