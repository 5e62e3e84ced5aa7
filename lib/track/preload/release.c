#include "track/preload/release.h"

#include <dlfcn.h>
#include <stddef.h>

#include "track/preload/allocator.h"

#define SCUDO_M_PURGE (-101)

struct way {
    const char *symbol;
    const char *witness; /* another symbol that the allocator must have, or NULL */
    const char *name;
    bool (*call)(void *function);
};

static void *(*allocate)(size_t);
static void (*release)(void *);

static bool call_jemalloc(void *function)
{
    int (*mallctl)(const char *, void *, size_t *, void *, size_t) = function;

    (void)mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);    /* fails without a cache */
    return mallctl("arena.4096.purge", NULL, NULL, NULL, 0) == 0; /* MALLCTL_ARENAS_ALL */
}

/* mi_collect does nothing in a thread that has no heap yet, such as ours. */
static bool call_mimalloc(void *function)
{
    if (allocate && release)
        release(allocate(1));
    ((void (*)(bool))function)(true);
    return true;
}

static bool call_tcmalloc(void *function)
{
    ((void (*)(void))function)();
    return true;
}

static bool call_scudo(void *function)
{
    return ((int (*)(int, int))function)(SCUDO_M_PURGE, 0) == 1;
}

static bool call_malloc_trim(void *function)
{
    (void)((int (*)(size_t))function)(0); /* 0 says only that there was nothing to give */
    return true;
}

/* Many allocators have a mallopt or a malloc_trim that does nothing, so those come last. */
static const struct way ways[] = {
    {"mallctl", NULL, "mallctl(arena.4096.purge)", call_jemalloc},
    {"mi_collect", NULL, "mi_collect", call_mimalloc},
    {"MallocExtension_ReleaseFreeMemory", NULL, "ReleaseFreeMemory", call_tcmalloc},
    {"mallopt", "__scudo_print_stats", "mallopt(M_PURGE)", call_scudo},
    {"malloc_trim", NULL, "malloc_trim", call_malloc_trim},
};

static const struct way *found;
static void *found_function;

static const void *module_of(const void *address)
{
    Dl_info info;

    return address && dladdr(address, &info) ? info.dli_fbase : NULL;
}

/* glibc's malloc_trim is there whichever malloc is in use, so a symbol must be the allocator's. */
static void *look_up(void *scope, const void *allocator, const char *symbol)
{
    void *address = dlsym(scope, symbol);

    return module_of(address) == allocator ? address : NULL;
}

void mr_release_find(bool own_malloc)
{
    void *scope = own_malloc ? RTLD_DEFAULT : RTLD_NEXT;

    /* By now libc's malloc and free may have been redirected to the tracker's. */
    allocate = own_malloc ? dlsym(scope, "malloc") : (void *)mr_allocator.malloc;
    const void *allocator = module_of(allocate);

    release = own_malloc ? look_up(scope, allocator, "free") : (void *)mr_allocator.free;
    for (size_t i = 0; allocator && !found && i < sizeof(ways) / sizeof(ways[0]); i++) {
        found_function = look_up(scope, allocator, ways[i].symbol);
        if (found_function && (!ways[i].witness || look_up(scope, allocator, ways[i].witness)))
            found = &ways[i];
    }
    /* A lookup that succeeds clears the error, and frees its text. */
    (void)!dlsym(scope, "malloc");
}

const char *mr_release_name(void)
{
    return found ? found->name : "";
}

bool mr_release(void)
{
    return found && found->call(found_function);
}
