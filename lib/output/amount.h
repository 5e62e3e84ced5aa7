/* Figures that may be negative or unknown, in their units. */
#pragma once

#include <stdbool.h>

#include "model/figure.h"

/* Returned by value, for use within one expression. All of it is ASCII. */
struct mr_amount {
    char text[48];
};

/* "12.0 MiB", "1.50 GiB*s", "4.0 KiB/s", "18234.5"; "-" for NaN. `sign` puts '+' before a rise. */
struct mr_amount mr_amount(enum mr_unit unit, double value, bool sign);

/* "+8.1%"; "-" if the whole is 0 or either is NaN. */
struct mr_amount mr_amount_share(double part, double whole);
