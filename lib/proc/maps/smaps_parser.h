/* The lines of smaps, shared by the live reader and the reader of saved files. */
#pragma once

#include "model/space.h"

/* One mapping, while its lines come in. */
struct mr_smaps_record {
    struct mr_mapping mapping;
    uint64_t shared_dirty, private_clean, private_dirty;
    uint64_t shared_hugetlb, private_hugetlb, anonymous_huge, shmem_huge, file_huge, page_size;
    unsigned seen; /* a bit for each field that we know */
};

#define MR_SMAPS_SEEN_RSS 1U

/* Of one address space. A path has no limit, and to map a file again costs its owner little. */
#define MR_SMAPS_NAME_BYTES_MAX ((size_t)64 << 20)

/* False unless `line` opens a mapping. It is edited, and the record's name points into it. */
bool mr_smaps_parse_header(char *line, struct mr_smaps_record *record);

/* 0, also for a key that we do not know. -ENOENT: not a field. -EBADMSG: a bad value. */
int mr_smaps_parse_field(const char *line, struct mr_smaps_record *record);

/* Moves the record's name into the space, so that it outlasts its line. -E2BIG or -ENOMEM. */
int mr_smaps_keep_name(struct mr_space *space, struct mr_smaps_record *record);

/* False if a figure is larger than the mapping. */
bool mr_smaps_is_plausible(const struct mr_smaps_record *record);

/* Appends a finished record, in place of what it overlaps. -E2BIG or -ENOMEM. */
int mr_smaps_add(struct mr_space *space, const struct mr_smaps_record *record);

/* The same, but it leaves the order and any overlap to the caller. */
int mr_smaps_append(struct mr_space *space, const struct mr_smaps_record *record);

/* Gives a record that has only its header what the field lines gave to another. */
void mr_smaps_copy_fields(struct mr_smaps_record *to, const struct mr_smaps_record *from);
