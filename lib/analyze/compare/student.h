/* Student's t distribution. */
#pragma once

/* The t that is exceeded with probability `tail`, below one half. `freedom` is 1 or more. */
double mr_student_quantile(double tail, double freedom);
