/*
 * The classifier for a process that has the malloc tracker. It claims the tracker's own memory,
 * counts the malloc memory that the tracker has not seen, and names the libraries that mapped
 * unknown memory.
 */
#include "base/text.h"
#include "classify/target/read.h"
#include "model/counter.h"
#include "track/counts.h"

#define LABEL "memrecorder tracker"

/* malloc counts the chunks in a thread's cache as in use: up to 7 of each size from 32 to 1040. */
#define THREAD_CACHE_BYTES (UINT64_C(7) * 64 * (32 + 1040) / 2)

struct tracker {
    bool is_open;
    struct mr_counts_handle file;
    struct mr_counts_copy copy;

    /* The tracker's counts when this sample began, before malloc's own figures were read. */
    bool has_before;
    struct mr_track_counts before;
    uint64_t padding_before;
};

static const struct mr_mapping *find_counts_file(const struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        if ((mapping->flags & MR_MAP_SHARED) &&
            strcmp(mapping->name, "/memfd:" MR_TRACK_MEMFD) == 0)
            return mapping;
    }
    return NULL;
}

static void claim_tracker(struct mr_classify_ctx *ctx)
{
    const struct mr_module *library = mr_find_module(ctx, MR_TRACK_LIBRARY);
    const struct mr_mapping *counts = find_counts_file(ctx);

    if (library)
        mr_claim(ctx, library->span, MR_LIBRARIES, MR_EVIDENCE_NAME, LABEL);
    for (const struct mr_mapping *at = counts;
         at && at < ctx->space->items + ctx->space->count && at->inode == counts->inode; at++)
        mr_claim(ctx, mr_mapping_span(at), MR_LIBRARIES, MR_EVIDENCE_NAME, LABEL);
}

static void close_counts_file(void *state)
{
    struct tracker *tracker = state;

    if (tracker->is_open)
        mr_counts_close(&tracker->file);
    mr_counts_copy_free(&tracker->copy);
    tracker->is_open = false;
}

static bool read_counts(struct mr_classify_ctx *ctx, struct tracker *tracker, unsigned parts)
{
    const struct mr_target_access *target = ctx->target;
    const struct mr_mapping *counts =
        target && target->open_counts_file ? find_counts_file(ctx) : NULL;

    if (!counts)
        return false;
    if (!tracker->is_open || tracker->file.inode != counts->inode) {
        close_counts_file(tracker);
        tracker->is_open = target->open_counts_file(target->context, &tracker->file) == 0;
    }
    return tracker->is_open && mr_counts_read(&tracker->file, parts, &tracker->copy) == 0;
}

static struct mr_track_counts sum_owners(const struct mr_counts_copy *copy)
{
    struct mr_track_counts sum = {0};

    MR_FOR_EACH(owner, &copy->owners)
        mr_track_counts_add(&sum, owner);
    return sum;
}

static void begin_sample(struct mr_classify_ctx *ctx, void *state)
{
    struct tracker *tracker = state;

    claim_tracker(ctx);
    tracker->has_before = read_counts(ctx, tracker, MR_COUNTS_OWNERS);
    tracker->before = sum_owners(&tracker->copy);
    tracker->padding_before = tracker->copy.header.mmap_padding;
}

/* A copy of libc that dlmopen has loaded has a heap of its own, which malloc_in_use leaves out. */
static bool has_one_libc(const struct mr_classify_ctx *ctx)
{
    size_t count = 0;

    MR_FOR_EACH(module, &ctx->modules)
        count += mr_text_starts_with(module->name, "libc.so") ||
                 mr_text_starts_with(module->name, "libc-2.");
    return count == 1;
}

/*
 * This is a lower bound, because the process runs on while it is read. All that was allocated by
 * the end of the sample, less what was freed by its start, covers the tracked blocks at whatever
 * moment malloc's figure is from.
 */
static uint64_t unseen_bytes(struct mr_classify_ctx *ctx, struct tracker *tracker)
{
    const struct mr_malloc_summary *summary = &ctx->layout->malloc;
    const struct mr_track_header *header = &tracker->copy.header;

    if (!summary->allocator || strcmp(summary->allocator, "glibc") != 0 ||
        summary->in_use == MR_ABSENT || !tracker->has_before || !has_one_libc(ctx) ||
        !read_counts(ctx, tracker, MR_COUNTS_OWNERS) || !(header->flags & MR_TRACK_GLIBC_MALLOC) ||
        header->inherited_bytes == MR_TRACK_INHERITED_UNKNOWN)
        return MR_ABSENT;

    const struct mr_track_counts after = sum_owners(&tracker->copy);
    const uint64_t seen =
        header->inherited_bytes + (MR_MAX(header->slab_count, 2) - 1) * THREAD_CACHE_BYTES +
        mr_track_chunk_bytes(mr_counts_live(after.allocated_bytes, tracker->before.freed_bytes),
                             mr_counts_live(after.allocated_blocks, tracker->before.freed_blocks),
                             MR_MAX(header->mmap_padding, tracker->padding_before));

    return summary->in_use - MR_MIN(seen, summary->in_use);
}

static void report_unseen(struct mr_classify_ctx *ctx, void *state)
{
    if (find_counts_file(ctx))
        mr_report_counter(ctx, MR_UNSEEN_COUNTER, MR_MALLOC_ARENAS, unseen_bytes(ctx, state));
}

static void name_owners(struct mr_classify_ctx *ctx, void *state)
{
    struct tracker *tracker = state;

    if (!read_counts(ctx, tracker, MR_COUNTS_MAPPINGS))
        return;

    MR_FOR_EACH(mapping, &tracker->copy.mappings) {
        const struct mr_span span = {mapping->start, mapping->end};
        const char *name = mr_counts_owner_name(&tracker->copy, mapping->owner);

        if (mapping->owner != MR_TRACK_NO_MODULE && mr_unclaimed_bytes(ctx, span) > 0)
            mr_claim(ctx, span, MR_UNKNOWN, MR_EVIDENCE_NONE, mr_copy_label(ctx, name));
    }
}

const struct mr_classifier mr_tracker_classifier = {
    .state_size = sizeof(struct tracker),
    .passes = {[MR_PASS_TABLES] = begin_sample,
               [MR_PASS_SUMMARY] = report_unseen,
               [MR_PASS_OWNERS] = name_owners},
    .free_state = close_counts_file,
};
