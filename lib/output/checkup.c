#include "output/checkup.h"

#include <stdio.h>

#include "base/array.h"
#include "output/json.h"

#define HEALTH_WIDTH 9
#define NAME_WIDTH 14
#define NARROW_COLUMNS 56

static void put_check(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_check *check)
{
    static const enum mr_ink inks[MR_HEALTH_COUNT] = {MR_INK_GOOD, MR_INK_WARNING, MR_INK_BAD};
    const bool is_narrow = style->columns < NARROW_COLUMNS;
    const int indent = is_narrow ? 2 : HEALTH_WIDTH + NAME_WIDTH;

    mr_style_cell(out, style, inks[check->health], -HEALTH_WIDTH, mr_health_names[check->health]);
    mr_style_cell(out, style, MR_INK_BOLD, -NAME_WIDTH, check->name);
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

void mr_output_checkup_text(struct mr_buffer *out, const struct mr_checkup *checkup,
                            const struct mr_style *style)
{
    char system[sizeof checkup->kernel + 8];

    snprintf(system, sizeof system, "Linux %s", checkup->kernel);
    if (checkup->target.pid)
        mr_style_title(out, style, &checkup->target, system);
    else
        mr_style_wrap(out, style, MR_INK_BOLD, 0, system);
    mr_style_end_line(out);
    MR_FOR_EACH(check, checkup)
        put_check(out, style, check);
}

int mr_output_checkup_json(struct mr_buffer *out, const struct mr_checkup *checkup)
{
    cJSON *root = mr_output_json_begin("memrecorder.doctor/1"), *checks;

    mr_json_string(root, "kernel", checkup->kernel);
    if (checkup->target.pid)
        mr_output_json_target(root, &checkup->target);
    else
        mr_json_null(root, "target");
    checks = mr_json_array(root, "checks");
    MR_FOR_EACH(check, checkup) {
        cJSON *item = mr_json_object(checks, NULL);

        mr_json_string(item, "name", check->name);
        mr_json_string(item, "status", mr_health_names[check->health]);
        mr_json_string(item, "finding", check->finding);
        mr_json_string(item, "remedy", check->remedy);
    }
    return mr_output_json_finish(out, root, &checkup->warnings);
}
