/* Mappings that have a path or a name from the kernel: libraries, other files and shared memory. */
#include "base/text.h"
#include "classify/target/read.h"

static const char *const kernel_code[] = {"[vdso]",    "[vvar",     "[vsyscall]",
                                          "[vectors]", "[sigpage]", "[uprobes]"};

/* The kernel keeps these files on mounts that no process can see. */
static const char *const kernel_shared[] = {"/memfd:", "/SYSV", "[anon_shmem:", "/secretmem"};

/* A saved smaps does not say which mounts are tmpfs. */
static const char *const usual_tmpfs[] = {"/dev/shm/", "/run/"};

static bool starts_with_any(const char *name, const char *const prefixes[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (mr_text_starts_with(name, prefixes[i]))
            return true;
    }
    return false;
}

static void claim_module(struct mr_classify_ctx *ctx, const struct mr_module *module)
{
    const struct mr_mapping *const end = ctx->space->items + ctx->space->count;
    const char *path = module->first->name;
    struct mr_span bss = module->span;

    for (const struct mr_mapping *at = module->first; at < end && at->start < bss.end; at++) {
        if (mr_module_owns(module, at)) {
            mr_claim(ctx, mr_mapping_span(at), MR_LIBRARIES, MR_EVIDENCE_NAME, path);
            bss.start = at->end;
        } else if (mr_mapping_is_anonymous(at) && (at->flags & (MR_MAP_EXEC | MR_MAP_FROM_IMAGE))) {
            /* The program has copied its code into huge pages, or criu has mapped its data. */
            mr_claim(ctx, (struct mr_span){at->start, MR_MIN(at->end, bss.end)}, MR_LIBRARIES,
                     MR_EVIDENCE_HEADER, path);
        }
    }
    mr_claim(ctx, bss, MR_LIBRARIES, MR_EVIDENCE_HEADER, path);
}

/* A shared object with nothing but data, such as ICU's, is not among the modules. */
static bool is_shared_object(const struct mr_mapping *mapping)
{
    const char *name = mr_text_base_name(mapping->name);

    return !(mapping->flags & MR_MAP_SHARED) &&
           (mr_text_ends_with(name, ".so") || strstr(name, ".so."));
}

static bool is_shared_memory(const struct mr_classify_ctx *ctx, const struct mr_mapping *mapping)
{
    if (starts_with_any(mapping->name, kernel_shared, MR_COUNT_OF(kernel_shared)))
        return true;
    if (mapping->name[0] == '\0')
        return mapping->flags & MR_MAP_SHARED;
    if (mapping->name[0] != '/' || (mapping->flags & MR_MAP_DEVICE))
        return false;
    if (ctx->target)
        return ctx->target->is_tmpfs(ctx->target->context, mapping->device);
    return starts_with_any(mapping->name, usual_tmpfs, MR_COUNT_OF(usual_tmpfs));
}

/* The kernel gives a path to these two kinds of anonymous memory. */
static bool is_anonymous_with_path(const struct mr_mapping *mapping)
{
    return strcmp(mapping->name, "/dev/zero") == 0 || strcmp(mapping->name, "/anon_hugepage") == 0;
}

static enum mr_category category_of(const struct mr_classify_ctx *ctx,
                                    const struct mr_mapping *mapping)
{
    if (mr_mapping_is_anonymous(mapping))
        return MR_UNKNOWN;
    if (is_anonymous_with_path(mapping))
        return mapping->flags & MR_MAP_SHARED ? MR_SHARED_MEMORY : MR_UNKNOWN;
    if (starts_with_any(mapping->name, kernel_code, MR_COUNT_OF(kernel_code)) ||
        (mr_mapping_is_file(mapping) && is_shared_object(mapping)))
        return MR_LIBRARIES;
    if (is_shared_memory(ctx, mapping))
        return MR_SHARED_MEMORY;
    return mapping->inode != 0 || mapping->name[0] == '/' ? MR_MAPPED_FILES : MR_UNKNOWN;
}

/* The kernel names shared anonymous memory after the device that once provided it. */
static const char *label_of(const struct mr_classify_ctx *ctx, const struct mr_mapping *mapping)
{
    const bool is_postgres =
        ctx->modules.count > 0 && strcmp(ctx->modules.items->name, "postgres") == 0;

    /* Beside its main segment, PostgreSQL has a SysV segment of one page as a lock. */
    if (is_postgres && mr_mapping_bytes(mapping) > ctx->space->page_size &&
        (is_anonymous_with_path(mapping) || mr_text_starts_with(mapping->name, "/SYSV")))
        return "PostgreSQL shared buffers";
    return strcmp(mapping->name, "/dev/zero") == 0 ? "shared anonymous memory" : mapping->name;
}

static void claim_by_name(struct mr_classify_ctx *ctx, void *state)
{
    (void)state;
    MR_FOR_EACH(module, &ctx->modules)
        claim_module(ctx, module);
    mr_resolve_claims(ctx);

    MR_FOR_EACH(mapping, ctx->space) {
        if (mr_unclaimed_bytes(ctx, mr_mapping_span(mapping)) == 0)
            continue;
        enum mr_category category = category_of(ctx, mapping);
        if (category != MR_UNKNOWN)
            mr_claim(ctx, mr_mapping_span(mapping), category, MR_EVIDENCE_NAME,
                     label_of(ctx, mapping));
    }
}

/* The executable lies below the break, where nothing else is mapped that could merge with it. */
static bool is_below_break(const struct mr_space *space, const struct mr_mapping *mapping)
{
    return mapping + 1 < space->items + space->count && mr_mapping_is_brk(mapping + 1);
}

/* A larger anonymous mapping after the module has probably merged with something else. */
static uint64_t likely_bss_max(const struct mr_module *module)
{
    const uint64_t share = mr_span_bytes(module->span) / 8;

    if (share < 64 * MR_KIB)
        return 64 * MR_KIB;
    return MR_MIN(share, MR_MIB);
}

/* Without a module's headers, its bss is the anonymous mapping that touches its data. */
static void guess_bss(struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(module, &ctx->modules) {
        const struct mr_mapping *next =
            module->has_headers ? NULL : mr_space_find(ctx->space, module->span.end);

        if (next && mr_mapping_is_unnamed(next) && (next->flags & next[-1].flags & MR_MAP_WRITE) &&
            (mr_mapping_bytes(next) <= likely_bss_max(module) || is_below_break(ctx->space, next)))
            mr_claim(ctx, mr_mapping_span(next), MR_LIBRARIES, MR_EVIDENCE_SHAPE,
                     module->first->name);
    }
}

/*
 * pmap -x does not name [heap]. The kernel starts it up to 1 GiB above the program, which is the
 * lowest module, and maps nothing else near it.
 */
static void guess_brk_heap(struct mr_classify_ctx *ctx)
{
    const struct mr_space *space = ctx->space;

    if (ctx->modules.count == 0 || !(space->items->flags & MR_MAP_FROM_PMAP))
        return;
    uint64_t end = ctx->modules.items->span.end;
    size_t i = mr_space_seek(space, end);

    if (i < space->count && space->items[i].start == end)
        end = space->items[i++].end; /* its bss */
    if (i + 1 >= space->count)
        return;
    const struct mr_mapping *heap = &space->items[i];

    if (heap->name[0] == '\0' && (heap->flags & MR_MAP_OF_HEADER) == (MR_MAP_READ | MR_MAP_WRITE) &&
        heap->start - end <= MR_GIB && heap[1].start - heap->end > MR_GIB)
        mr_claim(ctx, mr_mapping_span(heap), MR_MALLOC_ARENAS, MR_EVIDENCE_SHAPE, "[heap]");
}

static void claim_by_shape(struct mr_classify_ctx *ctx, void *state)
{
    (void)state;
    guess_bss(ctx);
    guess_brk_heap(ctx);
}

const struct mr_classifier mr_files_classifier = {
    .passes = {[MR_PASS_STRUCTURES] = claim_by_name, [MR_PASS_SHAPE] = claim_by_shape},
};
