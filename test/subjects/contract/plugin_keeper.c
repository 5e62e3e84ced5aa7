/* Keeps 4,096 blocks of 4 KiB: one from its constructor, and the others from a thread. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

void plugin_keep(void *block_to_free);

static void *volatile last;

static __attribute__((constructor)) void begin(void)
{
    last = malloc(4096);
}

static void *work(void *argument)
{
    for (int i = 0; i < 4095; i += 5) {
        void *aligned = NULL;

        last = malloc(4096);
        last = calloc(4, 1024);
        last = realloc(malloc(10), 4096);
        last = aligned_alloc(64, 4096);
        last = posix_memalign(&aligned, 256, 4096) == 0 ? aligned : NULL;
        free(memalign(32, 100));
    }
    return argument;
}

void plugin_keep(void *block_to_free)
{
    pthread_t thread;
    pthread_key_t key;

    /* Under dlmopen two copies of libc number their keys apart, and store the values together. */
    if (pthread_key_create(&key, NULL) != 0 || pthread_getspecific(key))
        abort();
    free(block_to_free);
    if (pthread_create(&thread, NULL, work, NULL) != 0 || pthread_join(thread, NULL) != 0)
        abort();
}
