#include "attach/collect.h"

#include <errno.h>

#include "base/units.h"
#include "classify/classify.h"

#define TIMEOUT_MIN (15 * MR_SECOND)
#define HEAP_BYTES_A_SECOND (50 * MR_MIB) /* that a slow collector gets through */
#define READ_ATTEMPTS 3

struct subject {
    const struct mr_process *process;
    struct mr_live_classifier classifier;
    struct mr_space space;
    struct mr_layout layout;
};

static void free_subject(struct subject *subject)
{
    mr_live_classifier_free(&subject->classifier);
    mr_layout_free(&subject->layout);
    mr_space_free(&subject->space);
}

static int read_heap_live(struct subject *subject, bool thorough, struct mr_counter *live)
{
    const struct mr_classify_options options = {.thorough = thorough, .join_heap = true};
    const int result = mr_live_classify(&subject->classifier, subject->process, &options,
                                        &subject->space, &subject->layout);
    const struct mr_counter *found =
        mr_counter_find(&subject->layout.counters, mr_common_counter_names[MR_HEAP_LIVE]);

    *live = found && result == 0 ? *found : (struct mr_counter){.bytes = MR_ABSENT};
    return result;
}

static int request(struct subject *subject, struct mr_error *error)
{
    const uint64_t heap = subject->layout.categories[MR_HEAP].rss;
    const struct mr_deadline deadline =
        mr_deadline_after(TIMEOUT_MIN + (int64_t)(heap / HEAP_BYTES_A_SECOND) * MR_SECOND, NULL);
    struct mr_counter unused;

    if (subject->layout.runtime == MR_RUNTIME_V8)
        return mr_node_collect(subject->process, deadline, error);
    if (subject->layout.runtime == MR_RUNTIME_OPENJ9)
        return mr_openj9_collect(subject->process, deadline, error);

    /* Only a thorough reading has the flags that say how to attach. */
    if (read_heap_live(subject, true, &unused) < 0)
        return mr_error_set(error, -ESRCH, "it has exited");
    return mr_hotspot_collect(subject->process, &subject->layout, deadline, error);
}

/* The program goes on running, so a young collection may already have followed the full one. */
static bool shows_new_collection(const struct mr_counter *before, const struct mr_counter *after)
{
    return after->basis == MR_BASIS_FULL ||
           (after->basis == MR_BASIS_EARLIER_FULL && after->bytes != before->bytes);
}

int mr_collect(const struct mr_process *process, uint64_t *heap_live, struct mr_error *error)
{
    MR_CLEANUP(free_subject) struct subject subject = {.process = process};
    struct mr_counter before, after;

    if (read_heap_live(&subject, false, &before) < 0 || before.name[0] == '\0')
        return -ENOENT;

    const int result = request(&subject, error);

    if (result < 0)
        return result == -ENOENT ? -ENOTDIR : result;
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        if (read_heap_live(&subject, false, &after) == 0 && shows_new_collection(&before, &after)) {
            *heap_live = after.bytes;
            return 0;
        }
    }
    if (after.bytes == MR_ABSENT)
        return mr_error_set(error, -ENODATA,
                            "it took the request, but its collector's record cannot be read");
    return mr_error_set(error, -ENODATA,
                        "it took the request, but has no record of a full collection. Its flags "
                        "may ignore such requests, or make them concurrent");
}
