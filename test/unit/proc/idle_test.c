/* Idle-page tracking, which many kernels lack, with files in place of the kernel's three. */
#include "proc/pages/idle.h"

#include <linux/kernel-page-flags.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/containers.h"

#define PAGE UINT64_C(4096)
#define PAGES 16
#define OWN (MR_PAGE_PRESENT | MR_PAGE_EXCLUSIVE)

static void put(int fd, uint64_t index, uint64_t word)
{
    assert_int_equal(pwrite(fd, &word, sizeof word, (off_t)(index * sizeof word)), sizeof word);
}

static uint64_t get(int fd, uint64_t index)
{
    uint64_t word = 0;

    assert_true(pread(fd, &word, sizeof word, (off_t)(index * sizeof word)) >= 0);
    return word;
}

static void marks_own_frames_and_judges_a_folio_by_its_head(void **state)
{
    static const uint64_t entries[PAGES] = {
        OWN | 65,             /* idle */
        OWN | 66,             /* used */
        MR_PAGE_PRESENT | 67, /* shared */
        OWN | 70000,          /* idle, and far away */
        OWN | 128,
        OWN | 129,
        OWN | 130,
        OWN | 131, /* an idle folio */
        OWN | 136,
        OWN | 137,
        OWN | 138,
        OWN | 139, /* a used one */
        OWN | 135, /* the end of the idle one, mapped apart */
        0,         /* comes in during the watch */
        OWN | 68,  /* not selected */
    };
    static const struct mr_span expected[] = {
        {0, PAGE}, {3 * PAGE, 8 * PAGE}, {12 * PAGE, 13 * PAGE}};
    MR_CLEANUP(mr_pagemap_close)
    struct mr_pagemap pagemap = {.fd = memfd_create("pagemap", MFD_CLOEXEC), .page_size = PAGE};
    MR_CLEANUP(mr_idle_close)
    struct mr_idle idle = {
        .pagemap = &pagemap,
        .bitmap_fd = memfd_create("bitmap", MFD_CLOEXEC),
        .flags_fd = memfd_create("kpageflags", MFD_CLOEXEC),
    };
    MR_CLEANUP(mr_spans_free) struct mr_spans unused = {0};
    struct mr_span selected = {0, 14 * PAGE};
    const struct mr_spans spans = {&selected, 1, 1};

    (void)state;
    for (size_t i = 0; i < PAGES; i++)
        put(pagemap.fd, i, entries[i]);
    for (uint64_t frame = 129; frame < 140; frame++)
        put(idle.flags_fd, frame, frame == 136 ? 0 : 1U << KPF_COMPOUND_TAIL);

    assert_int_equal(mr_idle_mark(&idle, &spans), 0);
    assert_int_equal(idle.method, MR_IDLE_PAGE_IDLE);
    assert_int_equal(get(idle.bitmap_fd, 1), 1 << 1 | 1 << 2);
    assert_int_equal(get(idle.bitmap_fd, 70000 / 64), UINT64_C(1) << 70000 % 64);

    /* The kernel keeps no bit for a tail. Frame 69 is idle by another's marking. */
    put(idle.bitmap_fd, 1, 1 << 1 | 1 << 5);
    put(idle.bitmap_fd, 2, 1);
    put(pagemap.fd, 13, OWN | 69);

    assert_int_equal(mr_idle_find(&idle, &spans, &unused), 0);
    assert_int_equal(unused.count, MR_COUNT_OF(expected));
    assert_memory_equal(unused.items, expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_own_frames_and_judges_a_folio_by_its_head),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
