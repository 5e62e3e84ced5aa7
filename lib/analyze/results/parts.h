/*
 * What the files that read a report's JSON share. The first fault stands, so parsing goes on with
 * no check at each step. A field that is null is as if it were missing.
 */
#pragma once

#include "analyze/results/results.h"

#define MR_RESULT_SIZE_MAX 0x1p60
#define MR_RESULT_SECONDS_MAX 1e9

struct mr_parser {
    bool has_gaps; /* the report warns of them */
    int result;
    struct mr_error *error;
};

void mr_parser_refuse(struct mr_parser *parser, const cJSON *parent, const char *key,
                      const char *wanted);

/* Notes that memory ran out if `pointer` is NULL. */
void *mr_parser_need(struct mr_parser *parser, void *pointer);

/* What is missing gives NULL, "", NaN, MR_ABSENT and 0, in this order. */
const cJSON *mr_parser_item(const cJSON *parent, const char *key);
const char *mr_parser_string(const cJSON *parent, const char *key);
double mr_parser_number(struct mr_parser *parser, const cJSON *parent, const char *key, double min,
                        double max);
uint64_t mr_parser_bytes(struct mr_parser *parser, const cJSON *parent, const char *key);
int64_t mr_parser_time(struct mr_parser *parser, const cJSON *parent, const char *key);

/* The same as a size, but 0 if it is missing. */
uint64_t mr_parser_count(struct mr_parser *parser, const cJSON *parent, const char *key);

/* `parent` is a report or a phase. */
void mr_parse_rounds(struct mr_parser *parser, const cJSON *parent,
                     struct mr_disclaim_report *disclaim, struct mr_trim_report *trim);
void mr_parse_allocations(struct mr_parser *parser, const cJSON *root,
                          struct mr_allocation_report *report);
