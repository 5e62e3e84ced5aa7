/* The files of a cgroup, of version 1 or 2, and the line of /proc/PID/cgroup that leads to it. */
#include "proc/cgroup/cgroup.h"

#include <stdio.h>

#include "base/units.h"
#include "support/tree.h"

#define GROUP MR_CGROUP_MOUNT "/a"

static const char *const paths[] = {
    "/proc/1/cgroup",
    MR_CGROUP_MOUNT "/memory.max",
    MR_CGROUP_MOUNT "/memory.events",
    GROUP "/cgroup.procs",
    GROUP "/memory.stat",
    GROUP "/memory.current",
    GROUP "/memory.max",
    GROUP "/memory.high",
    GROUP "/memory.events",
    GROUP "/memory.swap.current",
    GROUP "/memory.usage_in_bytes",
    GROUP "/memory.limit_in_bytes",
    GROUP "/memory.kmem.usage_in_bytes",
    GROUP "/memory.oom_control",
    GROUP "/container/cgroup.procs",
    GROUP "/container/memory.max",
};

static void check_sample(const struct mr_cgroup *cgroup, uint64_t mapped_shmem)
{
    struct mr_cgroup_sample sample;
    struct mr_error error = {0};
    uint64_t sum = 0;

    if (!fuzz_accepted(mr_cgroup_read(cgroup, mapped_shmem, &sample, &error), &error)) {
        assert(sample.bytes[MR_CGROUP_CURRENT] == MR_ABSENT);
        return;
    }

    const uint64_t current = sample.bytes[MR_CGROUP_CURRENT], limit = mr_cgroup_limit(cgroup);

    for (int part = MR_PART_PROCESSES; part < MR_CGROUP_SIZE_COUNT; part++) {
        assert(mr_bytes_or_zero(sample.bytes[part]) <= current);
        sum += mr_bytes_or_zero(sample.bytes[part]);
    }
    assert(sum == current && current == mr_cgroup_current(cgroup) / MR_KIB * MR_KIB);
    assert(sample.bytes[MR_CGROUP_LIMIT] == (limit == MR_ABSENT ? limit : limit / MR_KIB * MR_KIB));
    assert(sample.bytes[MR_CGROUP_WORKING_SET] <= current);
    assert(sample.bytes[MR_CGROUP_RECLAIMABLE] <= current);
}

static void check_members(const struct mr_cgroup *cgroup)
{
    MR_CLEANUP(mr_pids_free) struct mr_pids pids = {0};
    struct mr_error error = {0};
    const int result = mr_cgroup_members(cgroup, &pids);

    fuzz_accepted(result < 0 ? mr_cgroup_fail_members(cgroup, result, &error) : 0, &error);
    MR_FOR_EACH(pid, &pids)
        assert(*pid > (pid == pids.items ? 0 : pid[-1]) && mr_pids_has(&pids, *pid));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct mr_cgroup cgroup = {0};
    char path[64];

    tree_write(paths, MR_COUNT_OF(paths), data, size);
    snprintf(cgroup.folder, sizeof(cgroup.folder), "%s", tree_path(GROUP));
    cgroup.is_v1 = access(tree_path(GROUP "/memory.usage_in_bytes"), F_OK) == 0;
    check_sample(&cgroup, size % 4 * 16 * MR_MIB);
    check_members(&cgroup);

    const uint64_t kills = mr_cgroup_kills_in_parent(&cgroup);

    assert(kills == MR_ABSENT || kills <= INT64_MAX);
    if (mr_cgroup_path_of(1, path, sizeof(path)) == 0)
        assert(!strchr(path, '\n') && memmem(data, size, path, strlen(path)));
    return 0;
}
