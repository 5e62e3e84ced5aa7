/*
 * C++'s operator new and delete, in every form. They count the block to their caller without an
 * unwind, and keep sizes from the allocator, for the reason that sized_free.c gives.
 */
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "track/preload/heap.h"
#include "track/preload/lookup.h"

/*
 * Each form by its mangled name: nw is new, na new[], dl delete and da delete[]; then m is a size,
 * St11align_val_t an alignment and RKSt9nothrow_t the nothrow tag.
 */
#define OPERATORS(NEW, ALIGNED_NEW, DELETE)       \
    NEW(nwm)                                      \
    NEW(nam)                                      \
    NEW(nwmRKSt9nothrow_t)                        \
    NEW(namRKSt9nothrow_t)                        \
    ALIGNED_NEW(nwmSt11align_val_t)               \
    ALIGNED_NEW(namSt11align_val_t)               \
    ALIGNED_NEW(nwmSt11align_val_tRKSt9nothrow_t) \
    ALIGNED_NEW(namSt11align_val_tRKSt9nothrow_t) \
    DELETE(dlPv)                                  \
    DELETE(daPv)                                  \
    DELETE(dlPvm)                                 \
    DELETE(daPvm)                                 \
    DELETE(dlPvRKSt9nothrow_t)                    \
    DELETE(daPvRKSt9nothrow_t)                    \
    DELETE(dlPvSt11align_val_t)                   \
    DELETE(daPvSt11align_val_t)                   \
    DELETE(dlPvmSt11align_val_t)                  \
    DELETE(daPvmSt11align_val_t)                  \
    DELETE(dlPvSt11align_val_tRKSt9nothrow_t)     \
    DELETE(daPvSt11align_val_tRKSt9nothrow_t)

#define AS_NUMBER(form) FORM_##form,
#define AS_NAME(form) "_Z" #form,

enum form {
    OPERATORS(AS_NUMBER, AS_NUMBER, AS_NUMBER) FORMS
};

static const char *const names[FORMS] = {OPERATORS(AS_NAME, AS_NAME, AS_NAME)};

/* No form has more than three arguments, all in registers. So two types serve for all. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

static void *next[FORMS];

/*
 * The standard builds most forms on the plain ones, so a program may replace only those. Then, and
 * until we know, every call goes where it would have gone without us.
 */
static bool is_direct;

static bool is_standard(const void *function)
{
    struct mr_object object = mr_lookup_object_at(function);

    return object.start == mr_allocator.object.start ||
           strncmp(object.name, "libstdc++", strlen("libstdc++")) == 0 ||
           strncmp(object.name, "libc++", strlen("libc++")) == 0;
}

static void find_operators(void)
{
    bool has_runtime = mr_lookup_next(names[FORM_nwm]) != NULL;
    bool is_replaced = !mr_tracker.counts_blocks;

    for (size_t form = 0; form < FORMS; form++) {
        next[form] = has_runtime ? mr_lookup_next(names[form]) : NULL;
        is_replaced = is_replaced || mr_lookup_is_displaced(names[form]) ||
                      (next[form] && !is_standard(next[form]));
    }
    is_direct = !is_replaced;
    if (is_replaced)
        mr_tracker.flags |= MR_TRACK_OWN_NEW;
}
MR_ON_START(find_operators);

/* A C program gets a C++ runtime only with a plugin, and then perhaps not in the global scope. */
static void *hidden_operator(enum form form, uintptr_t caller)
{
    static const char *const runtimes[] = {"libstdc++.so.6", "libc++.so.1"};
    void *function = MR_LOAD(next[form]);

    for (size_t i = 0; !function && i < MR_COUNT_OF(runtimes); i++) {
        function = mr_lookup_in_library(runtimes[i], names[form]);
        if (function) /* neither is ever unloaded */
            MR_STORE(next[form], function);
    }
    if (!function)
        function = mr_lookup_near(caller, names[form]);
    if (!function)
        abort();
    return function;
}

/*
 * When memory is short the hidden operator takes over. It calls the new_handler and throws, or in
 * a nothrow form catches, which C cannot.
 */
static __attribute__((noinline)) void *pass_new(enum form form, size_t size, uintptr_t second,
                                                uintptr_t third, uintptr_t caller)
{
    mr_tracker_start();
    return ((new_function *)hidden_operator(form, caller))(size, second, third);
}

static __attribute__((noinline)) void pass_delete(enum form form, void *block, uintptr_t second,
                                                  uintptr_t third, uintptr_t caller)
{
    mr_tracker_start();
    ((delete_function *)hidden_operator(form, caller))(block, second, third);
}

#define DEFINE_NEW_BY(form, allocation)                                                          \
    MR_EXPORT new_function operator_##form __asm__("_Z" #form);                                  \
    void *operator_##form(size_t size, uintptr_t second, uintptr_t third)                        \
    {                                                                                            \
        void *block = MR_LIKELY(is_direct) ? (allocation) : NULL;                                \
                                                                                                 \
        return MR_LIKELY(block) ? block : pass_new(FORM_##form, size, second, third, MR_CALLER); \
    }

#define DEFINE_NEW(form) DEFINE_NEW_BY(form, mr_heap_malloc(size, MR_CALLER))

#define DEFINE_ALIGNED_NEW(form) \
    DEFINE_NEW_BY(form, mr_heap_allocate(MR_HEAP_MEMALIGN, second, size, MR_CALLER))

#define DEFINE_DELETE(form)                                              \
    MR_EXPORT delete_function operator_##form __asm__("_Z" #form);       \
    void operator_##form(void *block, uintptr_t second, uintptr_t third) \
    {                                                                    \
        if (MR_LIKELY(is_direct))                                        \
            mr_heap_free(block);                                         \
        else                                                             \
            pass_delete(FORM_##form, block, second, third, MR_CALLER);   \
    }

OPERATORS(DEFINE_NEW, DEFINE_ALIGNED_NEW, DEFINE_DELETE)
