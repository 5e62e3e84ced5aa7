#include <ctype.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "analyze/analysis.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"
#include "output/format.h"
#include "random_run.h"
#include "recording/reader.h"
#include "recording/writer.h"

#define HEADER                                                                               \
    "{\"schema\":\"memrecorder.recording/1\",\"pid\":7,\"command\":null,\"launched\":false," \
    "\"detail\":\"auto\",\"interval_us\":1000000,\"unix_seconds\":0,\"page_bytes\":4096,"    \
    "\"kernel\":\"6.1\"}\n"
#define JOIN "{\"type\":\"join\",\"us\":5,\"slot\":0,\"pid\":7,\"name\":\"a\"}\n"
#define END "{\"type\":\"end\",\"us\":9,\"outcome\":\"ok\",\"cpu_us\":1}\n"
#define EVENT(event_kind, ms, ...)                                              \
    {                                                                           \
        .kind = MR_EVENT_##event_kind, .time = (ms)*MR_MILLISECOND, __VA_ARGS__ \
    }

static char word[] = "a \"b\"\n";
static char *const command[] = {word, NULL};
static const struct mr_start start = {
    7, command, true, MR_DETAIL_FULL, MR_SECOND, 9, 4096, "6.1", {.path = "/a", .pod = "b"}};
static const struct mr_cgroup_sample charges = {
    {MR_GIB, 0, 4096, MR_ABSENT, [MR_PART_OTHER] = 1024}, 2};
static const struct mr_reading both[] = {{0, MR_GIB, 0}, {3, 4096, 8192}};
static const struct mr_reading shrunk[] = {{3, 0, 8192}, {0, MR_MIB, 0}};
static const struct mr_reading unread[] = {{0, MR_ABSENT, MR_ABSENT}};
static const struct mr_warning warning = {"code", "two\nlines"};
static struct mr_counter counters[] = {
    {"heap_live", MR_HEAP, MR_BASIS_PARTIAL, 2048},
    {"nmt.gc", MR_MALLOC_ARENAS, MR_BASIS_NONE, MR_ABSENT},
    {"heap_live", MR_HEAP, MR_BASIS_FULL, 0},
    {"late", MR_CODE_CACHE, MR_BASIS_NONE, 1024},
};
static struct mr_process_pss shares[] = {{0, 4096}, {3, MR_ABSENT}};
static const struct mr_heavy walks[] = {
    {.metrics = {8192, 4096, 0, 0, MR_ABSENT, 2048, 3072, 4096, 5120},
     .extra = true,
     .unreadable = 1024,
     .unwalked = 2048,
     .processes = {shares, 2, 2},
     .classified = true,
     .runtime = MR_RUNTIME_V8,
     .traits =
         {"jemalloc", "G1", 21, 40, 3, MR_GC_OFF, 512, true, false, true, false, true, true, {0}},
     .categories = {{4096, MR_ABSENT, 0}, {4096, 0, 0}},
     .counters = {counters, 2, 2}},
    {.reused = true,
     .metrics = {8192, 4096, 0, 0, 1024},
     .classified = true,
     .runtime = MR_RUNTIME_V8,
     .categories = {{0, 0, 0}, {7168, 0, 1024}, {1024, 1024, 0}, {MR_ABSENT, MR_ABSENT, MR_ABSENT}},
     .counters = {counters + 2, 2, 2}},
    {.metrics = {MR_ABSENT, MR_ABSENT, 0, 0, 0}},
};
static const struct mr_shifts shifts = {
    2, {{{7, MR_HEAP, 4096, UINT64_MAX, "a \"b\""}, 1024}, {{8, MR_UNKNOWN, 0, 1, ""}, -2048}}};
static const struct mr_round rounds[] = {
    {.paged_out = {[MR_JIT_DATA] = 8192, [MR_UNKNOWN] = MR_GIB},
     .refaulted = {[MR_HEAP] = 1024},
     .major_faults = 3,
     .stall = 70 * MR_MICROSECOND,
     .skipped = {[MR_SKIP_SHARED] = 4096, [MR_SKIP_YOUNG_HEAP] = MR_GIB},
     .out = 5120,
     .in_page_cache = 1024,
     .in_swap_cache = 2048,
     .in_zram = 3072,
     .in_swap = 4096},
    {.gentle = true, .held = true, .major_faults = MR_ABSENT, .in_zram = MR_ABSENT},
    {.last = true, .out = MR_ABSENT},
};
static const struct mr_frame frames[] = {
    {"strdup", "libc.so.6", "", 0},
    {"a \"b\"", "app", "a.c", 7},
    {"a \"b\"", "app", "a.c", 7},
    {"main", "app", "a.c", UINT32_MAX},
};
static const struct mr_origin origins[] = {
    {0, "app", NULL, 0, 0},
    {1, "app", frames + 1, 3, 0},
    {2, "app", frames, 4, 1},
};
static const struct mr_account accounts[] = {
    {2, 1, 2, MR_ACCOUNT_MAX, 4, 5, 6, 7},
    {.origin = 0},
    {.origin = 1, .mapped = 9},
};
static const struct mr_allocations allocations[] = {
    {MR_TRACK_DETAIL, 4096, 77, 2, 1, accounts, 3},
    {MR_TRACK_DETAIL, 4096, 0, 2, 1, NULL, 0},
};
static const struct mr_event run[] = {
    EVENT(START, 0, .start = &start),
    EVENT(JOIN, 0, .join = {0, 7, "sh"}),
    EVENT(JOIN, 1, .join = {3, 8, "a) b"}),
    EVENT(LIGHT, 2, .light = {both, 2}),
    EVENT(LIGHT, 49, .light = {NULL, 0}),
    EVENT(JOIN, 50, .join = {0, 7, "node"}),
    EVENT(LIGHT, 96, .light = {shrunk, 2}),
    EVENT(LIGHT, 143, .light = {unread, 1}),
    EVENT(LIGHT, 190, .light = {unread, 1}),
    EVENT(HEAVY, 200, .heavy = &walks[0]),
    EVENT(SHIFTS, 300, .shifts = &shifts),
    EVENT(HEAVY, 300, .heavy = &walks[0]),
    EVENT(SHIFTS, 400, .shifts = &shifts),
    EVENT(HEAVY, 400, .heavy = &walks[1]),
    EVENT(HEAVY, 500, .heavy = &walks[2]),
    EVENT(HEAVY, 600, .heavy = &walks[1]),
    EVENT(PEAK, 610, .peak = {3, MR_GIB}),
    EVENT(LEAVE, 620, .leave = 3),
    EVENT(JOIN, 630, .join = {3, 9, ""}),
    EVENT(LIGHT, 640, .light = {both, 2}),
    EVENT(MISSED, 650, .missed = 2),
    EVENT(WARNING, 660, .warning = &warning),
    EVENT(READY, 670, .phase = NULL),
    EVENT(PHASE, 670, .phase = "a \"b\""),
    EVENT(SCORE, 680, .score = 18234.5),
    EVENT(COLLECTION, 680, .heap_live = 4096),
    EVENT(ROUND, 681, .round = &rounds[0]),
    EVENT(ROUND, 682, .round = &rounds[1]),
    EVENT(TRIM, 683, .trim = {MR_MIB}),
    EVENT(TRIM, 684, .trim = {MR_ABSENT}),
    EVENT(CGROUP, 684, .cgroup = &charges),
    EVENT(ROUND, 685, .round = &rounds[2]),
    EVENT(ORIGIN, 690, .origin = &origins[0]),
    EVENT(ORIGIN, 690, .origin = &origins[1]),
    EVENT(ORIGIN, 690, .origin = &origins[2]),
    EVENT(ALLOCATIONS, 690, .allocations = &allocations[0]),
    EVENT(ALLOCATIONS, 691, .allocations = &allocations[1]),
    EVENT(END, 700, .end = {MR_OUTCOME_COMMAND_FAILED, -1, 9, MR_MILLISECOND}),
};

static void assert_same_heavy(const struct mr_heavy *a, const struct mr_heavy *b)
{
    assert_true(a->reused == b->reused && a->classified == b->classified);
    assert_true(a->extra == b->extra && a->estimated == b->estimated);
    assert_true(a->unreadable == b->unreadable && a->unwalked == b->unwalked);
    assert_int_equal(a->processes.count, b->processes.count);
    for (size_t i = 0; i < a->processes.count; i++) {
        assert_int_equal(a->processes.items[i].slot, b->processes.items[i].slot);
        assert_int_equal(a->processes.items[i].pss, b->processes.items[i].pss);
    }
    assert_int_equal(a->runtime, b->runtime);
    assert_memory_equal(&a->traits, &b->traits, sizeof(a->traits));
    assert_memory_equal(a->metrics, b->metrics, sizeof(a->metrics));
    assert_memory_equal(a->categories, b->categories, sizeof(a->categories));
    MR_FOR_EACH(sent, &b->counters)
        assert_non_null(mr_counter_find(&a->counters, sent->name));
    MR_FOR_EACH(got, &a->counters) {
        const struct mr_counter *sent = mr_counter_find(&b->counters, got->name);

        assert_int_equal(got->bytes, sent ? sent->bytes : MR_ABSENT);
        assert_true(!sent || got->category == sent->category);
    }
}

static void assert_same_round(const struct mr_round *a, const struct mr_round *b)
{
    const size_t sizes = sizeof(*a) - offsetof(struct mr_round, paged_out);

    assert_true(a->gentle == b->gentle && a->held == b->held && a->last == b->last);
    assert_memory_equal(a->paged_out, b->paged_out, sizes);
}

static void assert_same_origin(const struct mr_origin *a, const struct mr_origin *b)
{
    assert_true(a->id == b->id && a->depth == b->depth && a->blamed == b->blamed);
    assert_string_equal(a->library, b->library);
    for (size_t i = 0; i < b->depth; i++) {
        assert_string_equal(a->frames[i].function, b->frames[i].function);
        assert_string_equal(a->frames[i].library, b->frames[i].library);
        assert_string_equal(a->frames[i].file, b->frames[i].file);
        assert_int_equal(a->frames[i].line, b->frames[i].line);
    }
}

static void assert_same_allocations(const struct mr_allocations *a, const struct mr_allocations *b)
{
    const size_t sizes = sizeof(struct mr_account) - offsetof(struct mr_account, live);

    assert_true(a->mode == b->mode && a->sample_bytes == b->sample_bytes);
    assert_true(a->tracker_bytes == b->tracker_bytes && a->overflow == b->overflow);
    assert_true(a->revision == b->revision);
    assert_int_equal(a->count, b->count);
    for (size_t i = 0; i < b->count; i++) {
        assert_int_equal(a->changed[i].origin, b->changed[i].origin);
        assert_memory_equal(&a->changed[i].live, &b->changed[i].live, sizes);
    }
}

/* A sink that expects `run`, and counts how far it came. */
static int expect_run(void *context, const struct mr_event *got)
{
    size_t *seen = context;

    assert_true(*seen < MR_COUNT_OF(run));
    const struct mr_event *sent = &run[(*seen)++];
    assert_int_equal(got->kind, sent->kind);
    assert_int_equal(got->time, sent->time);
    switch (sent->kind) {
    case MR_EVENT_START:
        assert_string_equal(got->start->command[0], word);
        assert_true(got->start->launched && got->start->interval == start.interval);
        assert_int_equal(got->start->detail, start.detail);
        assert_memory_equal(&got->start->cgroup, &start.cgroup, sizeof(start.cgroup));
        break;
    case MR_EVENT_CGROUP:
        assert_memory_equal(got->cgroup, sent->cgroup, sizeof(charges));
        break;
    case MR_EVENT_JOIN:
        assert_true(got->join.slot == sent->join.slot && got->join.pid == sent->join.pid);
        assert_string_equal(got->join.name, sent->join.name);
        break;
    case MR_EVENT_LEAVE:
        assert_int_equal(got->leave, sent->leave);
        break;
    case MR_EVENT_LIGHT:
        assert_int_equal(got->light.count, sent->light.count);
        for (size_t i = 0; i < sent->light.count; i++) {
            assert_int_equal(got->light.changed[i].slot, sent->light.changed[i].slot);
            assert_int_equal(got->light.changed[i].rss, sent->light.changed[i].rss);
            assert_int_equal(got->light.changed[i].swap, sent->light.changed[i].swap);
        }
        break;
    case MR_EVENT_PEAK:
        assert_true(got->peak.slot == sent->peak.slot && got->peak.rss == sent->peak.rss);
        break;
    case MR_EVENT_HEAVY:
        assert_same_heavy(got->heavy, sent->heavy);
        break;
    case MR_EVENT_SHIFTS:
        assert_memory_equal(got->shifts, sent->shifts, sizeof(shifts));
        break;
    case MR_EVENT_PHASE:
        assert_string_equal(got->phase, sent->phase);
        break;
    case MR_EVENT_READY:
        break;
    case MR_EVENT_COLLECTION:
        assert_int_equal(got->heap_live, sent->heap_live);
        break;
    case MR_EVENT_SCORE:
        assert_true(got->score == sent->score);
        break;
    case MR_EVENT_MISSED:
        assert_int_equal(got->missed, sent->missed);
        break;
    case MR_EVENT_WARNING:
        assert_string_equal(got->warning->message, warning.message);
        break;
    case MR_EVENT_ROUND:
        assert_same_round(got->round, sent->round);
        break;
    case MR_EVENT_TRIM:
        assert_int_equal(got->trim.released, sent->trim.released);
        break;
    case MR_EVENT_ORIGIN:
        assert_same_origin(got->origin, sent->origin);
        break;
    case MR_EVENT_ALLOCATIONS:
        assert_same_allocations(got->allocations, sent->allocations);
        break;
    case MR_EVENT_END:
        assert_true(got->end.outcome == sent->end.outcome && got->end.cpu == sent->end.cpu);
        assert_true(got->end.exit_code == -1 && got->end.signal == 9);
        break;
    }
    return 0;
}

static int append(void *buffer, const char *bytes, size_t length)
{
    mr_buffer_append(buffer, bytes, length);
    return 0;
}

static size_t record_run(char *text, size_t size)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer file = {0};
    MR_CLEANUP(mr_recording_writer_free)
    struct mr_recording_writer writer = {.outlet = {append, &file}};
    const struct mr_sink sink = mr_recording_writer_sink(&writer);

    for (size_t i = 0; i < MR_COUNT_OF(run); i++)
        assert_int_equal(sink.take(sink.context, &run[i]), 0);
    assert_in_range(file.length, 1, size - 1);
    memcpy(text, file.data, file.length + 1);
    return file.length;
}

static int replay(const char *text, size_t length, struct mr_sink sink, struct mr_error *error)
{
    MR_CLEANUP(mr_closep) int fd = memfd_create("recording", 0);
    char path[32];

    assert_int_equal(mr_io_write_all(fd, text, length), 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return mr_recording_read(path, sink, error);
}

static int analyse(const char *text, size_t length, bool *complete, struct mr_error *error)
{
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer shown = {0};

    assert_int_equal(mr_analysis_new(&analysis), 0);
    int result = replay(text, length, mr_analysis_sink(analysis), error);
    if (result < 0)
        return result;
    assert_int_equal(mr_analysis_report(analysis, &report), 0);
    if (!report.complete) {
        assert_int_equal(mr_output_report_json(&shown, &report), 0);
        mr_output_report_text(&shown, &(struct mr_style){.columns = 80}, &report);
        assert_non_null(strstr(shown.data, "\"cut_off\""));
    }
    *complete = report.complete;
    return result;
}

/* A cut or a damaged byte between two letters has the effect of one at the word's first letter. */
static bool is_inside_word(const char *text, size_t at)
{
    return at > 0 && isalpha((unsigned char)text[at - 1]) && isalpha((unsigned char)text[at]);
}

static void a_file_cut_after_its_header_gives_the_report_of_the_events_before(void **state)
{
    char text[4096];
    size_t length = record_run(text, sizeof(text));
    size_t seen_before = 0;
    uint32_t kinds = 0;

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(run); i++)
        kinds |= UINT32_C(1) << run[i].kind;
    assert_int_equal(kinds, RANDOM_RUN_EVERY_KIND);
    for (size_t cut = strcspn(text, "\n"); cut <= length; cut++) {
        size_t seen = 0;
        bool complete = false;

        if (is_inside_word(text, cut))
            continue;
        assert_int_equal(replay(text, cut, (struct mr_sink){expect_run, &seen}, NULL), 0);
        assert_true(seen >= seen_before);

        /* The report depends only on the events, so it is checked when they change. */
        if (seen > seen_before) {
            assert_int_equal(analyse(text, cut, &complete, NULL), 0);
            assert_int_equal(complete, seen == MR_COUNT_OF(run));
        }
        assert_int_equal(seen == MR_COUNT_OF(run),
                         cut >= length - 1); /* it needs no last newline */
        seen_before = seen;
    }
}

static void a_file_cut_in_its_header_gives_the_cause(void **state)
{
    char text[4096];
    bool complete = false;

    (void)state;
    record_run(text, sizeof(text));

    const size_t named = strcspn(text, "/") + 1; /* by then the file has said what it is */

    for (size_t cut = 1; text[cut] != '\n'; cut++) {
        struct mr_error error = {0};

        assert_int_equal(analyse(text, cut, &complete, &error), -EBADMSG);
        if (!strstr(error.message, cut < named ? "not a recording" : "is cut off"))
            fail_msg("after %zu bytes: %s", cut, error.message);
    }
}

/* Most damage breaks the JSON, which is refused alike wherever it is. */
static bool is_json_at(const char *text, size_t at)
{
    const char *newline = memrchr(text, '\n', at), *end = NULL;
    MR_CLEANUP(mr_json_freep)
    cJSON *line = cJSON_ParseWithOpts(newline ? newline + 1 : text, &end, false);

    return line && *end == '\n';
}

static void any_damaged_byte_is_refused_with_its_line_or_is_harmless(void **state)
{
    char text[4096];
    size_t length = record_run(text, sizeof(text));
    size_t broken = 0;

    (void)state;
    for (size_t at = 0; at < length; at++) {
        const char original = text[at];
        const char *damage = isalpha((unsigned char)original) ? "-" : "9-e,";

        for (; *damage && !is_inside_word(text, at); damage++) {
            struct mr_error error = {0};
            bool complete = false;

            text[at] = *damage;
            if (*damage != original && (is_json_at(text, at) || broken++ % 32 == 0)) {
                const int result = analyse(text, length, &complete, &error);

                assert_true(result == 0 || (result == -EBADMSG && strstr(error.message, "/fd/")));
            }
            text[at] = original;
        }
    }
}

static void bad_files_get_the_line_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", ":1: the file is empty"},
        {"hello\nworld\n", ":1: not a recording"},
        {"{\n\t\"schema\":\t\"memrecorder.report/1\",\n", ":1: this is a JSON document"},
        {"$ cat run.jsonl\n" HEADER END, ":1: not a recording"},
        {HEADER END "$ ", ":3: the line is not"},
        {"{\"schema\":\"memrecorder.recording/2\"}\n", ":1: this is a memrecorder.recording/2"},
        {HEADER "{\"type\":\n" END, ":2: the line is not"},
        {HEADER "{\"type\":\"phase\",\"us\":1,\"name\":\"\"}\n", ":2: \"name\""},
        {HEADER "{\"type\":\"score\",\"us\":1,\"value\":1e999}\n", ":2: \"value\""},
        {HEADER "{\"type\":\"round\",\"us\":1,\"held\":1}\n", ":2: \"held\""},
        {HEADER "{\"type\":\"round\",\"us\":1,\"paged_out\":4}\n", ":2: \"paged_out\""},
        {HEADER "{\"type\":\"round\",\"us\":1,\"refaulted\":{\"heap\":-4}}\n", ":2: \"refaulted\""},
        {HEADER "{\"type\":\"round\",\"us\":1,\"major_faults\":0.5}\n", ":2: \"major_faults\""},
        {HEADER "{\"type\":\"round\",\"us\":1,\"out\":1e15}\n", ":2: \"out\""},
        {HEADER "{\"type\":\"trim\",\"us\":1,\"released\":\"4\"}\n", ":2: \"released\""},
        {HEADER HEADER, ":2: a second header"},
        {HEADER END JOIN, ":3: the recording goes on"},
        {HEADER "{\"type\":\"leave\",\"us\":1,\"slot\":0}\n", ":2: \"slot\""},
        {HEADER JOIN "{\"type\":\"leave\",\"us\":4,\"slot\":0}\n", ":3: \"us\""},
        {HEADER JOIN "{\"type\":\"light\",\"us\":5,\"samples\":[[0,0,-4]]}\n", ":3: \"rss\""},
        {HEADER JOIN "{\"type\":\"light\",\"us\":5,\"samples\":[[0,0]]}\n", ":3: \"rss\""},
        {HEADER "{\"type\":\"light\",\"us\":5,\"samples\":[1e18]}\n", ":2: \"step\""},
        {HEADER "{\"type\":\"heavy\",\"us\":5,\"categories\":{\"heap\":[1]}}\n", ":2: \"heap\""},
        {HEADER "{\"type\":\"shifts\",\"us\":5,\"ranges\":[[4,0]]}\n", ":2: \"ranges\""},
        {HEADER "{\"type\":\"heavy\",\"us\":5,\"counters\":{\"new\":1}}\n", ":2: \"new\""},
        {HEADER "{\"type\":\"heavy\",\"us\":5,\"counters\":{\"a,b\":1}}\n", ":2: \"counters\""},
    };
    struct mr_error error;
    bool complete = false;

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        assert_int_equal(analyse(cases[i][0], strlen(cases[i][0]), &complete, &error), -EBADMSG);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("expected '%s' in '%s'", cases[i][1], error.message);
    }
}

static void blanks_and_what_a_later_version_adds_are_passed_over(void **state)
{
    static const char text[] = "\xef\xbb\xbf\r\n" HEADER "\r\n"
                               "{\"type\":\"later\"}\r\n"
                               " {\"type\":\"HEAVY\",\"us\":1,\"later\":[]} \r\n" END;
    bool complete = false;

    (void)state;
    assert_int_equal(analyse(text, strlen(text), &complete, NULL), 0);
    assert_true(complete);
}

static void nul_bytes_are_forgiven_only_in_the_last_line(void **state)
{
    static const char last[] = HEADER JOIN "{\"type\0\0\0", middle[] = HEADER "\0\0\n" END;
    struct mr_error error;
    bool complete = true;

    (void)state;
    assert_int_equal(analyse(last, sizeof(last) - 1, &complete, &error), 0);
    assert_false(complete);
    assert_int_equal(analyse(middle, sizeof(middle) - 1, &complete, &error), -EBADMSG);
    assert_non_null(strstr(error.message, ":2: "));
}

static int expect_absent_metrics(void *context, const struct mr_event *event)
{
    for (int i = 0; event->kind == MR_EVENT_HEAVY && i < MR_METRIC_COUNT; i++) {
        assert_int_equal(event->heavy->metrics[i], i == MR_RSS ? 4 * MR_KIB : MR_ABSENT);
        ++*(int *)context;
    }
    return 0;
}

static void a_metric_that_the_file_never_names_is_absent(void **state)
{
    static const char text[] = HEADER "{\"type\":\"heavy\",\"us\":1,\"rss\":4}\n";
    int checked = 0;

    (void)state;
    assert_int_equal(
        replay(text, strlen(text), (struct mr_sink){expect_absent_metrics, &checked}, NULL), 0);
    assert_int_equal(checked, MR_METRIC_COUNT);
}

static int expect_sound_sample(void *context, const struct mr_event *event)
{
    uint64_t sum = 0;

    if (event->kind != MR_EVENT_HEAVY)
        return 0;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        sum += event->heavy->categories[i].rss;
    assert_int_equal(sum, event->heavy->metrics[MR_RSS]);
    assert_int_equal(event->heavy->categories[MR_HEAP].rss, 100 * MR_KIB);
    ++*(int *)context;
    return 0;
}

static void a_later_versions_names_are_read_and_its_categories_add_up(void **state)
{
    static const char text[] =
        "{\"schema\":\"memrecorder.recording/1\",\"pid\":7,\"command\":null,\"launched\":false,"
        "\"detail\":\"later\",\"interval_us\":1,\"unix_seconds\":0,\"page_bytes\":4096,\"kernel\":"
        "\"\"}\n"
        "{\"type\":\"allocations\",\"us\":1,\"mode\":\"later\"}\n"
        "{\"type\":\"heavy\",\"us\":1,\"rss\":123,\"categories\":{\"heap\":100,\"a\":20,\"b\":3}}\n"
        "{\"type\":\"heavy\",\"us\":2,\"rss\":137,\"categories\":{\"a\":30,\"unknown\":4}}\n"
        "{\"type\":\"reused\",\"us\":3}\n";
    int samples = 0;

    (void)state;
    assert_int_equal(
        replay(text, strlen(text), (struct mr_sink){expect_sound_sample, &samples}, NULL), 0);
    assert_int_equal(samples, 3);
}

static void light_samples_wait_less_than_a_second(void **state)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer file = {0};
    MR_CLEANUP(mr_recording_writer_free)
    struct mr_recording_writer writer = {.outlet = {append, &file}};
    const struct mr_sink sink = mr_recording_writer_sink(&writer);
    int64_t written_at = 0;
    int writes = 0;

    (void)state;
    assert_int_equal(sink.take(sink.context, &run[0]), 0);
    for (int64_t ms = 47; ms < 10000; ms += 47) {
        const size_t before = file.length;

        assert_int_equal(sink.take(sink.context, &(struct mr_event)EVENT(LIGHT, ms, .light = {0})),
                         0);
        assert_in_range(ms - written_at, 0, 1000);
        if (file.length > before) {
            written_at = ms;
            writes++;
        }
    }
    assert_int_equal(writes, 10);
}

static int fail_first_write(void *writes, const char *bytes, size_t length)
{
    (void)bytes, (void)length;
    return ++*(int *)writes == 1 ? -ENOSPC : 0;
}

static void a_full_disk_fails_every_event_from_then_on(void **state)
{
    int writes = 0;
    struct mr_recording_writer writer = {.outlet = {fail_first_write, &writes}};
    const struct mr_sink sink = mr_recording_writer_sink(&writer);

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(run); i++)
        assert_int_equal(sink.take(sink.context, &run[i]), -ENOSPC);
    mr_recording_writer_free(&writer);
    assert_int_equal(writes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_cut_after_its_header_gives_the_report_of_the_events_before),
        cmocka_unit_test(a_file_cut_in_its_header_gives_the_cause),
        cmocka_unit_test(any_damaged_byte_is_refused_with_its_line_or_is_harmless),
        cmocka_unit_test(bad_files_get_the_line_and_the_cause),
        cmocka_unit_test(blanks_and_what_a_later_version_adds_are_passed_over),
        cmocka_unit_test(nul_bytes_are_forgiven_only_in_the_last_line),
        cmocka_unit_test(a_metric_that_the_file_never_names_is_absent),
        cmocka_unit_test(a_later_versions_names_are_read_and_its_categories_add_up),
        cmocka_unit_test(light_samples_wait_less_than_a_second),
        cmocka_unit_test(a_full_disk_fails_every_event_from_then_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
