#include "disclaim/periodic/options.h"

#include <errno.h>
#include <string.h>

#include "base/guess.h"
#include "base/text.h"

static int refuse(const char *name, struct mr_error *error)
{
    struct mr_guess guess = {.typed = name};

    mr_guess_offer(&guess, "auto");
    mr_guess_offer(&guess, "all");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        mr_guess_offer(&guess, mr_categories[i].name);
    if (guess.nearest)
        return mr_error_set(error, -EINVAL, "unknown category '%s': did you mean %s?", name,
                            guess.nearest);
    return mr_error_set(error, -EINVAL,
                        "unknown category '%s': give auto, all, or names from a report, such as "
                        "class_segments,jit_data",
                        name);
}

int mr_disclaim_options_add(struct mr_disclaim_options *options, const char *list,
                            struct mr_error *error)
{
    MR_CLEANUP(mr_freep) char *copy = strdup(list);
    char *rest = NULL;

    if (!copy)
        return mr_error_set_errno(error, -ENOMEM, "cannot read the categories");
    const char *name = strtok_r(copy, ", \t", &rest);
    if (!name)
        return refuse(list, error);

    for (; name; name = strtok_r(NULL, ", \t", &rest)) {
        int category = mr_category_find(name);

        if (category >= 0)
            options->categories |= UINT32_C(1) << category;
        else if (mr_text_same_name(name, "auto"))
            options->automatic = true;
        else if (mr_text_same_name(name, "all"))
            options->all = true;
        else
            return refuse(name, error);
    }
    return 0;
}
