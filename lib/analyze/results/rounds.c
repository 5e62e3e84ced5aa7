#include "analyze/results/parts.h"

static struct mr_traffic parse_traffic(struct mr_parser *parser, const cJSON *object)
{
    return (struct mr_traffic){
        .paged_out = mr_parser_count(parser, object, "paged_out_bytes"),
        .refaulted = mr_parser_count(parser, object, "refaulted_bytes"),
        .marked = mr_parser_count(parser, object, "marked_cold_bytes"),
    };
}

static void parse_whereabouts(struct mr_parser *parser, const cJSON *object,
                              uint64_t sizes[MR_WHEREABOUTS_COUNT])
{
    for (int i = 0; i < MR_WHEREABOUTS_COUNT; i++)
        sizes[i] = mr_parser_bytes(parser, object, mr_whereabouts_keys[i]);
}

static void parse_disclaim(struct mr_parser *parser, const cJSON *object,
                           struct mr_disclaim_report *disclaim)
{
    const cJSON *categories = mr_parser_item(object, "categories");

    disclaim->seen = object != NULL;
    disclaim->rounds = mr_parser_count(parser, object, "rounds");
    disclaim->held = mr_parser_count(parser, object, "held_rounds");
    disclaim->gentle = mr_parser_count(parser, object, "gentle_rounds");
    disclaim->total = parse_traffic(parser, object);
    disclaim->major_faults = mr_parser_bytes(parser, object, "major_faults");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        disclaim->categories[i] =
            parse_traffic(parser, mr_parser_item(categories, mr_categories[i].name));
    parse_whereabouts(parser, mr_parser_item(object, "mean"), disclaim->mean);
    parse_whereabouts(parser, mr_parser_item(object, "last"), disclaim->last);
}

void mr_parse_rounds(struct mr_parser *parser, const cJSON *parent,
                     struct mr_disclaim_report *disclaim, struct mr_trim_report *trim)
{
    const cJSON *trims = mr_parser_item(parent, "trim");

    parse_disclaim(parser, mr_parser_item(parent, "disclaim"), disclaim);
    trim->count = mr_parser_count(parser, trims, "count");
    trim->released = mr_parser_bytes(parser, trims, "released_bytes");
}
