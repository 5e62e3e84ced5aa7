/*
 * The classifier for glibc's malloc. Everything starts from `mp_`, which has malloc's totals. That
 * is a local symbol, which distributions strip, so it is found by its initial values.
 */
#include "classify/glibc/glibc.h"
#include "classify/target/image.h"

#include "base/clock.h"

/* struct malloc_par has these parts. glibc 2.35 put the sizes of huge pages after the first. */
struct params_head {
    uint64_t trim_threshold, top_pad, mmap_threshold, arena_test, arena_max;
};

/* Four bytes of flags follow these. glibc 2.43 put a mode before them. */
struct params_page_sizes {
    uint64_t thp_pagesize, hp_pagesize;
};

/* Whether padding follows these depends on where they start. */
struct params_counts {
    int32_t n_mmaps, n_mmaps_max, max_n_mmaps, no_dyn_threshold;
};

struct params_sums {
    uint64_t mmapped_mem, max_mmapped_mem, sbrk_base;
};

#define PAGE_SIZES_TO_COUNTS (sizeof(struct params_page_sizes) + sizeof(int32_t))
#define PARAMS_BYTES_MAX 128 /* up to the end of the counts */
#define DEFAULT_TOP_PAD (128 * MR_KIB)
#define DEFAULT_ARENA_TEST 8
#define DEFAULT_MMAP_MAX 65536
#define HUGE_PAGE_MAX (64 * MR_GIB)
#define DATA_MAX MR_MIB /* libc's data has 8 KiB, but a static program's may have any size */

/* Mmapped chunks that cannot be found mean an unknown layout only if they stay for this long. */
#define STAY_CHECKS 50       /* a millisecond apart */
#define FAILED_SAMPLES_MAX 3 /* of a recording */

static const struct mr_module *find_libc(const struct mr_classify_ctx *ctx)
{
    return mr_find_module(ctx, "libc.so.6") ?: mr_find_module(ctx, "libc-2.");
}

/* A static program has its C library inside, and no loader beside it. */
const struct mr_module *mr_glibc_find_module(const struct mr_classify_ctx *ctx)
{
    return find_libc(ctx) ?: ctx->modules.count == 1 ? ctx->modules.items : NULL;
}

static bool has_glibc(const struct mr_classify_ctx *ctx, const struct mr_glibc *glibc)
{
    return glibc->n_mmaps_address != 0 || find_libc(ctx);
}

/* Returns the offset of the counts, if `mp_` starts at `bytes`; otherwise 0. */
static size_t match_params(const char *bytes)
{
    struct params_head head;
    struct params_counts counts;

    memcpy(&head, bytes, sizeof(head));
    if (head.top_pad != DEFAULT_TOP_PAD || head.arena_test != DEFAULT_ARENA_TEST)
        return 0;
    for (size_t at = sizeof(head); at + sizeof(counts) <= PARAMS_BYTES_MAX; at += sizeof(int32_t)) {
        memcpy(&counts, bytes + at, sizeof(counts));
        if (counts.n_mmaps_max == DEFAULT_MMAP_MAX)
            return at;
    }
    return 0;
}

/* Tunables change the values in memory, so this searches the file unless `fd` is negative. */
static void search_data(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                        const struct mr_mapping *data, int fd)
{
    const uint64_t size = MR_MIN(mr_mapping_bytes(data), DATA_MAX);
    char bytes[4096 + PARAMS_BYTES_MAX];
    const size_t step = sizeof(bytes) - PARAMS_BYTES_MAX;

    for (uint64_t at = 0; at < size; at += step) {
        const size_t length = (size_t)MR_MIN(sizeof(bytes), size - at);

        memset(bytes, 0, sizeof(bytes));
        if (fd >= 0 ? pread(fd, bytes, length, (off_t)(data->offset + at)) < 0
                    : !mr_read_bytes(ctx, data->start + at, bytes, length))
            continue;
        for (size_t i = 0; i < step; i += sizeof(uint64_t)) {
            const size_t counts = match_params(bytes + i);

            if (counts == 0)
                continue;
            glibc->n_mmaps_address = data->start + at + i + counts;
            glibc->params_have_page_sizes =
                counts >= sizeof(struct params_head) + PAGE_SIZES_TO_COUNTS;
            return;
        }
    }
}

static void search_for_params(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    const struct mr_module *module = mr_glibc_find_module(ctx);

    if (!module)
        return;
    const int fd = mr_module_fd(ctx, module);
    struct mr_mapping data;

    if (mr_image_find_data(ctx, module, &data)) {
        search_data(ctx, glibc, &data, fd);
        glibc->searched_for_params = true;
    }
    MR_FOR_EACH(mapping, ctx->space) {
        if (glibc->n_mmaps_address != 0 || !(mapping->flags & MR_MAP_WRITE) ||
            !mr_module_owns(module, mapping))
            continue;
        search_data(ctx, glibc, mapping, fd);
        /* The loader maps a library's data last, so until now the search had to be repeated. */
        glibc->searched_for_params = true;
    }
    glibc->params_unrecognised =
        glibc->searched_for_params && glibc->n_mmaps_address == 0 && fd >= 0 && find_libc(ctx);
}

static uint64_t checked_page_size(const struct mr_space *space, uint64_t size)
{
    return size > space->page_size && size <= HUGE_PAGE_MAX && (size & (size - 1)) == 0 ? size : 0;
}

/* Returns false, and `params` is zeroed, if `mp_` cannot be read or makes no sense. */
static bool read_params(struct mr_classify_ctx *ctx, const struct mr_glibc *glibc,
                        struct mr_glibc_params *params)
{
    struct params_page_sizes sizes = {0};
    struct params_counts counts;
    struct params_sums sums;
    char bytes[PAGE_SIZES_TO_COUNTS + sizeof(counts) + sizeof(int32_t) + sizeof(sums)];
    const uint64_t address = glibc->n_mmaps_address;

    *params = (struct mr_glibc_params){0};
    if (address == 0 || !mr_read_bytes(ctx, address - PAGE_SIZES_TO_COUNTS, bytes, sizeof(bytes)))
        return false;
    if (glibc->params_have_page_sizes)
        memcpy(&sizes, bytes, sizeof(sizes));
    memcpy(&counts, bytes + PAGE_SIZES_TO_COUNTS, sizeof(counts));
    memcpy(&sums, bytes + PAGE_SIZES_TO_COUNTS + sizeof(counts) + address % sizeof(uint64_t),
           sizeof(sums));
    if (counts.n_mmaps < 0 || sums.mmapped_mem % MR_GLIBC_CHUNK_HEADER != 0)
        return false;
    *params = (struct mr_glibc_params){
        .n_mmaps = (uint32_t)counts.n_mmaps,
        .mmapped_mem = counts.n_mmaps > 0 ? sums.mmapped_mem : 0,
        .sbrk_base = sums.sbrk_base,
        .thp_pagesize = checked_page_size(ctx->space, sizes.thp_pagesize),
        .hp_pagesize = checked_page_size(ctx->space, sizes.hp_pagesize),
    };
    return true;
}

/* If the process uses another allocator, the categories are that one's and stay measured. */
static void mark_unrecognised(struct mr_classify_ctx *ctx, unsigned categories, const char *cause)
{
    if (!ctx->layout->malloc.allocator)
        mr_mark_unrecognised(ctx, categories, "malloc_unrecognised",
                             "%s. This glibc may be newer than memrecorder, or modified. Try a "
                             "newer memrecorder, or name the memory with --rules",
                             cause);
}

/* [heap] may belong to another allocator. Returns how much of it is glibc's main arena. */
static uint64_t claim_brk(struct mr_classify_ctx *ctx, uint64_t sbrk_base)
{
    const bool is_main_arena = mr_mapping_is_brk(mr_space_find(ctx->space, sbrk_base));
    uint64_t end = sbrk_base;

    MR_FOR_EACH(mapping, ctx->space) {
        if (!mr_mapping_is_brk(mapping))
            continue;
        mr_claim(ctx, mr_mapping_span(mapping), MR_MALLOC_ARENAS, MR_EVIDENCE_NAME,
                 is_main_arena ? "main arena" : mapping->name);
        end = mapping->end;
    }
    return is_main_arena ? end - sbrk_base : 0;
}

static void claim_arenas(struct mr_classify_ctx *ctx, void *state)
{
    struct mr_glibc *glibc = state;

    if (ctx->readable && !glibc->searched_for_params)
        search_for_params(ctx, glibc);
    glibc->has_params = read_params(ctx, glibc, &glibc->params);
    const uint64_t brk_bytes = claim_brk(ctx, glibc->params.sbrk_base);

    if (!ctx->readable || !has_glibc(ctx, glibc))
        return;
    if (glibc->params_unrecognised) {
        mark_unrecognised(ctx, MR_MALLOC_CATEGORIES,
                          "malloc's parameters were not found in glibc's data");
        return;
    }
    if (glibc->params.sbrk_base != 0 && glibc->main_arena == 0)
        mr_glibc_find_main_arena(ctx, glibc);
    mr_glibc_size_segments(ctx, glibc, brk_bytes);
    mr_glibc_claim_segments(ctx, glibc);
    if (!mr_glibc_claim_heaps(ctx, glibc))
        mark_unrecognised(ctx, MR_CATEGORY_BIT(MR_MALLOC_ARENAS),
                          "glibc has thread arenas, and their heaps have no known header");
}

/* A short-lived chunk is missed if it was mapped after smaps was read, and that is no failure. */
static bool mmapped_chunks_stay(struct mr_classify_ctx *ctx, const struct mr_glibc *glibc)
{
    struct mr_glibc_params now;

    for (int i = 0; i < STAY_CHECKS; i++) {
        nanosleep(&(struct timespec){.tv_nsec = MR_MILLISECOND}, NULL);
        if (!read_params(ctx, glibc, &now) || now.n_mmaps < glibc->params.n_mmaps)
            return false;
    }
    return true;
}

static void claim_mmapped_chunks(struct mr_classify_ctx *ctx, void *state)
{
    struct mr_glibc *glibc = state;

    if (!ctx->readable || !has_glibc(ctx, glibc) || glibc->params_unrecognised)
        return;

    /* Every glibc that has fastbins has a chunk header that we know. */
    if (mr_glibc_claim_mmapped(ctx, glibc) || mr_glibc_has_fastbins(glibc))
        glibc->failed_samples = 0;
    else if (glibc->failed_samples < FAILED_SAMPLES_MAX)
        glibc->failed_samples = mmapped_chunks_stay(ctx, glibc) ? glibc->failed_samples + 1 : 0;

    if (glibc->failed_samples >= (ctx->thorough ? 1 : FAILED_SAMPLES_MAX))
        mark_unrecognised(ctx, MR_CATEGORY_BIT(MR_MALLOC_LARGE),
                          "glibc counts blocks that it mapped one by one, and none was found");
}

/* Returns true if too little is allocated for an unknown allocator to be in use. */
static bool is_nearly_empty(const struct mr_space *space)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, space)
        bytes += mapping->anonymous + mapping->swap;
    return bytes < MR_MIB;
}

static void report_usage(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    struct mr_malloc_summary *summary = &ctx->layout->malloc;
    const struct mr_glibc_params *params = &glibc->params;

    /* If the process uses another allocator, the little that glibc's holds is not the program's. */
    if (!glibc->has_params || summary->allocator)
        return;
    if (params->sbrk_base == 0) {
        /* malloc has no arena yet. A recording's means must count the time before it has one. */
        if (params->n_mmaps == 0 && (ctx->thorough || !is_nearly_empty(ctx->space)))
            return;
        *summary = (struct mr_malloc_summary){.in_use = params->mmapped_mem, .complete = true};
    } else if (ctx->thorough) {
        mr_glibc_count_all_free(ctx, glibc);
    } else if (!ctx->for_census) {
        mr_glibc_update_free(ctx, glibc);
    }
    summary->allocator = "glibc";
    ctx->layout->traits.malloc_in_huge_pages = params->thp_pagesize != 0;
    mr_report_counter(ctx, "malloc_in_use", MR_MALLOC_ARENAS, summary->in_use);
    mr_report_counter(ctx, "malloc_free", MR_MALLOC_ARENAS,
                      summary->in_use == MR_ABSENT ? MR_ABSENT : summary->free);
}

static void guess_and_report(struct mr_classify_ctx *ctx, void *state)
{
    if (has_glibc(ctx, state))
        mr_glibc_guess_heaps(ctx);
    report_usage(ctx, state);
}

static void free_state(void *state)
{
    struct mr_glibc *glibc = state;

    mr_spans_free(&glibc->segments.known);
    mr_spans_free(&glibc->mmapped.known);
    mr_spans_free(&glibc->heaps);
    free(glibc->last_walks.items);
}

const struct mr_classifier mr_glibc_classifier = {
    .state_size = sizeof(struct mr_glibc),
    .passes = {[MR_PASS_STRUCTURES] = claim_arenas,
               [MR_PASS_SEARCH] = claim_mmapped_chunks,
               [MR_PASS_SHAPE] = guess_and_report},
    .free_state = free_state,
};
