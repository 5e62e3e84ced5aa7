#include "leaks/leaks.h"

#include "base/clock.h"
#include "classify/classify.h"
#include "leaks/stacks.h"
#include "proc/command.h"
#include "proc/privilege.h"

#define INTERVALS 60
#define SLOW_INTERVALS 20 /* where 60 would keep us busy for more than a quarter of the time */
#define START_UP_MAX (2 * MR_SECOND)
#define START_UP_PAUSE (50 * MR_MILLISECOND)
#define SLEEP_MAX (50 * MR_MILLISECOND)
#define OTHER_RISE_MIN (4 * (int64_t)MR_MIB)

struct run {
    struct mr_leaks *leaks;
    const struct mr_leaks_request *request;
    const struct mr_process *process;
    int64_t start;
    unsigned seed;
    bool has_ended; /* the process has exited or called exec */

    struct mr_space_ref program;
    struct mr_live_classifier classifier;
    struct mr_space space;
    struct mr_layout layout;
    struct mr_code code;
    struct mr_types types;
    struct mr_census census;
    struct mr_stacks stacks;
    uint64_t anonymous[MR_CENSUSES_MAX]; /* resident or in swap, at each census */
};

static void free_runp(struct run **pointer)
{
    struct run *run = *pointer;

    if (!run)
        return;
    mr_stacks_free(&run->stacks);
    mr_census_free(&run->census);
    mr_types_free(&run->types);
    mr_code_free(&run->code);
    mr_live_classifier_free(&run->classifier);
    mr_space_ref_close(&run->program);
    mr_layout_free(&run->layout);
    mr_space_free(&run->space);
    mr_freep(pointer);
}

void mr_leaks_free(struct mr_leaks *leaks)
{
    for (size_t i = 0; i < leaks->suspects.count; i++)
        free(leaks->suspects.items[i].type_name);
    mr_origins_releasep(&leaks->origins);
    mr_warnings_free(&leaks->warnings);
    mr_target_free(&leaks->target);
}

static bool is_same_program(const struct run *run)
{
    return mr_space_ref_is_current(&run->program, run->process);
}

static int check_malloc(const struct run *run, struct mr_error *error)
{
    const struct mr_glibc *glibc = mr_classify_glibc(run->classifier.state);
    const char *allocator = run->layout.malloc.allocator;
    const pid_t pid = run->process->pid;

    if (mr_space_is_32_bit(&run->space))
        return mr_error_set(error, -ENOTSUP,
                            "process %d is a 32-bit program, whose malloc is not read", pid);
    if (!mr_classify_context(run->classifier.state)->readable)
        return mr_error_set(error, -EACCES, "the memory of process %d may not be read. %s", pid,
                            mr_privilege_memory_remedy());
    if (allocator && strcmp(allocator, "glibc") != 0)
        return mr_error_set(error, -ENOTSUP,
                            "process %d uses %s, and a census reads only glibc's malloc. Start it "
                            "with 'memrecorder --track=detail', or use that allocator's profiler",
                            pid, allocator);
    if (run->census.count == 0 &&
        (!glibc->has_params || run->layout.unrecognised[MR_MALLOC_ARENAS] ||
         (glibc->params.sbrk_base != 0 && glibc->main_arena == 0)))
        return mr_error_set(
            error, -ENOENT,
            "glibc's malloc was not found in process %d: the program does not use it, "
            "its state is in swap, or its layout is not known. 'memrecorder --pid %d' "
            "says what else grows",
            pid, pid);
    return 0;
}

/* A process that has exited or called exec sets `has_ended`, and is no error. */
static int take_census(struct run *run, struct mr_error *error)
{
    const struct mr_classify_options options = {
        .exhaustive = true, .join_heap = true, .for_census = true};
    struct mr_census *census = &run->census;
    const int64_t start = mr_clock_now();
    int result = census->count == 0 ? mr_space_ref_open(&run->program, run->process) : 0;

    if (result == 0)
        result =
            mr_live_classify(&run->classifier, run->process, &options, &run->space, &run->layout);
    if (result == -EACCES)
        return mr_error_set(error, result, "the memory of process %d may not be read. %s",
                            run->process->pid, mr_privilege_smaps_remedy(run->process));
    run->has_ended =
        result == -ESRCH || result == -EAGAIN || (result == 0 && !is_same_program(run));
    if (run->has_ended || result < 0)
        return run->has_ended ? 0 : result;
    result = check_malloc(run, error);
    if (result < 0)
        return result;

    struct mr_classify_ctx *ctx = mr_classify_context(run->classifier.state);

    mr_live_target_refresh(run->classifier.target);
    result =
        mr_code_update(&run->code, ctx)
            ?: mr_census_take(census, ctx, mr_classify_glibc(run->classifier.state), &run->types);
    run->has_ended = !is_same_program(run);
    if (result < 0 || run->has_ended)
        return result;
    MR_FOR_EACH(mapping, &run->space)
        run->anonymous[census->count] += mapping->anonymous + mapping->swap;
    census->times[census->count++] = (start + mr_clock_now()) / 2 - run->start;
    run->leaks->target.runtime = run->layout.runtime;
    run->leaks->swapped_bytes = census->swapped_bytes;
    return 0;
}

static void give_up_stacks(struct run *run, int cause)
{
    run->leaks->has_breakpoints = false;
    mr_warnings_add(
        &run->leaks->warnings, "stacks_unavailable", "--stacks cannot set its breakpoints. %s",
        cause == -ENOEXEC ? "The program is static and stripped, so malloc has no symbol."
                          : mr_breakpoints_remedy(cause));
}

static void start_stacks(struct run *run)
{
    const int result = mr_stacks_start(&run->stacks, &run->types, &run->classifier, run->start,
                                       run->request->duration);

    run->leaks->has_breakpoints = true;
    if (result < 0)
        give_up_stacks(run, result);
}

/*
 * Returns -ESRCH if the program has ended. That every chosen thread has just exited is no failure.
 */
static int run_window(struct run *run, int64_t deadline)
{
    const int result = is_same_program(run) ? mr_stacks_run_window(&run->stacks, deadline) : 0;

    if (!is_same_program(run))
        return -ESRCH;
    if (result < 0 && result != -ESRCH)
        give_up_stacks(run, result);
    return 0;
}

static void wait_for_census(struct run *run, int64_t due)
{
    int result = 0;

    for (int64_t now; result == 0 && (now = mr_clock_now()) < due && !*run->request->interrupted;) {
        const bool has_samples = run->leaks->has_breakpoints && run->stacks.samples.count > 0;
        const int64_t ready =
            run->leaks->has_breakpoints ? mr_stacks_ready_at(&run->stacks) : INT64_MAX;
        const int64_t sleep_max = has_samples ? MR_MILLISECOND : SLEEP_MAX;

        if (ready <= now)
            result = run_window(run, due);
        else
            result = mr_process_sleep(run->process, MR_MIN(MR_MIN(ready, due) - now, sleep_max));
        if (has_samples)
            mr_stacks_check_some(&run->stacks);
    }
}

/* A suspect that shows late still gets a quarter of the duration for its stack. */
static int64_t end_of_run(const struct run *run)
{
    const struct mr_suspects *suspects = &run->leaks->suspects;
    const int64_t end = run->start + run->request->duration, quarter = run->request->duration / 4;
    const uint64_t size = suspects->items[0].size;
    const struct mr_suspected_sizes *sought =
        run->leaks->has_breakpoints && suspects->count > 0
            ? mr_callers_find_sizes(&run->stacks.callers, size, size)
            : NULL;

    return sought && sought->since > end - quarter ? sought->since + quarter : end;
}

/*
 * On a busy machine a census mostly waits for a CPU. Spacing them by that time would delay the
 * first suspect, and leave little of the run for its stack. So it counts only once windows need the
 * time between them.
 */
static int64_t interval_of_censuses(const struct run *run, int64_t wall, int64_t cpu)
{
    const int64_t duration = run->request->duration;
    const int64_t cost = run->stacks.callers.size_count > 0 ? wall : cpu;

    return MR_MAX(MR_MAX(duration / INTERVALS, MR_MIN(4 * cost, duration / SLOW_INTERVALS)),
                  wall + wall / 4);
}

/* Censuses at even times could follow a sawtooth at a slightly different period, and see a ramp. */
static int64_t time_of_next_census(struct run *run, int64_t last, int64_t interval)
{
    const int64_t end = end_of_run(run);
    const int64_t next = last + interval * (75 + rand_r(&run->seed) % 51) / 100;

    return run->census.count + 1 >= MR_CENSUSES_MIN && next > end - interval / 2 ? end : next;
}

static int watch(struct run *run, struct mr_error *error)
{
    struct mr_leaks *leaks = run->leaks;

    for (;;) {
        const int64_t start = mr_clock_now(), start_cpu = mr_clock_process_cpu();
        int result = take_census(run, error);

        if (result < 0 || run->has_ended)
            return result;

        const int64_t wall = mr_clock_now() - start, cpu = mr_clock_process_cpu() - start_cpu;

        if (run->census.count == 1 && run->request->stacks)
            start_stacks(run);
        if (leaks->has_breakpoints)
            result = mr_suspects_find(&leaks->suspects, &run->census, run->census.count, &run->types)
                         ?: mr_stacks_update(&run->stacks, &leaks->suspects)
                                ?: mr_code_run_naming(&run->code);
        if (result < 0 || *run->request->interrupted || run->census.count == MR_CENSUSES_MAX ||
            (start >= end_of_run(run) && run->census.count >= MR_CENSUSES_MIN))
            return result;
        wait_for_census(run, time_of_next_census(run, start, interval_of_censuses(run, wall, cpu)));
    }
}

static uint64_t total_bytes(const struct mr_census *census, size_t number)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(kind, &census->kinds)
        bytes += kind->bytes[number];
    return bytes;
}

/* Many programs free their memory just before they exit, and those censuses are left out. */
static size_t count_before_teardown(const struct mr_census *census)
{
    size_t count = census->count;

    while (count > census->count - census->count / 4 &&
           total_bytes(census, count - 1) < total_bytes(census, count - 2))
        count--;
    return count;
}

static void warn_of_run(struct run *run, size_t count)
{
    struct mr_leaks *leaks = run->leaks;
    int64_t since;
    const double other_rate =
        mr_series_growth(run->census.times, run->anonymous, count, OTHER_RISE_MIN, &since);

    if (run->has_ended)
        mr_warnings_add(&leaks->warnings, "target_ended",
                        "the process exited or called exec after %s",
                        mr_units_duration(leaks->duration).text);
    if (leaks->swapped_bytes > 0)
        mr_warnings_add(&leaks->warnings, "malloc_incomplete",
                        "%s of malloc's heaps are in swap, and were left there. Blocks that went "
                        "there before the run are not counted",
                        mr_units_size(leaks->swapped_bytes).text);
    if (leaks->suspects.count == 0 && other_rate > 0)
        mr_warnings_add(&leaks->warnings, "growth_outside_blocks",
                        "anonymous memory grows by %s/s, but not in malloc's blocks. 'memrecorder "
                        "--pid %d' says where",
                        mr_units_size((uint64_t)other_rate).text, run->process->pid);
}

static void warn_of_stacks(struct run *run)
{
    struct mr_leaks *leaks = run->leaks;

    for (const struct mr_suspect *suspect = leaks->suspects.items;
         suspect < leaks->suspects.items + leaks->suspects.count; suspect++) {
        if (suspect->site_count == 0 && leaks->has_breakpoints)
            mr_warnings_add(
                &leaks->warnings, "stack_not_found",
                "no allocation of the blocks of %s was caught, as they are rare among "
                "the calls of malloc or come from short-lived threads. Raise --duration",
                mr_units_size(suspect->size).text);
        else if (suspect->site_count > 0 && !suspect->sites[0].is_whole)
            mr_warnings_add(&leaks->warnings, "stack_incomplete",
                            "a stack may lack its Python or Go frames, which are read while the "
                            "thread waits for its processor. Run as root or with CAP_SYS_NICE");
    }
    if (run->code.naming.problem[0])
        mr_warnings_add(&leaks->warnings, "track_symbols", "some frames have no names: %s",
                        run->code.naming.problem);
}

static int conclude(struct run *run, struct mr_error *error)
{
    struct mr_leaks *leaks = run->leaks;
    const size_t count = run->has_ended ? count_before_teardown(&run->census) : run->census.count;

    if (count < MR_CENSUSES_MIN)
        return mr_error_set(error, -ECANCELED,
                            "%s after %zu of the %d censuses that a verdict needs",
                            run->has_ended ? "the process exited or called exec" : "interrupted",
                            count, MR_CENSUSES_MIN);
    leaks->censuses = count;
    leaks->duration = mr_clock_now() - run->start;
    leaks->hits = run->stacks.windows.hits;
    leaks->hit_cost = run->stacks.windows.cost;
    MR_FOR_EACH(kind, &run->census.kinds) {
        leaks->bytes += kind->bytes[count - 1];
        leaks->blocks += kind->bytes[count - 1] / kind->size;
    }

    int result = mr_suspects_find(&leaks->suspects, &run->census, count, &run->types);

    for (size_t i = 0; i < leaks->suspects.count && result == 0; i++) {
        struct mr_suspect *suspect = &leaks->suspects.items[i];

        suspect->evidence = mr_types_evidence(&run->types, suspect->type);
        result = mr_types_name(&run->types, suspect->type, &suspect->type_name);
        if (result == 0 && run->stacks.samples.count > 0)
            result = mr_stacks_explain(&run->stacks, suspect, &leaks->origins);
    }
    warn_of_run(run, count);
    warn_of_stacks(run);
    return result;
}

static int try_run(struct mr_leaks *leaks, const struct mr_process *process, struct mr_error *error)
{
    MR_CLEANUP(free_runp) struct run *run = calloc(1, sizeof(*run));

    error->message[0] = '\0';
    if (!run)
        return -ENOMEM;
    run->leaks = leaks;
    run->request = &leaks->request;
    run->process = run->code.process = process;
    run->program = MR_SPACE_REF_NONE;
    run->start = mr_clock_now();
    run->seed = (unsigned)run->start;
    run->types.code = &run->code;
    run->census.keeps_contents = leaks->request.contents;
    mr_warnings_free(&leaks->warnings);
    (void)mr_command_peek(process, &leaks->target); /* the first census names a cause */
    return watch(run, error) ?: conclude(run, error);
}

/*
 * A process that was just started may be a script that is about to call exec, or still in the
 * loader.
 */
int mr_leaks_find(struct mr_leaks *leaks, const struct mr_process *process,
                  const struct mr_leaks_request *request, struct mr_error *error)
{
    const int64_t deadline = mr_clock_now() + START_UP_MAX;
    int result;

    leaks->request = *request;
    do
        result = try_run(leaks, process, error);
    while ((result == -ENOENT || result == -ECANCELED) && !*request->interrupted &&
           mr_clock_now() < deadline && mr_process_sleep(process, START_UP_PAUSE) == 0);
    if (result < 0 && !error->message[0])
        mr_error_set_errno(error, result, "cannot take a census of process %d", process->pid);
    return result;
}
