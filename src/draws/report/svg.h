// Plots, as SVG for a page whose style sheet gives their classes a look.
#ifndef HILO_DRAWS_REPORT_SVG_H
#define HILO_DRAWS_REPORT_SVG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

typedef struct plot_range {
  double low, high;
} plot_range;

// The range of the finite values in `x`. It is never empty.
plot_range range_of(const double *x, int64_t count);

typedef struct plot_axis {
  plot_range range;
  const char *label;  // optional
  bool has_ticks;
} plot_axis;

typedef struct plot {
  text *out;
  int width, height;
  plot_axis x, y;
  bool is_drawing;  // the path has a point to go on from
} plot;

void plot_begin(plot *p, const char *description);
void plot_end(plot *p);

// A path is lines and dots. A point that is not finite is left out, and breaks the line.
void path_begin(plot *p, const char *classes);
void path_line(plot *p, double x, double y);
void path_dot(plot *p, double x, double y);
void path_end(plot *p);

// Any text, as HTML that shows it.
const char *html_escape(arena *a, const char *content);

#endif
