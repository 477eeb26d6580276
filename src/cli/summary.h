// Prints the summary and warnings of a set of draws, and writes their report.
#ifndef HILO_CLI_SUMMARY_H
#define HILO_CLI_SUMMARY_H

#include "cli/command.h"
#include "formats/file.h"
#include "hilo/draws.h"

// The file that --html names, or NULL. Fails if it cannot be written.
output_file *prepare_report(arena *a, const command *c);

// Each level prints all that the level before it does.
typedef enum summary_detail {
  PRINT_NOTHING,
  PRINT_NEW_WARNINGS,  // those that the sampler has not already given
  PRINT_SHORT_TABLE,
  PRINT_EVERYTHING,
} summary_detail;

// Tables go to stdout and warnings to stderr. Also writes the `report`, unless that is NULL.
void show_draws(arena *a, const command *c, hilo_draws *draws, summary_detail detail,
                output_file *report);

#endif
