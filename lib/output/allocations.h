/* Who allocated what, in each format. Nothing for a run that was not tracked. */
#pragma once

#include "analyze/report.h"
#include "base/json.h"
#include "output/digest.h"
#include "output/style.h"

/* JSON lists only the largest. */
#define MR_JSON_LIBRARIES_MAX 1000
#define MR_JSON_SITES_MAX 200

void mr_output_allocations_json(cJSON *parent, const struct mr_report *report);
void mr_output_origin_json(cJSON *object, const struct mr_kept_origin *origin);

/* Text and Markdown begin with an empty line. */
void mr_output_allocations_text(struct mr_buffer *out, const struct mr_style *style,
                                const struct mr_report *report);
void mr_output_allocations_markdown(struct mr_buffer *out, const struct mr_report *report);
void mr_output_allocations_html(struct mr_buffer *out, const struct mr_report *report);
void mr_output_suspects_html(struct mr_buffer *out, const struct mr_report *report);

/* The rest of a row whose cursor is at `column`: a site, with the callers that fit. */
void mr_output_site_text(struct mr_buffer *out, const struct mr_style *style, int column,
                         const struct mr_kept_origin *site);

/* The page's flame graph. Nothing without sites. */
void mr_output_flame_html(struct mr_buffer *out, const struct mr_allocation_report *allocations);

/* A line for each stack, or in summary mode for each library, as it was at the end of `phase`. */
void mr_output_folded(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                      size_t phase, enum mr_holding weight);

/* What the formats for people share. Labels are raw text, for use within one expression. */

struct mr_label {
    char text[4 * MR_ORIGIN_NAME_BYTES];
};

/* "lookup", without C++'s parameters; or "libcache.so+0x1a2b" if it has no symbol. */
struct mr_label mr_frame_label(const struct mr_frame *frame);

/* "libcache.so", or for a site "lookup at cache.c:42 in libcache.so". */
struct mr_label mr_origin_label(const struct mr_kept_origin *origin);

/* "handle < serve < main": the nearest callers of the blamed frame, up to main; or "". */
struct mr_label mr_origin_callers(const struct mr_kept_origin *origin);

/* None of these needs escaping. */
const char *mr_trend_words(enum mr_leak_trend trend);                   /* "only grows" */
const char *mr_suspect_moment(const struct mr_account_report *suspect); /* follows a size; or "" */
struct mr_phrase mr_allocations_summary(const struct mr_allocation_report *allocations);

/* Appends what keeps the figures from being misread: sentences on one line. */
void mr_allocations_caveats(struct mr_buffer *out, const struct mr_allocation_report *allocations);
