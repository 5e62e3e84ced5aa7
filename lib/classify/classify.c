/* The driver: it runs the user's rules and the classifiers, and then has their claims counted. */
#include "classify/classify.h"

#include <stdio.h>

#include "classify/target/image.h"
#include "classify/target/read.h"
#include "proc/privilege.h"

/* Within a pass, an earlier row wins. A runtime's memory is also a file's or malloc's. */
static const struct mr_classifier *const classifiers[] = {
    &mr_tracker_classifier,      /* our own library, which is no part of the program */
    &mr_hotspot_classifier,      /* from its VMStructs */
    &mr_openj9_classifier,       /* from its segment lists, or a javacore */
    &mr_v8_classifier,           /* from its aligned chunks */
    &mr_dotnet_classifier,       /* its code, which is in a memfd */
    &mr_anon_names_classifier,   /* before any search or guess */
    &mr_stacks_classifier,       /* a program may put a stack in its bss or in a malloc block */
    &mr_files_classifier,        /* before glibc, as the kernel may merge a bss into [heap] */
    &mr_allocators_classifier,   /* before glibc, as tcmalloc uses [heap] too */
    &mr_glibc_classifier,        /* takes what is left of [heap] */
    &mr_ruby_classifier,         /* searches what malloc has left */
    &mr_unread_heaps_classifier, /* claims nothing */
};

struct mr_classify_state {
    struct mr_classify_ctx ctx;
    struct mr_space view; /* of a process that maps a checkpoint image */
    void *states[MR_COUNT_OF(classifiers)];
};

struct mr_classify_state *mr_classify_new(void)
{
    struct mr_classify_state *state = calloc(1, sizeof(*state));

    for (size_t i = 0; state && i < MR_COUNT_OF(classifiers); i++) {
        if (classifiers[i]->state_size == 0)
            continue;
        state->states[i] = calloc(1, classifiers[i]->state_size);
        if (!state->states[i])
            mr_classify_freep(&state);
    }
    return state;
}

void mr_classify_freep(struct mr_classify_state **state)
{
    struct mr_classify_state *old = *state;

    if (!old)
        return;
    for (size_t i = 0; i < MR_COUNT_OF(classifiers); i++) {
        if (old->states[i] && classifiers[i]->free_state)
            classifiers[i]->free_state(old->states[i]);
        free(old->states[i]);
    }
    mr_close_module(&old->ctx);
    free(old->ctx.modules.items);
    free(old->ctx.resolved.items);
    free(old->ctx.pending.items);
    free(old->ctx.merged.items);
    free(old->ctx.unrecognised.items);
    free(old->ctx.module_files.items);
    mr_index_free(&old->ctx.table_pages);
    mr_space_free(&old->view);
    mr_freep(state);
}

static bool check_readable(struct mr_classify_ctx *ctx)
{
    if (!ctx->target)
        return false;
    if (mr_space_is_32_bit(ctx->space)) {
        mr_classify_warn(ctx, "32_bit_target",
                         "process %d is a 32-bit program, whose structures are not read: it is "
                         "classified by name and shape only",
                         ctx->target->pid);
        return false;
    }
    if (!ctx->target->readable)
        mr_classify_warn(ctx, "memory_unreadable",
                         "the memory of process %d may not be read, so it is classified by name "
                         "and shape only. %s",
                         ctx->target->pid, mr_privilege_memory_remedy());
    return ctx->target->readable;
}

static void run_pass(struct mr_classify_state *state, enum mr_pass pass)
{
    for (size_t i = 0; i < MR_COUNT_OF(classifiers); i++) {
        if (!classifiers[i]->passes[pass])
            continue;
        mr_limit_reads(&state->ctx, MR_NO_LIMIT);
        classifiers[i]->passes[pass](&state->ctx, state->states[i]);
        state->ctx.is_reading_tables = false;
        mr_resolve_claims(&state->ctx);
    }
}

int mr_classify(struct mr_classify_state *state, const struct mr_space *space,
                const struct mr_target_access *target, const struct mr_classify_options *options,
                struct mr_layout *layout)
{
    struct mr_classify_ctx *ctx = &state->ctx;
    const int has_view = mr_image_make_view(&state->view, space);

    if (has_view < 0)
        return has_view;
    mr_close_module(ctx);
    ctx->space = has_view ? &state->view : space;
    ctx->image_space = has_view ? space : NULL;
    ctx->target = target;
    ctx->javacore = options->javacore;
    ctx->layout = layout;
    ctx->thorough = options->thorough;
    ctx->exhaustive = options->thorough || options->exhaustive;
    ctx->generations = options->generations;
    ctx->for_census = options->for_census;
    ctx->resolved.count = ctx->unrecognised.count = 0;
    ctx->out_of_memory = false;
    mr_layout_clear(layout);
    int result = mr_find_modules(ctx);
    if (result < 0)
        return result;

    layout->runtime = MR_RUNTIME_NATIVE;
    ctx->readable = check_readable(ctx);
    mr_apply_rules(ctx, options->rules, false);
    for (enum mr_pass pass = 0; pass < MR_PASS_OWNERS; pass++)
        run_pass(state, pass);
    mr_apply_rules(ctx, options->rules, true);
    mr_apply_unrecognised(ctx);
    run_pass(state, MR_PASS_OWNERS);
    mr_close_module(ctx);
    snprintf(layout->traits.allocator, sizeof(layout->traits.allocator), "%s",
             layout->malloc.allocator ?: "");
    ctx->space = space;
    result = ctx->out_of_memory ? -ENOMEM : mr_count_usage(ctx, options->join_heap);
    if (options->thorough && options->rules)
        mr_rules_warn_of_unused(options->rules, layout);
    return result < 0 ? result : mr_finish_generations(ctx);
}

struct mr_classify_ctx *mr_classify_context(struct mr_classify_state *state)
{
    mr_limit_reads(&state->ctx, MR_NO_LIMIT);
    return &state->ctx;
}

struct mr_glibc *mr_classify_glibc(const struct mr_classify_state *state)
{
    size_t i = 0;

    while (classifiers[i] != &mr_glibc_classifier)
        i++;
    return state->states[i];
}

int mr_live_classify(struct mr_live_classifier *classifier, const struct mr_process *process,
                     const struct mr_classify_options *options, struct mr_space *space,
                     struct mr_layout *layout)
{
    struct mr_rescan *rescan = classifier->may_rescan ? &classifier->rescan : NULL;
    bool is_new_space = false;
    int result = classifier->target ? 0 : mr_live_target_new(&classifier->target, process);

    if (result >= 0)
        result = mr_live_target_begin(classifier->target, rescan, space, &is_new_space);
    if (is_new_space)
        mr_classify_freep(&classifier->state);
    if (result < 0)
        return result;

    const struct mr_target_access *target = mr_live_target_access(classifier->target);
    if (!classifier->state)
        classifier->state = mr_classify_new();
    result = classifier->state ? mr_classify(classifier->state, space, target, options, layout)
                               : -ENOMEM;
    int ended = options->for_census ? 0 : mr_live_target_end(classifier->target);
    return result < 0 ? result : ended;
}

void mr_live_classifier_free(struct mr_live_classifier *classifier)
{
    mr_live_target_freep(&classifier->target);
    mr_classify_freep(&classifier->state);
    mr_rescan_free(&classifier->rescan);
}
