// A member offers its matrix to those who read it, and they copy their rows straight from it. It
// waits only for them and for its own sources, so separate groups do not hold each other up.
// Members on other ranks get messages instead.
#include "runtime/team.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "base/thread.h"
#include "mpi/mpi.h"
#include "runtime/buffer.h"
#include "runtime/stream.h"

enum { CANCEL_POLL_NANOSECONDS = 10000000 };

typedef enum offer { NO_OFFER, OFFERED, COPYING } offer;

struct team_member {
  team *team;
  int index;  // in this process

  // Under the team's lock.
  bool has_succeeded, has_left;
  uint64_t stuck_at;  // the team's count of changes when it last had to wait
  const char *rows;
  size_t size, row_size;
  uint64_t kind;
  uint8_t *offers;  // to each member
};

struct team {
  mpi_job *job;   // NULL unless it spans ranks
  int count;      // of members in this process
  int first;      // the first one's number among all
  mpi_work work;  // if it spans ranks
  pthread_mutex_t lock;
  pthread_cond_t changed;
  uint64_t change_count;
  int left_count, stuck_count;  // the stuck have found nothing to do since the last change
  hilo_status *failure;
  team_member members[];
};

hilo_status *check_replica_count(const hilo_executable *executable, size_t device_count,
                                 bool may_span) {
  size_t wanted = executable->replica_count;
  int ranks = may_span ? mpi_rank_count(executable->device->client->job) : 1;
  if (!wanted || wanted == device_count || wanted == device_count * (size_t)ranks) return NULL;
  return status_new(
      HILO_INVALID,
      "the collectives of @%s are for %zu replica(s), and it was given %zu device(s)%s",
      hilo_signature_name(executable->signature), wanted, device_count,
      ranks > 1  ? " on each rank"
      : may_span ? ""
                 : "; hilo_executable_launch_replicas() runs it");
}

hilo_status *team_new(const hilo_executable *executable, size_t device_count, team **out_team) {
  hilo_client *client = executable->device->client;
  team *t = client_allocate(client, sizeof *t + device_count * (sizeof *t->members + device_count));
  if (!t) return status_out_of_memory();
  t->job = executable->replica_count > device_count ? client->job : NULL;
  t->count = (int)device_count;
  t->first = mpi_rank(t->job) * t->count;
  if (t->job) mpi_work_begin(t->job, &t->work, t->count, device_count * device_count);
  pthread_mutex_init(&t->lock, NULL);
  pthread_cond_init(&t->changed, NULL);
  uint8_t *offers = (uint8_t *)(t->members + device_count);
  for (int i = 0; i < t->count; i++) {
    t->members[i] = (team_member){t, i, .offers = offers + (size_t)i * device_count};
  }
  *out_team = t;
  return NULL;
}

team_member *team_member_at(team *t, size_t index) { return &t->members[index]; }

// These two need the lock.
static void announce_change(team *t) {
  t->change_count++;
  t->stuck_count = 0;
  t->work.idle = t->left_count;
  t->work.changes++;
  pthread_cond_broadcast(&t->changed);
}

static void note_failure(const team_member *m, hilo_code code, const char *reason) {
  team *t = m->team;
  if (t->failure) return;
  t->failure = status_new(code, "replica %d failed: %s", t->first + m->index, reason);
  if (t->job) mpi_fail(t->job, hilo_status_message(t->failure));
  announce_change(t);
}

void team_note_outcome(team_member *member, const hilo_status *status) {
  pthread_mutex_lock(&member->team->lock);
  member->has_succeeded = !status;
  if (status) note_failure(member, hilo_status_code(status), hilo_status_message(status));
  pthread_mutex_unlock(&member->team->lock);
}

void team_leave(void *member) {
  team_member *m = member;
  team *t = m->team;
  pthread_mutex_lock(&t->lock);
  if (!m->has_succeeded) note_failure(m, HILO_FAILED, "it was cancelled, or earlier work failed");
  m->has_left = true;
  bool is_last = ++t->left_count == t->count;
  announce_change(t);
  pthread_mutex_unlock(&t->lock);
  if (!is_last) return;
  if (t->job) mpi_work_end(&t->work);
  pthread_cond_destroy(&t->changed);
  pthread_mutex_destroy(&t->lock);
  hilo_status_free(t->failure);
  free(t);
}

// One member's part in one exchange.
typedef struct transfer {
  team_member *member;
  const atomic_int *cancelled;
  int self;  // among all
  const int32_t *routes;
  int process_count, source_count;
  const char *rows;
  char *results;
  size_t size, row_size;  // of `rows`, and of each
  uint64_t kind;          // the same only for replicas that are in the same collective
} transfer;

static const int32_t *route_of(const transfer *x, int process) {
  return x->routes + (size_t)process * (size_t)(1 + x->source_count);
}

static size_t offset_for(const transfer *x, int process) {
  return (size_t)route_of(x, process)[0] * x->row_size;
}

static bool is_reader(const transfer *x, int process) {
  for (int i = 1; process != x->self && i <= x->source_count; i++) {
    if (route_of(x, process)[i] == x->self) return true;
  }
  return false;
}

static bool is_local(const team *t, int process) {
  return process >= t->first && process < t->first + t->count;
}

// Waits, with the lock held, for a change that `other` should make.
static hilo_status *wait_for(const transfer *x, const team_member *other) {
  team *t = other->team;
  if (*x->cancelled) return status_new(HILO_CANCELLED, "the run was cancelled");
  if (t->failure) return status_copy(t->failure);
  if (other->has_left) {
    return status_new(HILO_FAILED, "replica %d ended without reaching this collective",
                      t->first + other->index);
  }
  t->stuck_count += x->member->stuck_at != t->change_count;
  x->member->stuck_at = t->change_count;
  t->work.idle = t->stuck_count + t->left_count;
  if (t->stuck_count + t->left_count == t->count) {
    return status_new(HILO_FAILED, "the replicas wait for each other in different collectives");
  }
  condition_wait(&t->changed, &t->lock, clock_now() + CANCEL_POLL_NANOSECONDS);
  return NULL;
}

// With the lock held, but for the copying.
static hilo_status *take_row(const transfer *x, team_member *source, char *out_row) {
  team *t = source->team;
  uint8_t *mine = &source->offers[x->member->index];
  while (*mine != OFFERED) RETURN_IF_ERROR(wait_for(x, source));
  if (source->size != x->size || source->row_size != x->row_size || source->kind != x->kind) {
    return status_new(HILO_FAILED, "replicas %d and %d have reached different collectives", x->self,
                      t->first + source->index);
  }
  *mine = COPYING;
  pthread_mutex_unlock(&t->lock);
  memcpy(out_row, source->rows + offset_for(x, x->self), x->row_size);
  pthread_mutex_lock(&t->lock);
  *mine = NO_OFFER;
  announce_change(t);
  return NULL;
}

// Tells apart the pairs of members on two ranks, and the launches that are in flight at once.
static uint64_t tag_of(const team *t, int sender, int receiver) {
  return t->work.first_tag + (uint64_t)(sender % t->count * t->count + receiver % t->count);
}

static hilo_status *trade_with_ranks(const transfer *x) {
  team *t = x->member->team;
  mpi_message *messages = calloc((size_t)x->process_count + x->source_count, sizeof *messages);
  if (!messages) return status_out_of_memory();
  size_t count = 0;
  for (int i = 0; i < x->source_count; i++) {
    int p = route_of(x, x->self)[1 + i];
    if (p < 0 || is_local(t, p)) continue;
    messages[count++] = (mpi_message){
        p / t->count,        tag_of(t, p, x->self), false, x->results + i * x->row_size,
        .size = x->row_size, .kind = x->kind};
  }
  for (int p = 0; p < x->process_count; p++) {
    if (is_local(t, p) || !is_reader(x, p)) continue;
    messages[count++] = (mpi_message){
        p / t->count,        tag_of(t, x->self, p), true, (char *)x->rows + offset_for(x, p),
        .size = x->row_size, .kind = x->kind};
  }
  hilo_status *status = mpi_work_transfer(&t->work, messages, count, x->cancelled);
  free(messages);
  return status;
}

static hilo_status *trade(const transfer *x) {
  team_member *m = x->member;
  team *t = m->team;
  pthread_mutex_lock(&t->lock);
  m->rows = x->rows;
  m->size = x->size;
  m->row_size = x->row_size;
  m->kind = x->kind;
  for (int i = 0; i < t->count; i++) m->offers[i] = is_reader(x, t->first + i) ? OFFERED : NO_OFFER;
  announce_change(t);
  pthread_mutex_unlock(&t->lock);
  hilo_status *status = t->job ? trade_with_ranks(x) : NULL;

  pthread_mutex_lock(&t->lock);
  for (int i = 0; !status && i < x->source_count; i++) {
    int p = route_of(x, x->self)[1 + i];
    if (p == x->self || !is_local(t, p)) continue;
    status = take_row(x, &t->members[p - t->first], x->results + i * x->row_size);
  }
  for (int i = 0; i < t->count; i++) {
    while (!status && m->offers[i] == OFFERED) status = wait_for(x, &t->members[i]);
    while (m->offers[i] == COPYING) condition_wait(&t->changed, &t->lock, NEVER);
    m->offers[i] = NO_OFFER;
  }
  pthread_mutex_unlock(&t->lock);
  return status;
}

// Any program can name the call, so its operands are checked.
static bool read_transfer(const hilo_custom_call *call, const device_run *run, transfer *x) {
  if (call->operand_count != 2 || call->result_count != 1) return false;
  hilo_shape rows = call->operand_shapes[0], routes = call->operand_shapes[1];
  hilo_shape results = call->result_shapes[0];
  if (rows.rank != 2 || routes.rank != 2 || results.rank != 2 || routes.dtype != HILO_I32 ||
      rows.dtype != results.dtype || rows.dims[1] != results.dims[1] ||
      routes.dims[0] != (int64_t)run->executable->replica_count ||
      routes.dims[1] != 1 + results.dims[0] || results.dims[0] > routes.dims[0]) {
    return false;
  }
  *x = (transfer){.member = run->member,
                  .cancelled = run->cancelled,
                  .self = run->member->team->first + run->member->index,
                  .routes = call->operands[1],
                  .process_count = (int)routes.dims[0],
                  .source_count = (int)results.dims[0],
                  .rows = call->operands[0],
                  .results = call->results[0],
                  .size = shape_size(rows),
                  .row_size = (size_t)rows.dims[1] * hilo_dtype_size(rows.dtype),
                  .kind = hash_bytes(rows.dtype, call->config, call->config_size)};
  for (int p = 0; p < x->process_count; p++) {
    if (route_of(x, p)[0] < 0 || route_of(x, p)[0] >= rows.dims[0]) return false;
  }
  for (int i = 1; i <= x->source_count; i++) {
    if (route_of(x, x->self)[i] >= x->process_count) return false;
  }
  return true;
}

hilo_status *team_exchange(void *state, const hilo_custom_call *call) {
  const device_run *run = state;
  transfer x;
  if (!run || !run->member) {
    return status_new(HILO_UNSUPPORTED, "only the replicas of Hilo's own devices exchange arrays");
  }
  if (!read_transfer(call, run, &x)) return status_new(HILO_INVALID, "its operands do not fit");
  if (!x.row_size) return NULL;
  for (int i = 0; i < x.source_count; i++) {
    int p = route_of(&x, x.self)[1 + i];
    char *row = x.results + i * x.row_size;
    if (p < 0) memset(row, 0, x.row_size);
    if (p == x.self) memcpy(row, x.rows + offset_for(&x, p), x.row_size);
  }
  return trade(&x);
}

static void leave_job(void *client) {
  mpi_job *ranks = atomic_exchange(&((hilo_client *)client)->job, NULL);
  if (ranks) mpi_leave(ranks);
}

static void join_job(arena *scratch, void *state) {
  (void)scratch;
  hilo_client *client = state;
  mpi_job *ranks = NULL;
  if (!client->job) fail_if(mpi_join(&ranks));
  if (!ranks) return;
  client->job = ranks;
  arena_defer(&client->arena, leave_job, client);
}

hilo_status *hilo_client_join(hilo_client *client, int *out_rank, int *out_rank_count) {
  REQUIRE_ARGUMENT(client);
  REQUIRE_ARGUMENT(out_rank);
  REQUIRE_ARGUMENT(out_rank_count);
  RETURN_IF_ERROR(client_attempt(client, join_job, client));
  *out_rank = mpi_rank(client->job);
  *out_rank_count = mpi_rank_count(client->job);
  return NULL;
}

// Releasing the client is not enough: queued work holds it too, and may outlast the process.
void hilo_client_leave(hilo_client *client) {
  if (!client || !client->job) return;
  streams_drain(client);
  leave_job(client);
}
