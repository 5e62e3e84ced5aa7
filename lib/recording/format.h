/* What the recording's writer and reader must agree on: see memrecorder-recording(5). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/units.h"
#include "model/event.h"

#define MR_RECORDING_FAMILY "memrecorder.recording/"
#define MR_RECORDING_SCHEMA MR_RECORDING_FAMILY "1"

/* A line has room for a light sample of every slot, or for the longest command, all escaped. */
#define MR_RECORDING_LINE_MAX (8 * MR_MIB)
#define MR_RECORDING_COMMAND_MAX MR_MIB

/* Within a century no time overflows, and within 128 TiB no sum over all slots does. */
#define MR_RECORDING_MICROSECONDS_MAX (INT64_C(36525) * 86400 * 1000000)
#define MR_RECORDING_KIB_MAX (INT64_C(1) << 37)

enum mr_line_field_type {
    MR_LINE_INTEGER,        /* of 32 or 64 bits, and not negative */
    MR_LINE_NUMBER,         /* a finite double */
    MR_LINE_FLAG,           /* a bool, left out when it is false */
    MR_LINE_STRING,         /* a const char * */
    MR_LINE_CHARS,          /* an array of char, which cuts a longer string */
    MR_LINE_OUTCOME,        /* an enum mr_outcome, by name */
    MR_LINE_CATEGORY_SIZES, /* a size for each category, left out where it is 0 */
    MR_LINE_SKIP_SIZES,     /* likewise for each mr_skip */
};

/* One key of a line, and the member of a struct that holds it. A list ends with a NULL key. */
struct mr_line_field {
    const char *key;
    size_t offset, size;
    enum mr_line_field_type type;
    bool optional; /* It is left out when the member is "" or `missing`, and may be null. */

    /* The rest is for integers. The file has the member divided by `unit`, from 0 to `max`. */
    uint64_t missing;
    int64_t unit, max;
};

/*
 * The writer and the decoder both follow `fields`, which are members of the event, or of the struct
 * that it points to. Lines of other shapes have code of their own on both sides.
 */
struct mr_line_type {
    const char *name;
    const struct mr_line_field *fields;
};

extern const struct mr_line_type mr_line_types[MR_EVENT_END + 1]; /* by mr_event_kind */
/* the header's plain fields, in mr_start */
extern const struct mr_line_field mr_header_fields[];

/* the "traits" of a heavy sample, in mr_traits */
extern const struct mr_line_field mr_trait_fields[];

/* the keys of a heavy sample's `copied`, by category; NULL where it is always 0 */
extern const char *const mr_copied_keys[MR_CATEGORY_COUNT];

/* The type of a heavy sample's line if nothing was walked for it. */
#define MR_LINE_REUSED "reused"

/* This is a slot's state in the file so far. Light samples are differences from it. */
struct mr_recorded_slot {
    bool in_use;
    uint64_t rss, swap;
};

struct mr_recorded_slots {
    struct mr_recorded_slot *items;
    size_t count, capacity;
};

int mr_recorded_slots_join(struct mr_recorded_slots *slots, uint32_t slot); /* 0 or -ENOMEM */

/* Returns NULL unless the slot is in use. */
struct mr_recorded_slot *mr_recorded_slots_find(const struct mr_recorded_slots *slots,
                                                uint32_t slot);

/*
 * These regions were written in full, and later shifts give only their number. Numbers wrap around.
 */
#define MR_RECORDED_REGIONS_MAX 64
struct mr_recorded_regions {
    struct mr_shift_region *items; /* by number */
    size_t count, capacity;
    size_t next;
};

int mr_recorded_regions_add(struct mr_recorded_regions *regions,
                            const struct mr_shift_region *region);

/* This many numbers follow the origin in an account's row. */
#define MR_RECORDED_FIGURES 7

/* Returns the KiB that a difference starts from, which is 0 after an absent size. */
static inline int64_t mr_recorded_base(uint64_t bytes)
{
    return bytes == MR_ABSENT ? 0 : (int64_t)(bytes / MR_KIB);
}

#define MR_RUN_ID_BYTES 33

/* The fields of a header that make a recording one segment of a longer run. */
struct mr_segment_mark {
    char run[MR_RUN_ID_BYTES]; /* the same in all segments of a run, and in no others */
    uint32_t number;           /* from 1; 0 for a recording that is no segment */
    int64_t from; /* past the first segment, the events up to this time restate earlier ones */
};

/* Returned by value, for use within one expression. */
struct mr_segment_name {
    char text[32];
};

/* "000012.jsonl" */
struct mr_segment_name mr_segment_file_name(uint32_t number);

/* "000003-20261225T095626Z": the number keeps runs in order when the clock is set back. */
struct mr_segment_name mr_segment_folder_name(uint32_t number, int64_t unix_seconds);

/* These return the number in a name of exactly that form, or 0. */
uint32_t mr_segment_file_number(const char *name);
uint32_t mr_segment_folder_number(const char *name);
