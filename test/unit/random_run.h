/* Makes up a run: random events of every kind, within the rules of model/event.h. */
#pragma once

#include "chance.h"
#include "model/event.h"

struct random_run {
    unsigned steps; /* each is an event, or a few that belong together */
    bool gaps;      /* some samples fail */
    bool raw_names; /* some names are not UTF-8 */
};

/* Returns the kinds that it sent, a bit for each. The sink must take them all. */
uint32_t random_run_send(struct random_run options, struct chance *chance, struct mr_sink sink);

#define RANDOM_RUN_EVERY_KIND ((UINT32_C(2) << MR_EVENT_END) - 1)
