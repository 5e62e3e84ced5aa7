/* Saved reports and bench files. The first is one side of a comparison, the rest the other. */
#include "analyze/results/results.h"

#include "analyze/compare/compare.h"
#include "analyze/tune/tuning.h"
#include "support/formats.h"
#include "support/fuzz.h"

static void compare(const struct mr_runs *base, const struct mr_runs *new,
                    const struct mr_style *style)
{
    const struct mr_compare_options options = MR_COMPARE_DEFAULT;
    MR_CLEANUP(mr_comparison_free) struct mr_comparison comparison = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    assert(mr_compare(&comparison, base, new, &options) == 0);
    assert(base != new || comparison.verdict == MR_UNCHANGED ||
           comparison.verdict == MR_INCONCLUSIVE);
    assert(comparison.verdict != MR_REGRESSED || !comparison.passes);
    for (enum mr_format_id id = 0; id < MR_FORMAT_COUNT; id++) {
        if (!mr_formats[id].comparison)
            continue;
        mr_formats[id].comparison(&out, style, &comparison);
        fuzz_check_format(id, &out);
    }
}

/* `tune` takes its candidates from the findings of a report that it has read back. */
static void list_candidates(const struct mr_report *report)
{
    MR_CLEANUP(mr_tuning_free) struct mr_tuning tuning = {0};

    assert(mr_tuning_begin(&tuning, report) == 0 && tuning.count <= MR_CANDIDATES_MAX);
    MR_FOR_EACH(candidate, &tuning)
        assert(strchr(candidate->environment[0], '=') && !candidate->environment[MR_FINDINGS_MAX]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_runs_free) struct mr_runs base = {.name = "base"};
    MR_CLEANUP(mr_runs_free) struct mr_runs new = {.name = "new"};
    const struct mr_style style = {.columns = 25 + (int)(size % 128), .unicode = size % 2};
    struct mr_error error = {0};

    for (const char *path; (path = fuzz_next_file(&data, &size));) {
        struct mr_runs *side = base.count == 0 ? &base : &new;
        const size_t before = side->count;

        if (!fuzz_accepted(mr_results_read(side, path, &error), &error))
            return 0;
        assert(side->count > before);
    }
    if (base.count == 0)
        return 0;
    list_candidates(base.items);
    fuzz_write_runs(&base, &style);
    compare(&base, new.count > 0 ? &new : &base, &style);
    return 0;
}
