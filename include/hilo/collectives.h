// Programs that run as several replicas at once, and exchange arrays: see docs/collectives.md.
//
// hilo_executable_launch_replicas() runs them. Every replica must reach the same collectives in the
// same order. Each has a derivative, which is that of the sum of all the replicas' results.
#ifndef HILO_COLLECTIVES_H
#define HILO_COLLECTIVES_H

#include "hilo/builder.h"
#include "hilo/client.h"

// Says how many replicas the program has, before the functions below are used. The default is 1.
HILO_API void hilo_builder_set_replicas(hilo_builder *b, int count);

// The replica's number, from 0, as a scalar of HILO_U32.
HILO_API hilo_value hilo_replica_id(hilo_builder *b);

// The sum of every replica's `x`, added in the replicas' order.
HILO_API hilo_value hilo_all_sum(hilo_builder *b, hilo_value x);

// Every replica's `x`, joined along `axis`.
HILO_API hilo_value hilo_all_gather(hilo_builder *b, hilo_value x, int axis);

// Cuts that sum along `axis` into an equal part for each replica, and gives this one's.
HILO_API hilo_value hilo_sum_scatter(hilo_builder *b, hilo_value x, int axis);

// Cuts `x` along `split_axis` into a part for each replica, and joins the parts that this one is
// sent along `join_axis`.
HILO_API hilo_value hilo_all_to_all(hilo_builder *b, hilo_value x, int split_axis, int join_axis);

// Replica r gets the `x` of replica `sources[r]`, or zeros if that is -1. There is a source for
// each replica, and no replica is named twice.
HILO_API hilo_value hilo_permute_replicas(hilo_builder *b, hilo_value x, const int *sources);

// In a process that Open MPI's `mpirun` or `srun --mpi=pmix` started, lets the client's replicas
// reach those of the job's other ranks, each of which must call this too. It fails in one of
// several that another launcher started. Any other process, and any with HILO_MPI=off, is rank 0 of
// 1 and loads no library. A process joins once, and leaves before it ends.
HILO_API hilo_status *hilo_client_join(hilo_client *client, int *out_rank, int *out_rank_count);

// Waits for the client's queued work, and until every rank has left or one has failed. The client
// is then rank 0 of 1. Call it on the thread that joined, while no other launches.
HILO_API void hilo_client_leave(hilo_client *client);

// So that errors name the line of the call: see hilo.h.
#ifdef HILO_CALL
#define hilo_builder_set_replicas(...) HILO_CALL(hilo_builder_set_replicas, __VA_ARGS__)
#define hilo_replica_id(b) HILO_CALL_ON(hilo_replica_id, b)
#define hilo_all_sum(...) HILO_CALL(hilo_all_sum, __VA_ARGS__)
#define hilo_all_gather(...) HILO_CALL(hilo_all_gather, __VA_ARGS__)
#define hilo_sum_scatter(...) HILO_CALL(hilo_sum_scatter, __VA_ARGS__)
#define hilo_all_to_all(...) HILO_CALL(hilo_all_to_all, __VA_ARGS__)
#define hilo_permute_replicas(...) HILO_CALL(hilo_permute_replicas, __VA_ARGS__)
#endif

#endif
