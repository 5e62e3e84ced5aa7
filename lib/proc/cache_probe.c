#include "proc/cache_probe.h"

#include "base/macros.h"
#include "base/units.h"
#include "proc/files.h"
#include "proc/page_cache.h"

uint64_t mr_cache_probe_bytes(struct mr_cache_probe *probe, const struct mr_mapping *mapping,
                              struct mr_span span)
{
    if (probe->opened != mapping) {
        mr_closep(&probe->fd);
        probe->opened = mapping;
        probe->fd = mr_files_open_mapped(probe->process, mapping);
        if (probe->fd >= 0 && !mr_page_cache_is_ours(probe->fd))
            mr_closep(&probe->fd);
    }
    if (probe->fd < 0)
        return MR_ABSENT;
    return mr_page_cache_bytes(probe->fd, mapping->offset + span.start - mapping->start,
                               span.end - span.start, (uint64_t)sysconf(_SC_PAGESIZE));
}

void mr_cache_probe_close(struct mr_cache_probe *probe)
{
    mr_closep(&probe->fd);
    probe->opened = NULL;
}
