// This reads only the IR that Hilo writes: an instruction on each line, and each loop's blocks in a
// row, from its top to the one branch that goes back there.
#include "support/grid_probes.h"

#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"
#include "base/table.h"
#include "base/text.h"

// Memory that no access has to reach: the kernel's parameter, or an alloca. LLVM keeps an alloca in
// registers if it is only loaded and stored at fixed offsets.
typedef struct variable {
  bool is_in_memory;
} variable;

typedef struct line {
  const char *text;
  bool begins_loop, ends_loop;
  // Of an access.
  const char *pointer, *type;
  const variable *variable;  // if the pointer is at a fixed offset in one
} line;

typedef struct function_reader {
  arena *arena;
  table labels;     // from a name to its line
  table variables;  // from a pointer's name
  table shared;     // the names of pointers that are known to be into shared memory
} function_reader;

static const char kShared[] = "addrspacecast (ptr addrspace(3) @shared to ptr)";

// The value that `at` starts with.
static const char *value_at(arena *a, const char *at) {
  return after_prefix(at, kShared) ? kShared : arena_string(a, at, strcspn(at, " ,)]"));
}

static void *find(const table *t, const char *name) { return table_find(t, name, strlen(name)); }

static void put(arena *a, table *t, const char *name, void *value) {
  *table_slot(a, t, name, strlen(name)) = value;
}

static bool is_shared(const function_reader *r, const char *pointer) {
  return pointer == kShared || find(&r->shared, pointer);
}

// Finds the pointer and the type of a load, a store or an atomic.
static void read_access(function_reader *r, line *l, const char *op) {
  const char *type, *pointer;
  if ((type = after_prefix(op, "load atomic ")) || (type = after_prefix(op, "load ")) ||
      (type = after_prefix(op, "store atomic ")) || (type = after_prefix(op, "store "))) {
    pointer = strstr(op, ", ptr ") + strlen(", ptr ");
  } else if (after_prefix(op, "atomicrmw ") || after_prefix(op, "cmpxchg ")) {
    pointer = strstr(op, " ptr ") + strlen(" ptr ");
    type = strstr(pointer, ", ") + strlen(", ");
  } else {
    if (strstr(op, "@llvm.masked") || strstr(op, "@llvm.mem"))
      fail(HILO_UNSUPPORTED, "the simulated grid cannot observe `%s`", op);
    return;
  }
  pointer = value_at(r->arena, pointer);
  if (is_shared(r, pointer)) return;
  l->pointer = pointer;
  l->type = type;
  l->variable = find(&r->variables, pointer);
}

// Returns whether the result is at a fixed offset from the operand.
static bool read_offset(function_reader *r, const char *name, const char *op) {
  const char *pointer = value_at(r->arena, strstr(op, ", ptr ") + strlen(", ptr "));
  if (is_shared(r, pointer)) table_add_name(r->arena, &r->shared, name);
  if (strchr(strrchr(op, ','), '%')) return false;
  put(r->arena, &r->variables, name, find(&r->variables, pointer));
  return true;
}

static void read_line(function_reader *r, line *l) {
  arena *a = r->arena;
  if (after_prefix(l->text, "define ")) {
    *r = (function_reader){.arena = a};
    put(a, &r->variables, "%captures", NEW(a, variable));
    return;
  }
  const char *op = after_prefix(l->text, "  "), *name = NULL;
  if (!op) {
    put(a, &r->labels, arena_printf(a, "%%%.*s", (int)strcspn(l->text, ":"), l->text), l);
    return;
  }
  if (*op == '%') {
    name = value_at(a, op);
    op += strlen(name) + strlen(" = ");
  }
  if (name && after_prefix(op, "alloca ")) put(a, &r->variables, name, NEW(a, variable));
  if (name && after_prefix(op, "getelementptr ") && read_offset(r, name, op)) return;
  read_access(r, l, op);
  for (const char *at = op; (at = strchr(at, '%')); at++) {
    const char *operand = value_at(a, at);
    line *top = after_prefix(op, "br ") ? find(&r->labels, operand) : NULL;
    if (top) top->begins_loop = l->ends_loop = true;
    variable *v = find(&r->variables, operand);
    if (v && v != l->variable) v->is_in_memory = true;
  }
}

static void write_probe(text *out, int number, int depth, const char *pointer, long bytes,
                        long element_bytes) {
  text_printf(out, "  call void @grid.probe(ptr %%t, i32 %d, i32 %d, ptr %s, i32 %ld, i32 %ld)\n",
              number, depth, pointer, bytes, element_bytes);
}

static long bytes_of(const char *scalar) {
  if (*scalar == 'i') return (strtol(scalar + 1, NULL, 10) + 7) / 8;
  return after_prefix(scalar, "half") ? 2 : after_prefix(scalar, "float") ? 4 : 8;
}

// LLVM splits an access into instructions that are as wide as it is aligned, up to 16 bytes.
static void write_access_probes(text *out, const line *l, int number, int depth) {
  enum { WIDEST = 16 };
  bool is_vector = *l->type == '<';
  long each = bytes_of(is_vector ? strstr(l->type, " x ") + strlen(" x ") : l->type);
  long bytes = is_vector ? each * strtol(l->type + 1, NULL, 10) : each;
  const char *align = strstr(l->text, ", align ");
  long width = align ? strtol(align + strlen(", align "), NULL, 10) : bytes;
  for (long done = 0; done < bytes; done += width) {
    while (width > WIDEST || width > bytes - done) width /= 2;
    const char *piece = arena_printf(out->arena, "%%piece.%d.%ld", number, done);
    text_printf(out, "  %s = getelementptr i8, ptr %s, i64 %ld\n", piece, l->pointer, done);
    write_probe(out, number, depth, piece, width, each);
  }
}

char *insert_probes(arena *a, char *module) {
  LIST(line) lines = {0};
  for (const char *next; (next = strsep(&module, "\n"));) PUSH(a, lines, (line){.text = next});
  function_reader reader = {.arena = a};
  for (int i = 0; i < lines.count; i++) read_line(&reader, &lines.at[i]);

  text out = {.arena = a};
  int depth = 0, top = 0;  // the number of a loop's first line, until its phis have been written
  for (int number = 1; number <= lines.count; number++) {
    const line *l = &lines.at[number - 1];
    if (top && !strstr(l->text, " = phi ")) {
      write_probe(&out, top, ++depth, "null", 0, 0);
      top = 0;
    }
    if (l->pointer && (!l->variable || l->variable->is_in_memory))
      write_access_probes(&out, l, number, depth);
    text_printf(&out, "%s\n", l->text);
    if (l->begins_loop) top = number;
    depth -= l->ends_loop;
  }
  return out.data;
}
