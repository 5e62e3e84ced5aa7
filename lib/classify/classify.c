#include "classify/classify.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "classify/count.h"
#include "classify/modules.h"
#include "classify/scene.h"
#include "classify/table.h"
#include "proc/privilege.h"

struct mr_classify_state {
    struct mr_scene_private driver;
    struct mr_modules modules;
    struct mr_module_cache module_cache;
    void *states[]; /* as mr_classifiers */
};

struct mr_classify_state *mr_classify_new(void)
{
    struct mr_classify_state *state =
        calloc(1, sizeof(*state) + mr_classifier_count * sizeof(void *));

    for (size_t i = 0; state && i < mr_classifier_count; i++) {
        if (mr_classifiers[i]->state_size == 0)
            continue;
        state->states[i] = calloc(1, mr_classifiers[i]->state_size);
        if (!state->states[i])
            mr_classify_freep(&state);
    }
    return state;
}

void mr_classify_forget(struct mr_classify_state *state)
{
    for (size_t i = 0; i < mr_classifier_count; i++) {
        if (!state->states[i])
            continue;
        if (mr_classifiers[i]->free_state)
            mr_classifiers[i]->free_state(state->states[i]);
        memset(state->states[i], 0, mr_classifiers[i]->state_size);
    }
    state->module_cache.count = 0;
}

void mr_classify_freep(struct mr_classify_state **state)
{
    struct mr_classify_state *old = *state;

    if (!old)
        return;
    mr_classify_forget(old);
    for (size_t i = 0; i < mr_classifier_count; i++)
        free(old->states[i]);
    mr_claims_free(&old->driver.claims);
    mr_spans_free(&old->driver.runs);
    free(old->driver.unrecognised.items);
    free(old->modules.items);
    free(old->module_cache.items);
    free(old);
    *state = NULL;
}

/* A 64-bit process always has its stack above 4 GiB. */
static bool is_32_bit(const struct mr_space *space)
{
    return space->count > 0 && space->items[space->count - 1].start <= UINT32_MAX;
}

static bool check_readable(const struct mr_scene *scene)
{
    struct mr_warnings *warnings = &scene->layout->warnings;

    if (!scene->view)
        return false;
    if (is_32_bit(scene->space)) {
        mr_warnings_add(warnings, "32_bit_target",
                        "process %d is a 32-bit program, whose structures are not read: it is "
                        "classified by name and shape only",
                        scene->view->pid);
        return false;
    }
    if (!scene->view->readable)
        mr_warnings_add(warnings, "memory_unreadable",
                        "the memory of process %d may not be read, so it is classified by name "
                        "and shape only. %s",
                        scene->view->pid, mr_privilege_memory_remedy());
    return scene->view->readable;
}

static void run_passes(struct mr_classify_state *state, struct mr_scene *scene, enum mr_pass first,
                       enum mr_pass end)
{
    for (size_t pass = first; pass < end; pass++) {
        for (size_t i = 0; i < mr_classifier_count; i++) {
            if (!mr_classifiers[i]->passes[pass])
                continue;
            mr_classifiers[i]->passes[pass](scene, state->states[i]);
            mr_scene_settle(scene);
        }
    }
    mr_scene_close(scene);
}

int mr_classify(struct mr_classify_state *state, const struct mr_space *space,
                const struct mr_view *view, const struct mr_classify_options *options,
                struct mr_layout *layout)
{
    struct mr_scene scene = {
        .space = space,
        .view = view,
        .modules = &state->modules,
        .layout = layout,
        .thorough = options->thorough,
        .javacore = options->javacore,
        .driver = &state->driver,
    };

    state->driver.join_heap = options->join_heap;
    state->driver.unrecognised.count = 0;
    mr_layout_clear(layout);
    mr_claims_clear(&state->driver.claims);
    int result = mr_modules_find(&state->modules, &state->module_cache, space, view);
    if (result < 0)
        return result;

    layout->runtime = MR_RUNTIME_NATIVE;
    scene.readable = check_readable(&scene);
    mr_rules_claim(options->rules, &scene, false);
    run_passes(state, &scene, MR_PASS_TABLES, MR_PASS_OWNERS);
    mr_rules_claim(options->rules, &scene, true);
    mr_scene_apply_unrecognised(&scene);
    run_passes(state, &scene, MR_PASS_OWNERS, MR_PASS_COUNT);
    return state->driver.claims.failed ? -ENOMEM : mr_count_scene(&scene);
}
