#include "bayes/kernels/orbit.h"

// Each has a row for each point, at its offset modulo their number, and then a row for the lost.
enum { POSITIONS, GRADIENTS, SCALARS };
enum { LOG_DENSITY, ENERGY, WEIGHT, SCALAR_COUNT };

static void make_rows(hilo_builder *b, candidate c, hilo_value *out_rows) {
  hilo_value scalars[] = {hilo_convert(b, c.point.log_density, HILO_F64), c.energy, c.weight};
  out_rows[POSITIONS] = c.point.position;
  out_rows[GRADIENTS] = c.point.gradient;
  out_rows[SCALARS] = hilo_stack(b, scalars, SCALAR_COUNT, 0);
}

void orbit_begin(hilo_builder *b, candidate start, hilo_value *out_tables) {
  make_rows(b, start, out_tables);
  for (int i = 0; i < ORBIT_TABLES; i++) {
    hilo_dims shape = HILO_DIMS(ORBIT_MOST_POINTS + 1, hilo_value_dim(b, out_tables[i], 0));
    out_tables[i] = hilo_broadcast_to(b, out_tables[i], shape);
  }
}

static hilo_value row_at(hilo_builder *b, hilo_value offset) {
  return hilo_and(b, offset, hilo_integer(b, ORBIT_MOST_POINTS - 1));
}

void orbit_add(hilo_builder *b, hilo_value *tables, hilo_value count, hilo_value offset,
               candidate c) {
  hilo_value rows[ORBIT_TABLES], most = hilo_integer(b, ORBIT_MOST_POINTS);
  hilo_value row = hilo_where(b, hilo_less(b, count, most), row_at(b, offset), most);
  make_rows(b, c, rows);
  for (int i = 0; i < ORBIT_TABLES; i++) tables[i] = set_row(b, tables[i], row, rows[i]);
}

static hilo_value scalar_at(hilo_builder *b, const hilo_value *tables, hilo_value row, int which) {
  return hilo_take(b, get_row(b, tables[SCALARS], row), hilo_integer(b, which), 0);
}

// A walk along the points carries the weight so far, and the last row that began before `spot`.
enum { WALKED, FOUND, WALK_VALUES };

typedef struct walk {
  orbit orbit;
  hilo_value spot;
} walk;

static void pass_point(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const walk *w = state;
  const orbit *o = &w->orbit;
  hilo_value index = in[WALK_VALUES];
  hilo_value is_ahead = hilo_less(b, hilo_add(b, index, o->behind), o->count);
  hilo_value row = row_at(b, hilo_where(b, is_ahead, index, hilo_subtract(b, index, o->count)));
  hilo_value weight = scalar_at(b, o->tables, row, WEIGHT);
  hilo_value has_begun = hilo_less(b, in[WALKED], w->spot);
  out[WALKED] = hilo_add(b, in[WALKED], weight);
  out[FOUND] = hilo_where(b, has_begun, row, in[FOUND]);
}

candidate orbit_choose(hilo_builder *b, orbit o, hilo_value share, hilo_value uniform) {
  const hilo_value *tables = o.tables;
  hilo_value total = o.weight;
  hilo_value spot = add_scaled(b, uniform, share, total);
  spot = hilo_where(b, hilo_less(b, spot, total), spot, hilo_subtract(b, spot, total));
  hilo_value v[WALK_VALUES] = {hilo_full_like(b, total, 0), hilo_full_like(b, o.count, 0)};
  hilo_for(b, hilo_integer(b, 0), o.count, pass_point, &(walk){o, spot}, v, WALK_VALUES, v);
  hilo_point point = {get_row(b, tables[POSITIONS], v[FOUND]),
                      scalar_at(b, tables, v[FOUND], LOG_DENSITY),
                      get_row(b, tables[GRADIENTS], v[FOUND])};
  return (candidate){point, scalar_at(b, tables, v[FOUND], ENERGY),
                     scalar_at(b, tables, v[FOUND], WEIGHT)};
}
