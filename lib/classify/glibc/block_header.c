/*
 * A header is two words: its offset in the mapping, and the size of the rest with the IS_MMAPPED
 * bit. From glibc 2.43 that size leaves the two words out. An aligned block has a second header
 * right below the aligned address, and realloc updates only that one.
 */
#include "classify/glibc/block_header.h"

#define IS_MMAPPED 2
#define ALIGNMENT_MAX 4096 /* a second header further in would cost more reads */

static bool parse(const uint64_t words[2], uint64_t offset, uint64_t page_size,
                  struct mr_glibc_block_header *header)
{
    const uint64_t size = offset + words[1] - IS_MMAPPED;
    const bool omits_self = (size + MR_GLIBC_CHUNK_HEADER) % page_size == 0;

    if (words[0] != offset || (!omits_self && size % page_size != 0))
        return false;
    *header = (struct mr_glibc_block_header){omits_self ? size + MR_GLIBC_CHUNK_HEADER : size,
                                             omits_self};
    return true;
}

bool mr_glibc_may_start_block(const uint64_t words[2], uint64_t page_size)
{
    return parse(words, 0, page_size, &(struct mr_glibc_block_header){0});
}

int mr_glibc_read_block_header(const struct mr_scene *scene, uint64_t address,
                               struct mr_glibc_block_header *header)
{
    const uint64_t page_size = scene->space->page_size;
    uint64_t words[ALIGNMENT_MAX / sizeof(uint64_t)];
    int result = scene->view->read(scene->view->context, address, words, sizeof(words));

    *header = (struct mr_glibc_block_header){0};
    if (result < 0 || !parse(words, 0, page_size, header))
        return result;
    for (size_t alignment = 32; alignment <= ALIGNMENT_MAX; alignment *= 2) {
        const size_t offset = alignment - MR_GLIBC_CHUNK_HEADER;

        if (parse(words + offset / sizeof(*words), offset, page_size, header))
            break;
    }
    return 0;
}
