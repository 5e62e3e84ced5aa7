#include "sample/allocations/probes.h"

#include <errno.h>
#include <fcntl.h>

#include "base/array.h"

struct mr_probe *mr_probes_add(struct mr_probes *probes, enum mr_probe_kind kind,
                               const struct mr_process *process)
{
    struct mr_probe probe = {.kind = kind, .witness = MR_WITNESS_NONE, .file = MR_REGION_FILE_NONE};

    if (!MR_RESERVE(probes, probes->count + 1) || mr_process_copy(&probe.process, process) < 0)
        return NULL;
    probes->items[probes->count] = probe;
    return &probes->items[probes->count++];
}

/* If we may not look, it is taken to be there. */
static bool was_replaced(struct mr_probe *probe)
{
    uint64_t inode = 0;

    if (mr_witness_holds(&probe->witness, &probe->process))
        return false;
    mr_witness_close(&probe->witness);
    if (mr_witness_open(&probe->witness, &probe->process) < 0)
        return false;

    int result = mr_region_find(&probe->process, &inode);
    if (result == 0 && inode == probe->inode)
        return false;
    /* A list of mappings that an exit cuts short lacks the region too. */
    const bool replaced =
        (result == 0 || result == -ENOENT) && mr_witness_holds(&probe->witness, &probe->process);

    mr_witness_close(&probe->witness);
    return replaced;
}

static int open_region(struct mr_probe *probe)
{
    struct mr_track_header header;
    const int result = mr_region_open(&probe->file, &probe->process, O_RDONLY);

    if (result == 0)
        probe->is_blank = mr_region_read_header(&probe->file, &header) == -EBADMSG;
    if (result == -ENOENT)
        probe->obstacle = mr_preload_obstacle_of_process(&probe->process);
    return result;
}

void mr_probes_run(struct mr_probes *probes)
{
    MR_FOR_EACH(probe, probes) {
        if (probe->kind == MR_PROBE_FIND)
            probe->result = mr_region_find(&probe->process, &probe->inode);
        else if (probe->kind == MR_PROBE_OPEN)
            probe->result = open_region(probe);
        else
            probe->result = was_replaced(probe) ? -ENOENT : 0;
    }
}

void mr_probes_clear(struct mr_probes *probes)
{
    MR_FOR_EACH(probe, probes) {
        mr_process_close(&probe->process);
        mr_witness_close(&probe->witness);
        mr_region_close(&probe->file);
    }
    probes->count = 0;
}

void mr_probes_free(struct mr_probes *probes)
{
    mr_probes_clear(probes);
    free(probes->items);
    *probes = (struct mr_probes){0};
}
