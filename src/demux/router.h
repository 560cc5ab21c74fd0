/*
 * Gives each run its source, and writes it. The HW_ID record that says whose a trace ID is can come
 * after the bytes, from another CPU's ring, so runs wait for it, in order.
 */
#pragma once

#include "base/spill.h"
#include "base/vec.h"
#include "demux/sources.h"
#include "demux/writer.h"

/* In place of a trace ID: the source is the CPU's own. */
#define ID_OF_CPU 0xff

struct unrouted_run {
	struct run run;
	int32_t cpu; /* that drained the buffer */
	uint8_t id;
	bool one_thread; /* the run's thread holds for every CPU's bytes, and not just that one's */
};

struct waiting_run {
	struct unrouted_run run;
	struct spilled bytes;
	uint64_t round;
};

/* Starts zeroed but for the first three members. */
struct router {
	struct run_writer *writer;
	struct source_table *sources;
	struct spill *spill;
	bool expects_ids;    /* the recording's format has HW_ID records */
	bool ids_final;	     /* no more will come, so nothing waits */
	struct error *error; /* the spill's first failure, which cost a run; the caller's to free */

	/* private */
	FIFO(struct waiting_run) waiting;
	uint64_t waiting_bytes, round;
	bool finishing;
};

/* The bytes are not needed after the call. */
void router_send(struct router *router, const struct unrouted_run *unrouted, struct bytes bytes);

/* Call it when an ID has been confirmed. */
void router_retry(struct router *router);

/* Stops waiting for IDs that are overdue. Returns a time that the runs still waiting follow. */
uint64_t router_end_round(struct router *router);

/* Sends all that waits, and frees the router. */
void router_finish(struct router *router);
