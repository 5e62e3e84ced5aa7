#include "sample/allocations/track_warnings.h"

#include <errno.h>

#include "base/macros.h"

void mr_track_warn_unreadable(struct mr_stream *stream, pid_t pid,
                              const struct mr_region_file *file, int failure)
{
    struct mr_track_header header;

    if (failure == -EPROTO && mr_region_read_header(file, &header) == -EPROTO)
        mr_stream_warn(stream, "track_version",
                       "the tracker in process %d writes version %u of its tables, and this "
                       "memrecorder reads version %d, so its allocations are not counted. Use the "
                       "program and the %s of one build",
                       pid, header.version, MR_TRACK_VERSION, MR_TRACK_LIBRARY);
    else if (failure == -ENOSPC)
        mr_stream_warn(stream, "track_overflow",
                       "the tracked processes have more call stacks than there is room for, so the "
                       "allocations of process %d stay as they were last read. Raise "
                       "--track-sample, or record fewer processes",
                       pid);
    else if (failure == -EBADMSG)
        mr_stream_warn(stream, "track_damaged",
                       "the tracker's tables in process %d were overwritten, so its allocations "
                       "stay as they were last read. Look for a stray write in the program",
                       pid);
}

void mr_track_warn_of_state(struct mr_stream *stream, pid_t pid,
                            const struct mr_region_state *state)
{
    const struct mr_track_overflows *overflows = &state->header.overflows;
    const struct {
        uint64_t count;
        int limit;
        const char *what, *effect;
    } tables[] = {
        {overflows->blocks, MR_TRACK_MAX_BLOCKS, "large blocks", "are not counted"},
        {overflows->modules, MR_TRACK_MAX_MODULES, "libraries", "count as " MR_REGION_NO_LIBRARY},
        {overflows->sites, MR_TRACK_MAX_SITES, "call stacks",
         "count for their library alone. Raise --track-sample"},
        {overflows->mappings, MR_TRACK_MAX_MAPPINGS, "anonymous mappings", "have no owner"},
    };

    if (state->header.flags & MR_TRACK_OWN_MALLOC)
        mr_stream_warn(stream, "track_own_malloc",
                       "%.100s (process %d) has a malloc ahead of the tracker's, so its blocks are "
                       "not counted. Link its allocator as a shared library, and put the tracker "
                       "first in LD_PRELOAD",
                       mr_region_program_name(state), pid);
    for (size_t i = 0; i < MR_COUNT_OF(tables); i++) {
        if (tables[i].count > 0)
            mr_stream_warn(
                stream, "track_overflow",
                "%.100s (process %d) has more than the %d %s that the tracker holds, and "
                "the others %s",
                mr_region_program_name(state), pid, tables[i].limit, tables[i].what,
                tables[i].effect);
    }
}
