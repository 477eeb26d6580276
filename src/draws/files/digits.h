// Printing floats faster than printf() does, for files with hundreds of millions of them.
#ifndef HILO_DRAWS_FILES_DIGITS_H
#define HILO_DRAWS_FILES_DIGITS_H

enum { FLOAT_ROOM = 32 };

// Writes what "%.*g" would, for 9 to 17 digits, and returns its end. `to` has FLOAT_ROOM bytes.
char *write_float(char *to, double x, int digits);

#endif
