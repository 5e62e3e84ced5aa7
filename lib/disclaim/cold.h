/* The result of `cold`: the cold bytes of each category, and what paging them out would free. */
#pragma once

#include "disclaim/cold_pages.h"
#include "disclaim/swap_survey.h"

/* What a page-out would do with some cold pages. */
struct mr_cold_saving {
    uint64_t freed;          /* RAM that it would really free */
    uint64_t swap_would_add; /* what more it would free with enough swap on a fast disk */
};

struct mr_cold_figures {
    uint64_t rss, cold;
    uint64_t estimated;              /* the part of `cold` that is a share of a mapping's */
    struct mr_cold_saving all;       /* of all the cold pages */
    struct mr_cold_saving automatic; /* of those that `--disclaim auto` takes from a busy process */
};

/* Cold bytes that would stay in RAM. */
struct mr_cold_remainder {
    const struct mr_skip_info *reason;
    uint64_t bytes;
};

/* Zero it to start, and free `warnings`. */
struct mr_cold_result {
    const struct mr_target *target;
    int64_t duration;
    enum mr_idle_method method;
    struct mr_cold_figures total, categories[MR_CATEGORY_COUNT];
    bool unmeasured[MR_CATEGORY_COUNT]; /* its memory counts as MR_UNKNOWN */
    struct {
        struct mr_cold_remainder items[MR_SKIP_COUNT + 3];
        size_t count;
    } staying; /* with `total.all.freed`, they add up to `total.cold` */
    struct mr_swap_survey swap;
    struct mr_warnings warnings;
};

struct mr_cold_request {
    const struct mr_cold_pages *pages;
    const struct mr_layout *layout; /* made after the watch, with the heap's generations */
    struct mr_conditions conditions;
    uint64_t page_size;
    int64_t pause; /* as in mr_disclaim_options */
};

/* Fills a result that has its `target` and `swap`. 0 or -ENOMEM. */
int mr_cold_predict(struct mr_cold_result *result, const struct mr_cold_request *request);
