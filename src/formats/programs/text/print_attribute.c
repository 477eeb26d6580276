// Writing attributes and constants.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/programs/text/printer.h"

static const char kHexDigits[] = "0123456789ABCDEF";

void print_string(text *out, const char *bytes, size_t length) {
  text_put(out, "\"");
  for (size_t i = 0; i < length; i++) {
    unsigned char c = (unsigned char)bytes[i];
    if (c < ' ' || c > '~' || c == '"' || c == '\\') {
      text_append(out, (char[]){'\\', kHexDigits[c >> 4], kHexDigits[c & 15]}, 3);
    } else {
      text_append(out, bytes + i, 1);
    }
  }
  text_put(out, "\"");
}

static void print_name(text *out, const char *name) {
  const char *end = name;
  while (is_name_part(*end)) end++;
  if (is_letter(*name) && !*end) {
    text_put(out, name);
  } else {
    print_string(out, name, strlen(name));
  }
}

void print_symbol(text *out, const char *name) {
  text_put(out, "@");
  print_name(out, name);
}

// MLIR reads every float through a double, and Hilo rounds it once: both must give `value` back.
static bool reads_back(const char *decimal, hilo_dtype dtype, double value) {
  scalar read = scalar_convert(HILO_F64, dtype, (scalar){.re = strtod(decimal, NULL)});
  return read.re == value && (dtype != HILO_F32 || strtof(decimal, NULL) == (float)value);
}

// Infinities and NaNs can only be written as bits.
static void print_float_at(text *out, hilo_dtype dtype, const void *data, int64_t index) {
  double value = scalar_load(dtype, data, index).re;
  if (!isfinite(value)) {
    text_printf(out, "0x%" PRIX64, bits_load(dtype, data, index));
    return;
  }
  char decimal[32];
  int digits = dtype == HILO_F64 ? 15 : 6;
  do {
    (void)snprintf(decimal, sizeof decimal, "%.*g", digits < 17 ? digits : 17, value);
  } while (digits++ < 17 && !reads_back(decimal, dtype, value));
  int mantissa = (int)strcspn(decimal, "e");
  text_printf(out, "%.*s%s%s", mantissa, decimal, strchr(decimal, '.') ? "" : ".0",
              decimal + mantissa);
}

void print_float(text *out, hilo_dtype dtype, double value) {
  void *element = NEW(out->arena, double);
  scalar_store(dtype, element, 0, (scalar){.re = value});
  print_float_at(out, dtype, element, 0);
}

static void print_element(text *out, hilo_dtype dtype, const void *data, int64_t index) {
  scalar value = scalar_load(dtype, data, index);
  switch (dtype_of(dtype)->kind) {
    case KIND_BOOL: text_put(out, value.u ? "true" : "false"); break;
    case KIND_SIGNED: text_printf(out, "%" PRId64, value.i); break;
    case KIND_UNSIGNED: text_printf(out, "%" PRIu64, value.u); break;
    case KIND_FLOAT: print_float_at(out, dtype, data, index); break;
    default:
      text_put(out, "(");
      print_float_at(out, dtype_of(dtype)->part, data, 2 * index);
      text_put(out, ", ");
      print_float_at(out, dtype_of(dtype)->part, data, 2 * index + 1);
      text_put(out, ")");
  }
}

static void print_nested(text *out, const ir_type *type, int axis, const void *data,
                         int64_t *next) {
  if (axis == type->rank) {
    print_element(out, type->dtype, data, (*next)++);
    return;
  }
  text_put(out, "[");
  for (int64_t i = 0; i < type->dims[axis]; i++) {
    if (i) text_put(out, ", ");
    print_nested(out, type, axis + 1, data, next);
  }
  text_put(out, "]");
}

void print_hex(text *out, const uint8_t *bytes, size_t size) {
  char piece[4096];
  text_put(out, "\"0x");
  for (size_t i = 0; i < size;) {
    size_t length = 0;
    for (; i < size && length < sizeof piece; i++) {
      piece[length++] = kHexDigits[bytes[i] >> 4];
      piece[length++] = kHexDigits[bytes[i] & 15];
    }
    text_append(out, piece, length);
  }
  text_put(out, "\"");
}

// Booleans are never hexadecimal, since MLIR's versions lay them out differently.
static void print_dense(text *out, const ir_type *type, const hilo_tensor *tensor) {
  enum { MOST_IN_DECIMAL = 100 };
  text_put(out, "dense<");
  if (type->count && tensor_is_uniform(tensor)) {
    print_element(out, type->dtype, tensor->data, 0);
  } else if (type->count > MOST_IN_DECIMAL && type->dtype != HILO_BOOL) {
    print_hex(out, tensor->data, hilo_tensor_size(tensor));
  } else if (type->count) {
    print_nested(out, type, 0, tensor->data, &(int64_t){0});
  }
  text_put(out, "> : ");
  type_print(out, type);
}

void print_integers(text *out, const int64_t *items, int64_t count, bool as_booleans) {
  for (int64_t i = 0; i < count; i++) {
    if (i) text_put(out, ", ");
    if (as_booleans) {
      text_put(out, items[i] ? "true" : "false");
    } else {
      text_printf(out, "%" PRId64, items[i]);
    }
  }
}

void print_rows(text *out, const ir_attr *padding) {
  text_put(out, "[");
  for (int64_t i = 0; i + 1 < padding->count; i += 2) {
    text_printf(out, "%s[%" PRId64 ", %" PRId64 "]", i ? ", " : "", padding->ints[i],
                padding->ints[i + 1]);
  }
  text_put(out, "]");
}

void print_attribute(text *out, const ir_attr *attr, const char *name) {
  const char *type = attr->type_name;
  if (!type) type = attr->kind == ATTR_FLOAT ? "f64" : "i64";
  switch (attr->kind) {
    case ATTR_UNIT: text_put(out, "unit"); break;
    case ATTR_BOOL: text_put(out, attr->integer ? "true" : "false"); break;
    case ATTR_INT:
      print_element(out, *type == 'u' ? HILO_U64 : HILO_I64, &attr->integer, 0);
      text_printf(out, " : %s", type);
      break;
    case ATTR_FLOAT:
      print_float(out, dtype_named(type), attr->real);
      text_printf(out, " : %s", type);
      break;
    case ATTR_STRING: print_string(out, attr->string, (size_t)attr->count); break;
    case ATTR_SYMBOL: print_symbol(out, attr->string); break;
    case ATTR_ENUM:
      text_printf(out, "#stablehlo<%s %s>", attr->type_name ? type : enumeration_of(name),
                  attr->string);
      break;
    case ATTR_INTS:
      text_printf(out, "array<%s%s", type, attr->count ? ": " : "");
      print_integers(out, attr->ints, attr->count, !strcmp(type, "i1"));
      text_put(out, ">");
      break;
    case ATTR_TENSOR: print_dense(out, attr->type, attr->tensor); break;
    case ATTR_TYPE: type_print(out, attr->type); break;
    case ATTR_LIST:
      text_put(out, "[");
      for (int64_t i = 0; i < attr->count; i++) {
        if (i) text_put(out, ", ");
        print_attribute(out, &attr->items[i], name);
      }
      text_put(out, "]");
      break;
    case ATTR_DICTIONARY: print_dictionary(out, (ir_attrs){attr->items, (int)attr->count}); break;
    case ATTR_OPAQUE: text_put(out, attr->string); break;
  }
}

void print_dictionary(text *out, ir_attrs attrs) {
  text_put(out, "{");
  for (int i = 0; i < attrs.count; i++) {
    const ir_attr *attr = &attrs.at[i];
    if (i) text_put(out, ", ");
    print_name(out, attr->name);
    if (attr->kind == ATTR_UNIT) continue;
    text_put(out, " = ");
    print_attribute(out, attr, attr->name);
  }
  text_put(out, "}");
}
