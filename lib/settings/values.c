/* The kinds of value that several settings have. A kind with one user is beside that user's row. */
#include "settings/setting.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/input/ini.h"
#include "base/input/names.h"
#include "base/units.h"
#include "disclaim/owner/owner.h"
#include "model/category.h"

#define SEPARATORS ", \t"

/* Never freed: a walk that is stuck on its target may outlive any reload of the config. */
static struct mr_index kept_texts;

static int fail_memory(struct mr_error *error)
{
    return mr_error_set(error, -ENOMEM, "out of memory");
}

int mr_value_keep(const char **kept, const char *text, struct mr_error *error)
{
    const int number = mr_index_add(&kept_texts, text, strlen(text), INT32_MAX);

    if (number < 0)
        return fail_memory(error);
    *kept = kept_texts.items[number].bytes;
    return 0;
}

static int parse_switch(void *field, const struct mr_value *value, struct mr_error *error)
{
    return mr_ini_switch(value->text, field, error);
}

static void format_switch(struct mr_buffer *out, const void *field,
                          const struct mr_setting *setting)
{
    const char *text = *(const bool *)field ? "yes" : "no";

    if (strcmp(text, setting->initial ?: "no") != 0)
        mr_buffer_puts(out, text);
}

const struct mr_value_kind mr_kind_switch = {
    .size = sizeof(bool), .parse = parse_switch, .format = format_switch};

static int parse_choice(void *field, const struct mr_value *value, struct mr_error *error)
{
    const char *names[MR_CHOICES_MAX];
    const size_t count = mr_setting_choices(value->setting, names);
    const int found = mr_names_choose(value->text, "value", names, count, error);

    if (found >= 0)
        *(unsigned *)field = (unsigned)(value->setting->min + found);
    return found;
}

static void format_choice(struct mr_buffer *out, const void *field,
                          const struct mr_setting *setting)
{
    mr_buffer_puts(out, setting->choices[*(const unsigned *)field]);
}

const struct mr_value_kind mr_kind_choice = {
    .size = sizeof(unsigned), .parse = parse_choice, .format = format_choice};

static int parse_count(void *field, const struct mr_value *value, struct mr_error *error)
{
    const uint64_t min = (uint64_t)value->setting->min;
    const uint64_t max = (uint64_t)(value->setting->max ?: INT32_MAX);
    uint64_t count;

    if (mr_units_parse_count(value->text, &count) < 0 || count < min || count > max)
        return mr_error_set(error, -EINVAL,
                            "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, value->text,
                            min, max);
    *(size_t *)field = (size_t)count;
    return 0;
}

static void format_count(struct mr_buffer *out, const void *field, const struct mr_setting *setting)
{
    (void)setting;
    if (*(const size_t *)field)
        mr_buffer_printf(out, "%zu", *(const size_t *)field);
}

const struct mr_value_kind mr_kind_count = {
    .size = sizeof(size_t), .parse = parse_count, .format = format_count};

static int parse_size(void *field, const struct mr_value *value, struct mr_error *error)
{
    const uint64_t min = (uint64_t)value->setting->min, max = (uint64_t)value->setting->max;
    uint64_t *bytes = field;

    if (mr_units_parse_size(value->text, bytes) == 0 && *bytes >= min && (!max || *bytes <= max))
        return 0;
    if (max)
        return mr_error_set(error, -EINVAL, "'%s' is not a size from %s to %s, such as 64K",
                            value->text, mr_units_size(min).text, mr_units_size(max).text);
    return mr_error_set(error, -EINVAL, "'%s' is not a size of %s or more, such as 64M",
                        value->text, mr_units_size(min).text);
}

static void format_size(struct mr_buffer *out, const void *field, const struct mr_setting *setting)
{
    (void)setting;
    if (*(const uint64_t *)field)
        mr_buffer_puts(out, mr_units_size(*(const uint64_t *)field).text);
}

const struct mr_value_kind mr_kind_size = {
    .size = sizeof(uint64_t), .parse = parse_size, .format = format_size};

static int parse_duration(void *field, const struct mr_value *value, struct mr_error *error)
{
    const int64_t min = value->setting->min, max = value->setting->max;
    int64_t *ns = field;
    const int result = mr_units_parse_duration(value->text, ns);

    if (result == -EINVAL || (result == 0 && !max && *ns == 0))
        return mr_error_set(error, -EINVAL,
                            "'%s' is not a duration above zero, such as 250ms, 2s or 1m30s",
                            value->text);
    if (max && (result < 0 || *ns < min || *ns > max))
        return mr_error_set(error, -EINVAL, "'%s' is not between %s and %s", value->text,
                            mr_units_duration(min).text, mr_units_duration(max).text);
    return result < 0 ? mr_error_set(error, -EINVAL, "'%s' is too long", value->text) : 0;
}

static void format_duration(struct mr_buffer *out, const void *field,
                            const struct mr_setting *setting)
{
    (void)setting;
    if (*(const int64_t *)field)
        mr_buffer_puts(out, mr_units_duration(*(const int64_t *)field).text);
}

const struct mr_value_kind mr_kind_duration = {
    .size = sizeof(int64_t), .parse = parse_duration, .format = format_duration};

static int parse_percentage(void *field, const struct mr_value *value, struct mr_error *error)
{
    double *fraction = field;

    if (mr_units_parse_percent(value->text, fraction) < 0 || *fraction <= 0)
        return mr_error_set(error, -EINVAL, "'%s' is not a percentage above zero, such as %s",
                            value->text, value->setting->initial ?: "10%");
    return 0;
}

static void format_percentage(struct mr_buffer *out, const void *field,
                              const struct mr_setting *setting)
{
    (void)setting;
    if (*(const double *)field > 0)
        mr_buffer_printf(out, "%g%%", *(const double *)field * 100);
}

const struct mr_value_kind mr_kind_percentage = {
    .size = sizeof(double), .parse = parse_percentage, .format = format_percentage};

static int parse_string(void *field, const struct mr_value *value, struct mr_error *error)
{
    (void)error;
    *(const char **)field = value->text;
    return 0;
}

static void format_string(struct mr_buffer *out, const void *field,
                          const struct mr_setting *setting)
{
    (void)setting;
    mr_text_escape(out, *(const char *const *)field ?: "");
}

const struct mr_value_kind mr_kind_string = {
    .size = sizeof(char *), .parse = parse_string, .format = format_string};

const struct mr_value_kind mr_kind_shell_command = {.size = sizeof(char *),
                                                    .parse = parse_string,
                                                    .format = format_string,
                                                    .completion = MR_COMPLETE_PROGRAM};

static int parse_path(void *field, const struct mr_value *value, struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer path = {0};
    const char *config_path = value->reader->config_path, *text = value->text;

    if (!config_path)
        return parse_string(field, value, error);
    if (text[0] == '~' || text[0] == '$')
        return mr_error_set(error, -EINVAL, "'%s' is not expanded: write the path in full", text);
    if (text[0] != '/') {
        MR_CLEANUP(mr_freep) char *copy = strdup(config_path);
        MR_CLEANUP(mr_freep) char *folder = copy ? realpath(dirname(copy), NULL) : NULL;

        if (!folder)
            return mr_error_set_errno(error, -errno, "cannot find the directory of %s",
                                      config_path);
        mr_buffer_printf(&path, "%s/", folder[1] ? folder : "");
    }
    mr_buffer_puts(&path, text);
    if (path.failed)
        return fail_memory(error);
    while (path.length > 1 && path.data[path.length - 1] == '/')
        path.data[--path.length] = '\0';
    return mr_value_keep(field, path.data, error);
}

const struct mr_value_kind mr_kind_path = {.size = sizeof(char *),
                                           .parse = parse_path,
                                           .format = format_string,
                                           .completion = MR_COMPLETE_FILE};

static int parse_input_path(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct mr_index *inputs = value->reader->inputs;
    const char **path = field;
    const int result = parse_path(field, value, error);

    if (result == 0 && inputs && mr_index_add(inputs, *path, strlen(*path), INT32_MAX) < 0)
        return fail_memory(error);
    return result;
}

const struct mr_value_kind mr_kind_input_path = {.size = sizeof(char *),
                                                 .parse = parse_input_path,
                                                 .format = format_string,
                                                 .completion = MR_COMPLETE_FILE};

int mr_value_parse_set(uint32_t *set, const char *list, const char *what, const char *const names[],
                       size_t count, struct mr_error *error)
{
    MR_CLEANUP(mr_freep) char *copy = strdup(list);
    char *rest = NULL;

    if (!copy)
        return fail_memory(error);
    /* A list of nothing is refused as one unknown name. */
    for (const char *word = strtok_r(copy, SEPARATORS, &rest) ?: list; word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        const int found = mr_names_choose(word, what, names, count, error);

        if (found < 0)
            return found;
        *set |= UINT32_C(1) << found;
    }
    return 0;
}

static size_t list_categories(const char *names[MR_CHOICES_MAX])
{
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        names[i] = mr_categories[i].name;
    return MR_CATEGORY_COUNT;
}

static int parse_category_set(void *field, const struct mr_value *value, struct mr_error *error)
{
    const char *names[MR_CHOICES_MAX];
    const size_t count = list_categories(names);

    return mr_value_parse_set(field, value->text, "category", names, count, error);
}

static void format_category_set(struct mr_buffer *out, const void *field,
                                const struct mr_setting *setting)
{
    (void)setting;
    for (unsigned i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (*(const uint32_t *)field >> i & 1)
            mr_buffer_printf(out, "%s%s", out->length > 0 ? ", " : "", mr_categories[i].name);
    }
}

const struct mr_value_kind mr_kind_category_set = {.size = sizeof(uint32_t),
                                                   .parse = parse_category_set,
                                                   .format = format_category_set,
                                                   .choices = list_categories,
                                                   .completion = MR_COMPLETE_LIST};

/* A flag is repeated for each library. A key can be given only once, so it takes a list. */
static int parse_library_names(void *field, const struct mr_value *value, struct mr_error *error)
{
    if (!value->reader->config_path)
        return mr_owner_names_add(field, value->text, error);

    MR_CLEANUP(mr_freep) char *copy = strdup(value->text);
    char *rest = NULL;

    if (!copy)
        return fail_memory(error);

    const char *name = strtok_r(copy, SEPARATORS, &rest);
    int result = name ? 0 : mr_error_set(error, -EINVAL, "'%s' names no library", value->text);

    for (; name && result == 0; name = strtok_r(NULL, SEPARATORS, &rest)) {
        result = mr_value_keep(&name, name, error);
        if (result == 0)
            result = mr_owner_names_add(field, name, error);
    }
    return result;
}

static void format_library_names(struct mr_buffer *out, const void *field,
                                 const struct mr_setting *setting)
{
    const struct mr_owner_names *names = field;

    (void)setting;
    for (size_t i = 0; i < names->count; i++) {
        mr_buffer_puts(out, i > 0 ? ", the blocks of " : "the blocks of ");
        mr_text_escape(out, names->items[i]);
    }
}

const struct mr_value_kind mr_kind_library_names = {.size = sizeof(struct mr_owner_names),
                                                    .parse = parse_library_names,
                                                    .format = format_library_names};
