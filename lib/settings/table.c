/* To add a setting, add a row here and a field to struct mr_settings, and run `make manuals`. */
#include "settings/table.h"

#include <regex.h>
#include <string.h>

#include "analyze/budget.h"
#include "base/text.h"
#include "base/units.h"
#include "classify/rules.h"

#define FIELD(member) MR_FIELD(struct mr_settings, member)
#define ACTION_PERIOD .min = 10 * MR_MILLISECOND, .max = MR_SECOND * 24 * 3600

static int parse_score(void *field, const struct mr_value *value, struct mr_error *error)
{
    regex_t pattern;

    if (mr_score_compile(&pattern, value->text, error) < 0)
        return -EINVAL;
    regfree(&pattern);
    return mr_kind_string.parse(field, value, error);
}

static int parse_line_pattern(void *field, const struct mr_value *value, struct mr_error *error)
{
    regex_t pattern;
    const int result = mr_line_pattern_compile(&pattern, value->text, error);

    if (result < 0)
        return result;
    regfree(&pattern);
    *(const char **)field = value->text;
    return 0;
}

static const struct mr_value_kind line_pattern = {.size = sizeof(char *),
                                                  .parse = parse_line_pattern};
static const struct mr_value_kind score_pattern = {.size = sizeof(char *), .parse = parse_score};

static int parse_budget(void *field, const struct mr_value *value, struct mr_error *error)
{
    return mr_budgets_add(field, value->text, error);
}

static const struct mr_value_kind budget = {
    .size = sizeof(struct mr_budgets), .parse = parse_budget, .completion = MR_COMPLETE_BUDGET};

/* The categories, and then two more names. */
enum {
    DISCLAIM_AUTO = MR_CATEGORY_COUNT,
    DISCLAIM_ALL,
    DISCLAIM_CHOICE_COUNT
};

static size_t list_disclaim(const char *names[MR_CHOICES_MAX])
{
    mr_kind_category_set.choices(names);
    names[DISCLAIM_AUTO] = "auto";
    names[DISCLAIM_ALL] = "all";
    return DISCLAIM_CHOICE_COUNT;
}

static int parse_disclaim(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct mr_disclaim_options *options = field;
    const char *names[MR_CHOICES_MAX];
    const size_t count = list_disclaim(names);
    uint32_t set = 0;
    const int result = mr_value_parse_set(&set, value->text, "category", names, count, error);

    options->categories |= set & ((UINT32_C(1) << MR_CATEGORY_COUNT) - 1);
    options->automatic |= set >> DISCLAIM_AUTO & 1;
    options->all |= set >> DISCLAIM_ALL & 1;
    return result;
}

static void format_disclaim(struct mr_buffer *out, const void *field,
                            const struct mr_setting *setting)
{
    const struct mr_disclaim_options *options = field;

    if (options->automatic)
        mr_buffer_puts(out, "auto");
    if (options->all)
        mr_buffer_puts(out, options->automatic ? ", all" : "all");
    mr_kind_category_set.format(out, &options->categories, setting);
}

static const struct mr_value_kind disclaim_choice = {.size = sizeof(struct mr_disclaim_options),
                                                     .parse = parse_disclaim,
                                                     .format = format_disclaim,
                                                     .choices = list_disclaim,
                                                     .completion = MR_COMPLETE_LIST};

/* Rules are kept until exit, one copy of each content, for the same reason as text is. */
static struct kept_rules {
    struct mr_rules rules;
    struct kept_rules *next;
} * kept_rules;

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

static int parse_rules(void *field, const struct mr_value *value, struct mr_error *error)
{
    MR_CLEANUP(mr_rules_free) struct mr_rules rules = {0};
    struct kept_rules *entry = kept_rules;
    struct mr_rules **kept = field;
    const char *path;
    int result = mr_kind_input_path.parse((void *)&path, value, error);

    /* A second --rules adds to the first. A command line has no other user of those rules. */
    if (result == 0)
        result = mr_rules_load(*kept ?: &rules, path, error);
    if (result < 0 || *kept)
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

static void format_rules(struct mr_buffer *out, const void *field, const struct mr_setting *setting)
{
    const struct mr_rules *rules = *(const struct mr_rules *const *)field;

    (void)setting;
    if (rules)
        mr_buffer_printf(out, "%zu rule%s", rules->count, rules->count == 1 ? "" : "s");
}

static const struct mr_value_kind rules_file = {.size = sizeof(struct mr_rules *),
                                                .parse = parse_rules,
                                                .format = format_rules,
                                                .completion = MR_COMPLETE_FILE};

/* clang-format off */
const struct mr_setting mr_settings_table[] = {
    {.flag = "interval", .key = "interval", .used_by = "record bench tune top [daemon] [target]",
     .kind = &mr_kind_duration, FIELD(sampling.interval), .initial = "1s", .key_initial = "5s",
     .min = MR_INTERVAL_MIN, .max = MR_INTERVAL_MAX,
     .value = "TIME", .help = "time between heavy samples, which walk the pages",
     .manual = "The time between heavy samples, which walk the pages.",
     .check = "sample every %s", .check_line = MR_CHECK_SAMPLING},

    {.flag = "duration", .used_by = "record bench tune", .kind = &mr_kind_duration, FIELD(duration),
     .value = "TIME", .help = "stop after this long; a launched program is terminated",
     .manual = "Stop after this long. An attached process is left running. A launched one gets "
               "`SIGTERM`, then `SIGKILL`, and the run counts as successful."},

    {.flag = "kill-after", .used_by = "record bench tune",
     .kind = &mr_kind_duration, FIELD(scenario.kill_after), .initial = "5s",
     .value = "TIME", .help = "time for a launched program to exit, from TERM to KILL",
     .manual = "The time that a launched program has to exit, from `SIGTERM` to `SIGKILL`."},

    {.flag = "final-gc", .used_by = "record", .kind = &mr_kind_switch, FIELD(scenario.final_gc),
     .help = "ask for a full collection after the last sample, for an exact heap_live",
     .manual = "When `--load` or `--duration` ends a launched program, first ask each JVM and Node "
               "in it for one full collection. That comes after the last sample, and gives only "
               "the last value of `heap_live`. `bench` does this by default."},

    {.flag = "no-final-gc", .used_by = "bench tune", .kind = &mr_kind_switch, FIELD(no_final_gc),
     .help = "do not ask a JVM or Node for a full collection after each run",
     .manual = "When `--load` or `--duration` ends a run, each JVM and Node in it is asked for one "
               "full collection, which gives only the last value of `heap_live`. This leaves that "
               "out, as do `--detail light` and `--detail rollup`."},

    {.flag = "detail", .key = "detail", .used_by = "record bench tune [daemon] [target]",
     .kind = &mr_kind_choice, FIELD(sampling.detail), .initial = "auto",
     .choices = mr_detail_names, .max = MR_DETAIL_COUNT - 1,
     .value = "LEVEL",
     .help = "what to measure; auto classifies when the memory has changed, full every interval; "
             "rollup gives no categories, light the kernel's totals only",
     .manual = "What is measured each interval. A light sample reads the kernel's totals, many "
               "times an interval. A heavy one walks the pages.\n"
               "`auto` walks and classifies if those totals show that the target changed, within "
               "--cpu-budget. Otherwise the last result is reused, for 10 intervals at most, or 60 "
               "while the process does not run. A walk may leave out the pages that the totals "
               "account for.\n"
               "`full` reads `smaps_rollup` and `smaps` and classifies, unconditionally.\n"
               "`rollup` gives totals and no categories.\n"
               "`light` takes no heavy sample.\n",
     .key_manual = "`auto`, `full`, `rollup` or `light`, as in memrecorder(1).",
     .check = "detail %s", .check_line = MR_CHECK_SAMPLING},

    {.flag = "cpu-budget", .key = "cpu_budget", .used_by = "record bench tune top [daemon]",
     .kind = &mr_kind_percentage, FIELD(sampling.cpu_budget), .initial = "10%", .key_initial = "2%",
     .value = "PERCENT", .help = "share of one core for all of the recorder's work",
     .manual = "The share of one core for all of the recorder's work: samples, periodic disclaim "
               "and trim, and naming call sites. With --detail `full` or `rollup`, the pages are "
               "walked whatever that costs.",
     .key_manual = "The share of one core for all of the daemon's work: the samples, periodic "
                   "disclaim and trim of all targets, the search for processes, reports and "
                   "scrapes.",
     .check = "CPU budget: %s of a core"},

    {.flag = "no-children", .key = "children", .used_by = "record bench tune [daemon] [target]",
     .kind = &mr_kind_switch, FIELD(sampling.children), .initial = "yes",
     .help = "leave out the process's descendants",
     .key_manual = "Count the descendants of the matches too.",
     .check = "with children|without children", .check_line = MR_CHECK_MATCH},

    {.flag = "ready", .used_by = "record bench tune",
     .kind = &mr_kind_shell_command, FIELD(scenario.ready), .once = true,
     .value = "'CMD'", .help = "retried until it exits 0: that moment is the first response",
     .manual = "Try this shell command until it exits 0. That moment is the first response: it "
               "gets a heavy sample, ends the phase `startup` and begins `load`. A target that "
               "exits first is an error."},

    {.flag = "ready-timeout", .used_by = "record bench tune",
     .kind = &mr_kind_duration, FIELD(scenario.ready_timeout), .initial = "1m",
     .value = "TIME", .help = "give up on --ready after this long",
     .manual = "Give up on --ready after this long, with an error."},

    {.flag = "load", .used_by = "record bench tune",
     .kind = &mr_kind_shell_command, FIELD(scenario.load), .once = true,
     .value = "'CMD'", .help = "run once the target is ready; the recording ends with it",
     .manual = "Run this shell command once the target is ready. The recording ends when it exits, "
               "in the same way as with --duration. It is an error if the load fails or is "
               "interrupted, or the target exits first. The probe, the load and their descendants "
               "are not counted, and end with the run. Their output is shown only with an error."},

    {.flag = "score", .used_by = "record bench tune",
     .kind = &score_pattern, FIELD(scenario.score), .once = true,
     .value = "REGEX", .help = "its first group, in the load's output, is the throughput",
     .manual = "The throughput is the first group of this POSIX extended regular expression, in "
               "the last line of the load's output that matches. `\\d` is a digit. No match is an "
               "error."},

    {.flag = "load-errors", .used_by = "record bench tune",
     .kind = &line_pattern, FIELD(scenario.errors), .once = true,
     .value = "REGEX", .help = "fail the run if a line of the load's output matches",
     .manual = "Fail the run if a line of the load's output matches this expression, as load "
               "generators exit with 0 after failed requests. For `tune` the default matches the "
               "errors of wrk and ab. An empty one matches nothing."},

    {.flag = "track", .used_by = "record bench tune", .kind = &mr_kind_choice, FIELD(track_mode),
     .choices = mr_track_mode_names, .min = MR_TRACK_SUMMARY, .max = MR_TRACK_MODE_COUNT - 1,
     .value = "[=summary|detail]",
     .help = "count the program's mallocs by library; detail adds call stacks",
     .group = "tracking",
     .manual = "`summary`, the default, counts malloc's blocks and anonymous mappings exactly, by "
               "the calling library. `detail` also samples call stacks, and names their functions, "
               "files and lines. What a process held when it exited or crashed stays in the "
               "report."},

    {.flag = "track-sample", .used_by = "record bench tune",
     .kind = &mr_kind_size, FIELD(track_sample), .min = 1, .max = MR_GIB,
     .value = "SIZE",
     .help = "mean bytes allocated between sampled stacks (512K); 1 samples every allocation",
     .group = "tracking",
     .manual = "The mean bytes allocated between two sampled stacks; the tracker's default is "
               "512K. 1 takes the stack of every allocation. It implies `detail`."},

    {.flag = "track-thread", .used_by = "record bench tune", .kind = &mr_kind_switch, FIELD(track_thread),
     .help = "give the tracker a thread, to trim an idle program",
     .group = "tracking",
     .manual = "Give the tracker a thread, so that memrecorder-trim(1) also reaches a process that "
               "is idle."},

    {.flag = "disclaim", .key = "disclaim", .used_by = "record bench tune [target]",
     .kind = &disclaim_choice, FIELD(actions.disclaim), .can_be_off = true,
     .value = "CATEGORY,...",
     .help = "page out their cold pages periodically; auto picks what stays cold, all is "
             "everything but the heap",
     .group = "actions",
     .manual = "Page out the cold pages of these categories, in rounds; repeatable. A page that is "
               "refaulted is skipped for 8 rounds, then for 64, then for 512. `all` is all but "
               "`heap` and, in a process that is known to have a managed heap, `unknown`. `auto` "
               "leaves out `unknown`, `shared_memory`, what would come back from a device that "
               "takes over 2 ms to read and, for 256 rounds, any category that was 90% refaulted. "
               "It takes `gc_data`, and `heap` outside the old generation, only once the process "
               "has been idle for 10 seconds. A tenth of the host's swap is left free.",
     .key_manual = "The categories whose cold pages are paged out, with commas between them; "
                   "`auto` for whatever stays cold, or `all` for all but the heap. `off` "
                   "overrides the other disclaim keys.",
     .check = "%s", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "disclaim-owner", .key = "disclaim_owner", .used_by = "record bench tune [target]",
     .kind = &mr_kind_library_names, FIELD(actions.disclaim.owners),
     .value = "LIBRARY",
     .help = "likewise for the pages that this library's blocks fill; implies --track",
     .group = "actions",
     .manual = "Also page out the pages that this library fills, as --owner selects them in "
               "memrecorder-disclaim(1); repeatable. For a launched command it implies --track.",
     .key_manual = "Libraries, for the pages that their blocks fill. The target must have been "
                   "started with the tracker preloaded.",
     .check = "%s", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "disclaim-every", .key = "disclaim_every", .used_by = "record bench tune [target]",
     .kind = &mr_kind_duration, FIELD(actions.disclaim_every), .initial = "5s", ACTION_PERIOD,
     .value = "TIME", .help = "time between rounds; alone, it means --disclaim auto",
     .group = "actions",
     .manual = "The time between rounds. If neither categories nor an owner are named, it means "
               "`auto`.",
     .check = "every %s", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "disclaim-after", .key = "disclaim_after", .used_by = "record bench tune [target]",
     .kind = &mr_kind_duration, FIELD(actions.after), ACTION_PERIOD,
     .value = "TIME", .help = "delay before the first round or trim (until start-up ends)",
     .group = "actions",
     .manual = "The time of the first round, and of the first trim. By default that is the first "
               "response if there is --ready. Otherwise it is at once for an attached process, and "
               "for a launched one when its RSS has risen by less than 5% for two seconds, or "
               "after a minute.",
     .key_manual = "The wait before the first round or trim.",
     .check = "wait %s before the first round"},

    {.flag = "disclaim-rate", .key = "disclaim_rate", .used_by = "record bench tune [target]",
     .kind = &mr_kind_size, FIELD(actions.disclaim.rate), .initial = "128M", .min = 64 * MR_KIB,
     .value = "SIZE", .help = "the most to page out in a second",
     .group = "actions",
     .manual = "The most to page out in a second, for the whole tree. If a round runs out of time, "
               "the next continues from there.",
     .check = "up to %s a second", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "disclaim-cost", .key = "disclaim_cost", .used_by = "record bench tune [target]",
     .kind = &mr_kind_percentage, FIELD(actions.disclaim.cost), .initial = "1%",
     .value = "PERCENT", .help = "share of its time that a process may stall on refaults",
     .group = "actions",
     .manual = "The share of the time that a process may spend in faults on pages that were paged "
               "out, summed over its threads. Minor faults from the swap cache count too. After "
               "it has stalled for longer, rounds leave it alone until the share is met again. "
               "An idle process may owe a minute's share.",
     .check = "stalls of up to %s", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "disclaim-pause", .key = "disclaim_pause", .used_by = "record bench tune cold [target]",
     .kind = &mr_kind_duration, FIELD(actions.disclaim.pause), .initial = "1.5s", ACTION_PERIOD,
     .value = "TIME", .help = "the most that refaults may add to a full collection",
     .group = "actions",
     .manual = "Keep no more heap out than would come back in this time, at one major fault for "
               "every two pages. Collectors were measured to take fewer. The young generation "
               "does not count.",
     .check = "pauses of up to %s", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "disclaim-gentle", .key = "disclaim_gentle", .used_by = "record bench tune [target]",
     .kind = &mr_kind_switch, FIELD(actions.disclaim.gentle),
     .help = "only mark pages cold, for the kernel to reclaim",
     .group = "actions",
     .manual = "Only mark the pages cold, with `MADV_COLD`: the kernel takes them first when it "
               "needs memory.",
     .check = "gently|", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "disclaim-split-huge", .key = "disclaim_split_huge",
     .used_by = "record bench tune [target]", .kind = &mr_kind_switch, FIELD(actions.disclaim.split_huge),
     .help = "split hot huge pages too, to page out their cold parts",
     .group = "actions",
     .manual = "Page out every transparent huge page, and not only the cold ones. The parts in "
               "use come back as small pages.",
     .check = "hot huge pages too|", .check_line = MR_CHECK_DISCLAIM},

    {.flag = "trim-every", .key = "trim_every", .used_by = "record bench tune [target]",
     .kind = &mr_kind_duration, FIELD(actions.trim_every), ACTION_PERIOD, .can_be_off = true,
     .value = "TIME", .help = "make the allocator release its free pages this often",
     .group = "actions",
     .manual = "Make the allocator of each process release its free pages this often, as "
               "memrecorder-trim(1) does. This needs no swap.",
     .check = "trim every %s", .check_line = MR_CHECK_TRIM},

    {.flag = "max", .used_by = "record bench tune report", .kind = &budget, FIELD(budgets),
     .value = "FIGURE=SIZE",
     .help = "a budget, such as rss.peak=512M or load:heap.mean=200M; exit 1 if it is exceeded; "
             "repeatable",
     .manual = "A budget, as in `rss.peak=512M`; repeatable. The figure is `[PHASE:]NAME.STAT`. "
               "The name is a metric, a category for its RSS, one of the counters `heap_live`, "
               "`heap_used`, `metaspace_used`, `malloc_in_use` and `malloc_free`, or for a cgroup "
               "`working_set`. "
               "`heap_live` alone is `heap_live.last`. The statistic is `mean`, `peak`, "
               "`p50`, `p95`, `last`, `auc` (byte-seconds) or `growth` (bytes a second). A figure "
               "above its limit gives exit status 1 and the outcome `over_budget`. One that was "
               "measured for less than 90% of the run, or a counter for less than 95%, gives "
               "exit status 3. Every budget fails in a "
               "run that failed or was cut off."},

    {.flag = "rules", .key = "rules",
     .used_by = "record bench tune snapshot top cold disclaim [daemon] [target]",
     .kind = &rules_file, FIELD(sampling.rules), .can_be_off = true,
     .value = "FILE", .help = "give your own mappings a category and a label",
     .manual = "Give your own mappings a category and a label, as memrecorder-rules(5) describes; "
               "repeatable.",
     .key_manual = "A file of memrecorder-rules(5), which a reload reads again.",
     .check = "%s", .check_line = MR_CHECK_SAMPLING},

    {0},
};
/* clang-format on */

bool mr_settings_resolve_actions(struct mr_action_options *actions,
                                 const struct mr_setting_reader *reader)
{
    struct mr_disclaim_options *options = &actions->disclaim;
    const bool has_categories = options->categories || options->all || options->automatic;
    const bool is_named = has_categories || options->owners.count > 0;
    const bool is_off = !has_categories && mr_setting_was_given(reader, "disclaim");

    if (!is_off && (is_named || mr_setting_was_given(reader, "disclaim-every"))) {
        options->automatic |= !is_named;
        return true;
    }

    const bool is_tuned = mr_setting_was_given(reader, "disclaim-rate") ||
                          mr_setting_was_given(reader, "disclaim-cost") ||
                          mr_setting_was_given(reader, "disclaim-pause") || options->gentle ||
                          options->split_huge || (actions->after && !actions->trim_every);

    memset(options, 0, sizeof(*options));
    actions->disclaim_every = 0;
    if (!actions->trim_every)
        actions->after = 0;
    return is_off || !is_tuned;
}
