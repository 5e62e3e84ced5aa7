#include "analyze/compare/student.h"

#include <math.h>

/*
 * The regularised incomplete beta function, by its hypergeometric series. That converges quickly
 * up to x = 1/2, and the function's symmetry covers the rest.
 */
static double beta_series(double x, double a, double b)
{
    int sign;
    const double log_beta = lgamma_r(a, &sign) + lgamma_r(b, &sign) - lgamma_r(a + b, &sign);
    double term = exp(a * log(x) + b * log1p(-x) - log_beta) / a, sum = term;

    for (int n = 0; term > sum * 1e-15; n++) {
        term *= x * (a + b + n) / (a + 1 + n);
        sum += term;
    }
    return sum;
}

static double tail_beyond(double t, double freedom)
{
    const double x = freedom / (freedom + t * t);

    return (x <= 0.5 ? beta_series(x, freedom / 2, 0.5)
                     : 1 - beta_series(1 - x, 0.5, freedom / 2)) /
           2;
}

double mr_student_quantile(double tail, double freedom)
{
    double low = 0, high = 1;

    while (tail_beyond(high, freedom) > tail) {
        low = high;
        high *= 2;
    }
    while (high - low > high * 1e-6) {
        const double middle = (low + high) / 2;

        *(tail_beyond(middle, freedom) > tail ? &low : &high) = middle;
    }
    return high;
}
