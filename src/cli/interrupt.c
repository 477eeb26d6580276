#include "cli/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/thread.h"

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

standby standby_start(void (*work)(arena *scratch, void *state), void *state) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return (standby){0};
  pid_t process = fork();
  if (!process) {
    setsid();
    close(ends[1]);
    char nothing = 0;
    while (read(ends[0], &nothing, 1) < 0 && errno == EINTR) continue;
    _exit(attempt(work, state) != NULL);
  }
  close(ends[0]);
  if (process > 0) return (standby){process, ends[1]};
  close(ends[1]);
  return (standby){0};
}

void standby_dismiss(standby *s) {
  if (!s->process) return;
  kill(s->process, SIGKILL);
  while (waitpid(s->process, NULL, 0) < 0 && errno == EINTR) continue;
  close(s->pipe);
  *s = (standby){0};
}
