/* What the user is told when a watch could not sample as it was asked to. */
#pragma once

#include "sample/stream.h"
#include "sample/tree.h"
#include "watch/pace.h"

/* After a light sample: of descendants that were lost, a slowed pace and inexact counters. */
void mr_watch_warn_of_light(struct mr_stream *stream, struct mr_tree *tree,
                            const struct mr_pace *pace);

void mr_watch_warn_of_gap(struct mr_stream *stream, int64_t duration);
void mr_watch_warn_of_budget(struct mr_stream *stream, const struct mr_pace *pace);

/* Of heavy samples that were missed. It sends their event too. */
void mr_watch_warn_of_time(struct mr_stream *stream, const struct mr_sampling *sampling,
                           int64_t count);
