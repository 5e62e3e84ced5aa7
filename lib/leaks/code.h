/* The program and the libraries of a live process, for finding out what an address in them is. */
#pragma once

#include "classify/target/read.h"
#include "track/naming.h"
#include "track/unwind/stack.h"

struct mr_code_module {
    struct mr_span span;
    uint64_t bias, inode;

    /* The rest is private. */
    struct mr_track_module described;
    uint64_t dynamic_section;
    struct mr_span frames_segment; /* the one with .eh_frame_hdr */
    uint64_t frames_index;
    bool is_deleted, has_tried_tables;
    uint32_t file; /* its number in the naming, or 0 until it is needed */
    void *tables;  /* our copy of the unwind tables, or NULL */
    struct mr_span tables_span;
};

/* Set `process`, and zero the rest. */
struct mr_code {
    const struct mr_process *process;
    struct mr_classify_ctx *ctx; /* of the last update */
    struct mr_runtimes runtimes;
    struct mr_naming naming;

    /* The rest is private. */
    struct {
        struct mr_code_module *items; /* by address */
        size_t count, capacity;
    } modules;
    uint64_t megabytes[64]; /* a filter: a bit for each MiB with a module in it, modulo its size */
    struct mr_index names;  /* each a struct mr_track_name */
    uint64_t table_bytes;
    uint32_t perf_map;
    bool has_looked_for_perf_map; /* since the last update */
};

void mr_code_free(struct mr_code *code);

/* Call this after each classification. Returns 0 or -ENOMEM. */
int mr_code_update(struct mr_code *code, struct mr_classify_ctx *ctx);

/* A quick test, which most other words fail. */
static inline bool mr_code_may_hold(const struct mr_code *code, uint64_t address)
{
    return code->megabytes[(address >> 26) % MR_COUNT_OF(code->megabytes)] >> (address >> 20) % 64 &
           1;
}

/* Returns the module that has the address, valid until the next update; or NULL. */
struct mr_code_module *mr_code_find(const struct mr_code *code, uint64_t address);

/* Returns the rule for the instruction at `address`, which ends the stack if there is none. */
struct mr_cfi_rule mr_code_find_rule(struct mr_code *code, uint64_t address);

/* Returns the frame of a return address, for the naming; 0 if it is in no module. */
uint64_t mr_code_frame(struct mr_code *code, uint64_t return_address);

/* These two are as in struct mr_stack_source. */
uint64_t mr_code_add_name(struct mr_code *code, const struct mr_track_name *name);
uint32_t mr_code_find_perf_map(struct mr_code *code);

/*
 * Answers the naming's requests, and opens the files that are new in it, which is best done while
 * the process lives. Returns 0 or -ENOMEM.
 */
int mr_code_run_naming(struct mr_code *code);
