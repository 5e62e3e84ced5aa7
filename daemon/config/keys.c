/* The daemon's own options and keys. settings/table.c has the keys that are commands' flags too. */
#include "daemon/config/config.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/input/pattern.h"
#include "base/text.h"
#include "base/units.h"

#define DEFAULT_PORT "9747"
#define AGE .min = 100 * MR_MILLISECOND, .max = MR_SECOND * 24 * 3600 * 3650

/* Splits "9747", "host", "host:9747", "::1", "[::1]" or "[::1]:9747". Returns the host. */
static const char *split_address(char *text, const char **port)
{
    char *colon = strrchr(text, ':');
    uint64_t number;

    *port = DEFAULT_PORT;
    if (mr_units_parse_count(text, &number) != -EINVAL) {
        *port = text;
        return "localhost";
    }
    if (colon && (colon == strchr(text, ':') || colon[-1] == ']')) {
        *colon = '\0';
        *port = colon + 1;
    }
    if (text[0] != '[' || !mr_text_ends_with(text, "]"))
        return text;
    text[strlen(text) - 1] = '\0';
    return text + 1;
}

static int parse_listen(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct daemon_listen *listen = field;
    char copy[128], text[sizeof(copy) + 8];
    const char *port_text;
    uint64_t port;

    memset(listen, 0, sizeof(*listen));
    if (mr_text_same_name(value->text, "off"))
        return mr_value_keep(&listen->text, "off", error);
    if (snprintf(copy, sizeof(copy), "%s", value->text) >= (int)sizeof(copy))
        return mr_error_set(error, -EINVAL, "this is too long for an address");

    const char *host = split_address(copy, &port_text);
    if (mr_text_same_name(host, "localhost"))
        host = "127.0.0.1";
    const bool is_v4 = inet_pton(AF_INET, host, &listen->address.v4.sin_addr) == 1;
    if (!is_v4 && inet_pton(AF_INET6, host, &listen->address.v6.sin6_addr) != 1)
        return mr_error_set(error, -EINVAL,
                            "'%s' has no IP address: use, for example, 127.0.0.1:9747, [::1]:9747, "
                            "0.0.0.0:9747 for every interface, or off",
                            value->text);
    if (mr_units_parse_count(port_text, &port) < 0 || port > UINT16_MAX)
        return mr_error_set(error, -EINVAL, "'%s' is not a port from 0 to 65535", port_text);

    if (is_v4) {
        listen->length = sizeof(listen->address.v4);
        listen->address.v4.sin_family = AF_INET;
        listen->address.v4.sin_port = htons((uint16_t)port);
    } else {
        listen->length = sizeof(listen->address.v6);
        listen->address.v6.sin6_family = AF_INET6;
        listen->address.v6.sin6_port = htons((uint16_t)port);
    }
    (void)snprintf(text, sizeof(text), is_v4 ? "%s:%hu" : "[%s]:%hu", host, (uint16_t)port);
    return mr_value_keep(&listen->text, text, error);
}

static const struct mr_value_kind address = {.size = sizeof(struct daemon_listen),
                                             .parse = parse_listen};

/* Three keys share the field. A row's `min` is its enum daemon_match_kind. */
static int parse_match(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct daemon_match *match = field;

    if (match->text)
        return mr_error_set(error, -EINVAL, "a target takes only one of name, pidfile and cgroup");
    match->kind = (enum daemon_match_kind)value->setting->min;
    if (match->kind == DAEMON_BY_PIDFILE)
        return mr_kind_input_path.parse((void *)&match->text, value, error);
    match->text = value->text;
    return match->kind == DAEMON_BY_NAME ? mr_pattern_check(match->text, error) : 0;
}

static void format_match(struct mr_buffer *out, const void *field, const struct mr_setting *setting)
{
    const struct daemon_match *match = field;

    if (match->kind == setting->min)
        mr_text_escape(out, match->text);
}

static const struct mr_value_kind processes = {
    .size = sizeof(struct daemon_match), .parse = parse_match, .format = format_match};

static int parse_user(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct passwd entry, *found = NULL;
    char strings[16384];
    uint64_t number;

    if (mr_units_parse_count(value->text, &number) == 0 && number < DAEMON_ANY_USER) {
        *(uid_t *)field = (uid_t)number;
        return 0;
    }
    if (getpwnam_r(value->text, &entry, strings, sizeof(strings), &found) != 0 || !found)
        return mr_error_set(error, -EINVAL, "there is no user '%s' here: give a name or a uid",
                            value->text);
    *(uid_t *)field = found->pw_uid;
    return 0;
}

static void format_user(struct mr_buffer *out, const void *field, const struct mr_setting *setting)
{
    (void)setting;
    if (*(const uid_t *)field != DAEMON_ANY_USER)
        mr_buffer_printf(out, "%u", *(const uid_t *)field);
}

static const struct mr_value_kind user = {
    .size = sizeof(uid_t), .parse = parse_user, .format = format_user};

#define OPTION(member) MR_FIELD(struct daemon_options, member)
#define TARGET(member) MR_FIELD(struct daemon_target_config, member)
#define DAEMON(member) MR_FIELD(struct daemon_config, member)

/* clang-format off */
const struct mr_setting daemon_options[] = {
    {.flag = "config", .letter = 'c', .kind = &mr_kind_path, OPTION(config_path),
     .initial = "/etc/memrecorder/memrecorderd.conf", .value = "FILE", .help = "read this config"},

    {.flag = "check", .kind = &mr_kind_switch, OPTION(check),
     .help = "read FILE, say what would be done, and exit",
     .manual = "Read the config, show what would be done, and exit. An error names the file, the "
               "line and the cause."},

    {.flag = "version", .letter = 'V', .kind = &mr_kind_switch, OPTION(version),
     .help = "show the version"},

    {0},
};

const struct mr_setting daemon_target_keys[] = {
    {.key = "name", .used_by = "[target]", .kind = &processes, TARGET(match), .min = DAEMON_BY_NAME,
     .manual = "A POSIX extended regular expression, without back-references, for any part of the "
               "first 128 KiB of a command line, with spaces between the arguments. The daemon's "
               "ancestors are left out. Any user can give a process any command line, so set "
               "`user` too.\n"
               "A command line is read when its process appears, and in the next three scans if "
               "the process has run. Of the older processes that have run, each scan reads 32, so "
               "among 320 busy ones a late exec or a new title may go unnoticed for 20 seconds. A "
               "command line that is in swap is read once for each program and each reload, which "
               "brings its page back.",
     .check = "command lines that match '%s'", .check_line = MR_CHECK_MATCH},

    {.key = "pidfile", .used_by = "[target]",
     .kind = &processes, TARGET(match), .min = DAEMON_BY_PIDFILE,
     .manual = "A regular file of up to 4 KiB whose first line is a pid, as the daemon's pid "
               "namespace numbers it. If it is missing or empty, the service is taken to be down. "
               "It is refused as stale if the process started over two seconds after the file was "
               "written. A file or link that belongs to neither root nor the daemon's user may "
               "name only a process of its owner, unless `user` is set.",
     .check = "the process in '%s'", .check_line = MR_CHECK_MATCH},

    {.key = "cgroup", .used_by = "[target]",
     .kind = &processes, TARGET(match), .min = DAEMON_BY_CGROUP,
     .manual = "A control group and all below it, up to 4,096 groups and 32 levels: a "
               "path under `/sys/fs/cgroup`, such as `system.slice/api.service`, with or without "
               "the leading slash, or any absolute directory. While it does not exist, the service "
               "is taken to be down. If it has the memory controller, of version 2 or 1, what it is "
               "charged for is measured too.",
     .check = "the cgroup '%s'", .check_line = MR_CHECK_MATCH},

    {.key = "user", .used_by = "[target]", .kind = &user, TARGET(match.user),
     .manual = "Only the matches with this effective user, a name or a uid. Their descendants "
               "count whatever their user.",
     .check = "of uid %s", .check_line = MR_CHECK_MATCH},

    {MR_INCLUDE(mr_settings_table, struct daemon_target_config, settings)},

    {.key = "record", .used_by = "[daemon] [target]",
     .kind = &mr_kind_switch, TARGET(record), .initial = "yes",
     .manual = "Keep recordings, if there is a `state_dir`.",
     .check = "recorded|not recorded", .check_line = MR_CHECK_SAMPLING},

    {0},
};

const struct mr_setting daemon_keys[] = {
    {.key = "listen", .kind = &address, DAEMON(listen), .initial = "127.0.0.1:" DEFAULT_PORT,
     .manual = "Where `/metrics` is served, without authentication: an IP address and a port, such "
               "as `[::1]:9747` or `0.0.0.0:9747`; a port alone, which means loopback; or `off`. "
               "Port 0 takes any that is free. The only host name is `localhost`.",
     .check_line = MR_CHECK_BY_HAND},

    {.key = "textfile", .kind = &mr_kind_path, DAEMON(textfile), .can_be_off = true,
     .manual = "A file that the metrics are written to as well. For node_exporter, its name must "
               "end in `.prom`.",
     .check_line = MR_CHECK_BY_HAND},

    {.key = "state_dir", .kind = &mr_kind_path, DAEMON(state_dir), .can_be_off = true,
     .manual = "The directory for recordings. Without it there are none.",
     .check_line = MR_CHECK_BY_HAND},

    {.key = "containers", .kind = &mr_kind_switch, DAEMON(containers), .initial = "no",
     .manual = "Follow every container of the host, up to 1,024, each as a target with the "
               "settings of this section. Its metrics have the labels `container`, and under "
               "Kubernetes `pod` and `namespace`.",
     .check_line = MR_CHECK_BY_HAND},

    {.key = "segment_size", .kind = &mr_kind_size, DAEMON(caps.segment_size),
     .min = DAEMON_SEGMENT_SIZE_MIN,
     .manual = "A recording continues in a new file when it reaches this size. The default is 8M, "
               "or an eighth of `keep_size` if that is less.",
     .check_line = MR_CHECK_BY_HAND},

    {.key = "segment_age", .kind = &mr_kind_duration, DAEMON(caps.segment_age), .initial = "1h", AGE,
     .manual = "A recording continues in a new file when it reaches this age.",
     .check_line = MR_CHECK_BY_HAND},

    {.key = "keep_size", .kind = &mr_kind_size, DAEMON(caps.keep_size), .initial = "1G",
     .min = 2 * DAEMON_SEGMENT_SIZE_MIN,
     .manual = "The oldest files are removed when all targets' recordings together exceed this "
               "size. It must be twice `segment_size` or more.",
     .check_line = MR_CHECK_BY_HAND},

    {.key = "keep_age", .kind = &mr_kind_duration, DAEMON(caps.keep_age), .initial = "7d", AGE,
     .manual = "Files are removed when they reach this age.",
     .check_line = MR_CHECK_BY_HAND},

    {MR_INCLUDE(daemon_target_keys, struct daemon_config, defaults)},
    {0},
};
/* clang-format on */
