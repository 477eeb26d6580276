#include "bayes/sampler/superchains.h"

#include "bayes/splitmix.h"

// Chain i starts where chain i % SUPERCHAINS does. More superchains try more starts, and larger
// ones show smaller differences between them.
enum { SUPERCHAINS = 32 };

int start_period(const hilo_sample_options *o) {
  return !o->start && o->draws < LONG_CHAIN ? SUPERCHAINS : MOST_CHAINS;
}

double random_start(const chain *c, int attempt_number, int64_t element) {
  const hilo_sample_options *o = &c->run->options;
  int owner = chain_number(c) % start_period(o);
  uint64_t seed = splitmix(splitmix(chain_seed(o, owner), FOR_STARTS), (uint64_t)attempt_number);
  return 4 * splitmix_fraction(seed, (uint64_t)element) - 2;
}

// A chain from an earlier release's checkpoint had a start of its own.
static bool has_shared_start(const chain *c) {
  if (!c->start || !c->metric.size) return true;
  for (int i = 0; i < MOST_STARTS; i++) {
    if (c->start[0] == random_start(c, i, 0)) return true;
  }
  return false;
}

// Numbers the rows of the user's starts so that equal rows have equal numbers. Returns NULL if they
// form no superchains.
static const int *group_starts(arena *a, const hilo_tensor *starts) {
  if (starts->shape.rank != 2) return NULL;
  int rows = (int)starts->shape.dims[0], count = 0, *groups = NEW_ARRAY(a, int, rows);
  size_t bytes = hilo_tensor_size(starts) / (size_t)rows;
  table firsts = {0};
  for (int i = 0; i < rows; i++) {
    void **first = table_slot(a, &firsts, (const char *)starts->data + (size_t)i * bytes, bytes);
    groups[i] = *first ? *(int *)*first : count++;
    *first = &groups[i];
  }
  return are_superchains(count, rows) ? groups : NULL;
}

void record_superchains(arena *scratch, const chain *chains) {
  const sampler_run *r = chains->run;
  const hilo_sample_options *o = &r->options, *whole = r->whole ? r->whole : o;
  if (!are_many_and_short(whole->first_chain + whole->chains, o->draws)) return;
  const int *given = o->start ? group_starts(scratch, whole->start) : NULL;
  if (o->start && !given) return;
  hilo_tensor *array =
      arena_tensor(scratch, (hilo_shape){HILO_F64, 2, (int64_t[]){o->chains, o->draws}});
  for (const chain *c = chains; c < chains + o->chains; c++) {
    int superchain = given                 ? given[chain_number(c) - whole->first_chain]
                     : has_shared_start(c) ? chain_number(c) % SUPERCHAINS
                                           : -1;
    double *row = chain_draw(c, array, 0);
    for (int64_t i = 0; i < o->draws; i++) row[i] = superchain;
  }
  draws_add(r->draws, SUPERCHAIN, array);
}
