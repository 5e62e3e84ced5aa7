#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"

int cli_duration(const struct cli_option *option, const char *value, int64_t *ns)
{
    int result = mr_units_parse_duration(value, ns);

    if (result == -ERANGE)
        return cli_fail(CLI_USAGE, "--%s: '%s' is too long", option->name, value);
    if (result < 0 || *ns <= 0)
        return cli_fail(CLI_USAGE,
                        "--%s: '%s' is not a duration above zero, such as 250ms, 2s or 1m30s",
                        option->name, value);
    return CLI_OK;
}

int cli_percent(const struct cli_option *option, const char *value, double *fraction)
{
    if (mr_units_parse_percent(value, fraction) < 0 || *fraction <= 0)
        return cli_fail(CLI_USAGE, "--%s: '%s' is not a percentage above zero, such as 10%%",
                        option->name, value);
    return CLI_OK;
}

int cli_choice(const struct cli_option *option, const char *value, const char *const names[],
               size_t count, size_t *index)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer list = {0};
    struct mr_guess guess = {.typed = value};

    for (size_t i = 0; i < count; i++) {
        if (mr_text_same_name(value, names[i])) {
            *index = i;
            return CLI_OK;
        }
        mr_guess_offer(&guess, names[i]);
        mr_buffer_printf(&list, "%s%s", i > 0 ? ", " : "", names[i]);
    }
    if (guess.nearest)
        return cli_fail(CLI_USAGE, "--%s: unknown value '%s': did you mean %s? The choices are %s",
                        option->name, value, guess.nearest, mr_buffer_text(&list));
    return cli_fail(CLI_USAGE, "--%s: unknown value '%s': the choices are %s", option->name, value,
                    mr_buffer_text(&list));
}

int cli_categories(const struct cli_option *option, const char *value, uint32_t *set)
{
    MR_CLEANUP(mr_freep) char *copy = strdup(value);
    const char *names[MR_CATEGORY_COUNT];
    char *rest = NULL;
    int status = CLI_OK;

    if (!copy)
        return cli_fail_memory();
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        names[i] = mr_categories[i].name;

    const char *name = strtok_r(copy, ", ", &rest);

    /* A list of nothing is refused as one unknown name. */
    for (name = name ? name : value; name && status == CLI_OK; name = strtok_r(NULL, ", ", &rest)) {
        size_t category = 0;

        status = cli_choice(option, name, names, MR_CATEGORY_COUNT, &category);
        if (status == CLI_OK)
            *set |= UINT32_C(1) << category;
    }
    return status;
}
