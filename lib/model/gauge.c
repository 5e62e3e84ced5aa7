#include "model/gauge.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"
#include "model/metric.h"

/* No process has this much: it is garbage from the target, and more than a recording holds. */
#define IMPOSSIBLE_BYTES (UINT64_C(1) << 47)

/* Any run of other characters becomes one '_', except at the ends of a part. */
static void make_name(char name[MR_GAUGE_NAME_BYTES], const char *text)
{
    size_t length = 0;
    bool parted = false;

    for (; *text && length + 2 < MR_GAUGE_NAME_BYTES; text++) {
        if (!isalnum((unsigned char)*text) && *text != '.') {
            parted = length > 0 && name[length - 1] != '.';
            continue;
        }
        if (parted && *text != '.')
            name[length++] = '_';
        name[length++] = (char)tolower((unsigned char)*text);
        parted = false;
    }
    name[length] = '\0';
}

struct mr_gauge *mr_gauges_find(const struct mr_gauges *gauges, const char *name)
{
    MR_FOR_EACH(gauge, gauges) {
        if (strcmp(gauge->name, name) == 0)
            return gauge;
    }
    return NULL;
}

struct mr_gauge *mr_gauges_enter(struct mr_gauges *gauges, const struct mr_gauge *like)
{
    struct mr_gauge *gauge = mr_gauges_find(gauges, like->name);

    if (gauge || gauges->count >= MR_GAUGES_MAX)
        return gauge;
    gauge = MR_PUSH(gauges);
    if (gauge) {
        *gauge = *like;
        gauge->bytes = MR_ABSENT;
    }
    return gauge;
}

static void add(struct mr_gauges *gauges, const struct mr_gauge *added)
{
    size_t count = gauges->count;
    struct mr_gauge *gauge = mr_gauges_enter(gauges, added);

    if (!gauge)
        return;
    gauge->bytes = mr_bytes_add(gauges->count > count ? 0 : gauge->bytes, added->bytes);
    if (gauge->bytes >= IMPOSSIBLE_BYTES)
        gauge->bytes = MR_ABSENT;
}

void mr_gauges_add(struct mr_gauges *gauges, const char *name, enum mr_category category,
                   uint64_t bytes)
{
    struct mr_gauge added = {
        .category = category,
        .bytes = bytes >= IMPOSSIBLE_BYTES ? MR_ABSENT : (bytes + MR_KIB / 2) / MR_KIB * MR_KIB,
    };

    make_name(added.name, name);
    if (added.name[0])
        add(gauges, &added);
}

void mr_gauges_merge(struct mr_gauges *gauges, const struct mr_gauges *more)
{
    MR_FOR_EACH(gauge, more)
        add(gauges, gauge);
}

void mr_gauges_free(struct mr_gauges *gauges)
{
    free(gauges->items);
    *gauges = (struct mr_gauges){0};
}
