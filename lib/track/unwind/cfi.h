/*
 * Reads call frame information (.eh_frame; DWARF 5, section 6.4) and reduces it to one word: how to
 * get from a frame to its caller's, knowing only the stack pointer and the frame pointer.
 */
#pragma once

#include <stdint.h>

/* A module's unwind tables, in our own memory. */
struct mr_cfi_tables {
    uintptr_t start, end;
    uintptr_t index; /* .eh_frame_hdr, or 0 */
};

/* The canonical frame address (CFA) is the caller's stack pointer. */
enum mr_cfi_base {
    MR_CFI_END,       /* there is no caller, or no way to it */
    MR_CFI_SP,        /* CFA = sp + offset */
    MR_CFI_FP,        /* CFA = fp + offset */
    MR_CFI_REALIGNED, /* CFA = *(fp + offset), and the caller's fp is *fp */
    MR_CFI_SIGNAL,    /* the kernel's signal frame is at sp */
};

#define MR_CFI_FP_KEPT 0
#define MR_CFI_FP_LOST INT8_MIN
#define MR_CFI_RETURN_IN_LINK 0 /* the function has not saved its link register */

/* The two are saved close together: at the top of a frame on x86-64, often at its foot on arm64. */
struct mr_cfi_rule {
    int32_t offset;
    int16_t return_at; /* where the return address is, in words from the CFA; or as above */
    int8_t fp_at;      /* where the caller's frame pointer is, in words from there; or as above */
    uint8_t base;
};

/*
 * Reads nothing outside the tables, whatever they say. `pc` lies as far from them as in the file.
 */
struct mr_cfi_rule mr_cfi_find(const struct mr_cfi_tables *tables, uintptr_t pc);
