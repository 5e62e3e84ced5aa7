/*
 * The counts file: what libmemrecorder-track.so writes inside a process and the recorder reads from
 * outside. This file is all that the two sides share.
 *
 * The counts file is one struct mr_counts_file in a sparse, sealed memfd. Each process image has
 * its own: a child of fork starts from zero, so a block is counted once, where it was allocated.
 * Tables fill from the front, and the header says how far; an entry is complete before a count
 * covers it. Counts change while they are read, so a live figure (allocated minus freed) can be
 * briefly off, even negative, and is exact once the process is still or gone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/allocations.h" /* for enum mr_track_mode alone */

#define MR_TRACK_LIBRARY "libmemrecorder-track.so"

/* The memfd's name. /proc/PID/fd and maps show "/memfd:memrecorder-track (deleted)". */
#define MR_TRACK_MEMFD "memrecorder-track"

/* "summary", the default, or "detail". */
#define MR_TRACK_ENV_MODE "MEMRECORDER_TRACK"
/* The mean bytes between samples, in plain decimal. 1 takes every allocation. */
#define MR_TRACK_ENV_SAMPLE "MEMRECORDER_TRACK_SAMPLE"
/* "1" starts a thread that serves trim requests while the process is idle. */
#define MR_TRACK_ENV_THREAD "MEMRECORDER_TRACK_THREAD"
/*
 * The name of an abstract SOCK_SEQPACKET socket, without the leading NUL and with none at the end.
 * For each new counts file the library connects, sends one byte with the memfd (SCM_RIGHTS) and
 * closes. It never waits, and sends only to a listener that is root or its own user. SO_PEERCRED
 * gives the recorder the sender's pid in the recorder's own namespace.
 */
#define MR_TRACK_ENV_SOCKET "MEMRECORDER_TRACK_SOCKET"

#define MR_TRACK_MAGIC UINT64_C(0x314b43415254524d) /* "MRTRACK1" */

enum {
    MR_TRACK_VERSION = 1,
    MR_TRACK_DEFAULT_SAMPLE_BYTES = 512 * 1024,

    MR_TRACK_MAX_MODULES = 1024,
    MR_TRACK_MAX_SLABS = 512,
    MR_TRACK_MAX_SITES = 32768,
    MR_TRACK_MAX_FRAMES = 32,
    MR_TRACK_MAX_NAMES = 16384,
    MR_TRACK_MAX_MAPPINGS = 32768,
    MR_TRACK_MAX_BLOCKS = 1 << 20,
    MR_TRACK_MAX_PATH = 448,
    MR_TRACK_MAX_BUILD_ID = 32,
    MR_TRACK_MAX_NAME = 32,
    MR_TRACK_MAX_UNTRACKED = 64,

    MR_TRACK_SITE_BUCKETS = 8192,
    MR_TRACK_NAME_BUCKETS = 4096,
    MR_TRACK_BLOCK_BUCKETS = 1 << 18,
};

enum mr_track_flag {
    /* The program has a malloc of its own, ahead of the library's. No block is counted. */
    MR_TRACK_OWN_MALLOC = 1 << 0,
    /*
     * The program has its own operator new. What that takes from malloc is counted to its module.
     */
    MR_TRACK_OWN_NEW = 1 << 1,
    /* The counts file began at a fork, not at an exec. */
    MR_TRACK_FORKED = 1 << 2,
    /* The allocator has no malloc_usable_size, so every block needs an entry in `blocks`. */
    MR_TRACK_NO_TRAILERS = 1 << 3,
    /* The allocator is glibc's, and `inherited_bytes` and `mmap_padding` are set. */
    MR_TRACK_GLIBC_MALLOC = 1 << 4,
};

/* ---- Modules. A module's index is also the number of an owner. ---- */

/* Owner 0 is code in no module, such as a JIT's, and any module that found the table full. */
enum {
    MR_TRACK_NO_MODULE = 0
};

enum mr_track_module_flag {
    MR_TRACK_MODULE_PROGRAM = 1 << 0,
    /* The module allocates for its callers, as libc does, so the caller is the owner. */
    MR_TRACK_MODULE_SUPPORT = 1 << 1,
    /* The path is that of the process's perf map, which names its generated code. */
    MR_TRACK_MODULE_PERF_MAP = 1 << 2,
};

/* A file that is loaded again may keep its entry, with new addresses. */
struct mr_track_module {
    uint64_t bias; /* an address in memory, less this, is the address in the ELF file */
    uint64_t start, end;
    uint32_t flags;
    uint32_t build_id_size;
    uint8_t build_id[MR_TRACK_MAX_BUILD_ID];
    char path[MR_TRACK_MAX_PATH];
};

/* ---- Counts ---- */

/* Bytes are those asked for. A realloc frees one block and allocates another. */
struct mr_track_counts {
    uint64_t allocated_bytes, allocated_blocks;
    uint64_t freed_bytes, freed_blocks;
};

/* Returns allocated minus freed, or 0 if a read during an update makes that negative. */
static inline uint64_t mr_counts_live(uint64_t allocated, uint64_t freed)
{
    return (int64_t)(allocated - freed) > 0 ? allocated - freed : 0;
}

static inline void mr_track_counts_add(struct mr_track_counts *sum,
                                       const struct mr_track_counts *more)
{
    sum->allocated_bytes += more->allocated_bytes;
    sum->allocated_blocks += more->allocated_blocks;
    sum->freed_bytes += more->freed_bytes;
    sum->freed_blocks += more->freed_blocks;
}

/*
 * One thread at a time writes to a slab, and leaves its counts for the next. Only the sum over all
 * slabs means anything. Slab 0 is shared, with atomic adds, by threads that have none.
 */
struct mr_track_slab {
    struct mr_track_counts owners[MR_TRACK_MAX_MODULES];
};

/* ---- Sites ---- */

/* A site's block counts are estimates with a fraction: divide them by this. */
enum {
    MR_TRACK_BLOCK_UNIT = 256
};

/*
 * A frame is a module and a return address as its ELF file numbers it, so it outlives the module.
 * Subtract one to land in the call. In MR_TRACK_NO_MODULE the address is 0, and in MR_TRACK_NAMED
 * it is the number of a name.
 */
enum {
    MR_TRACK_NAMED = 0x3fff
};

static inline uint64_t mr_track_frame(uint32_t module, uint64_t address)
{
    return (uint64_t)module << 48 | (address & ((UINT64_C(1) << 48) - 1));
}

static inline uint32_t mr_track_frame_module(uint64_t frame)
{
    return (uint32_t)(frame >> 48);
}

static inline uint64_t mr_track_frame_address(uint64_t frame)
{
    return frame & ((UINT64_C(1) << 48) - 1);
}

enum mr_language {
    MR_LANGUAGE_NATIVE,
    MR_LANGUAGE_JAVA,
    MR_LANGUAGE_PYTHON,
    MR_LANGUAGE_COUNT
};

/*
 * The name of a frame that no file has a symbol for: a line of Java or Python, or a function that
 * a deleted library exports. Bytes that are not used are zero.
 */
struct mr_track_name {
    uint64_t native_frame; /* the one that it names, in MR_LANGUAGE_NATIVE; else 0 */
    uint32_t language;
    uint32_t line; /* 0 if unknown */
    char function[192];
    char file[176];
};

/* A call stack, innermost first, from the caller of malloc. It never changes. */
struct mr_track_stack {
    uint16_t owner;
    uint16_t depth;
    uint32_t next; /* the library's own */
    uint64_t frames[MR_TRACK_MAX_FRAMES];
};

/* ---- Blocks ---- */

/* A block is charged to an account: an owner, or for a sampled block MR_TRACK_FIRST_SITE + site. */
enum {
    MR_TRACK_FIRST_SITE = MR_TRACK_MAX_MODULES
};

/*
 * A small block has a trailer in the last word of its usable size, which is wiped when it is freed:
 * from the top, 32 bits of check, 16 of account and 16 of size. `address` is the trailer's own. The
 * block ends at or a little before it.
 */
enum {
    MR_TRACK_TRAILER_BYTES = 8
};

/* The key is odd, so a word of zeroes never checks. */
static inline uint32_t mr_track_trailer_check(uint64_t key, uint64_t address, uint32_t low_half)
{
    return (uint32_t)key ^ (uint32_t)address ^ low_half;
}

static inline uint64_t mr_track_trailer(uint64_t key, uint64_t address, uint32_t account,
                                        uint32_t size)
{
    uint32_t low_half = account << 16 | size;

    return (uint64_t)mr_track_trailer_check(key, address, low_half) << 32 | low_half;
}

static inline uint32_t mr_track_trailer_account(uint64_t trailer)
{
    return (uint32_t)trailer >> 16;
}

static inline uint32_t mr_track_trailer_size(uint64_t trailer)
{
    return (uint16_t)trailer;
}

/* One arbitrary word in 2^32 passes, so bound the account before you use it. */
static inline bool mr_track_trailer_checks(uint64_t key, uint64_t address, uint64_t trailer)
{
    return mr_track_trailer_check(key, address, (uint32_t)trailer) == trailer >> 32;
}

/* A live block that is large or page-aligned, and so has no trailer. */
struct mr_track_block {
    uint64_t address; /* 0 in an entry that is free */
    uint64_t size;
    uint32_t account;
    uint32_t next; /* the library's own */
};

/* ---- Anonymous mappings ---- */

/* Address space, whatever its protection. The allocator's own mappings are left out. */
struct mr_track_mapping {
    uint64_t start, end;
    uint32_t owner;
    uint32_t unused;
};

/* ---- The header ---- */

/* How often each table was found full. */
struct mr_track_overflows {
    uint64_t modules;  /* counted to MR_TRACK_NO_MODULE */
    uint64_t slabs;    /* still exact, but slower */
    uint64_t sites;    /* counted to the owner, but to no site */
    uint64_t blocks;   /* not counted */
    uint64_t mappings; /* left without an owner */
};

/*
 * Whoever can open the counts file for writing can ask for a trim: note `begun`, set `request`, and
 * wait until `finished` has passed that number. Several who ask at once share a trim.
 */
struct mr_track_mailbox {
    /* Each allocator call tests this futex. The library clears it after it has raised `begun`. */
    uint32_t request;
    uint32_t begun, finished;
    uint32_t refused; /* by the allocator, in the last trim that finished */
    uint32_t busy;    /* the library's own */
    uint32_t is_open; /* the two below are set */
    uint32_t has_thread;
    char call[MR_TRACK_MAX_NAME]; /* the allocator's call, or "" if it has none */
};

/* ---- Programs that the process has started, and that cannot load the tracker ---- */

enum mr_untracked_reason {
    MR_UNTRACKED_NONE,
    MR_UNTRACKED_STATIC,
    MR_UNTRACKED_PRIVILEGES,
    MR_UNTRACKED_NOT_PRELOADED,
    MR_UNTRACKED_WORD_SIZE,
    MR_UNTRACKED_LIBC,
    MR_UNTRACKED_SANITIZER,
    MR_UNTRACKED_UNREADABLE,
    MR_UNTRACKED_OWN_MALLOC, /* never in the counts file's list: it has a counts file of its own */
    MR_UNTRACKED_REASON_COUNT
};

struct mr_track_untracked {
    uint32_t reason;   /* written last; MR_UNTRACKED_NONE again if the exec has failed */
    uint32_t is_child; /* started by vfork or posix_spawn, and not in this process's place */
    char name[MR_TRACK_MAX_NAME];
};

/* ---- What malloc holds for the counted blocks ---- */

/*
 * What glibc's malloc counts as in use for these live blocks. Its header, its rounding and the
 * trailer add 16 to 31 bytes to each, and `padding` is the header's `mmap_padding`.
 */
static inline uint64_t mr_track_chunk_bytes(uint64_t bytes, uint64_t blocks, uint64_t padding)
{
    return bytes + 32 * blocks + padding;
}

#define MR_TRACK_INHERITED_UNKNOWN UINT64_MAX

/*
 * A gap gives the mailbox its own cache line. _Alignas would forbid a copy in a block from malloc.
 */
struct mr_track_header {
    uint64_t magic; /* written last */
    uint32_t version;
    uint32_t mode;
    uint32_t flags;
    int32_t pid; /* in its own namespace. A child of a raw clone shows its parent's for a while */
    uint64_t started_ns; /* by CLOCK_MONOTONIC */
    uint64_t key;        /* the trailers' */
    uint64_t sample_bytes;

    /* The tracker's own memory: the counts file, and the library with its private tables. */
    uint64_t file_start;
    uint64_t library_start, library_end;
    char allocator[MR_TRACK_MAX_NAME]; /* the base name of the module that has the real malloc */

    /* mr_track_chunk_bytes() of the ancestors' blocks at the fork, or MR_TRACK_INHERITED_UNKNOWN */
    uint64_t inherited_bytes;
    /* What rounding to pages adds to the live blocks that glibc's malloc has mapped singly. */
    uint64_t mmap_padding;

    uint32_t untracked_count; /* may pass MR_TRACK_MAX_UNTRACKED */

    uint32_t name_count;
    struct mr_track_mailbox trim;
    char gap_after[128 - sizeof(struct mr_track_mailbox)];

    uint32_t module_count; /* entry 0 included */
    uint32_t slab_count;   /* slab 0 included */
    uint32_t site_count;
    uint32_t block_count; /* entries ever used, free ones included */
    uint32_t mapping_count;
    uint32_t mapping_sequence; /* odd while `mappings` changes: read again if it is odd or moved */
    struct mr_track_overflows overflows;
};

_Static_assert(offsetof(struct mr_track_header, trim) == 128,
               "the mailbox must start a cache line");

struct mr_counts_file {
    struct mr_track_header header;
    struct mr_track_module modules[MR_TRACK_MAX_MODULES];
    struct mr_track_untracked untracked[MR_TRACK_MAX_UNTRACKED];
    _Alignas(4096) struct mr_track_slab slabs[MR_TRACK_MAX_SLABS];

    /* Site N is stacks[N] and sites[N]. The counts are unbiased estimates, already scaled. */
    struct mr_track_stack stacks[MR_TRACK_MAX_SITES];
    struct mr_track_counts sites[MR_TRACK_MAX_SITES];

    struct mr_track_mapping mappings[MR_TRACK_MAX_MAPPINGS]; /* disjoint, highest first */
    struct mr_track_block blocks[MR_TRACK_MAX_BLOCKS];

    /* The library's own indexes. */
    uint32_t site_buckets[MR_TRACK_SITE_BUCKETS];
    uint32_t block_buckets[MR_TRACK_BLOCK_BUCKETS];
    uint32_t name_buckets[MR_TRACK_NAME_BUCKETS];
    uint32_t name_links[MR_TRACK_MAX_NAMES];

    struct mr_track_name names[MR_TRACK_MAX_NAMES];
};
