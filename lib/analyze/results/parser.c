/* Checked values from a report's JSON. */
#include <errno.h>
#include <math.h>

#include "analyze/results/parts.h"
#include "base/clock.h"
#include "base/units.h"

const cJSON *mr_parser_item(const cJSON *parent, const char *key)
{
    const cJSON *found = cJSON_GetObjectItem(parent, key);

    return cJSON_IsNull(found) ? NULL : found;
}

const char *mr_parser_string(const cJSON *parent, const char *key)
{
    return cJSON_GetStringValue(mr_parser_item(parent, key)) ?: "";
}

void mr_parser_refuse(struct mr_parser *parser, const cJSON *parent, const char *key,
                      const char *wanted)
{
    const char *owner = parent && parent->string ? parent->string : "";

    if (parser->result == 0)
        parser->result = mr_error_set(parser->error, -EBADMSG, "%.64s%s%s must be %s", owner,
                                      owner[0] ? "." : "", key, wanted);
}

void *mr_parser_need(struct mr_parser *parser, void *pointer)
{
    if (!pointer)
        parser->result = mr_error_set(parser->error, -ENOMEM, "out of memory");
    return pointer;
}

double mr_parser_number(struct mr_parser *parser, const cJSON *parent, const char *key, double min,
                        double max)
{
    const cJSON *found = mr_parser_item(parent, key);

    if (found && cJSON_IsNumber(found) && found->valuedouble >= min && found->valuedouble <= max)
        return found->valuedouble;
    if (found)
        mr_parser_refuse(parser, parent, key,
                         min == 0 ? "a number that is not negative" : "a number");
    return NAN;
}

uint64_t mr_parser_bytes(struct mr_parser *parser, const cJSON *parent, const char *key)
{
    const double value = mr_parser_number(parser, parent, key, 0, MR_RESULT_SIZE_MAX);

    return isnan(value) ? MR_ABSENT : (uint64_t)llround(value);
}

uint64_t mr_parser_count(struct mr_parser *parser, const cJSON *parent, const char *key)
{
    const uint64_t count = mr_parser_bytes(parser, parent, key);

    return count == MR_ABSENT ? 0 : count;
}

int64_t mr_parser_time(struct mr_parser *parser, const cJSON *parent, const char *key)
{
    const double seconds = mr_parser_number(parser, parent, key, 0, MR_RESULT_SECONDS_MAX);

    if (parent && isnan(seconds))
        mr_parser_refuse(parser, parent, key, "a number of seconds");
    return isnan(seconds) ? 0 : llround(seconds * 1e6) * MR_MICROSECOND;
}
