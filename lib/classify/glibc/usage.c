/*
 * An arena's size and its top take three reads, and its lists a read for each chunk. So the sum of
 * the lists is kept for as long as the arena shows no sign that they changed. A walk cannot be
 * spread over samples, since the lists would not wait. It is made at once and paid off afterwards,
 * and until then a sample that needs another has no figures.
 */
#include "classify/glibc/usage.h"

#include <errno.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"
#include "classify/cycle.h"
#include "classify/glibc/bins.h"

/* Reads for each sample. They grow with the resident set, as does the cost of smaps. */
#define ALLOWANCE_MIN 128
#define RESIDENT_PER_READ (8 * MR_MIB)
#define READS_MAX 32768        /* in one sample */
#define LOOK_READS UINT64_C(3) /* for an arena whose lists are not walked */

#define ATTEMPTS 4
#define RECHECK_SAMPLES 16 /* a change may undo its own signs */
#define AGREEMENT 100      /* two walks of a moving arena may differ by this part of it */

/*
 * The figures go stale fastest while the process grows. So each page of a new peak pays for one
 * read, which costs us about what its page fault cost the process.
 */
static void repay(struct mr_glibc_usage *usage, const struct mr_space *space, uint64_t resident,
                  uint64_t allowed)
{
    const uint64_t growth = resident - MR_MIN(resident, usage->peak_resident);

    usage->peak_resident += growth;
    usage->debt -= MR_MIN(usage->debt, allowed + growth / space->page_size);
}

/* A top that came down may have merged a listed chunk; one that moved to a new heap left one. */
static bool holds(const struct mr_glibc_reading *reading, const struct mr_glibc_arena *arena)
{
    return reading->mark == arena->mark && arena->body.top >= reading->top &&
           arena->body.system_mem >= reading->system_mem &&
           reading->listed <= arena->body.system_mem - arena->top_size;
}

/* A busy arena never stands still, so two whole walks that agree will do, for this sample. */
static int walk_arena(struct mr_glibc_reader *reader, struct mr_glibc_ring *ring, uint64_t address,
                      struct mr_glibc_walk *walk)
{
    uint64_t before = MR_ABSENT;

    for (int i = 0; i < ATTEMPTS; i++) {
        int result = mr_glibc_walk_arena(reader, ring, address, walk, NULL);

        if (result == -EAGAIN)
            continue;
        if (result < 0 || walk->still)
            return result;
        const uint64_t used = walk->arena.body.system_mem - walk->arena.top_size - walk->listed;
        if (before != MR_ABSENT &&
            MR_MAX(used, before) - MR_MIN(used, before) <= walk->arena.body.system_mem / AGREEMENT)
            return 0;
        before = used;
    }
    return -EAGAIN;
}

static bool read_arena(struct mr_glibc_reader *reader, struct mr_glibc_usage *usage,
                       struct mr_glibc_ring *ring, uint64_t address,
                       struct mr_glibc_reading *reading, struct mr_glibc_walk *walk)
{
    const struct mr_glibc_arena *arena = &walk->arena;
    const bool may_walk = usage->debt == 0;
    const bool due = may_walk && reading == &usage->readings.items[usage->turn] &&
                     usage->samples - reading->sample >= RECHECK_SAMPLES;

    if (reading->mark != 0 && !due &&
        mr_glibc_read_arena(reader, ring, address, &walk->arena) == 0 && holds(reading, arena)) {
        reading->top = arena->body.top;
        reading->system_mem = arena->body.system_mem;
        walk->listed = reading->listed;
        return true;
    }
    reading->mark = 0;
    if (!may_walk || walk_arena(reader, ring, address, walk) < 0)
        return false;
    *reading = (struct mr_glibc_reading){walk->still ? arena->mark : 0, arena->body.top,
                                         arena->body.system_mem, walk->listed, usage->samples};
    return true;
}

static void read_arenas(struct mr_glibc_reader *reader, struct mr_glibc_usage *usage,
                        struct mr_glibc_ring *ring, const struct mr_glibc_totals *totals)
{
    struct mr_malloc_summary *summary = &reader->scene->layout->malloc;
    uint64_t address = ring->main;
    uint64_t system = 0;
    uint64_t unused = 0;
    struct mr_glibc_walk walk;
    struct mr_cycle cycle = {0};

    for (size_t i = 0; i < MR_GLIBC_ARENAS_MAX && !mr_cycle_closes(&cycle, address); i++) {
        if (i == usage->readings.count) {
            if (!MR_RESERVE(&usage->readings, i + 1))
                return;
            usage->readings.items[usage->readings.count++] = (struct mr_glibc_reading){0};
        }
        if (!read_arena(reader, usage, ring, address, &usage->readings.items[i], &walk))
            return;
        system += walk.arena.body.system_mem;
        unused += walk.listed + walk.arena.top_size;
        address = walk.arena.body.next;
        if (address == ring->main) {
            summary->in_use = system - unused + totals->block_bytes;
            summary->free = unused;
            return;
        }
    }
}

void mr_glibc_usage_read(struct mr_scene *scene, struct mr_glibc_usage *usage,
                         struct mr_glibc_ring *ring, const struct mr_glibc_totals *totals)
{
    struct mr_glibc_reader reader = {.scene = scene, .reads_max = READS_MAX};
    const uint64_t resident = mr_space_rss(scene->space);
    const uint64_t allowed = MR_MAX(ALLOWANCE_MIN, resident / RESIDENT_PER_READ);

    usage->samples++;
    repay(usage, scene->space, resident, allowed);
    /* Where a look at each arena eats half of the allowance, the debt comes first. */
    if (ring->main == 0 || (usage->debt > 0 && 2 * LOOK_READS * usage->readings.count >= allowed))
        return;
    read_arenas(&reader, usage, ring, totals);
    if (usage->debt == 0 && ++usage->turn >= usage->readings.count)
        usage->turn = 0;
    usage->debt += reader.reads;
}

void mr_glibc_usage_free(struct mr_glibc_usage *usage)
{
    free(usage->readings.items);
}
