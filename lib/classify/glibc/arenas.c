#include "classify/glibc/arenas.h"

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"
#include "classify/cycle.h"

#define HEAP_SIZE (64 * MR_MIB)
#define HUGE_PAGES_A_HEAP 4

/* The first arena structure follows its heap's header: 32 bytes, and 48 since glibc 2.35. */
#define HEADER_MAX 64

struct heap_info {
    uint64_t arena, previous, size, mprotect_size;
};

struct search {
    struct mr_scene *scene;
    uint64_t smallest, largest; /* the sizes that a heap may have */
    size_t recognised, unrecognised;
};

static bool is_heap(const struct search *search, const struct heap_info *info, uint64_t address)
{
    const uint64_t arena_offset = info->arena % search->smallest;

    return arena_offset >= sizeof(*info) && arena_offset <= HEADER_MAX &&
           info->previous % search->smallest == 0 &&
           (info->previous == 0) == (info->arena - arena_offset == address) && info->size > 0 &&
           info->size % search->scene->space->page_size == 0 && info->size <= info->mprotect_size &&
           info->mprotect_size <= search->largest;
}

/* The larger size applies if the open part, or the inaccessible rest, passes the smaller one. */
static void claim_heap(const struct search *search, const struct heap_info *info, uint64_t address)
{
    const struct mr_mapping *rest =
        mr_space_find(search->scene->space, address + info->mprotect_size);
    const bool is_large =
        info->mprotect_size > search->smallest ||
        (address % search->largest == 0 && rest && !(rest->flags & MR_MAP_ACCESS) &&
         rest->end - address >= search->largest);
    const uint64_t size = is_large ? search->largest : search->smallest;

    mr_scene_claim(search->scene, (struct mr_span){address, address + size}, MR_MALLOC_ARENAS,
                   MR_EVIDENCE_HEADER, "thread arena");
}

/* 64 GiB of the smallest heaps. */
#define HEAPS_MAX 8192

/* An arena's top chunk is in its newest heap, and each heap names the one before. */
static void claim_heaps_of_arena(struct search *search, uint64_t arena, uint64_t top)
{
    struct mr_cycle cycle = {0};
    struct heap_info info;
    uint64_t address;

    for (uint64_t size = search->smallest;; size = search->largest) {
        address = top - top % size;
        if (!mr_scene_read(search->scene, address, &info, sizeof(info)))
            info = (struct heap_info){0};
        else if (info.arena == arena && is_heap(search, &info, address))
            break;
        else if (size == search->largest)
            search->unrecognised++;
        if (size == search->largest)
            return;
    }
    do {
        claim_heap(search, &info, address);
        address = info.previous;
    } while (++search->recognised < HEAPS_MAX && address != 0 &&
             !mr_cycle_closes(&cycle, address) &&
             mr_scene_read(search->scene, address, &info, sizeof(info)) && info.arena == arena &&
             is_heap(search, &info, address));
}

static void follow_ring(struct search *search, const struct mr_glibc_ring *ring)
{
    struct mr_cycle cycle = {0};
    struct mr_glibc_body body;
    uint64_t arena = ring->main;

    for (size_t i = 0; i < MR_GLIBC_ARENAS_MAX && !mr_cycle_closes(&cycle, arena); i++) {
        if (!mr_scene_read(search->scene, arena + ring->head_size, &body, sizeof(body)))
            return;
        if (i > 0)
            claim_heaps_of_arena(search, arena, body.top);
        arena = body.next;
        if (arena == ring->main)
            return;
    }
}

static bool may_hold_heaps(const struct mr_mapping *mapping)
{
    return mr_mapping_is_anonymous(mapping) &&
           (mapping->flags & (MR_MAP_WRITE | MR_MAP_EXEC | MR_MAP_DONTFORK)) == MR_MAP_WRITE;
}

/* A heap may merge with a stranger below it. The bound keeps terabytes of shadow memory cheap. */
#define MISSES_MAX 64

static void probe_mapping(const struct search *search, const struct mr_mapping *mapping)
{
    const uint64_t step = search->smallest;
    uint64_t address = (mapping->start + step - 1) / step * step;
    struct heap_info info;

    for (unsigned misses = 0; address < mapping->end && misses < MISSES_MAX; address += step) {
        if (mr_scene_is_unclaimed(search->scene, address) &&
            mr_scene_read(search->scene, address, &info, sizeof(info)) &&
            is_heap(search, &info, address))
            claim_heap(search, &info, address);
        else
            misses++;
    }
}

bool mr_glibc_claim_heaps(struct mr_scene *scene, const struct mr_glibc_ring *ring,
                          uint64_t hugetlb_page)
{
    const uint64_t other_size = hugetlb_page != 0 ? HUGE_PAGES_A_HEAP * hugetlb_page : HEAP_SIZE;
    struct search search = {.scene = scene,
                            .smallest = MR_MIN(HEAP_SIZE, other_size),
                            .largest = MR_MAX(HEAP_SIZE, other_size)};

    if (ring->main != 0)
        follow_ring(&search, ring);
    mr_scene_settle(scene);

    /* The lists end early at a header that is in swap. */
    MR_FOR_EACH(mapping, scene->space) {
        if (may_hold_heaps(mapping) && (mapping->start % search.smallest == 0 ||
                                        ((mapping->flags & MR_MAP_NORESERVE) && mapping->rss > 0)))
            probe_mapping(&search, mapping);
    }
    return search.recognised > 0 || search.unrecognised == 0;
}

/* Go's arenas have the shape of heaps, and open by this much at a time. */
#define GO_STEP (4 * MR_MIB)

/*
 * Before glibc 2.37 both parts of a heap are NORESERVE, and from then on neither is. HotSpot's
 * metaspace looks the same, but there the inaccessible part alone is NORESERVE.
 */
static bool has_heap_shape(const struct mr_space *space, const struct mr_mapping *mapping)
{
    const bool flags_known = mapping->flags & MR_MAP_HAS_VMFLAGS;
    const bool noreserve = mapping->flags & MR_MAP_NORESERVE;

    if (!may_hold_heaps(mapping) || mapping->name[0] != '\0')
        return false;
    if (mapping->end % HEAP_SIZE == 0)
        return noreserve && mapping->start % HEAP_SIZE == 0;

    const struct mr_mapping *rest = mr_space_find(space, mapping->end);
    if (!rest || !mr_mapping_is_anonymous(rest) || (rest->flags & MR_MAP_ACCESS) ||
        rest->end != (mapping->end / HEAP_SIZE + 1) * HEAP_SIZE)
        return false;
    if (!flags_known || noreserve)
        return mapping->start % HEAP_SIZE == 0;
    return !(rest->flags & MR_MAP_NORESERVE) && mapping->end % GO_STEP != 0 &&
           mapping->start <= rest->end - HEAP_SIZE;
}

/* No program has this many full heaps in a row: it is some other reservation. */
#define LIKELY_RUN_MAX (1024 * HEAP_SIZE)

void mr_glibc_claim_likely_heaps(struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        if (!has_heap_shape(scene->space, mapping) ||
            mapping->end - mapping->start > LIKELY_RUN_MAX)
            continue;
        /* Where other memory has merged with it from below, only the last heap shows its shape. */
        uint64_t address = mapping->start % HEAP_SIZE == 0
                               ? mapping->start
                               : mapping->end - mapping->end % HEAP_SIZE;

        for (uint64_t word; address < mapping->end; address += HEAP_SIZE) {
            /* A header that can be read has been judged already. */
            if (mr_scene_is_unclaimed(scene, address) && !mr_scene_read_word(scene, address, &word))
                mr_scene_claim(scene, (struct mr_span){address, address + HEAP_SIZE},
                               MR_MALLOC_ARENAS, MR_EVIDENCE_SHAPE, NULL);
        }
    }
}
