// hilo summary
#include "cli/summary.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/release.h"
#include "cli/interrupt.h"
#include "hilo/summary.h"

enum { SHORT_TABLE = 40, WHOLE_TABLE = 0 };

static void release_summary(void *summary) { hilo_summary_release(summary); }

output_file *prepare_report(arena *a, const command *c) {
  const char *path = option_value(c, OPTION_HTML);
  if (!path) return NULL;
  if (has_extension(path, ".npz") || has_extension(path, ".csv") || has_extension(path, ".nc")) {
    usage_error(c->verb, "--html takes the name of the page to write, not '%s'", path);
  }
  return output_prepare(a, path);
}

static hilo_summary *summarize(arena *a, const command *c, hilo_draws *draws) {
  hilo_summary *summary = NULL;
  fail_if(hilo_summary_create(draws, option_count(c, OPTION_THREADS), &summary));
  arena_defer(a, release_summary, summary);
  return summary;
}

static void write_report(arena *a, const command *c, const hilo_summary *summary,
                         output_file *out) {
  char *page = NULL;
  fail_if(hilo_summary_report(summary, basename(c->operands.at[0]), &page));
  arena_defer(a, free, page);
  if (out->partial) remove_if_interrupted(out->partial);
  output_write(out, page, strlen(page));
  output_commit(out);
}

static void print_tables(const hilo_summary *summary, int most_rows) {
  char *tables = NULL;
  fail_if(hilo_summary_print(summary, most_rows, &tables));
  fputs(tables, stdout);
  free(tables);
  fflush(stdout);
}

static void print_warnings(const hilo_summary *summary, size_t first) {
  const char *warning = NULL;
  for (size_t i = first; (warning = hilo_summary_warning(summary, i)); i++) {
    fprintf(stderr, "hilo: warning: %s\n", warning);
  }
}

void show_draws(arena *a, const command *c, hilo_draws *draws, bool with_table,
                output_file *report) {
  const hilo_summary *summary = summarize(a, c, draws);
  if (with_table) print_tables(summary, SHORT_TABLE);
  size_t already_shown = 0;
  while (hilo_draws_warning(draws, already_shown)) already_shown++;
  print_warnings(summary, already_shown);
  if (report) write_report(a, c, summary, report);
}

void report_draws(arena *a, const command *c, hilo_draws *draws, output_file *report) {
  write_report(a, c, summarize(a, c, draws), report);
}

static int run(arena *a, const command *c) {
  output_file *report = prepare_report(a, c);
  hilo_draws *draws = NULL;
  const char **paths = NEW_ARRAY(a, const char *, c->operands.count);
  for (int i = 0; i < c->operands.count; i++) paths[i] = input_path(c->operands.at[i]);
  fail_if(hilo_draws_load(paths, (size_t)c->operands.count, &draws));
  arena_defer(a, release_draws, draws);
  const hilo_summary *summary = summarize(a, c, draws);
  print_tables(summary, WHOLE_TABLE);
  print_warnings(summary, 0);
  if (report) write_report(a, c, summary, report);
  return EXIT_DONE;
}

const verb kSummaryVerb = {
    .name = "summary",
    .operands = " DRAWS...",
    .summary = "Prints estimates and diagnostics for a sampler's draws",
    .details =
        "DRAWS is a .npz, .csv or .nc file from 'hilo sample', CmdStan, ArviZ or R; the chains of\n"
        "several files are joined, and one that repeats another counts once. Indices count from "
        "0.\n"
        "A row that ends in '!' has an R-hat above 1.01 or an effective sample size below 400.\n"
        "Warnings go to stderr.\n",
    .fewest_operands = 1,
    .most_operands = INT_MAX,
    .options = TAKES(HTML) | TAKES(THREADS),
    .run = run,
};
