#include "random_run.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/units.h"

#define SLOTS 6
#define ORIGINS_MAX 12
#define DEPTH_MAX 4

static const char *const texts[] = {
    "java",           "load",
    MR_PHASE_STARTUP, "a \"b\" \\ c",
    "x\ny\t",         "<b>&amp;</b>",
    "é漢😀",           "a name that is longer than any phase's may be: éééééééééééééé",
};

static const struct mr_counter counters[] = {
    {"heap_used", .category = MR_HEAP},
    {"heap_live", .category = MR_HEAP, .basis = MR_BASIS_FULL},
    {"nmt.gc", .category = MR_GC_DATA},
    {"malloc_free", .category = MR_MALLOC_ARENAS},
};

struct run {
    struct random_run options;
    struct chance *chance;
    struct mr_sink sink;
    uint32_t kinds;
    int64_t now;
    pid_t last_pid;
    pid_t pids[SLOTS]; /* 0 where the slot is free */
    struct mr_usage categories[MR_CATEGORY_COUNT];
    uint32_t origin_count;
    uint64_t oom_kills;
};

static void send_event(struct run *run, struct mr_event event)
{
    event.time = run->now;
    run->kinds |= UINT32_C(1) << event.kind;
    assert_int_equal(run->sink.take(run->sink.context, &event), 0);
}

static bool one_in(struct run *run, uint64_t count)
{
    return chance_one_in(run->chance, count);
}

static uint32_t below(struct run *run, uint32_t bound)
{
    return (uint32_t)chance_below(run->chance, bound);
}

static bool fails(struct run *run)
{
    return run->options.gaps && one_in(run, 8);
}

/* Up to 1 TiB. */
static uint64_t any_size(struct run *run)
{
    return chance_magnitude(run->chance, 30) * MR_KIB;
}

static uint64_t size_or_absent(struct run *run)
{
    return fails(run) ? MR_ABSENT : any_size(run);
}

static const char *any_text(struct run *run)
{
    return CHANCE_PICK(run->chance, texts);
}

/* The kernel gives a process 15 bytes of anything. */
static const char *any_name(struct run *run)
{
    static const char *const names[] = {"java", "a) b", "", "\"\\\n", "é"};

    if (run->options.raw_names && one_in(run, 3))
        return one_in(run, 2) ? "\xff\xfe" : "cut \xe6\xbc";
    return CHANCE_PICK(run->chance, names);
}

static void send_start(struct run *run)
{
    char *command[] = {(char *)any_text(run), NULL, NULL};
    struct mr_start start = {.pid = 100, .page_size = 4096, .kernel = "6.1.0"};

    command[1] = (char *)any_name(run);
    start.command = one_in(run, 4) ? NULL : command;
    start.launched = one_in(run, 2);
    start.detail = (enum mr_detail)below(run, MR_DETAIL_COUNT);
    start.interval = (1 + below(run, 5000)) * MR_MILLISECOND;
    start.unix_seconds = below(run, UINT32_MAX);
    start.cgroup = (struct mr_cgroup_name){"/a", "1f", .is_target = one_in(run, 2)};
    (void)snprintf(start.cgroup.container, sizeof(start.cgroup.container), "%s", any_name(run));
    send_event(run, (struct mr_event){.kind = MR_EVENT_START, .start = &start});
    run->pids[0] = run->last_pid = start.pid;
    send_event(run, (struct mr_event){.kind = MR_EVENT_JOIN, .join = {0, start.pid, "sh"}});
}

static void send_readings(struct run *run, bool of_all)
{
    struct mr_reading readings[SLOTS];
    size_t count = 0;

    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        if (!run->pids[slot] || (!of_all && one_in(run, 2)))
            continue;
        readings[count] = (struct mr_reading){.slot = slot, .rss = size_or_absent(run)};
        readings[count++].swap = one_in(run, 2) ? 0 : size_or_absent(run);
    }
    send_event(run, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = {readings, count}});
}

static void send_light(struct run *run)
{
    send_readings(run, false);
}

/* Adds a process, or renames one. */
static void send_join(struct run *run)
{
    const uint32_t slot = below(run, SLOTS);

    if (!run->pids[slot])
        run->pids[slot] = ++run->last_pid;
    send_event(run, (struct mr_event){.kind = MR_EVENT_JOIN,
                                      .join = {slot, run->pids[slot], any_name(run)}});
}

/* The root process never leaves. */
static void send_leave(struct run *run)
{
    const uint32_t slot = 1 + below(run, SLOTS - 1);

    if (run->pids[slot])
        send_event(run, (struct mr_event){.kind = MR_EVENT_LEAVE, .leave = slot});
    run->pids[slot] = 0;
}

static void send_peak(struct run *run)
{
    const uint32_t slot = below(run, SLOTS);

    if (run->pids[slot])
        send_event(run, (struct mr_event){.kind = MR_EVENT_PEAK, .peak = {slot, any_size(run)}});
}

static void send_shifts(struct run *run)
{
    struct mr_shifts shifts = {.count = 1 + below(run, 3)};

    for (size_t i = 0; i < shifts.count; i++) {
        struct mr_shift_region *place = &shifts.items[i].region;

        shifts.items[i].bytes = (int64_t)any_size(run);
        shifts.items[i].bytes *= one_in(run, 4) ? -1 : 1;
        place->pid = run->pids[0] + (pid_t)below(run, 2);
        place->category = one_in(run, 2) ? MR_HEAP : below(run, MR_CATEGORY_COUNT);
        place->start = (uint64_t)below(run, 4) << 62;
        place->end = place->start + (1 + below(run, 2)) * MR_GIB;
        (void)snprintf(place->label, sizeof(place->label), "%s",
                       one_in(run, 2) ? "" : any_text(run));
    }
    send_event(run, (struct mr_event){.kind = MR_EVENT_SHIFTS, .shifts = &shifts});
}

/* The heap leaks, so that the reports have some growth. */
static void move_categories(struct run *run, struct mr_heavy *heavy)
{
    run->categories[MR_HEAP].rss = (uint64_t)(run->now / MR_MICROSECOND) * MR_KIB;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        struct mr_usage *usage = &run->categories[i];

        if (i != MR_HEAP && one_in(run, 6)) {
            usage->rss = any_size(run);
            usage->pss = size_or_absent(run);
            usage->swap = size_or_absent(run);
        }
        heavy->categories[i] = *usage;
        if (i == MR_GC_DATA && fails(run))
            heavy->categories[i] = MR_USAGE_ABSENT;
        else
            heavy->metrics[MR_RSS] += usage->rss;
    }
}

static void send_heavy(struct run *run)
{
    struct mr_counter present[MR_COUNT_OF(counters)];
    struct mr_process_pss walked[SLOTS];
    struct mr_heavy heavy = {
        .reused = one_in(run, 4), .counters.items = present, .processes.items = walked};

    heavy.extra = one_in(run, 4);
    heavy.estimated = heavy.reused && one_in(run, 3);
    heavy.classified = !fails(run);
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        heavy.metrics[i] = i == MR_RSS && heavy.classified ? 0 : size_or_absent(run);
    if (heavy.classified) {
        heavy.runtime = MR_RUNTIME_NATIVE + below(run, MR_RUNTIME_COUNT - MR_RUNTIME_NATIVE);
        heavy.traits = (struct mr_traits){.allocator = "glibc",
                                          .arenas = (uint32_t)below(run, 8),
                                          .heap_size_given = one_in(run, 2)};
        move_categories(run, &heavy);
        if (one_in(run, 2))
            send_shifts(run);
    }
    if (heavy.classified && fails(run)) {
        heavy.unwalked = heavy.categories[MR_UNKNOWN].rss;
        for (enum mr_category i = 0; heavy.classified && i < MR_CATEGORY_COUNT; i++)
            heavy.copied[i] = mr_category_maps_files(i) && one_in(run, 2) ? any_size(run) : 0;
        heavy.unreadable = any_size(run);
    }
    for (uint32_t slot = 0; slot < SLOTS && !heavy.estimated; slot++)
        if (run->pids[slot] && one_in(run, 2))
            walked[heavy.processes.count++] = (struct mr_process_pss){slot, size_or_absent(run)};
    for (size_t i = 0; i < MR_COUNT_OF(counters) && !heavy.estimated; i++) {
        if (one_in(run, 3))
            continue;
        present[heavy.counters.count] = counters[i];
        if (counters[i].basis != MR_BASIS_NONE && one_in(run, 3))
            present[heavy.counters.count].basis = MR_BASIS_PARTIAL;
        present[heavy.counters.count++].bytes = size_or_absent(run);
    }
    send_event(run, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &heavy});
}

static void send_missed(struct run *run)
{
    send_event(run, (struct mr_event){.kind = MR_EVENT_MISSED, .missed = 1 + below(run, 9)});
}

static void send_warning(struct run *run)
{
    struct mr_warning warning;

    (void)snprintf(warning.code, sizeof(warning.code), "code_%u", below(run, 4));
    (void)snprintf(warning.message, sizeof(warning.message), "%s", any_text(run));
    send_event(run, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = &warning});
}

static void send_phase(struct run *run)
{
    send_readings(run, true);
    send_heavy(run);
    run->now += below(run, 1000) * MR_MICROSECOND;
    if (one_in(run, 3))
        send_event(run, (struct mr_event){.kind = MR_EVENT_READY});
    send_event(run, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = any_text(run)});
}

static void send_collection(struct run *run)
{
    const uint64_t bytes = mr_bytes_or_zero(size_or_absent(run));

    send_event(run, (struct mr_event){.kind = MR_EVENT_COLLECTION, .heap_live = bytes});
}

static void send_score(struct run *run)
{
    const double score = (double)chance_magnitude(run->chance, 53) / 7;

    send_event(run, (struct mr_event){.kind = MR_EVENT_SCORE, .score = score});
}

static void send_round(struct run *run)
{
    struct mr_round round = {.gentle = one_in(run, 4)};
    uint64_t *const sizes[] = {&round.out,     &round.in_page_cache, &round.in_swap_cache,
                               &round.in_zram, &round.in_swap,       &round.major_faults};

    round.stall = one_in(run, 4) ? MR_ABSENT : any_size(run) / MR_MIB * MR_MICROSECOND;
    for (int i = 0; i < MR_SKIP_COUNT; i++)
        round.skipped[i] = one_in(run, 12) ? any_size(run) : 0;
    round.held = one_in(run, 4);
    round.last = one_in(run, 8);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        round.paged_out[i] = one_in(run, 6) ? any_size(run) : 0;
        round.refaulted[i] = one_in(run, 6) ? any_size(run) : 0;
    }
    for (size_t i = 0; i < MR_COUNT_OF(sizes); i++)
        *sizes[i] = size_or_absent(run);
    if (one_in(run, 3)) {
        round.owner.reached = any_size(run);
        round.owner.owned = round.owner.reached + any_size(run);
    }
    send_event(run, (struct mr_event){.kind = MR_EVENT_ROUND, .round = &round});
}

static void send_cgroup(struct run *run)
{
    struct mr_cgroup_sample sample = {.oom_kills = run->oom_kills += one_in(run, 8)};

    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        sample.bytes[i] = size_or_absent(run);
    send_event(run, (struct mr_event){.kind = MR_EVENT_CGROUP, .cgroup = &sample});
}

static void send_trim(struct run *run)
{
    send_event(run, (struct mr_event){.kind = MR_EVENT_TRIM, .trim = {size_or_absent(run)}});
}

/* The innermost frame makes it unlike the others. The rest are shared. */
static void send_origin(struct run *run)
{
    struct mr_frame frames[DEPTH_MAX];
    struct mr_origin origin = {.id = run->origin_count++, .frames = frames};
    char name[32];

    (void)snprintf(name, sizeof(name), "lib%u.so", origin.id);
    origin.depth = origin.id > 0 ? below(run, DEPTH_MAX + 1) : 0;
    for (size_t i = 0; i < origin.depth; i++) {
        frames[i] = (struct mr_frame){i == 0 ? name : any_name(run), "lib0.so", "", 0};
        if (one_in(run, 2)) {
            frames[i].file = any_name(run);
            frames[i].line = below(run, 3);
        }
    }
    origin.blamed = origin.depth > 0 ? below(run, (uint32_t)origin.depth) : 0;
    origin.library = origin.depth > 0 ? "lib0.so" : name;
    send_event(run, (struct mr_event){.kind = MR_EVENT_ORIGIN, .origin = &origin});
}

static void send_allocations(struct run *run)
{
    struct mr_account accounts[ORIGINS_MAX];
    struct mr_allocations allocations = {.mode = MR_TRACK_DETAIL, .changed = accounts};

    while (run->origin_count < ORIGINS_MAX && one_in(run, 2))
        send_origin(run);
    allocations.sample_bytes = 4096;
    allocations.tracker_bytes = below(run, 3) * MR_MIB;
    allocations.overflow = below(run, 2);
    for (uint32_t id = 0; id < run->origin_count; id++) {
        struct mr_account *account = &accounts[allocations.count];
        uint64_t *const figures[] = {&account->live,       &account->blocks, &account->allocated,
                                     &account->mapped,     &account->left,   &account->left_blocks,
                                     &account->left_mapped};

        account->origin = id;
        for (size_t i = 0; i < MR_COUNT_OF(figures); i++)
            *figures[i] = chance_magnitude(run->chance, one_in(run, 2) ? 53 : 0);
        allocations.count += one_in(run, 2);
    }
    send_event(run, (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = &allocations});
}

static void send_end(struct run *run)
{
    struct mr_end end = {.outcome = (enum mr_outcome)below(run, MR_OUTCOME_COUNT)};

    end.exit_code = (int)below(run, 3) - 1;
    end.signal = end.exit_code < 0 ? (int)below(run, 10) : 0;
    end.cpu = below(run, 1000000) * MR_MICROSECOND;
    send_event(run, (struct mr_event){.kind = MR_EVENT_END, .end = end});
}

uint32_t random_run_send(struct random_run options, struct chance *chance, struct mr_sink sink)
{
    static void (*const steps[])(struct run * run) = {
        send_light,  send_light,      send_light, send_light, send_light,       send_light,
        send_light,  send_heavy,      send_heavy, send_heavy, send_heavy,       send_join,
        send_join,   send_leave,      send_peak,  send_phase, send_missed,      send_warning,
        send_score,  send_collection, send_round, send_trim,  send_allocations, send_allocations,
        send_cgroup, send_cgroup,
    };
    struct run run = {.options = options, .chance = chance, .sink = sink};

    send_start(&run);
    send_readings(&run, true);
    for (unsigned step = 0; step < options.steps; step++) {
        /* Up to four seconds; often none, so that events share their time. */
        run.now += (int64_t)chance_magnitude(chance, 22) * MR_MICROSECOND;
        CHANCE_PICK(chance, steps)(&run);
    }
    run.now += below(&run, 2) * MR_MILLISECOND;
    send_end(&run);
    return run.kinds;
}
