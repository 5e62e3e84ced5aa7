#include "track/preload/owners.h"

#include <dlfcn.h>

#include "track/preload/allocator.h"
#include "track/preload/modules.h"
#include "track/preload/unwind.h"

/* In the cache in place of an owner. The fast path takes it for a miss. */
enum {
    LOOK_THROUGH = MR_TRACK_MAX_MODULES
};

static void remember(uintptr_t caller, uint64_t answer, uint64_t epoch)
{
    if (!mr_modules_are_settled(epoch))
        return;
    atomic_store(mr_owners_slot(caller), caller / MR_OWNER_GRAIN + answer);
    /* A dlclose that began meanwhile may have swept past this slot already. */
    if (atomic_load(&mr_modules_epoch) != epoch)
        atomic_store(mr_owners_slot(caller), 0);
}

uint32_t mr_owners_find(uintptr_t caller)
{
    uint64_t answer = mr_owners_cached(caller);

    if (answer > LOOK_THROUGH) {
        uint64_t epoch = atomic_load(&mr_modules_epoch);
        struct mr_module module;

        if (!mr_modules_find(caller - 1, &module))
            return MR_TRACK_NO_MODULE;
        answer = module.is_support ? LOOK_THROUGH : module.id;
        remember(caller, answer, epoch);
    }
    return answer == LOOK_THROUGH ? mr_unwind_owner() : (uint32_t)answer;
}

/* dlopen is left alone: it searches by its caller's RUNPATH, and loading changes no answer. */
MR_EXPORT int dlclose(void *handle)
{
    int result;

    /* A child of a raw clone starts its module table here, rather than halfway through. */
    if (mr_tracker_enter())
        mr_tracker_leave();
    mr_modules_begin_unload();
    for (size_t i = 0; i < MR_OWNER_CACHE_SIZE; i++)
        if (atomic_load(&mr_process.owner_cache[i]))
            atomic_store(&mr_process.owner_cache[i], 0);
    result = mr_allocator.dlclose(handle);
    mr_modules_end_unload();
    return result;
}
