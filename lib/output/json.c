#include "output/json.h"

#include <errno.h>
#include <math.h>

#include "base/array.h"

cJSON *mr_output_json_begin(const char *schema)
{
    cJSON *root = cJSON_CreateObject();

    mr_json_string(root, "schema", schema);
    return root;
}

static void integer_if(cJSON *parent, const char *key, bool known, int64_t value)
{
    if (known)
        mr_json_integer(parent, key, value);
    else
        mr_json_null(parent, key);
}

void mr_output_json_target(cJSON *root, const struct mr_target *target)
{
    cJSON *object = mr_json_object(root, "target");

    integer_if(object, "pid", target->pid > 0, target->pid);
    if (target->command) {
        cJSON *command = mr_json_array(object, "command");

        for (char **word = target->command; *word; word++)
            mr_json_string(command, NULL, *word);
    } else {
        mr_json_null(object, "command");
    }
    mr_json_string(object, "runtime", mr_runtime_name(target->runtime));
    integer_if(object, "exit_code", target->exit_code >= 0, target->exit_code);
    integer_if(object, "signal", target->signal > 0, target->signal);
}

cJSON *mr_output_json_categories(cJSON *parent, bool classified)
{
    return classified ? mr_json_object(parent, "categories") : mr_json_null(parent, "categories");
}

void mr_output_json_amount(cJSON *parent, const char *key, enum mr_unit unit, double value)
{
    if (unit == MR_UNIT_BYTES && fabs(value) < 0x1p62)
        mr_json_integer(parent, key, llround(value));
    else
        mr_json_number(parent, key, value);
}

static void add_warnings(cJSON *root, const struct mr_warnings *warnings)
{
    cJSON *list = mr_json_array(root, "warnings");

    MR_FOR_EACH(warning, warnings) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "code", warning->code);
        mr_json_string(object, "message", warning->message);
    }
}

int mr_output_json_finish(struct mr_buffer *out, cJSON *root, const struct mr_warnings *warnings)
{
    add_warnings(root, warnings);

    int result = root ? mr_json_print(out, root, true) : -ENOMEM;

    cJSON_Delete(root);
    out->failed |= result < 0;
    return result;
}
