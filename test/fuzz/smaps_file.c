/* A saved smaps, through the classifiers to a snapshot. */
#include "proc/maps/smaps.h"
#include "support/fuzz.h"
#include "support/layout.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_space_free) struct mr_space space = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    struct mr_error error = {0};
    uint64_t floor = 0;

    if (!fuzz_accepted(mr_smaps_load(fuzz_file(data, size), &space, &warnings, &error), &error)) {
        assert(space.count == 0);
        return 0;
    }
    assert(space.count > 0 && space.page_size >= 4096);
    MR_FOR_EACH(mapping, &space) {
        assert(mapping->start >= floor && mapping->end > mapping->start);
        assert(mapping->rss <= mapping->end - mapping->start);
        floor = mapping->end;
    }
    fuzz_classify_saved(&space, &(struct mr_classify_options){.thorough = true});
    return 0;
}
