/*
 * What smaps alone shows of HotSpot: ZGC's heap and the CDS archive by their files, and, for when
 * VMStructs cannot be read, the largest reservations by their shape.
 */
#include "base/text.h"
#include "classify/hotspot/hotspot.h"

#define COMPRESSED_HEAP_LIMIT (32 * MR_GIB)
#define HEAP_ALIGNMENT (2 * MR_MIB)
#define HEAP_MIN (8 * MR_MIB)
#define CLASS_SPACE_BYTES MR_GIB /* the default of CompressedClassSpaceSize */
#define STACK_GUARD_MAX (256 * MR_KIB)
#define METASPACE_NODE_BYTES (64 * MR_MIB)
#define METASPACE_ALIGNMENT (4 * MR_MIB)

/* The file is a memfd. With -XX:AllocateHeapAt, or without memfd_create, it is "java_heap.PID". */
static bool is_z_heap(const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_SHARED) && (mapping->flags & MR_MAP_DELETED) &&
           (mr_text_starts_with(mapping->name, "/memfd:java_heap") ||
            mr_text_starts_with(mr_text_base_name(mapping->name), "java_heap."));
}

/* ZGC allocates the file's pages when it commits them, so they take RAM before RSS shows them. */
static uint64_t allocated_bytes(const struct mr_classify_ctx *ctx, const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_closep)
    int fd = ctx->target ? ctx->target->open_mapped(ctx->target->context, mapping) : -1;
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : MR_ABSENT;
}

/* ZGC keeps its heap in a file in memory, and maps it three times unless it is generational. */
bool mr_hotspot_claim_z_heap(struct mr_classify_ctx *ctx)
{
    const struct mr_mapping *first = NULL;
    struct mr_usage usage = {0};

    MR_FOR_EACH(mapping, ctx->space) {
        if (!is_z_heap(mapping))
            continue;
        first = first ?: mapping;
        mr_usage_add(&usage, &(struct mr_usage){.rss = mapping->rss, .pss = mapping->pss});
        mr_claim(ctx, mr_mapping_span(mapping), MR_HEAP, MR_EVIDENCE_NAME, "Java heap (ZGC)");
    }
    if (!first)
        return false;

    mr_report_counter(ctx, "heap_real", MR_HEAP, allocated_bytes(ctx, first));
    if (usage.pss != MR_ABSENT && usage.rss > usage.pss + usage.pss / 100)
        mr_classify_warn(ctx, "zgc_multi_mapped",
                         "ZGC maps the same heap pages several times, so RSS overstates the heap: "
                         "%s where there are %s. Use pss, or the counter heap_real",
                         mr_units_size(usage.rss).text, mr_units_size(usage.pss).text);
    return true;
}

static bool is_archive(const struct mr_mapping *mapping)
{
    return mr_text_ends_with(mapping->name, ".jsa") || mr_text_ends_with(mapping->name, ".aot");
}

void mr_hotspot_claim_archive_files(struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        if (is_archive(mapping))
            mr_claim(ctx, mr_mapping_span(mapping), MR_SHARED_CLASSES, MR_EVIDENCE_NAME,
                     "CDS archive");
    }
}

/*
 * HotSpot reserves with MAP_NORESERVE, and commits by mapping over that without the flag. glibc's
 * heaps keep the flag.
 */
static bool is_committed(const struct mr_mapping *mapping)
{
    return mr_mapping_is_unnamed(mapping) &&
           (mapping->flags & (MR_MAP_WRITE | MR_MAP_NORESERVE)) == MR_MAP_WRITE;
}

static bool is_uncommitted(const struct mr_mapping *mapping)
{
    return mr_mapping_is_unnamed(mapping) && !(mapping->flags & MR_MAP_ACCESS) &&
           (mapping->flags & (MR_MAP_NORESERVE | MR_MAP_HAS_VMFLAGS)) != MR_MAP_HAS_VMFLAGS;
}

static bool is_reserved_data(const struct mr_mapping *mapping)
{
    return is_uncommitted(mapping) || (is_committed(mapping) && !(mapping->flags & MR_MAP_EXEC));
}

static bool may_be_heap(const struct mr_mapping *mapping)
{
    return is_reserved_data(mapping) || is_archive(mapping);
}

/* Returns where the heap ends in a run of mappings. Class space may follow it directly. */
static uint64_t end_of_heap(const struct mr_module *libjvm, struct mr_span run)
{
    if (run.start < 4 * MR_GIB && run.end <= 4 * MR_GIB + CLASS_SPACE_BYTES)
        return MR_MIN(run.end, 4 * MR_GIB);
    /* Java 8, which has /jre/lib/ in its path, keeps class space below the limit too. */
    if (strstr(libjvm->first->name, "/jre/lib/") && run.end >= COMPRESSED_HEAP_LIMIT)
        return COMPRESSED_HEAP_LIMIT - CLASS_SPACE_BYTES;
    return MR_MIN(run.end, COMPRESSED_HEAP_LIMIT);
}

/* Only a heap with compressed references can be recognised, by its low address. */
void mr_hotspot_guess_heap(struct mr_classify_ctx *ctx, const struct mr_module *libjvm)
{
    for (struct mr_span run = {0}; mr_space_next_run(ctx->space, &run, HEAP_MIN, may_be_heap) &&
                                   run.start < COMPRESSED_HEAP_LIMIT;) {
        const struct mr_span heap = {run.start, end_of_heap(libjvm, run)};

        if ((heap.start | heap.end) % HEAP_ALIGNMENT == 0 && heap.end >= heap.start + HEAP_MIN) {
            mr_claim(ctx, heap, MR_HEAP, MR_EVIDENCE_SHAPE, "Java heap");
            return;
        }
    }
}

void mr_hotspot_guess_code_cache(struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        if (!is_committed(mapping) || !(mapping->flags & MR_MAP_EXEC))
            continue;
        /* One library can make every stack executable. A stack has a guard below it. */
        const struct mr_mapping *below = mr_space_find(ctx->space, mapping->start - 1);

        if (!below || (below->flags & (MR_MAP_ACCESS | MR_MAP_NORESERVE)) ||
            mr_mapping_bytes(below) > STACK_GUARD_MAX)
            mr_claim(ctx, mr_mapping_span(mapping), MR_CODE_CACHE, MR_EVIDENCE_SHAPE,
                     "compiled code");
    }
}

/* Claims a reservation of that size that starts committed, and ends with the mapping `last`. */
static bool claim_reservation(struct mr_classify_ctx *ctx, const struct mr_mapping *last,
                              uint64_t size, const char *label)
{
    const struct mr_span span = {last->end - size, last->end};
    const struct mr_mapping *first =
        last->end > size ? mr_space_find(ctx->space, span.start) : NULL;

    if (!first || span.start % METASPACE_ALIGNMENT != 0 || !is_committed(first) ||
        mr_unclaimed_bytes(ctx, span) != size ||
        !mr_space_covers(ctx->space, span, is_reserved_data))
        return false;
    mr_claim(ctx, span, MR_CLASS_SEGMENTS, MR_EVIDENCE_SHAPE, label);
    return true;
}

void mr_hotspot_guess_metaspace(struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        /* Without VmFlags, a node looks the same as one of malloc's heaps. */
        if (is_uncommitted(mapping) && (mapping->flags & MR_MAP_HAS_VMFLAGS) &&
            !claim_reservation(ctx, mapping, METASPACE_NODE_BYTES, "metaspace") &&
            mr_mapping_bytes(mapping) > CLASS_SPACE_BYTES / 2)
            claim_reservation(ctx, mapping, CLASS_SPACE_BYTES, "class space");
    }
}
