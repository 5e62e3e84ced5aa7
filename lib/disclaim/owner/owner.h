/* What a process's tracker knows of the libraries that the user named. */
#pragma once

#include "model/space.h"
#include "track/counts.h"

#define MR_OWNER_NAMES_MAX 32

/* The names of libraries as the user typed them, borrowed. Zero it to start. */
struct mr_owner_names {
    const char *items[MR_OWNER_NAMES_MAX];
    size_t count;
};

/* -EINVAL for an empty name, or for one too many. */
int mr_owner_names_add(struct mr_owner_names *names, const char *name, struct mr_error *error);

/* "libz", "libz.so", "libz.so.1.3", "/lib/libz.so.1" and "libz*" all name "libz.so.1". */
bool mr_owner_name_matches(const char *typed, const char *library);

/* Memory that the tracker lists by address: a large block, or an anonymous mapping. */
struct mr_owner_extent {
    struct mr_span span;
    bool is_owned; /* else it is another library's, and is listed only to be skipped */
    bool is_mapping;
};

/* The named libraries, taken as one owner. Zero it to start, and again after an exec. */
struct mr_owner {
    struct mr_counts_copy copy;
    bool modules[MR_TRACK_MAX_MODULES]; /* which of them were named */
    uint32_t found;                     /* a bit for each name that matches one */
    uint64_t live;                      /* bytes in blocks */
    struct {
        struct mr_owner_extent *items; /* by start; they may overlap, as the tables move */
        size_t count, capacity;
    } listed;
};

/* Returns -ENOENT if the process is not tracked. A name that matches nothing is no error. */
int mr_owner_read(struct mr_owner *owner, const struct mr_owner_names *names,
                  const struct mr_process *process, struct mr_error *error);
void mr_owner_free(struct mr_owner *owner);

/* The first name that has no bit in `found`, or NULL. */
const char *mr_owner_names_missing(const struct mr_owner_names *names, uint32_t found);

/* Sets an error that says which libraries the process has instead of `name`. Returns -ENOENT. */
int mr_owner_explain_missing(const struct mr_owner *owner, const char *name, pid_t pid,
                             struct mr_error *error);

/* Whether the account of a trailer or a large block is the owner's. `account` may be garbage. */
static inline bool mr_owner_has_account(const struct mr_owner *owner, uint32_t account)
{
    const uint32_t site = account - MR_TRACK_FIRST_SITE;

    if (account < MR_TRACK_FIRST_SITE)
        return owner->modules[account];
    return site < owner->copy.stacks.count && owner->modules[owner->copy.stacks.items[site].owner];
}
