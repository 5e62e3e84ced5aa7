#include "daemon/config/config.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/ini.h"
#include "base/pattern.h"
#include "base/text.h"
#include "daemon/config/values.h"
#include "output/destination.h"

#define DAY (MR_SECOND * 24 * 3600)
#define AGE_MIN (100 * MR_MILLISECOND)
#define AGE_MAX (3650 * DAY)
#define SEGMENT_SIZE_MIN (4 * MR_KIB)
#define SEGMENT_SIZE_DEFAULT (8 * MR_MIB)

/* Both sections start with these. In [daemon] they are the defaults. */
enum shared_key {
    INTERVAL,
    DETAIL,
    CHILDREN,
    RECORD,
    RULES,
    SHARED_KEY_COUNT
};

enum daemon_key {
    LISTEN = SHARED_KEY_COUNT,
    TEXTFILE,
    STATE_DIR,
    CPU_BUDGET,
    SEGMENT_SIZE,
    SEGMENT_AGE,
    KEEP_SIZE,
    KEEP_AGE,
    DAEMON_KEY_COUNT
};

enum target_key {
    NAME = SHARED_KEY_COUNT,
    PIDFILE,
    CGROUP,
    USER,
    ACTIONS, /* the first of enum mr_action_setting */
    TARGET_KEY_COUNT = ACTIONS + MR_ACTION_SETTING_COUNT
};

#define SHARED_KEYS                                                                             \
    [INTERVAL] = "interval", [DETAIL] = "detail", [CHILDREN] = "children", [RECORD] = "record", \
    [RULES] = "rules"

static const char *const daemon_keys[DAEMON_KEY_COUNT] = {
    SHARED_KEYS,
    [LISTEN] = "listen",
    [TEXTFILE] = "textfile",
    [STATE_DIR] = "state_dir",
    [CPU_BUDGET] = "cpu_budget",
    [SEGMENT_SIZE] = "segment_size",
    [SEGMENT_AGE] = "segment_age",
    [KEEP_SIZE] = "keep_size",
    [KEEP_AGE] = "keep_age",
};

static const char *const target_keys[TARGET_KEY_COUNT] = {
    SHARED_KEYS,
    [NAME] = "name",
    [PIDFILE] = "pidfile",
    [CGROUP] = "cgroup",
    [USER] = "user",
    [ACTIONS + MR_ACTION_DISCLAIM] = "disclaim",
    [ACTIONS + MR_ACTION_OWNER] = "disclaim_owner",
    [ACTIONS + MR_ACTION_EVERY] = "disclaim_every",
    [ACTIONS + MR_ACTION_AFTER] = "disclaim_after",
    [ACTIONS + MR_ACTION_RATE] = "disclaim_rate",
    [ACTIONS + MR_ACTION_GENTLE] = "disclaim_gentle",
    [ACTIONS + MR_ACTION_SPLIT_HUGE] = "disclaim_split_huge",
    [ACTIONS + MR_ACTION_TRIM_EVERY] = "trim_every",
};

struct loader {
    struct daemon_config *config;
    const char *path;
    struct daemon_target_config defaults;
    struct daemon_target_config *target; /* the one being read */
    bool disclaim_is_off;                /* for that one, in so many words */
    bool has_daemon;
    bool own[DAEMON_TARGETS_MAX][SHARED_KEY_COUNT]; /* [daemon] may come after a target */
    const char *inputs[2 * DAEMON_TARGETS_MAX + 2]; /* the config, the rules and the pidfiles */
    size_t input_count;
};

static bool is_off(const char *value)
{
    bool on;

    return mr_ini_switch(value, &on, NULL) == 0 && !on;
}

static int name_key(int result, const char *key, const struct mr_error *cause,
                    struct mr_error *error)
{
    return result < 0 ? mr_error_set(error, result, "%s: %s", key, cause->message) : 0;
}

static int take_input(struct loader *loader, const char **kept, const char *value,
                      struct mr_error *error)
{
    const int result = daemon_take_path(kept, value, loader->path, error);

    if (result == 0)
        loader->inputs[loader->input_count++] = *kept;
    return result;
}

static int take_shared(struct loader *loader, struct daemon_target_config *target, size_t key,
                       const char *value, struct mr_error *error)
{
    struct mr_sampling *sampling = &target->sampling;
    int result;

    switch (key) {
    case INTERVAL:
        return mr_units_take_duration(&sampling->interval, value, MR_INTERVAL_MIN, MR_INTERVAL_MAX,
                                      error);
    case DETAIL:
        result = mr_ini_choose(value, "level", mr_detail_names, MR_DETAIL_COUNT, error);
        if (result >= 0)
            sampling->detail = (enum mr_detail)result;
        return result;
    case CHILDREN:
        return mr_ini_switch(value, &sampling->children, error);
    case RECORD:
        return mr_ini_switch(value, &target->record, error);
    default:
        if (is_off(value))
            return 0;
        result = take_input(loader, &value, value, error);
        return result < 0 ? result : daemon_take_rules(&sampling->rules, value, error);
    }
}

static int set_daemon(struct loader *loader, size_t key, const char *value, struct mr_error *error)
{
    struct daemon_config *config = loader->config;

    switch (key) {
    case LISTEN:
        return daemon_take_listen(&config->listen, value, error);
    case TEXTFILE:
        return is_off(value) ? 0 : daemon_take_path(&config->textfile, value, loader->path, error);
    case STATE_DIR:
        return is_off(value) ? 0 : daemon_take_path(&config->state_dir, value, loader->path, error);
    case CPU_BUDGET:
        return daemon_take_share(&config->cpu_budget, value, error);
    case SEGMENT_SIZE:
        return daemon_take_size(&config->caps.segment_size, value, SEGMENT_SIZE_MIN, error);
    case SEGMENT_AGE:
        return mr_units_take_duration(&config->caps.segment_age, value, AGE_MIN, AGE_MAX, error);
    case KEEP_SIZE:
        return daemon_take_size(&config->caps.keep_size, value, 2 * SEGMENT_SIZE_MIN, error);
    case KEEP_AGE:
        return mr_units_take_duration(&config->caps.keep_age, value, AGE_MIN, AGE_MAX, error);
    default:
        return take_shared(loader, &loader->defaults, key, value, error);
    }
}

static int take_daemon(void *loader, size_t key, const char *value, struct mr_error *error)
{
    struct mr_error cause;

    return name_key(set_daemon(loader, key, value, &cause), daemon_keys[key], &cause, error);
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
    return 0;
}

static int end_daemon(void *context, struct mr_error *error)
{
    struct daemon_caps *caps = &((struct loader *)context)->config->caps;

    if (!caps->segment_size)
        caps->segment_size =
            MR_MAX(MR_MIN(SEGMENT_SIZE_DEFAULT, caps->keep_size / 8), SEGMENT_SIZE_MIN);
    if (caps->keep_size < 2 * caps->segment_size)
        return mr_error_set(
            error, -EBADMSG, "keep_size (%s) must be twice segment_size (%s) or more",
            mr_units_size(caps->keep_size).text, mr_units_size(caps->segment_size).text);
    return 0;
}

static int take_match(struct loader *loader, size_t key, const char *value, struct mr_error *error)
{
    struct daemon_match *match = &loader->target->match;

    if (match->text)
        return mr_error_set(error, -EBADMSG, "a target takes only one of name, pidfile and cgroup");
    if (key == PIDFILE) {
        match->kind = DAEMON_BY_PIDFILE;
        return take_input(loader, &match->text, value, error);
    }
    match->kind = key == NAME ? DAEMON_BY_NAME : DAEMON_BY_CGROUP;
    const int result = key == NAME ? mr_pattern_check(value, error) : 0;
    return result < 0 ? result : daemon_take_text(&match->text, value, error);
}

static int take_owners(struct mr_action_options *actions, const char *list, struct mr_error *error)
{
    MR_CLEANUP(mr_freep) char *copy = strdup(list);
    char *rest = NULL;

    if (!copy)
        return mr_error_set(error, -ENOMEM, "out of memory");
    const char *name = strtok_r(copy, ", \t", &rest);
    int result = name ? 0 : mr_error_set(error, -EBADMSG, "'%s' names no library", list);

    for (; name && result == 0; name = strtok_r(NULL, ", \t", &rest)) {
        result = daemon_take_text(&name, name, error);
        if (result == 0)
            result = mr_action_options_take(actions, MR_ACTION_OWNER, name, error);
    }
    return result;
}

static int take_actions(struct loader *loader, enum mr_action_setting setting, const char *value,
                        struct mr_error *error)
{
    struct mr_action_options *actions = &loader->target->actions;

    if (setting == MR_ACTION_OWNER)
        return take_owners(actions, value, error);
    if (setting == MR_ACTION_GENTLE)
        return mr_ini_switch(value, &actions->disclaim.gentle, error);
    if (setting == MR_ACTION_SPLIT_HUGE)
        return mr_ini_switch(value, &actions->disclaim.split_huge, error);
    if ((setting == MR_ACTION_DISCLAIM || setting == MR_ACTION_TRIM_EVERY) && is_off(value)) {
        loader->disclaim_is_off |= setting == MR_ACTION_DISCLAIM;
        return 0;
    }
    return mr_action_options_take(actions, setting, value, error);
}

static int set_target(struct loader *loader, size_t key, const char *value, struct mr_error *error)
{
    if (key >= ACTIONS)
        return take_actions(loader, (enum mr_action_setting)(key - ACTIONS), value, error);
    if (key == USER)
        return daemon_take_user(&loader->target->match.user, value, error);
    if (key >= SHARED_KEY_COUNT)
        return take_match(loader, key, value, error);
    loader->own[loader->config->targets.count - 1][key] = true;
    return take_shared(loader, loader->target, key, value, error);
}

static int take_target(void *loader, size_t key, const char *value, struct mr_error *error)
{
    struct mr_error cause;

    return name_key(set_target(loader, key, value, &cause), target_keys[key], &cause, error);
}

/* It becomes a folder's name and a label's value. */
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

    loader->target = MR_PUSH(&config->targets);
    if (!loader->target)
        return mr_error_set(error, -ENOMEM, "out of memory");
    *loader->target = (struct daemon_target_config){.match.user = DAEMON_ANY_USER};
    loader->disclaim_is_off = false;
    return daemon_take_text(&loader->target->name, title, error);
}

static int end_target(void *context, struct mr_error *error)
{
    const struct loader *loader = context;
    struct daemon_target_config *target = loader->target;
    struct mr_action_options *actions = &target->actions;

    if (!target->match.text)
        return mr_error_set(error, -EBADMSG, "the target '%s' needs a name, a pidfile or a cgroup",
                            target->name);
    if (loader->disclaim_is_off)
        *actions = (struct mr_action_options){.trim_every = actions->trim_every,
                                              .after = actions->trim_every ? actions->after : 0};
    if (!mr_action_options_settle(actions))
        return mr_error_set(error, -EBADMSG,
                            "the target '%s' has disclaim_... keys, and no disclaim for them to "
                            "tune: add disclaim = auto",
                            target->name);
    return 0;
}

static void apply_defaults(const struct loader *loader)
{
    const struct daemon_config *config = loader->config;
    const struct mr_sampling *usual = &loader->defaults.sampling;

    MR_FOR_EACH(target, &config->targets) {
        const bool *own = loader->own[target - config->targets.items];
        const struct mr_sampling given = target->sampling;

        target->sampling = *usual;
        target->sampling.cpu_budget = config->cpu_budget;
        target->sampling.interval = (own[INTERVAL] ? &given : usual)->interval;
        target->sampling.detail = (own[DETAIL] ? &given : usual)->detail;
        target->sampling.children = (own[CHILDREN] ? &given : usual)->children;
        target->sampling.rules = (own[RULES] ? &given : usual)->rules;
        target->record = config->state_dir && (own[RECORD] ? target : &loader->defaults)->record;
    }
}

static int check_textfile(const struct loader *loader, struct mr_error *error)
{
    const char *textfile = loader->config->textfile;

    for (size_t i = 0; textfile && i < loader->input_count; i++) {
        if (mr_destination_same(textfile, loader->inputs[i]))
            return mr_error_set(error, -EBADMSG,
                                "%s: the textfile is the same file as the input %s: choose another "
                                "name",
                                loader->path, loader->inputs[i]);
    }
    return 0;
}

int daemon_config_load(struct daemon_config *config, const char *path, struct mr_error *error)
{
    static const struct mr_ini_section sections[] = {
        {"daemon", daemon_keys, DAEMON_KEY_COUNT, begin_daemon, take_daemon, end_daemon},
        {"target", target_keys, TARGET_KEY_COUNT, begin_target, take_target, end_target},
    };
    struct loader loader = {
        .config = config,
        .path = path,
        .inputs = {path},
        .input_count = 1,
        .defaults = {.sampling = MR_SAMPLING_DEFAULT, .record = true},
    };

    loader.defaults.sampling.interval = 5 * MR_SECOND;
    *config = (struct daemon_config){
        .cpu_budget = 0.02,
        .caps = {.segment_age = 3600 * MR_SECOND, .keep_size = MR_GIB, .keep_age = 7 * DAY},
    };
    int result = daemon_take_listen(&config->listen, DAEMON_LISTEN_DEFAULT, error);
    if (result == 0)
        result = mr_ini_read(path, MR_FILE_CONFIG, sections, MR_COUNT_OF(sections), &loader, error);
    /* An editor may have emptied it for a moment, and a reload would then drop every target. */
    if (result == 0 && !loader.has_daemon && config->targets.count == 0)
        result = mr_error_set(error, -EBADMSG, "%s has no [daemon] or [target NAME] section", path);
    if (result == 0 && !loader.has_daemon)
        result = end_daemon(&loader, error);
    if (result == 0)
        result = check_textfile(&loader, error);
    if (result < 0)
        daemon_config_free(config);
    else
        apply_defaults(&loader);
    return result;
}

void daemon_config_free(struct daemon_config *config)
{
    free(config->targets.items);
    *config = (struct daemon_config){0};
}

/* NULL if the option, given without its dashes, has no key. */
static const char *key_of_option(const char *option, size_t length)
{
    char name[32];

    (void)snprintf(name, sizeof(name), "%.*s", (int)length, option);
    for (size_t i = 0; i < TARGET_KEY_COUNT; i++) {
        if (mr_text_same_name(name, target_keys[i]))
            return target_keys[i];
    }
    return mr_text_same_name(name, daemon_keys[CPU_BUDGET]) ? daemon_keys[CPU_BUDGET] : NULL;
}

void daemon_config_reword(struct mr_warning *warning)
{
    char *to = warning->message;

    for (const char *from = to; *from;) {
        const bool is_option =
            mr_text_starts_with(from, "--") && (to == warning->message || to[-1] == ' ');
        const size_t length = is_option ? strspn(from, "-abcdefghijklmnopqrstuvwxyz") : 0;
        const char *key = is_option ? key_of_option(from + 2, length - 2) : NULL;

        if (key) {
            to = mempcpy(to, key, length - 2);
            from += length;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

bool daemon_match_equal(const struct daemon_match *a, const struct daemon_match *b)
{
    return a->kind == b->kind && a->user == b->user && strcmp(a->text, b->text) == 0;
}

bool daemon_target_config_equal(const struct daemon_target_config *a,
                                const struct daemon_target_config *b)
{
    return strcmp(a->name, b->name) == 0 && daemon_match_equal(&a->match, &b->match) &&
           a->sampling.interval == b->sampling.interval &&
           a->sampling.detail == b->sampling.detail &&
           a->sampling.children == b->sampling.children && a->sampling.rules == b->sampling.rules &&
           mr_action_options_equal(&a->actions, &b->actions) && a->record == b->record;
}

bool daemon_listen_equal(const struct daemon_listen *a, const struct daemon_listen *b)
{
    return a->length == b->length && memcmp(&a->address, &b->address, a->length) == 0;
}
