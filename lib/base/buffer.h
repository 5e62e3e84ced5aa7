/* A growable string. Zero it to start. Appending cannot fail: check `failed` once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

struct mr_buffer {
    char *data; /* terminated; NULL until the first append */
    size_t length, capacity;
    bool failed; /* memory ran out, and something is missing */
};

void mr_buffer_append(struct mr_buffer *buffer, const void *bytes, size_t length);
void mr_buffer_puts(struct mr_buffer *buffer, const char *text);
void mr_buffer_printf(struct mr_buffer *buffer, const char *format, ...) MR_PRINTF(2, 3);
const char *mr_buffer_text(const struct mr_buffer *buffer); /* never NULL */
void mr_buffer_clear(struct mr_buffer *buffer);             /* keeps the memory */
void mr_buffer_free(struct mr_buffer *buffer);
