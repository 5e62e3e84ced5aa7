/*
 * Has a HotSpot open its attach socket: a trigger file, then SIGQUIT. That signal kills most
 * programs. A HotSpot answers it with a thread dump on its standard output, unless at that moment
 * it finds a trigger of its own user's and is not listening yet. Hence all the care.
 */
#pragma once

#include "model/layout.h"
#include "trim/attach.h"

/*
 * Changes nothing. 0 if the signal would surely do no more than open the socket. -EAGAIN: not now.
 * Another errno: not while it runs this program.
 */
int mr_attach_may_wake(const struct mr_attach *attach, const struct mr_hotspot_flags *flags,
                       struct mr_error *error);

/*
 * Checks that again, signals at most once, and waits for the socket. The trigger is then removed.
 * If the VM has not acted in time, or a signal is about to end us, a detached process waits on
 * and removes it. -ETIMEDOUT then.
 */
int mr_attach_wake(const struct mr_attach *attach, const struct mr_hotspot_flags *flags,
                   struct mr_deadline deadline, struct mr_error *error);
