// Deciding which input goes to which argument.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/inputs.h"
#include "formats/binding/constants.h"
#include "formats/names.h"
#include "formats/values/literal.h"
#include "ir/dtype.h"

enum { MOST_ARGUMENTS_LISTED = 20, MOST_NOTES = 5 };

static bool is_literal(const char *word) {
  return literal_is_scalar(word) || (word[strspn(word, " ")] == '[' && access(word, F_OK));
}

static array_holder *open_operand(arena *a, const char *word, const wanted_keys *wanted) {
  array_holder *holder = NEW(a, array_holder);
  *holder = (array_holder){.name = word, .count = 1};
  if (is_literal(word)) return holder;
  const array_file *file = holder->file = array_file_open(a, input_path(word), wanted);
  holder->keys = file->keys.at;
  holder->count = file->keys.count;
  holder->is_archive = file->is_archive;
  holder->is_table = file->csv;
  holder->by_name = file->csv || file->json || file->safetensors.in;  // their order means nothing
  return holder;
}

// Fails for a CSV or JSON file none of whose keys was used, since those bind only by name. For a
// model, any other unused archive is an error too, unless its arrays can bind in order.
static void refuse_if_unused(const binder *b, const array_holder *holder) {
  if (!holder->is_archive) return;
  for (int i = 0; i < b->argument_count; i++) {
    if (b->choices[i].holder == holder) return;
  }
  for (int k = 0; k < holder->count; k++) {
    if (constant_of_key(b, holder, k)) return;
  }
  bool fills_in_order = !holder->by_name && holder->count && b->argument_count > 1;
  if (!holder->file->csv && !holder->file->json && (!b->first_argument || fills_in_order)) return;
  text out = {.arena = b->arena};
  list_keys(&out, b, holder);
  fail(HILO_INVALID,
       "%s binds nothing: none of its keys names an argument%s\nUse --bind ARG=KEY, or export the "
       "program with its data as named arguments: as_text(debug_info=True).",
       holder->name, out.data);
}

static _Noreturn void fail_count(const binder *b, int given, int wanted) {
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
  for (int i = 0; i < b->holders.count; i++) {
    if (b->holders.at[i]->is_archive) list_keys(&out, b, b->holders.at[i]);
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
    if (after_prefix(key, "arr_")) continue;
    fprintf(stderr,
            "hilo: note: no key of %s names an argument, so they bind in order: '%s' is %s\n",
            holder->name, key, describe_argument(b->arena, b->signature, i));
    return;
  }
}

static void want_column(arena *a, wanted_keys *keys, const char *name, bool needs_numbers) {
  if (!name) return;
  const char *folded = fold_name(a, name);
  wanted_column *column = NEW(a, wanted_column);
  column->needs_numbers = needs_numbers;
  *table_slot(a, &keys->columns, folded, strlen(folded)) = column;
}

// Adds "params.h.w" and its short form "h.w" as leaves, and their prefixes as branches.
static void want_path(arena *a, wanted_keys *keys, const char *full) {
  const char *dot = full ? strchr(full, '.') : NULL, *paths[] = {full, dot ? dot + 1 : NULL};
  for (int i = 0; i < COUNT_OF(paths) && paths[i]; i++) {
    table_add_name(a, &keys->leaves, paths[i]);
    for (const char *end = paths[i]; (end = strchr(end, '.')); end++)
      *table_slot(a, &keys->branches, paths[i], (size_t)(end - paths[i])) = a;
  }
}

// The names of the arguments and constants, and the keys that rules mention.
static wanted_keys list_wanted_keys(const binder *b, const word_list *rules) {
  arena *a = b->arena;
  wanted_keys keys = {0};
  for (int i = b->first_argument; i < b->argument_count; i++) {
    const hilo_parameter *argument = hilo_signature_argument(b->signature, (size_t)i);
    bool is_float = dtype_is(argument->shape.dtype, KIND_FLOAT);
    want_column(a, &keys, argument->name, is_float);
    want_column(a, &keys, argument_name(b->signature, i, true), is_float);
    want_path(a, &keys, argument->name);
  }
  const hilo_named_constant *constant = NULL;
  for (size_t i = 0; (constant = hilo_signature_constant(b->signature, i)); i++)
    want_path(a, &keys, constant->name);
  for (int i = 0; i < rules->count; i++) {
    char *rest = arena_string(a, rules->at[i], strlen(rules->at[i]));
    strsep(&rest, "=");
    while (rest) want_column(a, &keys, strsep(&rest, ","), false);
  }
  return keys;
}

// Tells a table which of its columns are bound, and takes away its totals.
static void prepare_table(const binder *b, const array_holder *holder) {
  csv_file *csv = holder->file->csv;
  for (int i = 0; i < b->argument_count; i++) {
    const array_choice *choice = &b->choices[i];
    if (choice->holder != holder) continue;
    csv->is_used[choice->index] = true;
    for (int k = 0; k < choice->columns.count; k++) csv->is_used[choice->columns.at[k]] = true;
  }
  int line = csv_drop_totals(csv);
  if (line) fprintf(stderr, "hilo: note: %s:%d: left out the totals\n", holder->name, line);
}

// A rule may give its argument a literal that is not among the operands.
static void obey_rule(binder *b, const char *rule) {
  const char *equals = strchr(rule, '=');
  if (equals && is_literal(equals + 1)) {
    array_holder *literal = open_operand(b->arena, equals + 1, NULL);
    literal->by_name = true;
    binder_add(b, literal);
  }
  bind_by_rule(b, rule);
}

static void check_constants(const binder *b, const array_holder *holder) {
  for (int k = 0; k < holder->count; k++) {
    const hilo_named_constant *constant = constant_of_key(b, holder, k);
    if (constant) check_constant_in_file(b->arena, constant, holder->file, k);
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
  wanted_keys keys = list_wanted_keys(&b, rules);
  for (int i = 1; i < c->operands.count; i++)
    binder_add(&b, open_operand(a, c->operands.at[i], &keys));
  for (int i = 0; i < rules->count; i++) obey_rule(&b, rules->at[i]);
  bind_by_name(&b);
  for (int i = 0; i < b.holders.count; i++) refuse_if_unused(&b, b.holders.at[i]);

  int given = bind_in_order(&b), wanted = 0;
  for (int i = b.first_argument; i < b.argument_count; i++) {
    given += b.choices[i].holder != NULL;
    wanted += b.choices[i].holder || lacks_value(&b, i);
  }
  if (given != wanted) fail_count(&b, given, wanted);
  check_defaults(&b);
  print_notes(&b);
  for (int i = 0; !b.notes.count && i < b.holders.count; i++)
    note_unmatched_keys(&b, b.holders.at[i]);
  for (int i = 0; i < b.holders.count; i++) {
    if (b.holders.at[i]->is_table) prepare_table(&b, b.holders.at[i]);
  }
  for (int i = 0; i < b.holders.count; i++) check_constants(&b, b.holders.at[i]);
  return b.choices;
}
