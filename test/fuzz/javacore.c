/* A javacore, laid over a saved smaps that fits the seeds. */
#include "classify/openj9/javacore.h"

#include "base/units.h"
#include "support/fuzz.h"
#include "support/layout.h"

#define RW (MR_MAP_READ | MR_MAP_WRITE)
#define MAPPING(at, how, path)                                                     \
    {                                                                              \
        .start = (at), .end = (at) + 256 * MR_MIB, .flags = (how), .name = (path), \
        .rss = 100 * MR_MIB                                                        \
    }

static struct mr_mapping mappings[] = {
    MAPPING(0xe0000000, RW, ""),
    MAPPING(0xf0000000, RW, ""),
    MAPPING(0x7f0000000000, RW, ""),
    MAPPING(0x7f0010000000, RW | MR_MAP_EXEC, ""),
    MAPPING(0x7f0020000000, RW | MR_MAP_SHARED, "/tmp/javasharedresources/C290M21F1A64P_G45L00"),
    MAPPING(0x7f0030000000, MR_MAP_READ | MR_MAP_EXEC, "/jdk/lib/default/libj9vm29.so"),
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct mr_space space = {
        .items = mappings, .count = MR_COUNT_OF(mappings), .page_size = 4096};
    MR_CLEANUP(mr_javacore_free) struct mr_javacore core = {0};
    struct mr_error error = {0};

    if (!fuzz_accepted(mr_javacore_load(&core, fuzz_file(data, size), &error), &error))
        return 0;
    MR_FOR_EACH(range, &core.ranges)
        assert(range->span.start < range->span.end && range->category < MR_UNKNOWN && range->label);
    MR_FOR_EACH(counter, &core.counters)
        assert(counter->name[strspn(counter->name, MR_COUNTER_NAME_CHARACTERS)] == '\0');
    if (fuzz_accepted(mr_javacore_match(&core, &space, 42, &error), &error))
        fuzz_classify_saved(&space,
                            &(struct mr_classify_options){.thorough = true, .javacore = &core});
    return 0;
}
