/* Tables of names, such as those of an enum's values. */
#pragma once

#include <errno.h>

#include "base/text.h"

/* The index of the one that mr_text_same_name() takes `name` for, or -ENOENT. */
static inline int mr_names_find(const char *name, const char *const names[], int count)
{
    for (int i = 0; i < count; i++)
        if (mr_text_same_name(name, names[i]))
            return i;
    return -ENOENT;
}
