#include "output/cold.h"

#include "base/clock.h"
#include "disclaim/idle_filter.h"
#include "output/doctor.h"
#include "output/document.h"
#include "output/formats/json.h"

#define NAME_WIDTH 16
#define FIGURE_WIDTH 12

/* Writes a row with a name and a size, and then `help` if there is room. */
static void put_row(struct mr_document *doc, enum mr_ink ink, const char *name, uint64_t bytes,
                    const char *help)
{
    mr_row(doc, ink);
    MR_CELL(doc, name);
    mr_cell_size(doc, bytes);
    mr_row_end_with_help(doc, help);
}

static struct mr_phrase share_of_rss(const struct mr_cold_figures *total, uint64_t bytes,
                                     const char *what)
{
    return mr_phrase("%s of RSS, %s", mr_share((double)bytes, (double)total->rss).text, what);
}

static void put_totals(struct mr_document *doc, const struct mr_cold_result *result)
{
    static const struct mr_column columns[] = {{MR_NAMES, NAME_WIDTH, {""}},
                                               {MR_FIGURES, FIGURE_WIDTH, {""}}};
    const struct mr_cold_figures *total = &result->total;

    mr_table_set_columns(doc, columns, MR_COUNT_OF(columns));
    put_row(doc, MR_INK_GOOD, "would free", total->all.freed,
            share_of_rss(total, total->all.freed, "if all that is cold is paged out").text);
    put_row(doc, MR_INK_PLAIN, "  by auto", total->automatic.freed,
            "what --disclaim auto takes from a busy process");
    if (total->all.swap_would_add)
        put_row(doc, MR_INK_BOLD, "swap would add", total->all.swap_would_add,
                "with enough of it on a disk; less with zram");
    if (total->automatic.swap_would_add)
        put_row(doc, MR_INK_PLAIN, total->all.swap_would_add ? "  by auto" : "  on fast swap",
                total->automatic.swap_would_add, total->all.swap_would_add ? "" : "this much more");
    put_row(doc, MR_INK_BOLD, "cold", total->cold,
            share_of_rss(total, total->cold, "not touched while it was watched").text);
    if (result->staying.count)
        put_row(doc, MR_INK_BOLD, "would stay", total->cold - total->all.freed,
                "cold, and still in RAM after a page-out");
    for (size_t i = 0; i < result->staying.count; i++) {
        const struct mr_cold_remainder *staying = &result->staying.items[i];

        put_row(doc, MR_INK_PLAIN, mr_phrase("  %s", staying->reason->name).text, staying->bytes,
                staying->reason->help);
    }
}

/* `figures` is NULL for a category that was not measured. */
static void put_category(struct mr_document *doc, enum mr_ink ink, const char *name,
                         const struct mr_cold_figures *figures)
{
    mr_row(doc, ink);
    MR_CELL(doc, name);
    mr_cell_size(doc, figures ? figures->rss : MR_ABSENT);
    mr_cell_size(doc, figures ? figures->cold : MR_ABSENT);
    mr_cell_size(doc, figures ? figures->all.freed : MR_ABSENT);
    mr_cell_size(doc, figures ? figures->automatic.freed : MR_ABSENT);
    mr_row_end(doc);
}

static void put_categories(struct mr_document *doc, const struct mr_cold_result *result)
{
    int room = doc->style.columns - NAME_WIDTH - 2 * FIGURE_WIDTH;
    const int freed_width = mr_table_fit(&room, FIGURE_WIDTH);
    const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {"category"}},
        {MR_FIGURES, FIGURE_WIDTH, {"rss"}},
        {MR_FIGURES, FIGURE_WIDTH, {"cold"}},
        {MR_FIGURES, freed_width, {"would free"}},
        {MR_FIGURES, mr_table_fit(&room, FIGURE_WIDTH), {"by auto"}},
    };
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t cold[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        cold[i] = result->categories[i].cold;
    mr_category_rank(order, cold);
    MR_TABLE(doc, columns);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_cold_figures *figures = &result->categories[order[i]];

        if (figures->rss || result->unmeasured[order[i]])
            put_category(doc, MR_INK_PLAIN, mr_categories[order[i]].name,
                         result->unmeasured[order[i]] ? NULL : figures);
    }
    put_category(doc, MR_INK_BOLD, "total", &result->total);
}

static void put_swap(struct mr_document *doc, const struct mr_swap_survey *swap)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    if (!mr_swap_areas_next(&swap->areas))
        return;
    mr_swap_survey_put_areas(&text, swap);
    mr_buffer_puts(&text, " ");
    mr_swap_survey_put_yield(&text, swap);
    mr_buffer_puts(&text, " ");
    mr_swap_survey_put_speed(&text, swap);
    mr_buffer_puts(doc->out, "\n");
    mr_doc_sentences(doc, MR_INK_PLAIN, &text);
}

void mr_output_cold_text(struct mr_buffer *out, const struct mr_cold_result *result,
                         const struct mr_style *style)
{
    struct mr_document doc = {.out = out, .style = *style};

    mr_style_title(out, style, result->target,
                   mr_phrase("watched for %s", mr_units_duration(result->duration).text).text);
    mr_buffer_puts(out, "\n");
    put_totals(&doc, result);
    mr_buffer_puts(out, "\n");
    put_categories(&doc, result);
    put_swap(&doc, &result->swap);
    mr_doc_warnings(&doc, &result->warnings);
}

static void add_figures(cJSON *object, const struct mr_cold_figures *figures)
{
    mr_json_bytes(object, "really_free_bytes", figures->all.freed);
    mr_json_bytes(object, "auto_really_free_bytes", figures->automatic.freed);
    mr_json_bytes(object, "swap_would_add_bytes", figures->all.swap_would_add);
    mr_json_bytes(object, "auto_swap_would_add_bytes", figures->automatic.swap_would_add);
    mr_json_bytes(object, "rss_bytes", figures->rss);
    mr_json_bytes(object, "cold_bytes", figures->cold);
    mr_json_bytes(object, "estimated_bytes", figures->estimated);
}

int mr_output_cold_json(struct mr_buffer *out, const struct mr_cold_result *result)
{
    cJSON *root = mr_output_json_begin("memrecorder.cold/1"), *list;

    mr_output_json_target(root, result->target);
    add_figures(root, &result->total);
    mr_json_number(root, "duration_seconds", mr_clock_seconds(result->duration));
    mr_json_string(root, "method", mr_idle_methods[result->method].name);

    list = mr_json_array(root, "would_stay");
    for (size_t i = 0; i < result->staying.count; i++) {
        cJSON *item = mr_json_object(list, NULL);

        mr_json_string(item, "reason", result->staying.items[i].reason->name);
        mr_json_bytes(item, "bytes", result->staying.items[i].bytes);
    }

    list = mr_json_object(root, "categories");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (result->unmeasured[i])
            mr_json_null(list, mr_categories[i].name);
        else if (result->categories[i].rss)
            add_figures(mr_json_object(list, mr_categories[i].name), &result->categories[i]);
    mr_output_swap_json(root, &result->swap);
    return mr_output_json_finish(out, root, &result->warnings);
}
