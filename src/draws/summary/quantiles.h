// Quantiles of the distributions that the diagnostics need.
#ifndef HILO_DRAWS_SUMMARY_QUANTILES_H
#define HILO_DRAWS_SUMMARY_QUANTILES_H

double normal_quantile(double p);

// Approximates that of the F distribution, in its upper tail. `lower_freedom` is at least 32.
double f_quantile(double p, double upper_freedom, double lower_freedom);

#endif
