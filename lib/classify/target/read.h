/*
 * How classifiers read the target: its mappings, its memory, its linked lists and its symbols. The
 * memory is untrusted and changes while it is read, so every walk needs a limit, and every value a
 * check before it is used.
 */
#pragma once

#include <string.h>

#include "base/token_bucket.h"
#include "classify/classifier.h"
#include "proc/elf.h"
#include "track/unwind/vmstructs.h"

/* Mappings. */

/* `alignment` is a power of two. */
static inline uint64_t mr_round_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & -alignment;
}

/* Returns true for a mapping of the program break. `mapping` may be NULL. */
static inline bool mr_mapping_is_brk(const struct mr_mapping *mapping)
{
    return mapping && strcmp(mapping->name, "[heap]") == 0;
}

/* Returns true for private anonymous memory that neither the kernel nor the program has named. */
static inline bool mr_mapping_is_unnamed(const struct mr_mapping *mapping)
{
    return mapping->name[0] == '\0' && mr_mapping_is_anonymous(mapping);
}

/* A 64-bit process always has its stack above 4 GiB. */
static inline bool mr_space_is_32_bit(const struct mr_space *space)
{
    return space->count > 0 && space->items[space->count - 1].start <= UINT32_MAX;
}

typedef bool mr_mapping_test(const struct mr_mapping *mapping);

/* Returns true if the span is not empty, and mappings that pass the test cover all of it. */
bool mr_space_covers(const struct mr_space *space, struct mr_span span, mr_mapping_test *test);

/*
 * Moves `run`, which starts zeroed, to the next run of adjacent mappings that pass the test and
 * have `bytes_min` together.
 */
bool mr_space_next_run(const struct mr_space *space, struct mr_span *run, uint64_t bytes_min,
                       mr_mapping_test *test);

/* Claims all executable anonymous memory as a JIT compiler's code. */
void mr_claim_generated_code(struct mr_classify_ctx *ctx, const char *label);

/* Pages. These need ctx->target. */

/* Replaces `runs` by the pages in that state among those that `span` touches. */
bool mr_find_pages(const struct mr_classify_ctx *ctx, struct mr_span span, enum mr_residency state,
                   struct mr_spans *runs);

/* For a search: the resident pages, and those that can be read from a checkpoint image. */
bool mr_find_readable_pages(const struct mr_classify_ctx *ctx, struct mr_span span,
                            struct mr_spans *runs);

/*
 * How much address space one job may give to mr_find_pages(), where `held` bytes are resident or in
 * swap. There is no limit if the kernel can skip holes.
 */
uint64_t mr_pagemap_limit(const struct mr_classify_ctx *ctx, uint64_t held);
void mr_warn_of_pagemap_limit(struct mr_classify_ctx *ctx);

/* Memory. Every read of the target is counted in ctx->reads. */

/* Fails as the target's `read` does, and with -E2BIG once the limit on reads is reached. */
int mr_read_resident(struct mr_classify_ctx *ctx, uint64_t address, void *bytes, size_t length);

/* These take the pages of a module that are not resident from its file. */
bool mr_read_bytes(struct mr_classify_ctx *ctx, uint64_t address, void *bytes, size_t length);
bool mr_read_word(struct mr_classify_ctx *ctx, uint64_t address, uint64_t *word);
bool mr_read_string(struct mr_classify_ctx *ctx, uint64_t address, char *text, size_t size);

/* mr_read_bytes(), for the code that the tracker shares. */
struct mr_memory mr_memory_of(struct mr_classify_ctx *ctx);

/* Allows `count` more reads. The limit holds until the next call, or until the pass returns. */
#define MR_NO_LIMIT UINT64_MAX
void mr_limit_reads(struct mr_classify_ctx *ctx, uint64_t count);

static inline bool mr_may_read(const struct mr_classify_ctx *ctx)
{
    return ctx->reads < ctx->read_limit;
}

/*
 * A walk that is too long to repeat in every sample of a recording. Each sample earns it a few
 * reads, and it runs again once those have paid for its last run. Zero it to start.
 */
struct mr_long_walk {
    struct mr_token_bucket bucket; /* its tokens are reads, and its time is the sample's number */
    uint64_t first_read;
    bool grows_with_rss; /* a sample earns it about as much time as reading smaps takes */
};

/* Call this once a sample. If it is true, make the walk, and then call mr_long_walk_end(). */
bool mr_long_walk_begin(const struct mr_classify_ctx *ctx, struct mr_long_walk *walk);
void mr_long_walk_end(const struct mr_classify_ctx *ctx, struct mr_long_walk *walk);

/*
 * Linked lists. Set `limit`, and `is_ring` for a circular list, and zero the rest:
 *
 *     for (node = first; mr_list_walk_next(&list, node); node = next_of(node))
 */
struct mr_list_walk {
    uint64_t limit; /* the most nodes that a sound list has */
    bool is_ring;
    bool closed; /* the ring has come back to its first node */
    bool broken; /* the list has a cycle, or too many nodes */
    uint64_t count, first, mark;
};

/* Returns false if `node` is null, or the list is closed or broken. Otherwise visit `node`. */
bool mr_list_walk_next(struct mr_list_walk *list, uint64_t node);

/*
 * The words that the last finished walk of some structures read: history.c. Cold structures get
 * paged out, and the VM has to bring a page back to change it. So a word in swap is taken to be as
 * it was last read, and a walk still sees the changes in those that are resident. Zero it to start.
 */
struct mr_vm_history {
    struct mr_vm_reads {
        struct mr_vm_read *items;
        size_t count, capacity;
    } last, next;
    bool is_sorted; /* `last` is */
};

/* Call this after each walk. What an unfinished one has read is dropped. */
void mr_vm_history_end(struct mr_vm_history *history, bool has_finished);
void mr_vm_history_free(struct mr_vm_history *history);

/* A reader calls these two. Bytes are recalled only in the pieces in which they were added. */
void mr_vm_history_add(struct mr_vm_history *history, uint64_t address, const void *bytes,
                       size_t length);
bool mr_vm_history_recall(struct mr_vm_history *history, uint64_t address, void *bytes,
                          size_t length);

/*
 * The structures of a VM that publishes its own offsets, as HotSpot and OpenJ9 do. A step that
 * fails gives 0 and sets `failed`, so a chain of steps needs one check, at its end. A copy of the
 * reader keeps a failure local.
 */
struct mr_vm_reader {
    struct mr_classify_ctx *ctx;
    const struct mr_vm_field *fields; /* indexed by an enum of the runtime's folder */
    struct mr_vm_history *history;    /* or NULL, as for counters, which are measured or null */
    bool failed;
};

/* Returns the address of a field. For a static field or a type's size, `object` is 0. */
uint64_t mr_vm_address(struct mr_vm_reader *reader, uint64_t object, size_t field);

/* Returns the value of a field of 64 or 32 bits. */
uint64_t mr_vm_word(struct mr_vm_reader *reader, uint64_t object, size_t field);
int32_t mr_vm_int(struct mr_vm_reader *reader, uint64_t object, size_t field);

uint64_t mr_vm_word_at(struct mr_vm_reader *reader, uint64_t address);
void mr_vm_bytes_at(struct mr_vm_reader *reader, uint64_t address, void *bytes, size_t length);

/* A copy of the start of an object, for a long walk that wants several fields in one read. */
#define MR_VM_OBJECT_BYTES 256
struct mr_vm_object {
    unsigned char bytes[MR_VM_OBJECT_BYTES];
    size_t length;
    uint64_t address;
    bool is_paged_out; /* its fields come from the reader's history */
};

/* Set `length` first. Only the fields that are then asked for go into the history. */
void mr_vm_read_object(struct mr_vm_reader *reader, uint64_t address, struct mr_vm_object *object);

/* An unsigned field of 1, 4 or 8 bytes, in a structure that starts `base` bytes into the object. */
uint64_t mr_vm_object_field(struct mr_vm_reader *reader, const struct mr_vm_object *object,
                            uint64_t base, size_t field, size_t size);

/* Adds a range on the VM's evidence. Returns false if the reader failed or it is not mapped. */
bool mr_vm_add_range(const struct mr_vm_reader *reader, struct mr_claims *list, struct mr_span span,
                     enum mr_category category, const char *label);

/* Modules: modules.c. */

/* Returns the first module whose base name starts with `prefix`, or NULL. */
const struct mr_module *mr_find_module(const struct mr_classify_ctx *ctx, const char *prefix);

/* Returns true for a mapping of the module's own file. */
bool mr_module_owns(const struct mr_module *module, const struct mr_mapping *mapping);

/* Returns a descriptor of the module's file, valid until the next read or call, or -errno. */
int mr_module_fd(struct mr_classify_ctx *ctx, const struct mr_module *module);

/*
 * Sets the addresses of the named symbols in the target, or 0 for those that it lacks. If the file
 * cannot be opened, this warns and finds only exported symbols. It is slow, so keep the result.
 */
void mr_find_symbols(struct mr_classify_ctx *ctx, const struct mr_module *module,
                     struct mr_elf_symbol *symbols, size_t count);

/*
 * A module as the loader left it in memory, for when its file is replaced or may not be opened. The
 * first call reads the program headers of the 64-bit file that is mapped at `address`. The second
 * fills in the exported symbols, and returns their number or a negative errno.
 */
int mr_loaded_read_image(const struct mr_target_access *target, uint64_t address,
                         struct mr_elf_image *image);
int mr_loaded_find_symbols(const struct mr_target_access *target, const struct mr_module *module,
                           struct mr_elf_symbol *symbols, size_t count);

/* Only Java code loads this library, so the JVM has finished starting. A small program may not. */
static inline bool mr_has_run_java(const struct mr_classify_ctx *ctx)
{
    return mr_find_module(ctx, "libnio.so") != NULL;
}
