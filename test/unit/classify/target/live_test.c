/* The target is this process, so every answer can be checked against the real thing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "classify/target/access.h"
#include "proc/elf.h"
#include "proc/pages/pagemap.h"

static struct mr_process self;
static struct mr_live_target *live;
static const struct mr_target_access *target;
static struct mr_space space;
static size_t page;

static int open_self(void **state)
{
    (void)state;
    page = (size_t)getpagesize();
    if (mr_process_open(&self, getpid(), NULL) < 0 || mr_live_target_new(&live, &self) < 0)
        return -1;
    target = mr_live_target_access(live);
    return 0;
}

static int close_self(void **state)
{
    (void)state;
    mr_live_target_freep(&live);
    mr_process_close(&self);
    mr_space_free(&space);
    return 0;
}

static bool begin(void)
{
    bool is_new_space;
    assert_int_equal(mr_live_target_begin(live, NULL, &space, &is_new_space), 0);
    return is_new_space;
}

static char *map_anonymous(size_t pages)
{
    char *base =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(base, MAP_FAILED);
    madvise(base, pages * page, MADV_NOHUGEPAGE);
    return base;
}

static bool is_in_core(void *address)
{
    unsigned char state;
    assert_int_equal(mincore(address, page, &state), 0);
    return state & 1;
}

static void only_the_first_sample_has_a_new_address_space(void **state)
{
    (void)state;
    assert_true(begin());
    assert_int_equal(mr_live_target_end(live), 0);
    assert_false(begin());
}

static void reading_faults_nothing_in(void **state)
{
    char bytes[4];
    char *own = map_anonymous(3);
    char *shared = mmap(NULL, page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    (void)state;
    own[page - 2] = 'a';
    own[page - 1] = 'b';
    own[2 * page] = 'c';
    mprotect(own + 2 * page, page, PROT_NONE);
    begin();

    assert_true(target->readable);
    assert_int_equal(target->read(target->context, (uintptr_t)own + page - 2, bytes, 4), 0);
    assert_memory_equal(bytes, "ab\0\0", 4);
    assert_false(is_in_core(own + page));
    assert_int_equal(target->read(target->context, (uintptr_t)shared, bytes, 4), -ENODATA);
    assert_false(is_in_core(shared));
    assert_int_equal(target->read(target->context, (uintptr_t)own + 2 * page - 2, bytes, 4),
                     -EFAULT);
    assert_int_equal(target->read(target->context, 8, bytes, 4), -EFAULT);
    assert_int_equal(target->read(target->context, UINT64_MAX - 1, bytes, 4), -EFAULT);
    assert_true(
        target->is_tmpfs(target->context, mr_space_find(&space, (uintptr_t)shared)->device));
}

static void both_ways_find_the_written_pages_and_no_zero_page(void **state)
{
    const size_t count = 768; /* a whole number of the scan's batches */
    volatile char *base = map_anonymous(3 * count);
    struct mr_span span = {(uintptr_t)base, (uintptr_t)base + 3 * count * page};
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    MR_CLEANUP(mr_pagemap_close) struct mr_pagemap pagemap = MR_PAGEMAP_NONE;
    (void)state;
    for (size_t i = 0; i < count; i++)
        base[3 * i * page] = (char)(base[(3 * i + 1) * page] + 1);
    assert_int_equal(mr_pagemap_open(&pagemap, &self), 0);

    for (int way = 0; way < 2; way++, pagemap.can_scan = false) {
        assert_int_equal(mr_pagemap_find(&pagemap, span, MR_PAGE_PRESENT, true, &runs), 0);
        assert_int_equal(runs.count, count);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(runs.items[i].start, span.start + 3 * i * page);
            assert_int_equal(runs.items[i].end, span.start + (3 * i + 1) * page);
        }
        struct mr_span inside = {span.start + 10, span.start + 20};
        assert_int_equal(mr_pagemap_find(&pagemap, inside, MR_PAGE_PRESENT, true, &runs), 0);
        assert_int_equal(runs.count, 1);
        assert_memory_equal(runs.items, &inside, sizeof inside);
    }
}

static void symbols_lead_to_their_variables(void **state)
{
    struct mr_elf_symbol symbols[] = {{.name = "no_such_symbol"}, {.name = "space"}};
    struct mr_elf_image image;
    (void)state;
    begin();
    const struct mr_mapping *first = mr_space_find(&space, getauxval(AT_PHDR));
    MR_CLEANUP(mr_closep) int fd = target->open_mapped(target->context, first);
    assert_int_equal(mr_elf_read_image(fd, &image), 0);
    assert_true(image.segments[image.count - 1].writable);
    assert_int_equal(mr_elf_find_symbols(fd, symbols, MR_COUNT_OF(symbols)), 1);
    assert_int_equal(symbols[0].address, 0);
    assert_int_equal(first->start - image.segments[0].address + symbols[1].address,
                     (uintptr_t)&space);

    struct mr_mapping replaced = *first;
    replaced.inode++;
    assert_int_equal(target->open_mapped(target->context, &replaced), -ENOENT);
}

static void only_regular_files_are_opened(void **state)
{
    struct mr_elf_image image;
    (void)state;
    begin();
    assert_int_equal(target->open_path(target->context, "/dev/null"), -EINVAL);
    MR_CLEANUP(mr_closep) int fd = target->open_path(target->context, "/etc/passwd");
    assert_true(fd >= 0);
    assert_int_equal(mr_elf_read_image(fd, &image), -ENOEXEC);
}

static void a_late_name_is_picked_up(void **state)
{
    (void)state;
    begin();
    const struct mr_tasks *threads = target->threads(target->context);
    assert_int_equal(threads->count, 1);
    assert_int_equal(threads->items[0].tid, getpid());
    assert_non_null(mr_space_find(&space, threads->items[0].robust_list));

    prctl(PR_SET_NAME, "fifteen letters");
    begin();
    assert_string_equal(target->threads(target->context)->items[0].name, "fifteen letters");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_self, close_self)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_first_sample_has_a_new_address_space),
        TEST(reading_faults_nothing_in),
        TEST(both_ways_find_the_written_pages_and_no_zero_page),
        TEST(symbols_lead_to_their_variables),
        TEST(only_regular_files_are_opened),
        TEST(a_late_name_is_picked_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
