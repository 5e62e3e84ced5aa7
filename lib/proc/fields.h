/* The "Key:   12 kB" lines of status, meminfo and smaps. Kernels add and reorder them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A line that gives a size in kB, and the offset of the uint64_t that keeps it in bytes. */
struct mr_field {
    const char *key;
    size_t offset;
};

static inline uint64_t *mr_field_in(void *record, size_t offset)
{
    return (void *)((char *)record + offset);
}

/* Returns the length of the key that `line` starts with, or 0 if it does not start with "Key:". */
size_t mr_field_key_length(const char *line);

/* Parses what follows the colon. Returns false, and leaves `bytes` alone, unless that is a size. */
bool mr_field_parse_size(const char *text, uint64_t *bytes);

/* Makes an ASCII letter lower case. It leaves digits and '-' as they are. */
static inline char mr_lower(char c)
{
    return (char)(c | 0x20);
}

/* Compares in any letter case, without a call to libc for each key. `key` may be NULL. */
static inline bool mr_field_has_key(const char *line, size_t key_length, const char *key)
{
    if (!key)
        return false;
    for (size_t i = 0; i < key_length; i++) {
        if (mr_lower(line[i]) != mr_lower(key[i]))
            return false;
    }
    return key[key_length] == '\0';
}

static inline const char *mr_skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}
