/* Mappings that their program named. Each known one lies above a guard page, as a stack would. */
#include "classify/fake_target.h"

#include "base/macros.h"

static const struct {
    const char *name;
    enum mr_category category;
} cases[] = {
    {"[anon:libc_malloc]", MR_MALLOC_ARENAS},
    {"[anon:scudo:primary]", MR_MALLOC_ARENAS},
    {"[anon:scudo:secondary]", MR_MALLOC_LARGE},
    {"[anon:dalvik-main space (region space)]", MR_HEAP},
    {"[anon:dalvik-free list large object space]", MR_HEAP},
    {"[anon:dalvik-free list large object space allocation info map]", MR_RUNTIME_OTHER},
    {"[anon:dalvik-LinearAlloc]", MR_CLASS_SEGMENTS},
    {"[anon:stack_and_tls:4242]", MR_THREAD_STACKS},
    {"[anon:Ruby:GC:default:heap_page_body_allocate]", MR_HEAP},
    {"[anon:Ruby:rb_yjit_reserve_addr_space:fallback]", MR_CODE_CACHE},
    {"[anon:Ruby:Init_default_shapes:shape_list]", MR_RUNTIME_OTHER},
    {"[anon: Go: heap]", MR_HEAP},
    {"[anon: Go: heap index]", MR_GC_DATA},
    {"[anon: Go: immortal metadata]", MR_RUNTIME_OTHER},
    {"[anon: glibc: malloc arena]", MR_MALLOC_ARENAS},
    {"[anon: glibc: malloc]", MR_MALLOC_LARGE},
    {"[anon: glibc: pthread stack: 77]", MR_THREAD_STACKS},
    {"[anon:mimalloc]", MR_MALLOC_ARENAS},
    {"[anon:mimalloc test]", MR_UNKNOWN},
    {"[anon:my cache]", MR_UNKNOWN},
};

static void a_name_gives_the_category(void **state)
{
    struct fake_target *target = *state;

    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        const uint64_t start = FAKE_BASE + i * 2 * MR_MIB;

        if (cases[i].category != MR_UNKNOWN)
            fake_map(target, start - FAKE_PAGE, FAKE_PAGE, MR_MAP_HAS_VMFLAGS, "");
        fake_map(target, start, MR_MIB, FAKE_RW | MR_MAP_HAS_VMFLAGS, cases[i].name);
        fake_touch(target, start, FAKE_PAGE);
    }
    for (int saved = 0; saved < 2; saved++) {
        target->saved = saved;
        fake_classify(target, true);
        for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
            const struct mr_range *range = fake_range_at(target, FAKE_BASE + i * 2 * MR_MIB);

            assert_int_equal(range->category, cases[i].category);
            if (range->category == MR_UNKNOWN)
                assert_string_equal(range->label, cases[i].name);
            else
                assert_int_equal(range->evidence, MR_EVIDENCE_NAME);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {FAKE_TEST(a_name_gives_the_category)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
