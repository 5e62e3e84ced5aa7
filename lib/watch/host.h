/* Watches every process of the host, with one watch for each row of the table, in one group. */
#pragma once

#include "model/host.h"
#include "sample/pace.h"

struct mr_host;

/* These return 0 or a negative errno. */
int mr_host_new(struct mr_host **host, const struct mr_sampling *sampling);

/* Does what is due, and then waits for more work, until mr_clock_now() is `limit` at most. */
int mr_host_turn(struct mr_host *host, int64_t limit);

/* Replaces `table` by the rows that have been measured. */
int mr_host_read(const struct mr_host *host, struct mr_host_table *table);

/* True once each row has had its first page walk, or has been given up on. */
bool mr_host_is_walked(const struct mr_host *host);

void mr_host_freep(struct mr_host **host);
