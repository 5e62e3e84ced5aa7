/* The "Key:   12 kB" lines of status, smaps and smaps_rollup. Kernels add and reorder them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A size, which the kernel gives in kB and a record keeps in bytes. */
struct mr_field {
    const char *key;
    size_t length;
    size_t offset; /* of a uint64_t in the record */
};

/* clang-format off */
#define MR_FIELD(key, type, member) {key, sizeof(key) - 1, offsetof(type, member)}
/* clang-format on */

static inline uint64_t *mr_field_in(void *record, const struct mr_field *field)
{
    return (void *)((char *)record + field->offset);
}

/* The length of the key that `line` starts with; 0 unless a colon and a blank or the end follow. */
size_t mr_field_key_length(const char *line);

/* Parses what follows the colon. False, and `bytes` stays, unless that is a size. */
bool mr_field_parse_size(const char *text, uint64_t *bytes);

/* Stores one line's value and returns its index in `fields`. -ENOENT: another key. -EBADMSG. */
int mr_field_parse(const char *line, size_t key_length, const struct mr_field *fields, size_t count,
                   void *record);

/* The same for every line of `text`. What is missing or malformed stays as it was. */
void mr_fields_parse(const char *text, const struct mr_field *fields, size_t count, void *record);

/* For ASCII letters. It leaves digits and '-' as they are. */
static inline char mr_lower(char c)
{
    return (char)(c | 0x20);
}

static inline const char *mr_skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}
