/* Serves the recorder's requests for a trim, with whatever call the real allocator has for that. */
#pragma once

#include "track/shared.h"

/*
 * Finds the call, opens the mailbox and starts the thread if the user asked for one. It allocates.
 * Call it from the constructor, and from the fork handler once the child has its own counts file.
 */
void mr_trim_start(struct mr_track_header *header);

/* Opens the mailbox of a fresh counts file, and no more. Safe inside an allocator call. */
void mr_trim_publish(struct mr_track_mailbox *mailbox);

/*
 * Serves a request, and keeps errno. Never call it from mmap, where the allocator may hold a lock.
 */
void mr_trim_serve(struct mr_track_mailbox *mailbox) __attribute__((cold));
