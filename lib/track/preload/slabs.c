#include "track/preload/slabs.h"

#include <errno.h>

#include "base/macros.h"
#include "track/preload/tracker.h"

/*
 * A thread's first calls go to the shared slab. So a thread that hardly allocates costs no page,
 * and one whose only calls come after its destructors, when libc frees its buffers, takes no slab
 * that it could not give back.
 */
enum {
    CALLS_BEFORE_SLAB = 32,
    NEVER_AGAIN = CALLS_BEFORE_SLAB + 1
};

enum {
    KEYS_IN_THREAD = 32 /* that glibc keeps in the thread's own descriptor */
};

static pthread_key_t exit_key;
static bool has_exit_key;

static void release(void *is_taken)
{
    bool is_of_this_process = mr_thread.key == mr_process.key && mr_thread.counts;

    mr_thread.calls_without_slab = NEVER_AGAIN;
    mr_thread.counts = NULL;
    mr_tracker_close_gates();
    if (is_of_this_process)
        atomic_store((atomic_bool *)is_taken, false);
}

/*
 * It takes the last key that needs no allocation. A second libc, from dlmopen, hands out the same
 * numbers again from 0, and would find our value under its first key.
 */
void mr_slabs_start(void)
{
    pthread_key_t keys[KEYS_IN_THREAD];
    size_t count = 0;

    while (count < KEYS_IN_THREAD && pthread_key_create(&keys[count], release) == 0)
        if (keys[count++] >= KEYS_IN_THREAD - 1)
            break;
    has_exit_key = count > 0;
    if (has_exit_key)
        exit_key = keys[--count];
    while (count > 0)
        pthread_key_delete(keys[--count]);
}

static void take(uint32_t slab)
{
    struct mr_track_region *region = mr_process.region;
    uint32_t count = MR_LOAD(region->header.slab_count);
    int saved_errno = errno;

    while (count <= slab &&
           !__atomic_compare_exchange_n(&region->header.slab_count, &count, slab + 1, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
    if (has_exit_key)
        pthread_setspecific(exit_key, &mr_process.slab_is_taken[slab]);
    errno = saved_errno;
    mr_thread.counts = region->slabs[slab].owners;
}

void mr_slabs_claim(void)
{
    if (mr_thread.calls_without_slab == NEVER_AGAIN ||
        mr_thread.calls_without_slab++ < CALLS_BEFORE_SLAB)
        return;
    for (uint32_t slab = 1; slab < MR_TRACK_MAX_SLABS; slab++) {
        atomic_bool *is_taken = &mr_process.slab_is_taken[slab];

        if (!atomic_load(is_taken) && !atomic_exchange(is_taken, true)) {
            take(slab);
            return;
        }
    }
    MR_ADD(mr_process.region->header.overflows.slabs, 1);
}

void mr_slabs_count_allocation(uint32_t owner, uint64_t size)
{
    if (mr_thread.counts) {
        mr_thread.counts[owner].allocated_bytes += size;
        mr_thread.counts[owner].allocated_blocks++;
    } else {
        MR_ADD(mr_process.region->slabs[0].owners[owner].allocated_bytes, size);
        MR_ADD(mr_process.region->slabs[0].owners[owner].allocated_blocks, 1);
    }
}

void mr_slabs_count_free(uint32_t owner, uint64_t size)
{
    if (mr_thread.counts) {
        mr_thread.counts[owner].freed_bytes += size;
        mr_thread.counts[owner].freed_blocks++;
    } else {
        MR_ADD(mr_process.region->slabs[0].owners[owner].freed_bytes, size);
        MR_ADD(mr_process.region->slabs[0].owners[owner].freed_blocks, 1);
    }
}

struct mr_track_counts mr_slabs_sum(void)
{
    const struct mr_track_region *region = mr_process.region;
    const uint32_t slabs = MR_MIN(MR_LOAD(region->header.slab_count), MR_TRACK_MAX_SLABS);
    const uint32_t owners = MR_MIN(MR_LOAD(region->header.module_count), MR_TRACK_MAX_MODULES);
    struct mr_track_counts sum = {0};

    for (uint32_t slab = 0; slab < slabs; slab++)
        for (uint32_t owner = 0; owner < owners; owner++)
            mr_track_counts_add(&sum, &region->slabs[slab].owners[owner]);
    return sum;
}
