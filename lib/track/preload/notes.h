/* The region's list of programs that were started without the tracker. Safe after vfork. */
#pragma once

#include "track/shared.h"

/*
 * `replaces` says that the caller is about to exec it. Returns the new entry; NULL for
 * MR_UNTRACKED_NONE, if the list has it already, or if there is no room.
 */
struct mr_track_untracked *mr_notes_add(const char *path, enum mr_untracked_reason reason,
                                        bool replaces);

/* For a program that could not be started. It accepts NULL. */
void mr_notes_remove(struct mr_track_untracked *entry);
