/*
 * A process made of plain bytes, for testing classifiers. Build it up, classify it, change it and
 * classify again. Pages cost memory only once written. A misuse fails the test.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "classify/classify.h"
#include "page_sizes.h"

extern uint64_t fake_page_size;

#define FAKE_PAGE fake_page_size /* the present target's */
#define FAKE_DATA_BYTES 4096
#define FAKE_BASE UINT64_C(0x7f0000000000) /* aligned for any purpose */
#define FAKE_RW (MR_MAP_READ | MR_MAP_WRITE)
#define FAKE_RX (MR_MAP_READ | MR_MAP_EXEC)

struct fake_target {
    struct mr_space space;
    struct mr_target_access access; /* clear `readable` to forbid reads */
    struct mr_layout layout;        /* from the last fake_classify() */
    bool saved;                     /* classify as a saved smaps, without access */
    bool exhaustive;                /* as in struct mr_classify_options */
    bool generations;               /* likewise */
    bool no_pagemap;                /* `find_pages` fails */
    dev_t tmpfs;                    /* the one device that is a tmpfs */

    /* What the last fake_classify() cost. */
    size_t reads, opens;
    uint64_t walked_bytes;

    struct fake_private *private;
};

/* A test's state is a new, empty target: with pages of 4 KiB, or of the size in the first state. */
int fake_setup(void **state);
int fake_setup_with_pages(void **state);
int fake_teardown(void **state);
#define FAKE_TEST(test) TEST_WITH_EACH_PAGE_SIZE(test, fake_setup_with_pages, fake_teardown)

/*
 * Mappings never merge by themselves. Those of one path share an inode, and opening one opens
 * that path, unless fake_file() gave it contents. The result lasts until the next fake_map().
 */
struct mr_mapping *fake_map(struct fake_target *target, uint64_t start, uint64_t size,
                            unsigned flags, const char *name);
void fake_file(struct fake_target *target, const char *path, const void *bytes, size_t length);

/*
 * Loads a shared object with one page each of code and data, then `bss_size` bytes of bss that
 * the caller maps. `data`, which may be NULL, is the first FAKE_DATA_BYTES of the file's data. No
 * page is resident.
 */
void fake_library(struct fake_target *target, uint64_t start, const char *path, const void *data,
                  uint64_t bss_size);

/* These three make the pages resident. */
void fake_touch(struct fake_target *target, uint64_t address, uint64_t length);
void fake_write(struct fake_target *target, uint64_t address, const void *bytes, size_t length);
void fake_write_word(struct fake_target *target, uint64_t address, uint64_t word);
void fake_swap_out(struct fake_target *target, uint64_t address, uint64_t length);

/* Add threads in the order of their ids. */
void fake_thread(struct fake_target *target, pid_t tid, const char *name, uint64_t robust_list);

void fake_classify(struct fake_target *target, bool thorough); /* and checks the layout */

struct mr_classify_state *fake_state(const struct fake_target *target);

/* The ranges cover the mappings, and the figures add up. */
void fake_check_layout(const struct fake_target *target);

const struct mr_range *fake_range_at(const struct fake_target *target, uint64_t address);
uint64_t fake_rss(const struct fake_target *target, enum mr_category category);
uint64_t fake_generation_bytes(const struct mr_spans *generation);
uint64_t fake_counter(const struct fake_target *target, const char *name); /* or MR_ABSENT */
bool fake_has_warning(const struct fake_target *target, const char *code);
