#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"
#include "proc/maps/smaps.h"

#define FIELDS "Rss: 4 kB\nPss: 2 kB\nVmFlags: rd wr\n"
#define FIRST "1000-3000 rw-p 00000000 00:00 0\n" FIELDS
#define SECOND_HEADER "00004000-00006000 rw-p 00000000 00:00 0   [stack]\n"
#define SECOND SECOND_HEADER FIELDS
#define PROGRAM_ROW "0000000000400000 8 4 0 r-x-- app\n"
#define STACK_ROW "00007ffc00000000 132 12 12 rw---   [ stack ]\n"
#define HEADING "Address Perm Offset Device Inode Size Rss Pss     VmFlags Mapping\n"

static struct mr_space space;
static struct mr_warnings warnings;
static struct mr_error error;

static int load(const char *text)
{
    MR_CLEANUP(mr_closep) int fd = memfd_create("smaps", MFD_CLOEXEC);
    char path[32];
    assert_int_equal(mr_io_write_all(fd, text, strlen(text)), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    mr_warnings_free(&warnings);
    return mr_smaps_load(path, &space, &warnings, &error);
}

static void fields_are_matched_by_key(void **state)
{
    (void)state;
    assert_int_equal(
        load("7f0000000000-7f0000400000 r-xs 00026000 103:0a 1837   /a b\\012c (deleted)\n"
             "KernelPageSize: 64 kB\nPss_Dirty: 9 kB\nPss: 12 kB\nNovel: yes\n"
             "Rss:\t16 kB\nShared_Hugetlb: 4 kB\nPrivate_Hugetlb: 8 kB\n"
             "VmFlags: rd lo zz nhx pf \n"),
        0);
    const struct mr_mapping *mapping = space.items;
    assert_int_equal(space.count, 1);
    assert_int_equal(space.page_size, 64 * MR_KIB);
    assert_int_equal(mapping->start, 0x7f0000000000);
    assert_int_equal(mapping->end, 0x7f0000400000);
    assert_int_equal(mapping->offset, 0x26000);
    assert_int_equal(mapping->device, makedev(0x103, 10));
    assert_int_equal(mapping->inode, 1837);
    assert_string_equal(mapping->name, "/a b\nc");
    assert_int_equal(mapping->flags, MR_MAP_READ | MR_MAP_EXEC | MR_MAP_SHARED | MR_MAP_DELETED |
                                         MR_MAP_HAS_VMFLAGS | MR_MAP_LOCKED | MR_MAP_DEVICE);
    assert_int_equal(mapping->rss, 16 * MR_KIB);
    assert_int_equal(mapping->pss, 12 * MR_KIB);
    assert_int_equal(mapping->hugetlb, 12 * MR_KIB);
    assert_int_equal(mapping->swap, MR_ABSENT);
    assert_int_equal(mapping->uss, MR_ABSENT);
}

static void copies_as_people_save_them_read_alike(void **state)
{
    static const char *const copies[] = {
        FIRST SECOND,
        "\n" FIRST "\n\n" SECOND "\n",
        FIRST
        "  4000-6000\tRW-P 00000000 00:00 0 [stack]  \r\n RSS: 4 KB \r\npss: 2 kb\r\nVmFlags:",
    };
    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(copies); i++) {
        assert_int_equal(load(copies[i]), 0);
        assert_int_equal(space.count, 2);
        assert_string_equal(space.items[1].name, "[stack]");
        assert_int_equal(space.items[1].rss, 4 * MR_KIB);
        assert_int_equal(space.items[1].pss, 2 * MR_KIB);
    }
}

static void faults_name_their_line_and_cause(void **state)
{
    static const struct {
        const char *text, *line, *cause;
    } cases[] = {
        {"", ":1: ", "empty"},
        {"me@db:~$ cat /proc/7/smaps\n" FIRST, ":1: ", "other text"},
        {"Note: after the fix\n" FIRST, ":1: ", "other text"},
        {"2024: after the fix\n" FIRST, ":1: ", "other text"},
        {FIRST "--More--\n" SECOND, ":5: ", "other text"},
        {FIRST "me@db:~$ ", ":5: ", "other text"},
        {PROGRAM_ROW "me@db:~$ ", ":2: ", "other text"},
        {"hello\n", ":1: ", "not a line of smaps"},
        {"Name:\tcat\nUmask:\t0022\nState:\tR\nTgid:\t7\nPid:\t7\n", ":1: ", "not a line of smaps"},
        {"1000-3000 rw-p 00000000 00:00 0\n" SECOND_HEADER, ":1: ", "looks like maps"},
        {"1000-3000 ---p 00000000 00:00 0 [rollup]\nRss: 4 kB\n", ":1: ", "smaps_rollup"},
        {FIRST SECOND_HEADER "Rss: 4", ":6: ", "cut off"},
        {FIRST "00004000-000", ":5: ", "cut off"},
        {FIRST SECOND_HEADER "Rss: -4 kB\n", ":6: ", "expected a size"},
        {FIRST SECOND_HEADER "Rss: 99999999999999999999 kB\n", ":6: ", "expected a size"},
        {FIRST SECOND_HEADER "Rss: 12 kB\nPss: 2 kB\nVmFlags:\n", ":5: ", "smaller than"},
        {FIELDS, ":1: ", "start of the file"},
        {FIRST SECOND_HEADER "/wrapped/path\n" FIELDS, ":6: ", "not a line of smaps"},
        {FIRST "> 7f0000000000-7f0000001000 rw-p 00000000 00:00 0\n", ":5: ", "damaged"},
        {FIRST SECOND_HEADER "7000-8000 rw-p 00000000 00:00 0\n" FIELDS, ":5: ", "no Rss"},
        {"7: app\n0000000000400000 8K r-x-- app\n", ":2: ", "Plain pmap has no RSS"},
        {"00400000 r-xp 00000000 fe:00 7 8 4 4 app\n", ":1: ", "heading"},
        {PROGRAM_ROW "00007ffc00000000 132 1x 12 rw--- [ stack ]\n", ":2: ", "damaged"},
        {PROGRAM_ROW "00007ffc00000000 132 12 12 rw--- [ st", ":2: ", "cut off"},
        {HEADING "00400000 r-xp 00000000 fe:00 7 8 4\n4 rd ex app\n", ":2: ", "wrapped"},
        {PROGRAM_ROW STACK_ROW STACK_ROW, ":3: ", "one process"},
        {PROGRAM_ROW PROGRAM_ROW, ": ", "address 400000"},
        {"0000000000500000 4 4 4 rw--- [ \033[31manon\033[m ]\n", ":1: ", "colour codes"},
        {FIRST PROGRAM_ROW, ":5: ", "both"},
        {FIRST FIELDS, ":5: ", "first line is missing"},
        {FIRST SECOND FIRST, ":9: ", "backwards"},
        {"3000-1000 rw-p 00000000 00:00 0\n" FIELDS, ":1: ", "whole pages"},
    };
    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        error.message[0] = '\0';
        int result = load(cases[i].text);
        if (result != -EBADMSG || !strstr(error.message, cases[i].line) ||
            !strstr(error.message, cases[i].cause))
            fail_msg("case %zu gave %d: %s", i, result, error.message);
        assert_int_equal(space.count, 0);
    }
}

static const char *message_of(const char *code)
{
    MR_FOR_EACH(warning, &warnings) {
        if (strcmp(warning->code, code) == 0)
            return warning->message;
    }
    return "";
}

static void an_excerpt_is_read_and_what_is_left_out_is_named(void **state)
{
    static const struct {
        const char *text;
        size_t mappings;
        const char *code, *message;
    } cases[] = {
        {FIELDS SECOND, 1, "skipped_lines", "3 lines were not used, from line 1 "},
        {FIRST SECOND_HEADER, 1, "skipped_lines", "1 line was not used, from line 5 "},
        {"Size: 8 kB\nTHPeligible: 0\n" SECOND, 1, "skipped_lines", "2 lines"},
        {FIRST "[...]\n" SECOND, 2, "cut_off", "line 5 "},
        {FIRST "...\nRss: 8 kB\n" SECOND, 2, "skipped_lines", "from line 6 "},
        {"1000-3000 rw-p 00000000 00:00 0\n...\nRss: 4 kB\n", 1, "cut_off", "no [stack]"},
        {SECOND_HEADER "Rss: 4 kB\n", 1, "cut_off", "no program"},
        {PROGRAM_ROW "0000000000500000 4 4 4 rw--- [ anon ]\n", 2, "cut_off", "no [stack]"},
        {STACK_ROW PROGRAM_ROW "total kB 9000 4096 12\n", 2, "cut_off", "16.0 KiB of the 4"},
    };
    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        if (load(cases[i].text) < 0)
            fail_msg("case %zu: %s", i, error.message);
        if (!strstr(message_of(cases[i].code), cases[i].message))
            fail_msg("case %zu warns: %s", i, message_of(cases[i].code));
        assert_int_equal(space.count, cases[i].mappings);
        assert_int_equal(space.items[0].rss, 4 * MR_KIB);
    }
}

static void a_name_of_two_letters_is_not_a_flag(void **state)
{
    (void)state;
    assert_int_equal(load(HEADING "1000 r-xp 0 fe:00 7 4 4 4       rd ex lo fi\n"
                                  "2000 r-xp 0 fe:00 8 4 4 4 rd ex dc (deleted)\n"
                                  "3000 rw-p 0 00:00 0 4 4 4    rd wr dc\n"),
                     0);
    assert_string_equal(space.items[0].name, "lo fi");
    assert_string_equal(space.items[1].name, "dc");
    assert_string_equal(space.items[2].name, "");
    assert_false((space.items[0].flags | space.items[1].flags) & (MR_MAP_LOCKED | MR_MAP_DONTFORK));
    assert_true(space.items[2].flags & MR_MAP_DONTFORK);
}

static void a_later_record_wins(void **state)
{
    (void)state;
    assert_int_equal(load(FIRST SECOND "2000-8000 rw-p 00000000 00:00 0\n" FIELDS), 0);
    assert_int_equal(space.count, 2);
    assert_int_equal(space.items[0].end, 0x2000);
    assert_int_equal(space.items[0].rss, 2 * MR_KIB);
    assert_int_equal(space.items[1].start, 0x2000);
}

static void read_own_smaps(void)
{
    MR_CLEANUP(mr_process_close) struct mr_process self = MR_PROCESS_NONE;
    assert_int_equal(mr_process_open(&self, getpid(), NULL), 0);
    assert_int_equal(mr_smaps_read(&self, &space), 0);
}

static void a_live_pass_finds_every_mapping(void **state)
{
    const size_t count = 500;
    size_t page = (size_t)getpagesize();
    char *base = mmap(NULL, (2 * count + 1) * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    (void)state;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(mprotect(base + (2 * i + 1) * page, page, PROT_READ | PROT_WRITE), 0);
        base[(2 * i + 1) * page] = 1;
    }
    read_own_smaps();
    for (size_t i = 0; i < count; i++) {
        const struct mr_mapping *mapping =
            mr_space_find(&space, (uintptr_t)base + (2 * i + 1) * page);
        assert_non_null(mapping);
        assert_int_equal(mapping->end - mapping->start, page);
        assert_int_equal(mapping->anonymous, page);
    }
    munmap(base, (2 * count + 1) * page);
}

static void mappings_with_like_fields_keep_their_own_figures(void **state)
{
    const size_t count = 60;
    const size_t page = (size_t)getpagesize();
    char *base = mmap(NULL, (3 * count + 1) * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    (void)state;
    /* With holes between them, so that each record follows one that is much or wholly like it. */
    for (size_t i = 0; i < count; i++) {
        char *start = base + (3 * i + 1) * page;
        assert_int_equal(mprotect(start, 2 * page, PROT_READ | PROT_WRITE), 0);
        memset(start, 1, i % 5 == 0 ? page : 2 * page);
        assert_int_equal(madvise(start, 2 * page, i % 7 == 0 ? MADV_RANDOM : MADV_NORMAL), 0);
    }
    for (size_t i = 1; i < count; i++)
        munmap(base + 3 * i * page, page);
    read_own_smaps();
    for (size_t i = 0; i < count; i++) {
        const struct mr_mapping *mapping =
            mr_space_find(&space, (uintptr_t)base + (3 * i + 1) * page);
        assert_non_null(mapping);
        assert_int_equal(mapping->rss, i % 5 == 0 ? page : 2 * page);
        assert_true(mr_mapping_is_unshared(mapping));
        assert_true(mapping->flags & MR_MAP_HAS_VMFLAGS);
        assert_int_equal(mapping->flags & MR_MAP_RANDOM, i % 7 == 0 ? MR_MAP_RANDOM : 0);
    }
    for (size_t i = 0; i < count; i++)
        munmap(base + (3 * i + 1) * page, 2 * page);
}

/* Each newline takes four bytes in smaps, so the line outgrows the reader's buffer. */
static void a_very_long_path_costs_only_its_end(void **state)
{
    char top[] = "/tmp/smaps_test.XXXXXX";
    char name[251] = {0};
    int folders[40];
    const size_t last = MR_COUNT_OF(folders) - 1;
    (void)state;
    memset(name, '\n', sizeof name - 1);
    assert_non_null(mkdtemp(top));
    folders[0] = open(top, O_PATH);
    for (size_t i = 0; i < last; i++) {
        assert_int_equal(mkdirat(folders[i], name, 0700), 0);
        folders[i + 1] = openat(folders[i], name, O_PATH);
    }
    MR_CLEANUP(mr_closep) int fd = openat(folders[last], "file", O_RDWR | O_CREAT, 0600);
    assert_int_equal(write(fd, "x", 1), 1);
    char *mapped = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    unlinkat(folders[last], "file", 0);
    for (size_t i = last + 1; i-- > 0;) {
        unlinkat(folders[i], name, AT_REMOVEDIR);
        close(folders[i]);
    }
    rmdir(top);

    read_own_smaps();
    const struct mr_mapping *mapping = mr_space_find(&space, (uintptr_t)mapped);
    assert_non_null(mapping);
    assert_non_null(strstr(mapping->name, top));
    assert_int_equal(mapping->rss, getpagesize());
    munmap(mapped, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_matched_by_key),
        cmocka_unit_test(copies_as_people_save_them_read_alike),
        cmocka_unit_test(faults_name_their_line_and_cause),
        cmocka_unit_test(an_excerpt_is_read_and_what_is_left_out_is_named),
        cmocka_unit_test(a_name_of_two_letters_is_not_a_flag),
        cmocka_unit_test(a_later_record_wins),
        cmocka_unit_test(a_live_pass_finds_every_mapping),
        cmocka_unit_test(mappings_with_like_fields_keep_their_own_figures),
        cmocka_unit_test(a_very_long_path_costs_only_its_end),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    mr_space_free(&space);
    mr_warnings_free(&warnings);
    return failed;
}
