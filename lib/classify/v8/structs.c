#include "classify/v8/structs.h"

#include <errno.h>

#include "base/macros.h"

/* BaseSpace is alike in every format. */
enum {
    SPACE_HEAP = 8,
    SPACE_ID = 16,
    SPACE_COMMITTED = 24,
    SPACE_BYTES = 304,
    PAGE_BYTES = 280,
};

#define FROM_PAGE 0x8 /* a chunk's flag: in the idle half of the new space */
#define CHUNK_BYTES_MAX (16 * MR_GIB)

#define FIRST_KINDS MR_V8_NO_CHUNK, MR_V8_NEW, MR_V8_OLD, MR_V8_CODE, MR_V8_SHARED
#define LARGE_KINDS MR_V8_NEW_LARGE, MR_V8_LARGE, MR_V8_CODE_LARGE, MR_V8_SHARED_LARGE
#define KINDS_UP_TO_V8_10                                                            \
    MR_V8_NO_CHUNK, MR_V8_OLD, MR_V8_CODE, MR_V8_MAP, MR_V8_LARGE, MR_V8_CODE_LARGE, \
        MR_V8_NEW_LARGE, MR_V8_NEW

static const struct mr_v8_format formats[] = {
    /* V8 9.4, in Node 16 */
    {.flags = 8,
     .page = {.size = 0,
              .heap = 16,
              .area_start = 24,
              .area_end = 32,
              .allocated = 40,
              .high_water = 56,
              .owner = 64,
              .next = 216},
     .space = {.first = 184, .paged_used = 296, .large_used = 232, .is_to_space = 256},
     .kinds = {KINDS_UP_TO_V8_10}},
    /* V8 10.2, in Node 18 */
    {.flags = 8,
     .page = {.size = 0,
              .heap = 16,
              .area_start = 24,
              .area_end = 32,
              .allocated = 40,
              .high_water = 56,
              .owner = 64,
              .next = 232},
     .space = {.first = 168, .paged_used = 272, .large_used = 216, .is_to_space = 248},
     .kinds = {KINDS_UP_TO_V8_10}},
    /* V8 11.3, in Node 20 */
    {.flags = 8,
     .page = {.size = 0,
              .heap = 16,
              .area_start = 24,
              .area_end = 32,
              .allocated = 40,
              .high_water = 56,
              .owner = 64,
              .next = 264},
     .space = {.first = 40, .paged_used = 152, .large_used = 96, .is_to_space = 128},
     .kinds = {FIRST_KINDS, LARGE_KINDS}},
    /* V8 12.4, in Node 22 */
    {.page = {.size = 16,
              .heap = 24,
              .area_start = 32,
              .area_end = 40,
              .allocated = 48,
              .high_water = 64,
              .owner = 72,
              .next = 264},
     .space = {.first = 40, .paged_used = 112, .large_used = 96, .is_to_space = 128},
     .kinds = {FIRST_KINDS, MR_V8_TRUSTED, LARGE_KINDS, MR_V8_TRUSTED_LARGE}},
    /* V8 13.6, in Node 24 */
    {.detached = true,
     .page = {.size = 48,
              .heap = 64,
              .area_start = 72,
              .area_end = 56,
              .allocated = 24,
              .high_water = 40,
              .owner = 80,
              .next = 264},
     .space = {.first = 40, .paged_used = 120, .large_used = 104, .is_to_space = 104},
     .kinds = {FIRST_KINDS, MR_V8_TRUSTED, MR_V8_TRUSTED, LARGE_KINDS, MR_V8_TRUSTED_LARGE,
               MR_V8_TRUSTED_LARGE}},
    /* V8 14.6, in Node 26 */
    {.detached = true,
     .page = {.size = 48,
              .heap = 64,
              .area_start = 72,
              .area_end = 56,
              .allocated = 24,
              .high_water = 40,
              .owner = 80,
              .next = 256},
     .space = {.first = 40, .paged_used = 104, .large_used = 88, .is_to_space = 88},
     .kinds = {FIRST_KINDS, MR_V8_TRUSTED, MR_V8_TRUSTED, LARGE_KINDS, MR_V8_TRUSTED_LARGE,
               MR_V8_TRUSTED_LARGE}},
};

static uint64_t field(const uint64_t *words, size_t offset)
{
    return words[offset / sizeof(*words)];
}

static int read_words(const struct mr_scene *scene, uint64_t address, uint64_t *words, size_t bytes)
{
    if (address == 0 || address % sizeof(*words) != 0)
        return -EFAULT;
    return scene->view->read(scene->view->context, address, words, bytes);
}

static int read_page(const struct mr_scene *scene, const struct mr_v8_format *format,
                     uint64_t descriptor, struct mr_v8_page *page)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
    int result = read_words(scene, descriptor, words, sizeof(words));

    if (result < 0)
        return result;
    const struct mr_span area = {field(words, format->page.area_start),
                                 field(words, format->page.area_end)};
    const uint64_t start = area.start - area.start % MR_V8_CHUNK_BYTES;
    const uint64_t size = field(words, format->page.size);

    *page = (struct mr_v8_page){
        .descriptor = descriptor,
        .heap = field(words, format->page.heap),
        .owner = field(words, format->page.owner),
        .next = field(words, format->page.next),
        .previous = field(words, format->page.next + sizeof(uint64_t)),
        .chunk = {start, start + size},
        .area = area,
        .allocated = field(words, format->page.allocated),
        .high_water = start + field(words, format->page.high_water),
    };
    const bool valid = (format->detached || descriptor == start) && size <= CHUNK_BYTES_MAX &&
                       size % scene->space->page_size == 0 && start < area.start &&
                       area.start < area.end && area.end <= page->chunk.end;
    return valid ? 0 : -EINVAL;
}

bool mr_v8_read_page(struct mr_scene *scene, const struct mr_v8_format *format, uint64_t descriptor,
                     struct mr_v8_page *page)
{
    return read_page(scene, format, descriptor, page) == 0;
}

/*
 * A paged space has the area of one page, its capacity, the most that it had, and then `used`. In a
 * chunk of code the header and two guards each take a page of the kernel's, and padding some more.
 */
static uint64_t paged_used(const uint64_t *words, size_t offset, uint64_t page_size)
{
    const uint64_t overhead_max = MR_MAX(MR_V8_CHUNK_BYTES / 2, 3 * page_size + MR_KIB);
    const uint64_t area = field(words, offset - 3 * sizeof(uint64_t));
    const uint64_t capacity = field(words, offset - 2 * sizeof(uint64_t));
    const uint64_t used = field(words, offset);
    const bool valid = area < MR_V8_CHUNK_BYTES && MR_V8_CHUNK_BYTES - area < overhead_max &&
                       used <= capacity && capacity <= field(words, SPACE_COMMITTED);

    return valid ? used : MR_ABSENT;
}

/* A large object space has the size of its chunks, their number, and then `used`. */
static uint64_t large_used(const uint64_t *words, size_t offset)
{
    const uint64_t size = field(words, offset - 2 * sizeof(uint64_t));
    const uint64_t used = field(words, offset);

    return used <= size && size == field(words, SPACE_COMMITTED) ? used : MR_ABSENT;
}

/* Neither half keeps a count. A young generation that is not made of halves gets MR_ABSENT. */
static void read_new_space(struct mr_scene *scene, const struct mr_v8_format *format,
                           const uint64_t *words, struct mr_v8_space *space)
{
    struct mr_v8_page first;
    uint64_t flags;

    if ((uint32_t)field(words, format->space.is_to_space) == 1)
        space->current = field(words, format->space.is_to_space + sizeof(uint64_t));
    else if (space->first != 0 && mr_v8_read_page(scene, format, space->first, &first) &&
             mr_scene_read_word(scene, first.chunk.start + format->flags, &flags) &&
             !(flags & FROM_PAGE))
        space->used = MR_ABSENT;
}

static int read_space(const struct mr_scene *scene, const struct mr_v8_format *format,
                      uint64_t address, uint64_t words[static SPACE_BYTES / sizeof(uint64_t)],
                      struct mr_v8_space *space)
{
    /* A space may end where its mapping does, so no more is read than the format needs. */
    const size_t last =
        MR_MAX(format->space.paged_used, format->space.is_to_space + sizeof(*words));
    int result = read_words(scene, address, words, last + sizeof(*words));

    if (result < 0)
        return result;
    const uint32_t id = (uint32_t)field(words, SPACE_ID);
    if (id >= MR_COUNT_OF(format->kinds) || format->kinds[id] < MR_V8_NEW)
        return -EINVAL;
    *space = (struct mr_v8_space){
        .kind = format->kinds[id],
        .heap = field(words, SPACE_HEAP),
        .first = field(words, format->space.first),
        .last = field(words, format->space.first + sizeof(uint64_t)),
    };
    return 0;
}

bool mr_v8_read_space(struct mr_scene *scene, const struct mr_v8_format *format, uint64_t address,
                      struct mr_v8_space *space)
{
    uint64_t words[SPACE_BYTES / sizeof(uint64_t)];

    if (read_space(scene, format, address, words, space) < 0)
        return false;
    if (space->kind == MR_V8_NEW)
        read_new_space(scene, format, words, space);
    else if (space->kind >= MR_V8_NEW_LARGE)
        space->used = large_used(words, format->space.large_used);
    else
        space->used = paged_used(words, format->space.paged_used, scene->space->page_size);
    return true;
}

static enum mr_v8_kind kind_of_failure(int error)
{
    return error == -ENODATA ? MR_V8_UNREAD : MR_V8_NO_CHUNK;
}

enum mr_v8_kind mr_v8_read_chunk(struct mr_scene *scene, const struct mr_v8_format *format,
                                 uint64_t address, struct mr_v8_page *page)
{
    uint64_t words[SPACE_BYTES / sizeof(uint64_t)];
    uint64_t descriptor = address;
    struct mr_v8_space space;
    int result = 0;

    if (format->detached)
        result = read_words(scene, address + sizeof(uint64_t), &descriptor, sizeof(descriptor));
    if (result >= 0)
        result = read_page(scene, format, descriptor, page);
    if (result < 0 || page->chunk.start != address)
        return kind_of_failure(result);
    if (page->owner == 0)
        return MR_V8_POOLED;

    /* Some versions leave the last owner in a chunk that they took off its list. */
    const bool alone = page->next == 0 && page->previous == 0;
    result = read_space(scene, format, page->owner, words, &space);
    if (result == -ENODATA)
        return MR_V8_UNREAD;
    if (result < 0 || space.heap != page->heap)
        return alone ? MR_V8_POOLED : MR_V8_NO_CHUNK;
    return alone && space.first != descriptor ? MR_V8_POOLED : space.kind;
}

/* Formats differ little, so every field that we rely on has to make sense. */
static bool fits(struct mr_scene *scene, const struct mr_v8_format *format, uint64_t address)
{
    struct mr_v8_page page;
    struct mr_v8_page next;
    struct mr_v8_space space;

    return mr_v8_read_chunk(scene, format, address, &page) == MR_V8_OLD &&
           page.allocated <= page.area.end - page.area.start &&
           page.high_water >= page.area.start && page.high_water <= page.chunk.end &&
           mr_v8_read_page(scene, format, page.next, &next) && next.previous == page.descriptor &&
           mr_v8_read_space(scene, format, page.owner, &space) && space.used != MR_ABSENT &&
           space.used >= page.allocated;
}

const struct mr_v8_format *mr_v8_find_format(struct mr_scene *scene, uint64_t address)
{
    for (size_t i = 0; i < MR_COUNT_OF(formats); i++) {
        if (fits(scene, &formats[i], address))
            return &formats[i];
    }
    return NULL;
}
