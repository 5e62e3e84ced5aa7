#include "track/preload/tracker.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

#include "base/macros.h"
#include "track/preload/allocator.h"
#include "track/preload/environment.h"
#include "track/preload/exec.h"
#include "track/preload/memfd.h"
#include "track/preload/modules.h"
#include "track/preload/namespaces.h"
#include "track/preload/new.h"
#include "track/preload/redirect.h"
#include "track/preload/sampler.h"
#include "track/preload/sized.h"
#include "track/preload/slabs.h"
#include "track/preload/trim.h"

struct mr_process mr_process;
struct mr_tracker mr_tracker;
_Thread_local struct mr_thread mr_thread = {
    .gates = {MR_GATE_CLOSED, MR_GATE_CLOSED},
    .key = MR_GATE_CLOSED,
};

enum {
    NOT_STARTED,
    STARTING,
    STARTED
};

static atomic_int stage;
static uint32_t flags;

/* Unlike mr_process, these two tell a child what it has inherited. */
static struct mr_track_region *last_region;
static uint64_t last_key;

/* What malloc held for counted blocks as the thread called fork. A child does not count those. */
static _Thread_local uint64_t bytes_at_fork = MR_TRACK_INHERITED_UNKNOWN;

/* The fences are for a signal handler that allocates. */
static void step_inside(void)
{
    mr_thread.is_inside = true;
    mr_tracker_close_gates();
    atomic_signal_fence(memory_order_seq_cst);
}

void mr_tracker_leave(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (mr_thread.counts && mr_tracker.counts_blocks)
        mr_thread.gates[mr_allocator.is_glibc] = mr_thread.key;
    mr_thread.is_inside = false;
}

static uint64_t now_ns(void)
{
    struct timespec now = {0};

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void fill_header(struct mr_track_region *region)
{
    struct mr_track_header *header = &region->header;
    const char *allocator = mr_allocator.object.name;
    uint64_t seed;

    header->version = MR_TRACK_VERSION;
    header->mode = mr_tracker.settings.mode;
    header->flags = flags;
    header->pid = getpid();
    header->started_ns = now_ns();
    header->sample_bytes = mr_tracker.settings.sample_bytes;
    header->region_start = (uintptr_t)region;
    header->library_start = mr_tracker.library.start;
    header->library_end = mr_tracker.library.end;
    memcpy(header->allocator, allocator, strnlen(allocator, sizeof(header->allocator) - 1));
    header->slab_count = 1;
    header->inherited_bytes = flags & MR_TRACK_FORKED ? bytes_at_fork : 0;

    /* The key guards against accidents and is no secret. */
    seed = last_key ^ header->started_ns ^ (uint64_t)header->pid << 40;
    header->key = mr_sampler_random(&seed) | 1;
}

static void note_fork(void)
{
    uint64_t *keys = mr_tracker.ancestors_keys;

    memmove(keys + 1, keys, (MR_ANCESTORS - 1) * sizeof(*keys));
    keys[0] = last_key;
    flags |= MR_TRACK_FORKED;
}

/* Gives the process its region, unless that has been tried. Without one it runs untracked. */
static void open_region(void)
{
    struct mr_track_region *region;

    if (atomic_load(&mr_process.is_claimed) || atomic_exchange(&mr_process.is_claimed, true))
        return;
    if (last_key)
        note_fork();
    region = last_region = mr_memfd_map(last_region);
    if (!region)
        return;
    fill_header(region);
    mr_modules_start(region);
    mr_trim_publish(&region->header.trim);
    MR_STORE(region->header.magic, MR_TRACK_MAGIC);
    mr_memfd_publish(mr_tracker.settings.socket);

    last_key = region->header.key;
    mr_process.region = region;
    MR_STORE(mr_process.key, last_key);
}

/* Unlike the first allocator call, the constructor is a safe place to make a thread. */
static __attribute__((constructor)) void open_mailbox(void)
{
    if (mr_tracker_enter()) {
        mr_trim_start(&mr_process.region->header);
        mr_tracker_leave();
    }
}

static void before_fork(void)
{
    const struct mr_track_region *region = mr_process.region;

    if (!region || region->header.inherited_bytes == MR_TRACK_INHERITED_UNKNOWN)
        return;

    const struct mr_track_counts sum = mr_slabs_sum();

    bytes_at_fork = region->header.inherited_bytes +
                    mr_track_chunk_bytes(mr_region_live(sum.allocated_bytes, sum.freed_bytes),
                                         mr_region_live(sum.allocated_blocks, sum.freed_blocks),
                                         MR_LOAD(region->header.mmap_padding));
}

static void after_fork_in_parent(void)
{
    bytes_at_fork = MR_TRACK_INHERITED_UNKNOWN;
}

/* A child of _Fork or of a raw clone runs no handler, and gets its region at its first call. */
static void after_fork_in_child(void)
{
    /* Before Linux 4.14 nothing is wiped. */
    if (mr_process.region && mr_process.region->header.pid != getpid())
        memset(&mr_process, 0, sizeof(mr_process));
    open_mailbox();
    bytes_at_fork = MR_TRACK_INHERITED_UNKNOWN;
}

static bool has_own_malloc(void)
{
    static const char *const names[] = {"malloc", "free", "calloc", "realloc"};

    mr_tracker.library = mr_lookup_object_at(&mr_tracker);
    for (size_t i = 0; i < MR_COUNT_OF(names); i++)
        if (mr_lookup_is_displaced(names[i]))
            return true;
    return false;
}

/* AddressSanitizer has the first too. */
extern void mr_leak_sanitizer(void) __asm__("__lsan_disable") __attribute__((weak));
extern void mr_thread_sanitizer(void) __asm__("__tsan_init") __attribute__((weak));

/*
 * Whether a library behind ours is a sanitizer's. The weak references come first, since a lookup
 * that fails calls malloc, and the caller may be an allocator that holds its lock.
 */
static bool has_sanitizer(void)
{
    return (mr_leak_sanitizer && mr_lookup_next("__lsan_disable")) ||
           (mr_thread_sanitizer && mr_lookup_next("__tsan_init"));
}

/*
 * The process gets no region, and every call is passed on unchanged. The sanitizer may be half
 * started, and its strlen and the like would then crash, so this calls little but dlsym.
 */
static void start_passing_on(void)
{
    mr_tracker.library.name = MR_TRACK_LIBRARY;
    mr_process.is_claimed = true;
    mr_new_start();
    mr_exec_start(false);
    mr_allocator = mr_allocator_find_functions();
}

/*
 * This runs in the first call that reaches the library, which may come from the allocator's own
 * start. So libc's allocations go to the early heap until all is ready.
 */
static void start(void)
{
    struct mr_allocator real;

    mr_tracker.page_size = getauxval(AT_PAGESZ);
    mr_memfd_start();
    if (has_sanitizer()) {
        start_passing_on();
        return;
    }
    mr_tracker.counts_blocks = !has_own_malloc();
    mr_tracker.settings = mr_settings_read();
    real = mr_allocator_find();
    mr_allocator.object = real.object;

    if (!mr_tracker.counts_blocks)
        flags |= MR_TRACK_OWN_MALLOC;
    if (!mr_new_start())
        flags |= MR_TRACK_OWN_NEW;
    if (real.smallest_large == 0)
        flags |= MR_TRACK_NO_TRAILERS;
    if (real.is_glibc && mr_tracker.counts_blocks)
        flags |= MR_TRACK_GLIBC_MALLOC;
    mr_sized_start();
    mr_slabs_start();
    mr_exec_start(mr_environment_find_tracker(mr_environment()).entry != NULL);

    madvise(&mr_process, sizeof(mr_process), MADV_WIPEONFORK);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    open_region();
    mr_allocator = real;
    if (flags & MR_TRACK_GLIBC_MALLOC)
        mr_redirect_start();
    if (mr_tracker.counts_blocks)
        mr_namespaces_start();
}

void mr_tracker_start(void)
{
    int expected = NOT_STARTED;
    int saved_errno;

    if (MR_LIKELY(stage != NOT_STARTED) ||
        !atomic_compare_exchange_strong(&stage, &expected, STARTING))
        return;
    saved_errno = errno;
    step_inside();
    start();
    stage = STARTED;
    mr_tracker_leave();
    errno = saved_errno;
}

bool mr_tracker_has_started(void)
{
    return stage == STARTED;
}

bool mr_tracker_start_from_mmap(void)
{
    if (stage == NOT_STARTED && !has_sanitizer() && has_own_malloc())
        return false;
    mr_tracker_start();
    return true;
}

/* The thread's first call, or its first since a fork. */
static __attribute__((noinline)) bool join_process(void)
{
    int saved_errno = errno;
    uint64_t key;

    mr_thread.counts = NULL;
    if (stage == STARTED)
        open_region();
    errno = saved_errno;
    key = MR_LOAD(mr_process.key);
    if (stage != STARTED || key == 0)
        return false;
    mr_thread.key = key;
    mr_thread.calls_without_slab = 0;
    mr_sampler_start_thread(key ^ now_ns() ^ (uintptr_t)&mr_thread);
    return true;
}

bool mr_tracker_enter(void)
{
    if (mr_thread.is_inside)
        return false;
    mr_tracker_start();
    step_inside();
    if (mr_thread.key != MR_LOAD(mr_process.key) && !join_process()) {
        mr_tracker_leave();
        return false;
    }
    if (!mr_thread.counts)
        mr_slabs_claim();
    return true;
}
