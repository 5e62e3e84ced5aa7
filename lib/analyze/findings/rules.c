/* The table of rules, and what they share. */
#include "analyze/findings/rules.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define SHARE_MIN 10

static const struct {
    const char *cause;
    mr_rule *applies;
} rules[] = {
    {"oom_kill", mr_rule_oom_kill},
    {"near_limit", mr_rule_near_limit},
    {"leak", mr_rule_leak},
    {"idle_heap", mr_rule_idle_heap},
    {"off_heap_buffers", mr_rule_off_heap_buffers},
    {"fragmentation", mr_rule_glibc_fragmentation},
    {"fragmentation", mr_rule_jemalloc_fragmentation},
    {"fragmentation", mr_rule_pymalloc_fragmentation},
    {"huge_page_bloat", mr_rule_huge_page_bloat},
    {"lazy_free", mr_rule_lazy_free},
    {"thread_stacks", mr_rule_thread_stacks},
    {"unshared_after_fork", mr_rule_unshared_after_fork},
    {"unmapped_shmem", mr_rule_unmapped_shmem},
    {"page_cache", mr_rule_page_cache},
    {"kernel_memory", mr_rule_kernel_memory},
};

/* A finding about a cgroup's limit has given the remedy for what grew. */
static bool is_explained(const struct mr_observation *seen, const struct mr_findings *findings,
                         const char *cause)
{
    return seen->report && strcmp(seen->report->cgroup.last_minute.grew, cause) == 0 &&
           (mr_findings_find(findings, "oom_kill") || mr_findings_find(findings, "near_limit"));
}

int mr_apply_finding_rules(const struct mr_observation *seen, struct mr_findings *findings)
{
    int result = 0;

    for (size_t i = 0; i < MR_COUNT_OF(rules) && result == 0; i++) {
        struct mr_finding finding = {.saves = MR_ABSENT};

        MR_SAY(finding.cause, "%s", rules[i].cause);
        if (!is_explained(seen, findings, rules[i].cause) && rules[i].applies(seen, &finding))
            result = mr_findings_add(findings, &finding);
    }
    return result;
}

uint64_t mr_seen_counter(const struct mr_observation *seen, const char *name)
{
    const struct mr_counter *counter = mr_counter_find(&seen->counters, name);

    return counter ? counter->bytes : MR_ABSENT;
}

uint64_t mr_seen_peak(const struct mr_observation *seen, const char *counter)
{
    if (!seen->report)
        return 0;
    MR_FOR_EACH(known, &seen->report->counters)
        if (strcmp(known->name, counter) == 0 && known->stats.measured)
            return known->stats.peak;
    return 0;
}

bool mr_seen_is_notable(const struct mr_observation *seen, uint64_t bytes)
{
    const uint64_t *metrics = seen->metrics;
    const uint64_t whole = metrics[seen->is_tree && metrics[MR_PSS] != MR_ABSENT ? MR_PSS : MR_RSS];

    return bytes != MR_ABSENT && bytes >= MR_FINDING_BYTES_MIN &&
           bytes >= MR_MIN(whole, mr_seen_part(seen, MR_CGROUP_CURRENT)) / SHARE_MIN;
}

uint64_t mr_seen_resident(const struct mr_observation *seen, enum mr_category category)
{
    return mr_bytes_or_zero(mr_seen_once(seen, category, seen->categories[category].rss));
}

uint64_t mr_seen_once(const struct mr_observation *seen, enum mr_category category, uint64_t bytes)
{
    const struct mr_usage *usage = &seen->categories[category];

    if (!seen->is_tree || bytes == MR_ABSENT || usage->rss == MR_ABSENT || usage->pss >= usage->rss)
        return bytes;
    return (uint64_t)((double)bytes * (double)usage->pss / (double)usage->rss);
}

uint64_t mr_seen_part(const struct mr_observation *seen, enum mr_cgroup_size part)
{
    return seen->cgroup && seen->cgroup->is_target ? seen->charges.bytes[part] : MR_ABSENT;
}

bool mr_seen_is_java(const struct mr_observation *seen)
{
    return seen->target->runtime == MR_RUNTIME_HOTSPOT ||
           seen->target->runtime == MR_RUNTIME_OPENJ9;
}

bool mr_seen_uses(const struct mr_observation *seen, const char *allocator)
{
    return strcmp(seen->traits.allocator, allocator) == 0;
}

void mr_say(char *text, size_t size, const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;

    if (length > 0 && length + 1 < size)
        text[length++] = ' ';
    va_start(arguments, format);
    (void)vsnprintf(text + length, size - length, format, arguments);
    va_end(arguments);
}

struct mr_variable *mr_offer(struct mr_finding *finding, uint64_t saves, const char *name,
                             const char *format, ...)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer assignment = {0};
    va_list arguments;

    finding->variable_count = MR_MIN(finding->variable_count + 1, MR_VARIABLES_MAX);

    struct mr_variable *variable = &finding->variables[finding->variable_count - 1];

    *variable = (struct mr_variable){.saves = saves};
    MR_SAY(variable->name, "%s", name);
    va_start(arguments, format);
    (void)vsnprintf(variable->value, sizeof(variable->value), format, arguments);
    va_end(arguments);
    if (!finding->remedy[0]) {
        mr_variable_put(&assignment, name, variable->value);
        MR_SAY(finding->remedy, "%s", mr_buffer_text(&assignment));
        finding->saves = saves;
    }
    return variable;
}

/* A command that is too long to read, or that an output would have to escape, is left out. */
void mr_offer_rerun(const struct mr_observation *seen, struct mr_finding *finding,
                    const char *prefix)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer command = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer escaped = {0};

    if (seen->target->command)
        mr_text_shell_command(&command, seen->target->command);
    mr_text_escape(&escaped, mr_buffer_text(&command));

    const bool fits = command.length > 0 && command.length == escaped.length &&
                      command.length < sizeof(finding->remedy) / 2;

    MR_SAY(finding->remedy, "%s %s", prefix, fits ? command.data : "COMMAND");
}

struct mr_units_text mr_seen_pid(const struct mr_observation *seen)
{
    struct mr_units_text pid = {"PID"};
    const bool is_gone =
        seen->report && (seen->report->start.launched || seen->report->cgroup.last_minute.killed);

    if (seen->target->pid > 0 && !seen->is_tree && !is_gone)
        (void)snprintf(pid.text, sizeof(pid.text), "%d", (int)seen->target->pid);
    return pid;
}
