#include "base/input/names.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#define NAME_BYTES_MAX 32

int mr_names_find(const char *typed, const char *const names[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (mr_text_same_name(typed, names[i]))
            return (int)i;
    }
    return -ENOENT;
}

/* Copies `name` as it is compared: in lower case, with '_' for '-', and without leading dashes. */
static bool normalize(char copy[NAME_BYTES_MAX + 1], const char *name)
{
    name += strspn(name, "-");
    if (strlen(name) > NAME_BYTES_MAX)
        return false;
    do
        *copy++ = (char)(*name == '-' ? '_' : tolower((unsigned char)*name));
    while (*name++);
    return true;
}

/* Counts insertions, deletions, changes, and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    const size_t a_length = strlen(a), b_length = strlen(b);
    size_t cost[NAME_BYTES_MAX + 1][NAME_BYTES_MAX + 1] = {0};

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }

            const size_t changed = cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]);
            size_t best = MR_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = MR_MIN(best, changed);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MR_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

/* A single letter must be the name's first. Two letters would match too many names. */
static bool is_part_of(const char *part, const char *name)
{
    return strlen(part) == 1 ? part[0] == name[0] : strlen(part) >= 3 && strstr(name, part);
}

const char *mr_names_nearest(const char *typed, const char *const names[], size_t count)
{
    char word[NAME_BYTES_MAX + 1], name[NAME_BYTES_MAX + 1];
    const char *nearest = NULL;
    size_t least = SIZE_MAX;

    if (!normalize(word, typed))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (!normalize(name, names[i]))
            continue;

        const size_t distance = edit_distance(word, name);
        if (distance < least &&
            (distance <= MR_MAX(strlen(word), strlen(name)) / 3 || is_part_of(word, name))) {
            nearest = names[i];
            least = distance;
        }
    }
    return nearest;
}

const char *mr_names_suggest(struct mr_buffer *out, const char *typed, const char *const names[],
                             size_t count)
{
    const char *nearest = mr_names_nearest(typed, names, count);

    if (nearest)
        mr_buffer_printf(out, ": did you mean '%s'?", nearest);
    return mr_buffer_text(out);
}

int mr_names_refuse(const char *typed, const char *what, const char *const names[], size_t count,
                    const char *advice, struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer list = {0};

    if (*mr_names_suggest(&list, typed, names, count))
        return mr_error_set(error, -EINVAL, "unknown %s '%s'%s", what, typed, list.data);
    for (size_t i = 0; i < count; i++)
        mr_buffer_printf(&list, "%s%s", i > 0 ? ", " : "the choices are ", names[i]);
    return mr_error_set(error, -EINVAL, "unknown %s '%s': %s", what, typed,
                        advice ? advice : mr_buffer_text(&list));
}

int mr_names_choose(const char *typed, const char *what, const char *const names[], size_t count,
                    struct mr_error *error)
{
    const int found = mr_names_find(typed, names, count);

    return found >= 0 ? found : mr_names_refuse(typed, what, names, count, NULL, error);
}
