/*
 * The memory of the process whose stack is unwound: the tracker's own, or another's. The code in
 * this folder is part of both the tracker and the recorder. It runs inside malloc, so it allocates
 * nothing, takes no lock, and trusts no address.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mr_memory {
    /* Reads all of the bytes or none. */
    bool (*read)(void *context, uint64_t address, void *bytes, size_t length);
    void *context;
};

/* A read that fails gives 0 and sets `failed`, so a chain of reads needs one check, at its end. */
struct mr_reader {
    const struct mr_memory *memory;
    bool failed;
};

static inline bool mr_reader_bytes(struct mr_reader *reader, uint64_t address, void *bytes,
                                   size_t length)
{
    reader->failed =
        reader->failed || !reader->memory->read(reader->memory->context, address, bytes, length);
    return !reader->failed;
}

#define MR_READER_NUMBER(name, type)                                                \
    static inline type name(struct mr_reader *reader, uint64_t address)             \
    {                                                                               \
        type value;                                                                 \
                                                                                    \
        return mr_reader_bytes(reader, address, &value, sizeof(value)) ? value : 0; \
    }

MR_READER_NUMBER(mr_reader_u8, uint8_t)
MR_READER_NUMBER(mr_reader_u16, uint16_t)
MR_READER_NUMBER(mr_reader_u32, uint32_t)
MR_READER_NUMBER(mr_reader_u64, uint64_t)

/* Copies a terminated string, cut to fit. Returns its length, which is `size` if it was cut. */
size_t mr_reader_string(struct mr_reader *reader, uint64_t address, char *text, size_t size);

/* Reads a table a byte at a time. Set `reader`, `next` and `end`, and zero the rest. */
struct mr_byte_stream {
    struct mr_reader *reader;
    uint64_t next, end;
    uint64_t loaded; /* the end of what `line` has */
    uint8_t line[64];
};

/* Returns 0 and fails the reader at the end. */
uint8_t mr_byte_stream_next(struct mr_byte_stream *stream);
