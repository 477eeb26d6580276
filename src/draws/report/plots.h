// The plots of a report. Values are given with their chains end to end.
#ifndef HILO_DRAWS_REPORT_PLOTS_H
#define HILO_DRAWS_REPORT_PLOTS_H

#include "draws/summary/summary.h"

enum { MOST_CHAINS_PLOTTED = 8 };  // each has a colour: the class "c0", and so on

typedef struct plot_series {
  const char *name;
  const double *values;  // those that the canvas shows
  const hilo_estimate *estimate;
} plot_series;

// What the plots show: `chains` lines of `length` draws, and then more draws up to `count`. With
// many chains, a line is a sample of the draws of a group of chains.
typedef struct canvas {
  text *out;
  const hilo_summary *summary;
  int chains;
  int64_t length, count;
  int64_t ranked;           // the first so many draws are a fair sample of all
  const double *divergent;  // or NULL
} canvas;

// Many chains are shown in groups, each of which keeps whole superchains together.
enum { MOST_GROUPS = 32 };
int plotted_group(const hilo_summary *s, int64_t chain);

void plot_trace(const canvas *c, plot_series s);
void plot_density(const canvas *c, plot_series s);
void plot_ranks(const canvas *c, plot_series s);
void plot_pair(const canvas *c, plot_series x, plot_series y);

// These two take all the summary's draws. The energy is that of one chain, or of all if `chain` is
// negative.
void plot_chain_means(const canvas *c, const char *name, const double *values);
void plot_energy(const canvas *c, const double *energy, int chain);

// Every scalar's R-hat against its effective sample size.
void plot_mixing(const canvas *c);

#endif
