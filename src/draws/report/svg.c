#include "draws/report/svg.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { TOP = 6, RIGHT = 14, TICK_HEIGHT = 18, TICK_WIDTH = 44, LABEL = 16 };  // margins

const char *html_escape(arena *a, const char *content) {
  text out = {.arena = a};
  for (; *content; content++) {
    if (strchr("&<>\"'", *content)) {
      text_printf(&out, "&#%d;", *content);
    } else {
      text_append(&out, content, 1);
    }
  }
  return text_string(&out);
}

plot_range range_of(const double *x, int64_t count) {
  plot_range r = {INFINITY, -INFINITY};
  for (int64_t i = 0; i < count; i++) {
    if (fabs(x[i]) < DBL_MAX / 4) r = (plot_range){fmin(r.low, x[i]), fmax(r.high, x[i])};
  }
  if (r.low > r.high) return (plot_range){0, 1};
  double margin = isnormal((r.high - r.low) / 1e6) ? 0 : fmax(1, fabs(r.low) / 2);
  return (plot_range){r.low - margin, r.high + margin};
}

static double left_edge(const plot *p) {
  return (p->y.has_ticks ? TICK_WIDTH : RIGHT) + (p->y.label ? LABEL : 0);
}

static double bottom_edge(const plot *p) {
  return p->height - (p->x.has_ticks ? TICK_HEIGHT : TOP) - (p->x.label ? LABEL : 0);
}

static double place(plot_range r, double value, double start, double end) {
  return start + (end - start) * fmin(1, fmax(0, (value - r.low) / (r.high - r.low)));
}

static double across(const plot *p, double x) {
  return place(p->x.range, x, left_edge(p), p->width - RIGHT);
}

static double down(const plot *p, double y) { return place(p->y.range, y, bottom_edge(p), TOP); }

// Two to five round numbers, each with a line of the grid.
static void draw_ticks(const plot *p, plot_range r, bool is_x) {
  enum { MOST_TICKS = 6 };
  double rough = (r.high - r.low) / 4.9, unit = pow(10, floor(log10(rough)));
  double step = unit * (rough <= 2 * unit ? 2 : rough <= 5 * unit ? 5 : 10);
  double magnitude = floor(log10(fmax(fabs(r.low), fabs(r.high))));
  int digits = (int)fmin(15, fmax(5, magnitude - floor(log10(step)) + 1));
  for (int i = 0; i < MOST_TICKS; i++) {
    double value = (ceil(r.low / step) + i) * step;
    if (!(value <= r.high)) return;
    double x = is_x ? across(p, value) : left_edge(p), y = is_x ? bottom_edge(p) : down(p, value);
    text_printf(
        p->out,
        "<path class=\"grid\" d=\"M%.1f %.1f%c%d\"/><text x=\"%.1f\" y=\"%.1f\"%s>%.*g</text>", x,
        y, is_x ? 'V' : 'H', is_x ? TOP : p->width - RIGHT, is_x ? x : x - 4, is_x ? y + 13 : y + 4,
        is_x ? "" : " class=\"end\"", digits, value);
  }
}

void plot_begin(plot *p, const char *description) {
  arena *a = p->out->arena;
  double left = left_edge(p), bottom = bottom_edge(p);
  text_printf(p->out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">", p->width,
              p->height, html_escape(a, description));
  if (p->x.has_ticks) draw_ticks(p, p->x.range, true);
  if (p->y.has_ticks) draw_ticks(p, p->y.range, false);
  text_printf(p->out, "<path class=\"frame\" d=\"M%.0f %dV%.0fH%d\"/>", left, TOP, bottom,
              p->width - RIGHT);
  if (p->x.label) {
    text_printf(p->out, "<text class=\"label\" x=\"%.0f\" y=\"%d\">%s</text>",
                (left + p->width - RIGHT) / 2, p->height - 4, html_escape(a, p->x.label));
  }
  if (p->y.label) {
    text_printf(p->out,
                "<text class=\"label\" transform=\"rotate(-90)\" x=\"%.0f\" y=\"12\">%s</text>",
                -(bottom + TOP) / 2, html_escape(a, p->y.label));
  }
}

void plot_end(plot *p) { text_put(p->out, "</svg>\n"); }

void path_begin(plot *p, const char *classes) {
  text_printf(p->out, "<path class=\"%s\" d=\"", classes);
  p->is_drawing = false;
}

void path_line(plot *p, double x, double y) {
  bool is_finite = isfinite(x) && isfinite(y);
  if (is_finite)
    text_printf(p->out, "%c%.1f %.1f", p->is_drawing ? 'L' : 'M', across(p, x), down(p, y));
  p->is_drawing = is_finite;
}

void path_dot(plot *p, double x, double y) {
  p->is_drawing = false;
  path_line(p, x, y);
  if (p->is_drawing) text_put(p->out, "h0");
  p->is_drawing = false;
}

void path_end(plot *p) { text_put(p->out, "\"/>"); }
