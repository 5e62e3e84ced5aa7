#include "daemon/config/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/ini.h"
#include "base/text.h"
#include "base/units.h"
#include "output/destination.h"

#define SEGMENT_SIZE_DEFAULT (8 * MR_MIB)

struct loader {
    struct daemon_config *config;
    struct mr_setting_list daemon_list, target_list;
    struct mr_setting_reader reader; /* of the section that is being read */
    struct mr_index inputs;          /* the config, the rules and the pidfiles */
    bool has_daemon;
    uint64_t given[DAEMON_TARGETS_MAX]; /* each target's keys; [daemon] may come after it */
};

static void *field_of(const void *object, const struct mr_setting *setting)
{
    return (char *)object + setting->offset;
}

static void start_section(struct loader *loader, const struct mr_setting_list *list, void *object)
{
    loader->reader.list = list;
    loader->reader.object = object;
    loader->reader.given = 0;
}

static int read_key(void *context, size_t key, const char *value, struct mr_error *error)
{
    struct mr_setting_reader *reader = &((struct loader *)context)->reader;

    return mr_setting_read(reader, &reader->list->items[key], value, error);
}

static int begin_daemon(void *context, const char *title, struct mr_error *error)
{
    struct loader *loader = context;

    if (title[0])
        return mr_error_set(error, -EBADMSG, "[daemon] takes no name: did you mean [target %s]?",
                            title);
    if (loader->has_daemon)
        return mr_error_set(error, -EBADMSG, "[daemon] is given twice");
    loader->has_daemon = true;
    start_section(loader, &loader->daemon_list, loader->config);
    return 0;
}

static int end_daemon(void *context, struct mr_error *error)
{
    struct daemon_caps *caps = &((struct loader *)context)->config->caps;

    if (!caps->segment_size)
        caps->segment_size =
            MR_MAX(MR_MIN(SEGMENT_SIZE_DEFAULT, caps->keep_size / 8), DAEMON_SEGMENT_SIZE_MIN);
    if (caps->keep_size < 2 * caps->segment_size)
        return mr_error_set(
            error, -EBADMSG, "keep_size (%s) must be twice segment_size (%s) or more",
            mr_units_size(caps->keep_size).text, mr_units_size(caps->segment_size).text);
    return 0;
}

/* A target's name becomes a directory's name and a label's value. */
static bool is_plain_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("_.@-", *at)))
            return false;
    }
    return strlen(name) <= DAEMON_NAME_MAX;
}

static int begin_target(void *context, const char *title, struct mr_error *error)
{
    struct loader *loader = context;
    struct daemon_config *config = loader->config;

    if (!title[0])
        return mr_error_set(error, -EBADMSG, "the target has no name: write [target NAME]");
    if (!is_plain_name(title))
        return mr_error_set(error, -EBADMSG,
                            "'%.80s' cannot name a target: use up to %d letters, digits and _.@-, "
                            "and start with a letter or a digit",
                            title, DAEMON_NAME_MAX);
    MR_FOR_EACH(other, &config->targets) {
        if (strcasecmp(other->name, title) == 0)
            return mr_error_set(error, -EBADMSG, "the target '%s' is given twice", other->name);
    }
    if (config->targets.count == DAEMON_TARGETS_MAX)
        return mr_error_set(error, -E2BIG, "more than %d targets", DAEMON_TARGETS_MAX);

    struct daemon_target_config *target = MR_PUSH(&config->targets);

    if (!target)
        return mr_error_set(error, -ENOMEM, "out of memory");
    memset(target, 0, sizeof(*target));
    target->match.user = DAEMON_ANY_USER;
    start_section(loader, &loader->target_list, target);

    const int result = mr_value_keep(&target->name, title, error);
    return result < 0 ? result : mr_setting_reader_start(&loader->reader, error);
}

static int end_target(void *context, struct mr_error *error)
{
    struct loader *loader = context;
    struct daemon_target_config *target = loader->reader.object;

    loader->given[loader->config->targets.count - 1] = loader->reader.given;
    if (!target->match.text)
        return mr_error_set(error, -EBADMSG, "the target '%s' needs a name, a pidfile or a cgroup",
                            target->name);
    if (!mr_settings_resolve_actions(&target->settings.actions, &loader->reader))
        return mr_error_set(error, -EBADMSG,
                            "the target '%s' has disclaim_... keys, and no disclaim for them to "
                            "tune: add disclaim = auto",
                            target->name);
    return 0;
}

/* Gives each target the values from [daemon] that it has not set itself. */
static void inherit_defaults(const struct loader *loader)
{
    struct daemon_config *config = loader->config;

    MR_FOR_EACH(target, &config->targets) {
        const struct daemon_target_config own = *target;
        const uint64_t given = loader->given[target - config->targets.items];

        *target = config->defaults;
        target->name = own.name;
        MR_FOR_EACH(key, &loader->target_list) {
            if ((given >> (key - loader->target_list.items) & 1) ||
                !mr_setting_is_used_by(key, "[daemon]"))
                memcpy(field_of(target, key), field_of(&own, key), key->size);
        }
        target->record &= config->state_dir != NULL;
    }
}

static int check_textfile(const struct loader *loader, struct mr_error *error)
{
    const char *textfile = loader->config->textfile;

    MR_FOR_EACH(input, &loader->inputs) {
        if (textfile && mr_destination_same(textfile, input->bytes))
            return mr_error_set(error, -EBADMSG,
                                "%s: the textfile is the same file as the input %s: choose another "
                                "name",
                                loader->reader.config_path, input->bytes);
    }
    return 0;
}

static size_t list_keys(struct mr_setting_list *list, const char *names[MR_SETTINGS_MAX],
                        const struct mr_setting *table, const char *section)
{
    mr_setting_list_init(list, table, section);
    for (size_t i = 0; i < list->count; i++)
        names[i] = list->items[i].key;
    return list->count;
}

static int load(struct loader *loader, const char *path, struct mr_error *error)
{
    const char *daemon_names[MR_SETTINGS_MAX], *target_names[MR_SETTINGS_MAX];
    const struct mr_ini_section sections[] = {
        {"daemon", daemon_names,
         list_keys(&loader->daemon_list, daemon_names, daemon_keys, "[daemon]"), begin_daemon,
         read_key, end_daemon},
        {"target", target_names,
         list_keys(&loader->target_list, target_names, daemon_target_keys, "[target]"),
         begin_target, read_key, end_target},
    };

    if (mr_index_add(&loader->inputs, path, strlen(path), INT32_MAX) < 0)
        return mr_error_set(error, -ENOMEM, "out of memory");
    start_section(loader, &loader->daemon_list, loader->config);

    int result = mr_setting_reader_start(&loader->reader, error);
    if (result == 0)
        result = mr_ini_load(path, sections, MR_COUNT_OF(sections), loader, error);
    if (result < 0 || loader->has_daemon)
        return result;
    /* An editor may empty the file for a moment, and a reload would then drop every target. */
    if (loader->config->targets.count == 0)
        return mr_error_set(error, -EBADMSG, "%s has no [daemon] or [target NAME] section", path);
    return end_daemon(loader, error);
}

int daemon_config_load(struct daemon_config *config, const char *path, struct mr_error *error)
{
    struct loader loader = {.config = config,
                            .reader = {.config_path = path, .inputs = &loader.inputs}};

    memset(config, 0, sizeof(*config));

    int result = load(&loader, path, error);
    if (result == 0)
        result = check_textfile(&loader, error);
    if (result == 0)
        inherit_defaults(&loader);
    else
        daemon_config_free(config);
    mr_index_free(&loader.inputs);
    return result;
}

void daemon_config_free(struct daemon_config *config)
{
    free(config->targets.items);
    *config = (struct daemon_config){0};
}

struct daemon_target_config daemon_config_of_container(const struct daemon_config *config,
                                                       const char *name)
{
    struct daemon_target_config target = config->defaults;

    target.name = name;
    target.match = (struct daemon_match){"", DAEMON_BY_CONTAINER, DAEMON_ANY_USER};
    target.record &= config->state_dir != NULL;
    return target;
}

bool daemon_match_equal(const struct daemon_match *a, const struct daemon_match *b)
{
    return a->kind == b->kind && a->user == b->user && strcmp(a->text, b->text) == 0;
}

bool daemon_target_config_equal(const struct daemon_target_config *a,
                                const struct daemon_target_config *b)
{
    struct mr_setting_list keys;

    mr_setting_list_init(&keys, daemon_target_keys, "[target]");
    MR_FOR_EACH(key, &keys) {
        if (memcmp(field_of(a, key), field_of(b, key), key->size) != 0)
            return false;
    }
    return strcmp(a->name, b->name) == 0;
}

bool daemon_listen_equal(const struct daemon_listen *a, const struct daemon_listen *b)
{
    return a->length == b->length && memcmp(&a->address, &b->address, a->length) == 0;
}

/* Appends what --check says of one key, between `before` and `after`. False if it is not set. */
static bool describe_key(struct mr_buffer *out, const char *before, const struct mr_setting *key,
                         const void *object, const char *after)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer value = {0};
    const char *phrase = key->check ?: "", *mark = strpbrk(phrase, "%|");
    const void *field = field_of(object, key);

    if (mark && *mark == '|' && *(const bool *)field)
        mr_buffer_append(&value, phrase, (size_t)(mark - phrase));
    else if (mark && *mark == '|')
        mr_buffer_puts(&value, mark + 1);
    else
        key->kind->format(&value, field, key);
    if (value.length == 0)
        return false;

    mr_buffer_puts(out, before);
    if (!mark)
        mr_buffer_printf(out, "%s = %s", key->key, value.data);
    else if (*mark == '|')
        mr_buffer_puts(out, value.data);
    else
        mr_buffer_printf(out, "%.*s%s%s", (int)(mark - phrase), phrase, value.data, mark + 2);
    mr_buffer_puts(out, after);
    return true;
}

static void describe_target(struct mr_buffer *out, const struct daemon_target_config *target)
{
    static const char *const line_starts[] = {[MR_CHECK_MATCH] = "",
                                              [MR_CHECK_SAMPLING] = "  ",
                                              [MR_CHECK_DISCLAIM] = "  disclaim ",
                                              [MR_CHECK_TRIM] = "  "};
    struct mr_setting_list keys;

    mr_setting_list_init(&keys, daemon_target_keys, "[target]");
    if (target->match.kind == DAEMON_BY_CONTAINER)
        mr_buffer_puts(out, "containers: each is a target of its own, ");
    else
        mr_buffer_printf(out, "target %s: ", target->name);
    for (size_t line = MR_CHECK_MATCH; line < MR_COUNT_OF(line_starts); line++) {
        bool started = false;

        MR_FOR_EACH(key, &keys) {
            if (key->check_line == line)
                started |= describe_key(out, started ? ", " : line_starts[line], key, target, "");
        }
        mr_buffer_puts(out, started ? "\n" : "");
    }
    MR_FOR_EACH(key, &keys) {
        if (key->check_line == MR_CHECK_OWN_LINE)
            describe_key(out, "  ", key, target, "\n");
    }
}

static struct mr_units_text age_text(int64_t age)
{
    const int64_t day = MR_SECOND * 24 * 3600;
    struct mr_units_text out = mr_units_duration(age);

    if (age > day && age % day == 0)
        (void)snprintf(out.text, sizeof(out.text), "%" PRId64 " days", age / day);
    return out;
}

static void describe_outputs(struct mr_buffer *out, const struct daemon_config *config)
{
    const struct daemon_caps *caps = &config->caps;

    if (config->listen.length)
        mr_buffer_printf(out, "metrics: http://%s/metrics\n", config->listen.text);
    if (config->textfile) {
        mr_buffer_puts(out, "metrics: ");
        mr_text_escape(out, config->textfile);
        mr_buffer_puts(out, "\n");
    } else if (!config->listen.length) {
        mr_buffer_puts(out, "metrics: none, as listen is off and there is no textfile\n");
    }

    mr_buffer_puts(out, "recordings: ");
    mr_text_escape(out, config->state_dir ?: "none, as there is no state_dir");
    if (config->state_dir)
        mr_buffer_printf(out, ", up to %s and %s, in segments of %s or %s",
                         mr_units_size(caps->keep_size).text, age_text(caps->keep_age).text,
                         mr_units_size(caps->segment_size).text, age_text(caps->segment_age).text);
    mr_buffer_puts(out, "\n");
}

void daemon_config_describe(const struct daemon_config *config, struct mr_buffer *out)
{
    const struct daemon_target_config container = daemon_config_of_container(config, "");
    struct mr_setting_list keys;

    describe_outputs(out, config);
    mr_setting_list_init(&keys, daemon_keys, "[daemon]");
    MR_FOR_EACH(key, &keys) {
        /* The defaults for targets are shown with each target. */
        if (key->check_line == MR_CHECK_OWN_LINE &&
            !(key->used_by && mr_setting_is_used_by(key, "[target]")))
            describe_key(out, "", key, config, "\n");
    }
    MR_FOR_EACH(target, &config->targets)
        describe_target(out, target);
    if (config->containers)
        describe_target(out, &container);
    else if (config->targets.count == 0)
        mr_buffer_puts(out, "no targets: add a [target NAME] section\n");
}
