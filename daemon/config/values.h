/* The kinds of value in the config file. A message does not name the key. */
#pragma once

#include "daemon/config/config.h"

#define DAEMON_LISTEN_DEFAULT "127.0.0.1:9747"

/* These three give what lives until exit, at one address for one content. */
int daemon_take_text(const char **kept, const char *value, struct mr_error *error);
int daemon_take_rules(const struct mr_rules **kept, const char *path, struct mr_error *error);

/* A relative path starts at the config's folder. */
int daemon_take_path(const char **kept, const char *value, const char *config_path,
                     struct mr_error *error);

int daemon_take_listen(struct daemon_listen *listen, const char *value, struct mr_error *error);
int daemon_take_user(uid_t *user, const char *value, struct mr_error *error);
int daemon_take_share(double *share, const char *value, struct mr_error *error);
int daemon_take_size(uint64_t *bytes, const char *value, uint64_t min, struct mr_error *error);
