/* Lets a tracked program read its own counts file, and compare it with what it has allocated. */
#pragma once

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "track/shared.h"

#define EXPECT(condition) \
    ((condition) ? (void)0 : errx(1, "%s:%d: not true: %s", __FILE__, __LINE__, #condition))

/* Checks what the program itself, or a module, holds. The program starts with nothing. */
#define EXPECT_LIVE(bytes, blocks) expect_live(__FILE__, __LINE__, "", bytes, blocks)
#define EXPECT_LIVE_IN(module, bytes, blocks) expect_live(__FILE__, __LINE__, module, bytes, blocks)

struct scenario {
    const char *name;
    void (*run)(void);
};

const struct mr_counts_file *counts_file(void);

/* A module is named by the last part of its path, and the program by "". */
bool is_module(uint32_t owner, const char *name);
struct mr_track_counts counts_of(const char *name);
void expect_live(const char *file, int line, const char *name, uint64_t bytes, uint64_t blocks);

/* Waits for the child, which must exit 0. */
void expect_success(int child);

/* Each file's table ends with an empty row. */
extern const struct scenario family[], processes[], tables[];
