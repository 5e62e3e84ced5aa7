/* What --check prints. */
#include "daemon/config/config.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/array.h"
#include "base/text.h"
#include "classify/rules.h"

static void put_escaped(struct mr_buffer *out, const char *before, const char *text,
                        const char *after)
{
    mr_buffer_puts(out, before);
    mr_text_escape(out, text);
    mr_buffer_puts(out, after);
}

static struct mr_units_text age_text(int64_t age)
{
    const int64_t day = MR_SECOND * 24 * 3600;
    struct mr_units_text out = mr_units_duration(age);

    if (age > day && age % day == 0)
        (void)snprintf(out.text, sizeof(out.text), "%" PRId64 " days", age / day);
    return out;
}

static void describe_disclaim(const struct mr_action_options *actions, struct mr_buffer *out)
{
    const struct mr_disclaim_options *options = &actions->disclaim;

    mr_buffer_printf(out, "  disclaim %s%s", options->automatic ? "auto, " : "",
                     options->all ? "all, " : "");
    for (unsigned i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (options->categories & UINT32_C(1) << i)
            mr_buffer_printf(out, "%s, ", mr_categories[i].name);
    }
    for (size_t i = 0; i < options->owners.count; i++)
        put_escaped(out, "the blocks of ", options->owners.items[i], ", ");
    mr_buffer_printf(out, "every %s, up to %s a second%s%s\n",
                     mr_units_duration(actions->disclaim_every).text,
                     mr_units_size(options->rate).text, options->gentle ? ", gently" : "",
                     options->split_huge ? ", huge pages too" : "");
}

static void describe_target(const struct daemon_target_config *target, struct mr_buffer *out)
{
    static const char *const kinds[] = {
        [DAEMON_BY_NAME] = "command lines that match '",
        [DAEMON_BY_PIDFILE] = "the process in '",
        [DAEMON_BY_CGROUP] = "the cgroup '",
    };
    const struct mr_sampling *sampling = &target->sampling;

    mr_buffer_printf(out, "target %s: ", target->name);
    put_escaped(out, kinds[target->match.kind], target->match.text, "'");
    if (target->match.user != DAEMON_ANY_USER)
        mr_buffer_printf(out, ", of uid %u", target->match.user);
    mr_buffer_printf(out, ", %s children\n  sample every %s, detail %s",
                     sampling->children ? "with" : "without",
                     mr_units_duration(sampling->interval).text, mr_detail_names[sampling->detail]);
    if (sampling->rules)
        mr_buffer_printf(out, ", %zu rule%s", sampling->rules->count,
                         sampling->rules->count == 1 ? "" : "s");
    mr_buffer_puts(out, target->record ? ", recorded\n" : ", not recorded\n");
    if (target->actions.disclaim_every)
        describe_disclaim(&target->actions, out);
    if (target->actions.trim_every)
        mr_buffer_printf(out, "  trim every %s\n",
                         mr_units_duration(target->actions.trim_every).text);
    if (target->actions.after)
        mr_buffer_printf(out, "  wait %s before the first round\n",
                         mr_units_duration(target->actions.after).text);
}

void daemon_config_describe(const struct daemon_config *config, struct mr_buffer *out)
{
    const struct daemon_caps *caps = &config->caps;

    if (config->listen.length)
        mr_buffer_printf(out, "metrics: http://%s/metrics\n", config->listen.text);
    if (config->textfile)
        put_escaped(out, "metrics: ", config->textfile, "\n");
    else if (!config->listen.length)
        mr_buffer_puts(out, "metrics: none, as listen is off and there is no textfile\n");

    if (config->state_dir) {
        put_escaped(out, "recordings: ", config->state_dir, "");
        mr_buffer_printf(out, ", up to %s and %s, in segments of %s or %s\n",
                         mr_units_size(caps->keep_size).text, age_text(caps->keep_age).text,
                         mr_units_size(caps->segment_size).text, age_text(caps->segment_age).text);
    } else {
        mr_buffer_puts(out, "recordings: none, as there is no state_dir\n");
    }
    mr_buffer_printf(out, "CPU budget: %g%% of a core\n", config->cpu_budget * 100);

    MR_FOR_EACH(target, &config->targets)
        describe_target(target, out);
    if (config->targets.count == 0)
        mr_buffer_puts(out, "no targets: add a [target NAME] section\n");
}
