/* Who was first on each byte. Private to the driver. */
#pragma once

#include "model/category.h"
#include "model/space.h"

struct mr_claim {
    struct mr_span span;
    const char *label;
    enum mr_category category;
    enum mr_evidence evidence;
};

struct mr_claim_list {
    struct mr_claim *items;
    size_t count, capacity;
};

/* Zero it to start. */
struct mr_claims {
    struct mr_claim_list settled; /* sorted and disjoint */
    struct mr_claim_list pending, scratch;
    bool failed; /* memory ran out, and a claim is missing */
};

void mr_claims_add(struct mr_claims *claims, const struct mr_claim *claim);

/* Of two pending claims, the lower start wins, and then the shorter. */
void mr_claims_settle(struct mr_claims *claims);

bool mr_claims_next_gap(const struct mr_claims *claims, struct mr_span within, struct mr_span *gap);
void mr_claims_clear(struct mr_claims *claims); /* keeps the memory */
void mr_claims_free(struct mr_claims *claims);
