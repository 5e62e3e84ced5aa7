#include "counts.h"

#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct mr_counts_file *find_counts_file(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t start = 0;
    char line[4096];

    EXPECT(maps);
    while (!start && fgets(line, sizeof(line), maps))
        if (strstr(line, "/memfd:" MR_TRACK_MEMFD))
            start = strtoul(line, NULL, 16);
    fclose(maps);
    EXPECT(start);
    return (const struct mr_counts_file *)start;
}

const struct mr_counts_file *counts_file(void)
{
    static const struct mr_counts_file *found;

    if (!found)
        found = find_counts_file();
    return found;
}

bool is_module(uint32_t owner, const char *name)
{
    const struct mr_track_module *module = &counts_file()->modules[owner];
    const char *slash = strrchr(module->path, '/');

    if (!*name)
        return module->flags & MR_TRACK_MODULE_PROGRAM;
    return slash && strcmp(slash + 1, name) == 0;
}

struct mr_track_counts counts_of(const char *name)
{
    struct mr_track_counts sum = {0};

    for (uint32_t owner = 0; owner < counts_file()->header.module_count; owner++) {
        for (size_t i = 0; is_module(owner, name) && i < counts_file()->header.slab_count; i++)
            mr_track_counts_add(&sum, &counts_file()->slabs[i].owners[owner]);
    }
    return sum;
}

void expect_live(const char *file, int line, const char *name, uint64_t bytes, uint64_t blocks)
{
    struct mr_track_counts counts = counts_of(name);
    uint64_t live_bytes = counts.allocated_bytes - counts.freed_bytes;
    uint64_t live_blocks = counts.allocated_blocks - counts.freed_blocks;

    if (live_bytes != bytes || live_blocks != blocks)
        errx(1, "%s:%d: %" PRIu64 " bytes in %" PRIu64 " blocks, not %" PRIu64 " in %" PRIu64, file,
             line, live_bytes, live_blocks, bytes, blocks);
}

void expect_success(int child)
{
    int status;

    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    EXPECT(status == 0);
}
