// MPI cannot cancel a send, so it could still read a caller's buffer after a failure. It therefore
// gets that buffer only once both ranks are in the transfer, when either can bring it to an end:
//
// 1. The sender sends a header with the message's kind and size, from memory that the job owns. A
//    small message follows its header at once (the eager protocol). A header that MPI still holds
//    at a failure is never freed.
// 2. For a large message, the receiver posts its buffer and answers "clear to send". Only then does
//    the sender hand its own buffer to MPI (the rendezvous protocol).
//
// Ranks also send each other notices: short control messages, under a tag of their own.
#include "mpi/mpi.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/thread.h"
#include "mpi/launcher.h"
#include "mpi/library.h"

enum { NOTICE_TAG = 0, EAGER_LIMIT = 1 << 14, LONGEST_PIECE = 1 << 30 };

// In nanoseconds. A thread spins for SPIN_TIME, and then sleeps for NAP between polls. GRACE is the
// time allowed for a message to arrive after a notice that was sent later.
enum { SPIN_TIME = 2000000, NAP = 200000, GRACE = 1000000000 };

typedef struct mpi_header {
  uint64_t kind, size;
  char data[];  // the message itself, if it is within EAGER_LIMIT
} header;

// Goes round the ring of ranks to detect a deadlock, as in distributed termination detection. A
// rank passes it on only if its part of the work has ended or is blocked.
typedef struct token {
  uint64_t work;     // the work's first tag, which identifies it
  uint64_t changes;  // the sum of mpi_work.changes over the ranks passed so far
  int origin;        // the rank that sent it round
} token;

// Short enough for any transport to send it without waiting for the receiver.
typedef struct notice {
  enum { STOPPING, LEAVING, FAILING, TOKEN, CLEAR_TO_SEND } kind;
  union {
    char reason[224];
    token token;
    uint64_t tag;  // of the message that may now be sent
  };
} notice;

// A thread in mpi_transfer().
typedef struct waiter {
  mpi_work *work;  // or NULL
  mpi_message *messages;
  size_t count;
  struct waiter *next;
} waiter;

typedef struct peer {
  int64_t left_at;  // when its LEAVING notice came, or 0
  bool has_failed;
} peer;

struct mpi_job {
  mpi_library mpi;

  pthread_mutex_t lock;  // held for each call of MPI, and guards the fields below
  hilo_status *failure;  // once it is set, MPI is never called again
  uint64_t next_tag;
  mpi_work *works;  // that have begun and not ended
  waiter *waiters;
  bool is_stopping, has_left, has_finished;  // the last two: mpi_leave() has begun, and ended
  int left_count;
  peer peers[];
};

hilo_status *mpi_join(mpi_job **out_job) {
  *out_job = NULL;
  bool is_parallel = false;
  RETURN_IF_ERROR(find_launch(&is_parallel));
  if (!is_parallel) return NULL;
  mpi_library mpi = {0};
  RETURN_IF_ERROR(mpi_library_start(&mpi));
  if (mpi.rank_count == 1) return refuse_launch();
  mpi_job *j = calloc(1, sizeof *j + (size_t)mpi.rank_count * sizeof *j->peers);
  if (!j) return status_out_of_memory();
  j->mpi = mpi;
  pthread_mutex_init(&j->lock, NULL);
  *out_job = j;
  return NULL;
}

int mpi_rank(const mpi_job *job) { return job ? job->mpi.rank : 0; }
int mpi_rank_count(const mpi_job *job) { return job ? job->mpi.rank_count : 1; }

// From here to mpi_fail(), the lock is held.

static void tell(mpi_job *j, int rank, notice n) {
  if (!j->failure) j->mpi.Send(&n, sizeof n, j->mpi.byte, rank, NOTICE_TAG, j->mpi.ranks);
}

static void tell_all(mpi_job *j, notice n) {
  for (int rank = 0; rank < j->mpi.rank_count; rank++) {
    if (rank != j->mpi.rank) tell(j, rank, n);
  }
}

// Returns the rank that sent the next notice, or -1 if none has come.
static int take_notice(mpi_job *j, notice *out_notice) {
  const mpi_library *mpi = &j->mpi;
  mpi_status from = {0};
  int found = 0;
  if (mpi->Iprobe(MPI_ANY_RANK, NOTICE_TAG, mpi->ranks, &found, &from) || !found) return -1;
  *out_notice = (notice){FAILING, .reason = "its message was lost"};
  mpi->Recv(out_notice, sizeof *out_notice, mpi->byte, from.source, NOTICE_TAG, mpi->ranks, NULL);
  j->peers[from.source].has_failed |= out_notice->kind == FAILING;
  return from.source;
}

#define FOR_EACH_MESSAGE(m, w) \
  for (mpi_message *m = (w)->messages; m < (w)->messages + (w)->count; m++)

// Waits until MPI is done with the callers' buffers in one direction. A receive ends by being
// cancelled or filled, and a send by being received or by news that its receiver has failed.
static void settle(mpi_job *j, bool outgoing) {
  for (const waiter *w = j->waiters; w; w = w->next) {
    FOR_EACH_MESSAGE(m, w) {
      if (m->stage != STAGE_PIECE || m->is_outgoing != outgoing) continue;
      if (!outgoing) j->mpi.Cancel(&m->request);
      for (int is_done = 0; !j->mpi.Test(&m->request, &is_done, &(mpi_status){0}) && !is_done &&
                            !(outgoing && j->peers[m->peer].has_failed);) {
        if (outgoing) take_notice(j, &(notice){0});
        sched_yield();
      }
    }
  }
}

// Fails the job, and consumes the status. Receives are ended before the other ranks are told, since
// those then stop waiting for their sends to this one.
static void give_up(mpi_job *j, hilo_status *status) {
  if (j->failure) {
    hilo_status_free(status);
    return;
  }
  notice n = {.kind = FAILING};
  snprintf(n.reason, sizeof n.reason, "%s", hilo_status_message(status));
  settle(j, false);
  tell_all(j, n);
  settle(j, true);
  j->failure = status;
}

// Messages.

static void require_reached(mpi_job *j, const mpi_message *m, int error) {
  if (!error) return;
  give_up(j, status_new(HILO_FAILED, "a message between ranks %d and %d was lost", j->mpi.rank,
                        m->peer));
}

static void require_alike(mpi_job *j, const mpi_message *m, bool are_alike) {
  if (are_alike) return;
  give_up(j,
          status_new(HILO_FAILED,
                     "ranks %d and %d have reached different collectives, or arrays of different "
                     "types: all ranks must do the same work",
                     j->mpi.rank, m->peer));
}

static size_t eager_size(const mpi_message *m) { return m->size <= EAGER_LIMIT ? m->size : 0; }

static size_t piece_size(const mpi_message *m) {
  return m->size - m->done < LONGEST_PIECE ? m->size - m->done : LONGEST_PIECE;
}

static int tag_of(const mpi_job *j, const mpi_message *m) {
  return NOTICE_TAG + 1 + (int)(m->tag % (uint64_t)j->mpi.largest_tag);
}

static void post(mpi_job *j, mpi_message *m, void *data, size_t size, mpi_stage stage) {
  const mpi_library *mpi = &j->mpi;
  int tag = tag_of(j, m);
  int error = m->is_outgoing
                  ? mpi->Isend(data, (int)size, mpi->byte, m->peer, tag, mpi->ranks, &m->request)
                  : mpi->Irecv(data, (int)size, mpi->byte, m->peer, tag, mpi->ranks, &m->request);
  if (!error) m->stage = stage;
  require_reached(j, m, error);
}

// The receiver probes first, so that a header of another size is an error and not an overflow.
static void post_header(mpi_job *j, mpi_message *m) {
  size_t size = sizeof(header) + eager_size(m);
  if (!m->is_outgoing) {
    mpi_status offer = {0};
    int has_come = 0;
    require_reached(j, m, j->mpi.Iprobe(m->peer, tag_of(j, m), j->mpi.ranks, &has_come, &offer));
    if (has_come) require_alike(j, m, offer.bytes == size);
    if (!has_come || j->failure) return;
  }
  m->header = malloc(size);
  if (!m->header) {
    give_up(j, status_out_of_memory());
    return;
  }
  *m->header = (header){m->kind, m->size};
  if (m->is_outgoing) memcpy(m->header->data, m->data, eager_size(m));
  post(j, m, m->header, size, STAGE_HEADER);
}

static void post_piece(mpi_job *j, mpi_message *m) {
  if (m->is_outgoing && !m->is_clear_to_send) return;
  m->is_clear_to_send = false;
  post(j, m, (char *)m->data + m->done, piece_size(m), STAGE_PIECE);
  if (!m->is_outgoing) tell(j, m->peer, (notice){CLEAR_TO_SEND, .tag = m->tag});
}

static void finish_header(mpi_job *j, mpi_message *m) {
  require_alike(j, m, m->header->kind == m->kind && m->header->size == m->size);
  if (!m->is_outgoing) memcpy(m->data, m->header->data, eager_size(m));
  m->done = eager_size(m);
  free(m->header);
}

static void test_request(mpi_job *j, mpi_message *m) {
  int is_done = 0, error = j->mpi.Test(&m->request, &is_done, &(mpi_status){0});
  if (!is_done && !error) return;
  mpi_stage stage = m->stage;
  m->stage = STAGE_PAUSE;
  require_reached(j, m, error);
  if (error) return;
  if (stage == STAGE_HEADER) {
    finish_header(j, m);
  } else {
    m->done += piece_size(m);
  }
}

// Takes a message a step further. Returns false if it waits for the other end to reach it.
static bool step(mpi_job *j, mpi_message *m) {
  mpi_stage before = m->stage;
  if (m->stage == STAGE_NEW) post_header(j, m);
  if (m->stage == STAGE_PAUSE) post_piece(j, m);
  if (j->failure || m->stage == STAGE_NEW || m->stage == STAGE_PAUSE) return false;
  test_request(j, m);
  return !m->is_outgoing || before != STAGE_HEADER || m->stage != STAGE_HEADER;
}

typedef enum progress { FINISHED, MOVING, WAITING } progress;

static progress advance(mpi_job *j, const waiter *w) {
  bool is_finished = true, is_moving = false;
  FOR_EACH_MESSAGE(m, w) {
    if (m->done < m->size && !j->failure) is_moving |= step(j, m);
    is_finished &= m->done == m->size;
  }
  if (is_moving && w->work) w->work->changes++;
  return is_finished ? FINISHED : is_moving ? MOVING : WAITING;
}

static void note_clear_to_send(const mpi_job *j, int rank, uint64_t tag) {
  for (const waiter *w = j->waiters; w; w = w->next) {
    FOR_EACH_MESSAGE(m, w) {
      m->is_clear_to_send |= m->is_outgoing && m->peer == rank && m->tag == tag;
    }
  }
}

// Deadlocks. There is one if a token comes back twice, a while apart, with the same count of
// changes.

static mpi_work *find_work(const mpi_job *j, uint64_t first_tag) {
  mpi_work *work = j->works;
  while (work && work->first_tag != first_tag) work = work->next;
  return work;
}

static bool is_stuck(mpi_job *j, const mpi_work *work) {
  int idle = work->idle;
  for (const waiter *w = j->waiters; w; w = w->next) {
    idle += w->work == work && advance(j, w) == WAITING;
  }
  return idle >= work->members;
}

static void pass_token_on(mpi_job *j, token c) {
  const mpi_work *work = find_work(j, c.work);
  if (work ? !is_stuck(j, work) : c.work >= j->next_tag && !j->has_left) return;
  if (work) c.changes += work->changes;
  tell(j, (j->mpi.rank + 1) % j->mpi.rank_count, (notice){TOKEN, .token = c});
}

static void finish_round(mpi_job *j, token c) {
  mpi_work *work = find_work(j, c.work);
  if (!work || !is_stuck(j, work)) return;
  if (!work->token_at || work->token_changes != c.changes + work->changes) {
    work->token_changes = c.changes + work->changes;
    work->token_at = clock_now();
  } else if (clock_now() - work->token_at > GRACE) {
    give_up(j, status_new(HILO_FAILED,
                          "rank %d waits in a collective that another rank has skipped, or has "
                          "reached a different one in place of: all ranks must do the same work",
                          j->mpi.rank));
  }
}

// Waiting.

static void read_notices(mpi_job *j) {
  notice n;
  for (int rank; !j->failure && (rank = take_notice(j, &n)) >= 0;) {
    switch (n.kind) {
      case STOPPING: j->is_stopping = true; break;
      case CLEAR_TO_SEND: note_clear_to_send(j, rank, n.tag); break;
      case TOKEN: (n.token.origin == j->mpi.rank ? finish_round : pass_token_on)(j, n.token); break;
      case LEAVING:
        j->left_count++;
        j->peers[rank].left_at = clock_now();
        break;
      default:
        give_up(j, status_new(HILO_FAILED, "rank %d failed: %.*s", rank, (int)sizeof n.reason,
                              n.reason));
    }
  }
}

// Yields or sleeps, by how long the wait has lasted, and releases the lock meanwhile.
static void pause_since(mpi_job *j, int64_t start) {
  pthread_mutex_unlock(&j->lock);
  if (clock_now() - start < SPIN_TIME) {
    sched_yield();
  } else {
    nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
  }
  pthread_mutex_lock(&j->lock);
}

static void require_peers_present(mpi_job *j, const waiter *w) {
  FOR_EACH_MESSAGE(m, w) {
    int64_t left_at = j->peers[m->peer].left_at;
    if (m->done == m->size || !left_at || clock_now() - left_at <= GRACE) continue;
    give_up(j, status_new(HILO_FAILED, "rank %d left while rank %d waited for it", m->peer,
                          j->mpi.rank));
  }
}

// The pause between tokens grows, so that few pile up at a rank that is busy for hours.
static void await(mpi_job *j, const waiter *w, const atomic_int *cancelled) {
  int64_t moved_at = clock_now(), patience = GRACE;
  for (progress p; (p = advance(j, w)) != FINISHED && !j->failure;) {
    if (p == MOVING) {
      moved_at = clock_now();
      patience = GRACE;
    } else {
      require_peers_present(j, w);
    }
    if (w->work && clock_now() - moved_at > patience) {
      pass_token_on(j, (token){w->work->first_tag, .origin = j->mpi.rank});
      patience += GRACE / 2 + patience / 4;
    }
    read_notices(j);
    if (cancelled && *cancelled) give_up(j, status_new(HILO_CANCELLED, "the run was cancelled"));
    pause_since(j, moved_at);
  }
}

void mpi_fail(mpi_job *job, const char *reason) {
  pthread_mutex_lock(&job->lock);
  give_up(job, status_new(HILO_FAILED, "%s", reason));
  pthread_mutex_unlock(&job->lock);
}

hilo_status *mpi_transfer(mpi_job *job, mpi_work *work, mpi_message *messages, size_t count,
                          const atomic_int *cancelled) {
  pthread_mutex_lock(&job->lock);
  waiter w = {work, messages, count, job->waiters};
  job->waiters = &w;
  await(job, &w, cancelled);
  waiter **link = &job->waiters;
  while (*link != &w) link = &(*link)->next;
  *link = w.next;
  hilo_status *status = status_copy(job->failure);
  pthread_mutex_unlock(&job->lock);
  return status;
}

void mpi_work_begin(mpi_job *job, mpi_work *work, int members, uint64_t tag_count) {
  pthread_mutex_lock(&job->lock);
  *work = (mpi_work){job, job->next_tag, .members = members, .next = job->works};
  job->next_tag += tag_count;
  job->works = work;
  pthread_mutex_unlock(&job->lock);
}

// Work may end a moment after its results are known, and so after the rank has left.
static void unlock_or_free(mpi_job *job) {
  bool is_unused = job->has_finished && !job->works;
  pthread_mutex_unlock(&job->lock);
  if (!is_unused) return;
  pthread_mutex_destroy(&job->lock);
  hilo_status_free(job->failure);
  free(job);
}

void mpi_work_end(mpi_work *work) {
  mpi_job *job = work->job;
  pthread_mutex_lock(&job->lock);
  mpi_work **link = &job->works;
  while (*link != work) link = &(*link)->next;
  *link = work->next;
  unlock_or_free(job);
}

void mpi_ask_to_stop(mpi_job *job) {
  pthread_mutex_lock(&job->lock);
  if (!job->is_stopping) tell_all(job, (notice){.kind = STOPPING});
  job->is_stopping = true;
  pthread_mutex_unlock(&job->lock);
}

bool mpi_should_stop(mpi_job *job) {
  pthread_mutex_lock(&job->lock);
  read_notices(job);
  bool stops = job->is_stopping || job->failure;
  pthread_mutex_unlock(&job->lock);
  return stops;
}

// `mpirun` ends a job in which a process exits without MPI_Finalize, as it should after a failure.
void mpi_leave(mpi_job *job) {
  int is_finalized = 0;  // by the host
  pthread_mutex_lock(&job->lock);
  job->mpi.Finalized(&is_finalized);
  job->has_left = true;
  if (!is_finalized) tell_all(job, (notice){.kind = LEAVING});
  for (int64_t start = clock_now();
       !is_finalized && !job->failure && job->left_count < job->mpi.rank_count - 1;) {
    read_notices(job);
    pause_since(job, start);
  }
  if (job->mpi.finalizes && !is_finalized && !job->failure) job->mpi.Finalize();
  if (!job->failure) job->failure = status_new(HILO_FAILED, "this rank has left its job");
  job->has_finished = true;
  unlock_or_free(job);
}
