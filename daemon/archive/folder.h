/*
 * The archive's files and folders, by descriptor. Nothing here follows a symbolic link, or sees an
 * entry that lacks our owner and a name that the archive gives.
 */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "recording/segment_mark.h"

#define DAEMON_REPORT_NAME "report.json"
#define DAEMON_REPORT_DRAFT_NAME "report.json.part"

/* What a folder counts for, and what a file's size is rounded up to. */
#define DAEMON_FOLDER_BLOCK UINT64_C(4096)

uint64_t daemon_folder_charge(uint64_t size);

/* A descriptor, or -errno. What they make has mode 0700 or 0600, whatever the umask. */
int daemon_folder_open(int parent, const char *name);
int daemon_folder_create_file(int folder, const char *name);

/* 1 if it is new, 0 if it was there, or -errno. */
int daemon_folder_make(int parent, const char *name);

bool daemon_folder_has_file(int folder, const char *name, struct stat *status);

/* Adds the file's charge to `freed`. One that is not there is no error. */
int daemon_folder_remove_file(int folder, const char *name, uint64_t *freed);

/* NULL if it cannot be listed. `folder` stays the caller's. */
DIR *daemon_folder_list(int folder);
const char *daemon_folder_next(DIR *listing); /* NULL at the end, and for NULL */
void daemon_folder_closep(DIR **listing);

struct daemon_run_folder {
    uint32_t number;
    struct mr_segment_name name;
};

/* A target may have any number of runs, so they are taken a few at a time. */
#define DAEMON_RUN_BATCH 32
struct daemon_run_batch {
    struct daemon_run_folder items[DAEMON_RUN_BATCH]; /* the oldest first */
    size_t count;
};

/* The first runs whose numbers are above `after`, and that pass `filter` if there is one. */
void daemon_folder_list_runs(int target, uint32_t after,
                             bool (*filter)(int target, const char *name),
                             struct daemon_run_batch *batch);

/* The first segment of a run, or 0; and whether it has more. */
uint32_t daemon_folder_first_segment(int run, struct stat *status, bool *has_more);

/* The charge of all of a target's runs. It raises `last_run` to the highest number. */
uint64_t daemon_folder_weigh(int target, uint32_t *last_run);
