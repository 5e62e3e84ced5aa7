#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/macros.h"
#include "proc/elf.h"
#include "proc/files.h"

static struct mr_process self;
static char folder[64], path[80];

static int make_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/var/tmp/memrecorder-files.XXXXXX");
    if (!mkdtemp(folder))
        return -1;
    snprintf(path, sizeof path, "%s/file", folder);
    return mr_process_open(&self, getpid(), NULL);
}

static int remove_folder(void **state)
{
    (void)state;
    mr_process_close(&self);
    unlink(path);
    return rmdir(folder);
}

static void assert_refused_link(const char *to)
{
    assert_int_equal(symlink(to, path), 0);
    assert_int_equal(mr_files_open_path(&self, path), -EINVAL);
    assert_int_equal(mr_files_open_at(AT_FDCWD, path, MR_ANY_INODE), -EINVAL);
    assert_int_equal(unlink(path), 0);
}

static void a_fifo_a_device_and_a_file_of_the_kernel_are_not_opened(void **state)
{
    (void)state;
    assert_refused_link("/dev/null");
    assert_refused_link("/proc/version");
    assert_refused_link(folder);
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_int_equal(mr_files_open_path(&self, path), -EINVAL);
}

static void another_file_in_its_place_is_not_opened(void **state)
{
    MR_CLEANUP(mr_closep) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct stat file;
    (void)state;
    assert_int_equal(fstat(fd, &file), 0);

    MR_CLEANUP(mr_closep) int same = mr_files_open_at(AT_FDCWD, path, file.st_ino);
    assert_true(same >= 0);
    assert_int_equal(mr_files_open_at(AT_FDCWD, path, file.st_ino + 1), -ENOENT);
}

static void a_lease_holds_nothing_up(void **state)
{
    MR_CLEANUP(mr_closep) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    (void)state;
    (void)signal(SIGIO, SIG_IGN);
    if (fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
        skip(); /* this file system has no leases */
    assert_int_equal(mr_files_open_path(&self, path), -EWOULDBLOCK);
}

static void a_vast_symbol_table_in_a_sparse_file_is_refused(void **state)
{
    const uint64_t vast = UINT64_C(1) << 32;
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[3];
    } file = {
        .sections[1] = {.sh_type = SHT_SYMTAB, .sh_offset = 4096, .sh_size = vast, .sh_link = 2},
        .sections[2] = {.sh_type = SHT_STRTAB, .sh_offset = 4096, .sh_size = vast},
    };
    MR_CLEANUP(mr_closep) int own = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    MR_CLEANUP(mr_closep) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct mr_elf_symbol symbol = {.name = "main"};
    (void)state;

    assert_int_equal(read(own, &file.header, sizeof file.header), sizeof file.header);
    file.header.e_shoff = sizeof file.header;
    file.header.e_shnum = MR_COUNT_OF(file.sections);
    file.header.e_phnum = file.header.e_shstrndx = 0;
    assert_int_equal(write(fd, &file, sizeof file), sizeof file);
    assert_int_equal(ftruncate(fd, (off_t)(2 * vast)), 0);
    assert_int_equal(mr_elf_find_symbols(fd, &symbol, 1), -E2BIG);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_fifo_a_device_and_a_file_of_the_kernel_are_not_opened),
        TEST(another_file_in_its_place_is_not_opened),
        TEST(a_lease_holds_nothing_up),
        TEST(a_vast_symbol_table_in_a_sparse_file_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
