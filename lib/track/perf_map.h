/* /tmp/perf-PID.map, in which a JIT names its code as it goes. The file is untrusted. */
#pragma once

#include "model/allocations.h"
#include "proc/process.h"

#define MR_PERF_MAP_NAME_BYTES 512

struct mr_perf_map;

/*
 * Opens the path under the root of `process`, or under ours if that is NULL or gone. Anyone may
 * create a file in /tmp, so it must belong to that process's user. Returns NULL on a failure.
 */
struct mr_perf_map *mr_perf_map_open(const struct mr_process *process, const char *path);
struct mr_perf_map *mr_perf_map_adopt(int fd); /* closes `fd` if it fails */
void mr_perf_map_freep(struct mr_perf_map **map);

/* Reads the lines that have been added, as far as the limit of 1 GiB or 4 million lines. */
void mr_perf_map_update(struct mr_perf_map *map);

/*
 * If the map has the address, this sets the members of `frame` that it knows, to point into `text`.
 */
void mr_perf_map_find(const struct mr_perf_map *map, uint64_t address,
                      char text[MR_PERF_MAP_NAME_BYTES], struct mr_frame *frame);
