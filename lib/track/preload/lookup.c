#include "track/preload/lookup.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "base/macros.h"
#include "track/preload/stack/loader.h"

struct search {
    uintptr_t address;
    struct mr_object found;
};

static int match_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct search *search = argument;
    const struct mr_object object = mr_loader_object(&(struct mr_loaded_file){
        info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum});

    (void)size;
    if (!mr_object_holds(&object, search->address))
        return 0;
    search->found = object;
    return 1;
}

struct mr_object mr_lookup_object_at(const void *address)
{
    struct search search = {.address = (uintptr_t)address, .found.name = ""};

    dl_iterate_phdr(match_object, &search);
    return search.found;
}

/*
 * The program must not find our failure in dlerror, and a lookup that succeeds clears it. dlerror
 * itself takes the locale's lock, which newlocale holds if it has made the first call of malloc.
 */
static void *clear_error(void *result)
{
    if (!result)
        (void)!dlsym(RTLD_DEFAULT, "malloc");
    return result;
}

static bool is_in_tracker(const void *address)
{
    return mr_object_holds(&mr_tracker.library, (uintptr_t)address);
}

void *mr_lookup_next(const char *name)
{
    return clear_error(dlsym(RTLD_NEXT, name));
}

/* Before glibc 2.36, RTLD_NEXT gives a symbol's oldest version. */
void *mr_lookup_next_spawn(const char *name)
{
    void *next = mr_lookup_next(name);

    return next == clear_error(dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
               ? clear_error(dlvsym(RTLD_NEXT, name, "GLIBC_2.15"))
               : next;
}

void *mr_lookup_in_library(const char *library, const char *name)
{
    void *handle = clear_error(dlopen(library, RTLD_LAZY | RTLD_NOLOAD));
    void *address;

    if (!handle)
        return NULL;
    address = clear_error(dlsym(handle, name));
    mr_tracker.dlclose(handle);
    return is_in_tracker(address) ? NULL : address;
}

void *mr_lookup_near(uintptr_t caller, const char *name)
{
    Dl_info info;

    return dladdr((void *)caller, &info) ? mr_lookup_in_library(info.dli_fname, name) : NULL;
}

bool mr_lookup_is_displaced(const char *name)
{
    void *first = clear_error(dlsym(RTLD_DEFAULT, name));
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;

    if (!first || is_in_tracker(first))
        return false;
    /* A program that is not PIE and takes a function's address has a stub that goes by its name. */
    return !dladdr1(first, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
           symbol->st_shndx != SHN_UNDEF;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): the loader's addresses are integers */

/* The loader adds the bias to these entries, unless the dynamic section is read-only. */
static void *table_of(const struct link_map *library, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (void *)(entry->d_un.d_ptr +
                            (entry->d_un.d_ptr < library->l_addr ? library->l_addr : 0));
    return NULL;
}

/* The function of that name that follows `after`, or with NULL the first. Each version has one. */
static Elf64_Sym *next_symbol(const struct link_map *library, const char *name,
                              const Elf64_Sym *after)
{
    const struct gnu_hash {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
        uint64_t filter[];
    } *table = table_of(library, DT_GNU_HASH);
    Elf64_Sym *symbols = table_of(library, DT_SYMTAB);
    const char *strings = table_of(library, DT_STRTAB);
    uint32_t hash = 5381;

    if (!table || !symbols || !strings || table->bucket_count == 0)
        return NULL;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;

    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;

    for (uint32_t i = buckets[hash % table->bucket_count]; i != 0; i++) {
        if ((!after || &symbols[i] > after) && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            strcmp(strings + symbols[i].st_name, name) == 0)
            return &symbols[i];
        if (chains[i - table->first_symbol] & 1)
            break;
    }
    return NULL;
}

void *mr_redirect_find(const struct link_map *library, const char *name)
{
    const Elf64_Sym *symbol = next_symbol(library, name, NULL);

    return symbol ? (void *)(library->l_addr + symbol->st_value) : NULL;
}

/* libc is linked at address 0, so its ELF header is at its bias. */
static const Elf64_Phdr *segment_of_symbols(const struct link_map *library)
{
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)library->l_addr;
    const uintptr_t symbols = (uintptr_t)table_of(library, DT_SYMTAB) - library->l_addr;

    if (!mr_readable(library->l_addr) || memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;

    const struct mr_loaded_file file = {
        .headers = (const Elf64_Phdr *)(library->l_addr + elf->e_phoff),
        .count = elf->e_phnum,
    };

    return mr_loader_segment(&file, symbols);
}

/*
 * The whole segment changes its protection, so that it stays one mapping. On arm64 it holds the
 * code too, and a policy against writable code leaves libc as it was.
 */
void mr_redirect(const struct link_map *library, const struct mr_redirection *list, size_t count)
{
    const Elf64_Phdr *segment = segment_of_symbols(library);

    if (!segment || (segment->p_flags & PF_W))
        return;

    const uintptr_t start = (library->l_addr + segment->p_vaddr) & -mr_tracker.page_size;
    const size_t size = library->l_addr + segment->p_vaddr + segment->p_memsz - start;
    const int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);

    if (mprotect((void *)start, size, protection | PROT_WRITE) < 0)
        return;
    for (size_t i = 0; i < count; i++)
        for (Elf64_Sym *symbol = NULL; (symbol = next_symbol(library, list[i].name, symbol));)
            MR_STORE(symbol->st_value, (uintptr_t)list[i].function - library->l_addr);
    mprotect((void *)start, size, protection);
}

/* NOLINTEND(performance-no-int-to-ptr) */

static const struct link_map *library_at(const void *address)
{
    struct link_map *library = NULL;
    Dl_info info;

    return address && dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP) ? library : NULL;
}

/* A library between the tracker and libc would find the tracker by RTLD_NEXT, and never return. */
void mr_redirect_start(void)
{
    static const char *const names[] = {
        "malloc",        "free",           "calloc", "realloc", "memalign",
        "aligned_alloc", "posix_memalign", "valloc", "pvalloc", "malloc_usable_size",
        "mmap",          "mmap64",         "munmap", "mremap",
    };
    const struct link_map *libc = library_at(mr_lookup_next("gnu_get_libc_version"));
    const struct link_map *own = library_at(&mr_tracker);
    struct mr_redirection list[MR_COUNT_OF(names)];

    if (!libc || !own)
        return;
    for (size_t i = 0; i < MR_COUNT_OF(names); i++) {
        list[i] = (struct mr_redirection){names[i], mr_redirect_find(own, names[i])};
        if (!list[i].function || mr_lookup_next(names[i]) != mr_redirect_find(libc, names[i]))
            return;
    }
    mr_redirect(libc, list, MR_COUNT_OF(list));
}
