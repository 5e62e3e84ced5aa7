#include "track/preload/tracker.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

#include "base/macros.h"
#include "track/preload/accounts.h"
#include "track/preload/allocator.h"
#include "track/preload/environment.h"
#include "track/preload/lookup.h"
#include "track/preload/memfd.h"
#include "track/preload/stack/modules.h"
#include "track/preload/trim.h"

/* A fork wipes mr_image but not these two, so they tell a child what it has inherited. */
static struct mr_counts_file *last_file;
static uint64_t last_key;

/* What malloc held for counted blocks as the thread called fork. A child does not count those. */
static _Thread_local uint64_t bytes_at_fork = MR_TRACK_INHERITED_UNKNOWN;

/* The fences are for a signal handler that allocates. */
static void mark_inside(void)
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

static void fill_header(struct mr_counts_file *file)
{
    struct mr_track_header *header = &file->header;
    const char *allocator = mr_allocator.object.name;
    uint64_t seed;

    header->version = MR_TRACK_VERSION;
    header->mode = mr_tracker.mode;
    header->flags = mr_tracker.flags;
    header->pid = getpid();
    header->started_ns = now_ns();
    header->sample_bytes = mr_tracker.sample_bytes;
    header->file_start = (uintptr_t)file;
    header->library_start = mr_tracker.library.start;
    header->library_end = mr_tracker.library.end;
    memcpy(header->allocator, allocator, strnlen(allocator, sizeof(header->allocator) - 1));
    header->slab_count = 1;
    header->inherited_bytes = mr_tracker.flags & MR_TRACK_FORKED ? bytes_at_fork : 0;

    /* The key guards against accidents and is no secret. */
    seed = last_key ^ header->started_ns ^ (uint64_t)header->pid << 40;
    header->key = mr_random_next(&seed) | 1;
}

static void remember_parent(void)
{
    uint64_t *keys = mr_tracker.ancestors_keys;

    memmove(keys + 1, keys, (MR_ANCESTORS - 1) * sizeof(*keys));
    keys[0] = last_key;
    mr_tracker.flags |= MR_TRACK_FORKED;
}

/* Makes the counts file, unless that has been tried. A process without one runs untracked. */
static void open_counts_file(void)
{
    struct mr_counts_file *file;

    if (atomic_load(&mr_image.is_claimed) || atomic_exchange(&mr_image.is_claimed, true))
        return;
    if (last_key)
        remember_parent();
    file = last_file = mr_memfd_map(last_file);
    if (!file)
        return;
    fill_header(file);
    mr_modules_start(file);
    mr_trim_publish(&file->header.trim);
    MR_STORE(file->header.magic, MR_TRACK_MAGIC);
    mr_memfd_publish(mr_tracker.socket);

    last_key = file->header.key;
    mr_image.file = file;
    MR_STORE(mr_image.key, last_key);
}

/* Unlike the first allocator call, the constructor is a safe place to make a thread. */
static __attribute__((constructor)) void start_serving_trims(void)
{
    if (mr_tracker_enter()) {
        mr_trim_start(&mr_image.file->header);
        mr_tracker_leave();
    }
}

static void before_fork(void)
{
    const struct mr_counts_file *file = mr_image.file;

    if (!file || file->header.inherited_bytes == MR_TRACK_INHERITED_UNKNOWN)
        return;

    const struct mr_track_counts sum = mr_slabs_sum();

    bytes_at_fork = file->header.inherited_bytes +
                    mr_track_chunk_bytes(mr_counts_live(sum.allocated_bytes, sum.freed_bytes),
                                         mr_counts_live(sum.allocated_blocks, sum.freed_blocks),
                                         MR_LOAD(file->header.mmap_padding));
}

static void after_fork_in_parent(void)
{
    bytes_at_fork = MR_TRACK_INHERITED_UNKNOWN;
}

/* A child of _Fork or a raw clone runs no handler, and gets its counts file at its first call. */
static void after_fork_in_child(void)
{
    /* Before Linux 4.14 nothing is wiped. */
    if (mr_image.file && mr_image.file->header.pid != getpid())
        memset(&mr_image, 0, sizeof(mr_image));
    start_serving_trims();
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

/* AddressSanitizer defines the first of these too. */
extern void mr_leak_sanitizer(void) __asm__("__lsan_disable") __attribute__((weak));
extern void mr_thread_sanitizer(void) __asm__("__tsan_init") __attribute__((weak));

/*
 * Whether a library after the tracker is a sanitizer's. The weak references are tested first, since
 * a lookup that fails calls malloc, and the caller may be an allocator that holds its lock.
 */
static bool has_sanitizer(void)
{
    return (mr_leak_sanitizer && mr_lookup_next("__lsan_disable")) ||
           (mr_thread_sanitizer && mr_lookup_next("__tsan_init"));
}

/* The linker defines these two for the section that MR_ON_START fills. */
extern void (*const mr_first_hook[])(void) __asm__("__start_mr_on_start")
    __attribute__((visibility("hidden")));
extern void (*const mr_past_hooks[])(void) __asm__("__stop_mr_on_start")
    __attribute__((visibility("hidden")));

static void start_hooks(void)
{
    for (void (*const *hook)(void) = mr_first_hook; hook != mr_past_hooks; hook++)
        (*hook)();
}

/*
 * The process gets no counts file, and every call is passed on unchanged. The sanitizer may be half
 * started, and its strlen and the like would then crash, so this calls little but dlsym.
 */
static void start_passing_on(void)
{
    mr_tracker.library.name = MR_TRACK_LIBRARY;
    mr_image.is_claimed = true;
    start_hooks();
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
    mr_tracker.dlclose = mr_lookup_next("dlclose");
    mr_memfd_start();
    if (has_sanitizer()) {
        start_passing_on();
        return;
    }
    mr_tracker.counts_blocks = !has_own_malloc();
    mr_environment_read_settings();
    real = mr_allocator_find();
    mr_allocator.object = real.object;

    if (!mr_tracker.counts_blocks)
        mr_tracker.flags |= MR_TRACK_OWN_MALLOC;
    if (real.smallest_large == 0)
        mr_tracker.flags |= MR_TRACK_NO_TRAILERS;
    if (real.is_glibc && mr_tracker.counts_blocks)
        mr_tracker.flags |= MR_TRACK_GLIBC_MALLOC;
    start_hooks();
    mr_slabs_start();

    madvise(&mr_image, sizeof(mr_image), MADV_WIPEONFORK);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    open_counts_file();
    mr_allocator = real;
    if (mr_tracker.flags & MR_TRACK_GLIBC_MALLOC)
        mr_redirect_start();
}

void mr_tracker_start(void)
{
    int expected = MR_NOT_STARTED;
    int saved_errno;

    if (MR_LIKELY(mr_tracker.stage != MR_NOT_STARTED) ||
        !atomic_compare_exchange_strong(&mr_tracker.stage, &expected, MR_STARTING))
        return;
    saved_errno = errno;
    mark_inside();
    start();
    mr_tracker.stage = MR_STARTED;
    mr_tracker_leave();
    errno = saved_errno;
}

bool mr_tracker_start_from_mmap(void)
{
    if (mr_tracker.stage == MR_NOT_STARTED && !has_sanitizer() && has_own_malloc())
        return false;
    mr_tracker_start();
    return true;
}

/* Sets up the thread at its first call, or at its first since a fork. */
static __attribute__((noinline)) bool join_process(void)
{
    int saved_errno = errno;
    uint64_t key;

    mr_thread.counts = NULL;
    if (mr_tracker.stage == MR_STARTED)
        open_counts_file();
    errno = saved_errno;
    key = MR_LOAD(mr_image.key);
    if (mr_tracker.stage != MR_STARTED || key == 0)
        return false;
    mr_thread.key = key;
    mr_thread.calls_without_slab = 0;
    mr_sampling_start_thread(key ^ now_ns() ^ (uintptr_t)&mr_thread);
    return true;
}

bool mr_tracker_enter(void)
{
    if (mr_thread.is_inside)
        return false;
    mr_tracker_start();
    mark_inside();
    if (mr_thread.key != MR_LOAD(mr_image.key) && !join_process()) {
        mr_tracker_leave();
        return false;
    }
    if (!mr_thread.counts)
        mr_slabs_claim();
    return true;
}
