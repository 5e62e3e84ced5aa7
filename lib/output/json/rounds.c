#include "output/rounds.h"

static void add_traffic(cJSON *object, const struct mr_traffic *traffic)
{
    mr_json_bytes(object, "paged_out_bytes", traffic->paged_out);
    mr_json_bytes(object, "refaulted_bytes", traffic->refaulted);
    mr_json_bytes(object, "marked_cold_bytes", traffic->marked);
}

static void add_whereabouts(cJSON *object, const uint64_t sizes[MR_WHEREABOUTS_COUNT])
{
    for (int i = 0; i < MR_WHEREABOUTS_COUNT; i++)
        mr_json_bytes(object, mr_whereabouts_keys[i], sizes[i]);
}

void mr_output_reach_json(cJSON *object, struct mr_owner_reach reach)
{
    mr_json_bytes(object, "owned_bytes", reach.owned);
    mr_json_bytes(object, "reached_bytes", reach.reached);
    mr_json_number(object, "reached_share", mr_owner_reach_share(reach));
}

static void add_disclaim(cJSON *object, const struct mr_disclaim_report *disclaim)
{
    mr_json_integer(object, "rounds", (int64_t)disclaim->rounds);
    mr_json_integer(object, "held_rounds", (int64_t)disclaim->held);
    mr_json_integer(object, "gentle_rounds", (int64_t)disclaim->gentle);
    add_traffic(object, &disclaim->total);
    mr_json_bytes(object, "major_faults", disclaim->major_faults);

    cJSON *categories = mr_json_object(object, "categories");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_traffic *traffic = &disclaim->categories[i];

        if (traffic->paged_out > 0 || traffic->refaulted > 0 || traffic->marked > 0)
            add_traffic(mr_json_object(categories, mr_categories[i].name), traffic);
    }
    add_whereabouts(mr_json_object(object, "mean"), disclaim->mean);
    add_whereabouts(mr_json_object(object, "last"), disclaim->last);
    if (disclaim->owner.owned > 0)
        mr_output_reach_json(mr_json_object(object, "owner"), disclaim->owner);
}

static void add_trim(cJSON *object, const struct mr_trim_report *trim)
{
    mr_json_integer(object, "count", (int64_t)trim->count);
    mr_json_bytes(object, "released_bytes", trim->released);
}

void mr_output_rounds_json(cJSON *parent, const struct mr_report *report,
                           const struct mr_phase *phase)
{
    if (report->disclaim.seen)
        add_disclaim(mr_json_object(parent, "disclaim"),
                     phase ? &phase->disclaim : &report->disclaim);
    if (report->trim.count > 0)
        add_trim(mr_json_object(parent, "trim"), phase ? &phase->trim : &report->trim);
}
