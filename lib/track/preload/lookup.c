#include "track/preload/lookup.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/macros.h"
#include "track/preload/allocator.h"
#include "track/preload/tracker.h"

struct search {
    uintptr_t address;
    struct mr_object found;
};

static int match_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct search *search = argument;
    const char *slash = strrchr(info->dlpi_name, '/');
    struct mr_object object = {.start = UINTPTR_MAX, .name = slash ? slash + 1 : info->dlpi_name};

    (void)size;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD) {
            object.start = MR_MIN(object.start, start);
            object.end = MR_MAX(object.end, start + segment->p_memsz);
        }
    }
    if (search->address < object.start || search->address >= object.end)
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

static bool is_ours(const void *address)
{
    return mr_lookup_object_holds(&mr_tracker.library, (uintptr_t)address);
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
    mr_allocator.dlclose(handle);
    return is_ours(address) ? NULL : address;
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

    if (!first || is_ours(first))
        return false;
    /* A program that is not PIE and takes a function's address has a stub that goes by its name. */
    return !dladdr1(first, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
           symbol->st_shndx != SHN_UNDEF;
}
