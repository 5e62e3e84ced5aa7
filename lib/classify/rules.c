/*
 * Loads a file of rules, and applies them to the mappings. A rule looks like this:
 *
 *     [rule block cache]
 *     category = runtime_other
 *     permissions = rw-p
 *     size = 64M..1G
 */
#include "classify/rules.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/input/ini.h"
#include "base/input/names.h"
#include "base/text.h"
#include "classify/classifier.h"

#define UNUSED_LABELS_BYTES_MAX 300 /* what a warning's message has room for */

enum key {
    CATEGORY,
    LABEL,
    PATH,
    NAME,
    PERMISSIONS,
    SIZE,
    ONLY_UNKNOWN,
    KEY_COUNT
};

static const char *const keys[KEY_COUNT] = {
    [CATEGORY] = "category",
    [LABEL] = "label",
    [PATH] = "path",
    [NAME] = "name",
    [PERMISSIONS] = "permissions",
    [SIZE] = "size",
    [ONLY_UNKNOWN] = "only_unknown",
};

struct loader {
    struct mr_rules *rules;
    struct mr_rule rule; /* the one being read */
    bool has_condition;
};

static int copy_text(struct loader *loader, const char **kept, const char *text,
                     struct mr_error *error)
{
    *kept = mr_arena_copy(&loader->rules->texts, text, strlen(text));
    return *kept ? 0 : mr_error_set(error, -ENOMEM, "out of memory");
}

static int parse_category(struct mr_rule *rule, const char *value, struct mr_error *error)
{
    const char *names[MR_UNKNOWN];

    for (size_t i = 0; i < MR_COUNT_OF(names); i++)
        names[i] = mr_categories[i].name;
    if (mr_category_find(value) == MR_UNKNOWN)
        return mr_error_set(error, -EBADMSG,
                            "'unknown' is for memory without evidence: try runtime_other");
    int found = mr_names_choose(value, "category", names, MR_COUNT_OF(names), error);
    if (found >= 0)
        rule->category = (enum mr_category)found;
    return MR_MIN(found, 0);
}

static bool parse_permissions(struct mr_rule *rule, const char *value)
{
    static const unsigned flags[] = {MR_MAP_READ, MR_MAP_WRITE, MR_MAP_EXEC, MR_MAP_SHARED};
    const size_t length = strlen(value);

    if (length != 3 && length != 4)
        return false;
    for (size_t i = 0; i < length; i++) {
        const int letter = tolower((unsigned char)value[i]);

        if (letter == "rwxs"[i])
            rule->flags |= flags[i];
        else if (letter != "---p"[i] && letter != '?')
            return false;
        if (letter != '?')
            rule->flags_mask |= flags[i];
    }
    return true;
}

/* A bound that is left out stays as it was. */
static bool parse_bound(const char *text, size_t length, uint64_t *bytes)
{
    char bound[32];

    for (; length > 0 && text[0] == ' '; length--)
        text++;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    (void)snprintf(bound, sizeof(bound), "%.*s", (int)length, text);
    return length == 0 || (length < sizeof(bound) && mr_units_parse_size(bound, bytes) == 0);
}

static bool parse_size(struct mr_rule *rule, const char *value)
{
    const char *dots = strstr(value, "..");
    const char *upper = dots ? dots + 2 : value;

    return strpbrk(value, "0123456789") &&
           parse_bound(value, dots ? (size_t)(dots - value) : strlen(value), &rule->size_min) &&
           parse_bound(upper, strlen(upper), &rule->size_max) && rule->size_min <= rule->size_max;
}

static int set_key(void *context, size_t key, const char *value, struct mr_error *error)
{
    struct loader *loader = context;
    struct mr_rule *rule = &loader->rule;

    loader->has_condition |= key != CATEGORY && key != LABEL && key != ONLY_UNKNOWN;
    switch (key) {
    case CATEGORY:
        return parse_category(rule, value, error);
    case LABEL:
        return copy_text(loader, &rule->label, value, error);
    case PATH:
        if (strchr(value, '/') && !strchr("/*", value[0]))
            return mr_error_set(error, -EBADMSG, "the path '%s' is relative: start it with / or */",
                                value);
        return copy_text(loader, &rule->path, value, error);
    case NAME:
        return copy_text(loader, &rule->name, value, error);
    case PERMISSIONS:
        if (parse_permissions(rule, value))
            return 0;
        return mr_error_set(error, -EBADMSG,
                            "permissions are as in maps, with ? for either, such as rw-p or r?x?, "
                            "not '%s'",
                            value);
    case SIZE:
        if (parse_size(rule, value))
            return 0;
        return mr_error_set(error, -EBADMSG,
                            "a size is written like 64M, 64M.., ..1G or 64M..1G, not '%s'", value);
    default:
        return mr_ini_switch(value, &rule->only_unknown, error);
    }
}

static int begin_rule(void *context, const char *title, struct mr_error *error)
{
    struct loader *loader = context;

    if (loader->rules->count == MR_RULES_MAX)
        return mr_error_set(error, -E2BIG, "more than %d rules", MR_RULES_MAX);
    loader->rule = (struct mr_rule){.category = MR_UNKNOWN, .size_max = UINT64_MAX};
    loader->has_condition = false;
    return copy_text(loader, &loader->rule.label, title, error);
}

static int end_rule(void *context, struct mr_error *error)
{
    struct loader *loader = context;
    const struct mr_rule *rule = &loader->rule;

    if (!rule->label[0])
        return mr_error_set(error, -EBADMSG, "the rule has no label: write [rule LABEL]");
    if (rule->category == MR_UNKNOWN)
        return mr_error_set(error, -EBADMSG, "the rule '%s' has no category", rule->label);
    if (!loader->has_condition)
        return mr_error_set(error, -EBADMSG,
                            "the rule '%s' needs a path, a name, permissions or a size",
                            rule->label);

    struct mr_rule *added = MR_PUSH(loader->rules);
    if (!added)
        return mr_error_set(error, -ENOMEM, "out of memory");
    *added = *rule;
    return 0;
}

int mr_rules_load(struct mr_rules *rules, const char *path, struct mr_error *error)
{
    static const struct mr_ini_section section = {"rule",     keys,    KEY_COUNT,
                                                  begin_rule, set_key, end_rule};
    struct loader loader = {.rules = rules};
    const size_t before = rules->count;
    int result = mr_ini_load(path, &section, 1, &loader, error);

    if (result == 0 && rules->count == before)
        return mr_error_set(error, -EBADMSG, "%s has no [rule LABEL] section", path);
    return result;
}

void mr_rules_free(struct mr_rules *rules)
{
    free(rules->items);
    mr_arena_free(&rules->texts);
    *rules = (struct mr_rules){0};
}

/* The kernel puts the name that a program gave to its memory between these. */
static const struct {
    const char *before, *after;
} name_forms[] = {{"[anon:", "]"}, {"[anon_shmem:", "]"}, {"/memfd:", ""}, {"[", "]"}};

static bool matches_name(const char *glob, const char *name)
{
    char inner[256];

    /* As a glob, "[heap]" would mean one letter. */
    if (strcmp(glob, name) == 0)
        return true;
    for (size_t i = 0; i < MR_COUNT_OF(name_forms); i++) {
        if (!mr_text_starts_with(name, name_forms[i].before) ||
            !mr_text_ends_with(name, name_forms[i].after))
            continue;
        name += strlen(name_forms[i].before);
        (void)snprintf(inner, sizeof(inner), "%.*s",
                       (int)(strlen(name) - strlen(name_forms[i].after)), name);
        return fnmatch(glob, inner, 0) == 0;
    }
    return name[0] && fnmatch(glob, mr_text_base_name(name), 0) == 0;
}

static bool matches_path(const char *glob, const struct mr_mapping *mapping)
{
    const char *name = strchr(glob, '/') ? mapping->name : mr_text_base_name(mapping->name);

    return mr_mapping_is_file(mapping) && (strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0);
}

static bool matches(const struct mr_rule *rule, const struct mr_mapping *mapping)
{
    const uint64_t size = mapping->end - mapping->start;

    return size >= rule->size_min && size <= rule->size_max &&
           (mapping->flags & rule->flags_mask) == rule->flags &&
           (!rule->path || matches_path(rule->path, mapping)) &&
           (!rule->name || matches_name(rule->name, mapping->name));
}

static void apply_rule(const struct mr_rule *rule, struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        const struct mr_span span = mr_mapping_span(mapping);

        if (matches(rule, mapping) && mr_unclaimed_bytes(ctx, span) > 0)
            mr_claim(ctx, span, rule->category, MR_EVIDENCE_RULE, rule->label);
    }
    mr_resolve_claims(ctx);
}

/* Each rule has its own copy of its label, so the address tells two rules of one name apart. */
static bool is_used(const struct mr_rule *rule, const struct mr_layout *layout)
{
    MR_FOR_EACH(range, &layout->ranges)
        if (range->label == rule->label)
            return true;
    return false;
}

/* A result has one warning of each code, so this one names every rule that it has room for. */
void mr_rules_warn_of_unused(const struct mr_rules *rules, struct mr_layout *layout)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer labels = {0};
    size_t listed = 0, more = 0;

    MR_FOR_EACH(rule, rules) {
        if (is_used(rule, layout))
            continue;
        if (listed > 0 && labels.length + strlen(rule->label) > UNUSED_LABELS_BYTES_MAX)
            more++;
        else
            mr_buffer_printf(&labels, "%s'%s'", listed++ > 0 ? ", " : "", rule->label);
    }
    if (more > 0)
        mr_buffer_printf(&labels, " and %zu more", more);
    if (listed > 0)
        mr_warnings_add(&layout->warnings, "rule_unused",
                        "no mapping is left for the rule%s %s: none matches, or those that do "
                        "were taken before. Compare with /proc/PID/maps",
                        listed + more > 1 ? "s" : "", mr_buffer_text(&labels));
}

void mr_apply_rules(struct mr_classify_ctx *ctx, const struct mr_rules *rules, bool only_unknown)
{
    if (!rules)
        return;
    MR_FOR_EACH(rule, rules)
        if (rule->only_unknown == only_unknown)
            apply_rule(rule, ctx);
}
