#include "classify/openj9/openj9.h"

#include <stdlib.h>
#include <string.h>

#include "classify/fake_target.h"

/* J9JavaVM has j9ras and a constant, and inherits jitConfig from Base. */
struct blob {
    uint32_t version, sizes, structure_bytes, string_bytes, structure_count;
    struct {
        uint32_t name, superclass, size, member_count, constant_count;
        uint32_t member_name, member_type, member_offset;
        uint32_t constant[3];
    } vm, base;
    char strings[36];
};

static const struct blob whole = {
    .version = 1,
    .sizes = 0x010801,
    .structure_bytes = 2 * sizeof(whole.vm),
    .string_bytes = sizeof(whole.strings),
    .structure_count = 2,
    .vm = {0, 10, 64, 1, 1, 16, 0, 40, {0}},
    .base = {10, UINT32_MAX, 16, 1, 1, 24, 0, 8, {0}},
    .strings = "\10\0J9JavaVM\4\0Base\5\0j9ras\0\11\0jitConfig",
};

static struct mr_vm_field fields[MR_J9_FIELD_COUNT];

/* From a block of just that size, so that a sanitizer sees any read past it. */
static bool parse(const struct blob *blob, size_t size)
{
    unsigned char *copy = malloc(size);

    assert_non_null(copy);
    memcpy(copy, blob, size);
    memset(fields, 0, sizeof(fields));

    bool parsed = mr_j9_parse_ddr(copy, size, fields);
    free(copy);
    return parsed;
}

static void finds_own_and_inherited_members(void **state)
{
    (void)state;
    assert_true(parse(&whole, sizeof(whole)));
    assert_true(fields[MR_J9_VM_RAS].found && fields[MR_J9_VM_JIT].found);
    assert_int_equal(fields[MR_J9_VM_RAS].value, 40);
    assert_int_equal(fields[MR_J9_VM_JIT].value, 8);
    assert_false(fields[MR_J9_VM_GC].found || fields[MR_J9_SIZE_OF_TAG].found);
}

static void refuses_a_blob_that_is_cut_anywhere(void **state)
{
    (void)state;
    for (size_t size = 1; size < sizeof(whole); size++)
        assert_false(parse(&whole, size));
}

static void refuses_other_formats_and_impossible_counts(void **state)
{
    struct blob damaged[] = {whole, whole, whole, whole, whole, whole};

    (void)state;
    damaged[0].version = 2;
    damaged[1].sizes = 0x010401;
    damaged[2].structure_bytes = UINT32_MAX;
    damaged[3].vm.member_count = UINT32_MAX;
    damaged[4].vm.constant_count = UINT32_MAX / 12 + 1;
    damaged[5].vm.name = UINT32_MAX - 1;
    for (size_t i = 0; i < MR_COUNT_OF(damaged); i++)
        assert_false(parse(&damaged[i], sizeof(whole)));
}

static void a_class_that_is_its_own_ancestor_ends_the_search(void **state)
{
    struct blob blob = whole;

    (void)state;
    blob.base.superclass = blob.vm.name;
    assert_true(parse(&blob, sizeof(blob)));
    assert_false(fields[MR_J9_VM_GC].found);
}

static void no_damaged_byte_gives_a_wild_offset(void **state)
{
    (void)state;
    for (size_t at = 0; at < sizeof(whole); at++) {
        for (unsigned bit = 0; bit < 8; bit++) {
            struct blob blob = whole;

            ((unsigned char *)&blob)[at] ^= (unsigned char)(1U << bit);
            parse(&blob, sizeof(blob));
            for (size_t i = 0; i < MR_J9_FIELD_COUNT; i++)
                assert_true(!fields[i].found || fields[i].value < MR_VM_OFFSET_MAX);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_own_and_inherited_members),
        cmocka_unit_test(refuses_a_blob_that_is_cut_anywhere),
        cmocka_unit_test(refuses_other_formats_and_impossible_counts),
        cmocka_unit_test(a_class_that_is_its_own_ancestor_ends_the_search),
        cmocka_unit_test(no_damaged_byte_gives_a_wild_offset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
