/*
 * The daemon's config file: see memrecorderd.conf(5).
 *
 * Strings and rules are kept until exit, one copy of each, since a walk that is stuck may outlive
 * any reload. So a target's settings may be copied by value, and used after daemon_config_free().
 */
#pragma once

#include <netinet/in.h>

#include "base/buffer.h"
#include "settings/table.h"

#define DAEMON_TARGETS_MAX 1024
#define DAEMON_SEGMENT_SIZE_MIN 4096
#define DAEMON_NAME_MAX 64 /* bytes of [A-Za-z0-9_.@-], the first a letter or a digit */

struct daemon_listen {
    socklen_t length; /* of the address; 0 for "off" */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;        /* port 0 is any that is free */
    const char *text; /* "127.0.0.1:9747", "[::1]:9747" or "off" */
};

/* Limits on the recordings. All are above 0, and keep_size is twice segment_size at least. */
struct daemon_caps {
    uint64_t segment_size;
    int64_t segment_age;
    uint64_t keep_size; /* of all targets together */
    int64_t keep_age;
};

enum daemon_match_kind {
    DAEMON_BY_NAME,
    DAEMON_BY_PIDFILE,
    DAEMON_BY_CGROUP,
    DAEMON_BY_CONTAINER, /* see daemon/containers.h */
};

#define DAEMON_ANY_USER ((uid_t)(-1))

/* Which processes are a target's. */
struct daemon_match {
    const char *text; /* a regular expression, an absolute path, or a cgroup as it was typed */
    enum daemon_match_kind kind;
    uid_t user; /* effective; or DAEMON_ANY_USER */
};

struct daemon_target_config {
    const char *name;
    struct daemon_match match;
    struct mr_settings settings; /* its cpu_budget is the whole daemon's */
    bool record;                 /* false if there is no state_dir */
};

struct daemon_config {
    struct daemon_listen listen;
    const char *textfile, *state_dir; /* absolute, or NULL */
    struct daemon_caps caps;
    bool containers;
    struct daemon_target_config defaults; /* from [daemon]; it has the shared cpu_budget too */
    struct {
        struct daemon_target_config *items; /* in the file's order */
        size_t count, capacity;
    } targets;
};

struct daemon_options {
    const char *config_path;
    bool check, version;
};

/* The tables (keys.c), which fill a daemon_options, a daemon_config and a daemon_target_config. */
extern const struct mr_setting daemon_options[], daemon_keys[], daemon_target_keys[];

/* On failure `config` is zeroed, and the message has file, line and cause. One thread at a time. */
int daemon_config_load(struct daemon_config *config, const char *path, struct mr_error *error);
void daemon_config_free(struct daemon_config *config);

/* Returns the settings that `containers` gives to one of them. `name` is not copied. */
struct daemon_target_config daemon_config_of_container(const struct daemon_config *config,
                                                       const char *name);

/* For a reload. Targets are equal if their names are, and the values of all [target] keys. */
bool daemon_target_config_equal(const struct daemon_target_config *a,
                                const struct daemon_target_config *b);
bool daemon_match_equal(const struct daemon_match *a, const struct daemon_match *b);
bool daemon_listen_equal(const struct daemon_listen *a, const struct daemon_listen *b);

/* For --check: appends lines that say what would be done, escaped for a terminal. */
void daemon_config_describe(const struct daemon_config *config, struct mr_buffer *out);
