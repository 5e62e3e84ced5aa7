#include "classify/rules.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "classify/classifier.h"

/* What a program called its memory stands between these. */
static const struct {
    const char *before, *after;
} wrappings[] = {{"[anon:", "]"}, {"[anon_shmem:", "]"}, {"/memfd:", ""}, {"[", "]"}};

static bool matches_name(const char *glob, const char *name)
{
    char inner[256];

    /* Equality too, since "[heap]" as a pattern means one letter. */
    if (strcmp(glob, name) == 0)
        return true;
    for (size_t i = 0; i < MR_COUNT_OF(wrappings); i++) {
        if (!mr_text_starts_with(name, wrappings[i].before) ||
            !mr_text_ends_with(name, wrappings[i].after))
            continue;
        name += strlen(wrappings[i].before);
        (void)snprintf(inner, sizeof(inner), "%.*s",
                       (int)(strlen(name) - strlen(wrappings[i].after)), name);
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

/* True if the rule got any byte. */
static bool apply(const struct mr_rule *rule, struct mr_scene *scene)
{
    bool used = false;

    MR_FOR_EACH(mapping, scene->space) {
        const struct mr_span span = {mapping->start, mapping->end};
        struct mr_span gap;

        if (matches(rule, mapping) && mr_scene_next_gap(scene, span, &gap)) {
            mr_scene_claim(scene, span, rule->category, MR_EVIDENCE_RULE, rule->label);
            used = true;
        }
    }
    mr_scene_settle(scene);
    return used;
}

void mr_rules_claim(const struct mr_rules *rules, struct mr_scene *scene, bool only_unknown)
{
    if (!rules)
        return;
    MR_FOR_EACH(rule, rules) {
        /* In a recording, its mapping may come later, or belong to another process. */
        if (rule->only_unknown == only_unknown && !apply(rule, scene) && scene->thorough)
            mr_warnings_add(&scene->layout->warnings, "rule_unused",
                            "the rule '%s' matches no mapping, or only ones that were taken "
                            "before it. Compare it with /proc/PID/maps",
                            rule->label);
    }
}
