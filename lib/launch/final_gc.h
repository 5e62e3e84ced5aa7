/* The full collection that is requested once a launched command is no longer measured. */
#pragma once

#include "watch/watch.h"

/*
 * Has each managed runtime of the stopped watch's tree collect its heap. Sends the sum of the live
 * heaps, or the warning `final_gc_failed`, or nothing if the tree has no such runtime.
 */
void mr_final_gc(struct mr_watch *watch);
