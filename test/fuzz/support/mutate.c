/* libFuzzer changes bytes, which mostly spoils the syntax of a text. These changes keep it. */
#include <ctype.h>

#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* clang-format off */
static const char *const numbers[] = {
    "0", "1", "2", "-1", "0.5", "255", "1024", "32768", "65535", "65536", "1000000", "2147483647",
    "-2147483648", "4294967296", "137438953472", "3000000000000000", "9007199254740992",
    "9999999999999999", "9223372036854775807", "18446744073709551615", "fffffffffffff000",
    "1e18", "1e308", "-1e308", "1e999", "1e-320", "null",
};
/* clang-format on */

struct text {
    uint8_t *data;
    size_t size, capacity;
    unsigned seed;
};

struct piece {
    size_t start, end;
};

static size_t choose(struct text *text, size_t count)
{
    return (size_t)rand_r(&text->seed) % count;
}

static int is_in_word(int c)
{
    return isalnum(c) || c == '_';
}

static int is_in_line(int c)
{
    return c != '\n';
}

/* The run of such bytes at or after a random place. It may be empty. */
static struct piece pick(struct text *text, int (*belongs)(int))
{
    size_t start = choose(text, text->size);

    while (start < text->size && !belongs(text->data[start]))
        start++;

    size_t end = start;
    while (start > 0 && belongs(text->data[start - 1]))
        start--;
    while (end < text->size && belongs(text->data[end]))
        end++;
    return (struct piece){start, end};
}

static void replace(struct text *text, struct piece old, const void *bytes, size_t length)
{
    const size_t size = text->size - (old.end - old.start) + length;
    MR_CLEANUP(mr_freep) char *copy = fuzz_text(bytes, length);

    if (size > text->capacity)
        return;
    memmove(text->data + old.start + length, text->data + old.end, text->size - old.end);
    memcpy(text->data + old.start, copy, length);
    text->size = size;
}

static void change_number(struct text *text)
{
    const char *number = numbers[choose(text, MR_COUNT_OF(numbers))];

    replace(text, pick(text, isdigit), number, strlen(number));
}

static void copy_word(struct text *text)
{
    const struct piece from = pick(text, is_in_word);

    replace(text, pick(text, is_in_word), text->data + from.start, from.end - from.start);
}

static void copy_line(struct text *text)
{
    const struct piece from = pick(text, is_in_line);
    const size_t to = choose(text, 2) ? from.start : pick(text, is_in_line).start;

    replace(text, (struct piece){to, to}, text->data + from.start,
            MR_MIN(from.end + 1, text->size) - from.start);
}

static void drop_line(struct text *text)
{
    const struct piece line = pick(text, is_in_line);

    replace(text, (struct piece){line.start, MR_MIN(line.end + 1, text->size)}, "", 0);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    static void (*const changes[])(struct text *) = {change_number, change_number, change_number,
                                                     copy_word,     copy_line,     drop_line};
    struct text text = {data, size, capacity, seed};

    if (size == 0 || memchr(data, '\0', size) || choose(&text, 3) == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    changes[choose(&text, MR_COUNT_OF(changes))](&text);
    return text.size;
}
