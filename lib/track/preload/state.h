/* The tracker's variables: per process image, per thread, and those that children inherit. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/un.h>

#include "track/preload/stack/loader.h"
#include "track/shared.h"

#define MR_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define MR_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MR_INLINE static inline __attribute__((always_inline))

/* The fields of the counts file are not _Atomic, because the recorder copies them as bytes. */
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
 * What a child must not inherit. The struct has pages of its own, which the kernel zeroes in a
 * child (MADV_WIPEONFORK). So a child never finds a lock held, and no lock has to be taken before a
 * fork.
 */
struct mr_image {
    _Alignas(MR_LARGEST_PAGE) _Atomic uint64_t owner_cache[MR_OWNER_CACHE_SIZE];
    uint64_t key;
    struct mr_counts_file *file;
    atomic_bool is_claimed; /* a thread has begun to make the counts file */

    _Alignas(64) pthread_mutex_t sites_lock;
    pthread_mutex_t mappings_lock;
    atomic_bool slab_is_taken[MR_TRACK_MAX_SLABS];
    struct mr_block_shard shards[MR_BLOCK_SHARDS];
};

enum mr_tracker_stage {
    MR_NOT_STARTED,
    MR_STARTING,
    MR_STARTED
};

/* What the tracker finds out when it starts. It holds in the children of a fork too. */
struct mr_tracker {
    atomic_int stage;
    uint32_t flags; /* enum mr_track_flag */

    /* These three come from the environment. */
    uint32_t mode;
    uint64_t sample_bytes;                                     /* 0 in summary mode */
    char socket[sizeof((struct sockaddr_un){0}.sun_path) - 1]; /* or "" */

    struct mr_object library;     /* the tracker itself */
    int (*dlclose)(void *handle); /* libc's */
    bool is_in_ld_preload;        /* false if /etc/ld.so.preload brought it */
    bool counts_blocks;           /* false if the program has a malloc of its own */
    size_t page_size;
    uint64_t ancestors_keys[MR_ANCESTORS]; /* of the trailers in inherited blocks; 0 for none */
};

/*
 * A call takes the fast path of heap.h when the thread's gate equals the image's key. That one test
 * fails before the start, in the child of any kind of fork, in a thread that has no slab, and in a
 * call from within the tracker.
 */
struct mr_thread {
    uint64_t gates[2]; /* by mr_allocator.is_glibc, as there is a fast path for each kind */
    struct mr_track_counts *counts; /* its slab's, or NULL */
    int64_t until_sample;           /* bytes; the allocation that takes it below 0 is sampled */

    uint64_t key; /* of the process for which the other fields hold */
    uint64_t random;
    uint32_t calls_without_slab;
    bool is_inside;
};

extern struct mr_image mr_image __attribute__((visibility("hidden")));
extern struct mr_tracker mr_tracker __attribute__((visibility("hidden")));
extern _Thread_local struct mr_thread mr_thread __attribute__((tls_model("initial-exec")));

static inline void mr_tracker_close_gates(void)
{
    mr_thread.gates[false] = mr_thread.gates[true] = MR_GATE_CLOSED;
}
