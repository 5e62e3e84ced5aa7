#include "base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

/* Returns the length of the valid UTF-8 sequence at `text`, or 0. */
static size_t decode_utf8(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;

    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }

    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

void mr_text_repair(struct mr_buffer *out, const char *text)
{
    do {
        size_t valid = 0, length;
        uint32_t code;

        while (text[valid] && (length = decode_utf8(text + valid, &code)) > 0)
            valid += length;
        mr_buffer_append(out, text, valid);
        text += valid;
        if (*text) {
            mr_buffer_puts(out, "\xef\xbf\xbd");
            text++;
        }
    } while (*text);
}

/* True for C0 and C1 controls, line separators, and marks that change the direction of text. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void mr_text_escape(struct mr_buffer *out, const char *text)
{
    while (*text) {
        uint32_t code;
        size_t length = decode_utf8(text, &code);

        if (length > 0 && !is_control(code)) {
            mr_buffer_append(out, text, length);
            text += length;
        } else {
            /* The later bytes of a control character are invalid alone, so they are escaped too. */
            mr_buffer_printf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
}

void mr_text_shell_word(struct mr_buffer *out, const char *word)
{
    const char *quote = !*word || strpbrk(word, MR_SHELL_SYNTAX) ? "'" : "";

    mr_buffer_puts(out, quote);
    for (const char *next = word; *next; next++)
        mr_buffer_append(out, *next == '\'' ? "'\\''" : next, *next == '\'' ? 4 : 1);
    mr_buffer_puts(out, quote);
}

void mr_text_shell_command(struct mr_buffer *out, char *const words[])
{
    for (char *const *word = words; *word; word++) {
        mr_buffer_puts(out, word == words ? "" : " ");
        mr_text_shell_word(out, *word);
    }
}

bool mr_text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool mr_text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool mr_text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);

    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

const char *mr_text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

void mr_text_plain_spaces(char *text, const char *until)
{
    const char *from = text, *end = text + strcspn(text, until);

    while (from < end) {
        const bool is_no_break = from[0] == '\xc2' && from[1] == '\xa0';

        *text++ = (char)(is_no_break ? ' ' : *from);
        from += is_no_break ? 2 : 1;
    }
    memmove(text, from, strlen(from) + 1);
}

static int normalize_letter(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

bool mr_text_same_name(const char *a, const char *b)
{
    for (; normalize_letter(*a) == normalize_letter(*b); a++, b++) {
        if (*a == '\0')
            return true;
    }
    return false;
}
