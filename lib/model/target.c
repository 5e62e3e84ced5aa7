#include "model/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* One allocation: the pointers, then their strings. */
static char **copy_command(char *const argv[])
{
    size_t count = 0, text_bytes = 0;

    for (; argv[count]; count++)
        text_bytes += strlen(argv[count]) + 1;

    char **copy = malloc((count + 1) * sizeof(*copy) + text_bytes);
    if (!copy)
        return NULL;

    char *text = (char *)&copy[count + 1];
    for (size_t i = 0; i < count; i++) {
        copy[i] = text;
        text = stpcpy(text, argv[i]) + 1;
    }
    copy[count] = NULL;
    return copy;
}

int mr_target_set_command(struct mr_target *target, char *const argv[])
{
    char **copy = argv ? copy_command(argv) : NULL;

    if (argv && !copy)
        return -ENOMEM;
    free(target->command);
    target->command = copy;
    return 0;
}

void mr_target_free(struct mr_target *target)
{
    free(target->command);
    target->command = NULL;
}
