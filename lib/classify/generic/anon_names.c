/*
 * Mappings that their program named with PR_SET_VMA_ANON_NAME, as in "[anon:libc_malloc]". One
 * whose name is not listed here stays unknown, with that name as its label.
 */
#include "base/text.h"
#include "classify/target/read.h"

#define PREFIX "[anon:"

struct name {
    const char *start; /* what follows PREFIX; ending it with "]" matches the whole name only */
    enum mr_category category;
    const char *label; /* NULL for the mapping's own name */
};

/* In both tables, the first match counts. */
static const struct name program_names[] = {
    {"jemalloc_pg", MR_MALLOC_ARENAS, "jemalloc"},
    {"tcmalloc_region", MR_MALLOC_ARENAS, "tcmalloc"},
    {"mimalloc]", MR_MALLOC_ARENAS, "mimalloc"},
    {"partition_alloc]", MR_MALLOC_ARENAS, "PartitionAlloc"},
    {"blink_gc]", MR_HEAP, "Blink heap"},

    {" Go: heap]", MR_HEAP, "Go heap"},
    {" Go: heap reservation]", MR_HEAP, "Go heap"},
    {" Go: heap index]", MR_GC_DATA, "Go heap tables"},
    {" Go: gc bits]", MR_GC_DATA, "Go mark bits"},
    {" Go: ", MR_RUNTIME_OTHER, NULL},

    {"Ruby:GC:", MR_HEAP, "Ruby heap"},
    {"Ruby:rb_yjit_reserve_addr_space", MR_CODE_CACHE, "Ruby JIT code"},
    {"Ruby:rb_jit_reserve_addr_space", MR_CODE_CACHE, "Ruby JIT code"},
    {"Ruby:rjit_reserve_addr_space", MR_CODE_CACHE, "Ruby JIT code"},
    {"Ruby:fiber_pool_allocate_memory]", MR_THREAD_STACKS, "Ruby fibers"},
    {"Ruby:nt_alloc_thread_stack_chunk]", MR_THREAD_STACKS, "Ruby threads"},
    {"Ruby:", MR_RUNTIME_OTHER, NULL},

    /* Android's C library and linker */
    {"libc_malloc]", MR_MALLOC_ARENAS, NULL},
    {"scudo:secondary]", MR_MALLOC_LARGE, NULL},
    {"scudo:", MR_MALLOC_ARENAS, NULL},
    {"stack_and_tls:", MR_THREAD_STACKS, "thread"},
    {"thread signal stack]", MR_THREAD_STACKS, "signal stack"},
    {".bss]", MR_LIBRARIES, NULL},

    /* Android's runtime, ART */
    {"dalvik-main space", MR_HEAP, NULL},
    {"dalvik-alloc space", MR_HEAP, NULL},
    {"dalvik-large object space", MR_HEAP, NULL},
    {"dalvik-free list large object space]", MR_HEAP, NULL},
    {"dalvik-non moving space]", MR_HEAP, NULL},
    {"dalvik-zygote space]", MR_HEAP, NULL},
    {"dalvik-jit-code-cache", MR_CODE_CACHE, NULL},
    {"dalvik-data-code-cache", MR_JIT_DATA, NULL},
    {"dalvik-CompilerMetadata", MR_JIT_DATA, NULL},
    {"dalvik-LinearAlloc", MR_CLASS_SEGMENTS, NULL},
    {"dalvik-card table]", MR_GC_DATA, NULL},
    {"dalvik-", MR_RUNTIME_OTHER, NULL},
};

/* The tunable glibc.mem.decorate_maps sets these. They count where no header could be read. */
static const struct name glibc_names[] = {
    {" glibc: malloc arena]", MR_MALLOC_ARENAS, "thread arena"},
    {" glibc: malloc]", MR_MALLOC_LARGE, "glibc malloc"},
    {" glibc: loader malloc]", MR_LIBRARIES, "dynamic loader"},
    {" glibc: .bss", MR_LIBRARIES, NULL},
    {" glibc: pthread stack: ", MR_THREAD_STACKS, "thread"},
    {" glibc: pthread user stack: ", MR_THREAD_STACKS, "thread"},
    {" glibc: unused stack]", MR_THREAD_STACKS, "cached stack"},
};

static void claim_listed(struct mr_classify_ctx *ctx, const struct name *names, size_t count)
{
    MR_FOR_EACH(mapping, ctx->space) {
        if (!mr_text_starts_with(mapping->name, PREFIX))
            continue;
        for (const struct name *name = names; name < names + count; name++) {
            if (mr_text_starts_with(mapping->name + sizeof(PREFIX) - 1, name->start)) {
                mr_claim(ctx, mr_mapping_span(mapping), name->category, MR_EVIDENCE_NAME,
                         name->label ? name->label : mapping->name);
                break;
            }
        }
    }
}

static void claim_program_names(struct mr_classify_ctx *ctx, void *state)
{
    (void)state;
    claim_listed(ctx, program_names, MR_COUNT_OF(program_names));
}

static void claim_glibc_names(struct mr_classify_ctx *ctx, void *state)
{
    (void)state;
    claim_listed(ctx, glibc_names, MR_COUNT_OF(glibc_names));
}

const struct mr_classifier mr_anon_names_classifier = {
    .passes = {[MR_PASS_SEARCH] = claim_program_names, [MR_PASS_SHAPE] = claim_glibc_names},
};
