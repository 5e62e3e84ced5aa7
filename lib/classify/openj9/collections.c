/* The heap in use after OpenJ9's last collections, from the records that its MXBeans show. */
#include "classify/openj9/openj9.h"

#define COLLECTORS_MAX 4
#define POOLS_MAX 8

/* Bits of the id of a collector, and of a pool. */
enum {
    GLOBAL = 0x2,
    BALANCED_PARTIAL = 0x4,
    BALANCED_GLOBAL = 0x8,
    COLLECTOR_KIND = 0xffff,
    NURSERY_SURVIVOR = 0x20,
};

struct pools {
    uint32_t count;
    uint32_t survivor; /* its index, or `count` */
};

/*
 * The survivors of a scavenge lie in what has become the allocate space. The survivor space is then
 * empty, but the VM counts all of it as used, since it cannot be allocated from.
 */
static struct pools read_pools(struct mr_vm_reader *reader, uint64_t data)
{
    struct pools pools = {(uint32_t)mr_vm_int(reader, data, MR_J9_MANAGEMENT_POOL_COUNT), 0};
    const uint64_t first = mr_vm_word(reader, data, MR_J9_MANAGEMENT_POOLS);
    const uint64_t stride = mr_vm_address(reader, 0, MR_J9_SIZE_OF_POOL);

    reader->failed |= pools.count > POOLS_MAX;
    while (!reader->failed && pools.survivor < pools.count &&
           !(mr_vm_int(reader, first + pools.survivor * stride, MR_J9_POOL_ID) & NURSERY_SURVIVOR))
        pools.survivor++;
    return pools;
}

/* Returns MR_ABSENT before the collector's first collection. */
static uint64_t used_after_collection(struct mr_vm_reader *reader, uint64_t collector,
                                      struct pools pools)
{
    const uint64_t record = mr_vm_address(reader, collector, MR_J9_COLLECTOR_RECORD);
    uint64_t used[POOLS_MAX], sum = 0;

    mr_vm_bytes_at(reader, mr_vm_address(reader, record, MR_J9_RECORD_USED), used,
                   pools.count * sizeof(*used));
    for (size_t i = 0; i < pools.count; i++)
        sum += i == pools.survivor ? 0 : used[i];
    return sum ?: MR_ABSENT;
}

void mr_j9_report_heap_live(struct mr_classify_ctx *ctx, const struct mr_j9 *j9)
{
    struct mr_vm_reader reader = {.ctx = ctx, .fields = j9->fields};
    const uint64_t data = mr_vm_word(&reader, j9->vm, MR_J9_VM_MANAGEMENT);
    const struct pools pools = read_pools(&reader, data);
    const uint32_t count = (uint32_t)mr_vm_int(&reader, data, MR_J9_MANAGEMENT_COLLECTOR_COUNT);
    const int32_t last = mr_vm_int(&reader, data, MR_J9_MANAGEMENT_LAST_COLLECTOR) & COLLECTOR_KIND;
    const uint64_t first = mr_vm_word(&reader, data, MR_J9_MANAGEMENT_COLLECTORS);
    const uint64_t stride = mr_vm_address(&reader, 0, MR_J9_SIZE_OF_COLLECTOR);
    uint64_t full = MR_ABSENT, latest = MR_ABSENT;

    reader.failed |= count > COLLECTORS_MAX;
    for (uint64_t i = 0, at = first; i < count && !reader.failed; i++, at += stride) {
        const int32_t id = mr_vm_int(&reader, at, MR_J9_COLLECTOR_ID);
        const uint64_t used = used_after_collection(&reader, at, pools);

        /* The balanced policy frees old regions in partial collections, and may make no other. */
        if (id & (GLOBAL | BALANCED_GLOBAL) && last != BALANCED_PARTIAL)
            full = used;
        if (id & last)
            latest = used;
    }
    if (reader.failed)
        full = latest = MR_ABSENT;
    mr_counter_add_heap_live(&ctx->layout->counters, full, latest);
}
