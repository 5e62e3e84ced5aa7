/* What the first bytes of a block say of its type. */
#pragma once

#include "classify/glibc/blocks.h"
#include "leaks/code.h"

enum mr_type_evidence {
    MR_TYPE_UNKNOWN,
    MR_TYPE_TEXT,
    MR_TYPE_VTABLE,
    MR_TYPE_FUNCTION,
    MR_TYPE_EVIDENCE_COUNT
};

struct mr_type {
    enum mr_type_evidence evidence;
    uint64_t frame;   /* for the naming: of the function, or within the vtable */
    char symbol[256]; /* the mangled name in the class's type_info; "" if there is none */
};

/* A type has a number: MR_TYPE_UNKNOWN, MR_TYPE_TEXT, or from this one on a vtable or function. */
enum {
    MR_FIRST_NAMED_TYPE = MR_TYPE_TEXT + 1
};

/* Set `code`, and zero the rest. */
struct mr_types {
    struct mr_code *code;

    /* The rest is private. */
    struct mr_type *items;
    size_t count, capacity;
    struct mr_index addresses;         /* in modules, that blocks have pointed to */
    MR_COUNTS_TABLE(uint32_t) numbers; /* the type for each of those */
};

void mr_types_free(struct mr_types *types);
uint32_t mr_types_of_block(struct mr_types *types, const struct mr_block *block);
enum mr_type_evidence mr_types_evidence(const struct mr_types *types, uint32_t number);

/* Sets `*name` to a new string, or to NULL if the type has none. Returns 0 or -ENOMEM. */
int mr_types_name(struct mr_types *types, uint32_t number, char **name);
