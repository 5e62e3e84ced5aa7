#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"

/* True if an item could not be allocated since this thread last printed a document. */
static _Thread_local bool out_of_memory;

static cJSON *attach(cJSON *parent, const char *key, cJSON *item)
{
    if (parent && item &&
        (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)))
        return item;
    if (parent)
        out_of_memory = true;
    cJSON_Delete(item);
    return NULL;
}

cJSON *mr_json_object(cJSON *parent, const char *key)
{
    return attach(parent, key, cJSON_CreateObject());
}

cJSON *mr_json_array(cJSON *parent, const char *key)
{
    return attach(parent, key, cJSON_CreateArray());
}

cJSON *mr_json_null(cJSON *parent, const char *key)
{
    return attach(parent, key, cJSON_CreateNull());
}

cJSON *mr_json_bool(cJSON *parent, const char *key, bool value)
{
    return attach(parent, key, cJSON_CreateBool(value));
}

cJSON *mr_json_string(cJSON *parent, const char *key, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer valid = {0};

    if (!text)
        return mr_json_null(parent, key);
    mr_text_repair(&valid, text);
    return attach(parent, key, valid.failed ? NULL : cJSON_CreateString(mr_buffer_text(&valid)));
}

/* The digits are added as raw text, since cJSON would print a large double with an exponent. */
cJSON *mr_json_integer(cJSON *parent, const char *key, int64_t value)
{
    char digits[24];

    snprintf(digits, sizeof(digits), "%" PRId64, value);
    return attach(parent, key, cJSON_CreateRaw(digits));
}

cJSON *mr_json_bytes(cJSON *parent, const char *key, uint64_t bytes)
{
    char digits[24];

    if (bytes == MR_ABSENT)
        return mr_json_null(parent, key);
    snprintf(digits, sizeof(digits), "%" PRIu64, bytes);
    return attach(parent, key, cJSON_CreateRaw(digits));
}

cJSON *mr_json_number(cJSON *parent, const char *key, double value)
{
    if (!isfinite(value))
        return mr_json_null(parent, key);
    return attach(parent, key, cJSON_CreateNumber(value + 0.0)); /* the sum turns -0 into 0 */
}

cJSON *mr_json_address(cJSON *parent, const char *key, uint64_t address)
{
    char digits[24];

    snprintf(digits, sizeof(digits), "0x%" PRIx64, address);
    return attach(parent, key, cJSON_CreateString(digits));
}

void mr_json_fold(cJSON *array, cJSON *item)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};

    if (!item)
        return;
    char *text = cJSON_PrintUnformatted(item);
    cJSON_Delete(cJSON_DetachItemViaPointer(array, item));
    if (text)
        mr_buffer_printf(&line, "\n\t\t%s", text);
    attach(array, NULL, !text || line.failed ? NULL : cJSON_CreateRaw(mr_buffer_text(&line)));
    cJSON_free(text);
}

int mr_json_print(struct mr_buffer *out, const cJSON *root, bool indented)
{
    bool whole = root && !out_of_memory;

    out_of_memory = false;
    if (!whole)
        return -ENOMEM;

    char *text = indented ? cJSON_Print(root) : cJSON_PrintUnformatted(root);
    if (!text)
        return -ENOMEM;
    mr_buffer_puts(out, text);
    mr_buffer_puts(out, "\n");
    cJSON_free(text);
    return out->failed ? -ENOMEM : 0;
}

bool mr_json_get_integer(const cJSON *item, int64_t min, int64_t max, int64_t *value)
{
    if (!cJSON_IsNumber(item) || !(fabs(item->valuedouble) < 0x1p63))
        return false;

    int64_t whole = (int64_t)item->valuedouble;
    if ((double)whole != item->valuedouble || whole < min || whole > max)
        return false;
    *value = whole;
    return true;
}

void mr_json_freep(cJSON **root)
{
    cJSON_Delete(*root);
    *root = NULL;
}
