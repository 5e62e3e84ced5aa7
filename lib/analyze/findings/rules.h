/*
 * What the rules share. To add a cause, write a function of the type mr_rule, and give it a row in
 * rules.c.
 */
#pragma once

#include "analyze/report.h"
#include "base/containers.h"
#include "base/units.h"

/* A snapshot, or the usual state of a run. Any size may be MR_ABSENT. */
struct mr_observation {
    const struct mr_target *target;
    const struct mr_report *report; /* NULL for a snapshot */
    struct mr_traits traits;
    bool is_tree;
    uint64_t metrics[MR_METRIC_COUNT];
    struct mr_usage categories[MR_CATEGORY_COUNT];
    struct mr_counter_list counters;
    uint64_t trimmable;
    const struct mr_cgroup_name *cgroup;  /* or NULL */
    const struct mr_breakdown *breakdown; /* of a run, the last or that before a kill */
    struct mr_cgroup_sample charges;      /* of a run, the last */
};

/* A finding needs this many bytes, and a tenth of the memory. So does a saving that a rule claims.
 */
#define MR_FINDING_BYTES_MIN (16 * MR_MIB)

/* Returns false if it does not apply. `finding` comes with no saving and no text. */
typedef bool mr_rule(const struct mr_observation *seen, struct mr_finding *finding);

mr_rule mr_rule_leak, mr_rule_idle_heap, mr_rule_off_heap_buffers, mr_rule_glibc_fragmentation,
    mr_rule_jemalloc_fragmentation, mr_rule_pymalloc_fragmentation, mr_rule_huge_page_bloat,
    mr_rule_lazy_free, mr_rule_thread_stacks, mr_rule_unshared_after_fork, mr_rule_unmapped_shmem,
    mr_rule_oom_kill, mr_rule_near_limit, mr_rule_page_cache, mr_rule_kernel_memory;

/* Adds a finding for each rule that applies. Returns 0 or -ENOMEM. */
int mr_apply_finding_rules(const struct mr_observation *seen, struct mr_findings *findings);

/* Reading an observation */

uint64_t mr_seen_counter(const struct mr_observation *seen, const char *name);
uint64_t mr_seen_peak(const struct mr_observation *seen,
                      const char *counter); /* in a run; else 0 */

/* Returns false for MR_ABSENT, and for a size that is too small for a finding. */
bool mr_seen_is_notable(const struct mr_observation *seen, uint64_t bytes);

/* Returns a category's resident bytes, or 0. In a tree, a page that several share counts once. */
uint64_t mr_seen_resident(const struct mr_observation *seen, enum mr_category category);

/* A tree's counters count a shared page in each process. This scales one as PSS does RSS. */
uint64_t mr_seen_once(const struct mr_observation *seen, enum mr_category category, uint64_t bytes);

/* Returns a part of the cgroup if that is the target, or else MR_ABSENT. */
uint64_t mr_seen_part(const struct mr_observation *seen, enum mr_cgroup_size part);

bool mr_seen_is_java(const struct mr_observation *seen);
bool mr_seen_uses(const struct mr_observation *seen, const char *allocator);

/* Writing a finding */

#define MR_SIZE(bytes) mr_units_size(bytes).text

/* Appends a sentence to `message` or `advice`, or sets `remedy`. */
#define MR_SAY(member, ...) mr_say(member, sizeof(member), __VA_ARGS__)
void mr_say(char *text, size_t size, const char *format, ...) MR_PRINTF(3, 4);

/* Adds a variable, and returns it. If there is no remedy yet, it becomes that, with its saving. */
struct mr_variable *mr_offer(struct mr_finding *finding, uint64_t saves, const char *name,
                             const char *format, ...) MR_PRINTF(4, 5);

/* Sets the remedy to `prefix` and the target's command. */
void mr_offer_rerun(const struct mr_observation *seen, struct mr_finding *finding,
                    const char *prefix);

void mr_advise_on_tmpfs(struct mr_finding *finding); /* for files that nobody has open */

/* Returns the target's pid, or "PID" where that process may be gone or is one of several. */
struct mr_units_text mr_seen_pid(const struct mr_observation *seen);
