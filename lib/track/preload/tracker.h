/*
 * The state of the process and of each thread, and the way in and out of the tracker.
 *
 * A call takes the fast path (heap.h) when the thread's gate equals the process's key. That one
 * test fails before the start, in the child of any kind of fork, in a thread that has no slab, and
 * in a call from within the tracker. Everything else goes between mr_tracker_enter and leave.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "track/preload/lookup.h"
#include "track/preload/settings.h"
#include "track/shared.h"

#define MR_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define MR_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MR_INLINE static inline __attribute__((always_inline))

/* The region's fields are plain, as the recorder copies them. */
#define MR_LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define MR_STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define MR_ADD(field, value) __atomic_fetch_add(&(field), value, __ATOMIC_RELAXED)

_Static_assert(sizeof(void *) == sizeof(uint64_t), "the tracker is for 64-bit processes");

enum {
    MR_GATE_CLOSED = 2, /* a key is odd, or 0 */
    MR_LARGEST_PAGE = 64 * 1024,
    MR_OWNER_CACHE_SIZE = 4096,
    MR_BLOCK_SHARDS = 64,
    MR_ANCESTORS = 4,
};

struct mr_block_shard {
    _Alignas(64) pthread_mutex_t lock;
    uint32_t first_free;
};

/*
 * What a child must not inherit. It has pages of its own, which the kernel gives a child as zeroes
 * (MADV_WIPEONFORK). So no lock is ever held there, and nothing has to be done before a fork.
 */
struct mr_process {
    _Alignas(MR_LARGEST_PAGE) _Atomic uint64_t owner_cache[MR_OWNER_CACHE_SIZE];
    uint64_t key;
    struct mr_track_region *region;
    atomic_bool is_claimed; /* a thread has set out to make the region */

    _Alignas(64) pthread_mutex_t sites_lock;
    pthread_mutex_t mappings_lock;
    atomic_bool slab_is_taken[MR_TRACK_MAX_SLABS];
    struct mr_block_shard shards[MR_BLOCK_SHARDS];
};

/* What is learnt once, and holds in children too. */
struct mr_tracker {
    struct mr_settings settings;
    struct mr_object library;
    bool counts_blocks; /* false if the program has a malloc of its own */
    size_t page_size;
    uint64_t ancestors_keys[MR_ANCESTORS]; /* of the trailers in inherited blocks; 0 for none */
};

struct mr_thread {
    uint64_t gates[2]; /* by mr_allocator.is_glibc, as there is a fast path for each kind */
    struct mr_track_counts *counts; /* its slab's, or NULL */
    int64_t until_sample;           /* bytes; the allocation that takes it below 0 is sampled */

    uint64_t key; /* of the process for which the other fields hold */
    uint64_t random;
    uint32_t calls_without_slab;
    bool is_inside;
};

extern struct mr_process mr_process __attribute__((visibility("hidden")));
extern struct mr_tracker mr_tracker __attribute__((visibility("hidden")));
extern _Thread_local struct mr_thread mr_thread __attribute__((tls_model("initial-exec")));

static inline void mr_tracker_close_gates(void)
{
    mr_thread.gates[false] = mr_thread.gates[true] = MR_GATE_CLOSED;
}

/* Starts the tracker unless that has been done, so that mr_allocator is the real one. */
void mr_tracker_start(void);
bool mr_tracker_has_started(void);

/*
 * The same, unless the program has its own malloc: libc would call that as we start, and it may be
 * the caller, with its lock held. False if the start is left to the constructor.
 */
bool mr_tracker_start_from_mmap(void);

/*
 * Starts the tracker if need be. False if the call must pass uncounted:
 * there is no region, or the thread is inside already. Neither function changes errno.
 */
bool mr_tracker_enter(void);
void mr_tracker_leave(void);
