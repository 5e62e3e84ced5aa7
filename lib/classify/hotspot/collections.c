/*
 * The heap in use after HotSpot's last collections, from the records that GarbageCollectorMXBean
 * shows. The VM keeps them whatever its flags. They are not in VMStructs, but the start of each
 * structure is the same from JDK 8 on:
 *
 *     MemoryService::_pools_list -> MemoryPool -> GCMemoryManager -> GCStatInfo -> MemoryUsage[]
 */
#include <stddef.h>

#include "classify/hotspot/hotspot.h"

#define POOLS_MAX 16
#define POOL_TYPE_HEAP 1
#define MANAGER_WORDS 24 /* its last record is among these */
#define NAME_BYTES 32
#define SEARCH_READS_MAX 100000

struct usage {
    uint64_t initial, used, committed, max;
};

struct pool {
    uint64_t vtable, name;
    uint32_t type, padding;
    uint64_t initial_size, max_size, is_available;
    uint64_t managers[5];
    uint32_t manager_count, more_padding;
    struct usage peak, after_collection;
};

/* A manager has a vtable, ten pools and their number. From JDK 11, its name is next. */
#define MANAGER_NAME_WORD 12

struct record {
    uint64_t number; /* 0 before the first collection */
    int64_t start_time, end_time;
    uint64_t before, after; /* each points at a struct usage for every pool */
    uint32_t pool_count;
};

/* Other managers count the pauses within a cycle, and free nothing. */
static const struct {
    const char *name;
    bool is_full;
} managers[] = {
    {"G1 Old Generation", true},
    {"G1 Young Generation", false},
    {"MarkSweepCompact", true},
    {"Copy", false},
    {"PS MarkSweep", true},
    {"PS Scavenge", false},
    {"ConcurrentMarkSweep", true},
    {"ParNew", false},
    {"ZGC", true},
    {"ZGC Cycles", true},
    {"ZGC Major Cycles", true},
    {"ZGC Minor Cycles", false},
    {"Shenandoah Cycles", true},
};

static bool read_name(struct mr_classify_ctx *ctx, uint64_t address, char name[NAME_BYTES])
{
    const struct mr_mapping *mapping = mr_space_find(ctx->space, address);

    return mapping && !mr_mapping_is_anonymous(mapping) &&
           mr_read_string(ctx, address, name, NAME_BYTES);
}

static uint64_t find_record_slot(struct mr_classify_ctx *ctx, uint64_t manager,
                                 const uint64_t words[MANAGER_WORDS], size_t pool_count)
{
    for (size_t i = MANAGER_NAME_WORD; i < MANAGER_WORDS; i++) {
        struct record record;

        if (mr_space_find(ctx->space, words[i]) &&
            mr_read_bytes(ctx, words[i], &record, sizeof(record)) &&
            record.pool_count == pool_count && mr_space_find(ctx->space, record.before) &&
            mr_space_find(ctx->space, record.after))
            return manager + i * sizeof(*words);
    }
    return 0;
}

/*
 * JDK 8 has no names. There, the first manager of the old generation is the full collector, and
 * `if_unnamed` says whether this is that one.
 */
static bool add_collector(struct mr_classify_ctx *ctx, struct mr_hotspot_collectors *found,
                          uint64_t manager, bool if_unnamed)
{
    uint64_t words[MANAGER_WORDS];
    char name[NAME_BYTES];
    size_t kind = 0;

    if (!mr_read_bytes(ctx, manager, words, sizeof(words)))
        return false;

    const bool is_named = read_name(ctx, words[MANAGER_NAME_WORD], name);

    while (is_named && kind < MR_COUNT_OF(managers) && strcmp(name, managers[kind].name) != 0)
        kind++;
    if (kind == MR_COUNT_OF(managers))
        return true;

    struct mr_hotspot_collector added = {
        .record_slot = find_record_slot(ctx, manager, words, found->pool_count),
        .is_full = is_named ? managers[kind].is_full : if_unnamed,
    };

    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].record_slot == added.record_slot)
            return true;
    if (added.record_slot == 0 || found->count == MR_COUNT_OF(found->items))
        return false;
    found->items[found->count++] = added;
    return true;
}

/* The heap's pools are in the order of their age, so this walks backward to meet the old first. */
static bool read_collectors(struct mr_vm_reader reader, uint64_t list,
                            struct mr_hotspot_collectors *collectors)
{
    uint64_t pools[POOLS_MAX];
    struct mr_hotspot_collectors found = {
        .pool_count = mr_hotspot_read_array(&reader, list, pools, POOLS_MAX)};
    bool mixes_cycles = false;

    for (size_t i = found.pool_count; i-- > 0;) {
        char name[NAME_BYTES * 2];
        struct pool pool;

        if (!mr_read_bytes(reader.ctx, pools[i], &pool, sizeof(pool)) ||
            pool.manager_count > MR_COUNT_OF(pool.managers) ||
            !mr_read_string(reader.ctx, pool.name, name, sizeof(name)))
            return false;
        if (pool.type != POOL_TYPE_HEAP)
            continue;
        if (pool.manager_count == 0)
            return false;
        for (size_t m = 0; m < pool.manager_count; m++)
            if (!add_collector(reader.ctx, &found, pool.managers[m], found.count == 0))
                return false;
        found.heap_pools |= 1U << i;
        if (strcmp(name, "G1 Old Gen") == 0) {
            found.g1_old_pool = pools[i];
            found.g1_old_index = i;
        }
        /* With generations, Shenandoah records its young and its full cycles alike. */
        mixes_cycles |= strcmp(name, "Shenandoah Old Gen") == 0;
    }
    for (size_t i = 0; i < found.count && mixes_cycles; i++)
        found.items[i].is_full = false;
    if (found.heap_pools != 0)
        *collectors = found;
    return found.heap_pools != 0;
}

/* For a library without symbols: tries each pointer to anonymous memory in its data. */
static void search_for_pools(struct mr_vm_reader reader, struct mr_hotspot *vm,
                             const struct mr_module *libjvm)
{
    const struct mr_space *space = reader.ctx->space;
    const struct mr_mapping *anchor = mr_space_find(space, vm->fields[MR_HS_COLLECTED_HEAP].value);
    uint64_t words[512];

    if (!anchor)
        return;
    /* The variable is in the bss, which starts within the last page of the file's data. */
    for (uint64_t at = MR_MAX(anchor->start - space->page_size, libjvm->span.start);
         at < libjvm->span.end && mr_may_read(reader.ctx); at += sizeof(words)) {
        if (mr_read_resident(reader.ctx, at, words, sizeof(words)) < 0)
            continue;
        for (size_t i = 0; i < MR_COUNT_OF(words); i++) {
            const struct mr_mapping *mapping = mr_space_find(space, words[i]);

            if (mapping && mr_mapping_is_anonymous(mapping) && words[i] % sizeof(*words) == 0 &&
                (words[i] < libjvm->span.start || words[i] >= libjvm->span.end) &&
                read_collectors(reader, words[i], &vm->collectors))
                return;
        }
    }
}

static void find_collectors(struct mr_vm_reader reader, struct mr_hotspot *vm,
                            const struct mr_module *libjvm)
{
    uint64_t list;

    if (vm->symbols[MR_HS_POOLS].address != 0) {
        if (mr_read_word(reader.ctx, vm->symbols[MR_HS_POOLS].address, &list))
            read_collectors(reader, list, &vm->collectors);
    } else if (mr_long_walk_begin(reader.ctx, &vm->pool_search)) {
        mr_limit_reads(reader.ctx, SEARCH_READS_MAX);
        search_for_pools(reader, vm, libjvm);
        mr_limit_reads(reader.ctx, MR_NO_LIMIT);
        mr_long_walk_end(reader.ctx, &vm->pool_search);
    }
}

struct collection {
    int64_t end_time;
    uint64_t used, used_in_g1_old, used_before; /* MR_ABSENT before the first */
};

/* A collector has two records and swaps them, so the read is sound if it has not swapped since. */
static struct collection read_collection(struct mr_vm_reader *reader,
                                         const struct mr_hotspot_collectors *collectors,
                                         uint64_t slot)
{
    const uint64_t address = mr_vm_word_at(reader, slot);
    struct usage before[POOLS_MAX], after[POOLS_MAX];
    struct record record;

    mr_vm_bytes_at(reader, address, &record, sizeof(record));
    if (record.number == 0)
        return (struct collection){0, MR_ABSENT, MR_ABSENT, MR_ABSENT};
    mr_vm_bytes_at(reader, record.before, before, collectors->pool_count * sizeof(*before));
    mr_vm_bytes_at(reader, record.after, after, collectors->pool_count * sizeof(*after));
    reader->failed |=
        mr_vm_word_at(reader, slot) != address || mr_vm_word_at(reader, address) != record.number;

    struct collection collection = {record.end_time, 0, after[collectors->g1_old_index].used, 0};

    for (size_t i = 0; i < collectors->pool_count; i++) {
        if (collectors->heap_pools >> i & 1) {
            collection.used += after[i].used;
            collection.used_before += before[i].used;
        }
    }
    return collection;
}

static bool report_from_records(struct mr_vm_reader reader,
                                const struct mr_hotspot_collectors *collectors)
{
    struct collection full = {0, MR_ABSENT, MR_ABSENT, MR_ABSENT}, latest = full;

    for (size_t i = 0; i < collectors->count; i++) {
        const struct mr_hotspot_collector *collector = &collectors->items[i];
        const struct collection last = read_collection(&reader, collectors, collector->record_slot);

        if (collector->is_full)
            full = last;
        if (last.used != MR_ABSENT && last.end_time >= latest.end_time)
            latest = last;
    }

    /* G1 may never make another full collection. Once it has worked on the old, that is history. */
    if (collectors->g1_old_pool != 0 && latest.end_time > full.end_time &&
        mr_vm_word_at(&reader,
                      collectors->g1_old_pool + offsetof(struct pool, after_collection.used)) !=
            full.used_in_g1_old)
        full.used = MR_ABSENT;
    if (reader.failed)
        return false;
    mr_counter_add_heap_live(&reader.ctx->layout->counters, full.used, latest.used);
    if (latest.used_before != MR_ABSENT)
        mr_report_counter(reader.ctx, MR_BEFORE_COLLECTION_COUNTER, MR_HEAP, latest.used_before);
    return true;
}

void mr_hotspot_report_heap_live(struct mr_vm_reader reader, struct mr_hotspot *vm,
                                 const struct mr_module *libjvm)
{
    if (vm->collectors.heap_pools == 0)
        find_collectors(reader, vm, libjvm);

    /* A collection may disturb the first attempt. */
    for (int attempt = 0; attempt < 2; attempt++)
        if (report_from_records(reader, &vm->collectors))
            return;
    mr_counter_add_heap_live(&reader.ctx->layout->counters, MR_ABSENT, MR_ABSENT);
}
