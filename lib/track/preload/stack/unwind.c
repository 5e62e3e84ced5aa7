#include "track/preload/stack/unwind.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

#include "track/preload/stack/loader.h"
#include "track/preload/stack/names.h"
#include "track/preload/stack/processor.h"
#include "track/unwind/step.h"

#define INLINE static inline __attribute__((always_inline))

#define STEPS_MAX 256
#define CACHE_BITS 11
#define OWN_STACK_LEAP_MAX (1 << 20)
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* Above the module's number in a frame. */
#define IS_SUPPORT (UINT64_C(1) << 63)
#define IS_TRACKER (UINT64_C(1) << 62)
#define IS_GENERATED (UINT64_C(1) << 61)
_Static_assert(MR_TRACK_MAX_MODULES <= 1 << 13, "the flags need three bits");

/* All that is known of a return address. */
struct location {
    uint64_t frame, rule;
};

/* Threads race to write an entry. One that is torn or outdated fails its check. */
static struct entry {
    _Atomic uint64_t check, frame, rule;
} cache[1 << CACHE_BITS][2];

struct window {
    uintptr_t low, high;
};

/*
 * The part of the thread's own stack that is known to be readable. It lasts as long as the thread.
 * A coroutine's stack does not, so nothing is kept about one.
 */
static __thread struct {
    struct window known;
    uintptr_t floor; /* a page below that was not readable */
} own __attribute__((tls_model("initial-exec")));

struct walk {
    struct mr_registers at;
    struct window readable;
    uint64_t epoch;
};

static __attribute__((noinline)) void explore_own_stack(uintptr_t sp)
{
    if (own.known.high == 0) {
        /* The kernel's random bytes lie atop the first stack, and a descriptor atop each other. */
        const uintptr_t top =
            syscall(SYS_gettid) == getpid() ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();
        own.known.low = mr_readable_page_of(top);
        atomic_signal_fence(memory_order_seq_cst);
        own.known.high = mr_readable_page_of(top) + MR_READABLE_PAGE;
    }
    for (uintptr_t low = own.known.low;
         sp < low && sp > own.floor && low - sp <= OWN_STACK_LEAP_MAX;) {
        low -= MR_READABLE_PAGE;
        if (mr_readable(low))
            own.known.low = low;
        else
            own.floor = low;
    }
}

INLINE struct walk start_walk(void)
{
    const struct mr_registers at = mr_processor_registers();
    const uintptr_t sp = at.sp;
    const uintptr_t page = mr_readable_page_of(sp - 1);

    if (sp < own.known.low || own.known.high == 0)
        explore_own_stack(sp);
    const bool is_own = sp >= own.known.low && sp < own.known.high;
    return (struct walk){
        at, {page, is_own ? own.known.high : page + MR_READABLE_PAGE}, mr_loader_epoch};
}

/* A table or a saved register may be wrong, so no address is trusted. */
INLINE bool read_word(void *context, uintptr_t address, uintptr_t *word)
{
    struct walk *walk = context;

    if (address % sizeof *word != 0)
        return false;
    if (__builtin_expect(address < walk->readable.low || address >= walk->readable.high, 0)) {
        const uintptr_t page = mr_readable_page_of(address);
        if (!mr_readable(page))
            return false;
        if (page != walk->readable.high)
            walk->readable.low = page;
        walk->readable.high = page + MR_READABLE_PAGE;
    }
    *word = *(const uintptr_t *)address; /* NOLINT(performance-no-int-to-ptr) */
    return true;
}

INLINE uint64_t check_of(uintptr_t pc, uint64_t epoch, struct location location)
{
    return (pc + epoch * GOLDEN) ^ (location.frame * UINT64_C(0xff51afd7ed558ccd)) ^
           (location.rule * UINT64_C(0xc4ceb9fe1a85ec53));
}

/* Code in no file is not cached: a library may take its address, and no dlclose would tell. */
static __attribute__((noinline)) struct location compute_and_cache(struct entry set[2],
                                                                   uintptr_t pc, uint64_t epoch)
{
    struct mr_module module;
    struct location location = {mr_track_frame(MR_TRACK_NO_MODULE, 0), 0};
    const bool is_in_file = mr_modules_find(pc - 1, &module);
    struct mr_cfi_rule rule =
        is_in_file ? mr_cfi_find(&module.tables, pc - 1) : (struct mr_cfi_rule){0};

    if (rule.base == MR_CFI_END && mr_processor_returns_from_signal(pc))
        rule.base = MR_CFI_SIGNAL;
    _Static_assert(sizeof rule == sizeof location.rule, "a rule is one word");
    memcpy(&location.rule, &rule, sizeof rule);
    if (!is_in_file)
        return (struct location){IS_GENERATED, location.rule};
    if (module.id != MR_TRACK_NO_MODULE)
        location.frame = mr_track_frame(module.id, pc - module.bias);
    location.frame |= (module.is_support ? IS_SUPPORT : 0) | (module.is_tracker ? IS_TRACKER : 0);

    if (mr_loader_is_stable(epoch)) {
        set[1].check = set[0].check;
        set[1].frame = set[0].frame;
        set[1].rule = set[0].rule;
        set[0].check = check_of(pc, epoch, location);
        set[0].frame = location.frame;
        set[0].rule = location.rule;
    }
    return location;
}

INLINE struct location find_location(const struct walk *walk, uintptr_t pc)
{
    struct entry *set = cache[pc * GOLDEN >> (64 - CACHE_BITS)];

    for (const struct entry *entry = set; entry < set + 2; entry++) {
        const struct location location = {atomic_load_explicit(&entry->frame, memory_order_relaxed),
                                          atomic_load_explicit(&entry->rule, memory_order_relaxed)};
        if (atomic_load_explicit(&entry->check, memory_order_relaxed) ==
            check_of(pc, walk->epoch, location))
            return location;
    }
    return compute_and_cache(set, pc, walk->epoch);
}

INLINE struct mr_cfi_rule rule_of(struct location location)
{
    struct mr_cfi_rule rule;

    memcpy(&rule, &location.rule, sizeof rule);
    return rule;
}

INLINE uint64_t frame_of(struct location location)
{
    return location.frame & ~(IS_SUPPORT | IS_TRACKER | IS_GENERATED);
}

__attribute__((noinline)) uint32_t mr_unwind_owner(void)
{
    struct walk walk = start_walk();
    uint32_t caller = MR_TRACK_NO_MODULE;

    for (size_t steps = 0; steps < STEPS_MAX; steps++) {
        const struct location location = find_location(&walk, walk.at.pc);
        const uint32_t module = mr_track_frame_module(frame_of(location));
        if (!(location.frame & IS_SUPPORT))
            return module != MR_TRACK_NO_MODULE ? module : caller;
        if (caller == MR_TRACK_NO_MODULE && !(location.frame & IS_TRACKER))
            caller = module;
        if (!mr_step(&walk.at, rule_of(location), read_word, &walk))
            break;
    }
    return caller;
}

/* The functions of struct mr_stack_source. */

struct stack_walk {
    struct walk walk;
    struct mr_readable_pages other_pages;
};

static bool read_stack(void *context, uint64_t address, void *bytes, size_t length)
{
    struct stack_walk *both = context;
    const struct window *stack = &both->walk.readable;

    if (length != sizeof(uintptr_t) || address < stack->low || address > stack->high - length)
        return mr_loader_read(&both->other_pages, address, bytes, length);
    memcpy(bytes, (const void *)address, sizeof(uintptr_t)); /* NOLINT(performance-no-int-to-ptr) */
    return true;
}

static struct mr_code_location locate(void *walk, uintptr_t pc)
{
    const struct location location = find_location(walk, pc);

    return (struct mr_code_location){frame_of(location), rule_of(location),
                                     .is_in_file = !(location.frame & IS_GENERATED),
                                     .is_hidden = location.frame & IS_TRACKER};
}

static uint64_t add_name(void *context, const struct mr_track_name *name)
{
    (void)context;
    return mr_names_add(name);
}

static uint32_t find_perf_map(void *context)
{
    (void)context;
    return mr_modules_find_perf_map();
}

static uint64_t find_python_thread(void *context, uintptr_t sp)
{
    (void)context, (void)sp;
    return mr_modules_find_python_thread();
}

__attribute__((noinline)) size_t mr_unwind_stack(uint64_t *frames, size_t capacity)
{
    struct stack_walk both = {.walk = start_walk()};
    const struct mr_stack_source source = {
        .stack = {read_stack, &both},
        .metadata = {mr_loader_read, &both.other_pages},
        .runtimes = &mr_modules_runtimes,
        .context = &both.walk,
        .locate = locate,
        .add_name = add_name,
        .find_perf_map = find_perf_map,
        .find_python_thread = find_python_thread,
    };

    return mr_stack_walk(&source, both.walk.at, frames, capacity);
}
