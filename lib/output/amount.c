#include "output/amount.h"

#include <math.h>
#include <stdio.h>

#include "base/units.h"

struct mr_amount mr_amount(enum mr_unit unit, double value, bool sign)
{
    static const char *const suffixes[] = {
        [MR_UNIT_BYTES] = "", [MR_UNIT_BYTE_SECONDS] = "*s", [MR_UNIT_BYTES_A_SECOND] = "/s"};
    const char *plus = sign && value > 0 ? "+" : "";
    struct mr_amount out = {"-"};

    if (!isfinite(value))
        return out;
    if (unit == MR_UNIT_SCORE)
        snprintf(out.text, sizeof(out.text), "%s%.6g", plus, value);
    else if (fabs(value) < 0x1p63)
        snprintf(out.text, sizeof(out.text), "%s%s%s", value <= -0.5 ? "-" : plus,
                 mr_units_size((uint64_t)round(fabs(value))).text, suffixes[unit]);
    return out;
}

struct mr_amount mr_amount_share(double part, double whole)
{
    const double percent = 100 * part / fabs(whole);
    struct mr_amount out = {"-"};

    if (fabs(percent) < 1e9)
        snprintf(out.text, sizeof(out.text), "%+.*f%%", fabs(percent) < 99.95 ? 1 : 0, percent);
    return out;
}
