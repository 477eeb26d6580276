// Binds the inputs that no key has matched, by their order on the command line. File names serve as
// a check: for f(x, y), `y.npy x.npy` binds by name, and `y_train.npy x_train.npy` is an error.
#include <string.h>

#include "cli/inputs.h"
#include "formats/names.h"
#include "ir/tensor.h"

enum { NONE = -1 };

// How well a name fits an argument's. Each word that they share adds two to HOLDS_NAME.
enum {
  MAY_HOLD_NAME = 1,  // `yraw` for `y`; but so may `years` and `salary`
  HOLDS_NAME,         // `ytrain`, `myresponse`
};
enum { SAME_SHORT_NAME = 1000, SAME_BUT_FOR_CASE, SAME_NAME };

enum { SHORTEST_INNER_NAME = 3 };

typedef struct input {
  const array_holder *holder;
  int index;
  name_words name;   // `written` is NULL if it says nothing
  bool goes_by_key;  // and not by the name of its file
  int by_order;      // the argument that its place gives it
  int by_name;       // the argument that it is named for
  int argument;      // the one that it gets
} input;

typedef struct argument_names {
  name_words full;
  const char *shortened;  // folded, or NULL
} argument_names;

typedef struct ordering {
  binder *binder;
  LIST(input) inputs;
  argument_names *names;
} ordering;

static const hilo_parameter *argument_at(const ordering *o, int index) {
  return hilo_signature_argument(o->binder->signature, (size_t)index);
}

// Names

// The name by which a file is matched: `x` for `data/x.npy`. If another input has the same base
// name, as in `x/train.npy y/train.npy`, it is the folder's name instead.
static const char *file_name(const binder *b, const char *path) {
  const char *base = basename(path);
  for (int i = 0; base > path && i < b->holders.count; i++) {
    const char *other = b->holders.at[i]->name;
    if (!strcmp(other, path) || strcmp(basename(other), base) != 0) continue;
    return basename(arena_string(b->arena, path, (size_t)(base - 1 - path)));
  }
  bool is_numpys = has_extension(base, ".npy") || has_extension(base, ".npz");
  return arena_string(b->arena, base, strlen(base) - (is_numpys ? strlen(".npy") : 0));
}

// Whether the key is automatic, as NumPy's `arr_0` and Hilo's `result.1` are.
static bool is_numbered(const char *key) {
  size_t length = strcspn(key, "0123456789");
  return !strcmp(key, "result") ||
         (key[length] && (!strncmp(key, "arr_", length) || !strncmp(key, "result.", length)) &&
          (!length || strchr("._", key[length - 1])));
}

// Scores a `whole` name that contains `name` without a separator, as `ytrain` contains `y`. One or
// two letters occur in many words by chance, so those count fully only beside a usual word.
static int find_joined_name(const char *whole, const char *name) {
  static const char *const kUsual[] = {"train", "test", "val", "data", "obs", "new", "true"};
  size_t length = strlen(name);
  if (!length || !strstr(whole, name)) return 0;
  if (length >= SHORTEST_INNER_NAME) return HOLDS_NAME;
  bool starts = !strncmp(whole, name, length);
  if (!starts && strcmp(whole + strlen(whole) - length, name) != 0) return 0;
  const char *rest = starts ? whole + length : whole;
  for (int i = 0; i < COUNT_OF(kUsual); i++) {
    size_t size = strlen(kUsual[i]);
    if (size <= strlen(whole) - length && !strncmp(rest, kUsual[i], size)) return HOLDS_NAME;
  }
  return MAY_HOLD_NAME;
}

static const char *short_name(const ordering *o, int argument) {
  const argument_names *names = &o->names[argument];
  return names->shortened ? names->shortened : names->full.folded;
}

static int likeness(const ordering *o, const input *in, int argument) {
  const argument_names *names = &o->names[argument];
  if (!in || !in->name.written || !names->full.written) return 0;
  if (!strcmp(basename(in->name.written), names->full.written)) return SAME_NAME;
  if (!strcmp(in->name.folded, names->full.folded)) return SAME_BUT_FOR_CASE;
  if (names->shortened && !strcmp(in->name.folded, names->shortened)) return SAME_SHORT_NAME;
  int words = count_shared_words(&names->full, &in->name);
  if (words) return HOLDS_NAME + 2 * words;
  return find_joined_name(in->name.folded, short_name(o, argument));
}

// The input's name without the argument's name, which is its prefix or suffix: `yraw` gives `raw`.
static const char *rest_of_name(const ordering *o, const input *in, int argument) {
  const char *whole = in->name.folded, *name = short_name(o, argument);
  if (!strncmp(whole, name, strlen(name))) return whole + strlen(name);
  return arena_string(o->binder->arena, whole, strlen(whole) - strlen(name));
}

// Whether each input is named for the other's argument in the same way: `yraw` and `xraw` are for
// `y` and `x`, but `day` and `count` are not for `y` and `t`.
static bool are_swapped_pair(const ordering *o, const input *x, const input *y) {
  return likeness(o, x, y->argument) == MAY_HOLD_NAME &&
         likeness(o, y, x->argument) == MAY_HOLD_NAME &&
         !strcmp(rest_of_name(o, x, y->argument), rest_of_name(o, y, x->argument));
}

static bool resembles_an_argument(const ordering *o, const input *in) {
  for (int i = o->binder->first_argument; i < o->binder->argument_count; i++) {
    if (likeness(o, in, i) >= HOLDS_NAME) return true;
  }
  return false;
}

// A file with one array is matched by the file's name, unless its key resembles an argument's.
static void add_inputs(ordering *o, const array_holder *holder) {
  arena *a = o->binder->arena;
  for (int i = 0; i < holder->count; i++) {
    input in = {holder, i, .by_name = NONE, .argument = NONE};
    in.goes_by_key = holder->is_archive && !is_numbered(holder->keys[i]);
    if (in.goes_by_key) in.name = name_words_of(a, holder->keys[i]);
    if (holder->keys && holder->count == 1 && !resembles_an_argument(o, &in)) {
      input file = {holder, .name = name_words_of(a, file_name(o->binder, holder->name)),
                    .by_name = NONE, .argument = NONE};
      if (!in.goes_by_key || resembles_an_argument(o, &file)) in = file;
    }
    PUSH(a, o->inputs, in);
  }
}

// The one argument that has the input's name, or NONE.
static int find_named_argument(const ordering *o, const input *in) {
  int best = NONE, most = SAME_SHORT_NAME - 1;
  for (int i = o->binder->first_argument; in->name.written && i < o->binder->argument_count; i++) {
    int fit = likeness(o, in, i);
    if (fit >= most) best = fit > most ? i : NONE;
    if (fit > most) most = fit;
  }
  return best;
}

// Places

// Assigns the unassigned inputs to the free arguments in order, and returns each argument's input.
// An argument with a default gets one only if there are more inputs than required arguments.
static input **fill_in_order(ordering *o) {
  const binder *b = o->binder;
  input **filled = NEW_ARRAY(b->arena, input *, b->argument_count);
  input *next = o->inputs.at, *end = next + o->inputs.count;
  int spare = 0;
  for (input *in = next; in < end; in++) {
    if (in->argument != NONE) filled[in->argument] = in;
    spare += in->argument == NONE;
  }
  for (int i = b->first_argument; i < b->argument_count; i++)
    spare -= !filled[i] && lacks_value(b, i);
  for (int i = b->first_argument; i < b->argument_count; i++) {
    while (next < end && next->argument != NONE) next++;
    if (next == end || filled[i] || b->choices[i].holder) continue;
    if (!lacks_value(b, i) && spare-- <= 0) continue;
    filled[i] = next;
    next->argument = i;
  }
  return filled;
}

// Whether two arguments can have the same shape. If not, the check of shapes catches a mix-up.
static bool could_be_confused(const ordering *o, int first, int second) {
  return shape_dims_compatible(argument_at(o, first)->shape, argument_at(o, second)->shape);
}

static const char *key_of(const input *in) {
  return in->goes_by_key ? in->holder->keys[in->index] : in->holder->name;
}

static const char *describe_input(const binder *b, const input *in) {
  if (!in->goes_by_key && in->holder->count == 1) return in->holder->name;
  return arena_printf(b->arena, "'%s' in %s", in->holder->keys[in->index], in->holder->name);
}

static const char *suggest_rule(const binder *b, int argument, const input *in) {
  return describe_rule(b, arena_printf(b->arena, "%d", argument), key_of(in));
}

static _Noreturn void fail_misplaced(const binder *b, const input *in, int suggested) {
  fail(HILO_INVALID,
       "by its name, %s is for %s, but by its place it is for %s\nPut the inputs in the order of "
       "the arguments, or say which is meant: %s or %s",
       describe_input(b, in), describe_argument(b->arena, b->signature, suggested),
       describe_argument(b->arena, b->signature, in->argument), suggest_rule(b, suggested, in),
       suggest_rule(b, in->argument, in));
}

// Sets `by_name` for each input that has an argument's name. If two inputs have the same name, the
// one already in that argument's position wins.
static void claim_named_arguments(ordering *o, input *const *in_order) {
  const binder *b = o->binder;
  bool *is_claimed = NEW_ARRAY(b->arena, bool, b->argument_count);
  for (input *in = o->inputs.at; in < o->inputs.at + o->inputs.count; in++) {
    int named = find_named_argument(o, in);
    if (named == NONE || is_claimed[named] || b->choices[named].holder) continue;
    if (in_order[named] != in && likeness(o, in_order[named], named) >= likeness(o, in, named))
      continue;
    in->by_name = named;
    is_claimed[named] = true;
  }
}

// Reorders the inputs by their names, unless that would displace an input without a matching name.
// In that case all keep their order.
static input **assign_arguments(ordering *o) {
  input **in_order = fill_in_order(o), *end = o->inputs.at + o->inputs.count;
  claim_named_arguments(o, in_order);
  for (input *in = o->inputs.at; in < end; in++) {
    in->by_order = in->argument;
    in->argument = in->by_name;
  }
  input **by_name = fill_in_order(o);
  bool displaces = false;
  for (input *in = o->inputs.at; in < end; in++)
    displaces |= in->by_name == NONE && in->argument != in->by_order;
  if (!displaces) return by_name;
  for (input *in = o->inputs.at; in < end; in++) in->argument = in->by_order;
  return in_order;
}

// Fails if the names would fit better with this input swapped for that of another argument.
static void check_place(const ordering *o, const input *in, input *const *filled) {
  const binder *b = o->binder;
  int own = likeness(o, in, in->argument);
  bool is_optional = argument_at(o, in->argument)->default_value;
  for (int i = b->first_argument; own < SAME_NAME && i < b->argument_count; i++) {
    int fit = likeness(o, in, i);
    if (fit <= own || !could_be_confused(o, i, in->argument)) continue;
    const array_holder *giver = b->choices[i].holder;
    if (giver && giver->is_archive && fit == SAME_NAME) {
      fail(HILO_INVALID, "%s is named for %s, which %s gives too\nSay which argument it is for: %s",
           describe_input(b, in), describe_argument(b->arena, b->signature, i), giver->name,
           describe_rule(b, "ARG", key_of(in)));
    }
    if (giver || (!filled[i] && !is_optional && fit < SAME_SHORT_NAME)) continue;
    if (fit == MAY_HOLD_NAME && !(filled[i] && are_swapped_pair(o, in, filled[i]))) continue;
    int other_fit = likeness(o, filled[i], in->argument);
    int gain = fit + other_fit - own - likeness(o, filled[i], i);
    if (gain > MAY_HOLD_NAME) fail_misplaced(b, in, i);
  }
  if (is_optional && in->goes_by_key && own <= HOLDS_NAME && o->names[in->argument].full.written) {
    fail(HILO_INVALID,
         "only by its place would %s replace the default of %s\nSay so with %s, or name "
         "the keys as the arguments are named.",
         describe_input(b, in), describe_argument(b->arena, b->signature, in->argument),
         suggest_rule(b, in->argument, in));
  }
}

int bind_in_order(binder *b) {
  ordering o = {b, .names = NEW_ARRAY(b->arena, argument_names, b->argument_count)};
  for (int i = 0; i < b->argument_count; i++) {
    const char *name = argument_name(b->signature, i, false);
    const char *shortened = argument_name(b->signature, i, true);
    if (name) o.names[i].full = name_words_of(b->arena, name);
    if (shortened) o.names[i].shortened = fold_name(b->arena, shortened);
  }
  for (int i = 0; i < b->holders.count; i++) {
    if (!b->holders.at[i]->by_name) add_inputs(&o, b->holders.at[i]);
  }
  if (!o.inputs.count) return 0;
  input **filled = assign_arguments(&o), *end = o.inputs.at + o.inputs.count;
  int left_over = 0, missing = 0;
  for (const input *in = o.inputs.at; in < end; in++) left_over += in->argument == NONE;
  for (int i = b->first_argument; i < b->argument_count; i++)
    missing += !filled[i] && lacks_value(b, i);
  for (const input *in = o.inputs.at; !left_over && !missing && in < end; in++) {
    if (in->name.written) check_place(&o, in, filled);
  }
  for (int i = 0; i < b->argument_count; i++) {
    const input *in = filled[i];
    if (!in) continue;
    b->choices[i] = (array_choice){.holder = in->holder, .index = in->index};
    if (in->by_order == i) continue;
    PUSH(b->arena, b->notes,
         arena_printf(b->arena, "%s is %s, by its name", describe_input(b, in),
                      describe_argument(b->arena, b->signature, i)));
  }
  return left_over;
}
