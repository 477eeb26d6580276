#include "cli/interrupt.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "base/thread.h"
#include "cli/command.h"

static char unfinished[PATH_MAX];
static atomic_bool has_unfinished;
static _Atomic int64_t interrupted_at;
static atomic_int noted_signal;

void remove_if_interrupted(const char *path) {
  snprintf(unfinished, sizeof unfinished, "%s", path);
  has_unfinished = true;
}

static void stop(int number) {
  if (has_unfinished) unlink(unfinished);
  if (number == SIGINT) _exit(EXIT_INTERRUPTED);
  signal(number, SIG_DFL);
  raise(number);
}

static void set_handler(void (*handler)(int)) {
  signal(SIGINT, handler);
  signal(SIGTERM, handler);
  if (signal(SIGHUP, handler) == SIG_IGN) signal(SIGHUP, SIG_IGN);  // as nohup leaves it
}

void handle_interrupts(void) {
  set_handler(stop);
  signal(SIGXFSZ, SIG_IGN);  // so that passing a limit on file size is an ordinary write error
}

// Notes the first signal, and stops the process at a second. `timeout` and some shells deliver one
// Ctrl-C twice, so a signal right after the first is ignored. So is the SIGHUP of a closing
// terminal.
static void note(int number) {
  enum { ECHO_NANOSECONDS = 200000000 };
  // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): it is clock_gettime()
  int64_t now = clock_now();
  if (!interrupted_at) {
    noted_signal = number;
    interrupted_at = now;
  }
  if (number != SIGHUP && now - interrupted_at > ECHO_NANOSECONDS) stop(number);
}

void defer_interrupt(void) {
  set_handler(note);
  signal(SIGPIPE, SIG_IGN);
}

bool was_interrupted(void) { return interrupted_at != 0; }

int pass_interrupt_on(void) {
  if (noted_signal && noted_signal != SIGINT) stop(noted_signal);
  return EXIT_INTERRUPTED;
}
