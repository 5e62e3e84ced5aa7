/* The warnings that name the programs whose allocations are not counted. */
#include "sample/allocations/tracked.h"

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/containers.h"
#include "base/text.h"

/* This limit leaves room in a warning for the words around the list. */
#define LIST_BYTES_MAX 320

static const struct mr_preload_obstacle unknown = {
    "track_absent",
    "has not started the tracker. See that what starts it keeps LD_PRELOAD, that its user can read "
    "the library, and that `ulimit -f`, -n and -v leave room for the tracker's tables",
    "the tracker did not start",
};

static bool has_same_code(const struct mr_preload_obstacle *a, const struct mr_preload_obstacle *b)
{
    return strcmp(a->code, b->code) == 0;
}

void mr_untracked_add(struct mr_untracked *list, struct mr_stream *stream, const char *program,
                      pid_t pid, const struct mr_preload_obstacle *obstacle)
{
    const char *name = mr_text_base_name(program);
    char process[32] = "";

    obstacle = obstacle ?: &unknown;
    if (pid > 0)
        (void)snprintf(process, sizeof(process), " (process %d)", pid);
    mr_stream_warn(stream, obstacle->code, "%.200s%s runs untracked: it %s", program, process,
                   obstacle->cause);

    /* The kernel cuts a process's name short. */
    MR_FOR_EACH(known, list) {
        if (strncmp(known->name, name, MR_NAME_BYTES - 1) == 0 &&
            has_same_code(known->obstacle, obstacle))
            return;
    }
    if (list->count == MR_UNTRACKED_PROGRAMS_MAX) {
        list->has_more = true;
        return;
    }

    struct mr_untracked_program *added = &list->items[list->count++];

    (void)snprintf(added->name, sizeof(added->name), "%s", name);
    added->obstacle = obstacle;
}

static bool has_repeated_code(const struct mr_untracked *list)
{
    for (size_t i = 0; i < list->count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (has_same_code(list->items[earlier].obstacle, list->items[i].obstacle))
                return true;
    return false;
}

void mr_untracked_warn_of_all(const struct mr_untracked *list, struct mr_stream *stream)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    bool is_listed[MR_UNTRACKED_PROGRAMS_MAX] = {0};
    size_t listed = 0;

    if (!has_repeated_code(list))
        return;
    for (size_t first = 0; first < list->count && text.length < LIST_BYTES_MAX; first++) {
        if (is_listed[first])
            continue;
        mr_buffer_puts(&text, listed > 0 ? "; " : "");
        for (size_t i = first; i < list->count && (i == first || text.length < LIST_BYTES_MAX);
             i++) {
            if (list->items[i].obstacle != list->items[first].obstacle)
                continue;
            mr_buffer_printf(&text, "%s%s", i > first ? ", " : "", list->items[i].name);
            is_listed[i] = true;
            listed++;
        }
        mr_buffer_printf(&text, " (%s)", list->items[first].obstacle->summary);
    }
    mr_stream_warn(stream, "track_untracked", "%s%zu programs ran untracked: %s%s",
                   list->has_more ? "more than " : "", list->count, mr_buffer_text(&text),
                   listed < list->count || list->has_more ? "; and others" : "");
}
