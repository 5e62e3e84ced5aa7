#include "classify/glibc/arenas.h"

#include "base/array.h"
#include "base/units.h"

#define HEAP_SIZE (64 * MR_MIB)

/* The first arena structure follows its heap's header: 32 bytes, and 48 since glibc 2.35. */
#define HEADER_MAX 64

struct heap_info {
    uint64_t arena, previous, size, mprotect_size;
};

static bool is_heap(const struct heap_info *info, uint64_t address, uint64_t page_size)
{
    const uint64_t arena_offset = info->arena % HEAP_SIZE;

    return arena_offset >= sizeof(*info) && arena_offset <= HEADER_MAX &&
           info->previous % HEAP_SIZE == 0 &&
           (info->previous == 0) == (info->arena - arena_offset == address) && info->size > 0 &&
           info->size % page_size == 0 && info->size <= info->mprotect_size &&
           info->mprotect_size <= HEAP_SIZE;
}

/* Only a full heap merges with the next one, so the first of a mapping is at its start. */
static bool may_start_heap(const struct mr_mapping *mapping)
{
    return mapping->start % HEAP_SIZE == 0 && mr_mapping_is_anonymous(mapping) &&
           (mapping->flags & (MR_MAP_WRITE | MR_MAP_EXEC | MR_MAP_DONTFORK)) == MR_MAP_WRITE;
}

static void claim_heap(struct mr_scene *scene, uint64_t address, enum mr_evidence evidence)
{
    mr_scene_claim(scene, (struct mr_span){address, address + HEAP_SIZE}, MR_MALLOC_ARENAS,
                   evidence, "thread arena");
}

/* A heap may merge with a stranger below it. The bound keeps terabytes of shadow memory cheap. */
#define MISSES_MAX 64

static void probe_mapping(struct mr_scene *scene, const struct mr_mapping *mapping)
{
    uint64_t address = (mapping->start + HEAP_SIZE - 1) / HEAP_SIZE * HEAP_SIZE;
    struct heap_info info;

    for (unsigned misses = 0; address < mapping->end && misses < MISSES_MAX; address += HEAP_SIZE) {
        if (mr_scene_is_unclaimed(scene, address) &&
            mr_scene_read(scene, address, &info, sizeof(info)) &&
            is_heap(&info, address, scene->space->page_size))
            claim_heap(scene, address, MR_EVIDENCE_HEADER);
        else
            misses++;
    }
}

void mr_glibc_claim_heaps(struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        if (may_start_heap(mapping) ||
            (mr_mapping_is_anonymous(mapping) && (mapping->flags & MR_MAP_WRITE) &&
             (mapping->flags & MR_MAP_NORESERVE) && mapping->rss > 0))
            probe_mapping(scene, mapping);
    }
}

/* The open part is NORESERVE, unlike HotSpot's metaspace and Go's arenas, which look the same. */
static bool has_heap_shape(const struct mr_space *space, const struct mr_mapping *mapping)
{
    const bool flags_known = mapping->flags & MR_MAP_HAS_VMFLAGS;

    if (!may_start_heap(mapping) || (flags_known && !(mapping->flags & MR_MAP_NORESERVE)))
        return false;
    if (mapping->end % HEAP_SIZE == 0)
        return flags_known;

    const struct mr_mapping *rest = mr_space_find(space, mapping->end);
    return rest && mr_mapping_is_anonymous(rest) && !(rest->flags & MR_MAP_ACCESS) &&
           rest->end == (mapping->end / HEAP_SIZE + 1) * HEAP_SIZE;
}

/* No program has this many full heaps in a row: it is some other reservation. */
#define LIKELY_RUN_MAX (1024 * HEAP_SIZE)

void mr_glibc_claim_likely_heaps(struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        if (!has_heap_shape(scene->space, mapping) ||
            mapping->end - mapping->start > LIKELY_RUN_MAX)
            continue;
        for (uint64_t address = mapping->start; address < mapping->end; address += HEAP_SIZE) {
            uint64_t word;

            /* A header that can be read has been judged already. */
            if (mr_scene_is_unclaimed(scene, address) && !mr_scene_read_word(scene, address, &word))
                claim_heap(scene, address, MR_EVIDENCE_SHAPE);
        }
    }
}
