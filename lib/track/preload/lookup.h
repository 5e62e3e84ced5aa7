/* Exporting a function, and finding the one that it hides. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MR_EXPORT __attribute__((visibility("default")))

/* The return address. Only an exported function may take it: it then passes it down. */
#define MR_CALLER ((uintptr_t)__builtin_extract_return_addr(__builtin_return_address(0)))

/* A loaded file. */
struct mr_object {
    uintptr_t start, end;
    const char *name; /* the base name: the loader's string, or "" */
};

/* Empty if no file is at `address`. Takes the loader's lock. */
struct mr_object mr_lookup_object_at(const void *address);

static inline bool mr_lookup_object_holds(const struct mr_object *object, uintptr_t address)
{
    return address - object->start < object->end - object->start;
}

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
