/* Reads words for a walk of malloc's lists, whose links are often neighbours, and keeps count. */
#pragma once

#include "classify/classifier.h"

#define MR_GLIBC_LINES 16
#define MR_GLIBC_LINE_WORDS 128

/* Set `scene` and `reads_max`, and zero the rest. */
struct mr_glibc_reader {
    struct mr_scene *scene;
    uint64_t reads, reads_max;
    uint64_t numbers[MR_GLIBC_LINES]; /* from 1; 0 is a free line */
    uint64_t lines[MR_GLIBC_LINES][MR_GLIBC_LINE_WORDS];
};

/*
 * These two fail as a walk does, in all of this folder. -EAGAIN: what was found makes no sense, as
 * when the target changes it. -ENODATA: a page is not resident. -E2BIG: the budget is spent.
 */
int mr_glibc_read_fresh(struct mr_glibc_reader *reader, uint64_t address, void *bytes,
                        size_t length);
int mr_glibc_read_word(struct mr_glibc_reader *reader, uint64_t address, uint64_t *word);

/* Words read from now on are no older than this call. */
void mr_glibc_reader_refresh(struct mr_glibc_reader *reader);
