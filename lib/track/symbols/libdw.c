#include "track/symbols/libdw.h"

#include <dlfcn.h>
#include <pthread.h>

struct mr_libdw mr_libdw;
static bool is_loaded;

static void load(void)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    int missing = 0;

    if (!library || elf_version(EV_CURRENT) == EV_NONE)
        return;
#define FIND(name) missing += !(mr_libdw.name = dlsym(library, #name));
    MR_LIBDW_FUNCTIONS(FIND)
    FIND(crc32)
    is_loaded = missing == 0;
}

bool mr_libdw_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return is_loaded;
}
