/* The steps of one classification, in order. Only the driver, classify.c, calls them. */
#pragma once

#include "classify/classifier.h"

struct mr_rules;

/* Replaces ctx->modules. 0 or -ENOMEM. */
int mr_find_modules(struct mr_classify_ctx *ctx);

/* Claims and settles for the rules that have, or lack, `only_unknown`. `rules` may be NULL. */
void mr_apply_rules(struct mr_classify_ctx *ctx, const struct mr_rules *rules, bool only_unknown);

/* Carries out the calls of mr_mark_unrecognised(), after the last claim for a category. */
void mr_apply_unrecognised(struct mr_classify_ctx *ctx);

/* Closes the file that reads of a module have left open, so that none is held between samples. */
void mr_close_module(struct mr_classify_ctx *ctx);

/* Turns the settled claims into the layout's ranges and sums, which must be empty. 0 or -ENOMEM. */
int mr_count_usage(struct mr_classify_ctx *ctx, bool join_heap);
