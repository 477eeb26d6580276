#include "cli/binding.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/order.h"
#include "formats/binding/constants.h"
#include "formats/names.h"
#include "formats/values/literal.h"
#include "ir/dtype.h"

enum { MOST_ARGUMENTS_LISTED = 20, MOST_NOTES = 5 };

typedef struct operand {
  array_holder holder;  // first, so that a choice leads back to its operand
  const array_file *file;
} operand;

typedef LIST(operand *) operand_list;

// What the program may take from a file.
typedef struct wanted_keys {
  table columns;           // for csv_parse()
  table leaves, branches;  // for json_add_items()
} wanted_keys;

static bool is_literal(const char *word) {
  return literal_is_scalar(word) || (word[strspn(word, " ")] == '[' && access(word, F_OK));
}

static operand *open_operand(arena *a, const char *word, const wanted_keys *wanted) {
  operand *o = NEW(a, operand);
  o->holder = (array_holder){.name = word, .count = 1};
  if (is_literal(word)) return o;
  array_file *file = array_file_open(a, input_path(word), &wanted->columns);
  array_file_add_items(a, file, &wanted->leaves, &wanted->branches);
  o->file = file;
  o->holder = (array_holder){
      .name = word,
      .keys = file->keys.at,
      .count = file->keys.count,
      .is_archive = file->is_archive,
      .is_table = file->csv,
      .by_name = file->csv || file->json || file->safetensors.in,  // their order means nothing
  };
  return o;
}

// Fails for a CSV or JSON file none of whose keys was used, since those bind only by name. For a
// model, any other unused archive is an error too, unless its arrays can bind in order.
static void refuse_if_unused(const binder *b, const operand *o) {
  if (!o->holder.is_archive) return;
  for (int i = 0; i < b->argument_count; i++) {
    if (b->choices[i].holder == &o->holder) return;
  }
  for (int k = 0; k < o->holder.count; k++) {
    if (constant_of_key(b, &o->holder, k)) return;
  }
  bool fills_in_order = !o->holder.by_name && o->holder.count && b->argument_count > 1;
  if (!o->file->csv && !o->file->json && (!b->first_argument || fills_in_order)) return;
  text out = {.arena = b->arena};
  list_keys(&out, b, &o->holder);
  fail(HILO_INVALID,
       "%s binds nothing: none of its keys names an argument%s\nUse --bind ARG=KEY, or export the "
       "program with its data as named arguments: as_text(debug_info=True).",
       o->holder.name, out.data);
}

static _Noreturn void fail_count(const binder *b, operand_list operands, int given, int wanted) {
  text out = {.arena = b->arena};
  text_printf(&out, "@%s takes %d argument%s%s, but got %d", hilo_signature_name(b->signature),
              wanted, wanted == 1 ? "" : "s", b->first_argument ? " after the position" : "",
              given);
  // An input bound by order may have taken the place of a misspelt key, so list those too.
  for (int i = b->first_argument, listed = 0; given < wanted && i < b->argument_count; i++) {
    const array_holder *holder = b->choices[i].holder;
    const char *argument = describe_argument(b->arena, b->signature, i);
    if (holder ? holder->is_archive : !lacks_value(b, i)) continue;
    if (listed++ == MOST_ARGUMENTS_LISTED) {
      text_put(&out, "\n  ...");
      break;
    }
    if (!holder) {
      text_printf(&out, "\n  missing: %s, a %s", argument,
                  hilo_signature_argument(b->signature, (size_t)i)->type);
    } else if (b->keys.count) {
      text_printf(&out, "\n  no key names %s, so it took %s", argument, holder->name);
    }
  }
  for (int i = 0; i < operands.count; i++) {
    if (operands.at[i]->holder.is_archive) list_keys(&out, b, &operands.at[i]->holder);
  }
  const char *first = wanted ? hilo_signature_argument(b->signature, 0)->name : NULL;
  if (given < wanted && first && !strcmp(first, "jax_const_0")) {
    text_put(&out,
             "\nJAX made an argument, jax_const_N, of each large array that the function closes "
             "over. Export it with hilo.export, or set jax_embedded_constants_max_bytes to -1.");
  }
  if (given > wanted) {
    text_put(&out,
             "\nJAX drops unused arguments from an export, unless jax.jit is given "
             "keep_unused=True.");
  }
  fail(HILO_INVALID, "%s", text_string(&out));
}

// Notes that an archive binds in order although its keys are not NumPy's automatic `arr_0`. Such
// keys were probably meant to match, and misspelt ones could swap two arguments unnoticed.
static void note_unmatched_keys(const binder *b, const array_holder *holder) {
  if (holder->by_name || holder->count < 2) return;
  for (int i = 0; i < b->argument_count; i++) {
    if (b->choices[i].holder != holder || !hilo_signature_argument(b->signature, (size_t)i)->name)
      continue;
    const char *key = holder->keys[b->choices[i].index];
    if (!strncmp(key, "arr_", strlen("arr_"))) continue;
    fprintf(stderr,
            "hilo: note: no key of %s names an argument, so they bind in order: '%s' is %s\n",
            holder->name, key, describe_argument(b->arena, b->signature, i));
    return;
  }
}

static void want(arena *a, table *names, const char *name, bool needs_numbers) {
  if (!name) return;
  const char *folded = fold_name(a, name);
  wanted_column *column = NEW(a, wanted_column);
  column->needs_numbers = needs_numbers;
  *table_slot(a, names, folded, strlen(folded)) = column;
}

// The names that a table's header may have.
static table wanted_names(const binder *b, const word_list *rules) {
  table names = {0};
  for (int i = b->first_argument; i < b->argument_count; i++) {
    hilo_dtype dtype = hilo_signature_argument(b->signature, (size_t)i)->shape.dtype;
    bool is_float = dtype && dtype_is(dtype, KIND_FLOAT);
    want(b->arena, &names, argument_name(b->signature, i, false), is_float);
    want(b->arena, &names, argument_name(b->signature, i, true), is_float);
  }
  for (int i = 0; i < rules->count; i++) {
    char *rest = arena_string(b->arena, rules->at[i], strlen(rules->at[i]));
    strsep(&rest, "=");
    while (rest) want(b->arena, &names, strsep(&rest, ","), false);
  }
  return names;
}

// Adds "params.h.w" and its short form "h.w" as leaves, and their prefixes as branches.
static void want_path(arena *a, wanted_keys *keys, const char *full) {
  const char *dot = full ? strchr(full, '.') : NULL, *paths[] = {full, dot ? dot + 1 : NULL};
  for (int i = 0; i < COUNT_OF(paths) && paths[i]; i++) {
    *table_slot(a, &keys->leaves, paths[i], strlen(paths[i])) = keys;
    for (const char *end = paths[i]; (end = strchr(end, '.')); end++)
      *table_slot(a, &keys->branches, paths[i], (size_t)(end - paths[i])) = keys;
  }
}

static void want_paths(const binder *b, wanted_keys *keys) {
  for (int i = b->first_argument; i < b->argument_count; i++)
    want_path(b->arena, keys, argument_name(b->signature, i, false));
  const hilo_named_constant *constant = NULL;
  for (size_t i = 0; (constant = hilo_signature_constant(b->signature, i)); i++)
    want_path(b->arena, keys, constant->name);
}

// Tells a table which of its columns are bound, and takes away its totals.
static void prepare_table(const binder *b, const operand *o) {
  csv_file *csv = o->file ? o->file->csv : NULL;
  for (int i = 0; csv && i < b->argument_count; i++) {
    const array_choice *choice = &b->choices[i];
    if (choice->holder != &o->holder) continue;
    csv->is_used[choice->index] = true;
    for (int k = 0; k < choice->columns.count; k++) csv->is_used[choice->columns.at[k]] = true;
  }
  int line = csv ? csv_drop_totals(b->arena, csv) : 0;
  if (line) fprintf(stderr, "hilo: note: %s:%d: left out the totals\n", o->holder.name, line);
}

// A rule may give its argument a literal that is not among the operands.
static void obey_rule(binder *b, const char *rule) {
  const char *equals = strchr(rule, '=');
  if (equals && is_literal(equals + 1)) {
    operand *o = open_operand(b->arena, equals + 1, &(wanted_keys){0});
    o->holder.by_name = true;
    binder_add(b, &o->holder);
  }
  bind_by_rule(b, rule);
}

static void check_constants(const binder *b, const operand *o) {
  for (int k = 0; k < o->holder.count; k++) {
    const hilo_named_constant *constant = constant_of_key(b, &o->holder, k);
    if (constant) check_constant_in_file(b->arena, constant, o->file, k);
  }
}

static void print_notes(const binder *b) {
  for (int i = 0; i < b->notes.count && i < MOST_NOTES; i++)
    fprintf(stderr, "hilo: note: %s\n", b->notes.at[i]);
  if (b->notes.count > MOST_NOTES)
    fprintf(stderr, "hilo: note: and %d more by their names\n", b->notes.count - MOST_NOTES);
}

const array_choice *bind_inputs(arena *a, const command *c, const hilo_signature *signature,
                                bool is_model) {
  binder b = binder_new(a, signature, "--bind", is_model);
  const word_list *rules = &c->options[OPTION_BIND];
  wanted_keys keys = {.columns = wanted_names(&b, rules)};
  want_paths(&b, &keys);
  operand_list operands = {0};
  for (int i = 1; i < c->operands.count; i++) {
    operand *o = open_operand(a, c->operands.at[i], &keys);
    binder_add(&b, &o->holder);
    PUSH(a, operands, o);
  }
  for (int i = 0; i < rules->count; i++) obey_rule(&b, rules->at[i]);
  bind_by_name(&b);
  for (int i = 0; i < operands.count; i++) refuse_if_unused(&b, operands.at[i]);

  int given = bind_in_order(&b), wanted = 0;
  for (int i = b.first_argument; i < b.argument_count; i++) {
    given += b.choices[i].holder != NULL;
    wanted += b.choices[i].holder || lacks_value(&b, i);
  }
  if (given != wanted) fail_count(&b, operands, given, wanted);
  check_defaults(&b);
  print_notes(&b);
  for (int i = 0; !b.notes.count && i < operands.count; i++)
    note_unmatched_keys(&b, &operands.at[i]->holder);
  for (int i = 0; i < operands.count; i++) prepare_table(&b, operands.at[i]);
  for (int i = 0; i < operands.count; i++) check_constants(&b, operands.at[i]);
  return b.choices;
}

const array_file *chosen_file(const array_choice *choice) {
  return ((const operand *)choice->holder)->file;
}
