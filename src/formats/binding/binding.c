#include "formats/binding/binding.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/attempt.h"
#include "formats/binding/constants.h"
#include "formats/encoding.h"
#include "formats/names.h"
#include "ir/tensor.h"

enum { MOST_KEYS_LISTED = 20 };

typedef struct archive_key {
  array_holder *archive, *duplicate;  // the archive that has it, and any second one
  int index;
  const char *taken_by;  // the name of the argument that it has bound to
  bool is_full_name;     // of some argument, and so not the short name of another
  bool is_used;
} archive_key;

const char *argument_name(const hilo_signature *signature, int index, bool shortened) {
  const char *name = hilo_signature_argument(signature, (size_t)index)->name;
  if (!name || !shortened) return name;
  const char *dot = strchr(name, '.');
  return dot ? dot + 1 : NULL;
}

const char *describe_rule(const binder *b, const char *argument, const char *key) {
  bool is_plain = true;
  text word = {.arena = b->arena};
  for (const char *at = arena_printf(b->arena, "%s=%s", argument, key); *at; at++) {
    is_plain &= isalnum((unsigned char)*at) || strchr("=_-./", *at);
    text_append(&word, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
  }
  return arena_printf(b->arena, is_plain ? "%s %s" : "%s '%s'", b->option, text_string(&word));
}

// Flax and Haiku join the parts of a key with slashes.
static const char *with_dots(arena *a, const char *name) {
  char *copy = arena_string(a, name, strlen(name));
  for (char *at = copy; (at = strchr(at, '/'));) *at = '.';
  return copy;
}

binder binder_new(arena *a, const hilo_signature *signature, const char *option, bool is_model) {
  int count = (int)hilo_signature_argument_count(signature);
  return (binder){.arena = a,
                  .signature = signature,
                  .option = option,
                  .first_argument = is_model,
                  .argument_count = count,
                  .choices = NEW_ARRAY(a, array_choice, count),
                  .problems.arena = a};
}

void binder_add(binder *b, array_holder *holder) {
  PUSH(b->arena, b->holders, holder);
  for (int i = 0; holder->is_archive && i < holder->count; i++) {
    const char *name = with_dots(b->arena, holder->keys[i]);
    archive_key *key = table_find(&b->keys, name, strlen(name));
    if (key) {
      key->duplicate = holder;
    } else {
      key = COPY_ARRAY(b->arena, archive_key, &((archive_key){.archive = holder, .index = i}), 1);
      *table_slot(b->arena, &b->keys, name, strlen(name)) = key;
    }
  }
}

static archive_key *find_key(const binder *b, const char *name) {
  return name ? table_find(&b->keys, with_dots(b->arena, name), strlen(name)) : NULL;
}

static archive_key *match_key(binder *b, const char *name) {
  archive_key *key = find_key(b, name);
  if (key) key->archive->by_name = key->is_used = true;
  return key;
}

static void bind_key(binder *b, int argument, const archive_key *key) {
  const array_holder *archive = key->archive;
  if (key->duplicate == archive) {
    text_printf(&b->problems, "\n  key '%s' is in %s twice", archive->keys[key->index],
                archive->name);
  } else if (key->duplicate) {
    text_printf(&b->problems, "\n  key '%s' is in both %s and %s", archive->keys[key->index],
                archive->name, key->duplicate->name);
  }
  b->choices[argument] = (array_choice){.holder = archive, .index = key->index};
}

int find_argument(const hilo_signature *signature, const char *option, const char *name) {
  int count = (int)hilo_signature_argument_count(signature);
  char *end = NULL;
  long index = strtol(name, &end, 10);
  if (*name && !*end && index >= 0 && index < count) return (int)index;
  for (int shortened = 0; shortened < 2; shortened++) {
    int found = -1;
    for (int i = 0; i < count; i++) {
      const char *candidate = argument_name(signature, i, shortened);
      if (!candidate || strcmp(candidate, name) != 0) continue;
      if (found >= 0) fail(HILO_INVALID, "%s: '%s' is ambiguous; give an index", option, name);
      found = i;
    }
    if (found >= 0) return found;
  }
  fail(HILO_INVALID, "%s: the program has no argument '%s'", option, name);
}

static void bind_columns(binder *b, int argument, char *names) {
  array_choice joined = {0};
  for (const char *name; (name = strsep(&names, ","));) {
    const archive_key *key = match_key(b, name);
    if (!key) fail(HILO_INVALID, "%s: no archive has the key '%s'", b->option, name);
    bind_key(b, argument, key);
    if (!joined.holder) joined = b->choices[argument];
    if (!joined.holder->is_table || key->archive != joined.holder) {
      fail(HILO_INVALID, "%s: only the columns of one CSV file can be joined", b->option);
    }
    PUSH(b->arena, joined.columns, key->index);
  }
  b->choices[argument] = joined;
}

bool is_in_branch(const hilo_signature *signature, int index, const char *branch) {
  const char *name = argument_name(signature, index, false);
  return is_within_path(name, branch) && name[strlen(branch)];
}

// Binds each argument under the path `branch` that has a key under `prefix`. Returns false if the
// path is not that of a branch.
static bool bind_branch(binder *b, const char *branch, const char *prefix) {
  size_t length = strlen(branch);
  const char *wanted = NULL;
  bool has_bound = false;
  for (int i = 0; i < b->argument_count; i++) {
    const char *name = argument_name(b->signature, i, false);
    if (name && !strcmp(name, branch)) return false;
  }
  for (int i = b->first_argument; i < b->argument_count; i++) {
    if (!is_in_branch(b->signature, i, branch)) continue;
    const char *name = argument_name(b->signature, i, false);
    wanted = arena_printf(b->arena, "%s%s", prefix, name + length + !*prefix);
    const archive_key *key = match_key(b, wanted);
    if (key) bind_key(b, i, key);
    has_bound |= key != NULL;
  }
  if (wanted && !has_bound)
    fail(HILO_INVALID, "%s: no archive has a key such as '%s'", b->option, wanted);
  return has_bound;
}

void bind_by_rule(binder *b, const char *rule) {
  size_t length = strcspn(rule, "=");
  if (!rule[length]) fail(HILO_INVALID, "%s takes ARG=KEY, not '%s'", b->option, rule);
  const char *path = arena_string(b->arena, rule, length), *name = rule + length + 1;
  if (bind_branch(b, path, name)) return;
  int argument = find_argument(b->signature, b->option, path);
  if (argument < b->first_argument) {
    fail(HILO_INVALID, "%s: argument 0 is the position; its start comes from --init", b->option);
  }
  const archive_key *key = match_key(b, name);
  if (key) {
    bind_key(b, argument, key);
    return;
  }
  for (int i = 0; i < b->holders.count; i++) {
    array_holder *holder = b->holders.at[i];
    if (holder->count != 1 || strcmp(holder->name, name) != 0) continue;
    holder->by_name = true;
    b->choices[argument] = (array_choice){.holder = holder};
    return;
  }
  bind_columns(b, argument, arena_string(b->arena, name, strlen(name)));
}

static void take_key(binder *b, int index, archive_key *key) {
  const char *argument = describe_argument(b->arena, b->signature, index);
  if (key->taken_by) {
    text_printf(&b->problems, "\n  key '%s' fits both %s and %s; choose with %s",
                key->archive->keys[key->index], key->taken_by, argument, b->option);
  }
  key->taken_by = argument;
  bind_key(b, index, key);
}

static void bind_paths(binder *b, bool shortened) {
  for (int i = b->first_argument; i < b->argument_count; i++) {
    const char *name = argument_name(b->signature, i, shortened);
    archive_key *key = match_key(b, name);
    if (!key || (shortened && key->is_full_name)) continue;
    key->is_full_name = !shortened;
    if (!b->choices[i].holder) take_key(b, i, key);
  }
}

// A key that may fit an argument but for case and separators.
typedef struct folded_key {
  const char *written, *duplicate;  // the second is another key that folds to the same
  bool keeps_case;
} folded_key;

// In formulas, `N` is not `n`. So a name of one letter keeps its case, unless no key of its archive
// matched as it was written.
static table fold_unused_keys(const binder *b) {
  table folded = {0};
  for (int h = 0; h < b->holders.count; h++) {
    const array_holder *holder = b->holders.at[h];
    bool has_match = false;
    for (int i = 0; i < b->argument_count; i++) has_match |= b->choices[i].holder == holder;
    for (int i = 0; holder->is_archive && holder->by_name && i < holder->count; i++) {
      const char *key = holder->keys[i], *name = fold_name(b->arena, key);
      if (!*name || find_key(b, key)->is_used) continue;
      folded_key **slot = (folded_key **)table_slot(b->arena, &folded, name, strlen(name));
      if (*slot) {
        (*slot)->duplicate = key;
      } else {
        *slot = COPY_ARRAY(b->arena, folded_key, &((folded_key){key, NULL, has_match}), 1);
      }
    }
  }
  return folded;
}

static void bind_folded_paths(binder *b, const table *keys, bool shortened) {
  for (int i = b->first_argument; i < b->argument_count; i++) {
    const char *name = argument_name(b->signature, i, shortened);
    if (!name || b->choices[i].holder) continue;
    name = fold_name(b->arena, name);
    const folded_key *found = table_find(keys, name, strlen(name));
    if (!found || (!name[1] && (found->keeps_case || !lacks_value(b, i)))) continue;
    archive_key *key = match_key(b, found->written);
    const char *argument = describe_argument(b->arena, b->signature, i);
    if (found->duplicate) {
      text_printf(&b->problems, "\n  both '%s' and '%s' fit %s; choose with %s", found->written,
                  found->duplicate, argument, b->option);
    }
    take_key(b, i, key);
    PUSH(b->arena, b->notes,
         arena_printf(b->arena, "'%s' in %s is %s", found->written, key->archive->name, argument));
  }
}

void bind_by_name(binder *b) {
  bind_paths(b, false);
  bind_paths(b, true);
  table folded = fold_unused_keys(b);
  bind_folded_paths(b, &folded, false);
  bind_folded_paths(b, &folded, true);
  if (b->problems.length) fail(HILO_INVALID, "the inputs are ambiguous:%s", b->problems.data);
}

bool lacks_value(const binder *b, int argument) {
  return !b->choices[argument].holder &&
         !hilo_signature_argument(b->signature, (size_t)argument)->default_value;
}

// Whether the key ends in a one-letter subscript that the folded `name` lacks. `sigma_y` is then no
// misspelling of `sigma` or `sigma_x`.
static bool has_other_subscript(const char *key, const char *name) {
  const char *last = strrchr(key, '_');
  return last && strlen(last) == 2 && *name &&
         tolower((unsigned char)last[1]) != name[strlen(name) - 1];
}

// Fails if an unused key of the archive looks like a misspelling of the argument's name. For a
// scalar argument, a table's column counts only if the folded names are equal.
static void refuse_near_key(const binder *b, int argument, const char *name,
                            const array_holder *archive) {
  bool could_fit =
      !archive->is_table || hilo_signature_argument(b->signature, (size_t)argument)->shape.rank;
  for (int k = 0; k < archive->count; k++) {
    const char *key = archive->keys[k], *folded = fold_name(b->arena, key);
    if (is_in_branch(b->signature, argument, key) && !find_key(b, key)->is_used) {
      fail(
          HILO_INVALID,
          "%s would take its default, but %s has '%s'\nGive each of its numbers under its own key.",
          describe_argument(b->arena, b->signature, argument), archive->name, key);
    }
    bool is_near = !strcmp(folded, name) ||
                   (could_fit && is_misspelling(folded, name) && !has_other_subscript(key, name));
    if (!is_near || find_key(b, key)->is_used) continue;
    fail(HILO_INVALID,
         "%s would take its default, but %s has '%s', which is nearly its name\nIf that is meant, "
         "rename it or use %s; if not, give the argument its value.",
         describe_argument(b->arena, b->signature, argument), archive->name, key,
         describe_rule(b, argument_name(b->signature, argument, false), key));
  }
}

const hilo_named_constant *constant_of_key(const binder *b, const array_holder *archive,
                                           int index) {
  if (!archive->is_archive || !archive->by_name) return NULL;
  const char *key = with_dots(b->arena, archive->keys[index]);
  const hilo_named_constant *constant = find_constant(b->signature, key, archive->is_table);
  if (!constant || find_key(b, key)->is_used) return NULL;
  // In pandas' JSON, `df.x.0` is a cell of the column `df.x`, which is checked as a whole.
  size_t length = strlen(constant->name);
  bool is_cell = strlen(key) > length && isdigit((unsigned char)key[length + 1]);
  return is_cell && find_key(b, constant->name) ? NULL : constant;
}

void check_defaults(const binder *b) {
  for (int i = b->first_argument; i < b->argument_count; i++) {
    for (int shortened = 0; !b->choices[i].holder && shortened < 2; shortened++) {
      const char *name = argument_name(b->signature, i, shortened);
      for (int h = 0; name && h < b->holders.count; h++) {
        const array_holder *holder = b->holders.at[h];
        if (holder->is_archive && holder->by_name)
          refuse_near_key(b, i, fold_name(b->arena, name), holder);
      }
    }
  }
}

// Suggests a --bind rule when a checkpoint is nested one level more or less than the arguments. For
// the argument `params.h.w`, the key `model.h.w` suggests `params=model`, and the key `w` suggests
// `params.h=`.
static void suggest_branch(text *out, const binder *b, const array_holder *archive) {
  for (int i = b->first_argument; i < b->argument_count; i++) {
    const char *path = argument_name(b->signature, i, false);
    const array_holder *taken = b->choices[i].holder;
    if (!path || !strchr(path, '.') || (taken && taken->is_archive)) continue;
    const char *name = with_dots(b->arena, path), *rest = name + strcspn(path, ".");
    for (int k = 0; k < archive->count; k++) {
      const char *key = with_dots(b->arena, archive->keys[k]);
      int more = (int)strlen(key) - (int)strlen(rest), less = (int)strlen(name) - (int)strlen(key);
      if (more > 0 && !strcmp(key + more, rest)) {
        text_printf(out, "\n  its keys may fit with %s %.*s=%.*s", b->option, (int)(rest - name),
                    path, more, key);
        return;
      }
      if (less > 0 && path[less - 1] == '.' && !strcmp(name + less, key)) {
        text_printf(out, "\n  its keys may fit with %s %.*s=", b->option, less - 1, path);
        return;
      }
    }
    return;
  }
}

void list_keys(text *out, const binder *b, const array_holder *archive) {
  text_printf(out, "\n  %s holds", archive->name);
  for (int i = 0; i < archive->count && i <= MOST_KEYS_LISTED; i++) {
    const char *key = i < MOST_KEYS_LISTED ? archive->keys[i] : "...";
    text_printf(out, "%s %s", i ? "," : "", is_utf8(b->arena, key) ? key : "?");
  }
  if (!archive->count) text_put(out, " nothing");
  for (int i = 0; archive->is_table && i < archive->count; i++) {
    if (is_utf8(b->arena, archive->keys[i])) continue;
    text_printf(out, "\n  the name of column %d is not UTF-8; save the file as UTF-8", i + 1);
    break;
  }
  suggest_branch(out, b, archive);
  for (int i = b->first_argument, missing = 0; i < b->argument_count && missing < MOST_KEYS_LISTED;
       i++) {
    const char *name = lacks_value(b, i) ? argument_name(b->signature, i, false) : NULL;
    missing += name != NULL;
    for (int k = 0; name && k < archive->count; k++) {
      const char *key = archive->keys[k];
      if (!strcasecmp(key, name)) text_printf(out, "\n  '%s' differs from '%s' in case", key, name);
    }
  }
}

void check_dimensions(arena *scratch, const hilo_signature *signature, int index,
                      const char *origin, hilo_shape given) {
  const hilo_parameter *argument = hilo_signature_argument(signature, (size_t)index);
  if (shape_dims_compatible(given, argument->shape)) return;
  fail(HILO_INVALID, "%s is a %s, but %s is a %s", describe_argument(scratch, signature, index),
       argument->type, origin, name_shape(given).text);
}
