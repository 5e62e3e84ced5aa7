/* The words and tables that text, Markdown and HTML share. */
#include "output/rounds.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static bool only_marked(const struct mr_disclaim_report *disclaim)
{
    return disclaim->gentle > 0 && disclaim->total.paged_out == 0;
}

struct mr_rounds_table mr_rounds_traffic(const struct mr_disclaim_report *disclaim)
{
    const bool marked = only_marked(disclaim);
    struct mr_rounds_table table = {.subject = "category",
                                    .columns = {marked ? "marked" : "paged out", "refaulted"}};
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t taken[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        taken[i] = marked ? disclaim->categories[i].marked : disclaim->categories[i].paged_out;
    mr_category_rank(order, taken);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_rounds_row row = {
            mr_categories[order[i]].name,
            {taken[order[i]], disclaim->categories[order[i]].refaulted}};

        if (row.sizes[0] > 0 || row.sizes[1] > 0)
            table.rows[table.count++] = row;
    }
    return table;
}

static bool is_positive(uint64_t bytes)
{
    return bytes > 0 && bytes != MR_ABSENT;
}

static bool ever_held(const struct mr_disclaim_report *disclaim, enum mr_whereabouts place)
{
    return is_positive(disclaim->mean[place]) || is_positive(disclaim->last[place]);
}

struct mr_rounds_table mr_rounds_whereabouts(const struct mr_disclaim_report *disclaim)
{
    static const char *const names[] = {
        [MR_OUT] = "out of RSS",
        [MR_REALLY_FREE] = "really free",
        [MR_IN_PAGE_CACHE] = "in page cache",
        [MR_IN_SWAP_CACHE] = "in swap cache",
        [MR_IN_ZRAM] = "in zram",
    };
    struct mr_rounds_table table = {.subject = "memory", .columns = {"mean", "last"}};

    if (disclaim->total.paged_out == 0 && !ever_held(disclaim, MR_OUT))
        return table;
    for (int i = MR_OUT; i <= MR_IN_ZRAM; i++) {
        if (i <= MR_REALLY_FREE || disclaim->mean[i] > 0 || disclaim->last[i] > 0)
            table.rows[table.count++] =
                (struct mr_rounds_row){names[i], {disclaim->mean[i], disclaim->last[i]}};
    }
    return table;
}

struct mr_phrase mr_rounds_summary(const struct mr_disclaim_report *disclaim)
{
    const struct mr_traffic *total = &disclaim->total;
    const bool marked = only_marked(disclaim);
    struct mr_phrase phrase;
    char faults[64] = "";

    if (disclaim->rounds == 0)
        return (struct mr_phrase){"The run ended before the first round."};
    if (disclaim->major_faults != MR_ABSENT)
        (void)snprintf(faults, sizeof(faults), " The program had %" PRIu64 " major fault%s.",
                       disclaim->major_faults, plural(disclaim->major_faults));
    (void)snprintf(phrase.text, sizeof(phrase.text),
                   "%" PRIu64 " round%s %s %s%s, and %s came back.%s", disclaim->rounds,
                   plural(disclaim->rounds), marked ? "marked" : "paged out",
                   mr_units_size(marked ? total->marked : total->paged_out).text,
                   marked ? " as cold" : "", mr_units_size(total->refaulted).text, faults);
    return phrase;
}

struct mr_phrase mr_rounds_trim_summary(const struct mr_trim_report *trim)
{
    struct mr_phrase phrase;

    (void)snprintf(phrase.text, sizeof(phrase.text), "%" PRIu64 " trim%s released %s.", trim->count,
                   plural(trim->count),
                   trim->released == MR_ABSENT ? "an amount that was not measured"
                                               : mr_units_size(trim->released).text);
    return phrase;
}

void mr_rounds_caveats(struct mr_buffer *out, const struct mr_disclaim_report *disclaim)
{
    const char *space = "";

    if (disclaim->owner.owned > 0) {
        mr_buffer_printf(out, "Rounds reached %.1f%% of the owner's %s.",
                         100 * mr_owner_reach_share(disclaim->owner),
                         mr_units_size(disclaim->owner.owned).text);
        space = " ";
    }
    if (ever_held(disclaim, MR_IN_SWAP)) {
        mr_buffer_puts(out, space);
        if (is_positive(disclaim->last[MR_IN_SWAP]))
            mr_buffer_printf(out, "Of what is out, %s is in swap. ",
                             mr_units_size(disclaim->last[MR_IN_SWAP]).text);
        mr_buffer_puts(out, "Swapped memory has only moved, so anon_swap does not fall.");
        space = " ";
    } else if (disclaim->total.paged_out > 0) {
        mr_buffer_printf(
            out, "%sAnonymous pages can only move to swap, so anon_swap does not fall.", space);
        space = " ";
    }
    if (disclaim->gentle > 0) {
        mr_buffer_printf(out, "%sGentle rounds only marked pages", space);
        if (!only_marked(disclaim))
            mr_buffer_printf(out, " (%s)", mr_units_size(disclaim->total.marked).text);
        mr_buffer_puts(out, ": those stay resident until the kernel needs the room.");
        space = " ";
    }
    if (disclaim->held > 0)
        mr_buffer_printf(out, "%s%" PRIu64 " round%s held back, as major faults stayed high.",
                         space, disclaim->held, plural(disclaim->held));
}
