// Binding the inputs that no key has bound: in order, but never against their names.
#ifndef HILO_CLI_ORDER_H
#define HILO_CLI_ORDER_H

#include "formats/binding/binding.h"

// Gives the arrays of the holders that are not `by_name` to the unbound arguments, and returns how
// many are left over. Fails if the name of a file or a key suggests another argument than its place
// does, unless the names alone settle it.
int bind_in_order(binder *b);

#endif
