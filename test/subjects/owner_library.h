/* A library for owners.c, compiled as C by the tests. Without optimisation, so no tail calls. */
#include <stdlib.h>
#include <sys/mman.h>

void *owner_allocate(size_t size)
{
    return malloc(size);
}

void *owner_map(size_t size)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return start == MAP_FAILED ? NULL : start;
}
