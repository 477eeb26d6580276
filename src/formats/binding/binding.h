// Matching named arrays to a program's arguments, for the command and for hilo_bundle_bind().
// docs/command.md gives the rules. Every error is a fail().
#ifndef HILO_FORMATS_BINDING_BINDING_H
#define HILO_FORMATS_BINDING_BINDING_H

#include <stdbool.h>

#include "base/table.h"
#include "base/text.h"
#include "hilo/module.h"
#include "ir/signature.h"

// Something that holds arrays: a file, a literal or a bundle.
typedef struct array_holder {
  const char *name;               // for messages
  const struct array_file *file;  // NULL for a literal or a bundle
  const char *const *keys;        // NULL for a literal
  int count;
  bool is_archive;  // its arrays have keys
  bool is_table;    // and are columns, which may be joined into a matrix
  bool by_name;     // none of its arrays binds by order; set once a key has matched
} array_holder;

// The array, or the columns of a table, to which an argument is bound.
typedef struct array_choice {
  const array_holder *holder;  // NULL until it is bound
  int index;
  LIST(int) columns;  // if several were joined
} array_choice;

typedef struct binder {
  arena *arena;
  const hilo_signature *signature;
  const char *option;  // what the user calls a rule, such as "--bind"
  int first_argument;  // 1 for a model, whose position is not bound
  int argument_count;
  array_choice *choices;  // by argument
  LIST(array_holder *) holders;
  table keys;
  LIST(const char *) notes;  // on each binding that neither an exact name nor the order explains
  text problems;
} binder;

binder binder_new(arena *a, const hilo_signature *signature, const char *option, bool is_model);

// The holder must last as long as the binder.
void binder_add(binder *b, array_holder *holder);

// rule := ARG '=' KEY | ARG '=' COLUMN (',' COLUMN)+ | BRANCH '=' PREFIX?
// The name of a holder of one array serves as its key.
void bind_by_rule(binder *b, const char *rule);

// Binds what is left by full paths, then by paths less their first part, and then by either but for
// case and separators. Fails if anything that has been bound so far is ambiguous.
void bind_by_name(binder *b);

// Fails if an argument is left to its default although an unused key nearly has its name.
void check_defaults(const binder *b);

// The constant that a key of the archive names, if no argument has taken that key; or NULL.
const hilo_named_constant *constant_of_key(const binder *b, const array_holder *archive, int index);

// Whether nothing is bound to the argument, and it has no default.
bool lacks_value(const binder *b, int argument);

// Adds lines to an error: the archive's keys, and what might make them match.
void list_keys(text *out, const binder *b, const array_holder *archive);

// The index of the argument that an option names: by its index, its path, or that less one part.
int find_argument(const hilo_signature *signature, const char *option, const char *name);

// Whether an argument's path goes on from `branch`, as "params.h.0" does from "params".
bool is_in_branch(const hilo_signature *signature, int index, const char *branch);

// An argument's path, such as "params.w", or if `shortened` the path without its first part, "w".
// NULL if there is no such name.
const char *argument_name(const hilo_signature *signature, int index, bool shortened);

// A rule to suggest, such as `--bind 2=w`, in quotes if a shell would act on the key.
const char *describe_rule(const binder *b, const char *argument, const char *key);

// Fails unless an array, which `origin` describes, has dimensions that the argument takes.
void check_dimensions(arena *scratch, const hilo_signature *signature, int index,
                      const char *origin, hilo_shape given);

#endif
