/* The heap in use after OpenJ9's last collections, from the records that its MXBeans show. */
#include "classify/openj9/openj9.h"

#define COLLECTORS_MAX 4
#define POOLS_MAX 8

/* Bits of a collector's id. */
enum {
    GLOBAL = 0x2,
    BALANCED_PARTIAL = 0x4,
    BALANCED_GLOBAL = 0x8,
};

/* Returns 0 before the collector's first collection. */
static uint64_t used_after_collection(struct mr_vm_reader *reader, uint64_t collector, size_t pools)
{
    const uint64_t record = mr_vm_address(reader, collector, MR_J9_COLLECTOR_RECORD);
    uint64_t used[POOLS_MAX], sum = 0;

    mr_vm_bytes_at(reader, mr_vm_address(reader, record, MR_J9_RECORD_USED), used,
                   pools * sizeof(*used));
    for (size_t i = 0; i < pools; i++)
        sum += used[i];
    return sum;
}

void mr_j9_report_heap_live(struct mr_classify_ctx *ctx, const struct mr_j9 *j9)
{
    struct mr_vm_reader reader = {.ctx = ctx, .fields = j9->fields};
    const uint64_t data = mr_vm_word(&reader, j9->vm, MR_J9_VM_MANAGEMENT);
    const uint32_t pools = (uint32_t)mr_vm_int(&reader, data, MR_J9_MANAGEMENT_POOL_COUNT);
    const uint32_t count = (uint32_t)mr_vm_int(&reader, data, MR_J9_MANAGEMENT_COLLECTOR_COUNT);
    const uint64_t first = mr_vm_word(&reader, data, MR_J9_MANAGEMENT_COLLECTORS);
    const uint64_t stride = mr_vm_address(&reader, 0, MR_J9_SIZE_OF_COLLECTOR);
    uint64_t full = 0;

    reader.failed |= pools > POOLS_MAX || count > COLLECTORS_MAX;
    for (uint64_t i = 0, at = first; i < count && !reader.failed; i++, at += stride)
        if (mr_vm_int(&reader, at, MR_J9_COLLECTOR_ID) & (GLOBAL | BALANCED_GLOBAL))
            full = used_after_collection(&reader, at, pools);

    /* The balanced policy frees old regions in partial collections, and may need no global one. */
    if (mr_vm_int(&reader, data, MR_J9_MANAGEMENT_LAST_COLLECTOR) & BALANCED_PARTIAL)
        full = 0;

    const uint64_t latest = mr_vm_word(&reader, data, MR_J9_MANAGEMENT_LAST_USED);

    mr_counter_add_heap_live(&ctx->layout->counters, full == 0 || reader.failed ? MR_ABSENT : full,
                             latest ?: MR_ABSENT);
}
