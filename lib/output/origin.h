/* The words for a library, a call site and its frames. */
#pragma once

#include "model/allocations.h"

struct mr_label {
    char text[4 * MR_ORIGIN_NAME_BYTES];
};

/* "lookup", without C++'s parameters; or "libcache.so+0x1a2b" if it has no symbol. */
struct mr_label mr_frame_label(const struct mr_frame *frame);

/* "lookup at cache.c:42 in libcache.so". It leaves out a library such as "[java]". */
struct mr_label mr_frame_place(const struct mr_frame *frame);

/* "libcache.so", or for a site the place of its blamed frame. */
struct mr_label mr_origin_label(const struct mr_kept_origin *origin);

/*
 * Returns the number of the frame to look at first: the innermost line of the program's own Java,
 * Python, Go or JavaScript, or else in any code of those languages, or else the blamed one.
 */
size_t mr_origin_program_frame(const struct mr_kept_origin *origin);

/*
 * "handle < serve < main": the nearest callers of the blamed frame, up to main; or "". They begin
 * with the place of the program's frame, if that is further out.
 */
struct mr_label mr_origin_callers(const struct mr_kept_origin *origin);

/* "serve at main.c:7 via xmalloc": the place of frame number `lead`, and then the blamed frame. */
struct mr_label mr_origin_label_from(const struct mr_kept_origin *origin, size_t lead);

/* In less room than this, a site's callers are left out. */
#define MR_CALLERS_WIDTH_MIN 14

/* The sites of one table. */
#define MR_SHOWN_SITES_MAX 30
struct mr_shown_sites {
    const struct mr_kept_origin *items[MR_SHOWN_SITES_MAX];
    size_t count;
};

/*
 * Sites behind one wrapper would read alike in `room` columns, so each begins with the frame that
 * tells it apart. Returns the number of that frame.
 */
size_t mr_origin_choose_lead(const struct mr_kept_origin *site, const struct mr_shown_sites *shown,
                             size_t room);
