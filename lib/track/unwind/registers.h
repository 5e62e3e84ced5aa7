/* The registers that an unwinder follows, on x86-64 and on arm64. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

struct mr_registers {
    uintptr_t pc; /* a return address */
    uintptr_t sp, fp;
    uintptr_t link; /* 0 where it is not known, or there is no such register */
};

#if defined __aarch64__

#define MR_SAVED(name) (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.name))

enum {
    MR_DWARF_FP = 29,
    MR_DWARF_SP = 31,
    MR_HAS_LINK_REGISTER = true,

    /* What a signal interrupted, from the stack pointer that its handler returns with. */
    MR_SIGNAL_PC = MR_SAVED(pc),
    MR_SIGNAL_SP = MR_SAVED(sp),
    MR_SIGNAL_FP = MR_SAVED(regs[29]),
    MR_SIGNAL_LINK = MR_SAVED(regs[30]),
};

/* How many bits it takes depends on the kernel. XPACLRI knows, and is a no-op without signing. */
static inline uintptr_t mr_strip_signature(uintptr_t return_address)
{
    register uintptr_t link __asm__("x30") = return_address;

    __asm__("hint #7" : "+r"(link));
    return link;
}

#else

/* No stack is unwound on any other processor, so there this only has to compile. */
#if defined __x86_64__
#define MR_SAVED(name) offsetof(ucontext_t, uc_mcontext.gregs[name])
#else
#define MR_SAVED(name) 0
#endif

enum {
    MR_DWARF_FP = 6,
    MR_DWARF_SP = 7,
    MR_HAS_LINK_REGISTER = false,

    MR_SIGNAL_PC = MR_SAVED(REG_RIP),
    MR_SIGNAL_SP = MR_SAVED(REG_RSP),
    MR_SIGNAL_FP = MR_SAVED(REG_RBP),
    MR_SIGNAL_LINK = 0,
};

static inline uintptr_t mr_strip_signature(uintptr_t return_address)
{
    return return_address;
}

#endif
