/*
 * What periodic disclaim and trims did. In text:
 *
 * Disclaim: 78.0 MiB of RAM is really free, at a stall of 40 ms.
 *                       mean       last
 * really free       55.0 MiB   78.0 MiB
 * in swap cache      6.3 MiB    2.0 MiB
 * out of RSS        61.3 MiB   80.0 MiB
 *                  paged out  refaulted
 * class_segments    96.0 MiB   16.0 MiB
 */
#include "output/sections/sections.h"

#include <string.h>

#include "base/units.h"

#define NAME_WIDTH 15
#define TEXT_CATEGORIES_MAX 5

static bool only_marked(const struct mr_disclaim_report *disclaim)
{
    return disclaim->gentle > 0 && disclaim->total.paged_out == 0;
}

static bool is_positive(uint64_t bytes)
{
    return bytes > 0 && bytes != MR_ABSENT;
}

static bool was_ever_in(const struct mr_disclaim_report *disclaim, int location)
{
    return is_positive(disclaim->mean[location]) || is_positive(disclaim->last[location]);
}

static int second_width(const struct mr_document *doc)
{
    return doc->style.columns >= NAME_WIDTH + 2 * MR_SIZE_WIDTH ? MR_SIZE_WIDTH : 0;
}

static void put_row(struct mr_document *doc, struct mr_cell name, uint64_t first, uint64_t second)
{
    mr_row(doc, MR_INK_PLAIN);
    mr_cell_put(doc, name);
    MR_CELL(doc, "");
    mr_cell_size(doc, first);
    mr_cell_size(doc, second);
    mr_row_end(doc);
}

static void put_categories(struct mr_document *doc, const struct mr_disclaim_report *disclaim)
{
    const bool marked = only_marked(disclaim);
    const char *verb = marked ? "marked" : "paged out";
    const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {"", "Category", "category"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}},
        {MR_FIGURES, MR_SIZE_WIDTH, {verb, marked ? "Marked" : "Paged out", verb}},
        {MR_FIGURES, second_width(doc), {"refaulted", "Refaulted", "refaulted"}},
    };
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t taken[MR_CATEGORY_COUNT], rest_taken = 0, rest_refaulted = 0;
    int count = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        taken[i] = marked ? disclaim->categories[i].marked : disclaim->categories[i].paged_out;
    mr_category_rank(order, taken);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (taken[order[i]] > 0 || disclaim->categories[order[i]].refaulted > 0)
            order[count++] = order[i];

    const int shown =
        doc->markup == MR_TEXT && count > TEXT_CATEGORIES_MAX ? TEXT_CATEGORIES_MAX - 1 : count;

    if (count > 0)
        MR_TABLE(doc, columns);
    for (int i = 0; i < shown; i++) {
        const struct mr_category_info *category = &mr_categories[order[i]];

        put_row(doc, (struct mr_cell){.text = category->name, .is_name = true, .swatch = category},
                taken[order[i]], disclaim->categories[order[i]].refaulted);
    }
    for (int i = shown; i < count; i++) {
        rest_taken += taken[order[i]];
        rest_refaulted += disclaim->categories[order[i]].refaulted;
    }
    if (shown < count)
        put_row(doc, (struct mr_cell){.text = mr_phrase("%d smaller", count - shown).text},
                rest_taken, rest_refaulted);
}

/* A cache that never held anything is left out. */
static void put_locations(struct mr_document *doc, const struct mr_disclaim_report *disclaim)
{
    static const char *const names[] = {
        [MR_OUT] = "out of RSS",
        [MR_REALLY_FREE] = "really free",
        [MR_IN_PAGE_CACHE] = "in page cache",
        [MR_IN_SWAP_CACHE] = "in swap cache",
        [MR_IN_ZRAM] = "in zram",
    };
    const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {"", "Memory", "where the pages went"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"mean", "Mean", "mean"}},
        {MR_FIGURES, second_width(doc), {"last", "Last", "last"}},
    };

    MR_TABLE(doc, columns);
    for (int i = MR_REALLY_FREE; i <= MR_OUT; i++)
        if (i == MR_REALLY_FREE || i == MR_OUT || disclaim->mean[i] > 0 || disclaim->last[i] > 0)
            put_row(doc, (struct mr_cell){.text = names[i]}, disclaim->mean[i], disclaim->last[i]);
    if (doc->markup == MR_HTML)
        mr_doc_paragraph(doc, MR_INK_FAINT,
                         "The last row is the sum of the others. What is in a cache or in zram is "
                         "still in RAM.");
}

static struct mr_phrase describe_saving(const struct mr_disclaim_report *disclaim)
{
    const uint64_t last = disclaim->last[MR_REALLY_FREE], mean = disclaim->mean[MR_REALLY_FREE];

    if (disclaim->rounds == 0)
        return mr_phrase("The run ended before the first round.");
    if (only_marked(disclaim) && !is_positive(mean))
        return mr_phrase("No RAM has been freed so far.");
    if (last == MR_ABSENT && mean == MR_ABSENT)
        return mr_phrase("The RAM that was really freed could not be measured.");

    /* A process that has exited has nothing out. */
    const bool has_last = is_positive(last) || mean == MR_ABSENT;
    const struct mr_phrase saving =
        mr_phrase("%s of RAM really freed%s", mr_units_size(has_last ? last : mean).text,
                  has_last || mean == 0 ? "" : " on average");

    if (disclaim->stall == MR_ABSENT)
        return mr_phrase("%s.", saving.text);
    return mr_phrase("%s, for %s of stalls.", saving.text,
                     mr_units_duration((int64_t)disclaim->stall).text);
}

/* Text has the reasons in a sentence, to stay within a screen. */
static void put_skipped(struct mr_document *doc, const uint64_t skipped[MR_SKIP_COUNT])
{
    const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {"", "Left alone", "left alone"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"", "Resident", "resident"}},
        {MR_NAMES, 0, {"", "Why", "why"}},
    };
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    uint64_t left[MR_SKIP_COUNT];

    memcpy(left, skipped, sizeof(left));
    if (doc->markup != MR_TEXT)
        MR_TABLE(doc, columns);
    for (;;) {
        int largest = 0;

        for (int i = 0; i < MR_SKIP_COUNT; i++)
            largest = left[i] > left[largest] ? i : largest;
        if (left[largest] == 0)
            break;
        if (doc->markup == MR_TEXT) {
            mr_buffer_printf(&text, "%s %s %s",
                             text.length ? "," : "Left alone:", mr_skips[largest].name,
                             mr_units_size(left[largest]).text);
        } else {
            mr_row(doc, MR_INK_PLAIN);
            mr_cell_put(doc, (struct mr_cell){.text = mr_skips[largest].name, .is_name = true});
            mr_cell_size(doc, left[largest]);
            MR_CELL(doc, mr_skips[largest].help);
            mr_row_end(doc);
        }
        left[largest] = 0;
    }
    if (text.length > 0) {
        mr_buffer_puts(&text, ".");
        mr_doc_paragraph(doc, MR_INK_PLAIN, mr_buffer_text(&text));
    }
    doc->out->failed |= text.failed;
}

static struct mr_phrase describe_rounds(const struct mr_disclaim_report *disclaim)
{
    const struct mr_traffic *total = &disclaim->total;
    const bool marked = only_marked(disclaim);
    struct mr_phrase faults = {""};

    if (disclaim->major_faults != MR_ABSENT)
        faults = mr_phrase(" The program had %s.",
                           mr_count_of(disclaim->major_faults, "major fault").text);
    return mr_phrase("%s %s %s%s, and %s came back.%s", mr_count_of(disclaim->rounds, "round").text,
                     marked ? "marked" : "paged out",
                     mr_units_size(marked ? total->marked : total->paged_out).text,
                     marked ? " as cold" : "", mr_units_size(total->refaulted).text, faults.text);
}

/* These sentences keep the figures from being misread. Each is built with a space before it. */
static void put_caveats(struct mr_document *doc, const struct mr_disclaim_report *disclaim)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    if (disclaim->rounds > 0)
        mr_buffer_printf(&text, " %s", describe_rounds(disclaim).text);
    if (disclaim->owner.owned > 0)
        mr_buffer_printf(&text, " Rounds reached %.1f%% of the owner's %s.",
                         100 * mr_owner_reach_share(disclaim->owner),
                         mr_units_size(disclaim->owner.owned).text);
    if (is_positive(disclaim->last[MR_IN_SWAP]))
        mr_buffer_printf(&text, " Of what is out, %s is in swap.",
                         mr_units_size(disclaim->last[MR_IN_SWAP]).text);
    if (was_ever_in(disclaim, MR_IN_SWAP))
        mr_buffer_puts(&text, " Swapped memory has only moved, so anon_swap does not fall.");
    else if (disclaim->total.paged_out > 0)
        mr_buffer_puts(&text,
                       " Anonymous pages can only move to swap, so anon_swap does not fall.");
    if (disclaim->gentle > 0) {
        mr_buffer_puts(&text, " Gentle rounds only marked pages");
        if (!only_marked(disclaim))
            mr_buffer_printf(&text, " (%s)", mr_units_size(disclaim->total.marked).text);
        mr_buffer_puts(&text, ": those stay resident until the kernel needs the room.");
    }
    if (disclaim->held > 0)
        mr_buffer_printf(&text, " %s held back, as the program had stalled for too long.",
                         mr_count_of(disclaim->held, "round").text);
    if (text.length > 0)
        mr_doc_paragraph(doc, MR_INK_PLAIN, text.data + 1);
    doc->out->failed |= text.failed;
}

void mr_section_rounds(struct mr_document *doc, const struct mr_report *report)
{
    const struct mr_disclaim_report *disclaim = &report->disclaim;
    const struct mr_trim_report *trim = &report->trim;

    if (disclaim->seen) {
        mr_doc_section(doc, "disclaim", "Disclaim");
        mr_doc_summary(doc, "Disclaim", describe_saving(disclaim).text);
        if (disclaim->total.paged_out > 0 || was_ever_in(disclaim, MR_OUT))
            put_locations(doc, disclaim);
        put_categories(doc, disclaim);
        put_caveats(doc, disclaim);
        if (mr_skipped_total(disclaim->skipped) > 0)
            put_skipped(doc, disclaim->skipped);
        mr_doc_end_section(doc, NULL);
    }
    if (trim->count > 0) {
        const struct mr_phrase summary =
            mr_phrase("%s released %s.", mr_count_of(trim->count, "trim").text,
                      trim->released == MR_ABSENT ? "an amount that was not measured"
                                                  : mr_units_size(trim->released).text);

        mr_doc_section(doc, "trim", "Trim");
        mr_doc_summary(doc, "Trim", summary.text);
        mr_doc_end_section(doc, NULL);
    }
}
