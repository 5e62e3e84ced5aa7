#include "track/preload/notes.h"

#include <string.h>

#include "base/macros.h"
#include "track/preload/tracker.h"

struct mr_track_untracked *mr_notes_add(const char *path, enum mr_untracked_reason reason,
                                        bool replaces)
{
    struct mr_track_region *region = mr_process.region;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

    if (!region || reason == MR_UNTRACKED_NONE)
        return NULL;

    const uint32_t count = MR_MIN(MR_LOAD(region->header.untracked_count), MR_TRACK_MAX_UNTRACKED);
    const bool is_child = !replaces || getpid() != region->header.pid;

    for (const struct mr_track_untracked *at = region->untracked; at < region->untracked + count;
         at++)
        if (MR_LOAD(at->reason) == reason && at->is_child == is_child &&
            strncmp(at->name, name, sizeof(at->name) - 1) == 0)
            return NULL;

    const uint32_t index = MR_ADD(region->header.untracked_count, 1);

    if (index >= MR_TRACK_MAX_UNTRACKED)
        return NULL;

    struct mr_track_untracked *entry = &region->untracked[index];

    entry->is_child = is_child;
    memcpy(entry->name, name, strnlen(name, sizeof(entry->name) - 1));
    MR_STORE(entry->reason, reason);
    return entry;
}

void mr_notes_remove(struct mr_track_untracked *entry)
{
    if (entry)
        MR_STORE(entry->reason, MR_UNTRACKED_NONE);
}
