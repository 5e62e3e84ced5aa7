/*
 * What the resolver and the reader in its sandbox say to each other. Each request gets one reply.
 * Before its reply to MR_READER_OPEN, the reader asks for files, and gets a mr_reader_file for
 * each.
 */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "track/symbols.h"

#define MR_DEMANGLED_BYTES 1024

enum mr_reader_kind {
    MR_READER_OPEN,
    MR_READER_LOOK_UP,
    MR_READER_DEMANGLE, /* the symbol in `path` */
};

/* A request to look up is sent without the members from `build_id_size` on. */
struct mr_reader_request {
    enum mr_reader_kind kind;
    size_t index; /* the resolver's number for the file */
    uint64_t offset;
    size_t build_id_size;
    unsigned char build_id[UINT8_MAX];
    char path[PATH_MAX];
};

enum mr_reader_problem {
    MR_READER_OK,
    MR_READER_STALE,
    MR_READER_GONE,
    MR_READER_FORBIDDEN,
    MR_READER_UNSOUND,
    MR_READER_TOO_MANY_SYMBOLS,
    MR_READER_LACKS_COMMON,
    MR_READER_TOO_MUCH_DWARF,
    MR_READER_BAD_DWARF,
    MR_READER_PROBLEM_COUNT,
};

enum mr_reader_root {
    MR_READER_TARGET_ROOT,
    MR_READER_RECORDER_ROOT,
};

/* Any value may arrive in any member. It is sent only as far as its text goes. */
struct mr_reader_reply {
    uint32_t wants_file; /* if not 0, this is a question, and the text is a path under `root` */
    uint32_t root;
    uint32_t problem;
    uint32_t count;
    uint32_t lines[MR_SYMBOLS_INLINED_MAX];
    /* The function and the file of each symbol, terminated, and empty if unknown. */
    char text[MR_SYMBOLS_INLINED_MAX * (MR_DEMANGLED_BYTES + PATH_MAX)];
};

#define MR_READER_REPLY_HEAD offsetof(struct mr_reader_reply, text)

/* It comes with a descriptor if `result` is 0. */
struct mr_reader_file {
    int result;
    char folder[PATH_MAX];
};

/* What the sandbox runs. It returns only when memory is out. */
void mr_reader_serve(int socket_fd);
