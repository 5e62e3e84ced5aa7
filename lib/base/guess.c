#include "base/guess.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

#define GUESS_LENGTH_MAX 32

static bool alike(char a, char b)
{
    return tolower((unsigned char)(a == '-' ? '_' : a)) ==
           tolower((unsigned char)(b == '-' ? '_' : b));
}

/* Insertions, deletions, changes, and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[GUESS_LENGTH_MAX + 1][GUESS_LENGTH_MAX + 1] = {0};

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }

            size_t best = MR_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            size_t changed = cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]);

            best = MR_MIN(best, changed);
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = MR_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void mr_guess_offer(struct mr_guess *guess, const char *name)
{
    size_t typed_length = strlen(guess->typed);
    size_t length = strlen(name);

    if (typed_length > GUESS_LENGTH_MAX || length > GUESS_LENGTH_MAX)
        return;

    size_t distance = edit_distance(guess->typed, typed_length, name, length);
    bool is_part = typed_length >= 3 && strcasestr(name, guess->typed);

    if (!is_part && distance > MR_MAX(length, typed_length) / 3)
        return;
    if (!guess->nearest || distance < guess->distance) {
        guess->nearest = name;
        guess->distance = distance;
    }
}
