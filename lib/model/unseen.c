#include "model/unseen.h"

#include <string.h>

#include "base/macros.h"
#include "base/units.h"

uint64_t mr_unseen_if_untracked(const struct mr_gauges *gauges)
{
    const struct mr_gauge *in_use = mr_gauges_find(gauges, "malloc_in_use");

    if (!in_use || in_use->bytes == MR_ABSENT || mr_gauges_find(gauges, MR_UNSEEN_GAUGE))
        return 0;
    return in_use->bytes;
}

void mr_unseen_add_untracked(struct mr_gauges *gauges, uint64_t bytes)
{
    if (mr_gauges_find(gauges, MR_UNSEEN_GAUGE))
        mr_gauges_add(gauges, MR_UNSEEN_GAUGE, MR_MALLOC_ARENAS, bytes);
}

bool mr_unseen_add_sample(struct mr_unseen *unseen, const struct mr_gauges *gauges)
{
    const struct mr_gauge *gauge = mr_gauges_find(gauges, MR_UNSEEN_GAUGE);

    if (!gauge || gauge->bytes == MR_ABSENT) {
        unseen->unmeasured++;
        return false;
    }
    unseen->peak = MR_MAX(unseen->peak, gauge->bytes);
    unseen->measured++;
    return true;
}

void mr_unseen_add_warning(struct mr_unseen *unseen, const char *code)
{
    static const char *const untracked[] = {
        "track_static",  "track_setuid",        "track_word_size", "track_libc",
        "track_absent",  "track_not_permitted", "track_refused",   "track_own_malloc",
        "track_version", "track_incomplete",
    };

    for (size_t i = 0; i < MR_COUNT_OF(untracked); i++)
        unseen->has_untracked |= strcmp(code, untracked[i]) == 0;
}

/* A part of the run is enough to show that memory was missed, but not to show that none was. */
uint64_t mr_unseen_bytes(const struct mr_unseen *unseen)
{
    const bool is_covered = !unseen->has_untracked &&
                            unseen->measured >= MR_MAX(unseen->unmeasured, 1) &&
                            unseen->rss_measured >= unseen->rss_peak / 2;

    return is_covered || unseen->peak >= MR_UNSEEN_NOTABLE ? unseen->peak : MR_ABSENT;
}
