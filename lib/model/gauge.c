#include "model/gauge.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"
#include "model/metric.h"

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

void mr_gauges_add(struct mr_gauges *gauges, const char *name, enum mr_category category,
                   uint64_t bytes)
{
    /* No machine has this much: it is garbage from the target, and would overflow a sum. */
    const uint64_t impossible = UINT64_C(1) << 50;
    struct mr_gauge added = {
        .category = category,
        .bytes = bytes >= impossible ? MR_ABSENT : (bytes + MR_KIB / 2) / MR_KIB * MR_KIB,
    };

    make_name(added.name, name);

    struct mr_gauge *gauge = mr_gauges_find(gauges, added.name);
    if (gauge) {
        gauge->bytes = mr_bytes_add(gauge->bytes, added.bytes);
    } else if (added.name[0] && gauges->count < MR_GAUGES_MAX) {
        gauge = MR_PUSH(gauges);
        if (gauge)
            *gauge = added;
    }
}

void mr_gauges_free(struct mr_gauges *gauges)
{
    free(gauges->items);
    *gauges = (struct mr_gauges){0};
}
