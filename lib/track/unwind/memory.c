#include "track/unwind/memory.h"

/* A line is aligned, so it never reaches into a page that may not be mapped. */
uint8_t mr_byte_stream_next(struct mr_byte_stream *stream)
{
    const size_t at = stream->next % sizeof(stream->line);

    stream->reader->failed |= stream->next >= stream->end;
    if (stream->next >= stream->loaded) {
        stream->loaded = stream->next - at + sizeof(stream->line);
        mr_reader_bytes(stream->reader, stream->next, stream->line + at, sizeof(stream->line) - at);
    }
    stream->next++;
    return stream->reader->failed ? 0 : stream->line[at];
}

size_t mr_reader_string(struct mr_reader *reader, uint64_t address, char *text, size_t size)
{
    struct mr_byte_stream stream = {.reader = reader, .next = address, .end = UINT64_MAX};
    size_t length = 0;

    while (length < size && (text[length] = (char)mr_byte_stream_next(&stream)) != '\0')
        length++;
    text[size - 1] = '\0';
    return length;
}
