#include "patch.h"

#define PATCH_BYTES 12

bool patch_next(struct patch *patch, const uint8_t **data, size_t *size)
{
    if (*size < PATCH_BYTES)
        return false;
    *patch = (struct patch){.action = (*data)[0], .change = (*data)[1]};
    memcpy(&patch->place, *data + 2, sizeof(patch->place));
    memcpy(&patch->number, *data + 4, sizeof(patch->number));
    *data += PATCH_BYTES;
    *size -= PATCH_BYTES;
    return true;
}

uint64_t patch_word(const struct patch *patch, uint64_t word)
{
    const uint64_t number = patch->number, bit = UINT64_C(1) << number % 64;
    const uint64_t small = number % 256 - 128;
    const uint64_t words[] = {
        number,
        0,
        number % 32,
        bit,
        bit - 1,
        -bit,
        word ^ bit,
        word + small,
        word + small * 8,
        word + small * 4096,
        word - word % bit,
        (word & UINT32_MAX) | number << 32,
        (word >> 32 << 32) | (uint32_t)number,
    };

    return words[patch->change % MR_COUNT_OF(words)];
}
