/* What the recording's writer and reader must agree on: see memrecorder-recording(5). */
#pragma once

#include "base/units.h"
#include "model/event.h"

#define MR_RECORDING_FAMILY "memrecorder.recording/"
#define MR_RECORDING_SCHEMA MR_RECORDING_FAMILY "1"

/* It fits a light sample of every slot, or a command of this size with every byte escaped. */
#define MR_RECORDING_LINE_MAX (8 * MR_MIB)
#define MR_RECORDING_COMMAND_MAX MR_MIB

/* What a file has said of a slot so far. Light samples are differences from it. */
struct mr_recorded_slot {
    bool in_use;
    uint64_t rss, swap;
};

struct mr_recorded_slots {
    struct mr_recorded_slot *items;
    size_t count, capacity;
};

int mr_recorded_slots_join(struct mr_recorded_slots *slots, uint32_t slot); /* 0 or -ENOMEM */

/* NULL unless it is in use. */
struct mr_recorded_slot *mr_recorded_slots_find(const struct mr_recorded_slots *slots,
                                                uint32_t slot);

/* The places that shifts have given in full. They take the numbers in turn, and then again. */
#define MR_RECORDED_PLACES_MAX 64
struct mr_recorded_places {
    struct mr_place *items; /* by number */
    size_t count, capacity;
    size_t next;
};

int mr_recorded_places_add(struct mr_recorded_places *places, const struct mr_place *place);

/* Of an account, after its origin. */
#define MR_RECORDED_FIGURES 7

/* The KiB that a difference starts from. */
static inline int64_t mr_recorded_base(uint64_t bytes)
{
    return bytes == MR_ABSENT ? 0 : (int64_t)(bytes / MR_KIB);
}
