/* A difference in tracked allocations, by itself or as part of a comparison. */
#pragma once

#include "analyze/allocations/difference.h"
#include "base/json.h"
#include "output/style.h"

void mr_output_difference_text(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_difference *difference,
                               const struct mr_warnings *warnings);
void mr_output_difference_json(struct mr_buffer *out, const struct mr_difference *difference,
                               const struct mr_warnings *warnings);

/* For a comparison. Those for people begin with an empty line, and are nothing if none changed. */
void mr_output_library_changes_json(cJSON *parent, const struct mr_account_changes *libraries);
void mr_output_library_changes_text(struct mr_buffer *out, const struct mr_style *style,
                                    const struct mr_account_changes *libraries);
void mr_output_library_changes_markdown(struct mr_buffer *out,
                                        const struct mr_account_changes *libraries);
void mr_output_library_changes_html(struct mr_buffer *out,
                                    const struct mr_account_changes *libraries);

/* How many of the first `most` changed in their live bytes. */
size_t mr_account_changes_shown(const struct mr_account_changes *changes, size_t most);
