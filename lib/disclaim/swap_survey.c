#include "disclaim/swap_survey.h"

#include <errno.h>

#include "base/units.h"
#include "proc/pages/swap.h"
#include "proc/pages/swap_speed.h"

#define AREAS_NAMED 3

void mr_swap_survey_take(struct mr_swap_survey *survey)
{
    struct mr_swap_speed speed = {0};
    struct mr_swap swap;

    mr_swap_areas_read(&survey->areas, "");
    survey->yield = mr_swap_areas_yield(&survey->areas);
    mr_swap_read(&swap, -1);
    if (swap.crowded && !survey->yield.store && mr_swap_areas_next(&survey->areas))
        survey->yield.freed_share = 0; /* the pages stay in the swap cache */

    const int result = mr_swap_areas_next(&survey->areas) ? mr_swap_speed_measure(&speed) : 0;

    survey->fault_time = speed.major_fault;
    survey->too_slow = result == -ETIMEDOUT || speed.major_fault > MR_SLOW_READ;
}

static void put_algorithm(struct mr_buffer *out, const struct mr_compressed_store *store)
{
    if (store->algorithm[0])
        mr_buffer_printf(out, " with %s", store->algorithm);
}

void mr_swap_survey_put_areas(struct mr_buffer *out, const struct mr_swap_survey *survey)
{
    const struct mr_swap_areas *areas = &survey->areas;

    mr_buffer_puts(out, areas->count ? "Swap is " : "No swap area is listed");
    if (areas->has_zswap) {
        mr_buffer_puts(out, "zswap");
        put_algorithm(out, &areas->zswap);
        mr_buffer_puts(out, ", in front of ");
    }
    for (size_t i = 0; i < MR_MIN(areas->count, AREAS_NAMED); i++) {
        const struct mr_swap_area *area = &areas->items[i];

        mr_buffer_printf(out, "%s%s%s", i ? ", then " : "", area->kind == MR_SWAP_ZRAM ? "" : "a ",
                         mr_swap_kind_names[area->kind]);
        put_algorithm(out, &area->zram);
        mr_buffer_printf(out, " (%.60s, %s)", area->path, mr_units_size(area->size).text);
    }
    if (areas->count > AREAS_NAMED)
        mr_buffer_printf(out, ", and %zu more", areas->count - AREAS_NAMED);
    mr_buffer_puts(out, ".");
}

static double milliseconds(int64_t time)
{
    return (double)time / (double)MR_MILLISECOND;
}

void mr_swap_survey_put_speed(struct mr_buffer *out, const struct mr_swap_survey *survey)
{
    if (!mr_swap_survey_has_speed(survey)) {
        mr_buffer_puts(out,
                       "Swap could not be timed, as memrecorder's own pages did not go there.");
        return;
    }
    if (survey->fault_time)
        mr_buffer_printf(out, "A page comes back from swap in %.*f ms",
                         survey->fault_time < MR_MILLISECOND ? 3 : 1,
                         milliseconds(survey->fault_time));
    else
        mr_buffer_puts(out, "Swap took seconds to write a few pages");
    mr_buffer_printf(out, ": %s for --disclaim auto, which refuses a device that takes over %g ms.",
                     survey->too_slow ? "too slow" : "fast enough", milliseconds(MR_SLOW_READ));
}

void mr_swap_survey_put_yield(struct mr_buffer *out, const struct mr_swap_survey *survey)
{
    const struct mr_swap_yield *yield = &survey->yield;

    if (!yield->store) {
        mr_buffer_puts(out,
                       yield->freed_share > 0
                           ? "A page-out frees all that it writes to swap, until that is half full."
                           : "What a page-out writes to swap stays in RAM too, until the kernel "
                             "needs the room.");
        return;
    }
    mr_buffer_printf(out,
                     "A page-out frees about %.0f%% of what it writes to swap, since %s keeps that "
                     "compressed in RAM. The share is %s.",
                     100 * yield->freed_share, yield->store,
                     yield->assumed ? "assumed, as too little is stored to measure it"
                                    : "that of the pages stored now");
}
