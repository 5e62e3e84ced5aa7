/* A malloc in the program itself. It ends the program if it is given a block of another's. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    HEAP_BYTES = 16 << 20,
    HEAD = 16
};

static char *heap, *top;

void *malloc(size_t size)
{
    static int is_mapping;
    char *block;

    if (is_mapping) /* a real one would wait for its own lock */
        abort();
    if (!heap) {
        is_mapping = 1;
        top = heap =
            mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        is_mapping = 0;
    }
    if (size > HEAP_BYTES / 16)
        return NULL;
    memcpy(top, &size, sizeof(size));
    block = top + HEAD;
    top = block + (size + HEAD) / HEAD * HEAD;
    return block;
}

void free(void *ptr)
{
    if (ptr && ((char *)ptr < heap || (char *)ptr >= top))
        abort();
}

void *calloc(size_t nmemb, size_t size)
{
    return malloc(nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
    size_t before = 0;

    free(ptr);
    if (!ptr)
        return malloc(size);
    memcpy(&before, (char *)ptr - HEAD, sizeof(before));
    return memcpy(malloc(size), ptr, before < size ? before : size);
}
