#include "recording/segment_mark.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define TWO_DIGITS "[0-9][0-9]"
#define SIX_DIGITS TWO_DIGITS TWO_DIGITS TWO_DIGITS

struct mr_segment_name mr_segment_file_name(uint32_t number)
{
    struct mr_segment_name name;

    (void)snprintf(name.text, sizeof(name.text), "%06" PRIu32 ".jsonl", number);
    return name;
}

struct mr_segment_name mr_segment_folder_name(uint32_t number, int64_t unix_seconds)
{
    struct mr_segment_name name;
    struct tm utc = {0};
    const size_t length = (size_t)snprintf(name.text, sizeof(name.text), "%06" PRIu32, number);

    gmtime_r(&(time_t){(time_t)unix_seconds}, &utc);
    (void)strftime(name.text + length, sizeof(name.text) - length, "-%Y%m%dT%H%M%SZ", &utc);
    return name;
}

static uint32_t number_before(const char *name, const char *pattern)
{
    const size_t digits = strspn(name, "0123456789");

    if (digits < 6 || digits > 9 || (digits > 6 && name[0] == '0') ||
        fnmatch(pattern, name + digits, 0) != 0)
        return 0;
    return (uint32_t)strtoul(name, NULL, 10);
}

uint32_t mr_segment_file_number(const char *name)
{
    return number_before(name, ".jsonl");
}

uint32_t mr_segment_folder_number(const char *name)
{
    return number_before(name, "-" TWO_DIGITS SIX_DIGITS "T" SIX_DIGITS "Z");
}
