/* All that the unwinder needs to know of x86-64 and of arm64. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#include "track/preload/stack/loader.h"

struct mr_registers {
    uintptr_t pc; /* a return address */
    uintptr_t sp, fp;
    uintptr_t link; /* 0 where it is not known, or there is no such register */
};

#if defined __x86_64__

#define MR_SAVED(name) offsetof(ucontext_t, uc_mcontext.gregs[name])

enum {
    MR_DWARF_FP = 6,
    MR_DWARF_SP = 7,
    MR_HAS_LINK_REGISTER = false,

    /* What a signal interrupted, from the stack pointer that its handler returns with. */
    MR_SIGNAL_PC = MR_SAVED(REG_RIP),
    MR_SIGNAL_SP = MR_SAVED(REG_RSP),
    MR_SIGNAL_FP = MR_SAVED(REG_RBP),
    MR_SIGNAL_LINK = 0,
};

/* Those of the caller of the function that this is inlined in. */
static inline __attribute__((always_inline)) struct mr_registers mr_processor_registers(void)
{
    return (struct mr_registers){(uintptr_t)__builtin_return_address(0),
                                 (uintptr_t)__builtin_dwarf_cfa(),
                                 *(const uintptr_t *)__builtin_frame_address(0), 0};
}

static inline uintptr_t mr_processor_strip_signature(uintptr_t return_address)
{
    return return_address;
}

/* libc's tables mark the place. */
static inline bool mr_processor_returns_from_signal(uintptr_t pc)
{
    (void)pc;
    return false;
}

#elif defined __aarch64__

#define MR_SAVED(name) (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.name))

enum {
    MR_DWARF_FP = 29,
    MR_DWARF_SP = 31,
    MR_HAS_LINK_REGISTER = true,

    MR_SIGNAL_PC = MR_SAVED(pc),
    MR_SIGNAL_SP = MR_SAVED(sp),
    MR_SIGNAL_FP = MR_SAVED(regs[29]),
    MR_SIGNAL_LINK = MR_SAVED(regs[30]),
};

/* Those of the function that this is inlined in. Here clang's __builtin_dwarf_cfa is no CFA. */
static inline __attribute__((always_inline)) struct mr_registers mr_processor_registers(void)
{
    struct mr_registers now;

    __asm__ volatile("mov %0, x30; mov %1, x29; mov %2, sp; adr %3, ."
                     : "=&r"(now.link), "=&r"(now.fp), "=&r"(now.sp), "=&r"(now.pc));
    return now;
}

/* How many bits it takes depends on the kernel. XPACLRI knows, and is a no-op without signing. */
static inline uintptr_t mr_processor_strip_signature(uintptr_t return_address)
{
    register uintptr_t link __asm__("x30") = return_address;

    __asm__("hint #7" : "+r"(link));
    return link;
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
