#include "analyze/results/parser.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/units.h"

const cJSON *mr_parse_item(const cJSON *parent, const char *key)
{
    const cJSON *found = cJSON_GetObjectItem(parent, key);

    return cJSON_IsNull(found) ? NULL : found;
}

const char *mr_parse_string(const cJSON *parent, const char *key)
{
    return cJSON_GetStringValue(mr_parse_item(parent, key)) ?: "";
}

void mr_parser_reject(struct mr_parser *parser, const cJSON *parent, const char *key,
                      const char *wanted)
{
    const char *owner = parent && parent->string ? parent->string : "";

    if (parser->result == 0)
        parser->result = mr_error_set(parser->error, -EBADMSG, "%.64s%s%s must be %s", owner,
                                      owner[0] ? "." : "", key, wanted);
}

void *mr_parser_check(struct mr_parser *parser, void *pointer)
{
    if (!pointer)
        parser->result = mr_error_set(parser->error, -ENOMEM, "out of memory");
    return pointer;
}

double mr_parse_number(struct mr_parser *parser, const cJSON *parent, const char *key, double min,
                       double max)
{
    const cJSON *found = mr_parse_item(parent, key);

    if (found && cJSON_IsNumber(found) && found->valuedouble >= min && found->valuedouble <= max)
        return found->valuedouble;
    if (found)
        mr_parser_reject(parser, parent, key,
                         min == 0 ? "a number that is not negative" : "a number");
    return NAN;
}

uint64_t mr_parse_bytes(struct mr_parser *parser, const cJSON *parent, const char *key)
{
    const double value = mr_parse_number(parser, parent, key, 0, MR_PARSED_SIZE_MAX);

    return isnan(value) ? MR_ABSENT : (uint64_t)llround(value);
}

uint64_t mr_parse_count(struct mr_parser *parser, const cJSON *parent, const char *key)
{
    return mr_bytes_or_zero(mr_parse_bytes(parser, parent, key));
}

int64_t mr_parse_time(struct mr_parser *parser, const cJSON *parent, const char *key)
{
    const double seconds = mr_parse_number(parser, parent, key, 0, MR_PARSED_SECONDS_MAX);

    if (parent && isnan(seconds))
        mr_parser_reject(parser, parent, key, "a number of seconds");
    return isnan(seconds) ? 0 : llround(seconds * 1e6) * MR_MICROSECOND;
}
