/* A site's figures are estimates, which can come out above the exact count of its whole library. */
#pragma once

#include "analyze/allocations/allocation_report.h"

/*
 * Lowers each site's figures to its library's, and scales what the sites freed at a teardown to
 * what their library did. It leaves the libraries sorted by name. 0 or -ENOMEM.
 */
int mr_bound_sites(struct mr_allocation_report *report);
