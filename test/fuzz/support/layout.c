#include "layout.h"

#include "classify/fake_target.h"
#include "fuzz.h"
#include "output/format.h"

void fuzz_check_snapshot(const struct mr_space *space, const struct mr_layout *layout)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_snapshot snapshot = {.space = *space, .layout = *layout};
    const struct mr_style style = {.columns = 80};

    mr_totals_of_space(&snapshot.totals, space);
    mr_output_snapshot_text(&out, &style, &snapshot, NULL, NULL);
    mr_output_ranges_text(&out, &style, &layout->ranges);
    fuzz_check_text(&out);
    mr_output_snapshot_json(&out, &snapshot, NULL);
    fuzz_check_json(&out);
}

void fuzz_classify_saved(const struct mr_space *space, const struct mr_classify_options *options)
{
    MR_CLEANUP(mr_classify_freep) struct mr_classify_state *state = mr_classify_new();
    MR_CLEANUP(mr_layout_free) struct mr_layout layout = {0};

    assert(state && mr_classify(state, space, NULL, options, &layout) == 0);
    fake_check_layout(&(struct fake_target){.space = *space, .layout = layout});
    fuzz_check_snapshot(space, &layout);
}
