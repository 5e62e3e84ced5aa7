/*
 *        pss      growth   to limit  runtime  largest              name
 *  344.2 MiB  +1.2 MiB/s  120.0 MiB  hotspot  heap 71%, gc_data 9%  shop/api-7d4b9/app
 */
#include "output/top.h"

#include <math.h>

#include "base/containers.h"
#include "base/units.h"
#include "output/document.h"
#include "output/formats/json.h"

#define GROWTH_WIDTH 13
#define RUNTIME_WIDTH 9
#define CATEGORIES_WIDTH_MIN 19 /* the longest name and its share */
#define CATEGORIES_WIDTH_MAX 48
#define NAME_WIDTH_WANTED 28
#define CATEGORIES_MAX 3

static const char *const kind_names[] = {
    [MR_HOST_ROW_CONTAINER] = "container",
    [MR_HOST_ROW_SERVICE] = "service",
    [MR_HOST_ROW_PROGRAM] = "program",
};

static struct mr_phrase largest_categories(const struct mr_host_row *row, int width)
{
    enum mr_category order[MR_CATEGORY_COUNT];
    const uint64_t *sizes = row->walked.categories;
    struct mr_phrase text = {""};

    if (!row->classified)
        return mr_phrase("only rss %s", mr_units_size(row->rss).text);
    mr_category_rank(order, sizes);
    for (int i = 0; i < CATEGORIES_MAX && sizes[order[i]] > row->pss / 100; i++) {
        const struct mr_phrase longer =
            mr_phrase("%s%s%s %.0f%%", text.text, i > 0 ? ", " : "", mr_categories[order[i]].name,
                      100 * (double)sizes[order[i]] / (double)row->pss);

        if (mr_style_width(longer.text) > width)
            break;
        text = longer;
    }
    return text;
}

static void put_row(struct mr_document *doc, const struct mr_host_row *row, int categories_width)
{
    const bool is_level = !(fabs(row->growth) >= (double)MR_KIB);
    const bool is_near_limit = mr_cgroup_is_near_limit(&row->charges, MR_NEAR_LIMIT_PERCENT);

    mr_row(doc, is_near_limit ? MR_INK_WARNING : MR_INK_PLAIN);
    mr_cell_size(doc, row->pss);
    MR_CELL(doc, is_level ? (isnan(row->growth) ? "-" : "0")
                          : mr_signed_amount(MR_UNIT_BYTES_A_SECOND, row->growth).text);
    mr_cell_size(doc, mr_cgroup_room(&row->charges));
    MR_CELL(doc, mr_runtime_name(row->runtime) ?: "-", .indent = 2);
    MR_CELL(doc, largest_categories(row, categories_width - 1).text, .indent = 1);
    MR_CELL(doc, row->name.text);
    if (row->kind == MR_HOST_ROW_PROGRAM && row->processes > 1)
        mr_buffer_printf(doc->out, " (%u)", row->processes);
    mr_row_end(doc);
}

/* As with ps, the name comes last and is never cut. */
void mr_output_top_text(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_host_table *table)
{
    struct mr_document doc = {.out = out, .style = *style};
    const int room =
        style->columns - 2 * MR_SIZE_WIDTH - GROWTH_WIDTH - RUNTIME_WIDTH - NAME_WIDTH_WANTED;
    const int categories = MR_MIN(MR_MAX(room, CATEGORIES_WIDTH_MIN + 1), CATEGORIES_WIDTH_MAX);
    const struct mr_column columns[] = {
        {MR_FIGURES, MR_SIZE_WIDTH - 1, {"pss"}},  {MR_FIGURES, GROWTH_WIDTH, {"growth"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"to limit"}}, {MR_NAMES, RUNTIME_WIDTH, {"  runtime"}},
        {MR_NAMES, categories, {" largest"}},      {MR_WORDS, 1, {"name"}},
    };

    MR_TABLE(&doc, columns);
    MR_FOR_EACH(row, table)
        put_row(&doc, row, categories);
    mr_doc_warnings(&doc, &table->warnings);
}

static void add_row(cJSON *list, const struct mr_host_row *row)
{
    cJSON *object = mr_json_object(list, NULL);

    mr_json_string(object, "name", row->name.text);
    mr_json_string(object, "kind", kind_names[row->kind]);
    mr_json_string(object, "runtime", mr_runtime_name(row->runtime));
    mr_json_integer(object, "processes", row->processes);
    mr_json_bytes(object, "pss_bytes", row->pss);
    mr_json_bytes(object, "rss_bytes", row->rss);
    mr_json_number(object, "growth_bytes_per_second", row->growth);
    mr_json_bytes(object, "to_limit_bytes", mr_cgroup_room(&row->charges));

    cJSON *categories = mr_json_object_if(object, "categories", row->classified);

    for (int i = 0; row->classified && i < MR_CATEGORY_COUNT; i++) {
        if (row->categories[i] > 0)
            mr_json_bytes(mr_json_object(categories, mr_categories[i].name), "pss_bytes",
                          row->categories[i]);
    }

    const struct mr_cgroup_snapshot cgroup = {row->cgroup, row->charges,
                                              mr_breakdown_of(&row->charges, &row->walked)};

    mr_output_cgroup_json(object,
                          row->charges.bytes[MR_CGROUP_CURRENT] == MR_ABSENT ? NULL : &cgroup);
    mr_json_fold(list, object);
}

int mr_output_top_json(struct mr_buffer *out, const struct mr_host_table *table)
{
    cJSON *root = mr_output_json_begin("memrecorder.top/1");
    cJSON *rows = mr_json_array(root, "rows");

    MR_FOR_EACH(row, table)
        add_row(rows, row);
    return mr_output_json_finish(out, root, &table->warnings);
}
