#include "base/array.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

bool mr_array_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return true;

    size_t grown = MR_MAX(wanted, MR_MAX(*capacity * 2, 4));
    void *pointer;

    /* Copied, since the caller's pointer has a type of its own. */
    memcpy(&pointer, items, sizeof(pointer));
    pointer = reallocarray(pointer, grown, item_size);
    if (!pointer)
        return false;
    memcpy(items, &pointer, sizeof(pointer));
    *capacity = grown;
    return true;
}

bool mr_array_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size)
{
    char *bytes;

    if (wanted <= *count)
        return true;
    if (!mr_array_reserve(items, capacity, wanted, item_size))
        return false;
    memcpy((void *)&bytes, items, sizeof(bytes));
    memset(bytes + *count * item_size, 0, (wanted - *count) * item_size);
    *count = wanted;
    return true;
}
