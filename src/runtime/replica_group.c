// In an exchange, each member offers its matrix to the members that read it, and they copy their
// rows straight from it. A member waits only for its readers and its sources, so an all-reduce over
// [[0, 1], [2, 3]] never makes replica 0 wait for replica 2. Members in other MPI ranks get
// messages instead.
#include "runtime/replica_group.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "base/thread.h"
#include "mpi/mpi.h"
#include "runtime/buffer.h"
#include "runtime/stream.h"

enum { CANCEL_POLL_NANOSECONDS = 10000000 };

typedef struct replica_group replica_group;
typedef struct exchange exchange;
typedef enum offer { NO_OFFER, OFFERED, COPYING } offer;

struct replica_member {
  replica_group *group;
  int index;  // in this process

  // Under the group's lock.
  bool has_succeeded, has_left;
  uint64_t stuck_at;        // the group's count of changes when it last had to wait
  const exchange *offered;  // valid while any offer stands
  uint8_t *offers;          // to each member
};

struct replica_group {
  mpi_job *job;   // NULL unless it spans ranks
  int count;      // of members in this process
  int first;      // the first one's number among all
  mpi_work work;  // if it spans ranks
  pthread_mutex_t lock;
  pthread_cond_t changed;
  uint64_t change_count;
  // A member is stuck if it has had to wait since the last change. All stuck or gone is a deadlock.
  int left_count, stuck_count;
  hilo_status *failure;
  replica_member members[];
};

hilo_status *check_replica_count(const hilo_executable *executable, size_t device_count,
                                 bool may_span) {
  size_t wanted = executable->replica_count;
  int ranks = may_span ? mpi_rank_count(executable->device->client->job) : 1;
  if (!wanted || wanted == device_count || wanted == device_count * (size_t)ranks) return NULL;
  return status_new(
      HILO_INVALID,
      "the collectives of @%s are for %zu replica(s), and it was given %zu device(s)%s",
      executable->name, wanted, device_count,
      ranks > 1  ? " on each rank"
      : may_span ? ""
                 : "; hilo_executable_launch_replicas() runs it");
}

// These two need the lock.
static void announce_change(replica_group *g) {
  g->change_count++;
  g->stuck_count = 0;
  g->work.idle = g->left_count;
  g->work.changes++;
  pthread_cond_broadcast(&g->changed);
}

static void note_failure(const replica_member *m, hilo_code code, const char *reason) {
  replica_group *g = m->group;
  if (g->failure) return;
  g->failure = status_new(code, "replica %d failed: %s", g->first + m->index, reason);
  if (g->job) mpi_fail(g->job, hilo_status_message(g->failure));
  announce_change(g);
}

void member_note_outcome(replica_member *member, const hilo_status *status) {
  pthread_mutex_lock(&member->group->lock);
  member->has_succeeded = !status;
  if (status) note_failure(member, hilo_status_code(status), hilo_status_message(status));
  pthread_mutex_unlock(&member->group->lock);
}

static void member_leave(void *member) {
  replica_member *m = member;
  replica_group *g = m->group;
  pthread_mutex_lock(&g->lock);
  if (!m->has_succeeded) note_failure(m, HILO_FAILED, "it was cancelled, or earlier work failed");
  m->has_left = true;
  bool is_last = ++g->left_count == g->count;
  announce_change(g);
  pthread_mutex_unlock(&g->lock);
  if (!is_last) return;
  if (g->job) mpi_work_end(&g->work);
  pthread_cond_destroy(&g->changed);
  pthread_mutex_destroy(&g->lock);
  hilo_status_free(g->failure);
  free(g);
}

hilo_status *replica_group_create(hilo_event *const *runs, size_t device_count) {
  const hilo_executable *executable = runs[0]->job.executable;
  hilo_client *client = executable->device->client;
  replica_group *g =
      client_allocate(client, sizeof *g + device_count * (sizeof *g->members + device_count));
  if (!g) return status_out_of_memory();
  g->job = executable->replica_count > device_count ? client->job : NULL;
  g->count = (int)device_count;
  g->first = mpi_rank(g->job) * g->count;
  if (g->job) mpi_work_begin(g->job, &g->work, g->count, device_count * device_count);
  pthread_mutex_init(&g->lock, NULL);
  pthread_cond_init(&g->changed, NULL);
  uint8_t *offers = (uint8_t *)(g->members + device_count);
  for (int i = 0; i < g->count; i++) {
    g->members[i] = (replica_member){g, i, .offers = offers + (size_t)i * device_count};
    runs[i]->job.release = member_leave;
    runs[i]->job.release_state = &g->members[i];
  }
  return NULL;
}

// One member's part in one exchange.
struct exchange {
  replica_member *member;
  const atomic_int *cancelled;
  int self;  // among all
  const int32_t *routes;
  int process_count, source_count;
  const char *rows;
  char *results;
  size_t size, row_size;  // of `rows`, and of each
  uint64_t kind;          // the same only for replicas that are in the same collective
};

static const int32_t *route_of(const exchange *x, int process) {
  return x->routes + (size_t)process * (size_t)(1 + x->source_count);
}

static size_t offset_for(const exchange *x, int process) {
  return (size_t)route_of(x, process)[0] * x->row_size;
}

static bool is_reader(const exchange *x, int process) {
  for (int i = 1; process != x->self && i <= x->source_count; i++) {
    if (route_of(x, process)[i] == x->self) return true;
  }
  return false;
}

static bool is_local(const replica_group *g, int process) {
  return process >= g->first && process < g->first + g->count;
}

// Waits, with the lock held, for a change that `other` should make.
static hilo_status *wait_for(const exchange *x, const replica_member *other) {
  replica_group *g = other->group;
  if (*x->cancelled) return status_cancelled();
  if (g->failure) return status_copy(g->failure);
  if (other->has_left) {
    return status_new(HILO_FAILED, "replica %d ended without reaching this collective",
                      g->first + other->index);
  }
  g->stuck_count += x->member->stuck_at != g->change_count;
  x->member->stuck_at = g->change_count;
  g->work.idle = g->stuck_count + g->left_count;
  if (g->stuck_count + g->left_count == g->count) {
    return status_new(HILO_FAILED, "the replicas wait for each other in different collectives");
  }
  condition_wait(&g->changed, &g->lock, clock_now() + CANCEL_POLL_NANOSECONDS);
  return NULL;
}

// Called with the lock held. It lets go of the lock while it copies.
static hilo_status *take_row(const exchange *x, replica_member *source, char *out_row) {
  replica_group *g = source->group;
  uint8_t *mine = &source->offers[x->member->index];
  while (*mine != OFFERED) RETURN_IF_ERROR(wait_for(x, source));
  const exchange *theirs = source->offered;
  if (theirs->size != x->size || theirs->row_size != x->row_size || theirs->kind != x->kind) {
    return status_new(HILO_FAILED, "replicas %d and %d have reached different collectives", x->self,
                      g->first + source->index);
  }
  *mine = COPYING;
  pthread_mutex_unlock(&g->lock);
  memcpy(out_row, theirs->rows + offset_for(x, x->self), x->row_size);
  pthread_mutex_lock(&g->lock);
  *mine = NO_OFFER;
  announce_change(g);
  return NULL;
}

// Tells apart the pairs of members on two ranks, and the launches that are in flight at once.
static uint64_t tag_of(const replica_group *g, int sender, int receiver) {
  return g->work.first_tag + (uint64_t)(sender % g->count * g->count + receiver % g->count);
}

static hilo_status *exchange_with_ranks(const exchange *x) {
  replica_group *g = x->member->group;
  mpi_message *messages = calloc((size_t)x->process_count + x->source_count, sizeof *messages);
  if (!messages) return status_out_of_memory();
  size_t count = 0;
  for (int i = 0; i < x->source_count; i++) {
    int p = route_of(x, x->self)[1 + i];
    if (p < 0 || is_local(g, p)) continue;
    messages[count++] = (mpi_message){
        p / g->count,        tag_of(g, p, x->self), false, x->results + i * x->row_size,
        .size = x->row_size, .kind = x->kind};
  }
  for (int p = 0; p < x->process_count; p++) {
    if (is_local(g, p) || !is_reader(x, p)) continue;
    messages[count++] = (mpi_message){
        p / g->count,        tag_of(g, x->self, p), true, (char *)x->rows + offset_for(x, p),
        .size = x->row_size, .kind = x->kind};
  }
  hilo_status *status = mpi_transfer(g->job, &g->work, messages, count, x->cancelled);
  free(messages);
  return status;
}

static hilo_status *run_exchange(const exchange *x) {
  replica_member *m = x->member;
  replica_group *g = m->group;
  pthread_mutex_lock(&g->lock);
  m->offered = x;
  for (int i = 0; i < g->count; i++) m->offers[i] = is_reader(x, g->first + i) ? OFFERED : NO_OFFER;
  announce_change(g);
  pthread_mutex_unlock(&g->lock);
  hilo_status *status = g->job ? exchange_with_ranks(x) : NULL;

  pthread_mutex_lock(&g->lock);
  for (int i = 0; !status && i < x->source_count; i++) {
    int p = route_of(x, x->self)[1 + i];
    if (p == x->self || !is_local(g, p)) continue;
    status = take_row(x, &g->members[p - g->first], x->results + i * x->row_size);
  }
  for (int i = 0; i < g->count; i++) {
    while (!status && m->offers[i] == OFFERED) status = wait_for(x, &g->members[i]);
    while (m->offers[i] == COPYING) condition_wait(&g->changed, &g->lock, NEVER);
    m->offers[i] = NO_OFFER;
  }
  pthread_mutex_unlock(&g->lock);
  return status;
}

// Any program can name the call, so its operands are checked.
static bool read_exchange(const hilo_custom_call *call, const device_run *run, exchange *x) {
  if (call->operand_count != 2 || call->result_count != 1) return false;
  hilo_shape rows = call->operand_shapes[0], routes = call->operand_shapes[1];
  hilo_shape results = call->result_shapes[0];
  if (rows.rank != 2 || routes.rank != 2 || results.rank != 2 || routes.dtype != HILO_I32 ||
      rows.dtype != results.dtype || rows.dims[1] != results.dims[1] ||
      routes.dims[0] != (int64_t)run->executable->replica_count ||
      routes.dims[1] != 1 + results.dims[0] || results.dims[0] > routes.dims[0]) {
    return false;
  }
  *x = (exchange){.member = run->member,
                  .cancelled = run->cancelled,
                  .self = run->member->group->first + run->member->index,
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

hilo_status *exchange_rows(void *state, const hilo_custom_call *call) {
  const device_run *run = state;
  exchange x;
  if (!run || !run->member) {
    return status_new(HILO_UNSUPPORTED, "only the replicas of Hilo's own devices exchange arrays");
  }
  if (!read_exchange(call, run, &x)) return status_new(HILO_INVALID, "its operands do not fit");
  if (!x.row_size) return NULL;
  for (int i = 0; i < x.source_count; i++) {
    int p = route_of(&x, x.self)[1 + i];
    char *row = x.results + i * x.row_size;
    if (p < 0) memset(row, 0, x.row_size);
    if (p == x.self) memcpy(row, x.rows + offset_for(&x, p), x.row_size);
  }
  return run_exchange(&x);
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
