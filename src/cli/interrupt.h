// Signals that end the command, and keeping its work when one comes.
#ifndef HILO_CLI_INTERRUPT_H
#define HILO_CLI_INTERRUPT_H

#include <sys/types.h>

#include "cli/command.h"

// Ctrl-C ends the process from the handler, and so stops a compilation as promptly as a loop.
void handle_interrupts(void);

// From now on, the first SIGINT, SIGTERM or SIGHUP is only noted, so that the command can keep its
// work. Nor does it die of writing to a pipe whose reader the same Ctrl-C has ended.
void defer_interrupt(void);
bool was_interrupted(void);

// After the work is kept: dies of the SIGTERM or SIGHUP that was noted, as its sender expects, or
// else returns the exit status for Ctrl-C.
int pass_interrupt_on(void);

// Names the half-written file that an interrupt should remove. The name is copied.
void remove_if_interrupted(const char *path);

// A process that finishes some work if this one is killed first. All zeros means that there is
// none.
typedef struct standby {
  pid_t process;
  int pipe;  // the writing end; the child sees end-of-file when this process has gone
} standby;

// Forks a child that waits for this process to end, and then does `work` on its copy of memory as
// it is now. The child has its own session, so a signal to this process's group does not reach it.
// Returns all zeros if the fork fails.
standby standby_start(void (*work)(arena *scratch, void *state), void *state);

// Kills the child, whose work is no longer needed.
void standby_dismiss(standby *s);

#endif
