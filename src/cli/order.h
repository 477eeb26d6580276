// Binds the inputs that no key has matched, by their order on the command line. File names serve as
// a check: for f(x, y), `y.npy x.npy` binds by name, and `y_train.npy x_train.npy` is an error.
#ifndef HILO_CLI_ORDER_H
#define HILO_CLI_ORDER_H

#include "formats/binding/binding.h"

// Gives the arrays of the holders that are not `by_name` to the unbound arguments, and returns how
// many arrays are left over.
int bind_in_order(binder *b);

#endif
