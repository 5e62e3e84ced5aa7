#include "output/allocations.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "model/unseen.h"
#include "output/difference.h"

#define CALLERS_MAX 3

static bool has_symbol(const struct mr_frame *frame)
{
    return !mr_text_starts_with(frame->function, "0x");
}

static void append(struct mr_label *label, const char *before, const char *text)
{
    const size_t length = strlen(label->text);

    (void)snprintf(label->text + length, sizeof(label->text) - length, "%s%s", before, text);
}

/* The length of "os::malloc" in "os::malloc(size_t, MEMFLAGS) const". */
static size_t without_parameters(const char *function)
{
    const char *at = strrchr(function, ')');

    if (!at || strchr(at, ':'))
        return strlen(function);
    for (int depth = 0; at > function; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0)
            return (size_t)(at - function);
    }
    return strlen(function);
}

static void append_frame(struct mr_label *label, const struct mr_frame *frame)
{
    const bool is_offset = !has_symbol(frame) && frame->library[0];
    char function[MR_ORIGIN_NAME_BYTES];

    (void)snprintf(function, sizeof(function), "%.*s", (int)without_parameters(frame->function),
                   frame->function);
    append(label, "", is_offset ? frame->library : "");
    append(label, is_offset ? "+" : "", function);
}

struct mr_label mr_frame_label(const struct mr_frame *frame)
{
    struct mr_label label = {""};

    append_frame(&label, frame);
    return label;
}

struct mr_label mr_origin_label(const struct mr_kept_origin *origin)
{
    struct mr_label label = {""};
    char line[16];

    if (origin->depth == 0) {
        append(&label, "", origin->library);
        return label;
    }

    const struct mr_frame *frame = &origin->stack[origin->blamed]->frame;

    append_frame(&label, frame);
    if (frame->file[0])
        append(&label, " at ", mr_text_base_name(frame->file));
    if (frame->file[0] && frame->line > 0) {
        (void)snprintf(line, sizeof(line), "%" PRIu32, frame->line);
        append(&label, ":", line);
    }
    if (has_symbol(frame) && frame->library[0])
        append(&label, " in ", frame->library);
    return label;
}

struct mr_label mr_origin_callers(const struct mr_kept_origin *origin)
{
    const size_t first = origin->blamed + 1;
    struct mr_label label = {""};

    for (size_t i = first; i < MR_MIN(origin->depth, first + CALLERS_MAX); i++) {
        if (strcmp(origin->stack[i - 1]->frame.function, "main") == 0)
            break;
        append(&label, i > first ? " < " : "", "");
        append_frame(&label, &origin->stack[i]->frame);
    }
    return label;
}

const char *mr_trend_words(enum mr_leak_trend trend)
{
    return trend == MR_TREND_ONLY_GROWS ? "only grows" : "its floor rises";
}

const char *mr_suspect_moment(const struct mr_account_report *suspect)
{
    return suspect->freed_at_exit > 0 ? " until the program's teardown" : "";
}

struct mr_phrase mr_allocations_summary(const struct mr_allocation_report *allocations)
{
    const uint64_t *held = allocations->held;
    struct mr_phrase phrase;
    char unseen[96] = "";

    if (allocations->unseen != MR_ABSENT && allocations->unseen >= MR_UNSEEN_NOTABLE)
        (void)snprintf(unseen, sizeof(unseen), " The tracker did not see at least %s more.",
                       mr_units_size(allocations->unseen).text);
    (void)snprintf(
        phrase.text, sizeof(phrase.text), "%s live in %" PRIu64 " block%s, of %s allocated.%s",
        mr_units_size(held[MR_HELD_LIVE]).text, held[MR_HELD_BLOCKS],
        held[MR_HELD_BLOCKS] == 1 ? "" : "s", mr_units_size(held[MR_HELD_ALLOCATED]).text, unseen);
    return phrase;
}

void mr_allocations_caveats(struct mr_buffer *out, const struct mr_allocation_report *allocations)
{
    if (allocations->left > 0 && allocations->left == allocations->held[MR_HELD_LIVE])
        mr_buffer_puts(out, "Live is what was not freed at exit. ");
    else if (allocations->left > 0)
        mr_buffer_printf(out, "Live includes %s that exited processes had not freed. ",
                         mr_units_size(allocations->left).text);
    if (allocations->mode == MR_TRACK_DETAIL && allocations->sample_bytes > 1)
        mr_buffer_printf(out, "Sites are estimates, from a sample every %s. ",
                         mr_units_size(allocations->sample_bytes).text);
    if (allocations->mode == MR_TRACK_SUMMARY && allocations->suspects.count > 0)
        mr_buffer_puts(out, "--track=detail names the line. ");
    if (allocations->overflow > 0)
        mr_buffer_printf(out, "A table was full %" PRIu64 " time%s, so some owners are missing. ",
                         allocations->overflow, allocations->overflow == 1 ? "" : "s");
    if (allocations->unseen == MR_ABSENT)
        mr_buffer_puts(out, "How much the tracker did not see is unknown. ");
    else if (allocations->unseen < MR_UNSEEN_NOTABLE)
        mr_buffer_printf(out, "Unseen, by malloc's own count: %s. ",
                         mr_units_size(allocations->unseen).text);
    mr_buffer_printf(out, "The tracker itself took up to %s.",
                     mr_units_size(allocations->tracker_bytes).text);
}

size_t mr_account_changes_shown(const struct mr_account_changes *changes, size_t most)
{
    size_t count = 0;

    while (count < MR_MIN(changes->count, most) &&
           mr_account_change(&changes->items[count], MR_HELD_LIVE) != 0)
        count++;
    return count;
}
