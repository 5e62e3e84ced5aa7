/* A library whose function NAME leaks 4 KiB. Builds that differ in NAME have the same layout. */
#include <stdlib.h>

#ifndef NAME
#define NAME leak
#endif

void enter(void);

static void *volatile sink;

static __attribute__((noinline)) void NAME(void)
{
    sink = malloc(4096);
}

void enter(void)
{
    NAME();
    sink = NULL;
}
