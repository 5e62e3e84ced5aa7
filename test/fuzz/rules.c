/* A file of rules, applied to a few mappings. */
#include "base/units.h"
#include "support/fuzz.h"
#include "support/layout.h"

#define RW (MR_MAP_READ | MR_MAP_WRITE)

static struct mr_mapping mappings[] = {
    {.start = 1 * MR_GIB, .end = 2 * MR_GIB, .flags = RW, .name = "", .rss = MR_MIB},
    {.start = 4 * MR_GIB, .end = 5 * MR_GIB, .flags = RW, .name = "[anon:cache]", .rss = MR_MIB},
    {.start = 8 * MR_GIB, .end = 9 * MR_GIB, .flags = MR_MAP_SHARED, .name = "/data/1.sst"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct mr_space space = {
        .items = mappings, .count = MR_COUNT_OF(mappings), .page_size = 4096};
    MR_CLEANUP(mr_rules_free) struct mr_rules rules = {0};
    struct mr_error error = {0};

    fuzz_reads_rules = true;
    if (!fuzz_accepted(mr_rules_load(&rules, fuzz_file(data, size), &error), &error))
        return 0;
    assert(rules.count > 0 && rules.count <= MR_RULES_MAX);
    MR_FOR_EACH(rule, &rules) {
        assert(rule->label[0] != '\0' && rule->category < MR_UNKNOWN);
        assert(rule->size_min <= rule->size_max && (rule->flags & ~rule->flags_mask) == 0);
    }
    fuzz_classify_saved(&space, &(struct mr_classify_options){.thorough = true, .rules = &rules});
    return 0;
}
