/* Turns call stacks into names, a batch at a time. Only one thread at a time may use a naming. */
#pragma once

#include "base/buffer.h"
#include "base/containers.h"
#include "track/counts.h"
#include "track/perf_map.h"

/* A file that frames lie in. */
struct mr_naming_file {
    struct mr_track_module module;
    struct mr_process process; /* owned; under whose root to look. It may be MR_PROCESS_NONE */

    /* The rest is private. */
    int handle;
    struct mr_perf_map *perf_map; /* if the file is one */
};

struct mr_naming_files {
    struct mr_naming_file *items;
    size_t count, capacity;
};

struct mr_naming_request {
    size_t tag; /* the caller's */
    size_t depth;
    uint64_t frames[MR_TRACK_MAX_FRAMES]; /* their modules are numbers in `files`, from 1 */
    size_t offset, length;                /* of the answer, in `answers` */
};

/* Zero it to start. Between runs, add files and names, and replace the requests. */
struct mr_naming {
    struct mr_naming_files files;
    struct {
        struct mr_naming_request *items;
        size_t count, capacity;
    } requests;
    struct mr_buffer answers; /* equal names give equal bytes */
    char problem[400];        /* why some names are missing, or "" */

    /* The rest is private. */
    struct mr_symbols *symbols;
    size_t opened;
    MR_COUNTS_TABLE(struct mr_track_name) names;
    struct mr_index native_frames;        /* that have one of those names */
    MR_COUNTS_TABLE(size_t) native_names; /* the name of each */
};

/*
 * Copies the names that are new in `names`, whose keys are each a struct mr_track_name. A frame in
 * MR_TRACK_NAMED has the number of one. Returns false when memory is out.
 */
bool mr_naming_copy_names(struct mr_naming *naming, const struct mr_index *names);

/* Answers the requests, which can take seconds. If memory runs out, it sets `answers.failed`. */
void mr_naming_run(struct mr_naming *naming);

/* Fills in all of `origin` but its id, with pointers into `answer` and `frames`. */
void mr_naming_unpack(const char *answer, struct mr_origin *origin,
                      struct mr_frame frames[MR_ORIGIN_DEPTH_MAX]);

/* After a run: as mr_symbols_demangle(). */
const char *mr_naming_demangle(struct mr_naming *naming, const char *symbol);

void mr_naming_files_free(struct mr_naming_files *files);
void mr_naming_free(struct mr_naming *naming);
