#include "proc/ancestry.h"

#include <stdlib.h>

#include "base/array.h"

#define BLIND_SHARE 0.005

static void list_all(struct mr_ancestry *ancestry, pid_t last)
{
    ancestry->failure = mr_pid_cursor_list(&ancestry->cursor, last, &ancestry->list);
    ancestry->edition++;
    ancestry->settled = ancestry->list.count;
}

static void probe_up_to(struct mr_ancestry *ancestry, pid_t last)
{
    struct mr_list *list = &ancestry->list;
    const size_t end = list->count;
    size_t known = ancestry->settled;

    for (pid_t pid = mr_pid_cursor_advance(&ancestry->cursor, last); pid <= last; pid++) {
        struct mr_listed found;

        while (known < end && list->items[known].pid < pid)
            known++;
        if ((known == end || list->items[known].pid != pid) && mr_pid_probe(pid, &found) &&
            MR_RESERVE(list, list->count + 1))
            list->items[list->count++] = found;
    }
    ancestry->settled = end;
}

void mr_ancestry_update(struct mr_ancestry *ancestry)
{
    const pid_t last = mr_list_last_pid();

    /* After a list has failed, the new ids alone are not enough. */
    if (ancestry->edition == 0 ||
        mr_pid_cursor_needs_list(&ancestry->cursor, ancestry->failure ? 0 : last, BLIND_SHARE))
        list_all(ancestry, last);
    else if (last > 0)
        probe_up_to(ancestry, last);
}

void mr_ancestry_free(struct mr_ancestry *ancestry)
{
    free(ancestry->list.items);
    *ancestry = (struct mr_ancestry){0};
}
