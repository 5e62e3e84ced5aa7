/*
 * The classifier for HotSpot. VMStructs leads to the heap, the code cache and the CDS archive, and
 * local symbols lead to metaspace and NMT. What they do not give is guessed from smaps.
 */
#include "classify/hotspot/hotspot.h"

static void forget_vm(void *state)
{
    struct mr_hotspot *vm = state;

    free(vm->fixed.items);
    free(vm->metaspace.items);
    free(vm->gc_tables.items);
    mr_vm_history_free(&vm->metaspace_history);
    mr_vm_history_free(&vm->generation_history);
    *vm = (struct mr_hotspot){0};
}

static const struct mr_module *find_libjvm(const struct mr_classify_ctx *ctx)
{
    /* OpenJ9 has a libjvm.so too. */
    return mr_find_module(ctx, "libj9vm") ? NULL : mr_find_module(ctx, "libjvm.so");
}

/*
 * Constructors fill the tables, so a VM that is starting can show half of them. They are complete
 * once it has a heap, which the partial tables may already show. Its code heaps exist by then.
 */
static bool load_complete_vmstructs(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    if (!vm->fields[MR_HS_COLLECTED_HEAP].found && !mr_hotspot_load_vmstructs(reader.ctx, vm))
        return false;
    return mr_vm_word(&reader, 0, MR_HS_COLLECTED_HEAP) != 0 &&
           mr_hotspot_load_vmstructs(reader.ctx, vm);
}

static void warn_of_unread_tables(struct mr_classify_ctx *ctx, const struct mr_hotspot *vm,
                                  const struct mr_module *libjvm)
{
    /* A library that was replaced on disk has no symbols either, but it has its own warning. */
    if (vm->is_stripped && !(libjvm->first->flags & MR_MAP_DELETED))
        mr_classify_warn(ctx, "hotspot_stripped",
                         "libjvm.so has no symbol table: class_segments and gc_data may be "
                         "incomplete, and there are no NMT counters");
    else if (ctx->readable && !vm->has_vmstructs && (ctx->thorough || mr_has_run_java(ctx)))
        mr_classify_warn(ctx, "hotspot_unreadable",
                         "HotSpot's tables cannot be read, so its memory is classified by shape "
                         "only. The VM may be starting, paged out or of an unknown version, or "
                         "libjvm.so may have been replaced on disk");
}

static void report_options(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    if (!vm->options.flags.known && mr_long_walk_begin(reader.ctx, &vm->flag_search)) {
        mr_hotspot_read_flags(reader, vm);
        mr_long_walk_end(reader.ctx, &vm->flag_search);
    }
    reader.ctx->layout->hotspot = vm->options.flags;
    reader.ctx->layout->traits = vm->options.traits;
}

static void claim_from_tables(struct mr_classify_ctx *ctx, void *state)
{
    struct mr_hotspot *vm = state;
    const struct mr_vm_reader reader = {.ctx = ctx, .fields = vm->fields};
    const struct mr_module *libjvm = find_libjvm(ctx);

    if (!libjvm)
        return;
    ctx->layout->runtime = MR_RUNTIME_HOTSPOT;
    if (ctx->readable && vm->library != libjvm->span.start) {
        forget_vm(vm);
        mr_hotspot_find_symbols(ctx, vm, libjvm);
        /* While the loader is at work, the library is not in its final place. */
        if (libjvm->has_headers)
            vm->library = libjvm->span.start;
    }
    ctx->is_reading_tables = true;
    if (ctx->readable && !vm->has_vmstructs)
        vm->has_vmstructs = load_complete_vmstructs(reader, vm);
    vm->is_zgc = mr_hotspot_claim_z_heap(ctx);
    if (vm->has_vmstructs) {
        mr_hotspot_find_fixed(reader, vm);
        mr_hotspot_list_metaspace(ctx, vm);
        if (ctx->generations)
            mr_hotspot_report_generations(reader, vm);
        ctx->is_reading_tables = false;
        report_options(reader, vm);
        mr_hotspot_report_counters(reader, vm);
        mr_hotspot_report_heap_live(reader, vm, libjvm);
        mr_hotspot_report_buffers(reader, vm);
    }
    warn_of_unread_tables(ctx, vm, libjvm);
    mr_claim_all(ctx, &vm->fixed);
    mr_claim_all(ctx, &vm->metaspace);

    /* Part of the archive is mapped inside the heap and counts as heap, so even a guess wins. */
    if (!vm->has_heap && !vm->is_zgc) {
        mr_hotspot_guess_heap(ctx, libjvm);
        mr_resolve_claims(ctx);
    }
    mr_hotspot_claim_archive_files(ctx);
}

/* This precedes the search for malloc's mmapped chunks, which could take metadata for a header. */
static void claim_by_search(struct mr_classify_ctx *ctx, void *state)
{
    struct mr_hotspot *vm = state;

    if (ctx->layout->runtime != MR_RUNTIME_HOTSPOT)
        return;
    mr_claim_all(ctx, &vm->gc_tables);
    if (vm->is_stripped && mr_long_walk_begin(ctx, &vm->class_walk)) {
        mr_hotspot_claim_class_chunks((struct mr_vm_reader){.ctx = ctx, .fields = vm->fields}, vm);
        mr_long_walk_end(ctx, &vm->class_walk);
    }
}

static void claim_by_shape(struct mr_classify_ctx *ctx, void *state)
{
    struct mr_hotspot *vm = state;

    if (ctx->layout->runtime != MR_RUNTIME_HOTSPOT)
        return;
    if (vm->has_vmstructs && mr_long_walk_begin(ctx, &vm->gc_walk)) {
        ctx->is_reading_tables = true;
        mr_hotspot_find_gc_tables((struct mr_vm_reader){.ctx = ctx, .fields = vm->fields}, vm);
        mr_long_walk_end(ctx, &vm->gc_walk);
        mr_claim_all(ctx, &vm->gc_tables);
    }
    if (!vm->has_code_cache)
        mr_hotspot_guess_code_cache(ctx);
    if (vm->metaspace.count == 0)
        mr_hotspot_guess_metaspace(ctx);
}

static void mark_unrecognised(struct mr_classify_ctx *ctx, void *state)
{
    const struct mr_hotspot *vm = state;
    unsigned expected = MR_CATEGORY_BIT(MR_HEAP) | MR_CATEGORY_BIT(MR_CODE_CACHE);

    if (ctx->layout->runtime != MR_RUNTIME_HOTSPOT)
        return;
    /* Some collectors have no side tables, so a search that finds none has not failed. */
    if (!vm->has_vmstructs)
        expected |= MR_CATEGORY_BIT(MR_GC_DATA);
    /* A VM that is starting makes its metaspace last. */
    if (!vm->has_vmstructs || vm->is_stripped || ctx->thorough || mr_has_run_java(ctx))
        expected |= MR_CATEGORY_BIT(MR_CLASS_SEGMENTS);

    const unsigned missing = mr_missing_categories(ctx, expected);
    if (missing && mr_has_unexplained_memory(ctx, 0))
        mr_mark_unrecognised(ctx, missing, "hotspot_unrecognised",
                             "HotSpot's tables %s, and no mapping has the usual shape. %s",
                             vm->has_vmstructs ? "do not give the addresses" : "were not read",
                             ctx->readable ? MR_NAME_IT_WITH_RULES : MR_READ_IT_LIVE);
}

const struct mr_classifier mr_hotspot_classifier = {
    .state_size = sizeof(struct mr_hotspot),
    .passes = {[MR_PASS_TABLES] = claim_from_tables,
               [MR_PASS_SEARCH] = claim_by_search,
               [MR_PASS_SHAPE] = claim_by_shape,
               [MR_PASS_SUMMARY] = mark_unrecognised},
    .free_state = forget_vm,
};
