/* The reader of unwind tables. The input is a segment that starts with its index. */
#include "support/fuzz.h"

#include "track/unwind/cfi.h"
#include "track/unwind/registers.h"

#define FIRST_FUNCTION 0x1000 /* from the index, in the seeds */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uintptr_t start = (uintptr_t)data;
    const struct mr_cfi_tables tables = {.index = start, .start = start, .end = start + size};

    for (uintptr_t at = FIRST_FUNCTION - 1; at < FIRST_FUNCTION + 256; at += 9) {
        const struct mr_cfi_rule rule = mr_cfi_find(&tables, start + at);

        assert(rule.base <= MR_CFI_SIGNAL);
        if (rule.base == MR_CFI_END || rule.base == MR_CFI_SIGNAL)
            continue;

        /* What a function saved lies below its caller's stack pointer. */
        assert(rule.return_at < 0 ||
               (MR_HAS_LINK_REGISTER && rule.return_at == MR_CFI_RETURN_IN_LINK));
        assert(rule.fp_at == MR_CFI_FP_KEPT || rule.fp_at == MR_CFI_FP_LOST ||
               rule.return_at + rule.fp_at < 0);
    }
    return 0;
}
