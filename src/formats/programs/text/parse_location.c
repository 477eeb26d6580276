// Reading `loc(...)`. An alias may be used before it is defined, so its node is made at its first
// mention and filled in later.
#include <limits.h>

#include "formats/programs/text/parser.h"

typedef struct origin_node {
  ir_origin origin;  // first, so that a pointer to it is a pointer to the node
  span mention;
  bool defined;
  int height;  // 0 until it is measured
} origin_node;

static origin_node *new_node(parser *p, span mention) {
  origin_node *node = NEW(p->arena, origin_node);
  node->mention = mention;
  PUSH(p->scratch, p->origins, node);
  return node;
}

static origin_node *alias_node(parser *p, span name) {
  void **slot = table_slot(p->scratch, &p->origin_aliases, name.start, name.length);
  if (!*slot) *slot = new_node(p, name);
  return *slot;
}

static int parse_position(parser *p) {
  const char *start = p->at;
  uint64_t position = scan_magnitude(p);
  if (position > UINT_MAX) scan_fail(p, start, "this line or column is out of range");
  return position > INT_MAX ? 0 : (int)position;  // some writers give -1, unsigned, for "unknown"
}

// range ::= line (`:` column (`to` line? `:` column)?)?
static void parse_range(parser *p, ir_origin *origin) {
  origin->line = parse_position(p);
  if (!scan_takes(p, ":")) return;
  origin->column = parse_position(p);
  if (!scan_takes(p, "to")) return;
  if (*p->at != ':') origin->end_line = parse_position(p);
  scan_expect(p, ":");
  origin->end_column = parse_position(p);
}

// origin ::= alias | `unknown` | string `:` range | string (`(` origin `)`)?
//          | `callsite` `(` origin `at` origin `)` | `fused` (`<` attribute `>`)? `[` origin,* `]`
static const ir_origin *parse_origin(parser *p) {
  if (*p->at == '#') return &alias_node(p, scan_sigil_name(p))->origin;
  scan_enter(p);
  origin_node *node = new_node(p, (span){p->at, 0});
  ir_origin *origin = &node->origin;
  LIST(const ir_origin *) children = {0};
  if (*p->at == '"') {
    origin->text = scan_string(p).start;
    origin->kind = scan_takes(p, ":") ? ORIGIN_FILE : ORIGIN_NAME;
    if (origin->kind == ORIGIN_FILE) {
      parse_range(p, origin);
    } else if (scan_takes(p, "(")) {
      PUSH(p->arena, children, parse_origin(p));
      scan_expect(p, ")");
    }
  } else if (scan_takes(p, "callsite")) {
    origin->kind = ORIGIN_CALL_SITE;
    scan_expect(p, "(");
    PUSH(p->arena, children, parse_origin(p));
    scan_expect(p, "at");
    PUSH(p->arena, children, parse_origin(p));
    scan_expect(p, ")");
  } else if (scan_takes(p, "fused")) {
    origin->kind = ORIGIN_FUSED;
    if (scan_takes(p, "<")) {
      const char *start = p->at;
      parse_attribute(p);
      origin->text = scan_spelling(p, start);
      scan_expect(p, ">");
    }
    scan_expect(p, "[");
    while (scan_item(p, children.count, "]")) PUSH(p->arena, children, parse_origin(p));
  } else if (!scan_takes(p, "unknown")) {
    scan_fail_expecting(p, "a location");
  }
  origin->children = children.at;
  origin->child_count = children.count;
  node->defined = true;
  scan_leave(p);
  return origin;
}

const ir_origin *parse_optional_origin(parser *p) {
  if (!scan_takes(p, "loc")) return NULL;
  scan_expect(p, "(");
  const ir_origin *origin = parse_origin(p);
  scan_expect(p, ")");
  return origin;
}

static void check_defined(parser *p, const origin_node *node) {
  span name = node->mention;
  if (!node->defined) scan_fail(p, name.start, "%.*s is not defined", (int)name.length, name.start);
}

void parse_origin_alias(parser *p, span name) {
  const origin_node *value = (const origin_node *)parse_optional_origin(p);
  check_defined(p, value);
  origin_node *node = alias_node(p, name);
  if (node->defined)
    scan_fail(p, name.start, "%.*s is defined twice", (int)name.length, name.start);
  node->origin = value->origin;
  node->defined = true;
}

// A cycle shows as nesting without end.
static int measure(parser *p, origin_node *node, int level) {
  check_defined(p, node);
  if (level + (node->height ? node->height : 1) > MAX_NESTING) {
    fail_at(scan_location(p, node->mention.start), HILO_UNSUPPORTED,
            "locations nest more than %d deep", MAX_NESTING);
  }
  if (node->height) return node->height;
  int tallest = 0;
  for (int i = 0; i < node->origin.child_count; i++) {
    int height = measure(p, (origin_node *)node->origin.children[i], level + 1);
    if (height > tallest) tallest = height;
  }
  return node->height = tallest + 1;
}

void check_origins(parser *p) {
  for (int i = 0; i < p->origins.count; i++) measure(p, p->origins.at[i], 0);
}
