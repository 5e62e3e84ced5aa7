/*
 * LD_PRELOAD puts the tracker first in the global scope alone. A library that is loaded with
 * RTLD_DEEPBIND looks in libc before that, and so does dlsym on libc's handle. Their calls reach
 * the tracker once libc's own symbol table, in this process's memory, has the tracker's addresses.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

struct mr_redirection {
    const char *name;
    void *function;
};

/* What a lookup in that library gives, or NULL. It need not have been relocated yet. */
void *mr_redirect_find(const struct link_map *library, const char *name);

/* Later lookups in that library give these functions. References that are bound already stay. */
void mr_redirect(const struct link_map *library, const struct mr_redirection *list, size_t count);

/* Redirects libc's allocator and mmap to the tracker's, if no other library stands between. */
void mr_redirect_start(void);
