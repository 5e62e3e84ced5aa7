#include "track/preload_obstacle.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/text.h"

#define SEGMENTS_MAX 64
#define ENTRIES_MAX 256
#define SCRIPTS_MAX 4 /* that name each other as interpreter */

static const struct mr_preload_obstacle static_link = {
    "track_static",
    "is statically linked, so no loader puts the tracker into it. Link it dynamically",
    false,
};
static const struct mr_preload_obstacle privileges = {
    "track_setuid",
    "is setuid or setgid, or has file capabilities, so the loader ignores LD_PRELOAD. Run a plain "
    "copy of it",
    false,
};
static const struct mr_preload_obstacle word_size = {
    "track_word_size",
    "is built for another word size or processor than the tracker, which it cannot load",
    true,
};
static const struct mr_preload_obstacle other_libc = {
    "track_libc",
    "uses another C library than the tracker. Build memrecorder with the program's",
    true,
};
static const struct mr_preload_obstacle sanitizer = {
    "track_own_malloc",
    "is built with AddressSanitizer, which allows no malloc ahead of its own. Use a plain build",
    true,
};

struct program {
    ElfW(Ehdr) header;
    bool is_loader;        /* run as in `ld.so PROGRAM` */
    char loader[PATH_MAX]; /* "" if it has none */
    char first_library[32];
};

/* `first` is the first segment that is loaded, where linkers put the names. */
static void read_dynamic(int fd, const ElfW(Phdr) * dynamic, const ElfW(Phdr) * first,
                         struct program *program)
{
    ElfW(Dyn) entries[ENTRIES_MAX] = {0};
    uint64_t names = 0;

    (void)!pread(fd, entries, MR_MIN(sizeof(entries), dynamic->p_filesz), (off_t)dynamic->p_offset);
    for (size_t i = 0; i < MR_COUNT_OF(entries); i++) {
        /* A static PIE is a shared object without a loader too, but it has no name. */
        program->is_loader |= entries[i].d_tag == DT_SONAME;
        if (entries[i].d_tag == DT_STRTAB)
            names = entries[i].d_un.d_ptr - first->p_vaddr + first->p_offset;
    }
    if (entries[0].d_tag == DT_NEEDED)
        (void)!pread(fd, program->first_library, sizeof(program->first_library) - 1,
                     (off_t)(names + entries[0].d_un.d_val));
}

/* Of a program of another word size, only `e_ident` and `e_machine` mean anything. */
static bool read_program(int fd, struct program *program)
{
    ElfW(Phdr) segments[SEGMENTS_MAX] = {0};
    const ElfW(Phdr) *first = NULL;

    *program = (struct program){0};
    if (pread(fd, &program->header, sizeof(program->header), 0) != sizeof(program->header) ||
        memcmp(program->header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    (void)!pread(fd, segments, sizeof(segments), (off_t)program->header.e_phoff);
    for (size_t i = 0; i < MR_MIN(program->header.e_phnum, MR_COUNT_OF(segments)); i++) {
        if (segments[i].p_type == PT_LOAD && !first)
            first = &segments[i];
        if (segments[i].p_type == PT_DYNAMIC && first)
            read_dynamic(fd, &segments[i], first, program);
        if (segments[i].p_type == PT_INTERP)
            (void)!pread(fd, program->loader, MR_MIN(segments[i].p_filesz, PATH_MAX - 1),
                         (off_t)segments[i].p_offset);
    }
    return true;
}

static bool gains_privileges(int fd)
{
    struct stat file;
    struct statvfs mount;

    if (fstat(fd, &file) < 0 || fstatvfs(fd, &mount) < 0 || (mount.f_flag & ST_NOSUID))
        return false;
    return ((file.st_mode & S_ISUID) && file.st_uid != getuid()) ||
           ((file.st_mode & S_ISGID) && file.st_gid != getgid()) ||
           (getuid() != 0 && fgetxattr(fd, "security.capability", NULL, 0) > 0);
}

/* The tracker was built as this program was. */
static const struct mr_preload_obstacle *judge(int fd)
{
    MR_CLEANUP(mr_closep) int own_fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    struct program own, other;

    if (!read_program(fd, &other) || !read_program(own_fd, &own))
        return NULL;
    if (other.header.e_ident[EI_CLASS] != own.header.e_ident[EI_CLASS] ||
        other.header.e_machine != own.header.e_machine)
        return &word_size;
    if (!other.loader[0])
        return other.is_loader ? NULL : &static_link;
    if (own.loader[0] &&
        strcmp(mr_text_base_name(other.loader), mr_text_base_name(own.loader)) != 0)
        return &other_libc;
    if (mr_text_starts_with(other.first_library, "libasan."))
        return &sanitizer;
    return gains_privileges(fd) ? &privileges : NULL;
}

static int open_executable(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || access(path, X_OK) < 0)
        return -1;
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static int open_command(const char *name)
{
    const char *next = getenv("PATH");
    char path[PATH_MAX];

    if (strchr(name, '/'))
        return open_executable(name);
    for (next = next ? next : "/bin:/usr/bin";; next++) {
        const int length = (int)strcspn(next, ":");

        (void)snprintf(path, sizeof(path), "%.*s%s%s", length, next, length ? "/" : "", name);
        int fd = open_executable(path);
        next += length;
        if (fd >= 0 || !*next)
            return fd;
    }
}

const struct mr_preload_obstacle *mr_preload_obstacle_of_command(const char *name)
{
    MR_CLEANUP(mr_closep) int fd = open_command(name);

    for (int scripts = 0; scripts < SCRIPTS_MAX; scripts++) {
        char line[256] = "";

        if (pread(fd, line, sizeof(line) - 1, 0) < 2 || !mr_text_starts_with(line, "#!"))
            break;
        char *interpreter = line + 2 + strspn(line + 2, " \t");

        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        close(fd);
        fd = open_executable(interpreter);
    }
    return judge(fd);
}

const struct mr_preload_obstacle *mr_preload_obstacle_of_process(const struct mr_process *process)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "exe", O_RDONLY | O_NONBLOCK);

    return judge(fd);
}
