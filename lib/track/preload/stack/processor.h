/* Where a walk of the calling thread's own stack begins, on x86-64 and on arm64. */
#pragma once

#include "track/preload/stack/loader.h"
#include "track/unwind/registers.h"

#if defined __x86_64__

/* Those of the caller of the function that this is inlined in. */
static inline __attribute__((always_inline)) struct mr_registers mr_processor_registers(void)
{
    return (struct mr_registers){(uintptr_t)__builtin_return_address(0),
                                 (uintptr_t)__builtin_dwarf_cfa(),
                                 *(const uintptr_t *)__builtin_frame_address(0), 0};
}

/* libc's tables mark the place. */
static inline bool mr_processor_returns_from_signal(uintptr_t pc)
{
    (void)pc;
    return false;
}

#elif defined __aarch64__

/* Those of the function that this is inlined in. Here clang's __builtin_dwarf_cfa is no CFA. */
static inline __attribute__((always_inline)) struct mr_registers mr_processor_registers(void)
{
    struct mr_registers now;

    __asm__ volatile("mov %0, x30; mov %1, x29; mov %2, sp; adr %3, ."
                     : "=&r"(now.link), "=&r"(now.fp), "=&r"(now.sp), "=&r"(now.pc));
    return now;
}

/* The vDSO has no table for this, so its code is looked for: mov x8, #SYS_rt_sigreturn; svc #0. */
static inline bool mr_processor_returns_from_signal(uintptr_t pc)
{
    const uint32_t *code = (const uint32_t *)pc; /* NOLINT(performance-no-int-to-ptr) */

    return pc % sizeof *code == 0 && mr_readable(pc) && code[0] == 0xd2801168 &&
           mr_readable(pc + sizeof *code) && code[1] == 0xd4000001;
}

#else
#error "The tracker does not know this processor's registers"
#endif
