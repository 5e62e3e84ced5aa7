/* Dynamic symbols: exporting a function, finding the one that it hides, and redirecting libc's. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "track/preload/state.h"

#define MR_EXPORT __attribute__((visibility("default")))

/* The return address. Only an exported function may take it: it then passes it down. */
#define MR_CALLER ((uintptr_t)__builtin_extract_return_addr(__builtin_return_address(0)))

/*
 * Returns the file at `address`, or an empty one. Unlike mr_loader_find() it takes the loader's
 * lock, and in return finds data too, and files whose headers were moved.
 */
struct mr_object mr_lookup_object_at(const void *address);

/*
 * The rest go through dlsym, which frees the text that dlerror last gave the thread. So look a name
 * up when the tracker starts, wherever that is possible.
 */

/* The definition that follows the tracker's, or NULL. */
void *mr_lookup_next(const char *name);

/* The same for posix_spawn and posix_spawnp, which changed in glibc 2.15. */
void *mr_lookup_next_spawn(const char *name);

/* The definition that a loaded library has or depends on, or NULL. Never the tracker's. */
void *mr_lookup_in_library(const char *library, const char *name);

/* The same for the library at `caller`, which may have been loaded with RTLD_LOCAL. */
void *mr_lookup_near(uintptr_t caller, const char *name);

/* Whether the program, or a library ahead of the tracker, defines `name` too. */
bool mr_lookup_is_displaced(const char *name);

/*
 * LD_PRELOAD puts the tracker first in the global scope alone. A library that is loaded with
 * RTLD_DEEPBIND looks in libc before that, and so does dlsym on libc's handle. Their calls reach
 * the tracker once libc's own symbol table, in this process's memory, has the tracker's addresses.
 */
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
