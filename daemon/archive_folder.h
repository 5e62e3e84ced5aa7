/*
 * The archive's files and folders, by descriptor. Nothing here follows a symbolic link, or sees an
 * entry that lacks our owner and a name that the archive gives.
 */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "record/segment_mark.h"

#define MR_REPORT_NAME "report.json"
#define MR_REPORT_DRAFT_NAME "report.json.part"

/* What a folder counts for, and what a file's size is rounded up to. */
#define MR_FOLDER_BLOCK UINT64_C(4096)

uint64_t mr_folder_charge(uint64_t size);

/* A descriptor, or -errno. What they make has mode 0700 or 0600, whatever the umask. */
int mr_folder_open(int parent, const char *name);
int mr_folder_create_file(int folder, const char *name);

int mr_folder_make(int parent, const char *name); /* 1 if it is new, 0 if it was there, or -errno */

bool mr_folder_has_file(int folder, const char *name, struct stat *status);

/* Adds the file's charge to `freed`. One that is not there is no error. */
int mr_folder_remove_file(int folder, const char *name, uint64_t *freed);

/* NULL if it cannot be listed. `folder` stays the caller's. */
DIR *mr_folder_list(int folder);
const char *mr_folder_next(DIR *listing); /* NULL at the end, and for NULL */
void mr_folder_closep(DIR **listing);

struct mr_run_folder {
    uint32_t number;
    struct mr_segment_name name;
};

/* A target may have any number of runs, so they are taken a few at a time. */
#define MR_RUN_BATCH 32
struct mr_run_batch {
    struct mr_run_folder items[MR_RUN_BATCH]; /* the oldest first */
    size_t count;
};

/* The first runs whose numbers are above `after`, and that pass `filter` if there is one. */
void mr_folder_list_runs(int target, uint32_t after, bool (*filter)(int target, const char *name),
                         struct mr_run_batch *batch);

/* The first segment of a run, or 0; and whether it has more. */
uint32_t mr_folder_first_segment(int run, struct stat *status, bool *has_more);

/* The charge of all of a target's runs. It raises `last_run` to the highest number. */
uint64_t mr_folder_weigh(int target, uint32_t *last_run);
