/* The user's rules for classifying mappings. memrecorder-rules(5) has the file's format. */
#pragma once

#include "base/error.h"
#include "model/category.h"
#include "model/snapshot.h"

#define MR_RULES_MAX 256 /* each is tried on every mapping of every sample */

/* A rule matches a mapping that meets all of its conditions. */
struct mr_rule {
    const char *label;
    enum mr_category category;
    const char *path, *name;     /* globs, or NULL */
    unsigned flags, flags_mask;  /* of enum mr_mapping_flag */
    uint64_t size_min, size_max; /* both included */
    bool only_unknown;           /* it takes what the classifiers leave */
};

/* Zero it to start. The first rule that matches wins. It must outlive the layouts made with it. */
struct mr_rules {
    struct mr_rule *items;
    size_t count, capacity;
    struct mr_arena texts;
};

/* Appends the file's rules. A file without any is an error. */
int mr_rules_load(struct mr_rules *rules, const char *path, struct mr_error *error);

/* For a snapshot. In a recording, a rule's mapping may come later. */
void mr_rules_warn_of_unused(const struct mr_rules *rules, struct mr_layout *layout);

void mr_rules_free(struct mr_rules *rules);
