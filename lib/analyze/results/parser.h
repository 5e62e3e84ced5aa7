/*
 * What the parsers of a report's JSON share. A field that is null counts as missing, and one that
 * is not known is ignored. Only the first error is kept, so parsing needs no check at each step.
 */
#pragma once

#include <stdio.h>

#include "analyze/report.h"
#include "base/error.h"
#include "base/json.h"

#define MR_PARSED_SIZE_MAX 0x1p60
#define MR_PARSED_SECONDS_MAX 1e9

struct mr_parser {
    bool has_gaps; /* the report warns of them */
    int64_t interval;
    int result;
    struct mr_error *error;
};

void mr_parser_reject(struct mr_parser *parser, const cJSON *parent, const char *key,
                      const char *wanted);

/* Returns `pointer`, and records that memory ran out if it is NULL. */
void *mr_parser_check(struct mr_parser *parser, void *pointer);

/* For a missing field these give NULL, "", NaN, MR_ABSENT and 0. A time must be there. */
const cJSON *mr_parse_item(const cJSON *parent, const char *key);
const char *mr_parse_string(const cJSON *parent, const char *key);
double mr_parse_number(struct mr_parser *parser, const cJSON *parent, const char *key, double min,
                       double max);
uint64_t mr_parse_bytes(struct mr_parser *parser, const cJSON *parent, const char *key);
uint64_t mr_parse_count(struct mr_parser *parser, const cJSON *parent, const char *key);
int64_t mr_parse_time(struct mr_parser *parser, const cJSON *parent, const char *key);

/* Copies a string into an array of char, and cuts it to fit. */
#define MR_PARSE_TEXT(member, parent, key) \
    (void)snprintf(member, sizeof(member), "%s", mr_parse_string(parent, key))

/* Reads the accounts at the run's end, without their series and their figures by phase. */
void mr_parse_allocations(struct mr_parser *parser, const cJSON *root,
                          struct mr_allocation_report *report);
