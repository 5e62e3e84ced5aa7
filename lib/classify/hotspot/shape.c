#include "classify/hotspot/shape.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"

#define COMPRESSED_HEAP_LIMIT (32 * MR_GIB)
#define HEAP_ALIGNMENT (2 * MR_MIB)
#define SMALLEST_HEAP (8 * MR_MIB)
#define CLASS_SPACE_BYTES MR_GIB /* the default of CompressedClassSpaceSize */
#define LARGEST_STACK_GUARD (256 * MR_KIB)
#define METASPACE_NODE_BYTES (64 * MR_MIB)
#define METASPACE_ALIGNMENT (4 * MR_MIB)

static bool is_archive(const struct mr_mapping *mapping)
{
    return mr_text_ends_with(mapping->name, ".jsa") || mr_text_ends_with(mapping->name, ".aot");
}

static bool is_unnamed(const struct mr_mapping *mapping)
{
    return mapping->name[0] == '\0' && mr_mapping_is_anonymous(mapping);
}

/*
 * HotSpot reserves with MAP_NORESERVE, and commits by mapping over that without it. glibc's arenas
 * keep the flag.
 */
static bool is_committed(const struct mr_mapping *mapping)
{
    return is_unnamed(mapping) && (mapping->flags & MR_MAP_WRITE) &&
           !(mapping->flags & MR_MAP_NORESERVE);
}

static bool is_uncommitted(const struct mr_mapping *mapping)
{
    return is_unnamed(mapping) && !(mapping->flags & MR_MAP_ACCESS) &&
           (mapping->flags & (MR_MAP_NORESERVE | MR_MAP_HAS_VMFLAGS)) != MR_MAP_HAS_VMFLAGS;
}

static bool is_data(const struct mr_mapping *mapping)
{
    return is_uncommitted(mapping) || (is_committed(mapping) && !(mapping->flags & MR_MAP_EXEC));
}

static bool is_heap_part(const struct mr_mapping *mapping)
{
    return is_data(mapping) || is_archive(mapping);
}

/* The end of the unbroken run of such mappings that starts with the one at `index`. */
static uint64_t end_of_run(const struct mr_space *space, size_t index, uint64_t limit,
                           bool (*belongs)(const struct mr_mapping *))
{
    uint64_t end = space->items[index].start;

    for (; index < space->count && end < limit && space->items[index].start == end &&
           belongs(&space->items[index]);
         index++)
        end = space->items[index].end;
    return MR_MIN(end, limit);
}

void mr_vm_claim_archive_files(struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        if (is_archive(mapping))
            mr_scene_claim(scene, mr_mapping_span(mapping), MR_SHARED_CLASSES, MR_EVIDENCE_NAME,
                           "CDS archive");
    }
}

/* Where a heap that starts at `start` ends, if class space follows it without a break. */
static uint64_t heap_limit(const struct mr_module *jvm, uint64_t start, uint64_t run_end)
{
    if (start < 4 * MR_GIB && run_end <= 4 * MR_GIB + CLASS_SPACE_BYTES)
        return 4 * MR_GIB;
    /* Java 8, known by its folders, keeps class space below the limit too. */
    if (strstr(jvm->first->name, "/jre/lib/") && run_end == COMPRESSED_HEAP_LIMIT)
        return COMPRESSED_HEAP_LIMIT - CLASS_SPACE_BYTES;
    return COMPRESSED_HEAP_LIMIT;
}

static struct mr_span find_heap(const struct mr_space *space, const struct mr_module *jvm)
{
    for (size_t i = 0; i < space->count && space->items[i].start < COMPRESSED_HEAP_LIMIT;) {
        uint64_t start = space->items[i].start;
        uint64_t run_end = end_of_run(space, i, COMPRESSED_HEAP_LIMIT, is_heap_part);
        uint64_t end = MR_MIN(run_end, heap_limit(jvm, start, run_end));

        if (start % HEAP_ALIGNMENT == 0 && end % HEAP_ALIGNMENT == 0 &&
            end >= start + SMALLEST_HEAP)
            return (struct mr_span){start, end};
        i = MR_MAX(i + 1, mr_space_seek(space, run_end));
    }
    return (struct mr_span){0};
}

void mr_vm_guess_heap(struct mr_scene *scene, const struct mr_module *jvm)
{
    mr_scene_claim(scene, find_heap(scene->space, jvm), MR_HEAP, MR_EVIDENCE_SHAPE, "Java heap");
}

void mr_vm_guess_code_cache(struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        const struct mr_mapping *below = mr_space_find(scene->space, mapping->start - 1);

        /* A library can make every stack executable. */
        bool is_guarded = below && !(below->flags & (MR_MAP_ACCESS | MR_MAP_NORESERVE)) &&
                          below->end - below->start <= LARGEST_STACK_GUARD;

        if (is_committed(mapping) && (mapping->flags & MR_MAP_EXEC) && !is_guarded)
            mr_scene_claim(scene, mr_mapping_span(mapping), MR_CODE_CACHE, MR_EVIDENCE_SHAPE,
                           "compiled code");
    }
}

/* Claims a reservation of that size that ends with the uncommitted mapping `last`. */
static bool claim_reservation(struct mr_scene *scene, const struct mr_mapping *last, uint64_t size,
                              const char *label)
{
    const struct mr_space *space = scene->space;
    struct mr_span span = {last->end - size, last->end}, gap;
    const struct mr_mapping *first = last->end > size ? mr_space_find(space, span.start) : NULL;

    if (!first || first == last || span.start % METASPACE_ALIGNMENT != 0 || !is_committed(first) ||
        !mr_scene_next_gap(scene, span, &gap) || gap.start != span.start || gap.end != span.end ||
        end_of_run(space, (size_t)(first - space->items), span.end, is_data) != span.end)
        return false;
    mr_scene_claim(scene, span, MR_CLASS_SEGMENTS, MR_EVIDENCE_SHAPE, label);
    return true;
}

void mr_vm_guess_metaspace(struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        /* Without the flags, a node looks the same as a malloc arena. */
        if (is_uncommitted(mapping) && (mapping->flags & MR_MAP_HAS_VMFLAGS) &&
            !claim_reservation(scene, mapping, METASPACE_NODE_BYTES, "metaspace") &&
            mapping->end - mapping->start > CLASS_SPACE_BYTES / 2)
            claim_reservation(scene, mapping, CLASS_SPACE_BYTES, "class space");
    }
}
