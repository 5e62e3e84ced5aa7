/* Reads the tracked allocations of a report. */
#include "analyze/results/parser.h"

#include <string.h>

#include "base/containers.h"
#include "base/input/names.h"

static struct mr_frame parse_frame(const cJSON *object)
{
    int64_t line = 0;

    (void)mr_json_get_integer(mr_parse_item(object, "line"), 0, UINT32_MAX, &line);
    return (struct mr_frame){mr_parse_string(object, "function"),
                             mr_parse_string(object, "library"), mr_parse_string(object, "file"),
                             (uint32_t)line};
}

static bool is_same_frame(const struct mr_frame *a, const struct mr_frame *b)
{
    return a->line == b->line && strcmp(a->function, b->function) == 0 &&
           strcmp(a->library, b->library) == 0;
}

/* Returns NULL when memory is out. */
static const struct mr_kept_origin *parse_origin(const cJSON *object, struct mr_origins **origins)
{
    const struct mr_frame blamed = parse_frame(object);
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    struct mr_origin origin = {.library = mr_parse_string(object, "name"), .frames = frames};
    const cJSON *stack = mr_parse_item(object, "stack"), *frame;

    cJSON_ArrayForEach(frame, stack) {
        if (origin.depth < MR_ORIGIN_DEPTH_MAX)
            frames[origin.depth++] = parse_frame(frame);
    }
    while (origin.blamed < origin.depth && !is_same_frame(&frames[origin.blamed], &blamed))
        origin.blamed++;
    if (origin.blamed == origin.depth && mr_parse_item(object, "function")) {
        frames[0] = blamed;
        origin = (struct mr_origin){.library = blamed.library, .frames = frames, .depth = 1};
    }
    return mr_origins_keep(origins, &origin);
}

static void parse_held(struct mr_parser *parser, const cJSON *object,
                       uint64_t held[MR_HOLDING_COUNT], uint64_t *left)
{
    for (int i = 0; i < MR_HOLDING_COUNT; i++)
        held[i] = mr_parse_count(parser, object, mr_holding_keys[i]);
    *left = mr_parse_count(parser, object, "left_at_exit_bytes");
}

static double parse_rate(struct mr_parser *parser, const cJSON *object, const char *key)
{
    /* The steepest rate is the largest size within one microsecond. */
    return mr_parse_number(parser, object, key, -MR_PARSED_SIZE_MAX * 1e6,
                           MR_PARSED_SIZE_MAX * 1e6);
}

static void parse_account(struct mr_parser *parser, const cJSON *object,
                          struct mr_account_report *account)
{
    const int trend =
        mr_names_find(mr_parse_string(object, "trend"), mr_trend_names, MR_TREND_COUNT);

    parse_held(parser, object, account->held, &account->left);
    account->peak = mr_parse_count(parser, object, "peak_bytes");
    account->freed_at_exit = mr_parse_count(parser, object, "freed_at_exit_bytes");
    account->growth = parse_rate(parser, object, "growth_bytes_per_second");
    account->suspicion = (struct mr_suspicion){
        .trend = trend < 0 ? MR_TREND_NONE : (enum mr_leak_trend)trend,
        .rate = parse_rate(parser, object, "leak_bytes_per_second"),
        .since = mr_parse_item(object, "since_seconds")
                     ? mr_parse_time(parser, object, "since_seconds")
                     : 0,
    };
}

static void parse_accounts(struct mr_parser *parser, const cJSON *parent, const char *key,
                           struct mr_origins **origins, struct mr_account_reports *accounts)
{
    const cJSON *list = mr_parse_item(parent, key), *object;

    if (list && (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MR_ORIGINS_MAX))
        mr_parser_reject(parser, parent, key, "a list, no longer than a recording's origins");
    cJSON_ArrayForEach(object, list) {
        if (parser->result < 0)
            return;

        struct mr_account_report account = {.origin = parse_origin(object, origins)};
        parse_account(parser, object, &account);
        if (!account.origin || MR_APPEND(accounts, account) < 0)
            mr_parser_check(parser, NULL);
    }
}

void mr_parse_allocations(struct mr_parser *parser, const cJSON *root,
                          struct mr_allocation_report *report)
{
    const cJSON *object = mr_parse_item(root, "allocations");
    const int mode =
        mr_names_find(mr_parse_string(object, "mode"), mr_track_mode_names, MR_TRACK_MODE_COUNT);

    if (!object)
        return;
    report->mode = mode == MR_TRACK_DETAIL ? MR_TRACK_DETAIL : MR_TRACK_SUMMARY;
    report->sample_bytes = mr_parse_count(parser, object, "sample_bytes");
    report->tracker_bytes = mr_parse_count(parser, object, "tracker_bytes");
    report->unseen = mr_parse_bytes(parser, object, "unseen_bytes");
    report->overflow = mr_parse_count(parser, object, "overflow");
    report->sites_seen = (size_t)mr_parse_count(parser, object, "sites_seen");
    parse_held(parser, object, report->held, &report->left);
    parse_accounts(parser, object, "libraries", &report->origins, &report->libraries);
    parse_accounts(parser, object, "sites", &report->origins, &report->sites);
    parse_accounts(parser, object, "suspected_leaks", &report->origins, &report->suspects);
}
