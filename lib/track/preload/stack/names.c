#include "track/preload/stack/names.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

/* A link is a name's number plus one, and 0 ends a chain. Chains only grow, at the front. */

static struct mr_counts_file *counts_file;
static atomic_flag is_adding;

void mr_names_start(struct mr_counts_file *fresh)
{
    counts_file = fresh;
    atomic_flag_clear(&is_adding);
}

/* A native frame has one name, so the frame alone is its key. */
static size_t key_bytes(const struct mr_track_name *name)
{
    return name->native_frame != 0 ? sizeof(name->native_frame) : sizeof(*name);
}

static uint32_t *bucket_of(const struct mr_track_name *name)
{
    uint64_t hash = 0, word;

    for (size_t at = 0; at < key_bytes(name); at += sizeof(word)) {
        memcpy(&word, (const char *)name + at, sizeof(word));
        hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return &counts_file->name_buckets[(hash >> 32) % MR_TRACK_NAME_BUCKETS];
}

static uint32_t find_link(const uint32_t *bucket, const struct mr_track_name *name)
{
    uint32_t link = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);

    while (link && memcmp(&counts_file->names[link - 1], name, key_bytes(name)) != 0)
        link = counts_file->name_links[link - 1];
    return link;
}

/*
 * A signal handler cannot meet its own thread's lock, as calls within the tracker are not counted.
 */
static uint32_t insert_name(uint32_t *bucket, const struct mr_track_name *name)
{
    uint32_t *count = &counts_file->header.name_count;

    while (atomic_flag_test_and_set(&is_adding))
        sched_yield();

    uint32_t link = find_link(bucket, name);

    if (!link && *count < MR_TRACK_MAX_NAMES) {
        link = *count + 1;
        counts_file->names[link - 1] = *name;
        counts_file->name_links[link - 1] = *bucket;
        __atomic_store_n(count, link, __ATOMIC_RELEASE);
        __atomic_store_n(bucket, link, __ATOMIC_RELEASE);
    }
    atomic_flag_clear(&is_adding);
    return link;
}

uint64_t mr_names_add(const struct mr_track_name *name)
{
    uint32_t *bucket = bucket_of(name);
    const uint32_t link = find_link(bucket, name) ?: insert_name(bucket, name);

    return link ? mr_track_frame(MR_TRACK_NAMED, link - 1) : 0;
}

bool mr_names_have(uint64_t native_frame)
{
    const struct mr_track_name name = {.native_frame = native_frame};

    return find_link(bucket_of(&name), &name) != 0;
}
