/* The pages that one owner fills by more than half, and how much of its memory they hold. */
#pragma once

#include "disclaim/owner/owner.h"
#include "model/event.h"
#include "model/snapshot.h"
#include "model/warning.h"
#include "proc/pages/pagemap.h"

struct mr_owned_span {
    struct mr_span span; /* whole pages */
    uint64_t bytes;      /* of the owner's, taken to be spread evenly */
    bool is_listed;      /* inside a large block or a mapping; else it was resident when found */
};

/* Zero it to start, and free `items`. */
struct mr_owned_pages {
    struct mr_owned_span *items; /* sorted and disjoint */
    size_t count, capacity;
    uint64_t mapped;    /* of the owner's anonymous mappings, what is resident or in swap */
    uint64_t scattered; /* its bytes on resident pages that it does not fill by half */
};

/*
 * Replaces `owned`. It reads the resident anonymous pages, which counts as use, and faults
 * none in. A managed heap is left out. -EACCES where the memory may not be read; -ESRCH; -ENOMEM.
 */
int mr_owned_pages_find(struct mr_owned_pages *owned, const struct mr_owner *owner,
                        const struct mr_layout *layout, const struct mr_space *space,
                        const struct mr_process *process, const struct mr_pagemap *pagemap);

/* Appends the span, or extends the last one. Returns 0 or -ENOMEM. */
int mr_owned_pages_add(struct mr_owned_pages *owned, struct mr_owned_span item);

/* Returns the index of the first span that ends after `address`, or `count` if there is none. */
size_t mr_owned_pages_seek(const struct mr_owned_pages *owned, uint64_t address);

/* Returns the owner's bytes on these pages. */
uint64_t mr_owned_pages_within(const struct mr_owned_pages *owned, struct mr_span pages);

/*
 * An owner and its pages in one address space, for one page-out or from round to round. Zero it to
 * start, and free it after an exec.
 */
struct mr_owner_memory {
    struct mr_owner owner;
    struct mr_owned_pages owned_pages; /* from the last scan */
    struct mr_owned_pages earlier;     /* the unlisted pages of the scans before, in swap */
};

/* Reads the counts file, and finds the owner's pages if a name matches a library. */
int mr_owner_memory_scan(struct mr_owner_memory *memory, const struct mr_owner_names *names,
                         const struct mr_layout *layout, const struct mr_space *space,
                         const struct mr_process *process, const struct mr_pagemap *pagemap,
                         struct mr_error *error);

/* Measures how much of the owner's memory is in swap. */
int mr_owner_memory_measure(const struct mr_owner_memory *memory, const struct mr_pagemap *pagemap,
                            struct mr_owner_reach *reach);

/* Returns the owner's live bytes, and what it has touched of its anonymous mappings. */
static inline uint64_t mr_owner_memory_bytes(const struct mr_owner_memory *memory)
{
    return memory->owner.live + memory->owned_pages.mapped;
}

void mr_owner_memory_free(struct mr_owner_memory *memory);

/*
 * Periodic disclaim's search for the named libraries. One may be in a single process of a tree, so
 * a miss is judged only once all have had their round. The processes
 * of a tree share one. Zero it to start.
 */
struct mr_owner_search {
    uint32_t found;         /* a bit for each name */
    struct mr_error reason; /* why the others were not, or "" before the first scan */
    bool saw_tracker;
};

/* Scans one process. Returns -ESRCH or -ENOMEM, but 0 if it is untracked or lacks a library. */
int mr_owner_search_scan(struct mr_owner_search *search, const struct mr_owner_names *names,
                         struct mr_owner_memory *memory, const struct mr_layout *layout,
                         const struct mr_space *space, const struct mr_process *process,
                         const struct mr_pagemap *pagemap);

/* Warns if a name matches in no process. Call it after all have had a round. */
void mr_owner_search_warn(const struct mr_owner_search *search, const struct mr_owner_names *names,
                          struct mr_warnings *warnings);
