#include "track/symbols/demangle.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "base/macros.h"

struct output {
    char *text;
    size_t length;
    jmp_buf full;
};

/*
 * A short name can stand for gigabytes, which __cxa_demangle() would write out. This form of the
 * demangler allocates nothing, so it can be left at any point.
 */
static void append(const char *text, size_t length, void *context)
{
    struct output *out = context;
    const size_t taken = MR_MIN(length, MR_DEMANGLED_BYTES - 1 - out->length);

    memcpy(out->text + out->length, text, taken);
    out->length += taken;
    out->text[out->length] = '\0';
    if (taken < length)
        longjmp(out->full, 1);
}

void mr_demangle(const char *symbol, char name[MR_DEMANGLED_BYTES])
{
    static const char *const suffixes[] = {"@",      ".cold",      ".part.",      ".constprop.",
                                           ".isra.", ".lto_priv.", ".localalias", ".llvm."};
    char bare[MR_DEMANGLED_BYTES];
    struct output out = {.text = name};

    snprintf(bare, sizeof bare, "%.*s", (int)sizeof bare - 1, symbol);
    for (size_t i = 0; i < MR_COUNT_OF(suffixes); i++) {
        char *suffix = strstr(bare, suffixes[i]);
        if (suffix && suffix != bare)
            *suffix = '\0';
    }
    if (setjmp(out.full) != 0)
        return;
    if (!cplus_demangle_v3_callback(bare, DMGL_PARAMS | DMGL_ANSI, append, &out))
        memcpy(name, bare, strlen(bare) + 1);
}
