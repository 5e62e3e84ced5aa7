#include "track/preload/hooks/dl.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/macros.h"
#include "track/preload/heap.h"
#include "track/preload/lookup.h"
#include "track/preload/stack/loader.h"

/* dlopen is not hooked: it searches by its caller's RUNPATH, and loading outdates no cache. */
MR_EXPORT int dlclose(void *handle)
{
    int result;

    /* A child of a raw clone starts its module table here, rather than halfway through. */
    if (mr_tracker_enter())
        mr_tracker_leave();
    mr_loader_begin_unload();
    for (size_t i = 0; i < MR_OWNER_CACHE_SIZE; i++)
        if (atomic_load(&mr_image.owner_cache[i]))
            atomic_store(&mr_image.owner_cache[i], 0);
    result = mr_tracker.dlclose(handle);
    mr_loader_end_unload();
    return result;
}

/*
 * dlmopen loads a second copy of libc, with a heap of its own, and preloads nothing there. The
 * tracker redirects that copy's allocator before the loader binds anything to it. The loader has
 * listed its namespaces since glibc 2.35.
 */
#if __GLIBC_MINOR__ >= 35

/*
 * The blocks stay on the copy's own heap, since only that libc knows whether it has made threads,
 * and has the errno that its callers read. None has a trailer: each gets an entry in the table.
 */
struct libc_copy {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
};

/* glibc has 16 namespaces, of which the first is the program's. */
#define EACH_NAMESPACE(DO) \
    DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14)

enum {
    NAMESPACES = 15,
    FUNCTIONS = sizeof(struct libc_copy) / sizeof(void *)
};

static struct libc_copy copies[NAMESPACES];
static struct mr_object loader;

static void *reallocate(const struct libc_copy *libc, void *block, size_t size, uintptr_t caller)
{
    struct mr_charge before;
    /* This comes first, because another thread may be given the address before realloc returns. */
    const bool was_counted = mr_heap_count_outside_free(block, &before);
    void *moved = libc->realloc(block, size);

    if (was_counted && !moved && size > 0)
        mr_heap_count_outside_block(block, before.size, caller);
    return mr_heap_count_outside_block(moved, size, caller);
}

#define DEFINE_FUNCTIONS(n)                                                                       \
    static void *malloc_##n(size_t size)                                                          \
    {                                                                                             \
        return mr_heap_count_outside_block(copies[n].malloc(size), size, MR_CALLER);              \
    }                                                                                             \
    static void *calloc_##n(size_t count, size_t size)                                            \
    {                                                                                             \
        return mr_heap_count_outside_block(copies[n].calloc(count, size), count * size,           \
                                           MR_CALLER);                                            \
    }                                                                                             \
    static void *realloc_##n(void *block, size_t size)                                            \
    {                                                                                             \
        return reallocate(&copies[n], block, size, MR_CALLER);                                    \
    }                                                                                             \
    static void free_##n(void *block)                                                             \
    {                                                                                             \
        mr_heap_count_outside_free(block, &(struct mr_charge){0});                                \
        copies[n].free(block);                                                                    \
    }                                                                                             \
    static void *memalign_##n(size_t alignment, size_t size)                                      \
    {                                                                                             \
        return mr_heap_count_outside_block(copies[n].memalign(alignment, size), size, MR_CALLER); \
    }                                                                                             \
    static void *aligned_alloc_##n(size_t alignment, size_t size)                                 \
    {                                                                                             \
        return mr_heap_count_outside_block(copies[n].aligned_alloc(alignment, size), size,        \
                                           MR_CALLER);                                            \
    }                                                                                             \
    static int posix_memalign_##n(void **block, size_t alignment, size_t size)                    \
    {                                                                                             \
        const int error = copies[n].posix_memalign(block, alignment, size);                       \
                                                                                                  \
        mr_heap_count_outside_block(error == 0 ? *block : NULL, size, MR_CALLER);                 \
        return error;                                                                             \
    }

EACH_NAMESPACE(DEFINE_FUNCTIONS)

#define LIST_FUNCTIONS(n)                  \
    {{"malloc", malloc_##n},               \
     {"calloc", calloc_##n},               \
     {"realloc", realloc_##n},             \
     {"free", free_##n},                   \
     {"memalign", memalign_##n},           \
     {"aligned_alloc", aligned_alloc_##n}, \
     {"posix_memalign", posix_memalign_##n}},

static const struct mr_redirection redirections[NAMESPACES][FUNCTIONS] = {
    EACH_NAMESPACE(LIST_FUNCTIONS)};

static void redirect_copy(size_t index, const struct link_map *libc)
{
    const struct libc_copy real = {
        mr_redirect_find(libc, "malloc"),         mr_redirect_find(libc, "calloc"),
        mr_redirect_find(libc, "realloc"),        mr_redirect_find(libc, "free"),
        mr_redirect_find(libc, "memalign"),       mr_redirect_find(libc, "aligned_alloc"),
        mr_redirect_find(libc, "posix_memalign"),
    };

    if (mr_object_holds(&mr_tracker.library, (uintptr_t)real.malloc))
        return;
    copies[index] = real;
    mr_redirect(libc, redirections[index], FUNCTIONS);
}

static const struct r_debug_extended *first_namespace(void)
{
    const struct r_debug *debug = &_r_debug;

    /* The compiler knows that variable by its shorter, older type. */
    __asm__("" : "+r"(debug));
    return MR_LOAD(debug->r_version) >= 2 ? ((const struct r_debug_extended *)debug)->r_next : NULL;
}

/* As a callback of dl_iterate_phdr it holds the lock without which no library comes or goes. */
static int redirect_copies(struct dl_phdr_info *info, size_t size, void *argument)
{
    const struct r_debug_extended *space = first_namespace();

    (void)info, (void)size, (void)argument;
    for (size_t i = 0; space && i < NAMESPACES; i++, space = space->r_next) {
        for (const struct link_map *map = space->base.r_state == RT_ADD ? space->base.r_map : NULL;
             map; map = map->l_next) {
            if (strcmp(mr_base_name(map->l_name), "libc.so.6") == 0)
                redirect_copy(i, map);
        }
    }
    return 1;
}

static void find_loader(void)
{
    if (!mr_tracker.counts_blocks)
        return;

    /* AT_BASE is 0 if the loader was run as the program. */
    const uintptr_t inside = getauxval(AT_BASE) ?: _r_debug.r_ldbase;

    loader = mr_lookup_object_at((const void *)inside); /* NOLINT(performance-no-int-to-ptr) */
}
MR_ON_START(find_loader);

void mr_namespaces_check(uintptr_t caller)
{
    if (MR_LIKELY(!mr_object_holds(&loader, caller)))
        return;
    for (const struct r_debug_extended *space = first_namespace(); space; space = space->r_next) {
        if (space->base.r_state == RT_ADD) {
            const int saved_errno = errno;

            dl_iterate_phdr(redirect_copies, NULL);
            errno = saved_errno;
            return;
        }
    }
}

#else

void mr_namespaces_check(uintptr_t caller)
{
    (void)caller;
}

#endif
