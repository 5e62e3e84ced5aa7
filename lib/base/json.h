/*
 * cJSON with valid UTF-8 and exact integers. Each adder takes an object and a key, or an array and
 * NULL, and returns the new item. Keys must be valid UTF-8. A NULL parent is ignored, and
 * mr_json_print() reports any allocation that failed on this thread, so callers check only that.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <cJSON.h>

#include "base/buffer.h"

cJSON *mr_json_object(cJSON *parent, const char *key);
cJSON *mr_json_array(cJSON *parent, const char *key);
cJSON *mr_json_null(cJSON *parent, const char *key);
cJSON *mr_json_bool(cJSON *parent, const char *key, bool value);
cJSON *mr_json_string(cJSON *parent, const char *key, const char *text); /* NULL gives null */
cJSON *mr_json_integer(cJSON *parent, const char *key, int64_t value);
cJSON *mr_json_bytes(cJSON *parent, const char *key, uint64_t bytes); /* MR_ABSENT gives null */
cJSON *mr_json_number(cJSON *parent, const char *key, double value);  /* NaN gives null */
cJSON *mr_json_address(cJSON *parent, const char *key, uint64_t address);

/* Replaces the last item of a long array by one line of text, which takes a sixth of the memory. */
void mr_json_fold(cJSON *array, cJSON *item);

/* Appends the document and a newline. Returns 0 or -ENOMEM. */
int mr_json_print(struct mr_buffer *out, const cJSON *root, bool indented);

/* True if `item` is a whole number from `min` to `max`. */
bool mr_json_get_integer(const cJSON *item, int64_t min, int64_t max, int64_t *value);

void mr_json_freep(cJSON **root);
