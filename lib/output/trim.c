#include "output/trim.h"

#include "base/units.h"
#include "output/cells.h"
#include "output/json.h"

#define NAME_WIDTH 12

void mr_output_trim_text(struct mr_buffer *out, const struct mr_trim_result *result,
                         const struct mr_style *style)
{
    const struct mr_trim_effect *effect = &result->effect;

    mr_style_title(out, style, &result->snapshot->target, result->dry_run ? "dry run" : NULL);
    mr_style_end_line(out);
    mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "trimmable",
                      result->snapshot->layout.malloc.trimmable,
                      "predicted from malloc's free lists");
    if (effect->rss_after == MR_ABSENT) {
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "rss", effect->rss_before, NULL);
    } else {
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_GOOD, "released", effect->released,
                          "the measured drop in anonymous memory");
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "rss before", effect->rss_before,
                          NULL);
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "rss after", effect->rss_after,
                          NULL);
    }
    mr_style_end_line(out);
    mr_style_cell(out, style, MR_INK_PLAIN, -NAME_WIDTH, "method");
    mr_style_wrap(out, style, MR_INK_PLAIN, NAME_WIDTH, result->way ? result->way->help : "none");
    if (result->call[0]) {
        mr_style_cell(out, style, MR_INK_PLAIN, -NAME_WIDTH, "call");
        mr_style_wrap(out, style, MR_INK_PLAIN, NAME_WIDTH, result->call);
    }
}

int mr_output_trim_json(struct mr_buffer *out, const struct mr_trim_result *result)
{
    const struct mr_malloc_summary *summary = &result->snapshot->layout.malloc;
    cJSON *root = mr_output_json_begin("memrecorder.trim/1");

    mr_output_json_target(root, &result->snapshot->target);
    mr_json_bool(root, "dry_run", result->dry_run);
    mr_json_string(root, "method", result->way ? result->way->name : NULL);
    mr_json_string(root, "call", result->call[0] ? result->call : NULL);
    mr_json_string(root, "allocator", summary->allocator);
    mr_json_bytes(root, "trimmable_bytes", summary->trimmable);
    mr_json_bytes(root, "released_bytes", result->effect.released);
    mr_json_bytes(root, "rss_before_bytes", result->effect.rss_before);
    mr_json_bytes(root, "rss_after_bytes", result->effect.rss_after);
    return mr_output_json_finish(out, root, &result->warnings);
}
