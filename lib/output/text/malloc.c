/*
 * malloc glibc · in use 12.4 MiB · free 188.0 MiB · trimmable 186.9 MiB
 * Malloc is keeping it: malloc_trim would give back 186.9 MiB of the 200.5 MiB that it has
 * resident.
 */
#include "output/text.h"

#include "base/units.h"
#include "output/cells.h"

#define RESIDENT_MIN MR_MIB /* below this nobody is asking */
#define NOTABLE_SHARE 4     /* a quarter */

/* Whose the blocks in use are, where a VM counts its own. */
static const struct {
    const char *gauge, *title;
} owners[] = {
    {"malloc_by_vm", "the VM's"},
    {"malloc_outside_vm", "JNI and libraries'"},
};

static void explain(struct mr_buffer *out, const struct mr_malloc_summary *summary,
                    uint64_t resident)
{
    const uint64_t notable = resident / NOTABLE_SHARE;
    /* Blocks in use need not be resident, so at least this much of what is resident is free. */
    const uint64_t idle = MR_MIN(summary->free, resident - MR_MIN(summary->in_use, resident));
    const bool has_trimmable = summary->trimmable != MR_ABSENT;

    if (has_trimmable && summary->trimmable >= notable)
        mr_buffer_printf(out,
                         "Malloc is keeping it: malloc_trim would give back %s of the %s that it "
                         "has resident.",
                         mr_units_size(summary->trimmable).text, mr_units_size(resident).text);
    else if (summary->in_use == MR_ABSENT)
        mr_buffer_puts(out, "How much of it the program is using could not be measured.");
    else if (summary->free != MR_ABSENT && idle >= notable)
        mr_buffer_printf(out, "Malloc is keeping it: %s is free and resident%s.",
                         mr_units_size(idle).text,
                         has_trimmable ? ", mostly where a trim cannot give it back" : "");
    else if (summary->free != MR_ABSENT)
        mr_buffer_puts(out,
                       "The program holds most of it. If that keeps growing, look for a leak.");
    if (!summary->complete && out->length > 0 && summary->free != MR_ABSENT)
        mr_buffer_puts(out, " The walk was incomplete, so free memory may be understated.");
}

void mr_output_malloc_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_layout *layout)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer answer = {0};
    const struct mr_malloc_summary *summary = &layout->malloc;
    const uint64_t resident =
        layout->categories[MR_MALLOC_ARENAS].rss + layout->categories[MR_MALLOC_LARGE].rss;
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
    if (resident >= RESIDENT_MIN)
        explain(&answer, summary, resident);
    if (answer.length > 0)
        mr_style_wrap(out, style, MR_INK_PLAIN, 0, answer.data);
    out->failed |= answer.failed;
}
