/* The results of `disclaim` and `trim`. */
#include "output/commands.h"

#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"
#include "output/document.h"
#include "output/formats/json.h"

#define DISCLAIM_NAME_WIDTH 16
#define TRIM_NAME_WIDTH 12
#define OUTCOME_WIDTH 12

/* Disclaim and trim list names and sizes. Only a table with a heading has a second size. */
static void set_columns(struct mr_document *doc, int name_width, const char *name,
                        const char *first, const char *second)
{
    const struct mr_column columns[] = {
        {MR_NAMES, name_width, {name}},
        {MR_FIGURES, OUTCOME_WIDTH, {first}},
        {MR_FIGURES, OUTCOME_WIDTH, {second}},
    };

    mr_table_set_columns(doc, columns, MR_COUNT_OF(columns));
}

static void put_size_cell(struct mr_document *doc, uint64_t bytes)
{
    MR_CELL(doc, bytes == MR_ABSENT ? "unknown" : mr_units_size(bytes).text);
}

/* Writes a row with a name and a size, and then `help` if there is room. */
static void put_size_row(struct mr_document *doc, enum mr_ink ink, const char *name, uint64_t bytes,
                         const char *help)
{
    mr_row(doc, ink);
    MR_CELL(doc, name);
    put_size_cell(doc, bytes);
    mr_row_end_with_help(doc, help);
}

/* Writes a row with a name, and text that wraps beside it. */
static void put_text_row(struct mr_document *doc, enum mr_ink ink, const char *name,
                         const char *text)
{
    mr_row(doc, ink);
    MR_CELL(doc, name);
    mr_style_wrap(doc->out, &doc->style, MR_INK_PLAIN, doc->cursor, text);
}

/* Disclaim */

/* The result shows these before and after the page-out. */
static const enum mr_metric moving_metrics[] = {MR_RSS, MR_PSS, MR_SWAP};

static void begin_pairs(struct mr_document *doc, const char *name, const char *first,
                        const char *second)
{
    mr_buffer_puts(doc->out, "\n");
    set_columns(doc, DISCLAIM_NAME_WIDTH, name, first, second);
    mr_table_heading(doc);
}

static void put_pair(struct mr_document *doc, const char *name, uint64_t first, uint64_t second)
{
    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, name);
    put_size_cell(doc, first);
    put_size_cell(doc, second);
    mr_row_end(doc);
}

static uint64_t really_freed(const struct mr_disclaim_result *result)
{
    const uint64_t in_ram = mr_disclaim_still_in_ram(result);

    return in_ram == MR_ABSENT ? MR_ABSENT : result->total.paged_out - in_ram;
}

static void put_disclaim_totals(struct mr_document *doc, const struct mr_disclaim_result *result)
{
    const struct mr_disclaimed *total = &result->total;
    const uint64_t leaving = result->dry_run ? total->planned : total->paged_out;

    if (total->paged_out)
        put_size_row(doc, MR_INK_GOOD, "really freed", really_freed(result),
                     "RAM that can be used for something else");
    put_size_row(doc, MR_INK_BOLD, "selected", total->selected, "resident in the selection");
    if (result->dry_run)
        put_size_row(doc, MR_INK_BOLD, "would page out", leaving,
                     result->idle_filter ? "nothing was paged out" : "nothing was changed");
    else
        put_size_row(doc, MR_INK_BOLD, "paged out", leaving, "left the process");
    if (result->in_page_cache)
        put_size_row(doc, MR_INK_PLAIN, "  in page cache", result->in_page_cache,
                     "still in RAM: dirty, or kept by the kernel");
    if (result->in_swap_cache)
        put_size_row(doc, MR_INK_PLAIN, "  in swap cache", result->in_swap_cache,
                     "still in RAM, until the kernel needs the room");
    if (result->in_zram)
        put_size_row(doc, MR_INK_PLAIN, "  in zram", result->in_zram, "still in RAM, compressed");

    if (total->selected != leaving)
        put_size_row(doc, MR_INK_BOLD, "skipped",
                     total->selected == MR_ABSENT ? MR_ABSENT : total->selected - leaving, "");
    for (int i = 0; i < MR_SKIP_COUNT; i++)
        if (result->skipped[i])
            put_size_row(doc, MR_INK_PLAIN, mr_phrase("  %s", mr_skips[i].name).text,
                         result->skipped[i], mr_skips[i].help);
}

/* Returns a module's name; or NULL if it was not asked for, or an earlier one has that name. */
static const char *owner_name(const struct mr_owner *owner, uint32_t module)
{
    const char *name = mr_counts_owner_name(&owner->copy, module);

    if (!owner->modules[module])
        return NULL;
    for (uint32_t earlier = 0; earlier < module; earlier++)
        if (owner->modules[earlier] &&
            strcmp(mr_counts_owner_name(&owner->copy, earlier), name) == 0)
            return NULL;
    return name;
}

static void put_owner(struct mr_document *doc, const struct mr_disclaim_result *result)
{
    const struct mr_owner_memory *memory = result->owner_memory;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};
    struct mr_phrase share = {""};

    for (uint32_t module = 0; module < memory->owner.copy.modules.count; module++) {
        const char *name = owner_name(&memory->owner, module);

        if (name)
            mr_buffer_printf(&names, "%s%s", names.length ? ", " : "", name);
    }
    if (result->reach.owned)
        share = mr_phrase("%.1f%% of what it owns", 100 * mr_owner_reach_share(result->reach));

    mr_buffer_puts(doc->out, "\n");
    put_text_row(doc, MR_INK_FAINT, "owner", mr_buffer_text(&names));
    put_size_row(doc, MR_INK_PLAIN, "live", memory->owner.live, "in its blocks");
    if (memory->owned_pages.mapped)
        put_size_row(doc, MR_INK_PLAIN, "mapped", memory->owned_pages.mapped,
                     "touched, in its anonymous mappings");
    put_size_row(doc, MR_INK_BOLD, result->dry_run ? "would reach" : "reached",
                 result->reach.reached, share.text);
    if (memory->owned_pages.scattered)
        put_size_row(doc, MR_INK_PLAIN, "scattered", memory->owned_pages.scattered,
                     "on pages that are mostly not its own");
    doc->out->failed |= names.failed;
}

static void put_categories(struct mr_document *doc, const struct mr_disclaim_result *result)
{
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t selected[MR_CATEGORY_COUNT];
    size_t count = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        selected[i] = result->categories[i].selected;
        count += selected[i] > 0;
    }
    if (count < 2)
        return;
    mr_category_rank(order, selected);
    begin_pairs(doc, "category", "selected", result->dry_run ? "would go" : "paged out");
    for (size_t i = 0; i < count; i++) {
        const struct mr_disclaimed *figures = &result->categories[order[i]];

        put_pair(doc, mr_categories[order[i]].name, figures->selected,
                 result->dry_run ? figures->planned : figures->paged_out);
    }
}

static void put_idle_filter(struct mr_document *doc, const struct mr_idle_filter *idle_filter)
{
    const struct mr_idle_method_info *method = &mr_idle_methods[idle_filter->method];
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    if (idle_filter->method == MR_IDLE_NONE)
        mr_buffer_puts(&text, "Not watched for idleness, as nothing could be paged out.");
    else
        mr_buffer_printf(&text, "Watched for %s with %s. %s %s",
                         mr_units_duration(idle_filter->duration).text, method->name, method->how,
                         method->disturbs);
    mr_buffer_puts(doc->out, "\n");
    mr_doc_sentences(doc, MR_INK_PLAIN, &text);
}

void mr_output_disclaim_text(struct mr_buffer *out, const struct mr_disclaim_result *result,
                             const struct mr_style *style)
{
    struct mr_document doc = {.out = out, .style = *style};

    mr_style_title(out, style, result->target, result->dry_run ? "dry run" : NULL);
    mr_buffer_puts(out, "\n");
    set_columns(&doc, DISCLAIM_NAME_WIDTH, "", "", NULL);
    put_disclaim_totals(&doc, result);
    if (result->owner_memory)
        put_owner(&doc, result);
    put_categories(&doc, result);
    if (result->total.paged_out) {
        begin_pairs(&doc, "process", "before", "after");
        for (size_t i = 0; i < MR_COUNT_OF(moving_metrics); i++) {
            const enum mr_metric metric = moving_metrics[i];
            const uint64_t before = result->before.metrics[metric],
                           after = result->after.metrics[metric];

            if (before || after)
                put_pair(&doc, mr_metrics[metric].name, before, after);
        }
    }
    if (result->idle_filter)
        put_idle_filter(&doc, result->idle_filter);
    mr_doc_warnings(&doc, &result->warnings);
}

static void add_figures(cJSON *object, const struct mr_disclaimed *figures)
{
    mr_json_bytes(object, "selected_bytes", figures->selected);
    mr_json_bytes(object, "planned_bytes", figures->planned);
    mr_json_bytes(object, "paged_out_bytes", figures->paged_out);
}

static void add_idle_filter(cJSON *object, const struct mr_idle_filter *idle_filter)
{
    const struct mr_idle_method_info *method = &mr_idle_methods[idle_filter->method];

    mr_json_number(object, "seconds", mr_clock_seconds(idle_filter->duration));
    mr_json_string(object, "method", method->name);
    mr_json_string(object, "granularity", method->grain);
    mr_json_string(object, "disturbed", method->disturbs);
}

static void add_owner(cJSON *object, const struct mr_disclaim_result *result)
{
    const struct mr_owner_memory *owner_memory = result->owner_memory;
    cJSON *libraries = mr_json_array(object, "libraries");

    for (uint32_t module = 0; module < owner_memory->owner.copy.modules.count; module++) {
        const char *name = owner_name(&owner_memory->owner, module);

        if (name)
            mr_json_string(libraries, NULL, name);
    }
    mr_json_bytes(object, "live_bytes", owner_memory->owner.live);
    mr_json_bytes(object, "mapped_bytes", owner_memory->owned_pages.mapped);
    mr_output_reach_json(object, result->reach);
    mr_json_bytes(object, "scattered_bytes", owner_memory->owned_pages.scattered);
}

int mr_output_disclaim_json(struct mr_buffer *out, const struct mr_disclaim_result *result)
{
    cJSON *root = mr_output_json_begin("memrecorder.disclaim/1"), *list;

    mr_output_json_target(root, result->target);
    mr_json_bool(root, "dry_run", result->dry_run);
    if (result->idle_filter)
        add_idle_filter(mr_json_object(root, "idle"), result->idle_filter);
    mr_json_bytes(root, "really_free_bytes", really_freed(result));
    add_figures(root, &result->total);
    mr_json_bytes(root, "still_in_ram_bytes", mr_disclaim_still_in_ram(result));
    mr_json_bytes(root, "in_zram_bytes", result->in_zram);
    for (size_t i = 0; i < MR_COUNT_OF(moving_metrics); i++) {
        const enum mr_metric metric = moving_metrics[i];
        const char *name = mr_metrics[metric].name;

        mr_json_bytes(root, mr_phrase("%s_before_bytes", name).text,
                      result->before.metrics[metric]);
        mr_json_bytes(root, mr_phrase("%s_after_bytes", name).text, result->after.metrics[metric]);
    }
    if (result->owner_memory)
        add_owner(mr_json_object(root, "owner"), result);

    mr_output_skipped_json(root, result->skipped);

    list = mr_json_object(root, "categories");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (result->categories[i].selected)
            add_figures(mr_json_object(list, mr_categories[i].name), &result->categories[i]);
    return mr_output_json_finish(out, root, &result->warnings);
}

/* Trim */

void mr_output_trim_text(struct mr_buffer *out, const struct mr_trim_result *result,
                         const struct mr_style *style)
{
    const struct mr_trim_effect *effect = &result->effect;
    struct mr_document doc = {.out = out, .style = *style};

    mr_style_title(out, style, &result->snapshot->target, result->dry_run ? "dry run" : NULL);
    mr_buffer_puts(out, "\n");
    set_columns(&doc, TRIM_NAME_WIDTH, "", "", NULL);
    put_size_row(&doc, MR_INK_PLAIN, "trimmable", result->snapshot->layout.malloc.trimmable,
                 "predicted from malloc's free lists");
    if (effect->rss_after == MR_ABSENT) {
        put_size_row(&doc, MR_INK_PLAIN, "rss", effect->rss_before, "");
    } else {
        put_size_row(&doc, MR_INK_GOOD, "released", effect->released,
                     "the measured drop in anonymous memory");
        put_size_row(&doc, MR_INK_PLAIN, "rss before", effect->rss_before, "");
        put_size_row(&doc, MR_INK_PLAIN, "rss after", effect->rss_after, "");
    }
    mr_buffer_puts(out, "\n");
    put_text_row(&doc, MR_INK_PLAIN, "method", result->method ? result->method->help : "none");
    if (result->call[0])
        put_text_row(&doc, MR_INK_PLAIN, "call", result->call);
}

int mr_output_trim_json(struct mr_buffer *out, const struct mr_trim_result *result)
{
    const struct mr_malloc_summary *summary = &result->snapshot->layout.malloc;
    cJSON *root = mr_output_json_begin("memrecorder.trim/1");

    mr_output_json_target(root, &result->snapshot->target);
    mr_json_bool(root, "dry_run", result->dry_run);
    mr_json_string(root, "method", result->method ? result->method->name : NULL);
    mr_json_nonempty(root, "call", result->call);
    mr_json_string(root, "allocator", summary->allocator);
    mr_json_bytes(root, "trimmable_bytes", summary->trimmable);
    mr_json_bytes(root, "released_bytes", result->effect.released);
    mr_json_bytes(root, "rss_before_bytes", result->effect.rss_before);
    mr_json_bytes(root, "rss_after_bytes", result->effect.rss_after);
    return mr_output_json_finish(out, root, &result->warnings);
}
