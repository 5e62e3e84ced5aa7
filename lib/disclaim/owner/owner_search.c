#include "disclaim/owner/owner_search.h"

#include <errno.h>

int mr_owner_search_survey(struct mr_owner_search *search, const struct mr_owner_names *names,
                           struct mr_owner_memory *memory, const struct mr_layout *layout,
                           const struct mr_space *space, const struct mr_process *process,
                           const struct mr_pagemap *pagemap)
{
    struct mr_error error;

    if (names->count == 0)
        return 0;
    int result = mr_owner_memory_survey(memory, names, layout, space, process, pagemap, &error);
    if (result == -ESRCH || result == -ENOMEM)
        return result;
    if (result < 0) {
        memory->owned_pages.count = memory->owner.found = 0;
        if (!search->saw_tracker)
            search->reason = error;
        return 0;
    }
    search->saw_tracker = true;
    search->found |= memory->owner.found;

    const char *missing = mr_owner_names_missing(names, search->found);
    if (missing)
        mr_owner_explain_missing(&memory->owner, missing, process->pid, &search->reason);
    return 0;
}

void mr_owner_search_warn(const struct mr_owner_search *search, const struct mr_owner_names *names,
                          struct mr_warnings *warnings)
{
    if (search->reason.message[0] && mr_owner_names_missing(names, search->found))
        mr_warnings_add(warnings, "no_owner",
                        "--disclaim-owner keeps looking, but at first %.420s.",
                        search->reason.message);
}
