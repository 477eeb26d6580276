#include "runtime/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/status.h"

enum {
  LONGEST_NAME = 120,
  LONGEST_ENTRY = 400,
  IDS_OF_A_CLIENT = 5000000,  // more than any thread's ID
};

#define PROCESS_ENTRY "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":"

// A trace that cannot be written, as on a full disk, does not fail the work that it describes.
PRINTF_LIKE(2) static void write_entry(const trace *t, const char *format, ...) {
  char entry[LONGEST_ENTRY];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(entry, sizeof entry, format, arguments);
  va_end(arguments);
  if (write(t->file, entry, strlen(entry)) < 0) return;
}

// Names come from programs. Whatever would need escaping in JSON becomes '?'.
static const char *plain_name(const char *name, char out[LONGEST_NAME]) {
  int length = 0;
  for (; name[length] && length < LONGEST_NAME - 1; length++) {
    char c = name[length];
    out[length] = (char)(c < ' ' || c > '~' || c == '"' || c == '\\' ? '?' : c);
  }
  out[length] = 0;
  return out;
}

// Several clients may write to one file, and use locks on two of its bytes to agree. The first is
// held while a client opens or closes the trace. The second is a read lock that every client holds
// while it has the trace open. Where files have no locks, each client seems to be alone.
enum { OPEN_CLOSE_LOCK, IN_USE_LOCK };

static void set_lock(const trace *t, int byte, short type) {
  struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
  while (fcntl(t->file, F_OFD_SETLKW, &lock) && errno == EINTR) continue;
}

static bool is_alone(const trace *t) {
  struct flock lock = {.l_type = F_WRLCK, .l_start = IN_USE_LOCK, .l_len = 1};
  return fcntl(t->file, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK;
}

static hilo_status *status_unwritable(const char *path, const char *reason) {
  return status_new(HILO_FAILED, "cannot write the trace %s: %s", path, reason);
}

// Empties a file that holds an earlier trace. A pipe or a device has nothing to lose.
static hilo_status *start_afresh(const trace *t, const char *path) {
  struct stat facts;
  if (fstat(t->file, &facts)) return status_unwritable(path, strerror(errno));
  if (!S_ISREG(facts.st_mode) || !facts.st_size) return NULL;
  char start[sizeof "[" PROCESS_ENTRY] = "";
  if (pread(t->file, start, sizeof start - 1, 0) < 0 || strcmp(start, "[" PROCESS_ENTRY) != 0) {
    return status_unwritable(path, "that file holds something else, which would be lost");
  }
  return ftruncate(t->file, 0) ? status_unwritable(path, strerror(errno)) : NULL;
}

hilo_status *trace_open(trace *t, const char *path) {
  t->file = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (t->file < 0) return status_unwritable(path, strerror(errno));
  set_lock(t, OPEN_CLOSE_LOCK, F_WRLCK);
  bool is_first = is_alone(t);
  hilo_status *status = is_first ? start_afresh(t, path) : NULL;
  if (!status) {
    t->owner = getpid();
    set_lock(t, IN_USE_LOCK, F_RDLCK);
    write_entry(t, "%s" PROCESS_ENTRY "%d,\"args\":{\"name\":\"Hilo\"}}", is_first ? "[" : ",\n",
                t->owner);
  }
  set_lock(t, OPEN_CLOSE_LOCK, F_UNLCK);
  if (status) close(t->file);
  return status;
}

// Unlocks by hand: a forked child shares the locks, so closing the file here would not release
// them.
void trace_close(trace *t) {
  if (!t->owner) return;
  if (t->owner == getpid()) {
    set_lock(t, OPEN_CLOSE_LOCK, F_WRLCK);
    if (is_alone(t)) write_entry(t, "]\n");
    set_lock(t, IN_USE_LOCK, F_UNLCK);
    set_lock(t, OPEN_CLOSE_LOCK, F_UNLCK);
  }
  close(t->file);
}

// The descriptor tells apart the clients of one process.
static int64_t id_of_track(const trace *t, int track) {
  return track == THIS_THREAD ? gettid() : (int64_t)(t->file + 1) * IDS_OF_A_CLIENT + track;
}

void trace_name_track(const trace *t, int track, const char *device_name) {
  if (!t->owner) return;
  char name[LONGEST_NAME];
  write_entry(t,
              ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%" PRId64
              ","
              "\"args\":{\"name\":\"%s stream %d\"}}",
              getpid(), id_of_track(t, track), plain_name(device_name, name), track);
}

void trace_span(const trace *t, int track, const char *verb, const char *subject, int64_t start) {
  if (!start) return;
  int64_t length = clock_now() - start;
  char name[LONGEST_NAME];
  write_entry(t,
              ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"name\":\"%s %s\",\"pid\":%d,\"tid\":%" PRId64
              ","
              "\"ts\":%" PRId64 ".%03d,\"dur\":%" PRId64 ".%03d}",
              verb, verb, plain_name(subject, name), getpid(), id_of_track(t, track), start / 1000,
              (int)(start % 1000), length / 1000, (int)(length % 1000));
}
