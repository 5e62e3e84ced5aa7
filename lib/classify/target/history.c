/* What a walk of a VM's structures has read, for the next walk to use where a page is in swap. */
#include "classify/target/read.h"

#define WORDS_MAX (1 << 20) /* which take 16 MiB of our memory */

struct mr_vm_read {
    uint64_t address;
    unsigned char bytes[sizeof(uint64_t)];
};

static int by_address(const void *left, const void *right)
{
    const struct mr_vm_read *a = left, *b = right;

    return (a->address > b->address) - (a->address < b->address);
}

void mr_vm_history_add(struct mr_vm_history *history, uint64_t address, const void *bytes,
                       size_t length)
{
    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        struct mr_vm_read *read = history->next.count < WORDS_MAX ? MR_PUSH(&history->next) : NULL;

        if (!read)
            return;
        *read = (struct mr_vm_read){.address = address + done};
        memcpy(read->bytes, (const char *)bytes + done, MR_MIN(length - done, sizeof(read->bytes)));
    }
}

bool mr_vm_history_recall(struct mr_vm_history *history, uint64_t address, void *bytes,
                          size_t length)
{
    struct mr_vm_reads *last = &history->last;

    if (last->count == 0)
        return false;
    /* Most processes have nothing in swap, and never pay for this. */
    if (!history->is_sorted)
        qsort(last->items, last->count, sizeof(*last->items), by_address);
    history->is_sorted = true;

    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        const struct mr_vm_read key = {.address = address + done};
        const struct mr_vm_read *read =
            bsearch(&key, last->items, last->count, sizeof(key), by_address);

        if (!read)
            return false;
        memcpy((char *)bytes + done, read->bytes, MR_MIN(length - done, sizeof(read->bytes)));
    }
    return true;
}

void mr_vm_history_end(struct mr_vm_history *history, bool has_finished)
{
    if (has_finished) {
        free(history->last.items);
        *history = (struct mr_vm_history){.last = history->next};
    } else {
        free(history->next.items);
        history->next = (struct mr_vm_reads){0};
    }
}

void mr_vm_history_free(struct mr_vm_history *history)
{
    free(history->last.items);
    free(history->next.items);
    *history = (struct mr_vm_history){0};
}
