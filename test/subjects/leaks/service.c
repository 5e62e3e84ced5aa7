/* The native half of Service.java. It needs nothing of jni.h but the functions' names. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int64_t Java_Service_open(void *environment, void *class, int32_t bytes);
void Java_Service_close(void *environment, void *class, int64_t handle);

int64_t Java_Service_open(void *environment, void *class, int32_t bytes)
{
    void *block = malloc((size_t)bytes); /* line: open */

    (void)environment, (void)class;
    return (int64_t)(intptr_t)memset(block, 1, (size_t)bytes);
}

void Java_Service_close(void *environment, void *class, int64_t handle)
{
    (void)environment, (void)class;
    free((void *)(intptr_t)handle); /* NOLINT(performance-no-int-to-ptr) */
}
