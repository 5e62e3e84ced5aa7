/* The lines that rounds of periodic disclaim and trims leave. */
#include "recording/writer_parts.h"

static void describe_flag(cJSON *line, const char *key, bool value)
{
    if (value)
        mr_json_bool(line, key, true);
}

static void describe_size(cJSON *line, const char *key, uint64_t bytes)
{
    if (bytes != MR_ABSENT)
        mr_json_integer(line, key, mr_recorded_base(bytes));
}

static void describe_categories(cJSON *line, const char *key,
                                const uint64_t bytes[MR_CATEGORY_COUNT])
{
    cJSON *object = NULL;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (mr_recorded_base(bytes[i]) == 0)
            continue;
        if (!object)
            object = mr_json_object(line, key);
        describe_size(object, mr_categories[i].name, bytes[i]);
    }
}

void mr_writer_describe_round(cJSON *line, const struct mr_round *round)
{
    describe_flag(line, "gentle", round->gentle);
    describe_flag(line, "held", round->held);
    describe_flag(line, "last", round->last);
    describe_categories(line, "paged_out", round->paged_out);
    describe_categories(line, "refaulted", round->refaulted);
    if (round->major_faults != MR_ABSENT)
        mr_json_integer(line, "major_faults", (int64_t)round->major_faults);
    describe_size(line, "out", round->out);
    describe_size(line, "in_page_cache", round->in_page_cache);
    describe_size(line, "in_swap_cache", round->in_swap_cache);
    describe_size(line, "in_zram", round->in_zram);
    describe_size(line, "in_swap", round->in_swap);
    if (round->owner.owned > 0) {
        describe_size(line, "owned", round->owner.owned);
        describe_size(line, "reached", round->owner.reached);
    }
}

void mr_writer_describe_trim(cJSON *line, const struct mr_trim *trim)
{
    describe_size(line, "released", trim->released);
}
