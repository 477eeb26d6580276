// Sets of weights, for the files that build on them. All here runs under BUILD().
#ifndef HILO_LAYERS_WEIGHTS_H
#define HILO_LAYERS_WEIGHTS_H

#include "builder/request.h"
#include "hilo/layers.h"

typedef struct weight {
  const char *path;  // from the root
  hilo_weights *home;
  const ir_type *type;
  hilo_value value;  // the current one
  bool is_trainable, was_set;
  hilo_initializer initializer;
  double scale;
} weight;

// A weight that a function under differentiation sees as an argument of its region.
typedef struct bound_weight {
  weight *weight;
  hilo_value outside, inside;
} bound_weight;

// A call of hilo_weights_grad() whose function is running.
typedef struct open_gradient {
  struct open_gradient *outer;
  hilo_weights *weights;
  ir_block *region;
  ir_builder *editor;  // adds the region's arguments
  LIST(bound_weight) bindings;
} open_gradient;

struct hilo_weights {
  hilo_builder *builder;
  hilo_weights *root, *parent;
  const char *prefix;      // its path and a dot; "" for a root
  LIST(weight *) members;  // in and under it
  table sets;              // those directly in it, by name
  table by_path;           // of a root: every weight
  open_gradient *open;     // of a root: the innermost
};

// Fails unless `w` is a set of this builder's.
hilo_weights *checked_weights(hilo_builder *b, const hilo_weights *w);

// Adds a weight whose value is `x`, under a name that is free.
weight *add_weight(hilo_builder *b, hilo_weights *w, const char *name, hilo_value x);

// The path of one of the members of `w`, from `w`.
const char *relative_name(const hilo_weights *w, const weight *member);

// Makes the weight an argument of the gradient's region, if it is among those to differentiate by.
void bind_weight(hilo_builder *b, open_gradient *g, weight *member);

#endif
