/* The JSON of findings. */
#include "output/formats/json.h"

#include "base/containers.h"

static void add_variable(cJSON *object, const struct mr_variable *variable)
{
    mr_json_string(object, "name", variable->name);
    mr_json_string(object, "value", variable->value);
    mr_json_bytes(object, "saves_bytes", variable->saves);
    mr_json_bytes(object, "heap_limit_bytes", variable->heap_limit ?: MR_ABSENT);
    mr_json_bytes(object, "heap_live_bytes",
                  variable->heap_limit ? variable->heap_live : MR_ABSENT);
}

void mr_output_finding_json(cJSON *object, const struct mr_finding *finding)
{
    mr_json_string(object, "cause", finding->cause);
    mr_json_bytes(object, "bytes", finding->bytes);
    mr_json_string(object, "message", finding->message);
    mr_json_string(object, "advice", finding->advice);
    mr_json_string(object, "remedy", finding->remedy);
    mr_json_bytes(object, "saves_bytes", finding->saves);

    cJSON *variables = mr_json_array(object, "variables");
    for (size_t i = 0; i < finding->variable_count; i++)
        add_variable(mr_json_object(variables, NULL), &finding->variables[i]);
}

void mr_output_findings_json(cJSON *root, const struct mr_findings *findings)
{
    cJSON *list = mr_json_array(root, "findings");

    MR_FOR_EACH(finding, findings)
        mr_output_finding_json(mr_json_object(list, NULL), finding);
}
