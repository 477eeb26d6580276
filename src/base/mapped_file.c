#include "base/mapped_file.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/ring.h"
#include "base/thread.h"

enum { POLL_NANOSECONDS = 100000000 };

struct file_part {
  mapped_file *file;
  char *page;
  size_t size;
  ring link;  // in the file's `parts`
};

struct mapped_file {
  atomic_long references;
  int descriptor;
  pid_t process;  // a forked child has neither the watcher nor, reliably, the lock
  pthread_t watcher;

  pthread_mutex_t lock;
  pthread_cond_t changed;
  enum { UNASKED, ASKING, HELD, REFUSED, BROKEN, ENDING } lease;
  bool has_watcher;
  ring parts;
};

mapped_file *mapped_file_new(int descriptor) {
  mapped_file *f = malloc(sizeof *f);
  if (!f) return NULL;
  *f = (mapped_file){1, descriptor, getpid(), .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
  ring_initialize(&f->parts);
  return f;
}

// The copy is shared memory, which like a file's pages survives MADV_DONTNEED.
static void detach_from_file(const file_part *p) {
  void *copy = mmap(NULL, p->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return;
  memcpy(copy, p->page, p->size);
  if (mremap(copy, p->size, p->size, MREMAP_MAYMOVE | MREMAP_FIXED, p->page) == MAP_FAILED) {
    munmap(copy, p->size);
  }
}

// A writer is announced by a signal. That goes to this thread, which blocks it and polls instead,
// so that the host's signals are left alone.
static void *watch(void *file) {
  mapped_file *f = file;
  pthread_mutex_lock(&f->lock);
  int own = fcntl(f->descriptor, F_DUPFD_CLOEXEC, 0);
  bool is_leased = own >= 0 &&
                   !fcntl(own, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) &&
                   !fcntl(own, F_SETLEASE, F_RDLCK);
  f->lease = is_leased ? HELD : REFUSED;
  pthread_cond_broadcast(&f->changed);
  while (f->lease == HELD) {
    condition_wait(&f->changed, &f->lock, clock_now() + POLL_NANOSECONDS);
    if (f->lease == HELD && fcntl(own, F_GETLEASE) != F_RDLCK) f->lease = BROKEN;
  }
  for (ring *link = f->parts.next; f->lease == BROKEN && link != &f->parts; link = link->next)
    detach_from_file(RING_ITEM(link, file_part, link));
  if (is_leased) fcntl(own, F_SETLEASE, F_UNLCK);
  if (own >= 0) close(own);
  pthread_mutex_unlock(&f->lock);
  return NULL;
}

// With the lock held.
static void ask_for_lease(mapped_file *f) {
  f->has_watcher = thread_start(&f->watcher, watch, f);
  f->lease = f->has_watcher ? ASKING : REFUSED;
  while (f->lease == ASKING) condition_wait(&f->changed, &f->lock, NEVER);
}

file_part *mapped_file_map(mapped_file *f, uint64_t offset, size_t size, void **out_bytes) {
  size_t lead = offset % (size_t)sysconf(_SC_PAGESIZE);
  file_part *p = malloc(sizeof *p);
  if (!p) return NULL;
  pthread_mutex_lock(&f->lock);
  if (f->lease == UNASKED) ask_for_lease(f);
  char *page = MAP_FAILED;
  if (f->lease == HELD)
    page = mmap(NULL, lead + size, PROT_READ, MAP_PRIVATE, f->descriptor, (off_t)(offset - lead));
  if (page != MAP_FAILED) {
    *p = (file_part){f, page, .size = lead + size};
    ring_append(&f->parts, &p->link);
    f->references++;
    *out_bytes = page + lead;
  }
  pthread_mutex_unlock(&f->lock);
  if (page != MAP_FAILED) return p;
  free(p);
  return NULL;
}

bool mapped_file_is_stale(mapped_file *f) {
  pthread_mutex_lock(&f->lock);
  bool is_stale = f->lease == BROKEN;
  pthread_mutex_unlock(&f->lock);
  return is_stale;
}

void file_part_unmap(file_part *p) {
  mapped_file *f = p->file;
  if (f->process == getpid()) {
    pthread_mutex_lock(&f->lock);
    ring_remove(&p->link);
    pthread_mutex_unlock(&f->lock);
  }
  munmap(p->page, p->size);
  free(p);
  mapped_file_release(f);
}

void mapped_file_release(void *file) {
  mapped_file *f = file;
  if (atomic_fetch_sub(&f->references, 1) != 1) return;
  if (f->has_watcher && f->process == getpid()) {
    pthread_mutex_lock(&f->lock);
    f->lease = ENDING;
    pthread_cond_broadcast(&f->changed);
    pthread_mutex_unlock(&f->lock);
    pthread_join(f->watcher, NULL);
  }
  free(f);
}
