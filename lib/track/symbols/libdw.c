#include "track/symbols/libdw.h"

#include <dlfcn.h>
#include <pthread.h>

struct mr_libdw mr_libdw;
static bool is_loaded;

#ifdef __SANITIZE_ADDRESS__
/*
 * libdw's thread-local storage comes from malloc. If that lands 16 bytes into a page, gcc 12's
 * sanitizer reads its bounds from a header that glibc does not write, and crashes at exit.
 */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
#endif

static void load(void)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    int missing = 0;

    if (!library)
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
