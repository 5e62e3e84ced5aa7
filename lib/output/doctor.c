#include "output/doctor.h"

#include <math.h>

#include "output/formats/json.h"
#include "output/summary.h"
#include "proc/pages/swap_speed.h"

#define HEALTH_WIDTH 9
#define CHECK_NAME_WIDTH 14
#define NARROW_COLUMNS 56

static void put_check(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_check *check)
{
    static const enum mr_ink inks[MR_HEALTH_COUNT] = {MR_INK_GOOD, MR_INK_WARNING, MR_INK_BAD};
    const bool is_narrow = style->columns < NARROW_COLUMNS;
    const int indent = is_narrow ? 2 : HEALTH_WIDTH + CHECK_NAME_WIDTH;

    mr_style_cell(out, style, inks[check->health], -HEALTH_WIDTH, mr_health_names[check->health]);
    mr_style_cell(out, style, MR_INK_BOLD, -CHECK_NAME_WIDTH, check->name);
    if (is_narrow) {
        mr_style_end_line(out);
        mr_buffer_printf(out, "%*s", indent, "");
    }
    mr_style_wrap(out, style, MR_INK_PLAIN, indent, check->finding);
    if (check->remedy) {
        mr_buffer_printf(out, "%*s", indent, "");
        mr_style_wrap(out, style, MR_INK_ACCENT, indent, check->remedy);
    }
}

void mr_output_doctor_text(struct mr_buffer *out, const struct mr_checks *doctor,
                           const struct mr_style *style)
{
    const struct mr_phrase system = mr_phrase("Linux %s", doctor->kernel);

    if (doctor->target.pid)
        mr_style_title(out, style, &doctor->target, system.text);
    else
        mr_style_wrap(out, style, MR_INK_BOLD, 0, system.text);
    mr_buffer_puts(out, "\n");
    MR_FOR_EACH(check, doctor)
        put_check(out, style, check);
}

static void add_store(cJSON *parent, const char *key, const struct mr_compressed_store *store)
{
    cJSON *object = mr_json_object_if(parent, key, store);

    if (!store)
        return;

    mr_json_nonempty(object, "algorithm", store->algorithm);
    mr_json_bytes(object, "stored_bytes", store->stored);
    mr_json_bytes(object, "ram_bytes", store->ram);
}

void mr_output_swap_json(cJSON *root, const struct mr_swap_survey *survey)
{
    const struct mr_swap_areas *areas = &survey->areas;
    cJSON *swap = mr_json_object(root, "swap"), *list = mr_json_array(swap, "areas");

    for (const struct mr_swap_area *area = areas->items; area < areas->items + areas->count;
         area++) {
        cJSON *item = mr_json_object(list, NULL);

        mr_json_string(item, "path", area->path);
        mr_json_string(item, "kind", mr_swap_kind_names[area->kind]);
        mr_json_integer(item, "priority", area->priority);
        mr_json_bytes(item, "size_bytes", area->size);
        mr_json_bytes(item, "used_bytes", area->used);
        add_store(item, "zram", area->kind == MR_SWAP_ZRAM ? &area->zram : NULL);
    }
    add_store(swap, "zswap", areas->has_zswap ? &areas->zswap : NULL);
    mr_json_number(swap, "freed_share", survey->yield.freed_share);
    mr_json_bool(swap, "freed_share_assumed", survey->yield.assumed);
    mr_json_number(swap, "fault_seconds",
                   survey->fault_time ? mr_clock_seconds(survey->fault_time) : NAN);
    mr_json_number(swap, "fault_limit_seconds", mr_clock_seconds(MR_SLOW_READ));
    if (mr_swap_survey_has_speed(survey))
        mr_json_bool(swap, "too_slow", survey->too_slow);
    else
        mr_json_null(swap, "too_slow");
}

int mr_output_doctor_json(struct mr_buffer *out, const struct mr_checks *doctor)
{
    cJSON *root = mr_output_json_begin("memrecorder.doctor/1"), *checks;

    mr_json_string(root, "kernel", doctor->kernel);
    if (doctor->target.pid)
        mr_output_json_target(root, &doctor->target);
    else
        mr_json_null(root, "target");
    checks = mr_json_array(root, "checks");
    MR_FOR_EACH(check, doctor) {
        cJSON *item = mr_json_object(checks, NULL);

        mr_json_string(item, "name", check->name);
        mr_json_string(item, "status", mr_health_names[check->health]);
        mr_json_string(item, "finding", check->finding);
        mr_json_string(item, "remedy", check->remedy);
    }
    mr_output_swap_json(root, &doctor->swap);
    return mr_output_json_finish(out, root, &doctor->warnings);
}
