#include "daemon/config/values.h"

#include <arpa/inet.h>
#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/index.h"
#include "base/text.h"
#include "classify/rules.h"

#define DEFAULT_PORT "9747"

static struct mr_index kept_texts;
static struct kept_rules {
    struct mr_rules rules;
    struct kept_rules *next;
} * kept_rules;

int daemon_take_text(const char **kept, const char *value, struct mr_error *error)
{
    const int number = mr_index_add(&kept_texts, value, strlen(value), INT32_MAX);

    if (number < 0)
        return mr_error_set(error, -ENOMEM, "out of memory");
    *kept = kept_texts.items[number].bytes;
    return 0;
}

int daemon_take_path(const char **kept, const char *value, const char *config_path,
                     struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer path = {0};

    if (value[0] == '~' || value[0] == '$')
        return mr_error_set(error, -EINVAL, "'%s' is not expanded: write the path in full", value);
    if (value[0] != '/') {
        MR_CLEANUP(mr_freep) char *copy = strdup(config_path);
        MR_CLEANUP(mr_freep) char *folder = copy ? realpath(dirname(copy), NULL) : NULL;

        if (!folder)
            return mr_error_set_errno(error, -errno, "cannot find the directory of %s",
                                      config_path);
        mr_buffer_printf(&path, "%s/", folder[1] ? folder : "");
    }
    mr_buffer_puts(&path, value);
    if (path.failed)
        return mr_error_set(error, -ENOMEM, "out of memory");
    while (path.length > 1 && path.data[path.length - 1] == '/')
        path.data[--path.length] = '\0';
    return daemon_take_text(kept, path.data, error);
}

static bool same_rules(const struct mr_rules *these, const struct mr_rules *those)
{
    for (size_t i = 0; i < MR_MIN(these->count, those->count); i++) {
        const struct mr_rule *a = &these->items[i], *b = &those->items[i];

        if (!mr_text_equal(a->label, b->label) || !mr_text_equal(a->path, b->path) ||
            !mr_text_equal(a->name, b->name) || a->category != b->category ||
            a->flags != b->flags || a->flags_mask != b->flags_mask || a->size_min != b->size_min ||
            a->size_max != b->size_max || a->only_unknown != b->only_unknown)
            return false;
    }
    return these->count == those->count;
}

int daemon_take_rules(const struct mr_rules **kept, const char *path, struct mr_error *error)
{
    MR_CLEANUP(mr_rules_free) struct mr_rules rules = {0};
    struct kept_rules *entry = kept_rules;
    const int result = mr_rules_load(&rules, path, error);

    if (result < 0)
        return result;
    while (entry && !same_rules(&entry->rules, &rules))
        entry = entry->next;
    if (!entry) {
        entry = malloc(sizeof(*entry));
        if (!entry)
            return mr_error_set(error, -ENOMEM, "out of memory");
        *entry = (struct kept_rules){rules, kept_rules};
        kept_rules = entry;
        rules = (struct mr_rules){0};
    }
    *kept = &entry->rules;
    return 0;
}

/* "9747", "host", "host:9747", "::1", "[::1]" or "[::1]:9747". Gives the host. */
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

int daemon_take_listen(struct daemon_listen *listen, const char *value, struct mr_error *error)
{
    char copy[128], text[sizeof(copy) + 8];
    const char *port_text;
    uint64_t port;

    memset(listen, 0, sizeof(*listen));
    if (mr_text_same_name(value, "off"))
        return daemon_take_text(&listen->text, "off", error);
    if (snprintf(copy, sizeof(copy), "%s", value) >= (int)sizeof(copy))
        return mr_error_set(error, -EINVAL, "this is too long for an address");

    const char *host = split_address(copy, &port_text);
    if (mr_text_same_name(host, "localhost"))
        host = "127.0.0.1";
    const bool is_v4 = inet_pton(AF_INET, host, &listen->address.v4.sin_addr) == 1;
    if (!is_v4 && inet_pton(AF_INET6, host, &listen->address.v6.sin6_addr) != 1)
        return mr_error_set(error, -EINVAL,
                            "'%s' has no IP address: use, for example, 127.0.0.1:9747, [::1]:9747, "
                            "0.0.0.0:9747 for every interface, or off",
                            value);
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
    return daemon_take_text(&listen->text, text, error);
}

int daemon_take_user(uid_t *user, const char *value, struct mr_error *error)
{
    struct passwd entry, *found = NULL;
    char strings[16384];
    uint64_t number;

    if (mr_units_parse_count(value, &number) == 0 && number < DAEMON_ANY_USER) {
        *user = (uid_t)number;
        return 0;
    }
    if (getpwnam_r(value, &entry, strings, sizeof(strings), &found) != 0 || !found)
        return mr_error_set(error, -EINVAL, "there is no user '%s' here: give a name or a uid",
                            value);
    *user = found->pw_uid;
    return 0;
}

int daemon_take_share(double *share, const char *value, struct mr_error *error)
{
    if (mr_units_parse_percent(value, share) < 0 || *share <= 0)
        return mr_error_set(error, -EINVAL, "'%s' is not a percentage above zero, such as 2%%",
                            value);
    return 0;
}

int daemon_take_size(uint64_t *bytes, const char *value, uint64_t min, struct mr_error *error)
{
    if (mr_units_parse_size(value, bytes) < 0 || *bytes < min)
        return mr_error_set(error, -EINVAL, "'%s' is not a size of %s or more, such as 64M", value,
                            mr_units_size(min).text);
    return 0;
}
