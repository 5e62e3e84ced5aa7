/* Turns call stacks into names, a batch at a time. Only one thread at a time may use a naming. */
#pragma once

#include "base/buffer.h"
#include "track/counts.h"

/* A file that frames lie in. */
struct mr_naming_file {
    struct mr_track_module module;
    struct mr_process process; /* owned; under whose root to look. It may be MR_PROCESS_NONE */
    int handle;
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

/* Zero it to start. Between runs, add files and replace the requests. */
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
};

/* Answers the requests, which can take seconds. If memory runs out, it sets `answers.failed`. */
void mr_naming_run(struct mr_naming *naming);

/* Fills in all of `origin` but its id, with pointers into `answer` and `frames`. */
void mr_naming_unpack(const char *answer, struct mr_origin *origin,
                      struct mr_frame frames[MR_ORIGIN_DEPTH_MAX]);

void mr_naming_files_free(struct mr_naming_files *files);
void mr_naming_free(struct mr_naming *naming);
