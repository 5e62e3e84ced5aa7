#include "disclaim/estate.h"

#include <errno.h>

#include "base/array.h"

/* It comes before the search, which will find again the pages that are back. */
static int forget_returned(struct mr_estate *estate, const struct mr_pagemap *pagemap)
{
    struct mr_holdings kept = {0};
    uint64_t listed = 0;
    int result = mr_holdings_follow(&estate->away, pagemap, &kept, &listed);

    free(estate->away.items);
    estate->away = kept;
    return result;
}

int mr_estate_survey(struct mr_estate *estate, const struct mr_owner_names *names,
                     const struct mr_layout *layout, const struct mr_space *space,
                     const struct mr_process *process, const struct mr_pagemap *pagemap,
                     struct mr_error *error)
{
    estate->holdings.count = estate->holdings.mapped = 0;
    int result = mr_owner_read(&estate->owner, names, process, error);
    if (result < 0 || !estate->owner.found)
        return result;

    result = forget_returned(estate, pagemap);
    if (result == 0)
        result =
            mr_holdings_find(&estate->holdings, &estate->owner, layout, space, process, pagemap);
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

int mr_estate_measure(struct mr_estate *estate, const struct mr_pagemap *pagemap,
                      struct mr_owner_reach *reach)
{
    uint64_t out = 0;
    int result = mr_holdings_follow(&estate->holdings, pagemap, &estate->away, &out);

    MR_FOR_EACH(holding, &estate->away)
        out += holding->bytes;
    *reach = (struct mr_owner_reach){mr_estate_bytes(estate), MR_MIN(out, mr_estate_bytes(estate))};
    return result;
}

void mr_estate_free(struct mr_estate *estate)
{
    mr_owner_free(&estate->owner);
    free(estate->holdings.items);
    free(estate->away.items);
    *estate = (struct mr_estate){0};
}
