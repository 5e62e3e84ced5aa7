/* The process's environment, and the tracker's place in LD_PRELOAD. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Fills in the settings of mr_tracker. A value that makes no sense gives the default. */
void mr_environment_read_settings(void);

/* Each returns NULL if the variable is not set. `variables` may be NULL. */
const char *mr_environment_value(char *const variables[], const char *name);
const char *mr_environment_get(const char *name);

struct mr_preload_entry {
    char *const *entry; /* LD_PRELOAD's; NULL if the tracker is not in it */
    const char *path;   /* the tracker's, inside that string */
    size_t length;
};

/* `variables` may be NULL. */
struct mr_preload_entry mr_environment_find_tracker(char *const variables[]);

/* Whether a program that this process starts could open the tracker by that path. */
bool mr_environment_can_load(struct mr_preload_entry tracker);

/* Copies the entry without the tracker, into a buffer of its size. False if no library is left. */
bool mr_environment_remove_tracker(struct mr_preload_entry tracker, char *copy);
