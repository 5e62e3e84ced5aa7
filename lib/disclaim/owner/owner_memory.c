#include "disclaim/owner/owner_memory.h"

#include <errno.h>

#include "base/array.h"

/* It comes before the search, which will find again the pages that are back. */
static int forget_returned(struct mr_owner_memory *owner_memory, const struct mr_pagemap *pagemap)
{
    struct mr_owned_pages kept = {0};
    uint64_t listed = 0;
    int result = mr_owned_pages_follow(&owner_memory->away, pagemap, &kept, &listed);

    free(owner_memory->away.items);
    owner_memory->away = kept;
    return result;
}

int mr_owner_memory_survey(struct mr_owner_memory *owner_memory, const struct mr_owner_names *names,
                           const struct mr_layout *layout, const struct mr_space *space,
                           const struct mr_process *process, const struct mr_pagemap *pagemap,
                           struct mr_error *error)
{
    owner_memory->owned_pages.count = owner_memory->owned_pages.mapped = 0;
    int result = mr_owner_read(&owner_memory->owner, names, process, error);
    if (result < 0 || !owner_memory->owner.found)
        return result;

    result = forget_returned(owner_memory, pagemap);
    if (result == 0)
        result = mr_owned_pages_find(&owner_memory->owned_pages, &owner_memory->owner, layout,
                                     space, process, pagemap);
    if (result == -EACCES)
        return mr_error_set(error, result,
                            "cannot find an owner's blocks: the memory of process %d may not be "
                            "read. Run with sudo, or with CAP_SYS_PTRACE",
                            process->pid);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot find an owner's blocks in process %d",
                                  process->pid);
    return 0;
}

int mr_owner_memory_measure(struct mr_owner_memory *owner_memory, const struct mr_pagemap *pagemap,
                            struct mr_owner_reach *reach)
{
    uint64_t out = 0;
    int result =
        mr_owned_pages_follow(&owner_memory->owned_pages, pagemap, &owner_memory->away, &out);

    MR_FOR_EACH(owned_span, &owner_memory->away)
        out += owned_span->bytes;
    *reach = (struct mr_owner_reach){mr_owner_memory_bytes(owner_memory),
                                     MR_MIN(out, mr_owner_memory_bytes(owner_memory))};
    return result;
}

void mr_owner_memory_free(struct mr_owner_memory *owner_memory)
{
    mr_owner_free(&owner_memory->owner);
    free(owner_memory->owned_pages.items);
    free(owner_memory->away.items);
    *owner_memory = (struct mr_owner_memory){0};
}
