// Declarations shared by the files of the CSV reader.
#ifndef HILO_FORMATS_ARRAYS_CSV_PARTS_H
#define HILO_FORMATS_ARRAYS_CSV_PARTS_H

#include "formats/arrays/csv/csv.h"

// Cuts `content` into the file's rows and comments, in place, by the file's delimiter. A sample may
// end in the middle of a cell, and is never an error.
void csv_scan(csv_file *file, char *content, bool is_sample);

// Whether the cell is written as a number, with any decimal mark and separator of thousands.
bool csv_is_number(const char *cell);

// The cell's value, or NaN if it has none that is certain. `*out_error` is half a unit of its last
// decimal, and is left alone if it has none.
double csv_try_number(const csv_file *file, int row, int column, double *out_error);

#endif
