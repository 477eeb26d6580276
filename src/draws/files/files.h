// Files of draws. docs/draws.md describes the formats.
#ifndef HILO_DRAWS_FILES_FILES_H
#define HILO_DRAWS_FILES_FILES_H

#include "formats/file.h"
#include "hilo/draws.h"
#include "hilo/module.h"

// Fails if the format that the file's name asks for needs a library that is not installed, or
// cannot hold what a model records.
void draws_check_format(const output_file *out, const hilo_signature *model);

// Writes the file as hilo_draws_save() does, and commits it.
void draws_write(arena *scratch, output_file *out, const hilo_draws *draws);

// The rest is shared by the readers and writers of each format.

enum { DRAWS_FORMAT = 1 };  // the version that is written, and the newest that is read

// What has been read from a file so far. An arena holds it.
typedef struct draws_in_file {
  LIST(const char *) names;
  LIST(hilo_tensor *) arrays;
  LIST(const char *) warnings;
  long version;  // 0 in the files of other programs
  bool partial;
} draws_in_file;

// `a` holds the draws. An error begins with `name`.
hilo_draws *draws_from_file(arena *a, const draws_in_file *found, const char *name);

#define WARNING_KEY "warning"  // of a note: see draw_notes.h

// Adds the warning that the note holds, if it holds one.
void read_warning(arena *a, const char *note, draws_in_file *found);

// The warning for a variable that is not read because it holds no numbers.
const char *describe_text(arena *a, const char *name);

void draws_write_csv(arena *a, output_file *out, const hilo_draws *draws);
draws_in_file draws_read_csv(arena *a, input_stream *in);

// CmdStan's name for one of its statistics that ArviZ calls `name`, or NULL.
const char *known_statistic(const char *name);

// Fails unless netCDF files can be written.
void netcdf_prepare(void);
void draws_write_netcdf(arena *a, output_file *out, const hilo_draws *draws);
draws_in_file draws_read_netcdf(arena *a, input_stream *in);

#endif
