/* Finds the allocators of a process, and keeps what their walks gave until its mappings change. */
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "classify/allocators/allocator.h"
#include "classify/table.h"

static const struct mr_allocator *const allocators[] = {
    &mr_jemalloc_allocator,  &mr_tcmalloc_allocator, &mr_mimalloc2_allocator,
    &mr_mimalloc3_allocator, &mr_musl_allocator,     &mr_go_allocator,
    &mr_pymalloc_allocator,
};

#define INSTANCES_MAX 8

/* In reads. A search is for one module; a walk's budget covers some 300 GiB of musl's groups. */
#define SEARCH_BUDGET 32768
#define WALK_BUDGET 524288

/* In samples. A program that is starting has no allocator yet, so searches thin out slowly. */
#define SEARCH_PERIOD_MAX 256
#define WALK_PERIOD 32 /* one mapping may take another's place unseen */
#define SAMPLES_BEFORE_WARNING 16

struct instance {
    const struct mr_allocator *allocator;
    struct mr_anchor anchor;
    uint64_t module_start;
    struct mr_pieces pieces;
};

struct state {
    struct instance instances[INSTANCES_MAX];
    size_t count;
    struct mr_survey survey;
    uint64_t samples, next_search, search_period;
    uint64_t searched_rss;          /* anonymous, at the last search */
    size_t modules;                 /* how many there were at the last search */
    uint64_t fingerprint;           /* of the mappings */
    bool moved, moved_since_search; /* it has changed */
    struct mr_pieces spare;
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

static bool try_word(struct mr_survey *survey, const struct mr_word *word, void *context)
{
    struct state *state = context;

    for (size_t i = 0; i < MR_COUNT_OF(allocators) && state->count < INSTANCES_MAX; i++) {
        struct instance found = {allocators[i], .module_start = survey->module->span.start};

        if (!is_known(state, found.allocator, survey->module) &&
            found.allocator->recognise(survey, word, &found.anchor))
            state->instances[state->count++] = found;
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

static void search(struct mr_scene *scene, struct state *state)
{
    MR_FOR_EACH(module, scene->modules) {
        state->survey.module = module;
        state->survey.budget = SEARCH_BUDGET;
        mr_survey_scan_data(&state->survey, try_word, state);
    }
    if (state->modules != scene->modules->count)
        state->search_period = 0;
    state->modules = scene->modules->count;
    state->searched_rss = anonymous_rss(scene->space);
    state->moved_since_search = false;
    state->search_period = MR_MIN(2 * state->search_period + 1, SEARCH_PERIOD_MAX);
    state->next_search = state->samples + state->search_period;
}

static const struct mr_module *module_of(const struct mr_scene *scene,
                                         const struct instance *instance)
{
    MR_FOR_EACH(module, scene->modules) {
        if (module->span.start == instance->module_start)
            return module;
    }
    return NULL;
}

/* False if the allocator is not where it was. */
static bool walk(struct state *state, struct instance *instance)
{
    const struct mr_allocator *allocator = instance->allocator;
    const struct mr_pieces before = instance->pieces;
    struct mr_survey *survey = &state->survey;

    instance->pieces = (struct mr_pieces){state->spare.items, 0, state->spare.capacity};
    state->spare = before;
    survey->module = module_of(survey->scene, instance);
    survey->budget = WALK_BUDGET;
    survey->blind = false;
    const bool found =
        survey->module && (allocator->walk(survey, &instance->anchor) || survey->blind);

    /* What the tables said before they went to swap is still true, unless addresses were reused. */
    if (survey->blind && (allocator->keeps_addresses || !state->moved)) {
        MR_FOR_EACH(piece, &before)
            mr_survey_add(survey, piece->span.start, piece->span.end - piece->span.start,
                          piece->use, piece->tid);
    }
    if (survey->blind || survey->budget == 0)
        mr_warnings_add(&survey->scene->layout->warnings, "allocator_incomplete",
                        "some of the tables of %s %s, so some of its memory may show as unknown",
                        allocator->name,
                        survey->blind ? "are in swap, from where they are not read back"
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

/* Instances from `first_new` on are walked anyway. False if one had to be dropped. */
static bool claim_instances(struct state *state, size_t first_new)
{
    size_t kept = 0;

    for (size_t i = 0; i < state->count; i++) {
        struct instance *instance = &state->instances[i];

        state->survey.pieces = &instance->pieces;
        if (i >= first_new && !walk(state, instance)) {
            free(instance->pieces.items);
            continue;
        }
        mr_survey_claim(&state->survey);
        state->instances[kept++] = *instance;
    }
    const bool all_kept = kept == state->count;
    state->count = kept;
    return all_kept;
}

/*
 * An allocator that starts maps something, so a process at rest is seldom searched. One that has
 * doubled is searched at once, or a new allocator would be reported as unrecognised.
 */
static bool is_search_due(const struct mr_scene *scene, const struct state *state)
{
    return scene->thorough || state->modules != scene->modules->count ||
           (state->moved_since_search &&
            anonymous_rss(scene->space) > 2 * state->searched_rss + MR_MIB / 2) ||
           state->samples >=
               state->next_search + (state->moved_since_search ? 0 : SEARCH_PERIOD_MAX);
}

static void claim_by_structure(struct mr_scene *scene, struct state *state)
{
    const uint64_t fingerprint = fingerprint_of(scene->space);

    state->survey.scene = scene;
    state->moved = fingerprint != state->fingerprint;
    state->moved_since_search |= state->moved;
    state->fingerprint = fingerprint;

    const bool stale = scene->thorough || state->moved || state->samples % WALK_PERIOD == 0;
    if (!claim_instances(state, stale ? 0 : state->count) || is_search_due(scene, state)) {
        const size_t known = state->count;

        search(scene, state);
        claim_instances(state, known);
    }
    state->samples++;
}

/* The lowest module is the program. Only musl calls its library plain libc.so. */
static const char *malloc_in_program(const struct mr_scene *scene, const struct state *state)
{
    for (size_t i = 0; i < state->count; i++) {
        const struct instance *instance = &state->instances[i];
        const struct mr_module *module = module_of(scene, instance);

        if (instance->allocator->library && module &&
            (module == scene->modules->items || strcmp(module->name, "libc.so") == 0))
            return instance->allocator->name;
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

/* An allocator inside some other library serves that library alone, and is not the process's. */
static void name_malloc(struct mr_scene *scene, struct state *state)
{
    const char *name = malloc_in_program(scene, state);

    for (size_t i = 0; !name && i < MR_COUNT_OF(allocators); i++) {
        if (allocators[i]->library && mr_scene_find_module(scene, allocators[i]->library))
            name = allocators[i]->name;
    }
    state->unread_malloc = name && !was_found(state, name) ? name : NULL;
    if (!scene->readable || !state->unread_malloc)
        scene->layout->malloc.allocator = name;
}

/* A program that links libpython may never start it, so that library alone is no evidence. */
static bool runs_python(const struct mr_scene *scene)
{
    MR_FOR_EACH(module, scene->modules) {
        if (mr_text_starts_with(module->name, "python") || strstr(module->name, ".cpython-"))
            return true;
    }
    return false;
}

static void report_unread(struct mr_scene *scene, void *opaque)
{
    const unsigned arenas = MR_CATEGORY_BIT(MR_MALLOC_ARENAS);
    const unsigned both = arenas | MR_CATEGORY_BIT(MR_MALLOC_LARGE);
    const struct state *state = opaque;
    const char *name = state->unread_malloc;
    const char *in_use = scene->layout->malloc.allocator;
    const bool glibc_is_in_use = in_use && strcmp(in_use, "glibc") == 0;
    const char *cause =
        scene->readable
            ? "its structures were not found: they are of an unknown version, or in swap"
            : "its structures can be read only in a live process, with "
              "permission to read its memory";

    if (name && !glibc_is_in_use && mr_scene_has_unexplained_memory(scene, both))
        mr_scene_mark_unrecognised(scene, both, "allocator_unrecognised",
                                   "%s is loaded, but %s. " MR_NAME_IT_WITH_RULES, name, cause);
    else if (name && scene->readable &&
             (scene->thorough || state->samples >= SAMPLES_BEFORE_WARNING))
        mr_warnings_add(&scene->layout->warnings, "allocator_not_read",
                        "%s is loaded, but its structures were not found: it is unused, or of a "
                        "version that is not known. Its memory may show as unknown",
                        name);

    /* A free-threaded build has mimalloc in place of pymalloc. */
    if (runs_python(scene) && !was_found(state, "pymalloc") && !was_found(state, "mimalloc") &&
        mr_scene_has_unexplained_memory(scene, arenas))
        mr_scene_mark_unrecognised(scene, arenas, "python_unrecognised",
                                   "Python keeps small objects in an allocator of its own, and "
                                   "%s. " MR_NAME_IT_WITH_RULES,
                                   cause);
}

static void claim(struct mr_scene *scene, void *state)
{
    if (scene->readable)
        claim_by_structure(scene, state);
    name_malloc(scene, state);
}

static void free_state(void *opaque)
{
    struct state *state = opaque;

    for (size_t i = 0; i < state->count; i++)
        free(state->instances[i].pieces.items);
    free(state->spare.items);
    mr_survey_free(&state->survey);
}

const struct mr_classifier mr_allocators_classifier = {
    .name = "allocators",
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_STRUCTURES] = claim, [MR_PASS_SUMS] = report_unread},
    .free_state = free_state,
};
