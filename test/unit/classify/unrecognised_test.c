/* Where the memory of a runtime or an allocator is not found, its categories are null. */
#include "classify/fake_target.h"

#include "base/macros.h"
#include "classify/classifier.h"

#define LIBRARY (FAKE_BASE + 64 * MR_GIB)
#define BREAK UINT64_C(0x550000000000)

#define HEAP MR_CATEGORY_BIT(MR_HEAP)
#define CODE MR_CATEGORY_BIT(MR_CODE_CACHE)
#define CLASSES MR_CATEGORY_BIT(MR_CLASS_SEGMENTS)
#define GC_DATA MR_CATEGORY_BIT(MR_GC_DATA)
#define ARENAS MR_CATEGORY_BIT(MR_MALLOC_ARENAS)
#define MALLOC (ARENAS | MR_CATEGORY_BIT(MR_MALLOC_LARGE))

static const struct {
    const char *module, *warning;
    unsigned nulls;
    bool may_be_in_malloc;
} cases[] = {
    {"/jdk/lib/server/libjvm.so", "hotspot_unrecognised", HEAP | CODE | CLASSES | GC_DATA, false},
    {"/jdk/lib/default/libj9vm29.so", "openj9_unrecognised", HEAP | CLASSES | GC_DATA, false},
    {"/lib/libnode.so.108", "v8_unrecognised", HEAP | CODE, false},
    {"/lib/libjemalloc.so.1", "allocator_unrecognised", MALLOC, false},
    {"/lib/libtcmalloc.so.4", "allocator_unrecognised", MALLOC, false},
    {"/lib/libmimalloc.so.1", "allocator_unrecognised", MALLOC, false},
    {"/lib/ld-musl-x86_64.so.1", "allocator_unrecognised", MALLOC, false},
    {"/bin/python3.15", "python_unrecognised", ARENAS, false},
    {"/lib/libruby-3.1.so.3.1.2", "ruby_unrecognised", HEAP, true},
    {"/bin/ruby3.4", "ruby_unrecognised", HEAP, true},
    {"/dotnet/libcoreclr.so", "dotnet_unrecognised", HEAP | MR_CATEGORY_BIT(MR_GC_DATA), false},
    {"/bin/rubyfmt", NULL, 0, false},
    {"/lib/libpython3.11.so.1.0", NULL, 0, false},
};

static unsigned nulls_of(const struct fake_target *target)
{
    unsigned nulls = 0;

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (!target->layout.unrecognised[i])
            continue;
        assert_int_equal(target->layout.reserved[i], 0);
        nulls |= MR_CATEGORY_BIT(i);
    }
    return nulls;
}

static void add_memory(struct fake_target *target, uint64_t start, uint64_t size, const char *name)
{
    fake_map(target, start, size, FAKE_RW | MR_MAP_HAS_VMFLAGS, name);
    fake_touch(target, start, size);
}

static void each_is_null_once_it_has_memory_that_nothing_explains(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * MR_COUNT_OF(cases); i++) {
        const __typeof__(cases[0]) *expected = &cases[i / 2];
        void *made = NULL;

        assert_int_equal(fake_setup(&made), 0);
        struct fake_target *target = made;

        target->saved = i % 2;
        fake_library(target, LIBRARY, expected->module, NULL, 0);
        fake_classify(target, true);
        assert_int_equal(nulls_of(target), expected->may_be_in_malloc ? expected->nulls : 0);

        add_memory(target, FAKE_BASE, 3 * MR_MIB, "");
        fake_classify(target, true);
        assert_int_equal(nulls_of(target), expected->nulls);
        assert_int_equal(fake_rss(target, MR_UNKNOWN), 3 * MR_MIB);
        if (expected->warning)
            assert_true(fake_has_warning(target, expected->warning));
        fake_teardown(&made);
    }
}

static void go_is_known_by_the_address_of_its_heap(void **state)
{
    struct fake_target *target = *state;

    add_memory(target, UINT64_C(0xc000000000), 4 * MR_MIB, "");
    fake_classify(target, true);
    assert_int_equal(nulls_of(target), HEAP | GC_DATA | MR_CATEGORY_BIT(MR_RUNTIME_OTHER));
    assert_true(fake_has_warning(target, "go_unrecognised"));
}

static void a_malloc_that_is_nearly_all_found_stays_measured(void **state)
{
    struct fake_target *target = *state;

    target->saved = true;
    fake_library(target, LIBRARY, "/lib/libtcmalloc.so.4", NULL, 0);
    add_memory(target, BREAK, 32 * MR_MIB, "[heap]");
    add_memory(target, FAKE_BASE, 2 * MR_MIB, "");
    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_MALLOC_ARENAS), 32 * MR_MIB);

    add_memory(target, FAKE_BASE + MR_GIB, 8 * MR_MIB, "");
    fake_classify(target, true);
    assert_int_equal(nulls_of(target), MALLOC);
    assert_int_equal(fake_rss(target, MR_UNKNOWN), 42 * MR_MIB);
}

static void a_ruby_that_names_its_pages_has_a_heap(void **state)
{
    struct fake_target *target = *state;

    fake_library(target, LIBRARY, "/lib/libruby.so.3.4", NULL, 0);
    add_memory(target, FAKE_BASE, 2 * MR_MIB, "[anon:Ruby:GC:default:heap_page_body_allocate]");
    fake_classify(target, true);
    assert_int_equal(nulls_of(target), 0);
    assert_int_equal(fake_rss(target, MR_HEAP), 2 * MR_MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_is_null_once_it_has_memory_that_nothing_explains),
        FAKE_TEST(go_is_known_by_the_address_of_its_heap),
        FAKE_TEST(a_malloc_that_is_nearly_all_found_stays_measured),
        FAKE_TEST(a_ruby_that_names_its_pages_has_a_heap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
