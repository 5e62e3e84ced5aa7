/* Asks the page cache about parts of a process's mapped files, keeping the last file open. */
#pragma once

#include "model/space.h"
#include "proc/process.h"

struct mr_cache_probe {
    const struct mr_process *process;
    const struct mr_mapping *opened;
    int fd; /* of `opened`; negative if its cache is hidden from us */
};

#define MR_CACHE_PROBE(of) ((struct mr_cache_probe){.process = (of), .fd = -1})

/* The cached bytes behind those whole pages of the mapping, or MR_ABSENT. */
uint64_t mr_cache_probe_bytes(struct mr_cache_probe *probe, const struct mr_mapping *mapping,
                              struct mr_span span);
void mr_cache_probe_close(struct mr_cache_probe *probe);
