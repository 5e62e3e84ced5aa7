#include "proc/fields.h"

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
