#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"

static bool make_room(struct mr_buffer *buffer, size_t more)
{
    if (!buffer->failed &&
        !mr_array_reserve(&buffer->data, &buffer->capacity, buffer->length + more + 1, 1))
        buffer->failed = true;
    return !buffer->failed;
}

void mr_buffer_append(struct mr_buffer *buffer, const void *bytes, size_t length)
{
    if (!make_room(buffer, length))
        return;
    if (length > 0)
        memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void mr_buffer_puts(struct mr_buffer *buffer, const char *text)
{
    mr_buffer_append(buffer, text, strlen(text));
}

void mr_buffer_printf(struct mr_buffer *buffer, const char *format, ...)
{
    /* If the text does not fit, the first pass gives its length and a second pass writes it. */
    for (size_t wanted = 0; make_room(buffer, wanted);) {
        size_t room = buffer->capacity - buffer->length;
        va_list args;

        va_start(args, format);
        int length = vsnprintf(buffer->data + buffer->length, room, format, args);
        va_end(args);

        if (length >= 0 && (size_t)length < room) {
            buffer->length += (size_t)length;
            return;
        }
        buffer->data[buffer->length] = '\0';
        buffer->failed = length < 0;
        wanted = (size_t)length;
    }
}

const char *mr_buffer_text(const struct mr_buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void mr_buffer_clear(struct mr_buffer *buffer)
{
    buffer->length = 0;
    buffer->failed = false;
    if (buffer->data)
        buffer->data[0] = '\0';
}

void mr_buffer_free(struct mr_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct mr_buffer){0};
}
