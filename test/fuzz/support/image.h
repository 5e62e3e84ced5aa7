/* A sound process, as a fake target whose words the input then patches between samples. */
#pragma once

#include "classify/fake_target.h"
#include "fuzz.h"

#define IMAGE_OBJECTS UINT64_C(0x560000000000) /* where image_new() allocates */

/* A member of one of the runtime's types, for the tables in which it describes itself. */
struct image_member {
    const char *type, *name;
    uint64_t offset, size;
};

struct image {
    struct fake_target *target;
    struct {
        uint64_t *items; /* the words that may be patched */
        size_t count, capacity;
    } places;
    struct {
        struct image_member *items;
        size_t count, capacity;
    } members;
    uint64_t objects_bytes, mappings_end;
};

/* `check` is given the image as it was built, and proves that the walks get to its far ends. */
struct image_kind {
    void (*build)(struct image *image);
    void (*check)(const struct fake_target *target);
};

/* If a harness sets this, it is called for each patched image, after the last classification. */
extern void (*image_examine)(struct fake_target *target);

/* The first byte picks a kind, and patches follow. Without them, every kind is checked. */
void image_fuzz(const struct image_kind *kinds, size_t count, const uint8_t *data, size_t size);

/* Writes words that may be patched. Returns `address`. */
uint64_t image_put(struct image *image, uint64_t address, const uint64_t *words, size_t count);
#define PUT(image, address, ...)                               \
    image_put(image, address, (const uint64_t[]){__VA_ARGS__}, \
              MR_COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

/* Each of these returns the address of something new. A mapping has its first page resident. */
uint64_t image_new(struct image *image, uint64_t size);
uint64_t image_string(struct image *image, const char *text);
uint64_t image_map(struct image *image, uint64_t size, unsigned flags);

/* A member gets its offset when it is first used. */
uint64_t image_offset(struct image *image, const char *type, const char *name, uint64_t size);
#define INNER(image, object, type, name, size) ((object) + image_offset(image, #type, #name, size))
#define SET(image, object, type, name, value) PUT(image, INNER(image, object, type, name, 8), value)

bool image_has_label(const struct fake_target *target, const char *label);
