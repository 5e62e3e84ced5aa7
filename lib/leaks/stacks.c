#include "leaks/stacks.h"

#include "base/clock.h"
#include "base/text.h"
#include "track/unwind/step.h"

#define STACK_BYTES (24 * 1024)
#define STACK_BYTES_TO_FIND 512 /* enough to get out of operator new */
#define SEEN_RETURNS_MAX 65536
#define SLOT_DISTANCE_MAX 4096
#define KEPT_FOR_AN_ANSWER 8
#define CANDIDATES_MAX 32 /* stacks that may turn out to have the same names */

/* A block has up to this much more than was asked for; one that is mapped has up to a page more. */
#define ROUNDING_MAX 64
#define MAPPED_BLOCK_MIN (64 * MR_KIB)

/* Every window of the first kind has the first three, and the others take turns. */
enum function {
    MALLOC,
    CALLOC,
    REALLOC,
    POSIX_MEMALIGN,
    ALIGNED_ALLOC,
    MEMALIGN
};

static const char *const function_names[MR_ALLOCATING_FUNCTIONS] = {
    "malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign"};

int mr_stacks_start(struct mr_stacks *stacks, struct mr_types *types, struct mr_live_target *target,
                    int64_t start, int64_t duration, struct mr_error *error)
{
    struct mr_code *code = types->code;
    const struct mr_module *libc = mr_glibc_find_module(code->ctx);
    const int result =
        mr_windows_start(&stacks->windows, code->process, start, duration, STACK_BYTES);

    stacks->types = types;
    stacks->target = target;
    stacks->unwinder.code = code;
    if (result < 0) {
        mr_breakpoints_describe_failure(error, result);
        return result;
    }
    for (size_t i = 0; i < MR_ALLOCATING_FUNCTIONS; i++)
        stacks->functions[i].name = function_names[i];
    if (libc)
        mr_find_symbols(code->ctx, libc, stacks->functions, MR_ALLOCATING_FUNCTIONS);
    if (stacks->functions[MALLOC].address == 0)
        return mr_error_set(error, -ENOENT,
                            "the program has no symbol for malloc, as it is static and stripped");
    return 0;
}

void mr_stacks_free(struct mr_stacks *stacks)
{
    mr_windows_free(&stacks->windows);
    mr_samples_free(&stacks->samples);
    mr_index_free(&stacks->seen_returns);
}

/* Returns the first range that has a size from `least` to `most`, or NULL. */
static const struct mr_suspected_sizes *find_sizes(const struct mr_stacks *stacks, uint64_t least,
                                                   uint64_t most)
{
    for (size_t i = 0; i < stacks->size_count; i++)
        if (stacks->sizes[i].smallest <= most && least <= stacks->sizes[i].largest)
            return &stacks->sizes[i];
    return NULL;
}

int64_t mr_stacks_sought_since(const struct mr_stacks *stacks, const struct mr_suspect *suspect)
{
    const struct mr_suspected_sizes *sizes = find_sizes(stacks, suspect->size, suspect->size);

    return sizes ? sizes->since : 0;
}

static void suspect_sizes(struct mr_stacks *stacks, const struct mr_suspect *suspect)
{
    const struct mr_suspected_sizes wanted = {
        suspect->smallest, suspect->largest + MR_GLIBC_ALIGNMENT, mr_clock_now()};
    const struct mr_suspected_sizes *known = find_sizes(stacks, suspect->size, suspect->size);

    if (known) {
        struct mr_suspected_sizes *sizes = &stacks->sizes[known - stacks->sizes];

        sizes->smallest = MR_MIN(sizes->smallest, wanted.smallest);
        sizes->largest = MR_MAX(sizes->largest, wanted.largest);
    } else if (stacks->size_count < MR_SUSPECTED_SIZES_MAX) {
        stacks->sizes[stacks->size_count++] = wanted;
    }
}

int mr_stacks_update(struct mr_stacks *stacks, const struct mr_suspects *suspects)
{
    mr_samples_check(&stacks->samples, stacks->types, true);
    stacks->has_answers = true;
    for (const struct mr_suspect *suspect = suspects->items;
         suspect < suspects->items + suspects->count; suspect++) {
        struct mr_ranked_stack best;
        const int count = mr_samples_rank(&stacks->samples, suspect, stacks->return_sites,
                                          mr_clock_now(), &best, 1);

        if (count < 0)
            return count;
        suspect_sizes(stacks, suspect);
        stacks->has_answers &=
            count > 0 && best.site.is_certain && best.site.kept >= KEPT_FOR_AN_ANSWER;
    }
    return 0;
}

int64_t mr_stacks_ready_at(const struct mr_stacks *stacks)
{
    return stacks->size_count > 0 && stacks->samples.count < MR_SAMPLES_MAX
               ? mr_windows_ready_at(&stacks->windows)
               : INT64_MAX;
}

static uint64_t requested_size(enum function function, const struct mr_hit *hit)
{
    if (function == CALLOC)
        return hit->arguments[0] * hit->arguments[1];
    return hit->arguments[function == MALLOC ? 0 : function == POSIX_MEMALIGN ? 2 : 1];
}

/* operator new returns malloc's block, and every `new` in the program would hit a breakpoint in it.
 */
static void leave_operator_new(struct mr_code *code, const struct mr_hit *hit,
                               struct mr_registers *at)
{
    struct mr_registers caller = *at;
    char name[sizeof("_Znw")];

    if (mr_code_find_export(code, at->pc - 1, name, sizeof(name)) && strcmp(name, "_Znw") == 0 &&
        mr_step(&caller, mr_code_find_rule(code, at->pc - 1), mr_hit_read_word, (void *)hit))
        *at = caller;
}

/* Returns false if the address has been considered before. */
static bool is_new_return(struct mr_stacks *stacks, uint64_t address)
{
    const size_t known = stacks->seen_returns.count;

    mr_index_add(&stacks->seen_returns, &address, sizeof(address), SEEN_RETURNS_MAX);
    return stacks->seen_returns.count > known;
}

static bool is_in_cxx_library(const struct mr_code *code, uint64_t address)
{
    const struct mr_code_module *module = mr_code_find(code, address);

    return module && strstr(mr_text_base_name(module->described.path), "c++");
}

static void find_return_site(void *context, const struct mr_hit *hit)
{
    struct mr_stacks *stacks = context;
    struct mr_code *code = stacks->types->code;
    struct mr_registers at = {hit->link, hit->sp, hit->fp, 0};
    enum function function = MALLOC;

    while (function < MEMALIGN && stacks->functions[function].address != hit->pc)
        function++;

    const uint64_t size = requested_size(function, hit);
    const uint64_t rounding =
        ROUNDING_MAX + (size >= MAPPED_BLOCK_MIN ? 2 * code->ctx->space->page_size : 0);

    if (!find_sizes(stacks, size, size + rounding) ||
        stacks->return_site_count == MR_RETURN_SITES_MAX)
        return;
    if (!MR_HAS_LINK_REGISTER && mr_hit_read_word((void *)hit, hit->sp, &at.pc))
        at.sp += sizeof(at.pc);
    if (function != POSIX_MEMALIGN && is_in_cxx_library(code, at.pc))
        leave_operator_new(code, hit, &at);

    const uint64_t slot = hit->arguments[0] - at.sp;

    if (at.pc != 0 && (function != POSIX_MEMALIGN || slot < SLOT_DISTANCE_MAX) &&
        is_new_return(stacks, at.pc))
        stacks->return_sites[stacks->return_site_count++] = (struct mr_return_site){
            at.pc, function == POSIX_MEMALIGN ? (int64_t)slot : -1, .found_at = mr_clock_now()};
}

static bool needs_live_frames(const struct mr_stacks *stacks)
{
    const struct mr_runtimes *runtimes = &stacks->types->code->runtimes;

    return runtimes->python.module.end != 0 || runtimes->go.end != 0;
}

static void sample_block(void *context, const struct mr_hit *hit)
{
    struct mr_stacks *stacks = context;
    struct mr_allocation allocation = {hit->result, hit->time, stacks->window_count};
    uint64_t frames[MR_TRACK_MAX_FRAMES];
    struct mr_block block;
    size_t site = 0, depth = 0;

    while (site + 1 < stacks->return_site_count && stacks->return_sites[site].address != hit->pc)
        site++;
    if (stacks->return_sites[site].result_slot >= 0)
        mr_hit_read_word((void *)hit, hit->sp + (uint64_t)stacks->return_sites[site].result_slot,
                         &allocation.address);
    mr_live_target_refresh(stacks->target);
    if (!mr_samples_note_reuse(&stacks->samples, allocation) ||
        mr_glibc_read_block(stacks->types->code->ctx, allocation.address, &block) <= 0 ||
        !find_sizes(stacks, block.size, block.size))
        return;

    bool is_live = needs_live_frames(stacks) && mr_windows_is_waiting(&stacks->windows);

    if (is_live)
        depth = mr_unwinder_walk(&stacks->unwinder, hit, true, frames);
    is_live = is_live && mr_windows_is_waiting(&stacks->windows);
    if (!is_live)
        depth = mr_unwinder_walk(&stacks->unwinder, hit, false, frames);
    stacks->failure = stacks->failure
                          ?: mr_samples_add(&stacks->samples, allocation, block.size, frames, depth,
                                            site, is_live || !needs_live_frames(stacks));
}

static void add_address(struct mr_window *window, uint64_t address)
{
    for (size_t i = 0; i < window->count; i++)
        address = window->addresses[i] == address ? 0 : address;
    if (address != 0)
        window->addresses[window->count++] = address;
}

static int find_return_sites(struct mr_stacks *stacks, int64_t deadline)
{
    struct mr_window window = {
        .stack_bytes = STACK_BYTES_TO_FIND, .visit = find_return_site, .context = stacks};
    const size_t others = MR_ALLOCATING_FUNCTIONS - POSIX_MEMALIGN;

    for (enum function function = MALLOC; function < POSIX_MEMALIGN; function++)
        add_address(&window, stacks->functions[function].address);
    add_address(&window,
                stacks->functions[POSIX_MEMALIGN + stacks->finding_windows++ % others].address);
    return mr_windows_run(&stacks->windows, &window, deadline);
}

/* Takes the return sites that have had the fewest windows. */
static int follow_return_sites(struct mr_stacks *stacks, int64_t deadline)
{
    struct mr_window window = {.stack_bytes = STACK_BYTES,
                               .preempts = needs_live_frames(stacks),
                               .visit = sample_block,
                               .context = stacks};
    struct mr_return_site *chosen[MR_BREAKPOINTS_MAX];
    uint64_t taken = 0;

    for (; window.count < MR_MIN(stacks->return_site_count, MR_BREAKPOINTS_MAX); window.count++) {
        size_t best = SIZE_MAX;

        for (size_t i = 0; i < stacks->return_site_count; i++)
            if (!(taken >> i & 1) && (best == SIZE_MAX || stacks->return_sites[i].windows <
                                                              stacks->return_sites[best].windows))
                best = i;
        taken |= UINT64_C(1) << best % MR_RETURN_SITES_MAX;
        chosen[window.count] = &stacks->return_sites[best];
        window.addresses[window.count] = chosen[window.count]->address;
    }
    mr_unwinder_forget(&stacks->unwinder);

    const int result = mr_windows_run(&stacks->windows, &window, deadline);

    for (size_t i = 0; i < window.count; i++) {
        chosen[i]->windows++;
        chosen[i]->open_time += window.open_time;
    }
    mr_live_target_refresh(stacks->target);
    mr_samples_check(&stacks->samples, stacks->types, false);
    return result;
}

/*
 * Until each suspect has its stack, that may be one that has not been found yet, and finding gets
 * two thirds of the cost. A return site that has had no window goes first.
 */
int mr_stacks_run_window(struct mr_stacks *stacks, int64_t deadline)
{
    const size_t sites = stacks->return_site_count;
    const bool follows = sites > 0 && (stacks->return_sites[sites - 1].windows == 0 ||
                                       stacks->owed_to_following >= 0);
    const int64_t before = stacks->windows.cost;
    const int result = (follows ? follow_return_sites : find_return_sites)(stacks, deadline);
    const int64_t cost = stacks->windows.cost - before;

    stacks->window_count++;
    if (sites > 0)
        stacks->owed_to_following += follows ? -cost : stacks->has_answers ? 2 * cost : cost / 2;
    return stacks->failure ?: result;
}

/* Stacks with the same names are one site, as when a method was first interpreted and then
 * compiled. */
static int add_site(struct mr_suspect *suspect, struct mr_leak_site site, const char *answer,
                    struct mr_origins **origins)
{
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    struct mr_origin origin = {.id = (uint32_t)mr_origins_count(*origins)};

    mr_naming_unpack(answer, &origin, frames);
    site.origin = mr_origins_keep(origins, &origin);
    if (!site.origin)
        return -ENOMEM;
    for (struct mr_leak_site *known = suspect->sites; known < suspect->sites + suspect->site_count;
         known++) {
        if (mr_origin_compare(known->origin, site.origin) == 0) {
            known->sampled += site.sampled;
            known->kept += site.kept;
            return 0;
        }
    }
    if (suspect->site_count < MR_LEAK_SITES_MAX)
        suspect->sites[suspect->site_count++] = site;
    return 0;
}

int mr_stacks_explain(struct mr_stacks *stacks, struct mr_suspect *suspect,
                      struct mr_origins **origins)
{
    struct mr_naming *naming = &stacks->types->code->naming;
    struct mr_ranked_stack ranked[CANDIDATES_MAX];
    const int count = mr_samples_rank(&stacks->samples, suspect, stacks->return_sites,
                                      mr_clock_now(), ranked, CANDIDATES_MAX);

    naming->requests.count = 0;
    if (count < 0 || !MR_EXTEND(&naming->requests, (size_t)count))
        return -ENOMEM;
    for (int i = 0; i < count; i++) {
        naming->requests.items[i].depth = ranked[i].frames->length / sizeof(uint64_t);
        memcpy(naming->requests.items[i].frames, ranked[i].frames->bytes, ranked[i].frames->length);
    }

    int result = mr_code_run_naming(stacks->types->code);

    for (int i = 0; i < count && result == 0; i++)
        result = add_site(suspect, ranked[i].site,
                          naming->answers.data + naming->requests.items[i].offset, origins);
    return result;
}
