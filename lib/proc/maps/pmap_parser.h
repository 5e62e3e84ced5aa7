/* The tables that procps's `pmap -x`, `-X` and `-XX` print: one row for each mapping. */
#pragma once

#include "proc/maps/smaps_parser.h"

#define MR_PMAP_COLUMNS_MAX 64

/* What -X and -XX print between Inode and Mapping. Zero it to start; -x needs no heading. */
struct mr_pmap_columns {
    char names[MR_PMAP_COLUMNS_MAX][32]; /* the keys of smaps, without VmFlags */
    size_t count;
    bool has_vm_flags;
    size_t flags_width; /* from the end of the last figure to the end of VmFlags */
    uint64_t total_rss; /* 0 until the line of totals comes */
};

/* True if `line` is a heading, the rule above the totals, or the totals. Notes what it gives. */
bool mr_pmap_parse_frame(const char *line, struct mr_pmap_columns *columns);

/* False unless `line` is a whole row. It is edited, and the record's name may point into it. */
bool mr_pmap_parse_row(char *line, const struct mr_pmap_columns *columns,
                       struct mr_smaps_record *record);
