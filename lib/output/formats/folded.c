/* Folded stacks, as flamegraph.pl, speedscope and inferno read them: "main;serve;lookup 4096". */
#include "output/format.h"

#include <inttypes.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "output/origin.h"

struct line {
    size_t offset; /* of its stack, in the buffer that holds all stacks */
    uint64_t weight;
};

struct lines {
    struct line *items;
    size_t count, capacity;
};

/* The format has no way to quote ';', so ':' replaces it. */
static void put_name(struct mr_buffer *text, const char *name)
{
    const size_t start = text->length;

    mr_text_escape(text, name[0] ? name : "?");
    for (size_t i = start; i < text->length; i++)
        if (text->data[i] == ';')
            text->data[i] = ':';
}

static void put_stack(struct mr_buffer *text, const struct mr_kept_origin *origin)
{
    if (origin->depth == 0)
        put_name(text, origin->library);
    for (size_t i = origin->depth; i-- > 0;) {
        put_name(text, mr_frame_label(&origin->stack[i]->frame).text);
        mr_buffer_puts(text, i > 0 ? ";" : "");
    }
    mr_buffer_append(text, "", 1);
}

static int by_stack(const void *one, const void *other, void *text)
{
    const struct line *a = one, *b = other;

    return strcmp((const char *)text + a->offset, (const char *)text + b->offset);
}

/* Sites that differ only in their lines are one stack here. */
static void put_lines(struct mr_buffer *out, struct lines *lines, char *text)
{
    uint64_t weight = 0;

    qsort_r(lines->items, lines->count, sizeof(*lines->items), by_stack, text);
    for (size_t i = 0; i < lines->count; i++) {
        const struct line *line = &lines->items[i];

        weight = mr_account_add(weight, line->weight);
        if (i + 1 < lines->count && by_stack(line, line + 1, text) == 0)
            continue;
        mr_buffer_printf(out, "%s %" PRIu64 "\n", text + line->offset, weight);
        weight = 0;
    }
}

void mr_output_folded(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                      size_t phase, enum mr_holding weight)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_account_reports *accounts =
        allocations->mode == MR_TRACK_DETAIL ? &allocations->sites : &allocations->libraries;
    struct lines lines = {0};

    MR_FOR_EACH(account, accounts) {
        const struct line line = {text.length, mr_account_held(account, phase)[weight]};

        if (line.weight == 0)
            continue;
        put_stack(&text, account->origin);
        text.failed |= MR_APPEND(&lines, line) < 0;
    }
    if (lines.count > 0 && !text.failed)
        put_lines(out, &lines, text.data);
    out->failed |= text.failed;
    free(lines.items);
}
