// Reading numbers and `dense<...>` constants.
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/programs/text/parser.h"
#include "formats/values/literal.h"

static const char *skip_digits(const char *at) {
  while (is_digit(*at)) at++;
  return at;
}

// number ::= `-`? (`0x` hex-digits | digits (`.` digits?)? ([eE] [-+]? digits)?)
span scan_number(parser *p) {
  const char *start = p->at, *at = start + (*start == '-');
  if (!is_digit(*at)) scan_fail_expecting(p, "a number");
  if (at[0] == '0' && at[1] == 'x') {
    at += 2 + strspn(at + 2, "0123456789abcdefABCDEF");
  } else {
    at = skip_digits(at);
    if (*at == '.') at = skip_digits(at + 1);
    if (*at == 'e' || *at == 'E') {
      const char *exponent = at + 1 + (at[1] == '-' || at[1] == '+');
      if (is_digit(*exponent)) at = skip_digits(exponent);
    }
  }
  if (is_name_part(*at)) scan_fail_expecting(p, "a number");
  scan_from(p, at);
  return (span){start, (size_t)(at - start)};
}

// A float is a decimal, or its bits in hexadecimal.
static void parse_float(parser *p, hilo_dtype dtype, void *data, int64_t index) {
  const char *start = p->at;
  int bits = dtype_of(dtype)->bits;
  if (start[0] == '0' && start[1] == 'x') {
    uint64_t pattern = scan_magnitude(p);
    if (bits < 64 && pattern >> bits) {
      scan_fail(p, start, "these are too many bits for %s", hilo_dtype_name(dtype));
    }
    bits_store(dtype, data, index, pattern);
    return;
  }
  span number = scan_number(p);
  if (memchr(number.start, 'x', number.length)) {
    scan_fail(p, start, "a float in hexadecimal gives its bits, and takes no sign");
  }
  scalar_store(dtype, data, index, (scalar){.re = literal_round(start, dtype)});
}

// As in MLIR, a type such as i8 has no sign of its own, and takes -128 to 255.
static void parse_integer(parser *p, hilo_dtype dtype, void *data, int64_t index) {
  const char *start = p->at;
  bool negative = scan_takes(p, "-");
  uint64_t magnitude = scan_magnitude(p), largest = UINT64_MAX >> (64 - dtype_of(dtype)->bits);
  if (negative) largest = dtype_is(dtype, KIND_UNSIGNED) ? 0 : largest / 2 + 1;
  if (magnitude > largest) {
    scan_fail(p, start, "%s%" PRIu64 " is out of range for %s", negative ? "-" : "", magnitude,
              hilo_dtype_name(dtype));
  }
  scalar_store(dtype, data, index, (scalar){.u = negative ? -magnitude : magnitude});
}

void parse_element(parser *p, hilo_dtype dtype, void *data, int64_t index) {
  if (dtype_is(dtype, KIND_FLOAT)) {
    parse_float(p, dtype, data, index);
  } else if (dtype_is(dtype, KIND_COMPLEX)) {
    scan_expect(p, "(");
    parse_float(p, dtype_of(dtype)->part, data, 2 * index);
    scan_expect(p, ",");
    parse_float(p, dtype_of(dtype)->part, data, 2 * index + 1);
    scan_expect(p, ")");
  } else if (dtype == HILO_BOOL && is_letter(*p->at)) {
    bool value = scan_takes(p, "true");
    if (!value && !scan_takes(p, "false")) scan_fail_expecting(p, "true or false");
    scalar_store(dtype, data, index, (scalar){.u = value});
  } else {
    parse_integer(p, dtype, data, index);
  }
}

// rows ::= element | `[` (rows (`,` rows)*)? `]`
static void parse_rows(parser *p, const ir_type *type, int axis, void *data, int64_t *next) {
  if (axis == type->rank) {
    parse_element(p, type->dtype, data, (*next)++);
    return;
  }
  const char *start = p->at;
  scan_expect(p, "[");
  int64_t count = 0, wanted = type->dims[axis];
  for (; count <= wanted && scan_item(p, count > 0, "]"); count++) {
    if (count < wanted) parse_rows(p, type, axis + 1, data, next);
  }
  if (count != wanted) {
    scan_fail(p, start, "this list has too %s items: dimension %d of %s is %" PRId64,
              count < wanted ? "few" : "many", axis, type_string(p->scratch, type), wanted);
  }
}

// Sixteen digits at a time, since a model's weights arrive this way.
static void decode_hex(parser *p, span digits, uint8_t *out) {
  typedef uint8_t chars __attribute__((vector_size(16)));
  typedef uint16_t pairs __attribute__((vector_size(16)));
  typedef uint8_t bytes __attribute__((vector_size(8)));
  chars wrong = {0};
  for (size_t i = 0; i < digits.length; i += sizeof(chars)) {
    size_t left = digits.length - i;
    chars c = (chars){0} + '0';
    if (left >= sizeof c) {
      memcpy(&c, digits.start + i, sizeof c);
    } else {
      memcpy(&c, digits.start + i, left);
    }
    chars letters = (chars)((c | 32) - 'a' < 6);
    wrong |= ~(letters | (chars)(c - '0' < 10));
    pairs nibbles = (pairs)((c & 15) + (letters & 9));
    bytes decoded = __builtin_convertvector(nibbles << 4 | nibbles >> 8, bytes);
    if (left >= sizeof c) {
      memcpy(out + i / 2, &decoded, sizeof decoded);
    } else {
      memcpy(out + i / 2, &decoded, left / 2);
    }
  }
  for (size_t i = 0; i < sizeof wrong; i++) {
    if (!wrong[i]) continue;
    scan_fail(p, digits.start + strspn(digits.start, "0123456789abcdefABCDEF"),
              "expected a hexadecimal digit");
  }
}

// Room for all of a type's elements, or for the single element of a splat.
static hilo_tensor *new_constant(parser *p, const ir_type *type, bool splat) {
  return arena_tensor(p->arena, splat ? (hilo_shape){.dtype = type->dtype} : type_shape(type));
}

static hilo_tensor *shrink_if_uniform(parser *p, hilo_tensor *tensor, const ir_type *type) {
  if (!type->count) return new_constant(p, type, false);
  if (tensor->count == 1 || !tensor_is_uniform(tensor)) return tensor;
  hilo_tensor *splat = new_constant(p, type, true);
  memcpy(splat->data, tensor->data, hilo_tensor_size(splat));
  return splat;
}

// Booleans take a byte each, or, from some writers, a bit.
static hilo_tensor *decode_tensor(parser *p, span source, bool in_hex, const ir_type *type) {
  int64_t size = (int64_t)source.length >> in_hex;
  bool whole = size == type_bytes(type);
  bool packed = !whole && type->dtype == HILO_BOOL && size == (type->count + 7) / 8;
  bool splat = !whole && !packed && size == dtype_of(type->dtype)->size;
  if ((in_hex && source.length % 2) || !(whole || packed || splat)) {
    scan_fail(p, in_hex ? source.start : p->at, "%s needs %" PRId64 " %s, not %zu",
              type_string(p->scratch, type), type_bytes(type) << in_hex,
              in_hex ? "hexadecimal digits" : "bytes", source.length);
  }
  hilo_tensor *tensor = new_constant(p, type, splat);
  uint8_t *data = tensor->data;
  if (in_hex) {
    decode_hex(p, source, data);
  } else if (size) {
    memcpy(data, source.start, source.length);
  }
  for (int64_t i = packed ? tensor->count : 0; i--;) data[i] = data[i / 8] >> i % 8 & 1;
  tensor_clear_spare_bits(tensor);
  return shrink_if_uniform(p, tensor, type);
}

hilo_tensor *decode_hex_tensor(parser *p, span digits, const ir_type *type) {
  return decode_tensor(p, digits, true, type);
}

bool discard_text(span digits) {
  enum { LEAST_DISCARDED = 1 << 18 };
  if (digits.length < LEAST_DISCARDED) return false;
  size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)digits.start % page;
  return !madvise((char *)digits.start + lead, (digits.length - lead) / page * page, MADV_DONTNEED);
}

// Every use of the same bytes shares one tensor.
static hilo_tensor *parse_raw_constant(parser *p, const ir_type *type) {
  uint64_t index = scan_magnitude(p);
  if (index >= (uint64_t)p->constants.count) scan_fail(p, p->at, "there is no such constant");
  raw_constant *raw = &p->constants.at[index];
  if (!raw->type) *raw = (raw_constant){raw->data, type, decode_tensor(p, raw->data, false, type)};
  if (!type_equal(raw->type, type)) scan_fail(p, p->at, "this constant has another type");
  return raw->tensor;
}

// literal ::= rows | element | `"0x` hex-digits `"` | `@` integer | nothing
static hilo_tensor *parse_literal(parser *p, const ir_type *type, size_t length) {
  if (p->constants.count && scan_takes(p, "@")) return parse_raw_constant(p, type);
  if (*p->at == '"') {
    span digits = scan_quoted(p);
    if (strncmp(digits.start, "0x", 2) != 0) scan_fail(p, digits.start, "expected '0x'");
    p->last_hex = (span){digits.start + 2, digits.length - 2};
    return decode_hex_tensor(p, p->last_hex, type);
  }
  bool splat = *p->at != '[' && *p->at != '>';
  if (!splat && (uint64_t)type->count > (*p->at == '[' ? length / 2 : 0)) {
    scan_fail(p, p->at, "too few elements for %s", type_string(p->scratch, type));
  }
  hilo_tensor *tensor = new_constant(p, type, splat);
  if (*p->at != '>') parse_rows(p, type, splat ? type->rank : 0, tensor->data, &(int64_t){0});
  return shrink_if_uniform(p, tensor, type);
}

// dense ::= `dense` `<` literal `>` `:` type
// The type comes last but says how to read the literal, so that is passed over at first.
ir_attr parse_dense(parser *p) {
  const char *start = p->at;
  scan_expect(p, "dense");
  const char *literal = p->at;
  if (*literal != '<') scan_fail_expecting(p, "'<'");
  scan_brackets(p);
  scan_expect(p, ":");
  const char *type_start = p->at;
  const ir_type *type = parse_type(p);
  if (type->count < 0) scan_fail(p, type_start, "a constant's shape cannot hold '?'");
  if (!type->dtype) return parse_opaque_rest(p, start, type);

  const char *end = p->at;
  scan_from(p, literal + 1);
  hilo_tensor *tensor = parse_literal(p, type, (size_t)(type_start - literal));
  scan_expect(p, ">");
  p->at = end;
  return (ir_attr){.kind = ATTR_TENSOR, .type = type, .tensor = tensor};
}
