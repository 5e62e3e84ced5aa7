/* The native half of Inflaters.java. It needs nothing of jni.h but the function's name. */
#include <stdint.h>
#include <stdlib.h>

int64_t Java_Inflaters_keep(void *environment, void *class, int32_t bytes);

int64_t Java_Inflaters_keep(void *environment, void *class, int32_t bytes)
{
    (void)environment;
    (void)class;
    return (int64_t)(intptr_t)calloc(1, (size_t)bytes); /* the leak */
}
