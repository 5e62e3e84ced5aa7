/* Parses the lines of smaps, smaps_rollup and pmap, for the live reader and for saved files. */
#pragma once

#include "model/snapshot.h"
#include "model/space.h"

/* One mapping, while its lines come in. */
struct mr_smaps_record {
    struct mr_mapping mapping;
    uint64_t shared_dirty, private_clean, private_dirty;
    uint64_t shared_hugetlb, private_hugetlb, anonymous_huge, shmem_huge, file_huge, page_size;
    uint64_t pss_anon; /* only smaps_rollup has it */
    uint64_t seen;     /* a bit for each field that we know */
};

/* More mappings than this are refused with -E2BIG. The kernel's default limit is 65,530. */
#define MR_SMAPS_MAPPINGS_MAX 1048576

/* The limit on the names of one address space. The kernel limits no path's length. */
#define MR_SMAPS_NAME_BYTES_MAX ((size_t)64 << 20)

/* Returns true if `line` starts a mapping. It is edited, and the record's name points into it. */
bool mr_smaps_parse_header(char *line, struct mr_smaps_record *record);

/* Returns 0, even for an unknown key; -ENOENT for another line; or -EBADMSG for a bad size. */
int mr_smaps_parse_field(const char *line, struct mr_smaps_record *record);

/* Moves the record's name into the space, so that it outlasts its line. -E2BIG or -ENOMEM. */
int mr_smaps_keep_name(struct mr_space *space, struct mr_smaps_record *record);

/* Returns false if a figure is larger than the mapping. */
bool mr_smaps_is_plausible(struct mr_smaps_record *record);

/* Appends a finished record, in place of what it overlaps. -E2BIG or -ENOMEM. */
int mr_smaps_add(struct mr_space *space, const struct mr_smaps_record *record);

/* Appends a finished record, and leaves the order and any overlap to the caller. */
int mr_smaps_append(struct mr_space *space, const struct mr_smaps_record *record);

/* Copies the figures and VmFlags of `from` to a record that has only its header so far. */
void mr_smaps_copy_fields(struct mr_smaps_record *to, const struct mr_smaps_record *from);

/* Parses all of smaps_rollup. `anon_swap` is absent before Linux 5.3. -EBADMSG without an Rss. */
int mr_rollup_parse(const char *text, struct mr_totals *totals);

/* The tables that procps's `pmap -x`, `-X` and `-XX` print have one row for each mapping. */
#define MR_PMAP_COLUMNS_MAX 64

/* What -X and -XX print between Inode and Mapping. Zero it to start; -x needs no heading. */
struct mr_pmap_columns {
    char names[MR_PMAP_COLUMNS_MAX][32]; /* the keys of smaps, without VmFlags */
    size_t count;
    bool has_vm_flags;
    size_t flags_width; /* from the end of the last figure to the end of VmFlags */
    uint64_t total_rss; /* 0 until the line of totals comes */
};

/* Returns true if `line` is the title, a heading, the rule above the totals, or the totals. */
bool mr_pmap_parse_frame(const char *line, struct mr_pmap_columns *columns);

/* Returns true if `line` is a whole row. It is edited, and the name may point into it. */
bool mr_pmap_parse_row(char *line, const struct mr_pmap_columns *columns,
                       struct mr_smaps_record *record);
