/* One step from a frame to its caller's. It is inline, as the tracker takes it in many a malloc. */
#pragma once

#include "track/unwind/cfi.h"
#include "track/unwind/registers.h"

#define MR_STEP_INLINE static inline __attribute__((always_inline))

/* A table or a saved register may be wrong, so this must check the address. */
typedef bool mr_stack_word_reader(void *context, uintptr_t address, uintptr_t *word);

MR_STEP_INLINE bool mr_step_out_of_signal(struct mr_registers *at, mr_stack_word_reader *read_word,
                                          void *context)
{
    const uintptr_t frame = at->sp;

    if (!read_word(context, frame + MR_SIGNAL_PC, &at->pc) ||
        !read_word(context, frame + MR_SIGNAL_FP, &at->fp) ||
        !read_word(context, frame + MR_SIGNAL_SP, &at->sp) ||
        (MR_HAS_LINK_REGISTER && !read_word(context, frame + MR_SIGNAL_LINK, &at->link)))
        return false;
    at->pc++; /* as if the interrupted instruction were a call */
    return true;
}

/* Returns false at the end of the stack, and `at` is then of no use. */
MR_STEP_INLINE bool mr_step(struct mr_registers *at, struct mr_cfi_rule rule,
                            mr_stack_word_reader *read_word, void *context)
{
    if (rule.base == MR_CFI_END)
        return false;
    if (rule.base == MR_CFI_SIGNAL)
        return mr_step_out_of_signal(at, read_word, context);

    uintptr_t cfa = (rule.base == MR_CFI_SP ? at->sp : at->fp) + (uintptr_t)rule.offset;
    if (rule.base == MR_CFI_REALIGNED) {
        if (!read_word(context, cfa, &cfa) || !read_word(context, at->fp, &at->fp))
            return false;
    } else if (rule.fp_at == MR_CFI_FP_LOST) {
        at->fp = 0;
    } else if (rule.fp_at != MR_CFI_FP_KEPT &&
               !read_word(context, cfa + (uintptr_t)(rule.return_at + rule.fp_at) * sizeof cfa,
                          &at->fp)) {
        return false;
    }
    if (MR_HAS_LINK_REGISTER && rule.return_at == MR_CFI_RETURN_IN_LINK)
        at->pc = at->link;
    else if (cfa <= at->sp ||
             !read_word(context, cfa + (uintptr_t)rule.return_at * sizeof cfa, &at->pc))
        return false;
    at->sp = cfa;
    at->pc = mr_strip_signature(at->pc);
    at->link = 0;
    return at->pc != 0;
}
