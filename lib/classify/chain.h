/*
 * Follows a runtime's structures by the offsets that the runtime itself publishes. A step that
 * fails gives 0 and sets `failed`, so a chain of steps needs one check, at its end. Pass a chain by
 * value to keep a failure local.
 */
#pragma once

#include "classify/classifier.h"

/* No structure that we follow is larger, so a greater offset is garbage. */
#define MR_CHAIN_OFFSET_MAX (1 << 20)

struct mr_field {
    bool found;
    uint64_t place; /* a member's offset, a static field's address, or a type's size */
};

struct mr_chain {
    struct mr_scene *scene;
    const struct mr_field *fields; /* indexed by an enum of the runtime's module */
    bool failed;
};

bool mr_chain_has(const struct mr_chain *chain, size_t field);

/* The address of a field. For a static field or a type's size, `object` is 0. */
uint64_t mr_chain_address(struct mr_chain *chain, uint64_t object, size_t field);

/* The value of a field of 64 or 32 bits. */
uint64_t mr_chain_word(struct mr_chain *chain, uint64_t object, size_t field);
int32_t mr_chain_int(struct mr_chain *chain, uint64_t object, size_t field);

uint64_t mr_chain_word_at(struct mr_chain *chain, uint64_t address);
void mr_chain_read(struct mr_chain *chain, uint64_t address, void *bytes, size_t length);

/* The start of an object in one read, where a long walk wants several fields of each. */
struct mr_object {
    unsigned char bytes[256];
    size_t length;
};

void mr_object_read(struct mr_chain *chain, struct mr_object *object, uint64_t address,
                    size_t length);

/* An unsigned field of 1, 4 or 8 bytes, in a structure that starts `base` bytes into the object. */
uint64_t mr_object_field(struct mr_chain *chain, const struct mr_object *object, uint64_t base,
                         size_t field, size_t size);
