/*
 * Thread stacks. glibc keeps its thread structure at the top of the stack, and in it three words:
 * the block's base, its size and its guard's size. Their offset changes between releases, so they
 * are found by what they say: a block that ends just above them. A stack's guard is an inaccessible
 * mapping, or from glibc 2.42 on Linux 6.13 a guard region, which lets neighbouring stacks merge.
 */
#include <stddef.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"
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
#define ARM64_GUARD (64 * MR_KIB)
#define USUAL_STACK_MAX (64 * MR_MIB)
#define FILLED_STACK_MAX (2 * MR_MIB) /* a Java thread fills its stack in a StackOverflowError */

/* The part of glibc's thread structure around its robust list, the same from 2.28 to 2.44. */
struct thread_fields {
    uint64_t next, previous; /* in glibc's list of stacks in use, or of cached ones */
    uint64_t tid, robust_previous;
    uint64_t robust_list, robust_offset, robust_pending;
    uint64_t cleanup, cleanup_buffer;
    uint32_t state;
};
#define STATE_EXITING 0x10
#define STATE_RELEASED 0x20 /* joined, or detached */

struct block {
    struct mr_span span;
    uint64_t found_at; /* the address of the three words */
};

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
static bool find_block(struct mr_scene *scene, uint64_t address, struct block *block)
{
    const struct mr_mapping *mapping = mr_space_find(scene->space, address);
    uint64_t words[SEARCH_BYTES / sizeof(uint64_t)];

    *block = (struct block){0};
    if (!mapping)
        return false;
    const size_t length = (size_t)MR_MIN(sizeof(words), mapping->end - address);
    if (!mr_scene_read(scene, address, words, length))
        return false;

    for (size_t i = 0; i + 3 <= length / sizeof(*words); i++) {
        if (is_block(scene, &words[i], address + i * sizeof(*words))) {
            *block =
                (struct block){{words[i], words[i] + words[i + 1]}, address + i * sizeof(*words)};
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
    struct block block;
    const bool readable = find_block(scene, stack->robust_list, &block);

    stack->span = block.span;
    return readable;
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

static bool find_block_below(struct mr_scene *scene, uint64_t top, struct block *block)
{
    const uint64_t step = SEARCH_BYTES - 2 * sizeof(uint64_t);

    for (uint64_t depth = SEARCH_BYTES; depth <= DEPTH_MAX && find_block(scene, top - depth, block);
         depth += step) {
        if (block->span.end == top)
            return true;
    }
    return false;
}

/* An empty robust list points to itself, as does the word before it. Returns where they are, or 0.
 */
static uint64_t find_fields(struct mr_scene *scene, const struct block *block,
                            struct thread_fields *fields)
{
    unsigned char bytes[SEARCH_BYTES];
    const uint64_t start = block->found_at - sizeof(bytes);

    if (!mr_scene_read(scene, start, bytes, sizeof(bytes)))
        return 0;
    for (size_t at = 0; at + sizeof(*fields) <= sizeof(bytes); at += sizeof(uint64_t)) {
        const uint64_t list = start + at + offsetof(struct thread_fields, robust_list);

        memcpy(fields, bytes + at, sizeof(*fields));
        if (fields->robust_list == list && fields->robust_previous == list)
            return start + at;
    }
    return 0;
}

/*
 * There is no label for a thread that runs and whose robust list could not be asked for, for one
 * that a fork left behind, or for a stack that glibc has handed back to the program.
 */
static const char *label_without_thread(struct mr_scene *scene, const struct block *block)
{
    struct thread_fields fields;
    const uint64_t address = find_fields(scene, block, &fields);
    uint64_t back;

    if (address == 0 || !(fields.state & STATE_EXITING))
        return NULL;
    if (!(fields.state & STATE_RELEASED))
        return "ended, not joined";
    const bool listed =
        mr_scene_read_word(scene, fields.next + offsetof(struct thread_fields, previous), &back) &&
        back == address;
    return listed ? "cached stack" : NULL;
}

/* Stacks that no robust list led to. Those without guard mappings merge, top to bottom. */
static void claim_other_stacks(struct mr_scene *scene, struct mr_span gap)
{
    struct block block;

    while (gap.end >= gap.start + STACK_MIN && find_block_below(scene, gap.end, &block)) {
        mr_scene_claim(scene, block.span, MR_THREAD_STACKS, MR_EVIDENCE_HEADER,
                       label_without_thread(scene, &block));
        gap.end = block.span.start;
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
                   ((mapping->flags & (MR_MAP_NOHUGEPAGE | MR_MAP_GUARD_REGIONS)) ||
                    guard_of(scene->space, mapping))) {
            for (struct mr_span gap; mr_scene_next_gap(scene, rest, &gap); rest.start = gap.end)
                claim_other_stacks(scene, gap);
        }
    }
}

/* A buffer is filled and a large stack hardly ever is, unless it is locked or has huge pages. */
static bool is_filled(const struct mr_mapping *mapping)
{
    const uint64_t used = mapping->rss + mapping->swap;

    return used > FILLED_STACK_MAX && used > (mapping->end - mapping->start) / 2 &&
           !(mapping->flags & (MR_MAP_LOCKED | MR_MAP_HAS_HUGE));
}

/* A program that names a mapping has said what it is. */
static bool may_guess_at(const struct mr_mapping *mapping)
{
    return may_hold_stacks(mapping) && mapping->name[0] == '\0' && !is_filled(mapping);
}

/* Whether the size is that of several stacks of one usual size, each with a guard. */
static bool is_run_of_stacks(uint64_t size, uint64_t page_size)
{
    for (uint64_t stack = MR_MIB; stack <= USUAL_STACK_MAX; stack *= 2) {
        if (size % (stack + page_size) == 0 || size % (stack + ARM64_GUARD) == 0)
            return true;
    }
    return false;
}

/*
 * Since Linux 6.7, MAP_STACK shows as NOHUGEPAGE. The first kernels that have guard regions do not
 * show them, and then the size must.
 */
static bool is_marked_stack(const struct mr_space *space, const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_NOHUGEPAGE) && may_guess_at(mapping) &&
           (guard_of(space, mapping) || (mapping->flags & MR_MAP_GUARD_REGIONS) ||
            is_run_of_stacks(mapping->end - mapping->start, space->page_size));
}

static bool stacks_are_marked(const struct mr_space *space)
{
    MR_FOR_EACH(mapping, space) {
        if (is_marked_stack(space, mapping))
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

    return guard_size <= MR_MAX(ARM64_GUARD, 3 * page_size) && size <= USUAL_STACK_MAX &&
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

        /* What has merged with a known stack, and could be read, has shown that it is none. */
        if (scene->readable && mapping->swap == 0 &&
            !mr_scene_is_unclaimed(scene, mapping->end - 1))
            continue;
        if (marked ? is_marked_stack(scene->space, mapping)
                   : guard && may_guess_at(mapping) &&
                         has_usual_size(guard, mapping, scene->space->page_size))
            mr_scene_claim(scene,
                           (struct mr_span){guard ? guard->start : mapping->start, mapping->end},
                           MR_THREAD_STACKS, MR_EVIDENCE_SHAPE, NULL);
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
