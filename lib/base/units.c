#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/macros.h"

/* This is far enough below 2^63 that a sum of two, or a deadline, cannot overflow. */
#define LARGEST_VALUE 0x1p61

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Parses digits with at most one point. strtod() would also take signs, "1e3", "inf" and hex. */
static bool parse_decimal(const char **text, double *value)
{
    const char *at = skip_blanks(*text);
    double digits = 0, scale = 1;
    bool any = false;

    for (; isdigit((unsigned char)*at); at++, any = true)
        digits = digits * 10 + (*at - '0');
    if (*at == '.') {
        for (at++; isdigit((unsigned char)*at); at++, any = true) {
            if (scale < 1e18) {
                digits = digits * 10 + (*at - '0');
                scale *= 10;
            }
        }
    }
    *value = digits / scale;
    *text = skip_blanks(at);
    return any;
}

static bool skip_word(const char **text, const char *word)
{
    size_t length = strlen(word);

    if (strncasecmp(*text, word, length) != 0)
        return false;
    *text += length;
    return true;
}

int mr_units_parse_count(const char *text, uint64_t *count)
{
    uint64_t value = 0;

    if (*text == '\0' || text[strspn(text, "0123456789")] != '\0')
        return -EINVAL;
    for (; *text; text++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *text - '0', &value))
            return -ERANGE;
    }
    *count = value;
    return 0;
}

int mr_units_parse_size(const char *text, uint64_t *bytes)
{
    static const char *const prefixes[] = {"k", "m", "g", "t", "p"};
    double value;

    if (!parse_decimal(&text, &value))
        return -EINVAL;
    for (int i = 0; i < (int)MR_COUNT_OF(prefixes); i++) {
        if (skip_word(&text, prefixes[i])) {
            value = ldexp(value, 10 * (i + 1));
            skip_word(&text, "i");
            break;
        }
    }
    skip_word(&text, "b");
    if (*skip_blanks(text) != '\0')
        return -EINVAL;
    if (value > LARGEST_VALUE)
        return -ERANGE;
    *bytes = (uint64_t)llround(value);
    return 0;
}

int mr_units_parse_duration(const char *text, int64_t *ns)
{
    /* A name comes before any other that is a prefix of it. */
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {
        {"us", MR_MICROSECOND},  {"ms", MR_MILLISECOND},   {"sec", MR_SECOND},
        {"s", MR_SECOND},        {"min", 60 * MR_SECOND},  {"m", 60 * MR_SECOND},
        {"h", 3600 * MR_SECOND}, {"d", 86400 * MR_SECOND},
    };
    double total = 0, value;
    bool first = true;

    do {
        int64_t unit = 0;

        if (!parse_decimal(&text, &value))
            return -EINVAL;
        if (first && *text == '\0')
            unit = MR_SECOND;
        for (size_t i = 0; !unit && i < MR_COUNT_OF(units); i++) {
            if (skip_word(&text, units[i].name))
                unit = units[i].ns;
        }
        if (!unit)
            return -EINVAL;
        total += value * (double)unit;
        first = false;
    } while (*skip_blanks(text) != '\0');

    if (total > LARGEST_VALUE)
        return -ERANGE;
    *ns = llround(total);
    return 0;
}

int mr_units_parse_percent(const char *text, double *fraction)
{
    double value;

    if (!parse_decimal(&text, &value))
        return -EINVAL;
    skip_word(&text, "%");
    if (*skip_blanks(text) != '\0')
        return -EINVAL;
    if (value > LARGEST_VALUE)
        return -ERANGE;
    *fraction = value / 100;
    return 0;
}

struct mr_units_text mr_units_size(uint64_t bytes)
{
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct mr_units_text out;
    double value = (double)bytes / 1024;
    size_t unit = 0;

    if (bytes == MR_ABSENT) {
        snprintf(out.text, sizeof(out.text), "-");
    } else if (bytes < 1024) {
        snprintf(out.text, sizeof(out.text), "%" PRIu64 " B", bytes);
    } else {
        for (; value >= 1023.95; unit++)
            value /= 1024;
        snprintf(out.text, sizeof(out.text), "%.*f %s", unit >= 2 && value < 99.995 ? 2 : 1, value,
                 names[unit]);
    }
    return out;
}

struct mr_units_text mr_units_duration(int64_t ns)
{
    struct mr_units_text out;
    double exact = mr_clock_seconds(ns);
    int64_t seconds = llround(exact), minutes = llround(exact / 60);

    if (exact < 0.9995)
        snprintf(out.text, sizeof(out.text), "%.3g ms", exact * 1000);
    else if (exact < 59.95)
        snprintf(out.text, sizeof(out.text), "%.3g s", round(exact * 10) / 10);
    else if (seconds < 3600)
        snprintf(out.text, sizeof(out.text), "%dm%02ds", (int)(seconds / 60), (int)(seconds % 60));
    else
        snprintf(out.text, sizeof(out.text), "%dh%02dm", (int)(minutes / 60), (int)(minutes % 60));
    return out;
}
