#include "base/options.h"

#include <stdlib.h>
#include <string.h>

hilo_status *read_options(const void *given, void *out_options, size_t size) {
  if (!given) return NULL;
  size_t given_size = *(const size_t *)given;
  if (given_size < sizeof(size_t) || given_size % sizeof(int)) {
    return status_new(HILO_INVALID, "set the options' `size` to the size of their struct");
  }
  for (size_t i = size; i < given_size; i++) {
    if (((const char *)given)[i]) {
      return status_new(HILO_UNSUPPORTED, "an option is set that this version of Hilo lacks");
    }
  }
  memcpy(out_options, given, given_size < size ? given_size : size);
  return NULL;
}

void write_sized(void *out, const void *value, size_t size) {
  size_t room = *(size_t *)out, start = sizeof(size_t), end = room < size ? room : size;
  if (end > start) memcpy((char *)out + start, (const char *)value + start, end - start);
}

const char *option_or_variable(const char *option, const char *variable) {
  const char *value = option ? option : getenv(variable);
  return value && *value ? value : NULL;
}
