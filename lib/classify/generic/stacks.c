/*
 * Thread stacks. glibc keeps struct pthread at the top of a thread's stack block, and in it the
 * three words stackblock, stackblock_size and guardsize. Their offset changes between releases, so
 * they are recognised by describing a block that ends just above them. A stack's guard is an
 * inaccessible mapping, or from glibc 2.42 on Linux 6.13 a guard region, which lets neighbouring
 * stacks merge.
 */
#include <stddef.h>

#include "classify/target/read.h"

#define STACK_MIN (16 * MR_KIB) /* PTHREAD_STACK_MIN */
#define GUARD_MAX MR_MIB
#define ABOVE_PTHREAD_MAX MR_MIB /* on arm64, thread-local storage lies there */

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
#define FULL_STACK_MAX (2 * MR_MIB) /* a Java thread fills its stack in a StackOverflowError */

/* The part of struct pthread around its robust list, which is the same from glibc 2.28 to 2.44. */
struct pthread_fields {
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

/* The classifier's state: the live threads of the last sample, by tid. */
struct stacks {
    struct stack *items;
    size_t count, capacity;
};

static bool describes_block(const struct mr_classify_ctx *ctx, const uint64_t words[3],
                            uint64_t address)
{
    const uint64_t base = words[0];
    const uint64_t size = words[1];
    const uint64_t guard = words[2];

    return size >= STACK_MIN && base < address && address - base < size &&
           size - (address - base) <= ABOVE_PTHREAD_MAX && guard < size &&
           guard % ctx->space->page_size == 0 && mr_space_find(ctx->space, base) &&
           mr_space_find(ctx->space, base + size - 1);
}

/* Searches upwards. Returns false if the read fails. `block` is empty if there is none. */
static bool find_block(struct mr_classify_ctx *ctx, uint64_t address, struct block *block)
{
    const struct mr_mapping *mapping = mr_space_find(ctx->space, address);
    uint64_t words[SEARCH_BYTES / sizeof(uint64_t)];

    *block = (struct block){0};
    if (!mapping)
        return false;
    const size_t length = (size_t)MR_MIN(sizeof(words), mapping->end - address);
    if (!mr_read_bytes(ctx, address, words, length))
        return false;

    for (size_t i = 0; i + 3 <= length / sizeof(*words); i++) {
        if (describes_block(ctx, &words[i], address + i * sizeof(*words))) {
            *block =
                (struct block){{words[i], words[i] + words[i + 1]}, address + i * sizeof(*words)};
            break;
        }
    }
    return true;
}

/* A thread keeps its stack for life, so it is read once, and stays known when it is paged out. */
static bool find_stack(struct mr_classify_ctx *ctx, const struct stacks *known, size_t *next,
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
    const bool readable = find_block(ctx, stack->robust_list, &block);

    stack->span = block.span;
    return readable;
}

static void claim_live_threads(struct mr_classify_ctx *ctx, struct stacks *known)
{
    const struct mr_tasks *threads = ctx->target->threads(ctx->target->context);
    struct stacks found = {0};
    size_t next = 0;

    if (!threads || !MR_RESERVE(&found, threads->count))
        return;
    ctx->layout->traits.threads = (uint32_t)threads->count;
    MR_FOR_EACH(thread, threads) {
        struct stack stack = {.tid = thread->tid, .robust_list = thread->robust_list};

        if (!find_stack(ctx, known, &next, &stack))
            continue;
        found.items[found.count++] = stack;
        mr_claim(ctx, stack.span, MR_THREAD_STACKS, MR_EVIDENCE_HEADER,
                 mr_copy_label(ctx, thread->name));
    }
    free(known->items);
    *known = found;
}

/* V8's pages are DONTFORK and have guards of their own; malloc's arenas are NORESERVE. */
static bool may_hold_stacks(const struct mr_mapping *mapping)
{
    return mr_mapping_is_anonymous(mapping) &&
           (mapping->flags & (MR_MAP_WRITE | MR_MAP_DONTFORK | MR_MAP_NORESERVE)) == MR_MAP_WRITE;
}

/* Returns the inaccessible mapping right below, or NULL. */
static const struct mr_mapping *guard_of(const struct mr_space *space,
                                         const struct mr_mapping *mapping)
{
    const struct mr_mapping *below = mapping > space->items ? mapping - 1 : NULL;

    if (!below || below->end != mapping->start || !mr_mapping_is_anonymous(below) ||
        (below->flags & MR_MAP_ACCESS) || mr_mapping_bytes(below) > GUARD_MAX)
        return NULL;
    return below;
}

static bool find_block_below(struct mr_classify_ctx *ctx, uint64_t top, struct block *block)
{
    const uint64_t step = SEARCH_BYTES - 2 * sizeof(uint64_t);

    for (uint64_t depth = SEARCH_BYTES; depth <= DEPTH_MAX && find_block(ctx, top - depth, block);
         depth += step) {
        if (block->span.end == top)
            return true;
    }
    return false;
}

/* Returns the fields' address, or 0. An empty robust list points to itself, as does robust_prev. */
static uint64_t find_pthread_fields(struct mr_classify_ctx *ctx, const struct block *block,
                                    struct pthread_fields *fields)
{
    unsigned char bytes[SEARCH_BYTES];
    const uint64_t start = block->found_at - sizeof(bytes);

    if (!mr_read_bytes(ctx, start, bytes, sizeof(bytes)))
        return 0;
    for (size_t at = 0; at + sizeof(*fields) <= sizeof(bytes); at += sizeof(uint64_t)) {
        const uint64_t list = start + at + offsetof(struct pthread_fields, robust_list);

        memcpy(fields, bytes + at, sizeof(*fields));
        if (fields->robust_list == list && fields->robust_previous == list)
            return start + at;
    }
    return 0;
}

/*
 * There is no label for a thread that runs and whose robust list is hidden from us, for one
 * that a fork left behind, or for a stack that glibc has handed back to the program.
 */
static const char *label_without_thread(struct mr_classify_ctx *ctx, const struct block *block)
{
    struct pthread_fields fields;
    const uint64_t address = find_pthread_fields(ctx, block, &fields);
    uint64_t back;

    if (address == 0 || !(fields.state & STATE_EXITING))
        return NULL;
    if (!(fields.state & STATE_RELEASED))
        return "ended, not joined";
    const bool listed =
        mr_read_word(ctx, fields.next + offsetof(struct pthread_fields, previous), &back) &&
        back == address;
    return listed ? "cached stack" : NULL;
}

/* Finds the stacks that no robust list led to. Without guard mappings, several share a gap. */
static void claim_other_stacks(struct mr_classify_ctx *ctx, struct mr_span gap)
{
    struct block block;

    while (gap.end >= gap.start + STACK_MIN && find_block_below(ctx, gap.end, &block)) {
        mr_claim(ctx, block.span, MR_THREAD_STACKS, MR_EVIDENCE_HEADER,
                 label_without_thread(ctx, &block));
        gap.end = block.span.start;
    }
}

static void claim_by_structure(struct mr_classify_ctx *ctx, void *state)
{
    if (ctx->readable)
        claim_live_threads(ctx, state);
    mr_resolve_claims(ctx);

    MR_FOR_EACH(mapping, ctx->space) {
        struct mr_span rest = mr_mapping_span(mapping);

        if (strcmp(mapping->name, "[stack]") == 0) {
            mr_claim(ctx, rest, MR_THREAD_STACKS, MR_EVIDENCE_NAME, "main thread");
        } else if (ctx->readable && may_hold_stacks(mapping) &&
                   ((mapping->flags & (MR_MAP_NOHUGEPAGE | MR_MAP_GUARD_REGIONS)) ||
                    guard_of(ctx->space, mapping))) {
            for (struct mr_span gap; mr_next_unclaimed(ctx, &rest, &gap);)
                claim_other_stacks(ctx, gap);
        }
    }
}

/* A buffer is often full. A large stack hardly ever is, unless it is locked or has huge pages. */
static bool is_too_full(const struct mr_mapping *mapping)
{
    const uint64_t used = mapping->rss + mapping->swap;

    return used > FULL_STACK_MAX && used > mr_mapping_bytes(mapping) / 2 &&
           !(mapping->flags & (MR_MAP_LOCKED | MR_MAP_HAS_HUGE));
}

/* A program that names a mapping has said what it is. */
static bool may_be_unread_stack(const struct mr_mapping *mapping)
{
    return may_hold_stacks(mapping) && mapping->name[0] == '\0' && !is_too_full(mapping);
}

/* Returns true if the size is that of several stacks of one usual size, each with a guard. */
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
 * show them in VmFlags, so there the size has to decide.
 */
static bool has_stack_flags(const struct mr_space *space, const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_NOHUGEPAGE) && may_be_unread_stack(mapping) &&
           (guard_of(space, mapping) || (mapping->flags & MR_MAP_GUARD_REGIONS) ||
            is_run_of_stacks(mr_mapping_bytes(mapping), space->page_size));
}

static bool kernel_flags_stacks(const struct mr_space *space)
{
    MR_FOR_EACH(mapping, space) {
        if (has_stack_flags(space, mapping))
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
    const uint64_t size = mr_mapping_bytes(mapping);
    const uint64_t guard_size = mr_mapping_bytes(guard);
    const uint64_t unit = 256 * MR_KIB;

    return guard_size <= MR_MAX(ARM64_GUARD, 3 * page_size) && size <= USUAL_STACK_MAX &&
           (size % unit == 0 || (size + guard_size) % unit == 0 ||
            size + guard_size == ARM64_JAVA_STACK);
}

static void claim_by_shape(struct mr_classify_ctx *ctx, void *state)
{
    const bool by_flags = kernel_flags_stacks(ctx->space);

    (void)state;
    /* If struct pthread could be read and was not there, a size alone is no evidence. */
    if (!by_flags && ctx->readable)
        return;
    MR_FOR_EACH(mapping, ctx->space) {
        const struct mr_mapping *guard = guard_of(ctx->space, mapping);

        /* Readable memory that has merged with a known stack was searched, and is no stack. */
        if (ctx->readable && mapping->swap == 0 && !mr_is_unclaimed(ctx, mapping->end - 1))
            continue;
        if (by_flags ? has_stack_flags(ctx->space, mapping)
                     : guard && may_be_unread_stack(mapping) &&
                           has_usual_size(guard, mapping, ctx->space->page_size))
            mr_claim(ctx, (struct mr_span){guard ? guard->start : mapping->start, mapping->end},
                     MR_THREAD_STACKS, MR_EVIDENCE_SHAPE, NULL);
    }
}

static void free_state(void *state)
{
    free(((struct stacks *)state)->items);
}

const struct mr_classifier mr_stacks_classifier = {
    .state_size = sizeof(struct stacks),
    .passes = {[MR_PASS_STRUCTURES] = claim_by_structure, [MR_PASS_SHAPE] = claim_by_shape},
    .free_state = free_state,
};
