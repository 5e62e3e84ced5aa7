#include "track/preload/accounts.h"

#include <errno.h>
#include <string.h>

#include "base/macros.h"
#include "track/preload/stack/unwind.h"

/* The cached owner of a support library. The fast path treats it as a miss. */
enum {
    CHARGE_CALLER = MR_TRACK_MAX_MODULES
};

static void cache_owner(uintptr_t caller, uint64_t owner, uint64_t epoch)
{
    if (!mr_loader_is_stable(epoch))
        return;
    atomic_store(mr_owners_slot(caller), caller / MR_OWNER_GRAIN + owner);
    /* A dlclose that began meanwhile may have swept past this slot already. */
    if (atomic_load(&mr_loader_epoch) != epoch)
        atomic_store(mr_owners_slot(caller), 0);
}

uint32_t mr_owners_find(uintptr_t caller)
{
    uint64_t owner = mr_owners_cached(caller);

    if (owner > CHARGE_CALLER) {
        uint64_t epoch = atomic_load(&mr_loader_epoch);
        struct mr_module module;

        if (!mr_modules_find(caller - 1, &module))
            return MR_TRACK_NO_MODULE;
        owner = module.is_support ? CHARGE_CALLER : module.id;
        cache_owner(caller, owner, epoch);
    }
    return owner == CHARGE_CALLER ? mr_unwind_owner() : (uint32_t)owner;
}

/*
 * Sampling by bytes. Each thread draws the gaps between samples from an exponential distribution
 * with mean R, so a block that spans S bytes is taken with probability p = 1 - exp(-S / R),
 * whatever came before it. Counting it 1 / p times makes the estimates unbiased. S includes the
 * trailer, so that a block of size 0 has a chance too.
 */

/* What one sampled block stands for. */
struct estimate {
    uint64_t bytes;
    uint64_t blocks; /* in MR_TRACK_BLOCK_UNITs */
};

/* The logarithm and the exponential are computed here, so that no process has to load libm. */

/* -ln(n / 2^53) for 0 < n <= 2^53, by the series of 2 atanh((m - 1) / (m + 1)) = ln m. */
static double negative_log(uint64_t n)
{
    const double ln2 = 0.693147180559945309;
    int exponent = 63 - __builtin_clzll(n);
    double mantissa = (double)n / (double)(UINT64_C(1) << exponent);
    double z = (mantissa - 1) / (mantissa + 1), power = z, sum = 0;

    for (int k = 1; k <= 15; k += 2) {
        sum += power / k;
        power *= z * z;
    }
    return (53 - exponent) * ln2 - 2 * sum;
}

/* 1 - exp(-x): the series for a small part of x, then doubled by 1 - (1 - p)^2. */
static double chance_within(double x)
{
    int halvings = 0;
    double p;

    if (x > 40)
        return 1;
    for (; x > 1.0 / 64; halvings++)
        x /= 2;
    p = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4)));
    while (halvings-- > 0)
        p *= 2 - p;
    return p;
}

static uint64_t nearest(double positive)
{
    return (uint64_t)(2 * positive + 1) / 2;
}

/* SplitMix64. */
uint64_t mr_random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static int64_t next_gap(void)
{
    uint64_t mean = mr_tracker.sample_bytes;

    if (mean <= 1)
        return mean == 0 ? INT64_MAX : 0;
    return (int64_t)(negative_log((mr_random_next(&mr_thread.random) >> 11) + 1) * (double)mean);
}

void mr_sampling_start_thread(uint64_t seed)
{
    mr_thread.random = seed;
    mr_thread.until_sample = next_gap();
}

/* Subtracts the block from the thread's distance to the next sample. */
static bool is_sampled(uint64_t size)
{
    mr_thread.until_sample -= (int64_t)size + MR_TRACK_TRAILER_BYTES;
    if (mr_thread.until_sample >= 0)
        return false;
    mr_thread.until_sample = next_gap();
    return mr_tracker.sample_bytes != 0;
}

static struct estimate estimate_of(uint64_t size)
{
    uint64_t mean = mr_tracker.sample_bytes;
    double times;

    if (mean <= 1)
        return (struct estimate){size, MR_TRACK_BLOCK_UNIT};
    times = 1 / chance_within((double)(size + MR_TRACK_TRAILER_BYTES) / (double)mean);
    return (struct estimate){
        .bytes = nearest(times * (double)size),
        .blocks = nearest(times * MR_TRACK_BLOCK_UNIT),
    };
}

/* A link is a site's number plus one, and 0 ends a chain. Chains only grow, at the front. */

static uint32_t *bucket_of(const struct mr_track_stack *stack)
{
    uint64_t hash = stack->owner;

    for (size_t i = 0; i < stack->depth; i++)
        hash = (hash ^ hash >> 29 ^ stack->frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return &mr_image.file->site_buckets[(hash >> 32) % MR_TRACK_SITE_BUCKETS];
}

static uint32_t find_site(uint32_t link, const struct mr_track_stack *stack)
{
    while (link) {
        const struct mr_track_stack *known = &mr_image.file->stacks[link - 1];

        if (known->owner == stack->owner && known->depth == stack->depth &&
            memcmp(known->frames, stack->frames, stack->depth * sizeof(*stack->frames)) == 0)
            break;
        link = known->next;
    }
    return link;
}

static uint32_t insert_site(uint32_t *bucket, const struct mr_track_stack *stack)
{
    struct mr_counts_file *file = mr_image.file;
    uint32_t link;

    pthread_mutex_lock(&mr_image.sites_lock);
    link = find_site(*bucket, stack);
    if (!link && file->header.site_count < MR_TRACK_MAX_SITES) {
        link = file->header.site_count + 1;
        file->stacks[link - 1] = *stack;
        file->stacks[link - 1].next = *bucket;
        MR_STORE(file->header.site_count, link);
        MR_STORE(*bucket, link);
    }
    pthread_mutex_unlock(&mr_image.sites_lock);
    return link;
}

/* Returns the account of the present stack, or `owner` if the table of sites is full. */
static uint32_t account_of_stack(uint32_t owner)
{
    struct mr_track_header *header = &mr_image.file->header;
    struct mr_track_stack stack = {.owner = (uint16_t)owner};
    uint32_t *bucket, link;

    stack.depth = (uint16_t)mr_unwind_stack(stack.frames, MR_TRACK_MAX_FRAMES);
    bucket = bucket_of(&stack);
    link = find_site(MR_LOAD(*bucket), &stack);
    if (!link && MR_LOAD(header->site_count) < MR_TRACK_MAX_SITES) {
        mr_modules_name_deleted(stack.frames, stack.depth);
        link = insert_site(bucket, &stack);
    }
    if (link)
        return MR_TRACK_FIRST_SITE + link - 1;
    MR_ADD(header->overflows.sites, 1);
    return owner;
}

/* Counts a block to its site, if the account is a site. Returns the owner. */
static uint32_t count_to_site(uint32_t account, uint64_t size, bool is_free)
{
    uint32_t site = account - MR_TRACK_FIRST_SITE;
    struct mr_track_counts *counts;
    struct estimate estimate;

    if (account < MR_TRACK_FIRST_SITE)
        return account;
    counts = &mr_image.file->sites[site];
    estimate = estimate_of(size);
    MR_ADD(*(is_free ? &counts->freed_bytes : &counts->allocated_bytes), estimate.bytes);
    MR_ADD(*(is_free ? &counts->freed_blocks : &counts->allocated_blocks), estimate.blocks);
    return mr_image.file->stacks[site].owner;
}

struct mr_charge mr_accounts_charge(uint64_t size, uintptr_t caller)
{
    const uint32_t owner = mr_owners_find(caller);

    return (struct mr_charge){size, is_sampled(size) ? account_of_stack(owner) : owner};
}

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
    KEYS_IN_THREAD = 32 /* glibc keeps so many keys in the thread's own descriptor */
};

static pthread_key_t exit_key;
static bool has_exit_key;

static void release_slab(void *is_taken)
{
    bool is_of_this_process = mr_thread.key == mr_image.key && mr_thread.counts;

    mr_thread.calls_without_slab = NEVER_AGAIN;
    mr_thread.counts = NULL;
    mr_tracker_close_gates();
    if (is_of_this_process)
        atomic_store((atomic_bool *)is_taken, false);
}

/*
 * The tracker takes the last thread-specific key that needs no allocation. A second libc, from
 * dlmopen, hands out the same numbers again from 0, and would find our value under its first key.
 */
void mr_slabs_start(void)
{
    pthread_key_t keys[KEYS_IN_THREAD];
    size_t count = 0;

    while (count < KEYS_IN_THREAD && pthread_key_create(&keys[count], release_slab) == 0)
        if (keys[count++] >= KEYS_IN_THREAD - 1)
            break;
    has_exit_key = count > 0;
    if (has_exit_key)
        exit_key = keys[--count];
    while (count > 0)
        pthread_key_delete(keys[--count]);
}

static void use_slab(uint32_t slab)
{
    struct mr_counts_file *file = mr_image.file;
    uint32_t count = MR_LOAD(file->header.slab_count);
    int saved_errno = errno;

    while (count <= slab && !__atomic_compare_exchange_n(&file->header.slab_count, &count, slab + 1,
                                                         true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
    if (has_exit_key)
        pthread_setspecific(exit_key, &mr_image.slab_is_taken[slab]);
    errno = saved_errno;
    mr_thread.counts = file->slabs[slab].owners;
}

void mr_slabs_claim(void)
{
    if (mr_thread.calls_without_slab == NEVER_AGAIN ||
        mr_thread.calls_without_slab++ < CALLS_BEFORE_SLAB)
        return;
    for (uint32_t slab = 1; slab < MR_TRACK_MAX_SLABS; slab++) {
        atomic_bool *is_taken = &mr_image.slab_is_taken[slab];

        if (!atomic_load(is_taken) && !atomic_exchange(is_taken, true)) {
            use_slab(slab);
            return;
        }
    }
    MR_ADD(mr_image.file->header.overflows.slabs, 1);
}

void mr_accounts_count(struct mr_charge charge, bool is_free)
{
    const uint32_t owner = count_to_site(charge.account, charge.size, is_free);
    struct mr_track_counts *counts = &(mr_thread.counts ?: mr_image.file->slabs[0].owners)[owner];
    uint64_t *bytes = is_free ? &counts->freed_bytes : &counts->allocated_bytes;
    uint64_t *blocks = is_free ? &counts->freed_blocks : &counts->allocated_blocks;

    if (mr_thread.counts) {
        *bytes += charge.size;
        ++*blocks;
    } else {
        MR_ADD(*bytes, charge.size);
        MR_ADD(*blocks, 1);
    }
}

struct mr_track_counts mr_slabs_sum(void)
{
    const struct mr_counts_file *file = mr_image.file;
    const uint32_t slabs = MR_MIN(MR_LOAD(file->header.slab_count), MR_TRACK_MAX_SLABS);
    const uint32_t owners = MR_MIN(MR_LOAD(file->header.module_count), MR_TRACK_MAX_MODULES);
    struct mr_track_counts sum = {0};

    for (uint32_t slab = 0; slab < slabs; slab++)
        for (uint32_t owner = 0; owner < owners; owner++)
            mr_track_counts_add(&sum, &file->slabs[slab].owners[owner]);
    return sum;
}
