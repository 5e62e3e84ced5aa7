/* Every classifier. */
#pragma once

#include "classify/classifier.h"

extern const struct mr_classifier mr_allocators_classifier;
extern const struct mr_classifier mr_files_classifier;
extern const struct mr_classifier mr_glibc_classifier;
extern const struct mr_classifier mr_hotspot_classifier;
extern const struct mr_classifier mr_javacore_classifier;
extern const struct mr_classifier mr_names_classifier;
extern const struct mr_classifier mr_openj9_classifier;
extern const struct mr_classifier mr_openj9_shape_classifier;
extern const struct mr_classifier mr_stacks_classifier;
extern const struct mr_classifier mr_tracker_classifier;
extern const struct mr_classifier mr_unread_heaps_classifier;
extern const struct mr_classifier mr_v8_classifier;

/* Within a pass, an earlier one wins. */
extern const struct mr_classifier *const mr_classifiers[];
extern const size_t mr_classifier_count;
