// Prints the summary and warnings of a set of draws, and writes their report.
#ifndef HILO_CLI_SUMMARY_H
#define HILO_CLI_SUMMARY_H

#include "cli/command.h"
#include "formats/file.h"
#include "hilo/draws.h"

// The file that --html names, or NULL. Fails if it cannot be written.
output_file *prepare_report(arena *a, const command *c);

// For a run that has just ended: prints the warnings that the sampler has not given on stderr,
// after a short table on stdout if `with_table`, and writes the `report` unless that is NULL.
void show_draws(arena *a, const command *c, hilo_draws *draws, bool with_table,
                output_file *report);

// Only writes the report.
void report_draws(arena *a, const command *c, hilo_draws *draws, output_file *report);

#endif
