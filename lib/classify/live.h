/* Classifies one live process again and again, keeping what it has learnt until an exec. */
#pragma once

#include "classify/classify.h"
#include "classify/live_view.h"

/* Zero it to start. One thread at a time. */
struct mr_live_classifier {
    struct mr_live_view *view;
    struct mr_classify_state *state;
    bool may_rescan; /* the caller's to set; it must then see to `rescan` as its header says */
    struct mr_rescan rescan;
};

/*
 * Replaces `space` and `layout`. Give it the same `process` each time, which must outlive it. Fails
 * as mr_smaps_read() does, and with -EAGAIN if the process exits or calls exec meanwhile.
 */
int mr_live_classify(struct mr_live_classifier *classifier, const struct mr_process *process,
                     const struct mr_classify_options *options, struct mr_space *space,
                     struct mr_layout *layout);

void mr_live_classifier_free(struct mr_live_classifier *classifier);
