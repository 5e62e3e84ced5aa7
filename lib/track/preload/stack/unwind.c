#include "track/preload/stack/unwind.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

#include "track/preload/stack/cfi.h"
#include "track/preload/stack/loader.h"
#include "track/preload/stack/processor.h"

#define INLINE static inline __attribute__((always_inline))

#define STEPS_MAX 256
#define CACHE_BITS 11
#define OWN_STACK_LEAP_MAX (1 << 20)
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* Above the module's number in a frame. */
#define IS_SUPPORT (UINT64_C(1) << 63)
#define IS_TRACKER (UINT64_C(1) << 62)
_Static_assert(MR_TRACK_MAX_MODULES <= 1 << 14, "the flags need two bits");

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
INLINE bool read_word(struct walk *walk, uintptr_t address, uintptr_t *word)
{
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
    struct mr_cfi_rule rule = is_in_file ? mr_cfi_find(&module, pc - 1) : (struct mr_cfi_rule){0};

    if (rule.base == MR_CFI_END && mr_processor_returns_from_signal(pc))
        rule.base = MR_CFI_SIGNAL;
    _Static_assert(sizeof rule == sizeof location.rule, "a rule is one word");
    memcpy(&location.rule, &rule, sizeof rule);
    if (!is_in_file)
        return location;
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

INLINE struct location find_location(const struct walk *walk)
{
    struct entry *set = cache[walk->at.pc * GOLDEN >> (64 - CACHE_BITS)];

    for (const struct entry *entry = set; entry < set + 2; entry++) {
        const struct location location = {atomic_load_explicit(&entry->frame, memory_order_relaxed),
                                          atomic_load_explicit(&entry->rule, memory_order_relaxed)};
        if (atomic_load_explicit(&entry->check, memory_order_relaxed) ==
            check_of(walk->at.pc, walk->epoch, location))
            return location;
    }
    return compute_and_cache(set, walk->at.pc, walk->epoch);
}

INLINE bool leave_signal_handler(struct walk *walk)
{
    const uintptr_t frame = walk->at.sp;

    if (!read_word(walk, frame + MR_SIGNAL_PC, &walk->at.pc) ||
        !read_word(walk, frame + MR_SIGNAL_FP, &walk->at.fp) ||
        !read_word(walk, frame + MR_SIGNAL_SP, &walk->at.sp) ||
        (MR_HAS_LINK_REGISTER && !read_word(walk, frame + MR_SIGNAL_LINK, &walk->at.link)))
        return false;
    walk->at.pc++; /* as if the interrupted instruction were a call */
    return true;
}

INLINE bool step(struct walk *walk, struct location location)
{
    struct mr_cfi_rule rule;

    memcpy(&rule, &location.rule, sizeof rule);
    if (rule.base == MR_CFI_END)
        return false;
    if (rule.base == MR_CFI_SIGNAL)
        return leave_signal_handler(walk);

    uintptr_t cfa = (rule.base == MR_CFI_SP ? walk->at.sp : walk->at.fp) + (uintptr_t)rule.offset;
    if (rule.base == MR_CFI_REALIGNED) {
        if (!read_word(walk, cfa, &cfa) || !read_word(walk, walk->at.fp, &walk->at.fp))
            return false;
    } else if (rule.fp_at == MR_CFI_FP_LOST) {
        walk->at.fp = 0;
    } else if (rule.fp_at != MR_CFI_FP_KEPT &&
               !read_word(walk, cfa + (uintptr_t)(rule.return_at + rule.fp_at) * sizeof cfa,
                          &walk->at.fp)) {
        return false;
    }
    if (MR_HAS_LINK_REGISTER && rule.return_at == MR_CFI_RETURN_IN_LINK)
        walk->at.pc = walk->at.link;
    else if (cfa <= walk->at.sp ||
             !read_word(walk, cfa + (uintptr_t)rule.return_at * sizeof cfa, &walk->at.pc))
        return false;
    walk->at.sp = cfa;
    walk->at.pc = mr_processor_strip_signature(walk->at.pc);
    walk->at.link = 0;
    return walk->at.pc != 0;
}

INLINE uint64_t frame_of(struct location location)
{
    return location.frame & ~(IS_SUPPORT | IS_TRACKER);
}

__attribute__((noinline)) uint32_t mr_unwind_owner(void)
{
    struct walk walk = start_walk();
    uint32_t caller = MR_TRACK_NO_MODULE;

    for (size_t steps = 0; steps < STEPS_MAX; steps++) {
        const struct location location = find_location(&walk);
        const uint32_t module = mr_track_frame_module(frame_of(location));
        if (!(location.frame & IS_SUPPORT))
            return module != MR_TRACK_NO_MODULE ? module : caller;
        if (caller == MR_TRACK_NO_MODULE && !(location.frame & IS_TRACKER))
            caller = module;
        if (!step(&walk, location))
            break;
    }
    return caller;
}

__attribute__((noinline)) size_t mr_unwind_stack(uint64_t *frames, size_t capacity)
{
    struct walk walk = start_walk();
    size_t count = 0;

    for (size_t steps = 0; steps < STEPS_MAX && count < capacity; steps++) {
        const struct location location = find_location(&walk);
        if (!(location.frame & IS_TRACKER))
            frames[count++] = frame_of(location);
        if (!step(&walk, location))
            break;
    }
    return count;
}
