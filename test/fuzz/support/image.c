#include "image.h"

#include "classify/glibc/blocks.h"
#include "layout.h"
#include "patch.h"

#define OBJECTS_BYTES MR_MIB
#define MAPPINGS UINT64_C(0x7e0000000000)

void (*image_examine)(struct fake_target *target);

uint64_t image_put(struct image *image, uint64_t address, const uint64_t *words, size_t count)
{
    assert(MR_RESERVE(&image->places, image->places.count + count));
    for (size_t i = 0; i < count; i++)
        image->places.items[image->places.count++] = address + i * sizeof(*words);
    fake_write(image->target, address, words, count * sizeof(*words));
    return address;
}

uint64_t image_new(struct image *image, uint64_t size)
{
    const uint64_t address = IMAGE_OBJECTS + 16 + image->objects_bytes;

    if (image->objects_bytes == 0)
        fake_map(image->target, IMAGE_OBJECTS, OBJECTS_BYTES, FAKE_RW, "");
    image->objects_bytes += (size + 15) / 16 * 16;
    return address;
}

uint64_t image_string(struct image *image, const char *text)
{
    const uint64_t address = image_new(image, strlen(text) + 1);

    fake_write(image->target, address, text, strlen(text));
    return address;
}

uint64_t image_map(struct image *image, uint64_t size, unsigned flags)
{
    const uint64_t start = MAPPINGS + image->mappings_end;

    image->mappings_end += (size / MR_GIB + 1) * MR_GIB;
    fake_map(image->target, start, size, flags, "");
    fake_touch(image->target, start, FAKE_PAGE);
    return start;
}

uint64_t image_offset(struct image *image, const char *type, const char *name, uint64_t size)
{
    uint64_t offset = 0;

    MR_FOR_EACH(member, &image->members) {
        if (strcmp(member->type, type) != 0)
            continue;
        if (strcmp(member->name, name) == 0)
            return member->offset;
        offset += member->size;
    }

    struct image_member *added = MR_PUSH(&image->members);
    assert(added);
    *added = (struct image_member){type, name, offset, size};
    return offset;
}

bool image_has_label(const struct fake_target *target, const char *label)
{
    MR_FOR_EACH(range, &target->layout.ranges) {
        if (strcmp(range->label, label) == 0)
            return true;
    }
    return false;
}

static struct image build(const struct image_kind *kind)
{
    void *target = NULL;

    fake_setup(&target);

    struct image image = {.target = target};
    image.target->generations = true;
    kind->build(&image);
    return image;
}

static void image_free(struct image *image)
{
    fake_teardown(&(void *){image->target});
    free(image->places.items);
    free(image->members.items);
}

/* fake_classify() asserts that the ranges tile the mappings, and that the categories add up. */
static void classify(struct fake_target *target, bool thorough)
{
    fake_classify(target, thorough);

    /* An image has a few hundred words. A walk that takes more than this is going in circles. */
    assert(target->reads < (thorough ? 30000 : 8000));
}

static uint64_t word_at(struct fake_target *target, uint64_t address)
{
    uint64_t word = 0;

    target->access.read(target->access.context, address, &word, sizeof(word));
    return word;
}

/* The other values of a patch's action change a word where it is. */
enum action {
    COPY_WORD, /* which makes cycles, and lists that meet */
    COPY_NEAR_WORD,
    POINT_AT_WORD,
    POINT_AT_EDGE,
    CHANGE_NEIGHBOUR,
    SWAP_OUT,
    FLIP_MAPPING_FLAG,
    FLIP_ACCESS,
    SAMPLE,
    ACTION_COUNT = 16
};

static void apply(struct image *image, const struct patch *patch)
{
    struct fake_target *target = image->target;
    const uint64_t *places = image->places.items;
    const uint64_t other = places[patch->number % image->places.count];
    struct mr_mapping *mapping = &target->space.items[patch->number % target->space.count];
    uint64_t at = places[patch->place % image->places.count];

    switch (patch->action % ACTION_COUNT) {
    case COPY_WORD:
        fake_write_word(target, at, word_at(target, other));
        break;
    case COPY_NEAR_WORD:
        fake_write_word(
            target, at,
            word_at(target, places[(patch->place + patch->number % 16 - 8) % image->places.count]));
        break;
    case POINT_AT_WORD:
        fake_write_word(target, at, (patch->change % 2 ? at : other) - patch->change / 2 % 8 * 8U);
        break;
    case POINT_AT_EDGE:
        fake_write_word(target, at,
                        (patch->change % 2 ? mapping->start : mapping->end) -
                            patch->change / 2 % 4 * 8U);
        break;
    case SWAP_OUT:
        fake_swap_out(target, at, 1);
        break;
    case FLIP_MAPPING_FLAG:
        mapping->flags ^= 1U << patch->change % 16;
        break;
    case FLIP_ACCESS:
        *(patch->change % 4 ? &target->no_pagemap : &target->access.readable) ^= true;
        break;
    case SAMPLE:
        classify(target, false);
        break;
    case CHANGE_NEIGHBOUR:
        at =
            at - at % FAKE_PAGE + (at + patch->action / ACTION_COUNT * 8U - 64) % FAKE_PAGE / 8 * 8;
        __attribute__((fallthrough));
    default:
        fake_write_word(target, at, patch_word(patch, word_at(target, at)));
    }
}

static void check_sound(const struct image_kind *kind)
{
    MR_CLEANUP(image_free) struct image image = build(kind);

    classify(image.target, true);
    kind->check(image.target);
}

static void check_block(void *context, const struct mr_block *block)
{
    (void)context;
    assert(block->size >= sizeof(uint64_t));
}

static void check_skipped(void *context, struct mr_span span)
{
    (void)context;
    assert(span.start < span.end);
}

/* A census of a damaged heap must end too. An image without glibc has no blocks. */
static void count_blocks(const struct fake_target *target)
{
    struct mr_classify_state *state = fake_state(target);

    assert(mr_glibc_each_block(mr_classify_context(state), mr_classify_glibc(state),
                               &(struct mr_block_visitor){NULL, check_block, check_skipped}) == 0);
}

static void check_patched(const struct image_kind *kind, const uint8_t *data, size_t size)
{
    MR_CLEANUP(image_free) struct image image = build(kind);

    for (struct patch patch; patch_next(&patch, &data, &size);)
        apply(&image, &patch);
    classify(image.target, false);
    classify(image.target, true);
    fuzz_check_snapshot(&image.target->space, &image.target->layout);
    count_blocks(image.target);
    if (image_examine)
        image_examine(image.target);
}

static int lowest_free_descriptor(void)
{
    const int fd = dup(STDOUT_FILENO);

    close(fd);
    return fd;
}

void image_fuzz(const struct image_kind *kinds, size_t count, const uint8_t *data, size_t size)
{
    const int descriptor = lowest_free_descriptor();

    for (size_t i = 0; size <= 1 && i < count; i++)
        check_sound(&kinds[i]);
    if (size > 1)
        check_patched(&kinds[data[0] % count], data + 1, size - 1);
    assert(lowest_free_descriptor() == descriptor);
}
