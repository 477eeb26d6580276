// A replica group: the replicas of one launch, one on each device. Every collective is lowered to
// exchanges of rows among its members (see transform/collectives/collectives.h).
#ifndef HILO_RUNTIME_REPLICA_GROUP_H
#define HILO_RUNTIME_REPLICA_GROUP_H

#include "runtime/event.h"
#include "runtime/executable.h"

// Refuses to run a program on `device_count` devices if its collectives are for another number.
// With `may_span`, the devices of the client's other ranks count too.
hilo_status *check_replica_count(const hilo_executable *executable, size_t device_count,
                                 bool may_span);

// Makes a member of each prepared run, for a count that passed the check. A member is its job's
// `release_state`, and leaves when the job is released. The group lasts until each has left.
hilo_status *replica_group_create(hilo_event *const *runs, size_t device_count);

// If a member fails, or leaves before its success is noted, the others fail rather than wait for
// it.
void member_note_outcome(replica_member *member, const hilo_status *status);

// The custom call EXCHANGE_TARGET. Its state is the device_run, or NULL on a device that runs no
// replica groups.
hilo_custom_function exchange_rows;

#endif
