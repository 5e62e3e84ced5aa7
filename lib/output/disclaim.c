#include "output/disclaim.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "output/cells.h"
#include "output/json.h"
#include "output/rounds.h"

#define NAME_WIDTH 16

static void put_heading(struct mr_buffer *out, const struct mr_style *style, const char *name,
                        const char *first, const char *second)
{
    mr_style_end_line(out);
    mr_style_cell(out, style, MR_INK_FAINT, -NAME_WIDTH, name);
    mr_style_cell(out, style, MR_INK_FAINT, MR_OUTCOME_COLUMNS, first);
    mr_style_cell(out, style, MR_INK_FAINT, MR_OUTCOME_COLUMNS, second);
    mr_style_end_line(out);
}

static void put_pair(struct mr_buffer *out, const struct mr_style *style, const char *name,
                     uint64_t first, uint64_t second)
{
    mr_style_cell(out, style, MR_INK_PLAIN, -NAME_WIDTH, name);
    mr_cell_outcome(out, style, MR_INK_PLAIN, first);
    mr_cell_outcome(out, style, MR_INK_PLAIN, second);
    mr_style_end_line(out);
}

static void put_account(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_disclaim_result *result)
{
    const struct mr_disclaimed *total = &result->total;
    const uint64_t leaving = result->dry_run ? total->planned : total->paged_out;
    const uint64_t in_ram = mr_bytes_add(result->in_page_cache, result->in_swap_cache);
    char name[32];

    mr_cell_explained(out, style, NAME_WIDTH, MR_INK_BOLD, "selected", total->selected,
                      "resident in the selection");
    if (result->dry_run)
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_BOLD, "would page out", leaving,
                          result->idle_filter ? "nothing was paged out" : "nothing was changed");
    else
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_BOLD, "paged out", leaving,
                          "left the process");
    if (total->paged_out)
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_GOOD, "  freed",
                          in_ram == MR_ABSENT ? MR_ABSENT : total->paged_out - in_ram,
                          "left RAM too");
    if (result->in_page_cache)
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "  in page cache",
                          result->in_page_cache, "still in RAM: dirty, or kept by the kernel");
    if (result->in_swap_cache)
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "  in swap cache",
                          result->in_swap_cache, "still in RAM, until the kernel needs the room");

    if (total->selected != leaving)
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_BOLD, "skipped",
                          total->selected == MR_ABSENT ? MR_ABSENT : total->selected - leaving, "");
    for (int i = 0; i < MR_SKIP_COUNT; i++) {
        snprintf(name, sizeof name, "  %s", mr_skips[i].name);
        if (result->skipped[i])
            mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, name, result->skipped[i],
                              mr_skips[i].help);
    }
}

static void put_categories(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_disclaim_result *result)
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
    put_heading(out, style, "category", "selected", result->dry_run ? "would go" : "paged out");
    for (size_t i = 0; i < count; i++) {
        const struct mr_disclaimed *figures = &result->categories[order[i]];

        put_pair(out, style, mr_categories[order[i]].name, figures->selected,
                 result->dry_run ? figures->planned : figures->paged_out);
    }
}

/* The name of a module that was asked for; NULL for the others, and for a name's second module. */
static const char *owner_name(const struct mr_owner *owner, uint32_t module)
{
    const char *name = mr_region_owner_name(&owner->region, module);

    if (!owner->modules[module])
        return NULL;
    for (uint32_t earlier = 0; earlier < module; earlier++)
        if (owner->modules[earlier] &&
            strcmp(mr_region_owner_name(&owner->region, earlier), name) == 0)
            return NULL;
    return name;
}

static void put_owner(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_disclaim_result *result)
{
    const struct mr_owner_memory *owner_memory = result->owner_memory;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};
    char share[32] = "";

    for (uint32_t module = 0; module < owner_memory->owner.region.modules.count; module++) {
        const char *name = owner_name(&owner_memory->owner, module);

        if (name)
            mr_buffer_printf(&names, "%s%s", names.length ? ", " : "", name);
    }
    if (result->reach.owned)
        snprintf(share, sizeof share, "%.1f%% of what it owns",
                 100 * mr_owner_reach_share(result->reach));

    mr_style_end_line(out);
    mr_style_cell(out, style, MR_INK_FAINT, -NAME_WIDTH, "owner");
    mr_style_wrap(out, style, MR_INK_PLAIN, NAME_WIDTH, mr_buffer_text(&names));
    mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "live", owner_memory->owner.live,
                      "in its blocks");
    if (owner_memory->owned_pages.mapped)
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "mapped",
                          owner_memory->owned_pages.mapped, "touched, in its anonymous mappings");
    mr_cell_explained(out, style, NAME_WIDTH, MR_INK_BOLD,
                      result->dry_run ? "would reach" : "reached", result->reach.reached, share);
    if (owner_memory->owned_pages.scattered)
        mr_cell_explained(out, style, NAME_WIDTH, MR_INK_PLAIN, "scattered",
                          owner_memory->owned_pages.scattered,
                          "on pages that are mostly not its own");
    out->failed |= names.failed;
}

static void put_idle_filter(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_idle_filter *idle_filter)
{
    const struct mr_idle_method_info *method = &mr_idle_methods[idle_filter->method];
    char text[512];

    if (idle_filter->method == MR_IDLE_NONE)
        snprintf(text, sizeof text, "Not watched for idleness, as nothing could be paged out.");
    else
        snprintf(text, sizeof text, "Watched for %s with %s. %s %s",
                 mr_units_duration(idle_filter->duration).text, method->name, method->how,
                 method->disturbs);
    mr_style_end_line(out);
    mr_style_wrap(out, style, MR_INK_PLAIN, 0, text);
}

static const enum mr_metric moving_metrics[] = {MR_RSS, MR_PSS, MR_SWAP};

void mr_output_disclaim_text(struct mr_buffer *out, const struct mr_disclaim_result *result,
                             const struct mr_style *style)
{
    mr_style_title(out, style, result->target, result->dry_run ? "dry run" : NULL);
    mr_style_end_line(out);
    put_account(out, style, result);
    if (result->owner_memory)
        put_owner(out, style, result);
    put_categories(out, style, result);
    if (result->total.paged_out) {
        put_heading(out, style, "process", "before", "after");
        for (size_t i = 0; i < MR_COUNT_OF(moving_metrics); i++) {
            enum mr_metric metric = moving_metrics[i];

            if (result->before.metrics[metric] || result->after.metrics[metric])
                put_pair(out, style, mr_metrics[metric].name, result->before.metrics[metric],
                         result->after.metrics[metric]);
        }
    }
    if (result->idle_filter)
        put_idle_filter(out, style, result->idle_filter);
    mr_style_warnings(out, style, &result->warnings);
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

    for (uint32_t module = 0; module < owner_memory->owner.region.modules.count; module++) {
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
    add_figures(root, &result->total);
    mr_json_bytes(root, "still_in_ram_bytes",
                  mr_bytes_add(result->in_page_cache, result->in_swap_cache));
    for (size_t i = 0; i < MR_COUNT_OF(moving_metrics); i++) {
        enum mr_metric metric = moving_metrics[i];
        char key[32];

        snprintf(key, sizeof key, "%s_before_bytes", mr_metrics[metric].name);
        mr_json_bytes(root, key, result->before.metrics[metric]);
        snprintf(key, sizeof key, "%s_after_bytes", mr_metrics[metric].name);
        mr_json_bytes(root, key, result->after.metrics[metric]);
    }
    if (result->owner_memory)
        add_owner(mr_json_object(root, "owner"), result);

    list = mr_json_array(root, "skipped");
    for (int i = 0; i < MR_SKIP_COUNT; i++) {
        cJSON *item;

        if (!result->skipped[i])
            continue;
        item = mr_json_object(list, NULL);
        mr_json_string(item, "reason", mr_skips[i].name);
        mr_json_bytes(item, "bytes", result->skipped[i]);
    }

    list = mr_json_object(root, "categories");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (result->categories[i].selected)
            add_figures(mr_json_object(list, mr_categories[i].name), &result->categories[i]);
    return mr_output_json_finish(out, root, &result->warnings);
}
