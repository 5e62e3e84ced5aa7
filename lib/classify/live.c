#include "classify/live.h"

#include <errno.h>

int mr_live_classify(struct mr_live_classifier *classifier, const struct mr_process *process,
                     const struct mr_classify_options *options, struct mr_space *space,
                     struct mr_layout *layout)
{
    struct mr_rescan *rescan = classifier->may_rescan ? &classifier->rescan : NULL;
    bool fresh = false;

    if (!classifier->state)
        classifier->state = mr_classify_new();
    if (!classifier->state)
        return -ENOMEM;
    int result = classifier->view ? 0 : mr_live_view_new(&classifier->view, process);
    if (result >= 0)
        result = mr_live_view_begin(classifier->view, rescan, space, &fresh);
    if (result < 0)
        return result;

    if (fresh)
        mr_classify_forget(classifier->state);
    result =
        mr_classify(classifier->state, space, mr_live_view_get(classifier->view), options, layout);
    int ended = mr_live_view_end(classifier->view);
    return result < 0 ? result : ended;
}

void mr_live_classifier_free(struct mr_live_classifier *classifier)
{
    mr_live_view_freep(&classifier->view);
    mr_classify_freep(&classifier->state);
    mr_rescan_free(&classifier->rescan);
}
