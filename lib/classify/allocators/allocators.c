/* Finds the allocators of a process, and keeps what their walks gave until its mappings change. */
#include "classify/allocators/allocators.h"

#include "base/text.h"

static const struct mr_allocator *const allocators[] = {
    &mr_jemalloc_allocator, &mr_tcmalloc_allocator,  &mr_mimalloc2_allocator, &mr_musl_allocator,
    &mr_pymalloc_allocator, &mr_mimalloc3_allocator, &mr_go_allocator,        &mr_dotnet_allocator,
};

/*
 * The anchors of the rows from this one on point to the start of memory that the allocator has
 * mapped for itself. Only a read tells one from a pointer to a block that starts a page. So such
 * pointers are tried last, when those into the memory of the other allocators can be left out.
 */
#define FIRST_DEFERRED 5
#define DEFERRED_WORDS_MAX 65536 /* further ones are tried at once */

#define INSTANCES_MAX 8

#define SEARCH_READS_MAX 32768 /* in one module */
#define WALK_READS_MAX 524288  /* enough for some 300 GiB of musl's groups */

/* These count samples. A program that is starting has no allocator yet, so searches back off. */
#define SEARCH_PERIOD_MAX 256
#define WALK_PERIOD 32 /* one mapping may take another's place unseen */
#define SAMPLES_BEFORE_WARNING 16

/* One allocator in one module. */
struct instance {
    const struct mr_allocator *allocator;
    struct mr_alloc_anchor anchor;
    uint64_t module_start;
    struct mr_alloc_ranges ranges;
    struct mr_alloc_detail detail;
};

struct state {
    struct instance instances[INSTANCES_MAX];
    size_t count;
    uint64_t samples, next_search, search_period;
    uint64_t searched_rss;                       /* anonymous, at the last search */
    size_t modules;                              /* how many there were at the last search */
    uint64_t fingerprint;                        /* of the mappings */
    bool mappings_changed, changed_since_search; /* the fingerprint has changed */
    bool has_read_symbols, program_has_jemalloc;
    const char *unread_malloc; /* loaded, and its structures were not found in this sample */
};

static bool is_known(const struct state *state, const struct mr_allocator *allocator,
                     const struct mr_module *module)
{
    for (size_t i = 0; i < state->count; i++) {
        if (state->instances[i].allocator == allocator &&
            state->instances[i].module_start == module->span.start)
            return true;
    }
    return false;
}

static uint64_t anonymous_rss(const struct mr_space *space)
{
    uint64_t rss = 0;

    MR_FOR_EACH(mapping, space)
        rss += mr_mapping_is_anonymous(mapping) ? mapping->rss : 0;
    return rss;
}

static const struct mr_module *module_of(const struct mr_classify_ctx *ctx,
                                         const struct instance *instance)
{
    MR_FOR_EACH(module, &ctx->modules) {
        if (module->span.start == instance->module_start)
            return module;
    }
    return NULL;
}

/* Returns false if the allocator is no longer where it was. */
static bool walk(struct mr_classify_ctx *ctx, const struct state *state, struct instance *instance)
{
    const struct mr_allocator *allocator = instance->allocator;
    struct mr_alloc_scan scan = {.ctx = ctx, .module = module_of(ctx, instance)};

    mr_limit_reads(ctx, WALK_READS_MAX);
    const bool found = scan.module && (allocator->walk(&scan, &instance->anchor) || scan.met_swap);

    /* What the tables said before they went to swap is still true, unless addresses were reused. */
    if (scan.met_swap && (allocator->keeps_addresses || !state->mappings_changed)) {
        MR_FOR_EACH(range, &instance->ranges)
            mr_alloc_add_range(&scan, *range);
    }
    free(instance->ranges.items);
    instance->ranges = scan.ranges;
    if (scan.met_swap || !mr_may_read(ctx))
        mr_classify_warn(ctx, "allocator_incomplete",
                         "some of the tables of %s %s, so some of its memory may show as unknown",
                         allocator->name,
                         scan.met_swap ? "are in swap, from where they are not read back"
                                       : "are too large to be read");
    return found;
}

static uint64_t fingerprint_of(const struct mr_space *space)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = 0;

    MR_FOR_EACH(mapping, space)
        hash = ((hash * odd + mapping->start) * odd + mapping->end) * odd +
               (mapping->rss + mapping->swap > 0);
    return hash;
}

/* musl's library may have the name libc.so. */
static bool is_in_program(const struct mr_classify_ctx *ctx, const struct mr_module *module)
{
    return module == ctx->modules.items || strcmp(module->name, "libc.so") == 0;
}

static void measure(struct mr_classify_ctx *ctx, struct instance *instance)
{
    const struct mr_allocator *allocator = instance->allocator;
    struct mr_alloc_scan scan = {.ctx = ctx, .module = module_of(ctx, instance)};

    if (!allocator->measure || !scan.module ||
        (allocator->library && !is_in_program(ctx, scan.module) &&
         !mr_text_starts_with(scan.module->name, allocator->library)))
        return;
    mr_limit_reads(ctx, WALK_READS_MAX);
    allocator->measure(&scan, &instance->anchor, &instance->detail);
    free(scan.ranges.items);
    mr_alloc_claim(ctx, &instance->detail.parts);
}

static void free_instance(struct instance *instance)
{
    free(instance->ranges.items);
    free(instance->detail.parts.items);
}

/* Claims the instances from `first` on. Returns false if one had to be dropped. */
static bool claim_instances(struct mr_classify_ctx *ctx, struct state *state, size_t first,
                            bool needs_walk)
{
    size_t kept = first;

    for (size_t i = first; i < state->count; i++) {
        struct instance *instance = &state->instances[i];

        if (needs_walk && !walk(ctx, state, instance)) {
            free_instance(instance);
            continue;
        }
        mr_report_runtime(ctx, instance->allocator->runtime);
        measure(ctx, instance);
        mr_alloc_claim(ctx, &instance->ranges);
        state->instances[kept++] = *instance;
    }
    const bool all_kept = kept == state->count;
    state->count = kept;
    return all_kept;
}

struct search {
    struct state *state;
    struct mr_alloc_cache cache;
    struct {
        struct deferred_word {
            const struct mr_module *module;
            uint64_t address, value;
        } * items;
        size_t count, capacity;
    } deferred;
};

static void try_allocator(struct mr_alloc_scan *scan, struct state *state,
                          const struct mr_allocator *allocator, const struct mr_alloc_word *word)
{
    struct mr_alloc_anchor anchor = {0};

    if (state->count < INSTANCES_MAX && !is_known(state, allocator, scan->module) &&
        allocator->recognise(scan, word, &anchor))
        state->instances[state->count++] = (struct instance){
            allocator, anchor, scan->module->span.start, .detail.walk.grows_with_rss = true};
}

static bool try_word(struct mr_alloc_scan *scan, const struct mr_alloc_word *word, void *context)
{
    struct search *search = context;
    size_t rows = FIRST_DEFERRED;

    if ((word->value & (scan->ctx->space->page_size - 1)) == 0) {
        struct deferred_word *deferred =
            search->deferred.count < DEFERRED_WORDS_MAX ? MR_PUSH(&search->deferred) : NULL;

        if (deferred)
            *deferred = (struct deferred_word){scan->module, word->address, word->value};
        else
            rows = MR_COUNT_OF(allocators);
    }
    for (size_t i = 0; i < rows; i++)
        try_allocator(scan, search->state, allocators[i], word);
    return false;
}

static int compare_with_range(const void *address, const void *range)
{
    const uint64_t at = *(const uint64_t *)address;
    const struct mr_span span = ((const struct mr_alloc_range *)range)->span;

    return (at >= span.end) - (at < span.start);
}

/* Returns true for the break, and for the memory of the first `count` instances. */
static bool is_taken(const struct mr_classify_ctx *ctx, const struct state *state, size_t count,
                     uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(ctx->space, address);

    for (size_t i = 0; i < count; i++) {
        const struct mr_alloc_ranges *ranges = &state->instances[i].ranges;

        if (ranges->count > 0 && bsearch(&address, ranges->items, ranges->count,
                                         sizeof(*ranges->items), compare_with_range))
            return true;
    }
    return mapping && mr_mapping_is_brk(mapping);
}

static void try_deferred(struct mr_classify_ctx *ctx, struct search *search,
                         const struct mr_allocator *allocator)
{
    struct mr_alloc_scan scan = {.ctx = ctx, .cache = &search->cache};
    struct state *state = search->state;
    const size_t known = state->count;

    MR_FOR_EACH(word, &search->deferred) {
        if (word->module != scan.module)
            mr_limit_reads(ctx, SEARCH_READS_MAX);
        scan.module = word->module;
        if (!is_taken(ctx, state, known, word->value))
            try_allocator(&scan, state, allocator,
                          &(struct mr_alloc_word){.address = word->address, .value = word->value});
    }
    claim_instances(ctx, state, known, true);
}

/* Finds the allocators that are not known yet, and claims their memory. */
static void search_modules(struct mr_classify_ctx *ctx, struct state *state)
{
    struct search search = {.state = state};
    const size_t known = state->count;

    MR_FOR_EACH(module, &ctx->modules) {
        struct mr_alloc_scan scan = {.ctx = ctx, .module = module, .cache = &search.cache};

        mr_limit_reads(ctx, SEARCH_READS_MAX);
        mr_alloc_scan_data(&scan, try_word, &search);
    }
    claim_instances(ctx, state, known, true);
    for (size_t i = FIRST_DEFERRED; i < MR_COUNT_OF(allocators); i++)
        try_deferred(ctx, &search, allocators[i]);
    free(search.deferred.items);

    if (state->modules != ctx->modules.count)
        state->search_period = 0;
    state->modules = ctx->modules.count;
    state->searched_rss = anonymous_rss(ctx->space);
    state->changed_since_search = false;
    state->search_period = MR_MIN(2 * state->search_period + 1, SEARCH_PERIOD_MAX);
    state->next_search = state->samples + state->search_period;
}

/*
 * An allocator that starts maps something, so a process at rest is seldom searched. One that has
 * doubled is searched at once, or a new allocator would be reported as unrecognised.
 */
static bool is_search_due(const struct mr_classify_ctx *ctx, const struct state *state)
{
    return ctx->thorough || state->modules != ctx->modules.count ||
           (state->changed_since_search &&
            anonymous_rss(ctx->space) > 2 * state->searched_rss + MR_MIB / 2) ||
           state->samples >=
               state->next_search + (state->changed_since_search ? 0 : SEARCH_PERIOD_MAX);
}

static void claim_by_structure(struct mr_classify_ctx *ctx, struct state *state)
{
    const uint64_t fingerprint = fingerprint_of(ctx->space);

    state->mappings_changed = fingerprint != state->fingerprint;
    state->changed_since_search |= state->mappings_changed;
    state->fingerprint = fingerprint;

    const bool stale =
        ctx->thorough || state->mappings_changed || state->samples % WALK_PERIOD == 0;
    if (!claim_instances(ctx, state, 0, stale) || is_search_due(ctx, state))
        search_modules(ctx, state);
    state->samples++;
}

static const struct mr_allocator *malloc_in_program(const struct mr_classify_ctx *ctx,
                                                    const struct state *state)
{
    for (size_t i = 0; i < state->count; i++) {
        const struct instance *instance = &state->instances[i];
        const struct mr_module *module = module_of(ctx, instance);

        if (instance->allocator->library && module && is_in_program(ctx, module))
            return instance->allocator;
    }
    return NULL;
}

static bool was_found(const struct state *state, const char *name)
{
    for (size_t i = 0; i < state->count; i++) {
        if (strcmp(state->instances[i].allocator->name, name) == 0)
            return true;
    }
    return false;
}

/* Redis has its own copy, whose names have a prefix. */
static bool has_jemalloc_symbol(struct mr_classify_ctx *ctx, struct state *state)
{
    struct mr_elf_symbol symbols[] = {{.name = "je_mallctl"}, {.name = "mallctl"}};

    if (!state->has_read_symbols && ctx->readable && ctx->modules.count > 0 &&
        ctx->modules.items->has_headers) {
        state->has_read_symbols = true;
        state->program_has_jemalloc = mr_loaded_find_symbols(ctx->target, ctx->modules.items,
                                                             symbols, MR_COUNT_OF(symbols)) > 0;
    }
    return state->program_has_jemalloc;
}

/* An allocator inside some other library serves that library alone, and is not the process's. */
static void name_malloc(struct mr_classify_ctx *ctx, struct state *state)
{
    const struct mr_allocator *allocator = malloc_in_program(ctx, state);

    if (!allocator && has_jemalloc_symbol(ctx, state))
        allocator = &mr_jemalloc_allocator;
    ctx->layout->traits.malloc_linked_in = allocator != NULL;
    for (size_t i = 0; !allocator && i < MR_COUNT_OF(allocators); i++) {
        if (allocators[i]->library && mr_find_module(ctx, allocators[i]->library))
            allocator = allocators[i];
    }
    const char *name = allocator ? allocator->name : NULL;

    state->unread_malloc = name && !was_found(state, name) ? name : NULL;
    if (!ctx->readable || !state->unread_malloc)
        ctx->layout->malloc.allocator = name;
}

/* A program that links libpython may never start it, so that library alone is no evidence. */
static bool runs_python(const struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(module, &ctx->modules) {
        if (mr_text_starts_with(module->name, "python") || strstr(module->name, ".cpython-"))
            return true;
    }
    return false;
}

static void report_unread(struct mr_classify_ctx *ctx, void *opaque)
{
    const unsigned arenas = MR_CATEGORY_BIT(MR_MALLOC_ARENAS);
    const struct state *state = opaque;
    const char *name = state->unread_malloc;
    const char *in_use = ctx->layout->malloc.allocator;
    const bool glibc_is_in_use = in_use && strcmp(in_use, "glibc") == 0;
    const char *cause =
        ctx->readable ? "its structures were not found: they are of an unknown version, or in swap"
                      : "its structures can be read only in a live process, with "
                        "permission to read its memory";

    if (name && !glibc_is_in_use && mr_has_unexplained_memory(ctx, MR_MALLOC_CATEGORIES))
        mr_mark_unrecognised(ctx, MR_MALLOC_CATEGORIES, "allocator_unrecognised",
                             "%s is loaded, but %s. " MR_NAME_IT_WITH_RULES, name, cause);
    else if (name && ctx->readable && (ctx->thorough || state->samples >= SAMPLES_BEFORE_WARNING))
        mr_classify_warn(ctx, "allocator_not_read",
                         "%s is loaded, but its structures were not found: it is unused, or of a "
                         "version that is not known. Its memory may show as unknown",
                         name);

    if (!runs_python(ctx))
        return;
    mr_report_runtime(ctx, MR_RUNTIME_CPYTHON);

    /* A free-threaded build has mimalloc in place of pymalloc. */
    if (!was_found(state, "pymalloc") && !was_found(state, "mimalloc") &&
        mr_has_unexplained_memory(ctx, arenas))
        mr_mark_unrecognised(ctx, arenas, "python_unrecognised",
                             "Python keeps small objects in an allocator of its own, and "
                             "%s. " MR_NAME_IT_WITH_RULES,
                             cause);
}

static void claim_allocators(struct mr_classify_ctx *ctx, void *state)
{
    if (ctx->readable)
        claim_by_structure(ctx, state);
    name_malloc(ctx, state);
}

static void free_state(void *opaque)
{
    struct state *state = opaque;

    for (size_t i = 0; i < state->count; i++)
        free_instance(&state->instances[i]);
}

const struct mr_classifier mr_allocators_classifier = {
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_STRUCTURES] = claim_allocators, [MR_PASS_SUMMARY] = report_unread},
    .free_state = free_state,
};
