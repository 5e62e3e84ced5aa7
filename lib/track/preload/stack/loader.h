/* What the dynamic loader has mapped at an address, found without taking its locks. */
#pragma once

#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

struct mr_loaded_file {
    const char *name; /* as it was opened; "" for the program */
    uintptr_t bias;
    const Elf64_Phdr *headers;
    size_t count;
};

/* The addresses of a loaded program or library. */
struct mr_object {
    uintptr_t start, end;
    const char *name; /* the base name, in the loader's own string; or "" */
};

static inline bool mr_object_holds(const struct mr_object *object, uintptr_t address)
{
    return address - object->start < object->end - object->start;
}

struct mr_object mr_loader_object(const struct mr_loaded_file *file);

/* libc's basename() is not used, because a program may define another. */
const char *mr_base_name(const char *path);

/* Finds the file whose code is at `pc`. The result lasts until the file is unloaded. */
bool mr_loader_find(uintptr_t pc, struct mr_loaded_file *file);

/* The readable PT_LOAD that holds an address in memory, or NULL. */
const Elf64_Phdr *mr_loader_segment(const struct mr_loaded_file *file, uintptr_t address);

/* Returns the size of the build id, or 0 if the file has none. */
size_t mr_loader_build_id(const struct mr_loaded_file *file, const uint8_t **id);

/* An absolute path where there is one and it fits, or else the base name. May change errno. */
void mr_loader_path(const struct mr_loaded_file *file, char *path, size_t size);

#define MR_READABLE_PAGE ((uintptr_t)4096) /* no real page is smaller */

static inline uintptr_t mr_readable_page_of(uintptr_t address)
{
    return address & ~(MR_READABLE_PAGE - 1);
}

/*
 * Asks the kernel whether a page can be read, where a fault would kill the program. rt_sigprocmask
 * copies the mask in before it refuses the operation, so it changes nothing. Unlike mincore() it
 * sees protection, and unlike process_vm_readv() every seccomp filter allows it.
 */
static inline bool mr_readable(uintptr_t address)
{
    const int saved = errno;
    const bool readable =
        syscall(SYS_rt_sigprocmask, -1, mr_readable_page_of(address), 0, sizeof(uint64_t)) < 0 &&
        errno == EINVAL;

    errno = saved;
    return readable;
}

/* The pages that mr_loader_read() has found readable. Zero it to start, and keep it briefly. */
struct mr_readable_pages {
    uintptr_t ends[32];
};

/* The `read` of a struct mr_memory for this process, whose context is such a set of pages. */
bool mr_loader_read(void *pages, uint64_t address, void *bytes, size_t length);

/* Call this in the child of a fork, where no dlclose is under way. */
void mr_loader_reset_epoch(void);

/* Call these around the real dlclose. */
void mr_loader_begin_unload(void);
void mr_loader_end_unload(void);

/* Each dlclose changes this. What is cached about an address holds only within one epoch. */
extern _Atomic uint64_t mr_loader_epoch;

/* During a dlclose, another thread may load other code at a known address: cache nothing. */
static inline bool mr_loader_is_stable(uint64_t epoch)
{
    return (epoch & 0xffff) == 0;
}
