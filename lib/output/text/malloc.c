/*
 * malloc glibc · in use 12.4 MiB · free 188.0 MiB · trimmable 186.9 MiB
 * malloc_trim would give back 186.9 MiB of the 200.5 MiB that malloc has resident.
 */
#include "output/text.h"

#include "base/units.h"
#include "output/cells.h"

/* With less than this resident, or less than a tenth of RSS, malloc is not where the memory is. */
#define RESIDENT_MIN MR_MIB
#define SHARE_OF_RSS_MIN 10
#define NOTABLE_SHARE 4 /* a quarter */

/* Whose the blocks in use are, where a VM counts its own. */
static const struct {
    const char *gauge, *title;
} owners[] = {
    {"malloc_by_vm", "the VM's"},
    {"malloc_outside_vm", "JNI and libraries'"},
};

/* One look shows who holds the memory. Whether it grows takes a recording. */
static void explain(struct mr_buffer *out, const struct mr_malloc_summary *summary,
                    uint64_t resident)
{
    const uint64_t notable = resident / NOTABLE_SHARE;
    /* Blocks in use need not be resident, so at least this much of what is resident is free. */
    const uint64_t idle = MR_MIN(summary->free, resident - MR_MIN(summary->in_use, resident));

    if (summary->trimmable != MR_ABSENT && summary->trimmable >= notable)
        mr_buffer_printf(out, "malloc_trim would give back %s of the %s that malloc has resident.",
                         mr_units_size(summary->trimmable).text, mr_units_size(resident).text);
    else if (summary->in_use == MR_ABSENT)
        mr_buffer_printf(
            out, "Malloc has %s resident. How much of that is in use could not be measured.",
            mr_units_size(resident).text);
    else if (summary->free != MR_ABSENT && idle >= notable)
        mr_buffer_printf(out, "Of malloc's %s, at least %s is free and resident.",
                         mr_units_size(resident).text, mr_units_size(idle).text);
    else
        mr_buffer_printf(out, "The program holds %s in blocks, and malloc has %s resident.%s",
                         mr_units_size(summary->in_use).text, mr_units_size(resident).text,
                         summary->in_use > resident + resident / 10
                             ? " The rest of those blocks is untouched, in swap, or counted in "
                               "another category."
                             : "");
    if (!summary->complete && summary->free != MR_ABSENT)
        mr_buffer_puts(out, " The walk was incomplete, so free memory may be understated.");
}

void mr_output_malloc_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_layout *layout)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer answer = {0};
    const struct mr_malloc_summary *summary = &layout->malloc;
    const uint64_t resident =
        layout->categories[MR_MALLOC_ARENAS].rss + layout->categories[MR_MALLOC_LARGE].rss;
    uint64_t rss = 0;
    int column = 0;

    if (!summary->allocator)
        return;
    mr_buffer_puts(out, "\n");
    mr_style_fact(out, style, &column, "malloc", summary->allocator);
    mr_cell_fact(out, style, &column, "in use", summary->in_use);
    mr_cell_fact(out, style, &column, "free", summary->free);
    mr_cell_fact(out, style, &column, "trimmable", summary->trimmable);
    for (size_t i = 0; i < MR_COUNT_OF(owners); i++) {
        const struct mr_gauge *gauge = mr_gauges_find(&layout->gauges, owners[i].gauge);

        if (gauge)
            mr_cell_fact(out, style, &column, owners[i].title, gauge->bytes);
    }
    mr_style_end_line(out);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        rss += layout->categories[i].rss;
    if (resident >= MR_MAX(RESIDENT_MIN, rss / SHARE_OF_RSS_MIN))
        explain(&answer, summary, resident);
    if (answer.length > 0)
        mr_style_wrap(out, style, MR_INK_PLAIN, 0, answer.data);
    out->failed |= answer.failed;
}
