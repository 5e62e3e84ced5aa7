/*
 * dl_iterate_phdr() and dladdr() must not be called here: the caller of malloc may hold a lock that
 * another thread wants while it holds the loader's, and a fork may leave the loader's held for
 * good.
 */
#include "track/preload/stack/loader.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/macros.h"
#include "track/unwind/dynamic.h"

#define LINK_MAPS_MAX 65536

/* The low bits of the epoch count the calls of dlclose that are under way. */
#define NEXT_EPOCH UINT64_C(0x10000)

_Atomic uint64_t mr_loader_epoch;

void mr_loader_reset_epoch(void)
{
    mr_loader_epoch = (mr_loader_epoch | (NEXT_EPOCH - 1)) + 1;
}

void mr_loader_begin_unload(void)
{
    mr_loader_epoch += NEXT_EPOCH + 1;
}

void mr_loader_end_unload(void)
{
    uint64_t seen = mr_loader_epoch, next;

    do /* The epoch is stable already in the child of a destructor that forked. */
        next = seen + NEXT_EPOCH - !mr_loader_is_stable(seen);
    while (!atomic_compare_exchange_weak(&mr_loader_epoch, &seen, next));
}

const char *mr_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

struct mr_object mr_loader_object(const struct mr_loaded_file *file)
{
    uintptr_t start = UINTPTR_MAX, end = 0;

    for (const Elf64_Phdr *at = file->headers; at < file->headers + file->count; at++) {
        if (at->p_type == PT_LOAD) {
            start = MR_MIN(start, at->p_vaddr);
            end = MR_MAX(end, at->p_vaddr + at->p_memsz);
        }
    }
    return (struct mr_object){file->bias + start, file->bias + end, mr_base_name(file->name)};
}

/* NOLINTBEGIN(performance-no-int-to-ptr): the loader's addresses are integers */

const Elf64_Phdr *mr_loader_segment(const struct mr_loaded_file *file, uintptr_t address)
{
    for (const Elf64_Phdr *at = file->headers; at < file->headers + file->count; at++)
        if (at->p_type == PT_LOAD && (at->p_flags & PF_R) &&
            address - file->bias - at->p_vaddr < at->p_memsz)
            return at;
    return NULL;
}

static bool is_all_readable(uintptr_t start, size_t size)
{
    for (uintptr_t at = mr_readable_page_of(start); at < start + size; at += MR_READABLE_PAGE)
        if (!mr_readable(at))
            return false;
    return true;
}

bool mr_loader_read(void *pages, uint64_t address, void *bytes, size_t length)
{
    struct mr_readable_pages *known = pages;

    if (address < MR_READABLE_PAGE || address > INTPTR_MAX)
        return false;
    for (uintptr_t at = mr_readable_page_of(address); at < address + length;
         at += MR_READABLE_PAGE) {
        uintptr_t *end = &known->ends[at / MR_READABLE_PAGE % MR_COUNT_OF(known->ends)];

        if (*end != at + MR_READABLE_PAGE && !mr_readable(at))
            return false;
        *end = at + MR_READABLE_PAGE;
    }
    memcpy(bytes, (const void *)address, length);
    return true;
}

/* `start` is the file's first page in memory. patchelf may have moved the headers far from it. */
static bool read_headers(const struct link_map *map, uintptr_t start, struct mr_loaded_file *file)
{
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)start;

    if (memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 || elf->e_phoff > UINT32_MAX ||
        elf->e_phoff % sizeof(uint64_t) != 0)
        return false;
    const size_t size = elf->e_phnum * sizeof(Elf64_Phdr);
    if (elf->e_phoff + size > MR_READABLE_PAGE && !is_all_readable(start + elf->e_phoff, size))
        return false;

    *file = (struct mr_loaded_file){map->l_name, map->l_addr,
                                    (const Elf64_Phdr *)(start + elf->e_phoff), elf->e_phnum};
    for (const Elf64_Phdr *at = file->headers; at < file->headers + file->count; at++)
        if (at->p_type == PT_DYNAMIC)
            return map->l_addr + at->p_vaddr == (uintptr_t)map->l_ld;
    return false;
}

#if defined DLFO_STRUCT_HAS_EH_DBASE && !defined MR_WITHOUT_DL_FIND_OBJECT

static bool find_library(uintptr_t pc, struct mr_loaded_file *file)
{
    struct dl_find_object found;

    return _dl_find_object((void *)pc, &found) == 0 &&
           read_headers(found.dlfo_link_map, (uintptr_t)found.dlfo_map_start, file);
}

#else

/*
 * Before glibc 2.35 there is only the list that debuggers read. Linkers put code between the start
 * of a library and its dynamic section, so no library is touched but the one that is running.
 */
static bool find_library(uintptr_t pc, struct mr_loaded_file *file)
{
    const uint64_t epoch = mr_loader_epoch;
    const struct link_map *map = _r_debug.r_map;

    for (size_t i = 0; map && i < LINK_MAPS_MAX; i++, map = map->l_next) {
        const bool may_be_freed = !mr_loader_is_stable(epoch) || epoch != mr_loader_epoch;
        if (may_be_freed && !is_all_readable((uintptr_t)map, sizeof *map))
            return false;
        if (map->l_addr <= pc && pc < (uintptr_t)map->l_ld && mr_readable(map->l_addr) &&
            read_headers(map, map->l_addr, file))
            return true;
    }
    return false;
}

#endif

bool mr_loader_find(uintptr_t pc, struct mr_loaded_file *file)
{
    /* The program's segments need not adjoin, nor start at its bias. */
    *file = (struct mr_loaded_file){"", _r_debug.r_map ? _r_debug.r_map->l_addr : 0,
                                    (const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM)};
    return mr_loader_segment(file, pc) || find_library(pc, file);
}

size_t mr_loader_build_id(const struct mr_loaded_file *file, const uint8_t **id)
{
    size_t size = 0;

    for (const Elf64_Phdr *at = file->headers; size == 0 && at < file->headers + file->count;
         at++) {
        const uintptr_t notes = file->bias + at->p_vaddr;
        const Elf64_Phdr *segment = at->p_type == PT_NOTE ? mr_loader_segment(file, notes) : NULL;
        if (segment && at->p_filesz <= segment->p_vaddr + segment->p_memsz - at->p_vaddr)
            size = mr_notes_find_build_id((const uint8_t *)notes, at->p_filesz, at->p_align, id);
    }
    return size;
}

/* NOLINTEND(performance-no-int-to-ptr) */

static bool read_link(const char *link, char *path, size_t size)
{
    static const char deleted[] = " (deleted)";
    const ssize_t length = readlink(link, path, size);

    if (length <= 0 || (size_t)length == size)
        return false;
    path[length] = '\0';
    char *suffix = strrchr(path, ' ');
    if (suffix && strcmp(suffix, deleted) == 0)
        *suffix = '\0';
    return true;
}

static char *write_hex(char *out, uintptr_t number)
{
    for (int shift = (63 - __builtin_clzl(number | 1)) & ~3; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[(number >> shift) & 15];
    return out;
}

/* /proc/self/map_files names a mapping by its exact range, and code has a mapping of its own. */
static bool read_mapped_path(const struct mr_loaded_file *file, char *path, size_t size)
{
    const uintptr_t slack = getauxval(AT_PAGESZ) - 1;
    char link[64] = "/proc/self/map_files/";

    for (const Elf64_Phdr *at = file->headers; at < file->headers + file->count; at++) {
        if (at->p_type != PT_LOAD || !(at->p_flags & PF_X))
            continue;
        const uintptr_t start = file->bias + at->p_vaddr;
        char *end = write_hex(link + strlen(link), start & ~slack);
        *end++ = '-';
        *write_hex(end, (start + at->p_filesz + slack) & ~slack) = '\0';
        return read_link(link, path, size);
    }
    return false;
}

static bool make_absolute(const char *name, char *path, size_t size)
{
    /* libc's getcwd() may allocate. The length counts the NUL, whose place the slash takes. */
    const long folder = name[0] == '/' ? 0 : syscall(SYS_getcwd, path, size);

    if (folder < 0 || (size_t)folder + strlen(name) >= size)
        return false;
    if (folder > 0)
        path[folder - 1] = '/';
    memcpy(path + folder, name, strlen(name) + 1);
    return true;
}

void mr_loader_path(const struct mr_loaded_file *file, char *path, size_t size)
{
    const char *name = file->name;

    if (name[0] == '\0') {
        /* AT_BASE is 0 if the loader was run as the program. The link then leads to the loader. */
        if (getauxval(AT_BASE) != 0 && read_link("/proc/self/exe", path, size))
            return;
        name = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
        name = name ? name : "";
    }

    /* The working folder may have changed since, and a descriptor means nothing to the recorder. */
    const bool fits = strchr(name, '/') && make_absolute(name, path, size);
    if (fits && strncmp(path, "/proc/", strlen("/proc/")) != 0 &&
        (name[0] == '/' || access(path, F_OK) == 0))
        return;
    if (read_mapped_path(file, path, size))
        return;

    const char *base = mr_base_name(name);
    const size_t length = strnlen(base, size - 1);
    memcpy(path, base, length);
    path[length] = '\0';
}
