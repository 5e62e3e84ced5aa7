#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/text.h"
#include "proc/elf.h"
#include "track/symbols.h"
#include "track/symbols/internal.h"

/* The subject is a copy of this program. */
static struct {
    char path[64];
    unsigned char id[64];
    struct mr_symbols_file file;
    struct mr_symbols *symbols;
    uint64_t offset;
    uint32_t line;
    bool has_dwarf;
} the;

static struct mr_symbol found[MR_SYMBOLS_INLINED_MAX];

static __attribute__((noinline)) void note_caller(uint32_t line)
{
    the.offset = (uintptr_t)__builtin_return_address(0) - 1 - _r_debug.r_map->l_addr;
    the.line = line;
}

static inline __attribute__((always_inline)) void inlined(void)
{
    note_caller(__LINE__);
    __asm__ volatile("nop");
}

static __attribute__((noinline)) void real(void)
{
    inlined();
}

static void copy_self(void)
{
    MR_CLEANUP(mr_closep) int from = open("/proc/self/exe", O_RDONLY);
    MR_CLEANUP(mr_closep) int to = open(the.path, O_WRONLY | O_TRUNC);

    assert_true(sendfile(to, from, NULL, INT_MAX) > 0);
}

static int set_up(void **state)
{
    MR_CLEANUP(mr_closep) int fd = open("/proc/self/exe", O_RDONLY);
    const void *id;

    (void)state;
    snprintf(the.path, sizeof the.path, "/var/tmp/memrecorder-test.XXXXXX");
    close(mkstemp(the.path));
    copy_self();
    assert_true(mr_libdw_load());
    Elf *elf = mr_elf_begin(fd);
    const ssize_t size = mr_libdw.dwelf_elf_gnu_build_id(elf, &id);
    the.file = (struct mr_symbols_file){the.path, the.id, size > 0 ? (size_t)size : 0};
    if (size > 0)
        memcpy(the.id, id, (size_t)size);
    the.has_dwarf = mr_elf_file_dwarf_bytes(&(struct mr_elf_file){elf, fd}) > 0;
    elf_end(elf);
    the.symbols = mr_symbols_new();
    real();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mr_symbols_freep(&the.symbols);
    unlink(the.path);
    return 0;
}

static size_t resolve(void)
{
    return mr_symbols_resolve(the.symbols, mr_symbols_add(the.symbols, NULL, &the.file), the.offset,
                              found);
}

static void assert_unknown(const char *problem)
{
    assert_int_equal(resolve(), 1);
    assert_null(found[0].function);
    assert_null(found[0].file);
    assert_int_equal(found[0].line, 0);
    assert_string_equal(mr_symbols_problem(the.symbols, 0), problem);
}

static void libdw_is_not_loaded_unasked(void **state)
{
    MR_CLEANUP(mr_symbols_freep) struct mr_symbols *symbols = mr_symbols_new();

    (void)state;
    assert_int_equal(mr_symbols_resolve(symbols, -1, 1, found), 1);
    assert_null(dlopen("libdw.so.1", RTLD_NOW | RTLD_NOLOAD));
}

static void an_inlined_call_is_named_even_after_its_file_is_deleted(void **state)
{
    (void)state;
    const int index = mr_symbols_add(the.symbols, NULL, &the.file);
    assert_int_equal(mr_symbols_add(the.symbols, NULL, &the.file), index);
    unlink(the.path);

    const size_t count = mr_symbols_resolve(the.symbols, index, the.offset, found);
    assert_string_equal(found[count - 1].function, "real");
    if (!the.has_dwarf) {
        print_message("needs -g among the CFLAGS\n");
        skip();
    }
    assert_int_equal(count, 2);
    assert_string_equal(found[0].function, "inlined");
    assert_true(mr_text_ends_with(found[0].file, "symbols_test.c"));
    assert_int_equal(found[0].line, the.line);
    assert_int_equal(found[1].line, the.line + 6);

    const char *first = found[0].function;
    assert_int_equal(mr_symbols_resolve(the.symbols, index, the.offset, found), 2);
    assert_ptr_equal(found[0].function, first);
}

static void another_build_is_not_trusted(void **state)
{
    (void)state;
    the.id[0] ^= 1;
    the.file.build_id_size = MR_MAX(the.file.build_id_size, 1);
    assert_unknown("is not the file that was loaded");
}

static void a_fifo_is_not_opened(void **state)
{
    (void)state;
    unlink(the.path);
    assert_int_equal(mkfifo(the.path, 0600), 0);
    assert_unknown("is not a sound ELF file");
}

static void a_file_may_shrink_once_it_is_open(void **state)
{
    (void)state;
    const int index = mr_symbols_add(the.symbols, NULL, &the.file);
    assert_int_equal(truncate(the.path, 0), 0);
    assert_int_equal(mr_symbols_resolve(the.symbols, index, the.offset, found), 1);
    assert_null(found[0].function);
}

static void damaged_files_give_an_answer(void **state)
{
    unsigned seed = 1;
    struct stat status;

    (void)state;
    MR_CLEANUP(mr_closep) int fd = open(the.path, O_WRONLY);
    assert_int_equal(fstat(fd, &status), 0);
    for (int round = 0; round < 200; round++) {
        copy_self();
        for (int i = 0; i < round; i++) { /* every other round, the section headers at the end */
            const off_t back = 1 + rand_r(&seed) % (round % 2 ? 2048 : status.st_size);
            assert_int_equal(pwrite(fd, &seed, 1, status.st_size - back), 1);
        }
        mr_symbols_freep(&the.symbols);
        the.symbols = mr_symbols_new();
        assert_in_range(resolve(), 1, MR_SYMBOLS_INLINED_MAX);
    }
}

static void more_files_than_descriptors_are_all_named(void **state)
{
    char path[1024] = "";
    const struct mr_symbols_file file = {path, the.id, the.file.build_id_size};
    int last = -1;

    (void)state;
    for (size_t slashes = 0; slashes < 900; slashes++) {
        path[slashes] = '/';
        memcpy(path + slashes + 1, the.path, sizeof the.path);
        last = mr_symbols_add(the.symbols, NULL, &file);
    }
    assert_int_equal(last, 899);
    MR_CLEANUP(mr_closep) int lowest_free = open("/", O_PATH);
    assert_in_range(lowest_free, 0, 200);
    const size_t count = mr_symbols_resolve(the.symbols, last, the.offset, found);
    assert_string_equal(found[count - 1].function, "real");
}

static void names_are_as_programmers_write_them(void **state)
{
    static const char *const names[][2] = {
        {"_ZN4shop5CacheIiE4fillEi", "shop::Cache<int>::fill(int)"},
        {"_ZL4growm.constprop.0.cold", "grow(unsigned long)"},
        {"parse.part.0", "parse"},
        {"fopen@@GLIBC_2.2.5", "fopen"},
        {"main.serve", "main.serve"},
        {"_Znonsense", "_Znonsense"},
        {"f", "f"},
    };
    char name[MR_DEMANGLED_BYTES];

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(names); i++) {
        mr_demangle(names[i][0], name);
        assert_string_equal(name, names[i][1]);
    }
}

static void a_name_that_doubles_at_each_step_is_cut(void **state)
{
    char symbol[512] = "_Z1f1pIiiE", name[MR_DEMANGLED_BYTES];

    (void)state;
    for (const char *last = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++)
        snprintf(symbol + strlen(symbol), 16, "S_IS%c_S%c_E", *last, *last);
    mr_demangle(symbol, name);
    assert_true(mr_text_starts_with(name, "f(p<int, int>, p<p<int, int>, p<int, int> >"));
    assert_int_equal(strlen(name), MR_DEMANGLED_BYTES - 1);
}

#define WITH_COPY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libdw_is_not_loaded_unasked),
        WITH_COPY(an_inlined_call_is_named_even_after_its_file_is_deleted),
        WITH_COPY(another_build_is_not_trusted),
        WITH_COPY(a_fifo_is_not_opened),
        WITH_COPY(a_file_may_shrink_once_it_is_open),
        WITH_COPY(damaged_files_give_an_answer),
        WITH_COPY(more_files_than_descriptors_are_all_named),
        cmocka_unit_test(names_are_as_programmers_write_them),
        cmocka_unit_test(a_name_that_doubles_at_each_step_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
