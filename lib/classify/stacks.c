/*
 * Thread stacks. glibc keeps its thread structure at the top of the stack, and in it three words:
 * the block's base, its size and its guard's size. Their offset changes between releases, so they
 * are found by what they say: a block that ends just above them.
 */
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/table.h"

#define STACK_MIN (16 * MR_KIB) /* PTHREAD_STACK_MIN */
#define GUARD_MAX MR_MIB
#define ABOVE_STRUCTURE_MAX MR_MIB /* on arm64, thread-local storage lies there */

/* In glibc 2.36 on x86-64 the words are 944 bytes past the robust list, 688 from the top. */
#define SEARCH_BYTES 1536

/* How far below a stack's top they are looked for, where no robust list leads to them. */
#ifdef __aarch64__
#define DEPTH_MAX (16 * MR_KIB)
#else
#define DEPTH_MAX SEARCH_BYTES
#endif

/* HotSpot's default on arm64: a little under 2 MiB, so that it gets no huge page. */
#define ARM64_JAVA_STACK (2040 * MR_KIB)

struct stack {
    pid_t tid;
    uint64_t robust_list;
    struct mr_span span; /* empty if the thread has no block, as the main one has not */
};

/* By tid. */
struct stacks {
    struct stack *items;
    size_t count, capacity;
};

struct state {
    struct stacks known, spare;
};

static bool is_block(const struct mr_scene *scene, const uint64_t words[3], uint64_t address)
{
    const uint64_t base = words[0];
    const uint64_t size = words[1];
    const uint64_t guard = words[2];

    return size >= STACK_MIN && base < address && address - base < size &&
           size - (address - base) <= ABOVE_STRUCTURE_MAX && guard < size &&
           guard % scene->space->page_size == 0 && mr_space_find(scene->space, base) &&
           mr_space_find(scene->space, base + size - 1);
}

/* Searches from `address` up. False if that cannot be read; `block` is empty if there is none. */
static bool find_block(struct mr_scene *scene, uint64_t address, struct mr_span *block)
{
    const struct mr_mapping *mapping = mr_space_find(scene->space, address);
    uint64_t words[SEARCH_BYTES / sizeof(uint64_t)];

    *block = (struct mr_span){0};
    if (!mapping)
        return false;
    const size_t length = (size_t)MR_MIN(sizeof(words), mapping->end - address);
    if (!mr_scene_read(scene, address, words, length))
        return false;

    for (size_t i = 0; i + 3 <= length / sizeof(*words); i++) {
        if (is_block(scene, &words[i], address + i * sizeof(*words))) {
            *block = (struct mr_span){words[i], words[i] + words[i + 1]};
            break;
        }
    }
    return true;
}

/* A thread keeps its stack for life, so it is read once, and stays known when it is paged out. */
static bool find_stack(struct mr_scene *scene, const struct stacks *known, size_t *next,
                       struct stack *stack)
{
    while (*next < known->count && known->items[*next].tid < stack->tid)
        ++*next;
    if (*next < known->count && known->items[*next].tid == stack->tid &&
        known->items[*next].robust_list == stack->robust_list) {
        *stack = known->items[*next];
        return true;
    }
    return find_block(scene, stack->robust_list, &stack->span);
}

static void claim_live_threads(struct mr_scene *scene, struct state *state)
{
    const struct mr_threads *threads = scene->view->threads(scene->view->context);
    const struct stacks known = state->known;
    size_t next = 0;

    if (!threads || !MR_RESERVE(&state->spare, threads->count))
        return;
    state->known = state->spare;
    state->known.count = 0;
    state->spare = known;

    MR_FOR_EACH(thread, threads) {
        struct stack stack = {.tid = thread->tid, .robust_list = thread->robust_list};

        if (!find_stack(scene, &known, &next, &stack))
            continue;
        state->known.items[state->known.count++] = stack;
        mr_scene_claim(scene, stack.span, MR_THREAD_STACKS, MR_EVIDENCE_HEADER,
                       mr_arena_copy(&scene->layout->labels, thread->name,
                                     strnlen(thread->name, sizeof(thread->name))));
    }
}

/* V8's pages are DONTFORK and have guards of their own; malloc's arenas are NORESERVE. */
static bool may_hold_stacks(const struct mr_mapping *mapping)
{
    return mr_mapping_is_anonymous(mapping) &&
           (mapping->flags & (MR_MAP_WRITE | MR_MAP_DONTFORK | MR_MAP_NORESERVE)) == MR_MAP_WRITE;
}

/* The inaccessible mapping right below, or NULL. */
static const struct mr_mapping *guard_of(const struct mr_space *space,
                                         const struct mr_mapping *mapping)
{
    if (mapping == space->items)
        return NULL;
    const struct mr_mapping *below = mapping - 1;

    if (below->end != mapping->start || !mr_mapping_is_anonymous(below) ||
        (below->flags & MR_MAP_ACCESS) || below->end - below->start > GUARD_MAX)
        return NULL;
    return below;
}

static bool find_block_below(struct mr_scene *scene, uint64_t top, struct mr_span *block)
{
    const uint64_t step = SEARCH_BYTES - 2 * sizeof(uint64_t);

    for (uint64_t depth = SEARCH_BYTES; depth <= DEPTH_MAX && find_block(scene, top - depth, block);
         depth += step) {
        if (block->end == top)
            return true;
    }
    return false;
}

/* glibc keeps the stacks of threads that have ended. Those without guards merge, top to bottom. */
static void claim_cached(struct mr_scene *scene, struct mr_span gap)
{
    struct mr_span block;

    while (gap.end >= gap.start + STACK_MIN && find_block_below(scene, gap.end, &block)) {
        mr_scene_claim(scene, block, MR_THREAD_STACKS, MR_EVIDENCE_HEADER, "cached stack");
        gap.end = block.start;
    }
}

static void claim_by_structure(struct mr_scene *scene, void *state)
{
    if (scene->readable)
        claim_live_threads(scene, state);
    mr_scene_settle(scene);

    MR_FOR_EACH(mapping, scene->space) {
        struct mr_span rest = {mapping->start, mapping->end};

        if (strcmp(mapping->name, "[stack]") == 0) {
            mr_scene_claim(scene, rest, MR_THREAD_STACKS, MR_EVIDENCE_NAME, "main thread");
        } else if (scene->readable && may_hold_stacks(mapping) &&
                   ((mapping->flags & MR_MAP_NOHUGEPAGE) || guard_of(scene->space, mapping))) {
            for (struct mr_span gap; mr_scene_next_gap(scene, rest, &gap); rest.start = gap.end)
                claim_cached(scene, gap);
        }
    }
}

/* Since Linux 6.7, MAP_STACK shows as NOHUGEPAGE. */
static bool stacks_are_marked(const struct mr_space *space)
{
    MR_FOR_EACH(mapping, space) {
        if ((mapping->flags & MR_MAP_NOHUGEPAGE) && may_hold_stacks(mapping) &&
            guard_of(space, mapping))
            return true;
    }
    return false;
}

/*
 * glibc adds the guard to the size that was asked for, and HotSpot takes it out of that. glibc's is
 * 64 KiB on arm64, and HotSpot's has three zones of whole pages.
 */
static bool has_usual_size(const struct mr_mapping *guard, const struct mr_mapping *mapping,
                           uint64_t page_size)
{
    const uint64_t size = mapping->end - mapping->start;
    const uint64_t guard_size = guard->end - guard->start;
    const uint64_t unit = 256 * MR_KIB;

    return guard_size <= MR_MAX(64 * MR_KIB, 3 * page_size) && size <= 64 * MR_MIB &&
           (size % unit == 0 || (size + guard_size) % unit == 0 ||
            size + guard_size == ARM64_JAVA_STACK);
}

static void claim_by_shape(struct mr_scene *scene, void *state)
{
    const bool marked = stacks_are_marked(scene->space);

    (void)state;
    /* Where every stack could show its structure, a size alone is no evidence. */
    if (!marked && scene->readable)
        return;
    MR_FOR_EACH(mapping, scene->space) {
        const struct mr_mapping *guard = guard_of(scene->space, mapping);

        if (guard && may_hold_stacks(mapping) &&
            (marked ? (mapping->flags & MR_MAP_NOHUGEPAGE) != 0
                    : has_usual_size(guard, mapping, scene->space->page_size)))
            mr_scene_claim(scene, (struct mr_span){guard->start, mapping->end}, MR_THREAD_STACKS,
                           MR_EVIDENCE_SHAPE, NULL);
    }
}

static void free_state(void *opaque)
{
    struct state *state = opaque;

    free(state->known.items);
    free(state->spare.items);
}

const struct mr_classifier mr_stacks_classifier = {
    .name = "stacks",
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_STRUCTURES] = claim_by_structure, [MR_PASS_SHAPE] = claim_by_shape},
    .free_state = free_state,
};
