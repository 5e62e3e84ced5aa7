#include "recording/format.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/containers.h"

#define MEMBER(record, member) \
    .offset = offsetof(struct record, member), .size = sizeof(((struct record *)NULL)->member)
#define EVENT(member) MEMBER(mr_event, member)
#define ROUND(member) MEMBER(mr_round, member)

#define CGROUP_NAME(member) MEMBER(mr_start, cgroup.member), .type = MR_LINE_CHARS, .optional = true
#define CGROUP_SIZE(size) MEMBER(mr_cgroup_sample, bytes[size]), KIB, UNLESS(MR_ABSENT)
#define TRAIT(member) #member, MEMBER(mr_traits, member)

#define UP_TO(most) .unit = 1, .max = (most)
#define KIB .unit = MR_KIB, .max = MR_RECORDING_KIB_MAX
#define MICROSECONDS .unit = MR_MICROSECOND, .max = MR_RECORDING_MICROSECONDS_MAX
#define UNLESS(value) .optional = true, .missing = (value)

/* clang-format off */
#define FIELDS(...) (const struct mr_line_field[]){__VA_ARGS__, {0}}

const struct mr_line_field mr_header_fields[] = {
    {"interval_us", MEMBER(mr_start, interval), MICROSECONDS},
    {"unix_seconds", MEMBER(mr_start, unix_seconds), UP_TO(INT64_C(1) << 40)},
    {"page_bytes", MEMBER(mr_start, page_size), UP_TO(INT32_MAX)},
    {"kernel", MEMBER(mr_start, kernel), .type = MR_LINE_CHARS},
    {"cgroup", CGROUP_NAME(path)},
    {"cgroup_is_target", MEMBER(mr_start, cgroup.is_target), .type = MR_LINE_FLAG},
    {"container_id", CGROUP_NAME(id)},
    {"container", CGROUP_NAME(container)},
    {"pod", CGROUP_NAME(pod)},
    {"namespace", CGROUP_NAME(pod_namespace)},
    {0},
};

const struct mr_line_field mr_trait_fields[] = {
    {TRAIT(allocator), .type = MR_LINE_CHARS},
    {TRAIT(collector), .type = MR_LINE_CHARS},
    {TRAIT(version), UP_TO(UINT32_MAX), UNLESS(0)},
    {TRAIT(threads), UP_TO(UINT32_MAX), UNLESS(0)},
    {TRAIT(arenas), UP_TO(UINT32_MAX), UNLESS(0)},
    {TRAIT(gc_percent), UP_TO(UINT32_MAX), UNLESS(0)},
    {TRAIT(initial_heap_mib), UP_TO(UINT32_MAX), UNLESS(0)},
    {TRAIT(heap_size_given), .type = MR_LINE_FLAG},
    {TRAIT(young_size_given), .type = MR_LINE_FLAG},
    {TRAIT(touches_whole_heap), .type = MR_LINE_FLAG},
    {TRAIT(heap_in_huge_pages), .type = MR_LINE_FLAG},
    {TRAIT(malloc_in_huge_pages), .type = MR_LINE_FLAG},
    {TRAIT(malloc_linked_in), .type = MR_LINE_FLAG},
    {0},
};

const char *const mr_copied_keys[MR_CATEGORY_COUNT] = {
    [MR_SHARED_CLASSES] = "copied_shared_classes",
    [MR_LIBRARIES] = "copied_libraries",
    [MR_MAPPED_FILES] = "copied_mapped_files",
};

const struct mr_line_type mr_line_types[MR_EVENT_END + 1] = {
    [MR_EVENT_JOIN] = {"join", FIELDS(
        {"slot", EVENT(join.slot), UP_TO(MR_SLOTS_MAX - 1)},
        {"pid", EVENT(join.pid), UP_TO(INT32_MAX)},
        {"name", EVENT(join.name), .type = MR_LINE_STRING})},
    [MR_EVENT_LEAVE] = {"leave", FIELDS(
        {"slot", EVENT(leave), UP_TO(MR_SLOTS_MAX - 1)})},
    [MR_EVENT_LIGHT] = {"light", NULL},
    [MR_EVENT_PEAK] = {"peak", FIELDS(
        {"slot", EVENT(peak.slot), UP_TO(MR_SLOTS_MAX - 1)},
        {"rss", EVENT(peak.rss), KIB})},
    [MR_EVENT_HEAVY] = {"heavy", NULL},
    [MR_EVENT_CGROUP] = {"cgroup", FIELDS(
        {"current", CGROUP_SIZE(MR_CGROUP_CURRENT)},
        {"working_set", CGROUP_SIZE(MR_CGROUP_WORKING_SET)},
        {"reclaimable", CGROUP_SIZE(MR_CGROUP_RECLAIMABLE)},
        {"limit", CGROUP_SIZE(MR_CGROUP_LIMIT)},
        {"high", CGROUP_SIZE(MR_CGROUP_HIGH)},
        {"swap", CGROUP_SIZE(MR_CGROUP_SWAP)},
        {"mapped", CGROUP_SIZE(MR_CGROUP_MAPPED)},
        {"processes", CGROUP_SIZE(MR_PART_PROCESSES)},
        {"page_cache", CGROUP_SIZE(MR_PART_PAGE_CACHE)},
        {"unmapped_shmem", CGROUP_SIZE(MR_PART_UNMAPPED_SHMEM)},
        {"kernel", CGROUP_SIZE(MR_PART_KERNEL)},
        {"sockets", CGROUP_SIZE(MR_PART_SOCKETS)},
        {"other", CGROUP_SIZE(MR_PART_OTHER)},
        {"oom_kills", MEMBER(mr_cgroup_sample, oom_kills), UP_TO(INT64_C(1) << 47),
         UNLESS(MR_ABSENT)})},
    [MR_EVENT_SHIFTS] = {"shifts", NULL},
    [MR_EVENT_MISSED] = {"missed", FIELDS(
        {"count", EVENT(missed), UP_TO(UINT32_MAX)})},
    [MR_EVENT_WARNING] = {"warning", FIELDS(
        {"code", MEMBER(mr_warning, code), .type = MR_LINE_CHARS},
        {"message", MEMBER(mr_warning, message), .type = MR_LINE_CHARS})},
    [MR_EVENT_PHASE] = {"phase", FIELDS(
        {"name", EVENT(phase), .type = MR_LINE_STRING})},
    [MR_EVENT_READY] = {"ready", NULL},
    [MR_EVENT_SCORE] = {"score", FIELDS(
        {"value", EVENT(score), .type = MR_LINE_NUMBER})},
    [MR_EVENT_COLLECTION] = {"collection", FIELDS(
        {"heap_live", EVENT(heap_live), KIB})},
    [MR_EVENT_ROUND] = {"round", FIELDS(
        {"gentle", ROUND(gentle), .type = MR_LINE_FLAG},
        {"held", ROUND(held), .type = MR_LINE_FLAG},
        {"last", ROUND(last), .type = MR_LINE_FLAG},
        {"paged_out", ROUND(paged_out), .type = MR_LINE_CATEGORY_SIZES},
        {"refaulted", ROUND(refaulted), .type = MR_LINE_CATEGORY_SIZES},
        {"major_faults", ROUND(major_faults), UP_TO(INT64_C(1) << 53), UNLESS(MR_ABSENT)},
        {"stall_us", ROUND(stall), MICROSECONDS, UNLESS(MR_ABSENT)},
        {"skipped", ROUND(skipped), .type = MR_LINE_SKIP_SIZES},
        {"out", ROUND(out), KIB, UNLESS(MR_ABSENT)},
        {"in_page_cache", ROUND(in_page_cache), KIB, UNLESS(MR_ABSENT)},
        {"in_swap_cache", ROUND(in_swap_cache), KIB, UNLESS(MR_ABSENT)},
        {"in_zram", ROUND(in_zram), KIB, UNLESS(MR_ABSENT)},
        {"in_swap", ROUND(in_swap), KIB, UNLESS(MR_ABSENT)},
        {"owned", ROUND(owner.owned), KIB, UNLESS(MR_ABSENT)},
        {"reached", ROUND(owner.reached), KIB, UNLESS(MR_ABSENT)})},
    [MR_EVENT_TRIM] = {"trim", FIELDS(
        {"released", EVENT(trim.released), KIB, UNLESS(MR_ABSENT)})},
    [MR_EVENT_ORIGIN] = {"origin", NULL},
    [MR_EVENT_ALLOCATIONS] = {"allocations", NULL},
    [MR_EVENT_END] = {"end", FIELDS(
        {"outcome", EVENT(end.outcome), .type = MR_LINE_OUTCOME},
        {"exit_code", EVENT(end.exit_code), UP_TO(255), UNLESS((uint32_t)-1)},
        {"signal", EVENT(end.signal), UP_TO(255), UNLESS(0)},
        {"cpu_us", EVENT(end.cpu), MICROSECONDS})},
};
/* clang-format on */

int mr_recorded_slots_join(struct mr_recorded_slots *slots, uint32_t slot)
{
    if (!MR_EXTEND(slots, (size_t)slot + 1))
        return -ENOMEM;
    if (!slots->items[slot].in_use)
        slots->items[slot] = (struct mr_recorded_slot){.in_use = true};
    return 0;
}

struct mr_recorded_slot *mr_recorded_slots_find(const struct mr_recorded_slots *slots,
                                                uint32_t slot)
{
    return slot < slots->count && slots->items[slot].in_use ? &slots->items[slot] : NULL;
}

int mr_recorded_regions_add(struct mr_recorded_regions *regions,
                            const struct mr_shift_region *region)
{
    if (!MR_EXTEND(regions, regions->next + 1))
        return -ENOMEM;
    regions->items[regions->next] = *region;
    regions->next = (regions->next + 1) % MR_RECORDED_REGIONS_MAX;
    return 0;
}

#define TWO_DIGITS "[0-9][0-9]"
#define SIX_DIGITS TWO_DIGITS TWO_DIGITS TWO_DIGITS

struct mr_segment_name mr_segment_file_name(uint32_t number)
{
    struct mr_segment_name name;

    (void)snprintf(name.text, sizeof(name.text), "%06" PRIu32 ".jsonl", number);
    return name;
}

struct mr_segment_name mr_segment_folder_name(uint32_t number, int64_t unix_seconds)
{
    struct mr_segment_name name;
    struct tm utc = {0};
    const size_t length = (size_t)snprintf(name.text, sizeof(name.text), "%06" PRIu32, number);

    gmtime_r(&(time_t){(time_t)unix_seconds}, &utc);
    (void)strftime(name.text + length, sizeof(name.text) - length, "-%Y%m%dT%H%M%SZ", &utc);
    return name;
}

static uint32_t number_before(const char *name, const char *pattern)
{
    const size_t digits = strspn(name, "0123456789");

    if (digits < 6 || digits > 9 || (digits > 6 && name[0] == '0') ||
        fnmatch(pattern, name + digits, 0) != 0)
        return 0;
    return (uint32_t)strtoul(name, NULL, 10);
}

uint32_t mr_segment_file_number(const char *name)
{
    return number_before(name, ".jsonl");
}

uint32_t mr_segment_folder_number(const char *name)
{
    return number_before(name, "-" TWO_DIGITS SIX_DIGITS "T" SIX_DIGITS "Z");
}
