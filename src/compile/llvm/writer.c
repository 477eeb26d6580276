#include "compile/llvm/writer.h"

#include <stdarg.h>
#include <string.h>

static const struct {
  const char *name, *suffix;
} kElements[] = {
    [LIR_VOID] = {"void", ""},    [LIR_I1] = {"i1", "i1"},       [LIR_I8] = {"i8", "i8"},
    [LIR_I16] = {"i16", "i16"},   [LIR_I32] = {"i32", "i32"},    [LIR_I64] = {"i64", "i64"},
    [LIR_F32] = {"float", "f32"}, [LIR_F64] = {"double", "f64"}, [LIR_PTR] = {"ptr", "p0"},
};

// Most of the text is numbers, and printf would double the printer's time.
static void write_integer(text *out, int64_t value) {
  char digits[24], *end = digits + sizeof digits, *first = end;
  uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
  do *--first = (char)('0' + magnitude % 10);
  while (magnitude /= 10);
  if (value < 0) *--first = '-';
  text_append(out, first, (size_t)(end - first));
}

static void write_type(text *out, llvm_type type) {
  if (type.lanes > 1) {
    write_format(out, "<%d x %s>", (int64_t)type.lanes, kElements[type.element].name);
  } else {
    text_put(out, kElements[type.element].name);
  }
}

const char *type_suffix(arena *a, llvm_type type) {
  const char *element = kElements[type.element].suffix;
  return type.lanes > 1 ? arena_printf(a, "v%d%s", type.lanes, element) : element;
}

static void write_list(text *out, const char *format, va_list arguments) {
  for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
    text_append(out, format, (size_t)(mark - format));
    if (mark[1] == 's') {
      text_put(out, va_arg(arguments, const char *));
    } else if (mark[1] == 'd') {
      write_integer(out, va_arg(arguments, int64_t));
    } else if (mark[1] == 't') {
      write_type(out, va_arg(arguments, llvm_type));
    } else {
      llvm_value value = va_arg(arguments, llvm_value);
      if (mark[1] == 'v') write_format(out, "%t ", value.type);
      text_put(out, value.name);
    }
  }
  text_put(out, format);
}

void write_format(text *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_list(out, format, arguments);
  va_end(arguments);
}

static void write_line(llvm_writer *w, const char *name, const char *format, va_list arguments) {
  text_put(w->out, "  ");
  if (name) write_format(w->out, "%s = ", name);
  write_list(w->out, format, arguments);
  text_put(w->out, "\n");
}

void write_effect(llvm_writer *w, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(w, NULL, format, arguments);
  va_end(arguments);
}

llvm_value write_value(llvm_writer *w, llvm_type type, const char *format, ...) {
  llvm_value value = {type, type.element == LIR_VOID ? NULL : new_name(w)};
  va_list arguments;
  va_start(arguments, format);
  write_line(w, value.name, format, arguments);
  va_end(arguments);
  return value;
}

const char *new_name(llvm_writer *w) {
  module_writer *m = w->module;
  if (w->names == m->names.count)
    PUSH(m->arena, m->names, arena_printf(m->arena, "%%v%d", w->names));
  return m->names.at[w->names++];
}

void begin_block(llvm_writer *w, const char *label) {
  write_format(w->out, "%s:\n", label + 1);
  w->block = label;
}

llvm_value write_alloca(llvm_writer *w, int64_t bytes, int alignment) {
  llvm_value address = {scalar_of(LIR_PTR), new_name(w)};
  write_format(&w->allocas, "  %n = alloca [%d x i8], align %d\n", address, bytes,
               (int64_t)alignment);
  return address;
}

llvm_value write_call(llvm_writer *w, llvm_type result, const char *callee,
                      const llvm_value *arguments, int count) {
  text list = {.arena = w->module->arena};
  for (int i = 0; i < count; i++) write_format(&list, i ? ", %v" : "%v", arguments[i]);
  return write_value(w, result, "call %t %s(%s)", result, callee, text_string(&list));
}

llvm_value write_import(llvm_writer *w, llvm_type result, const char *symbol,
                        const llvm_value *arguments, int count) {
  module_writer *m = w->module;
  void **name = table_slot(m->arena, &m->symbols, symbol, strlen(symbol));
  if (!*name) {
    *name = (void *)arena_printf(m->arena, "@%s", symbol);
    write_format(&m->globals, "declare %t @%s(", result, symbol);
    for (int i = 0; i < count; i++) write_format(&m->globals, i ? ", %t" : "%t", arguments[i].type);
    text_put(&m->globals, ")\n");
  }
  return write_call(w, result, *name, arguments, count);
}

const char *share_global(module_writer *m, const char *before, const char *kind,
                         const text *definition) {
  void **name = table_slot(m->arena, &m->shared, definition->data, definition->length);
  if (!*name) {
    *name = (void *)arena_printf(m->arena, "@%s.%zu", kind, m->shared.count);
    write_format(&m->globals, "%s%s%s\n", before, (const char *)*name, definition->data);
  }
  return *name;
}

llvm_value data_value(module_writer *m, const void *data, int64_t bytes) {
  static const char kDigits[] = "0123456789ABCDEF";
  text definition = {.arena = m->arena};
  write_format(&definition, " = private constant [%d x i8] c\"", bytes);
  for (const unsigned char *byte = data; bytes--; byte++) {
    text_append(&definition, (char[]){'\\', kDigits[*byte / 16], kDigits[*byte % 16]}, 3);
  }
  text_put(&definition, "\", align 64");
  return (llvm_value){scalar_of(LIR_PTR), share_global(m, "", "data", &definition)};
}

// Floats are written as their bits, which keeps every NaN as it is.
llvm_value constant_value(module_writer *m, llvm_type type, const int64_t *values, int count) {
  llvm_type lane = scalar_of(lir_integer_type(lir_bits(type.element)));
  const char *cast = type.element == LIR_PTR ? "inttoptr" : "bitcast";
  bool uniform = true;
  for (int i = 1; i < count; i++) uniform = uniform && values[i] == values[0];
  text out = {.arena = m->arena};
  if (lane.element != type.element) {
    write_format(&out, "%s (%t ", cast, (llvm_type){lane.element, type.lanes});
  }
  if (type.lanes == 1) {
    write_format(&out, "%d", values[0]);
  } else if (uniform) {
    write_format(&out, "splat (%t %d)", lane, values[0]);
  } else {
    for (int i = 0; i < type.lanes; i++) {
      write_format(&out, i ? ", %t %d" : "<%t %d", lane, values[i < count ? i : count - 1]);
    }
    text_put(&out, ">");
  }
  if (lane.element != type.element) write_format(&out, " to %t)", type);
  return (llvm_value){type, out.data};
}

llvm_value integer_value(module_writer *m, lir_type type, int64_t value) {
  return constant_value(m, scalar_of(type), &value, 1);
}
