/* Tells the service manager how we are, as sd_notify(3) does, if NOTIFY_SOCKET is set. */
#pragma once

void daemon_notify_ready(void); /* also at the end of a reload, whether or not it succeeded */
void daemon_notify_reloading(void);
void daemon_notify_stopping(void);
