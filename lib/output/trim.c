#include "output/trim.h"

#include "base/units.h"
#include "output/json.h"

#define NAME_WIDTH 12
#define FIGURE_WIDTH 12
#define HELP_MIN_WIDTH 24

static void put_row(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                    const char *name, uint64_t bytes, const char *help)
{
    const int indent = NAME_WIDTH + FIGURE_WIDTH + 2;

    mr_style_cell(out, style, ink, -NAME_WIDTH, name);
    mr_style_cell(out, style, ink, FIGURE_WIDTH,
                  bytes == MR_ABSENT ? "unknown" : mr_units_size(bytes).text);
    if (!help || style->columns < indent + HELP_MIN_WIDTH) {
        mr_style_end_line(out);
        return;
    }
    mr_buffer_puts(out, "  ");
    mr_style_wrap(out, style, MR_INK_FAINT, indent, help);
}

void mr_output_trim_text(struct mr_buffer *out, const struct mr_trim_result *result,
                         const struct mr_style *style)
{
    const struct mr_trim_effect *effect = &result->effect;

    mr_style_title(out, style, &result->snapshot->target, result->dry_run ? "dry run" : NULL);
    mr_style_end_line(out);
    put_row(out, style, MR_INK_PLAIN, "trimmable", result->snapshot->layout.malloc.trimmable,
            "predicted from malloc's free lists");
    if (effect->rss_after == MR_ABSENT) {
        put_row(out, style, MR_INK_PLAIN, "rss", effect->rss_before, NULL);
    } else {
        put_row(out, style, MR_INK_GOOD, "released", effect->released,
                "the measured drop in anonymous memory");
        put_row(out, style, MR_INK_PLAIN, "rss before", effect->rss_before, NULL);
        put_row(out, style, MR_INK_PLAIN, "rss after", effect->rss_after, NULL);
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
