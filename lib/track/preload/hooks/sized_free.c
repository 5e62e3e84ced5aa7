/*
 * The free functions that take the block's size. Room for a trailer may have put the block in
 * another size class than the caller thinks, so the allocator must never be given that size.
 */
#include <stdlib.h>

#include "track/preload/allocator.h"
#include "track/preload/lookup.h"
#include "track/preload/stack/loader.h"
#include "track/preload/tracker.h"

MR_EXPORT void free_sized(void *block, size_t size);
MR_EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);
MR_EXPORT void sdallocx(void *block, size_t size, int flags);
MR_EXPORT void tc_free_sized(void *block, size_t size);
MR_EXPORT void tc_delete_sized(void *block, size_t size);
MR_EXPORT void tc_deletearray_sized(void *block, size_t size);

/* An allocator's own function. Those that take no flags ignore the third argument. */
typedef void sized_free(void *block, size_t size, int flags);

enum function {
    SDALLOCX,
    TC_FREE,
    TC_DELETE,
    TC_DELETE_ARRAY,
    FUNCTIONS
};

static const char *const names[FUNCTIONS] = {
    [SDALLOCX] = "sdallocx",
    [TC_FREE] = "tc_free_sized",
    [TC_DELETE] = "tc_delete_sized",
    [TC_DELETE_ARRAY] = "tc_deletearray_sized",
};

static sized_free *next[FUNCTIONS];

static void plain_free(void *block, size_t size, int flags)
{
    (void)size;
    (void)flags;
    free(block);
}

/* A function of another allocator than malloc's is kept: it frees blocks that we never saw. */
static void find_sized_frees(void)
{
    for (size_t i = 0; i < FUNCTIONS; i++) {
        next[i] = mr_lookup_next(names[i]);
        if (mr_tracker.counts_blocks && mr_object_holds(&mr_allocator.object, (uintptr_t)next[i]))
            next[i] = plain_free;
    }
}
MR_ON_START(find_sized_frees);

/*
 * If the global scope has no such function, the caller is a plugin that brought its own allocator,
 * or one with a weak reference, as BoringSSL has, that took ours for a faster free.
 */
static sized_free *find_callers_function(enum function function, uintptr_t caller)
{
    static _Thread_local struct answer {
        uintptr_t caller;
        uint64_t epoch;
        sized_free *function;
    } answers[4];
    struct answer *answer = &answers[caller / 16 % 4];
    uint64_t epoch = atomic_load(&mr_loader_epoch);

    if (answer->caller != caller || answer->epoch != epoch) {
        sized_free *own = mr_lookup_near(caller, names[function]);

        *answer = (struct answer){caller, epoch, own ? own : plain_free};
    }
    return answer->function;
}

static void release(enum function function, void *block, size_t size, int flags, uintptr_t caller)
{
    mr_tracker_start();
    (next[function] ? next[function] : find_callers_function(function, caller))(block, size, flags);
}

void free_sized(void *block, size_t size)
{
    plain_free(block, size, 0);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    plain_free(block, size, 0);
}

void sdallocx(void *block, size_t size, int flags)
{
    release(SDALLOCX, block, size, flags, MR_CALLER);
}

void tc_free_sized(void *block, size_t size)
{
    release(TC_FREE, block, size, 0, MR_CALLER);
}

void tc_delete_sized(void *block, size_t size)
{
    release(TC_DELETE, block, size, 0, MR_CALLER);
}

void tc_deletearray_sized(void *block, size_t size)
{
    release(TC_DELETE_ARRAY, block, size, 0, MR_CALLER);
}
