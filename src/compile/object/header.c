#include "compile/object/header.h"

#include <ctype.h>
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <string.h>

static const char kKeywords[] =
    " NULL alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char "
    "class co_await co_return co_yield compl complex concept const const_cast consteval constexpr "
    "constinit continue decltype default delete do double dynamic_cast else enum errno explicit "
    "export extern false float for friend goto if inline int linux long main mutable namespace "
    "new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static static_assert "
    "static_cast std stdbool stdint struct switch template this thread_local throw true try "
    "typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile "
    "while xor xor_eq ";

static bool is_in_c_library(const char *name) {
  void *libm = dlopen(LIBM_SO, RTLD_NOW);  // a search of it goes on to libc
  bool found = libm && dlsym(libm, name);
  if (libm) dlclose(libm);
  return found;
}

void check_function_name(arena *a, const char *name) {
  bool is_identifier = isalpha((unsigned char)*name);
  for (const char *at = name; *at; at++) is_identifier &= isalnum((unsigned char)*at) || *at == '_';
  const char *fault = NULL;
  if (!is_identifier) {
    fault = "it must start with a letter, and have only letters, digits and underscores";
  } else if (strstr(kKeywords, arena_printf(a, " %s ", name))) {
    fault = "that word means something else in C or C++";
  } else if (is_in_c_library(name)) {
    fault = "it would take the place of the C library's";
  }
  if (fault) fail(HILO_INVALID, "a function cannot be named '%s': %s", name, fault);
}

static const char *in_capitals(arena *a, const char *word) {
  char *copy = arena_string(a, word, strlen(word));
  for (char *at = copy; *at; at++) *at = (char)toupper((unsigned char)*at);
  return copy;
}

// Such as in_params_w. The prefix keeps it from every keyword, and a number from others of the same
// name.
static const char *identifier_for(arena *a, table *taken, const char *prefix, const char *path,
                                  size_t index) {
  enum { LONGEST = 48 };
  text word = {.arena = a};
  text_put(&word, prefix);
  bool parted = true;
  for (const char *at = path ? path : ""; *at && word.length < LONGEST; at++) {
    bool is_kept = isalnum((unsigned char)*at);
    if (is_kept) text_printf(&word, "%s%c", parted ? "_" : "", tolower((unsigned char)*at));
    parted = !is_kept;
  }
  while (word.length == strlen(prefix) || table_find(taken, word.data, word.length)) {
    text_printf(&word, "_%zu", index);
  }
  *table_slot(a, taken, word.data, word.length) = word.data;
  return word.data;
}

// A float that C lacks is passed as its bits.
static const char *c_type_of(arena *a, hilo_dtype dtype) {
  switch (dtype) {
    case HILO_BOOL: return "bool";
    case HILO_F32: return "float";
    case HILO_F64: return "double";
    case HILO_C64: return "float _Complex";
    case HILO_C128: return "double _Complex";
    default:
      return arena_printf(a, "%sint%d_t", dtype_is(dtype, KIND_SIGNED) ? "" : "u",
                          8 * dtype_of(dtype)->size);
  }
}

typedef struct header_parts {
  text shapes, parameters;
  const char *macro;  // the function's name in capitals
  table taken;
} header_parts;

static void describe(header_parts *h, hilo_shape shape, const char *name, bool is_argument) {
  arena *a = h->shapes.arena;
  const char *macro = arena_printf(a, "%s_%s", h->macro, in_capitals(a, name));
  text sizes = {.arena = a};
  for (int d = 0; d < shape.rank; d++)
    text_printf(&sizes, "%s%" PRId64, d ? ", " : "", shape.dims[d]);
  text_printf(&h->shapes, "#define %s_COUNT %" PRId64 "\n", macro,
              dims_product(dims_from(shape.dims, shape.rank)));
  if (shape.rank) text_printf(&h->shapes, "#define %s_SHAPE {%s}\n", macro, sizes.data);
  text_printf(&h->parameters, "    %s%s *%s,  // %s[%s]\n", is_argument ? "const " : "",
              c_type_of(a, shape.dtype), name, hilo_dtype_name(shape.dtype), text_string(&sizes));
}

#define LINKAGE "#ifdef __cplusplus\nextern \"C\"\n#endif\n"

text write_header(arena *a, const exported_function *f) {
  header_parts h = {{.arena = a}, {.arena = a}, in_capitals(a, f->name), {0}};
  for (size_t i = 0; i < hilo_signature_argument_count(f->signature); i++) {
    const hilo_parameter *p = hilo_signature_argument(f->signature, i);
    describe(&h, p->shape, identifier_for(a, &h.taken, "in", p->name, i), true);
  }
  for (size_t i = 0; i < hilo_signature_result_count(f->signature); i++) {
    const hilo_parameter *p = hilo_signature_result(f->signature, i);
    describe(&h, p->shape, identifier_for(a, &h.taken, "out", p->name, i), false);
  }
  text out = {.arena = a};
  text_printf(&out,
              "// Written by Hilo. The code is for %s (%s). Link it with %s-lm.\n"
              "#ifndef HILO_COMPILED_%s_H\n#define HILO_COMPILED_%s_H\n\n"
              "#include <stdbool.h>\n#include <stdint.h>\n\n"
              "#define %s_WORKSPACE_BYTES %" PRId64 "\n",
              f->target->triple, f->target->cpu, f->needs_lapack ? "LAPACK: -llapack " : "",
              h.macro, h.macro, h.macro, f->workspace_bytes);
  if (strcmp(h.macro, f->name) != 0) {
    text_printf(&out, "#define %s_WORKSPACE_BYTES %s_WORKSPACE_BYTES\n", f->name, h.macro);
  }
  text_printf(
      &out,
      "\n// Each array's number of elements, and its shape unless it is a scalar.\n%s\n"
      "// Returns 0 for success. Arrays are dense and row-major, and no result may overlap\n"
      "// another array. The workspace may hold anything, and have any alignment. Any number\n"
      "// of threads may call at once, each with a workspace of its own.\n" LINKAGE
      "int %s(\n%s    void *workspace);\n\n",
      text_string(&h.shapes), f->name, text_string(&h.parameters));
  if (f->seeded_name) {
    text_printf(
        &out,
        "// That function draws other random numbers on each call. This one draws those of\n"
        "// its seed.\n" LINKAGE "int %s(\n%s    void *workspace, uint64_t seed);\n\n",
        f->seeded_name, text_string(&h.parameters));
  }
  text_put(&out, "#endif\n");
  return out;
}
