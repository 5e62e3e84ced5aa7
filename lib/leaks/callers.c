#include "leaks/callers.h"

#include "base/clock.h"
#include "leaks/unwinder.h"
#include "track/unwind/step.h"

#define SLOT_DISTANCE_MAX 4096
#define MALLOC_FRAMES_MAX 8

/* malloc's inner functions have no symbols, and lie this close before those that have. */
#define INNER_CODE_BYTES (32 * MR_KIB)

/* A block has up to this much more than was asked for; one that is mapped has up to a page more. */
#define ROUNDING_MAX 64
#define MAPPED_BLOCK_MIN (64 * MR_KIB)

#define LARGE_BLOCK_MIN 1024

#define HITS_TO_JUDGE 128
#define HITS_FOR_A_SUSPECTED_MAX 16

/* Every window on functions has the first three, and the next three take turns. */
enum function {
    MALLOC,
    CALLOC,
    REALLOC,
    POSIX_MEMALIGN,
    ALIGNED_ALLOC,
    MEMALIGN,
    FREE
};

static const char *const function_names[MR_MALLOC_FUNCTIONS] = {
    "malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign", "free"};

bool mr_callers_start(struct mr_callers *callers, struct mr_code *code,
                      const struct mr_glibc *glibc)
{
    const struct mr_module *libc = mr_glibc_find_module(code->ctx);
    struct mr_code_range *allocator = &callers->allocator;

    callers->code = code;
    callers->glibc = glibc;
    for (size_t i = 0; i < MR_MALLOC_FUNCTIONS; i++)
        callers->functions[i].name = function_names[i];
    if (libc)
        mr_find_symbols(code->ctx, libc, callers->functions, MR_MALLOC_FUNCTIONS);
    allocator->start = callers->functions[MALLOC].address - INNER_CODE_BYTES;
    for (size_t i = 0; i < MR_MALLOC_FUNCTIONS; i++)
        allocator->end =
            MR_MAX(allocator->end, callers->functions[i].address + callers->functions[i].size);
    return callers->functions[MALLOC].address != 0;
}

const struct mr_suspected_sizes *mr_callers_find_sizes(const struct mr_callers *callers,
                                                       uint64_t least, uint64_t most)
{
    for (size_t i = 0; i < callers->size_count; i++)
        if (callers->sizes[i].smallest <= most && least <= callers->sizes[i].largest)
            return &callers->sizes[i];
    return NULL;
}

void mr_callers_suspect(struct mr_callers *callers, const struct mr_suspect *suspect)
{
    const struct mr_suspected_sizes wanted = {
        suspect->size, suspect->smallest, suspect->largest + MR_GLIBC_ALIGNMENT, mr_clock_now()};
    const struct mr_suspected_sizes *known =
        mr_callers_find_sizes(callers, suspect->size, suspect->size);

    if (known) {
        struct mr_suspected_sizes *sizes = &callers->sizes[known - callers->sizes];

        sizes->smallest = MR_MIN(sizes->smallest, wanted.smallest);
        sizes->largest = MR_MAX(sizes->largest, wanted.largest);
    } else if (callers->size_count < MR_SUSPECTED_SIZES_MAX) {
        callers->sizes[callers->size_count++] = wanted;
    }
}

struct mr_caller *mr_callers_find(struct mr_callers *callers, uint64_t address)
{
    for (size_t i = 0; i < callers->count; i++)
        if (callers->items[i].address == address)
            return &callers->items[i];
    return NULL;
}

bool mr_caller_is_wasteful(const struct mr_caller *caller)
{
    return caller->hits >= HITS_TO_JUDGE &&
           caller->suspected_hits * HITS_FOR_A_SUSPECTED_MAX < caller->hits;
}

static bool step(const struct mr_callers *callers, const struct mr_hit *hit,
                 struct mr_registers *at)
{
    return mr_step(at, mr_code_find_rule(callers->code, at->pc - 1), mr_hit_read_word, (void *)hit);
}

/* `at` is where malloc returns to. */
static void add_caller(struct mr_callers *callers, const struct mr_hit *hit, struct mr_registers at,
                       struct mr_caller caller)
{
    for (struct mr_caller *known; (known = mr_callers_find(callers, at.pc));) {
        known->is_confirmed |= caller.is_confirmed;
        if (caller.result_slot >= 0 && known->result_slot < 0)
            known->result_slot = caller.result_slot;
        if (!mr_caller_is_wasteful(known) || caller.wrapper_count == MR_WRAPPERS_MAX)
            return;
        caller.wrappers[caller.wrapper_count++] = at.pc;
        caller.result_slot = -1;
        caller.is_confirmed = false; /* the wrapper may not pass the block on */
        if (!step(callers, hit, &at))
            return;
    }
    caller.address = at.pc;
    caller.found_at = mr_clock_now();

    /* Guesses may fill only half of the table. */
    if (callers->count < (caller.is_confirmed ? MR_CALLERS_MAX : MR_CALLERS_MAX / 2))
        callers->items[callers->count++] = caller;
}

static uint64_t requested_size(enum function function, const struct mr_hit *hit)
{
    if (function == CALLOC)
        return hit->arguments[0] * hit->arguments[1];
    return hit->arguments[function == MALLOC ? 0 : function == POSIX_MEMALIGN ? 2 : 1];
}

static void visit_call(void *context, const struct mr_hit *hit)
{
    struct mr_callers *callers = context;
    struct mr_registers at = {hit->link, hit->sp, hit->fp, 0};
    enum function function = MALLOC;

    while (function < MEMALIGN && callers->functions[function].address != hit->pc)
        function++;
    if (!MR_HAS_LINK_REGISTER && mr_hit_read_word((void *)hit, hit->sp, &at.pc))
        at.sp += sizeof(at.pc);

    const uint64_t size = requested_size(function, hit), slot = hit->arguments[0] - at.sp;
    const uint64_t pages = size >= MAPPED_BLOCK_MIN ? 2 * callers->code->ctx->space->page_size : 0;

    if (at.pc != 0 && mr_callers_find_sizes(callers, size, size + ROUNDING_MAX + pages) &&
        (function != POSIX_MEMALIGN || slot < SLOT_DISTANCE_MAX))
        add_caller(
            callers, hit, at,
            (struct mr_caller){.result_slot = function == POSIX_MEMALIGN ? (int64_t)slot : -1,
                               .is_confirmed = true});
}

static bool is_in(const struct mr_callers *callers, enum function function, uint64_t pc)
{
    return pc - callers->functions[function].address < callers->functions[function].size;
}

bool mr_callers_visit_access(struct mr_callers *callers, const struct mr_hit *hit)
{
    struct mr_registers at = {hit->pc + 1, hit->sp, hit->fp, hit->link};

    for (int i = 0; i < MALLOC_FRAMES_MAX && mr_code_range_holds(callers->allocator, at.pc); i++) {
        const bool is_outermost = is_in(callers, MALLOC, at.pc) || is_in(callers, CALLOC, at.pc);

        if (is_in(callers, FREE, at.pc) || is_in(callers, POSIX_MEMALIGN, at.pc))
            return true;
        if (!step(callers, hit, &at))
            break;

        /* Some of malloc's functions end in a jump to an inner one, and so have no frame. */
        if (is_outermost || !mr_code_range_holds(callers->allocator, at.pc)) {
            add_caller(callers, hit, at, (struct mr_caller){.result_slot = -1});
            return is_outermost;
        }
    }
    return false;
}

/* The size is not known here, and a call for another may have sorted a free chunk into the bin. */
static void visit_bin(void *callers, const struct mr_hit *hit)
{
    mr_callers_visit_access(callers, hit);
}

static void choose_functions(const struct mr_callers *callers, unsigned turn,
                             struct mr_breakpoint_request *request)
{
    for (enum function function = MALLOC; function < POSIX_MEMALIGN; function++)
        mr_breakpoint_request_add(request, callers->functions[function].address);
    mr_breakpoint_request_add(
        request, callers->functions[POSIX_MEMALIGN + turn % (FREE - POSIX_MEMALIGN)].address);
}

/*
 * Each arena has its own bins. The sizes take turns, and for each the arenas do. A large block that
 * was just freed is taken from the unsorted bin, which many other calls read too.
 */
static void choose_bins(const struct mr_callers *callers, unsigned turn, bool may_be_wide,
                        struct mr_breakpoint_request *request)
{
    const struct mr_glibc *glibc = callers->glibc;
    const uint64_t size = callers->sizes[turn % callers->size_count].fastest;
    const size_t arenas =
        MR_MIN(MR_MAX(callers->code->ctx->layout->traits.arenas, 1), MR_GLIBC_ARENAS_MAX);
    const size_t first = turn / callers->size_count * MR_BREAKPOINTS_MAX % arenas;
    uint64_t arena = glibc->main_arena;

    for (size_t i = 0; arena != 0 && i < first + MR_BREAKPOINTS_MAX; i++) {
        if (i >= first)
            mr_breakpoint_request_add(request, may_be_wide && size >= LARGE_BLOCK_MIN
                                                   ? mr_glibc_unsorted_bin(glibc, arena)
                                                   : mr_glibc_bin_of_size(glibc, arena, size));
        if (!mr_read_word(callers->code->ctx,
                          arena + glibc->state_offset + offsetof(struct mr_glibc_state, next),
                          &arena))
            break;
    }
    request->are_data = request->count > 0;
}

int mr_callers_search(struct mr_callers *callers, struct mr_windows *windows, bool is_wide,
                      int64_t deadline)
{
    const unsigned turn = callers->turn++;
    struct mr_window window = {.request.stack_bytes = MR_CALLERS_STACK_BYTES, .context = callers};

    if (turn % 2 == 0)
        choose_bins(callers, turn / 2, is_wide && rand_r(&callers->seed) % 2, &window.request);
    if (!window.request.are_data)
        choose_functions(callers, turn / 2, &window.request);
    window.visit = window.request.are_data ? visit_bin : visit_call;
    return mr_windows_run(windows, &window, deadline);
}
