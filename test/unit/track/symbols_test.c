#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "sandboxes.h"
#include "track/symbols.h"
#include "track/symbols/client.h"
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
    struct mr_libdw libdw; /* as it was loaded */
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
    the.libdw = mr_libdw;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const ssize_t size = mr_libdw.dwelf_elf_gnu_build_id(elf, &id);
    the.file = (struct mr_symbols_file){the.path, the.id, size > 0 ? (size_t)size : 0, 0};
    if (size > 0)
        memcpy(the.id, id, (size_t)size);
    the.has_dwarf = mr_elf_file_dwarf_bytes(&(struct mr_elf_file){elf, fd, NULL}) > 0;
    elf_end(elf);
    the.symbols = mr_symbols_new();
    real();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mr_symbols_freep(&the.symbols);
    mr_libdw = the.libdw;
    unlink(the.path);
    return has_child() ? -1 : 0;
}

static void need_dwarf(void)
{
    if (!the.has_dwarf) {
        print_message("needs -g among the CFLAGS\n");
        skip();
    }
}

static size_t resolve(void)
{
    need_sandbox();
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
    assert_false(has_child());
}

static void an_inlined_call_is_named_even_after_its_file_is_deleted(void **state)
{
    (void)state;
    need_sandbox();
    const int index = mr_symbols_add(the.symbols, NULL, &the.file);
    assert_int_equal(mr_symbols_add(the.symbols, NULL, &the.file), index);
    unlink(the.path);

    const size_t count = mr_symbols_resolve(the.symbols, index, the.offset, found);
    assert_string_equal(found[count - 1].function, "real");
    need_dwarf();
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
    need_sandbox();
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
    need_sandbox();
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
        assert_true(has_child()); /* a sanitizer's finding would have ended it */
    }
}

static void more_files_than_descriptors_are_all_named(void **state)
{
    char path[1024] = "";
    const struct mr_symbols_file file = {path, the.id, the.file.build_id_size, 0};
    int last = -1;

    (void)state;
    need_sandbox();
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

/* The sandbox is a fork, so a function that a test puts into mr_libdw runs there. */

#define CRASHED "made the sandbox that read it crash or run out of memory"
#define MALFORMED "made the sandbox that read it give a malformed answer"

static ssize_t crash_unless_subject(Elf *elf, const void **id)
{
    const ssize_t size = the.libdw.dwelf_elf_gnu_build_id(elf, id);

    if (size != (ssize_t)the.file.build_id_size ||
        (size > 0 && memcmp(*id, the.id, (size_t)size) != 0))
        abort();
    return size;
}

/* Adds libdw's own file, as a different one for each number. */
static int add_other(unsigned char number)
{
    Dl_info library;

    assert_true(dladdr((void *)the.libdw.dwarf_tag, &library));
    return mr_symbols_add(the.symbols, NULL,
                          &(struct mr_symbols_file){library.dli_fname, &number, 1, 0});
}

static void assert_named(int index)
{
    const size_t count = mr_symbols_resolve(the.symbols, index, the.offset, found);

    assert_null(mr_symbols_problem(the.symbols, index));
    assert_string_equal(found[count - 1].function, "real");
}

static void a_file_that_kills_the_sandbox_is_tried_once_and_spares_the_others(void **state)
{
    (void)state;
    need_sandbox();
    mr_libdw.dwelf_elf_gnu_build_id = crash_unless_subject;
    const int sound = mr_symbols_add(the.symbols, NULL, &the.file);

    for (int i = 0; i < 2 * MR_READER_RESTARTS_MAX; i++) {
        const int fatal = add_other(0);

        assert_int_equal(mr_symbols_resolve(the.symbols, fatal, 1, found), 1);
        assert_null(found[0].function);
        assert_string_equal(mr_symbols_problem(the.symbols, fatal), CRASHED);
        assert_false(has_child());
    }
    assert_named(sound);
}

static void restarts_are_limited_and_known_names_stay(void **state)
{
    (void)state;
    mr_libdw.dwelf_elf_gnu_build_id = crash_unless_subject;
    resolve();
    for (unsigned char i = 0; i <= MR_READER_RESTARTS_MAX; i++)
        assert_string_equal(mr_symbols_problem(the.symbols, add_other(i)), CRASHED);
    assert_string_equal(mr_symbols_problem(the.symbols, add_other(100)),
                        "was not read, as the sandbox that reads symbols has died too often");
    assert_false(has_child());
    assert_named(0);
}

static int kill_children_of_thread(void *killed, int tid)
{
    char path[64], text[32];
    struct mr_process child;

    snprintf(path, sizeof path, "/proc/self/task/%d/children", tid);
    if (mr_io_read_file(AT_FDCWD, path, text, sizeof text) <= 0)
        return 0;
    assert_int_equal(mr_process_open(&child, (pid_t)strtol(text, NULL, 10), NULL), 0);
    *(bool *)killed = kill(child.pid, SIGKILL) == 0;
    assert_int_equal(mr_process_sleep(&child, 60 * MR_SECOND), -ESRCH);
    mr_process_close(&child);
    return 1;
}

static void a_sandbox_that_is_killed_while_idle_costs_no_names(void **state)
{
    bool killed = false;

    (void)state;
    need_sandbox();
    if (access("/proc/thread-self/children", R_OK) < 0) {
        print_message("needs CONFIG_PROC_CHILDREN\n");
        skip();
    }
    const int index = mr_symbols_add(the.symbols, NULL, &the.file);
    MR_CLEANUP(mr_closep) int threads = open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    mr_io_each_number(threads, kill_children_of_thread, &killed);
    assert_true(killed);
    assert_named(index);
}

static Dwarf *take_too_much_memory(Elf *elf, Dwarf_Cmd command, Elf_Scn *group)
{
    void *volatile block = malloc(MR_SANDBOX_MEMORY + MR_GIB);

    if (!block)
        _exit(1); /* libdw exits too */
    return the.libdw.dwarf_begin_elf(elf, command, group);
}

static void a_file_that_takes_too_much_memory_has_no_names(void **state)
{
    (void)state;
    need_dwarf();
    mr_libdw.dwarf_begin_elf = take_too_much_memory;
    assert_unknown(CRASHED);
}

static struct {
    struct mr_reader_reply reply;
    size_t size;
} forged;

/* The socket is the only descriptor that can be written to. */
static int send_forged_reply(void)
{
    int fd = 0;

    while (write(fd, &forged.reply, forged.size) < 0 && fd < 1000)
        fd++;
    return fd;
}

static Dwarf *forge_reply(Elf *elf, Dwarf_Cmd command, Elf_Scn *group)
{
    send_forged_reply();
    return the.libdw.dwarf_begin_elf(elf, command, group);
}

static void malformed_answers_are_refused(void **state)
{
    static const struct {
        uint32_t wants_file, problem, count;
        int letters, zeros; /* the text */
    } cases[] = {
        {0, 0, 1, 0, -1}, /* a short head */
        {0, 0, 0, 1, 2},  /* no symbol */
        {0, 0, MR_SYMBOLS_INLINED_MAX + 1, 1, 100},
        {0, 0, 2, 1, 3}, /* too few strings */
        {0, 0, 1, 9, 0}, /* not terminated */
        {0, 0, 1, MR_DEMANGLED_BYTES, 2},
        {0, MR_READER_PROBLEM_COUNT, 1, 1, 2},
        {1, 0, 1, 1, 1}, /* a question out of turn */
    };

    (void)state;
    need_dwarf();
    mr_libdw.dwarf_begin_elf = forge_reply;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        forged.reply = (struct mr_reader_reply){.wants_file = cases[i].wants_file,
                                                .problem = cases[i].problem,
                                                .count = cases[i].count};
        memset(forged.reply.text, 'x', (size_t)cases[i].letters);
        forged.size = MR_READER_REPLY_HEAD + (size_t)cases[i].letters + (size_t)cases[i].zeros;
        mr_symbols_freep(&the.symbols);
        the.symbols = mr_symbols_new();
        assert_unknown(MALFORMED);
        assert_false(has_child());
    }
}

static ssize_t ask_without_end(Elf *elf, const void **id)
{
    (void)elf, (void)id;
    for (;;) {
        struct mr_reader_file file;
        int fd;

        mr_sandbox_child_receive(send_forged_reply(), &file, sizeof file, &fd);
        if (fd >= 0)
            abort();
    }
}

/* Has the sandbox ask for the subject's file again and again, and crash if it gets it. */
static const char *problem_of_asking(void)
{
    mr_symbols_freep(&the.symbols);
    the.symbols = mr_symbols_new();
    mr_libdw.dwelf_elf_gnu_build_id = ask_without_end;
    forged.reply = (struct mr_reader_reply){.wants_file = 1, .root = MR_READER_RECORDER_ROOT};
    memcpy(forged.reply.text, the.path, sizeof the.path);
    forged.size = MR_READER_REPLY_HEAD + sizeof the.path;
    return mr_symbols_problem(the.symbols, add_other(0));
}

static void the_sandbox_gets_only_elf_files_and_may_not_ask_for_ever(void **state)
{
    const Elf64_Half core = ET_CORE;

    (void)state;
    need_sandbox();
    assert_string_equal(problem_of_asking(), CRASHED);

    MR_CLEANUP(mr_closep) int fd = open(the.path, O_WRONLY);
    assert_int_equal(pwrite(fd, &core, sizeof core, offsetof(Elf64_Ehdr, e_type)), sizeof core);
    assert_string_equal(problem_of_asking(), MALFORMED);

    copy_self();
    assert_int_equal(pwrite(fd, "text", 4, 0), 4);
    assert_string_equal(problem_of_asking(), MALFORMED);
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
        WITH_COPY(a_file_that_kills_the_sandbox_is_tried_once_and_spares_the_others),
        WITH_COPY(restarts_are_limited_and_known_names_stay),
        WITH_COPY(a_sandbox_that_is_killed_while_idle_costs_no_names),
        WITH_COPY(a_file_that_takes_too_much_memory_has_no_names),
        WITH_COPY(malformed_answers_are_refused),
        WITH_COPY(the_sandbox_gets_only_elf_files_and_may_not_ask_for_ever),
        cmocka_unit_test(names_are_as_programmers_write_them),
        cmocka_unit_test(a_name_that_doubles_at_each_step_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
