/* Numbers as users type and read them. A parser returns 0, -EINVAL or -ERANGE. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* A size that was not measured: null in every output, never 0. */
#define MR_ABSENT UINT64_MAX

#define MR_KIB UINT64_C(1024)
#define MR_MIB (1024 * MR_KIB)
#define MR_GIB (1024 * MR_MIB)

int mr_units_parse_count(const char *text, uint64_t *count);    /* decimal digits only */
int mr_units_parse_size(const char *text, uint64_t *bytes);     /* 4096, 512M, 1.5GiB, 512mb */
int mr_units_parse_duration(const char *text, int64_t *ns);     /* 2, 250ms, 1.5m, 1m30s */
int mr_units_parse_percent(const char *text, double *fraction); /* 10% or 10 give 0.1 */

/* Returned by value, for use within one expression: printf("%s", mr_units_size(n).text). */
struct mr_units_text {
    char text[24];
};

struct mr_units_text mr_units_size(uint64_t bytes); /* 512 B, 12.0 KiB, 344.2 MiB, 1.50 GiB */
struct mr_units_text mr_units_duration(int64_t ns); /* 250 ms, 1.5 s, 2m30s, 3h05m */
