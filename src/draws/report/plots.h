// The plots of a report. Values are given with their chains end to end.
#ifndef HILO_DRAWS_REPORT_PLOTS_H
#define HILO_DRAWS_REPORT_PLOTS_H

#include "draws/summary/summary.h"

enum { MOST_CHAINS_PLOTTED = 8 };  // each has a colour: the class "c0", and so on

typedef struct plot_series {
  const char *name;
  const double *values;
  const hilo_estimate *estimate;
} plot_series;

typedef struct canvas {
  text *out;
  const hilo_summary *summary;
  int chains;               // that are plotted
  const double *divergent;  // or NULL
} canvas;

void plot_trace(const canvas *c, plot_series s);
void plot_density(const canvas *c, plot_series s);
void plot_ranks(const canvas *c, plot_series s);
void plot_pair(const canvas *c, plot_series x, plot_series y);
void plot_energy(const canvas *c, const double *energy, int chain);

// Every scalar's R-hat against its effective sample size.
void plot_mixing(const canvas *c);

#endif
