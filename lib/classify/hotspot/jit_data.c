#include "classify/hotspot/jit_data.h"

#include "base/units.h"
#include "classify/hotspot/fixed.h"

enum {
    BLOB_KIND_METHOD = 1,
    HEAD_BYTES = 256, /* of a block: enough for its header and the fields that we read */
    MAX_BLOCKS = 1000000,
};

bool mr_vm_has_jit_data(const struct mr_chain *walk)
{
    return mr_chain_has(walk, MR_VM_METHOD_IMMUTABLE_BYTES);
}

static uint64_t data_of_block(struct mr_chain *walk, const struct mr_object *head)
{
    const uint64_t blob = walk->fields[MR_VM_SIZE_OF_CODE_BLOCK].place;
    uint64_t sum = 0;

    if (!mr_object_field(walk, head, 0, MR_VM_BLOCK_USED, 1))
        return 0;
    if (mr_chain_has(walk, MR_VM_BLOB_MUTABLE_BYTES))
        sum += mr_object_field(walk, head, blob, MR_VM_BLOB_MUTABLE_BYTES, 4);
    if (mr_object_field(walk, head, blob, MR_VM_BLOB_KIND, 1) == BLOB_KIND_METHOD)
        sum += mr_object_field(walk, head, blob, MR_VM_METHOD_IMMUTABLE_BYTES, 4);
    return sum;
}

static uint64_t sum_heap(struct mr_chain *walk, uint64_t heap, size_t *reads)
{
    const uint64_t space = mr_chain_address(walk, heap, MR_VM_CODE_HEAP_MEMORY);
    const uint64_t end = mr_chain_word(walk, space, MR_VM_SPACE_HIGH);
    const uint32_t shift = (uint32_t)mr_chain_int(walk, heap, MR_VM_CODE_HEAP_SEGMENT_SHIFT) % 16;
    uint64_t sum = 0;

    for (uint64_t at = mr_chain_word(walk, space, MR_VM_SPACE_LOW_BOUNDARY);
         !walk->failed && at + HEAD_BYTES <= end;) {
        struct mr_object head;

        walk->failed = ++*reads > MAX_BLOCKS;
        mr_object_read(walk, &head, at, HEAD_BYTES);

        uint64_t size = mr_object_field(walk, &head, 0, MR_VM_BLOCK_SEGMENTS, 4) << shift;
        if (size == 0)
            break; /* the rest has never been used */
        if (size > end - at)
            walk->failed = true;
        sum += data_of_block(walk, &head);
        at += size;
    }
    return sum;
}

uint64_t mr_vm_sum_jit_data(struct mr_chain walk, size_t *reads)
{
    uint64_t heaps[MR_VM_CODE_HEAPS_MAX], sum = 0;
    size_t count = mr_vm_list_code_heaps(&walk, heaps);

    for (size_t i = 0; i < count; i++)
        sum += sum_heap(&walk, heaps[i], reads);
    return count == 0 || walk.failed ? MR_ABSENT : sum;
}
