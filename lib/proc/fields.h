/* The "Key:   12 kB" lines of status, meminfo and smaps. Kernels add and reorder them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <strings.h>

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

/* `key` may be NULL. Two letters rule most keys out, which saves a call for each. */
static inline bool mr_field_has_key(const char *line, size_t key_length, const char *key)
{
    return key && mr_lower(line[0]) == mr_lower(key[0]) && mr_lower(line[1]) == mr_lower(key[1]) &&
           strncasecmp(line, key, key_length) == 0 && key[key_length] == '\0';
}

static inline const char *mr_skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}
