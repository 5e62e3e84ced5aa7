#include "classify/glibc/free_chunks.h"

#include <errno.h>
#include <time.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"
#include "classify/cycle.h"
#include "classify/glibc/bins.h"
#include "classify/glibc/trim.h"

#define READS_MAX (UINT64_C(4) << 20)

/* An arena is walked again while both last. The pause lets a thread finish its burst. */
#define ATTEMPTS 16
#define RETRY_BUDGET (500 * MR_MILLISECOND) /* for all arenas */
#define PAUSE MR_MILLISECOND

struct tally {
    struct mr_glibc_reader reader;
    struct mr_glibc_ring ring;
    struct mr_spans chunks;
    uint64_t thp_page;
    int64_t retry_time;
    uint64_t system, free, trimmable;
    int failure; /* why a list or the ring was not followed to its end */
    bool moved;  /* some arena never stood still */
};

static int walk_until_still(struct tally *tally, uint64_t address, struct mr_glibc_walk *walk)
{
    int result = mr_glibc_walk_arena(&tally->reader, &tally->ring, address, walk, &tally->chunks);

    for (int i = 1; i < ATTEMPTS && tally->retry_time < RETRY_BUDGET; i++) {
        if (walk->still || (result < 0 && result != -EAGAIN))
            break;
        const int64_t start = mr_clock_now();

        nanosleep(&(struct timespec){.tv_nsec = PAUSE}, NULL);
        result = mr_glibc_walk_arena(&tally->reader, &tally->ring, address, walk, &tally->chunks);
        tally->retry_time += mr_clock_now() - start;
    }
    return result;
}

static void count_arenas(struct tally *tally)
{
    uint64_t address = tally->ring.main;
    struct mr_glibc_walk walk;
    struct mr_cycle cycle = {0};

    for (size_t i = 0; i < MR_GLIBC_ARENAS_MAX && address != 0 && !mr_cycle_closes(&cycle, address);
         i++) {
        int result = walk_until_still(tally, address, &walk);

        tally->failure = MR_MIN(tally->failure, result);
        tally->moved |= !walk.still;
        tally->system += walk.arena.body.system_mem;
        tally->free += walk.listed + walk.arena.top_size;
        tally->trimmable = mr_bytes_add(tally->trimmable,
                                        mr_glibc_trimmable(tally->reader.scene, &walk.arena, i == 0,
                                                           tally->thp_page, &tally->chunks));
        address = walk.arena.body.next;
        if (address == tally->ring.main)
            return;
    }
    tally->failure = MR_MIN(tally->failure, -EAGAIN);
}

static const char *explain(const struct tally *tally)
{
    if (tally->failure == -ENODATA)
        return "some of its free lists are in swap, and were left there: the figures are too low";
    if (tally->failure == -E2BIG || tally->reader.reads >= READS_MAX)
        return "it has too many free chunks to visit: the figures are too low";
    if (tally->failure < 0)
        return "its free lists kept changing, or are damaged: the figures may be too low. Try "
               "again when it is quieter";
    return "it kept allocating: the figures are approximate. Try again when it is quieter";
}

void mr_glibc_count_free_chunks(struct mr_scene *scene, const struct mr_glibc_ring *ring,
                                const struct mr_glibc_totals *totals)
{
    struct tally tally = {.reader = {.scene = scene, .reads_max = READS_MAX},
                          .ring = *ring,
                          .thp_page = totals->thp_page};
    struct mr_malloc_summary *summary = &scene->layout->malloc;

    if (ring->main == 0) {
        mr_warnings_add(&scene->layout->warnings, "malloc_incomplete",
                        "the malloc arenas of process %d are in swap, or are laid out in a way "
                        "that is not known: their free bytes were not counted",
                        scene->view->pid);
        return;
    }
    count_arenas(&tally);
    mr_spans_free(&tally.chunks);

    summary->free = tally.free;
    summary->trimmable = tally.trimmable;
    /* Free chunks that were missed would pass for a leak. */
    if (tally.failure == 0)
        summary->in_use = tally.system - tally.free + totals->block_bytes;
    summary->complete = tally.failure == 0 && !tally.moved;
    if (!summary->complete)
        mr_warnings_add(&scene->layout->warnings, "malloc_incomplete",
                        "the count of free malloc memory in process %d is incomplete, as %s",
                        scene->view->pid, explain(&tally));
}
