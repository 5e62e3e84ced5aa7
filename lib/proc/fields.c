#include "proc/fields.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"

/* Keeps a size in bytes within 64 bits. */
#define DIGITS_MAX 16

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_key_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
}

size_t mr_field_key_length(const char *line)
{
    size_t length = 0;
    while (is_key_character(line[length]))
        length++;
    if (line[length] != ':')
        return 0;
    char next = line[length + 1];
    return next == ' ' || next == '\t' || next == '\n' || next == '\0' || is_digit(next) ? length
                                                                                         : 0;
}

bool mr_field_parse_size(const char *text, uint64_t *bytes)
{
    const char *digits = mr_skip_blanks(text);
    uint64_t kib = 0;

    for (text = digits; is_digit(*text) && text - digits < DIGITS_MAX; text++)
        kib = kib * 10 + (uint64_t)(*text - '0');
    if (text == digits)
        return false;
    text = mr_skip_blanks(text);
    if (mr_lower(text[0]) != 'k' || mr_lower(text[1]) != 'b')
        return false;
    text = mr_skip_blanks(text + 2);
    if (*text != '\n' && *text != '\0')
        return false;
    *bytes = kib * MR_KIB;
    return true;
}

int mr_field_parse(const char *line, size_t key_length, const struct mr_field *fields, size_t count,
                   void *record)
{
    for (size_t i = 0; i < count; i++) {
        const struct mr_field *field = &fields[i];
        if (field->length != key_length || mr_lower(*line) != mr_lower(*field->key) ||
            strncasecmp(line, field->key, key_length) != 0)
            continue;
        return mr_field_parse_size(line + key_length + 1, mr_field_in(record, field)) ? (int)i
                                                                                      : -EBADMSG;
    }
    return -ENOENT;
}

void mr_fields_parse(const char *text, const struct mr_field *fields, size_t count, void *record)
{
    while (*text) {
        mr_field_parse(text, mr_field_key_length(text), fields, count, record);
        text = strchrnul(text, '\n');
        if (*text)
            text++;
    }
}
