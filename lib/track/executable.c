#include "track/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/macros.h"

/* The buffers are small, as they may be on the stack of any thread of a tracked program. */
#define SEGMENTS_MAX 32
#define ENTRIES_AT_ONCE 32
#define ENTRIES_MAX 4096
#define SCRIPTS_MAX 4 /* that name each other as interpreter */

/* The newest symbol version that the library needs. glibc's loader defines it too. */
#if defined __GLIBC__ && __GLIBC_MINOR__ >= 35
#define LOADER_VERSION "GLIBC_2.35"
#elif defined __GLIBC__ && __GLIBC_MINOR__ == 34
#define LOADER_VERSION "GLIBC_2.34"
#else
#define LOADER_VERSION "GLIBC_2."
#endif

/* The linker's name for the ELF header of this program or library. */
extern const ElfW(Ehdr) mr_own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

struct program {
    ElfW(Ehdr) header;
    char loader[256]; /* "" if it has none */
    char first_library[32];
    bool has_soname;
    uint64_t strings, strings_size; /* the dynamic string table, in the file */
};

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static uint64_t file_offset_of(const ElfW(Phdr) segments[SEGMENTS_MAX], uint64_t address)
{
    for (size_t i = 0; i < SEGMENTS_MAX; i++)
        if (segments[i].p_type == PT_LOAD && address - segments[i].p_vaddr < segments[i].p_filesz)
            return address - segments[i].p_vaddr + segments[i].p_offset;
    return 0;
}

static void read_dynamic(int fd, const ElfW(Phdr) segments[SEGMENTS_MAX], uint64_t offset,
                         struct program *program)
{
    ElfW(Dyn) entries[ENTRIES_AT_ONCE];
    uint64_t first_library = 0;

    for (size_t i = 0; i < ENTRIES_MAX; i++) {
        const ElfW(Dyn) *entry = &entries[i % ENTRIES_AT_ONCE];

        if (entry == entries) {
            memset(entries, 0, sizeof(entries));
            (void)!pread(fd, entries, sizeof(entries), (off_t)(offset + i * sizeof(*entry)));
        }
        if (entry->d_tag == DT_NULL)
            break;
        program->has_soname |= entry->d_tag == DT_SONAME;
        if (entry->d_tag == DT_NEEDED && first_library == 0)
            first_library = entry->d_un.d_val;
        if (entry->d_tag == DT_STRTAB)
            program->strings = file_offset_of(segments, entry->d_un.d_ptr);
        if (entry->d_tag == DT_STRSZ)
            program->strings_size = entry->d_un.d_val;
    }
    if (first_library != 0)
        (void)!pread(fd, program->first_library, sizeof(program->first_library) - 1,
                     (off_t)(program->strings + first_library));
}

/* Of a program of another word size, only `e_ident` and `e_machine` mean anything. */
static bool read_program(int fd, struct program *program)
{
    ElfW(Phdr) segments[SEGMENTS_MAX] = {0};

    *program = (struct program){0};
    if (pread(fd, &program->header, sizeof(program->header), 0) != sizeof(program->header) ||
        memcmp(program->header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    (void)!pread(fd, segments, MR_MIN(program->header.e_phnum, SEGMENTS_MAX) * sizeof(*segments),
                 (off_t)program->header.e_phoff);
    for (size_t i = 0; i < SEGMENTS_MAX; i++) {
        if (segments[i].p_type == PT_DYNAMIC)
            read_dynamic(fd, segments, segments[i].p_offset, program);
        if (segments[i].p_type == PT_INTERP)
            (void)!pread(fd, program->loader,
                         MR_MIN(segments[i].p_filesz, sizeof(program->loader) - 1),
                         (off_t)segments[i].p_offset);
    }
    return true;
}

/* All the strings of glibc's loader take less than 1 KiB. */
static bool is_other_loader(int fd)
{
    struct program loader;
    char strings[2048];

    if (!read_program(fd, &loader))
        return false;

    const ssize_t size =
        pread(fd, strings, MR_MIN(sizeof(strings), loader.strings_size), (off_t)loader.strings);

    return size > 0 && !memmem(strings, (size_t)size, LOADER_VERSION, strlen(LOADER_VERSION));
}

static bool has_other_libc(const struct program *program)
{
    if (strstr(program->loader, "/ld-musl-"))
        return true;

    MR_CLEANUP(mr_closep) int fd = mr_executable_open(AT_FDCWD, program->loader);

    return is_other_loader(fd);
}

static bool is_sanitizer(const char *library)
{
    static const char *const runtimes[] = {"libasan.", "libhwasan.", "libtsan.", "liblsan.",
                                           "libclang_rt."};

    for (size_t i = 0; i < MR_COUNT_OF(runtimes); i++)
        if (has_prefix(library, runtimes[i]))
            return !strstr(library, "ubsan") && !strstr(library, "scudo");
    return false;
}

/* For such a program the kernel sets AT_SECURE, and the loader silently ignores LD_PRELOAD. */
static bool gains_privileges(int fd)
{
    const mode_t setgid = S_ISGID | S_IXGRP;
    struct stat file;
    struct statvfs mount;

    if (fstat(fd, &file) < 0)
        return false;

    const bool is_privileged = ((file.st_mode & S_ISUID) && file.st_uid != getuid()) ||
                               ((file.st_mode & setgid) == setgid && file.st_gid != getgid()) ||
                               (getuid() != 0 && fgetxattr(fd, "security.capability", NULL, 0) > 0);

    return is_privileged && fstatvfs(fd, &mount) == 0 && !(mount.f_flag & ST_NOSUID) &&
           prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

static enum mr_untracked_reason check_program(int fd)
{
    struct program program;

    if (!read_program(fd, &program))
        return MR_UNTRACKED_NONE;
    if (program.header.e_ident[EI_CLASS] != mr_own_header.e_ident[EI_CLASS] ||
        program.header.e_machine != mr_own_header.e_machine)
        return MR_UNTRACKED_WORD_SIZE;
    /* A static PIE has no loader either, but only one that is run as `ld.so PROGRAM` has a name. */
    if (!program.loader[0] && !program.has_soname)
        return MR_UNTRACKED_STATIC;
    if (program.loader[0] ? has_other_libc(&program) : is_other_loader(fd))
        return MR_UNTRACKED_LIBC;
    if (is_sanitizer(program.first_library))
        return MR_UNTRACKED_SANITIZER;
    return gains_privileges(fd) ? MR_UNTRACKED_PRIVILEGES : MR_UNTRACKED_NONE;
}

enum mr_untracked_reason mr_executable_check(int fd)
{
    MR_CLEANUP(mr_closep) int interpreter_fd = -1;

    for (int scripts = 0; scripts < SCRIPTS_MAX; scripts++) {
        char line[256] = "";

        if (pread(fd, line, sizeof(line) - 1, 0) < 2 || !has_prefix(line, "#!"))
            break;
        char *interpreter = line + 2 + strspn(line + 2, " \t");

        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        mr_closep(&interpreter_fd);
        fd = interpreter_fd = mr_executable_open(AT_FDCWD, interpreter);
    }
    return check_program(fd);
}

static bool is_executable(int dir_fd, const char *path)
{
    struct stat status;

    return fstatat(dir_fd, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
           faccessat(dir_fd, path, X_OK, 0) == 0;
}

int mr_executable_open(int dir_fd, const char *path)
{
    return is_executable(dir_fd, path) ? openat(dir_fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                                       : -1;
}

int mr_executable_find(const char *name, const char *folders)
{
    const size_t name_size = strlen(name) + 1;
    char path[PATH_MAX];

    if (strchr(name, '/'))
        return mr_executable_open(AT_FDCWD, name);
    for (const char *next = folders ? folders : "/bin:/usr/bin";; next++) {
        const size_t length = strcspn(next, ":");

        if (length + 1 + name_size <= sizeof(path)) {
            memcpy(path, next, length);
            path[length] = '/';
            memcpy(path + length + (length > 0), name, name_size);
            if (is_executable(AT_FDCWD, path))
                return mr_executable_open(AT_FDCWD, path);
        }
        next += length;
        if (!*next)
            return -1;
    }
}
