/* A JIT's perf map. */
#include "track/perf_map.h"

#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_perf_map_freep)
    struct mr_perf_map *map = mr_perf_map_adopt(dup(fuzz_fd(data, size)));
    char text[MR_PERF_MAP_NAME_BYTES];

    assert(map);
    mr_perf_map_update(map);
    for (uint64_t address = 0x1000; address <= 0x4000; address += 0x800) {
        struct mr_frame frame = {"none", "", "", 0};

        mr_perf_map_find(map, address, text, &frame);
        assert(frame.function[0] && !strchr(frame.function, '\n') && !strchr(frame.file, '\n'));
    }
    return 0;
}
