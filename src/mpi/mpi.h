// The ranks of a parallel job, which reach each other through Open MPI. Its library is loaded only
// in such a job.
//
// Nothing here waits inside MPI, so a rank that fails or leaves is an error for those that wait for
// it, and not a hang. After a failure the job is of no more use. Any threads may call at once.
#ifndef HILO_MPI_MPI_H
#define HILO_MPI_MPI_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

typedef struct mpi_job mpi_job;

// `*out_job` is NULL if this process is not one of several ranks: see mpi/launcher.h.
hilo_status *mpi_join(mpi_job **out_job);

// Waits until every rank has left, unless one has failed, and frees the job.
void mpi_leave(mpi_job *job);

// A NULL job is one rank.
int mpi_rank(const mpi_job *job);
int mpi_rank_count(const mpi_job *job);

// Which MPI request of a message is pending: none yet, the header's, none while it waits for the
// other rank, or that of a piece of the data.
typedef enum mpi_stage { STAGE_NEW, STAGE_HEADER, STAGE_PAUSE, STAGE_PIECE } mpi_stage;

typedef struct mpi_message {
  int peer;
  uint64_t tag;
  bool is_outgoing;
  void *data;
  size_t size;
  uint64_t kind;  // what it is for; the job fails if the two ends differ in this or in the size

  // These start as zeros, and are for the transfer.
  mpi_stage stage;
  bool is_clear_to_send;
  size_t done;
  struct mpi_header *header;
  void *request;
} mpi_message;

// One rank's part of a task that all ranks begin in the same order, such as a launch. Its members
// are the threads that take part. If every member on every rank has ended or is waiting for
// another, that is a deadlock, and the job fails instead of hanging.
typedef struct mpi_work {
  mpi_job *job;
  uint64_t first_tag;  // of those that no other recent work has

  // The caller keeps these up to date.
  atomic_int idle;           // members that have ended, or can only wait for others of this rank
  _Atomic uint64_t changes;  // grows whenever a member lets another go on

  int members;
  uint64_t token_changes;  // the sum that the deadlock token last brought back
  int64_t token_at;        // when it first brought that sum
  struct mpi_work *next;
} mpi_work;

// `*work` stays where it is until it has ended.
void mpi_work_begin(mpi_job *job, mpi_work *work, int members, uint64_t tag_count);
void mpi_work_end(mpi_work *work);

// Sends and receives all at once, and waits. `work` is that of which this thread is a member; it
// and `cancelled` may be NULL. However it ends, nothing touches the data afterwards.
hilo_status *mpi_transfer(mpi_job *job, mpi_work *work, mpi_message *messages, size_t count,
                          const atomic_int *cancelled);

// Tells every rank that this one has failed.
void mpi_fail(mpi_job *job, const char *reason);

// Asks every rank to wind up; and whether any has asked that, or has failed.
void mpi_ask_to_stop(mpi_job *job);
bool mpi_should_stop(mpi_job *job);

#endif
