/* Reads the findings of a report's JSON back, for the other formats and for `tune`. */
#include "analyze/results/results.h"

#include <errno.h>
#include <stdio.h>

#include "analyze/results/parser.h"
#include "base/containers.h"
#include "base/units.h"

static uint64_t get_bytes(const cJSON *object, const char *key)
{
    int64_t value;

    return mr_json_get_integer(cJSON_GetObjectItem(object, key), 0, INT64_C(1) << 60, &value)
               ? (uint64_t)value
               : MR_ABSENT;
}

static void parse_variables(struct mr_finding *finding, const cJSON *list)
{
    const cJSON *object;

    cJSON_ArrayForEach(object, list) {
        if (finding->variable_count == MR_VARIABLES_MAX)
            return;

        struct mr_variable *variable = &finding->variables[finding->variable_count++];

        MR_PARSE_TEXT(variable->name, object, "name");
        MR_PARSE_TEXT(variable->value, object, "value");
        variable->saves = get_bytes(object, "saves_bytes");
        variable->heap_limit = mr_bytes_or_zero(get_bytes(object, "heap_limit_bytes"));
        variable->heap_live = mr_bytes_or_zero(get_bytes(object, "heap_live_bytes"));
    }
}

int mr_results_parse_findings(struct mr_findings *findings, const cJSON *list,
                              struct mr_error *error)
{
    const cJSON *object;

    cJSON_ArrayForEach(object, list) {
        struct mr_finding finding = {.bytes = get_bytes(object, "bytes"),
                                     .saves = get_bytes(object, "saves_bytes")};

        MR_PARSE_TEXT(finding.cause, object, "cause");
        MR_PARSE_TEXT(finding.message, object, "message");
        MR_PARSE_TEXT(finding.advice, object, "advice");
        MR_PARSE_TEXT(finding.remedy, object, "remedy");
        parse_variables(&finding, cJSON_GetObjectItem(object, "variables"));
        if (!finding.cause[0] || finding.bytes == MR_ABSENT)
            return mr_error_set(error, -EBADMSG, "each of findings must have a cause and bytes");
        if (mr_findings_add(findings, &finding) < 0)
            return mr_error_set(error, -ENOMEM, "out of memory");
    }
    return 0;
}
