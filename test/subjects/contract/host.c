/*
 * host HOW PLUGIN: loads plugin_keeper.c in that way, and has it keep 16 MiB in 4,096 blocks. The
 * plugin also frees a block of the host's, unless it has a heap of its own.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

static void *load(const char *how, const char *path)
{
    if (strcmp(how, "dlmopen") == 0) {
        /* The second libc takes the namespace of the first. */
        dlclose(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW));
        return dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
    }
    if (strcmp(how, "deepbind") == 0)
        return dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
    if (strcmp(how, "lazy-deepbind") == 0)
        return dlopen(path, RTLD_LAZY | RTLD_DEEPBIND);
    return dlopen(path, RTLD_NOW | (strcmp(how, "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL));
}

int main(int argc, char **argv)
{
    void *plugin = argc == 3 ? load(argv[1], argv[2]) : NULL;

    if (!plugin)
        errx(1, "%s", dlerror());

    void (*keep)(void *) = dlsym(plugin, "plugin_keep");

    keep(strcmp(argv[1], "dlmopen") == 0 ? NULL : malloc(777));
    return 0;
}
