/* Finds and checks the files that can name a module's code. Needs mr_libdw_load(). */
#pragma once

#include <libelf.h>

#include "track/symbols.h"

/* Read, never mapped: a file that shrinks would raise SIGBUS. */
struct mr_source {
    Elf *elf; /* NULL if there is none */
    int fd;
};

struct mr_sources {
    struct mr_source program; /* the module's own file */
    struct mr_source debug;   /* the separate one, if the module has no DWARF */
    struct mr_source common;  /* what dwz moved out of either */
    bool lacks_common;
};

/* Where to look, in order. Either may be NULL. */
struct mr_roots {
    const struct mr_process *theirs, *ours;
};

/* 0 if there is a program or a debug file. -ESTALE: the path leads to another build. */
int mr_sources_open(struct mr_sources *sources, struct mr_roots roots,
                    const struct mr_symbols_file *file);

/* Closes the descriptors. What has been read stays. */
void mr_sources_release(struct mr_sources *sources);
void mr_sources_close(struct mr_sources *sources);

/* The memory that libdw would take for the file's sections; 0 if it has no DWARF. */
uint64_t mr_source_dwarf_bytes(const struct mr_source *source);
