/*
 * What smaps said last time, in a third of the room, so that `maps` can stand in for it. maps walks
 * no page table, and gives neither figures nor VmFlags.
 */
#pragma once

#include "model/space.h"

/* An anonymous mapping that shares no page, so that its PSS and USS are its RSS. */
struct mr_memo_entry {
    uint64_t start, end, rss, swap;
    unsigned flags;
};

/* Zero it to start. */
struct mr_smaps_memo {
    struct {
        struct mr_memo_entry *items;
        size_t count, capacity;
    } anonymous;
    struct {
        struct mr_mapping *items; /* without their names */
        size_t count, capacity;
    } others;
};

/*
 * False, and the memo is empty, if an anonymous page of `space` is shared, huge or lazily freed, or
 * if memory is out.
 */
bool mr_smaps_memo_keep(struct mr_smaps_memo *memo, const struct mr_space *space);

/*
 * Gives the mappings of `space`, which come from maps, the flags and figures that they had. The RSS
 * of an anonymous one is then only a guess. False if a mapping has come, gone or changed, since its
 * VmFlags are then not known.
 */
bool mr_smaps_memo_recall(const struct mr_smaps_memo *memo, struct mr_space *space);

void mr_smaps_memo_free(struct mr_smaps_memo *memo);
