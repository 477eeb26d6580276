// A summary's tables: their cells, and their layout as text.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/attempt.h"
#include "base/integers.h"
#include "draws/summary/summary.h"

static void add_cell(arena *a, summary_table *t, const char *content, bool is_alarming) {
  PUSH(a, t->cells, (summary_cell){content, is_alarming});
}

static const char *fixed(arena *a, double x, int decimals) {
  if (isnan(x)) return "-";
  const char *digits = arena_printf(a, fabs(x) < 1e9 ? "%.*f" : "%.*e", decimals, x);
  return digits + (*digits == '-' && !strpbrk(digits, "123456789i"));  // no "-0.00"
}

// Prints x with the decimals that give `scale` three significant digits: 1.23456 at a scale of 0.5
// is 1.235. Scales just below 1 count as 1, so that neighbouring rows of a standardized array line
// up.
static const char *to_scale(arena *a, double x, double scale) {
  if (isnan(x)) return "-";
  if (!isnormal(scale) || isinf(x)) return arena_printf(a, "%.6g", x);
  int exponent = (int)floor(log10(fabs(scale)) + 0.1);
  if (exponent >= -4 && exponent < 6 && fabs(x) < 1e9) {
    return fixed(a, x, (int)max_i64(0, 2 - exponent));
  }
  return arena_printf(a, "%.*e", (int)fmin(16, fmax(2, floor(log10(fabs(x))) - exponent + 2)), x);
}

summary_table tabulate_rows(arena *a, const hilo_summary *s, row_list rows) {
  static const char *const kHeadings[] = {"",    "mean", "sd",       "5%",       "50%",
                                          "95%", "mcse", "ess_bulk", "ess_tail", "r_hat"};
  summary_table t = {.columns = COUNT_OF(kHeadings)};
  for (int i = 0; i < t.columns; i++) add_cell(a, &t, kHeadings[i], false);
  for (int i = 0; i < rows.count; i++) {
    const hilo_estimate *e = &rows.at[i]->estimate;
    double scale = e->q95 > e->q5 ? fmin(e->sd, e->q95 - e->q5) : e->sd;  // tails inflate the sd
    const double figures[] = {e->mean, e->sd, e->q5, e->median, e->q95, e->mcse_mean};
    add_cell(a, &t, row_name(a, s, rows.at[i]), false);
    for (int k = 0; k < COUNT_OF(figures); k++) {
      add_cell(a, &t, to_scale(a, figures[k], scale), !k && !isfinite(e->mean));
    }
    add_cell(a, &t, fixed(a, e->ess_bulk, 0), e->ess_bulk < LEAST_ESS && e->sd != 0);
    add_cell(a, &t, fixed(a, e->ess_tail, 0), e->ess_tail < LEAST_ESS && e->sd != 0);
    add_cell(a, &t, fixed(a, e->rhat, 3), e->rhat > MOST_RHAT);
  }
  return t;
}

static bool is_troubled(const hilo_chain_health *c) {
  return c->divergences > 0 || c->ebfmi < LEAST_EBFMI;
}

// The table of chains. If there are too many to show, those with warnings are chosen first.
summary_table tabulate_chains(arena *a, const hilo_summary *s) {
  static const char *const kHeadings[] = {"acceptance", "step_size",   "tree_depth",
                                          "at_limit",   "divergences", "e_bfmi"};
  enum { COLUMNS = COUNT_OF(kHeadings), MOST_ROWS = 32 };
  int64_t spare_rows = MOST_ROWS, rows = 0;
  summary_cell *cells = NEW_ARRAY(a, summary_cell, s->chain_count * COLUMNS);
  bool is_known[COLUMNS] = {0};
  for (int64_t i = 0; i < s->chain_count; i++) {
    const hilo_chain_health *c = &s->chains[i];
    const summary_cell row[COLUMNS] = {{fixed(a, c->acceptance, 2), false},
                                       {to_scale(a, c->step_size, c->step_size), false},
                                       {fixed(a, c->tree_depth, 1), false},
                                       {fixed(a, c->depth_limit_hits, 0), false},
                                       {fixed(a, c->divergences, 0), c->divergences > 0},
                                       {fixed(a, c->ebfmi, 2), c->ebfmi < LEAST_EBFMI}};
    spare_rows -= is_troubled(c);
    memcpy(cells + i * COLUMNS, row, sizeof row);
    for (int k = 0; k < COLUMNS; k++) is_known[k] |= strcmp(row[k].text, "-") != 0;
  }
  summary_table t = {0};
  add_cell(a, &t, "", false);
  for (int k = 0; k < COLUMNS; k++) {
    if (is_known[k]) add_cell(a, &t, kHeadings[k], false);
  }
  t.columns = t.cells.count;
  for (int64_t i = 0; i < s->chain_count && rows < MOST_ROWS; i++) {
    if (!is_troubled(&s->chains[i]) && spare_rows-- <= 0) continue;
    rows++;
    add_cell(a, &t, arena_printf(a, "chain %" PRId64, i), false);
    for (int k = 0; k < COLUMNS; k++) {
      if (is_known[k]) PUSH(a, t.cells, cells[i * COLUMNS + k]);
    }
  }
  for (int k = 0; rows < s->chain_count && k < t.columns; k++) {
    add_cell(a, &t, k ? "..." : arena_printf(a, "%" PRId64 " more", s->chain_count - rows), false);
  }
  return t;
}

const char *describe_run(arena *a, const hilo_summary *s) {
  return arena_printf(a, "%" PRId64 " chain%s of %" PRId64 " draw%s%s", s->chain_count,
                      s->chain_count == 1 ? "" : "s", s->length, s->length == 1 ? "" : "s",
                      hilo_draws_partial(s->draws) ? ", partial" : "");
}

// The number of characters in a UTF-8 string.
static int width_of(const char *content) {
  int width = 0;
  for (; *content; content++) width += (*content & 0xc0) != 0x80;
  return width;
}

static void lay_out(text *out, summary_table t) {
  if (t.columns == 1 || t.cells.count == t.columns) return;
  int *widths = NEW_ARRAY(out->arena, int, t.columns);
  for (int i = 0; i < t.cells.count; i++) {
    widths[i % t.columns] = (int)max_i64(widths[i % t.columns], width_of(t.cells.at[i].text));
  }
  text_put(out, "\n");
  for (const summary_cell *row = t.cells.at; row < t.cells.at + t.cells.count; row += t.columns) {
    bool is_alarming = false;
    text_printf(out, "%s%*s", row->text, widths[0] - width_of(row->text), "");
    for (int k = 1; k < t.columns; k++) {
      text_printf(out, "  %*s", widths[k], row[k].text);
      is_alarming |= row[k].is_alarming;
    }
    text_put(out, is_alarming ? "  !\n" : "\n");
  }
}

typedef struct printing {
  const hilo_summary *summary;
  int64_t most_rows;
  char **out_text;
} printing;

static void print_tables(arena *a, void *state) {
  const printing *p = state;
  const hilo_summary *s = p->summary;
  row_list rows = choose_rows(a, s, p->most_rows > 0 ? p->most_rows : s->row_count);
  text out = {.arena = a};
  text_printf(&out, "%s\n", describe_run(a, s));
  lay_out(&out, tabulate_rows(a, s, rows));
  if (rows.count < s->row_count) text_printf(&out, "... and %d more\n", s->row_count - rows.count);
  if (s->length) lay_out(&out, tabulate_chains(a, s));
  *p->out_text = text_release(&out);
}

hilo_status *hilo_summary_print(const hilo_summary *summary, int64_t most_rows, char **out_text) {
  *out_text = NULL;
  return attempt(print_tables, &(printing){summary, most_rows, out_text});
}
