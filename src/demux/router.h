/*
 * Gives each run its source. The HW_ID record that says whose a trace ID is can come after the
 * bytes, from another CPU's ring, so runs wait for it, in order.
 */
#pragma once

#include "base/fifo.h"
#include "demux/sources.h"
#include "demux/stash.h"
#include "demux/writer.h"

/* As a parcel's ID: the source is the CPU's own. */
#define ID_OF_CPU 0xff

/* A run whose source is still to be found. */
struct parcel {
	struct run run;
	int32_t cpu; /* that drained the buffer */
	uint8_t id;
	bool one_thread; /* the run's thread holds for every CPU's bytes, and not just that one's */
};

struct waiting_parcel {
	struct parcel parcel;
	struct stashed bytes;
	uint64_t round;
};

struct router {
	struct writer *writer;
	struct sources *sources;
	struct stash *stash;
	bool expects_ids; /* by the recording's format */
	bool impatient;	  /* no more IDs will be confirmed */

	/* private */
	FIFO(struct waiting_parcel) waiting;
	uint64_t waiting_bytes, round;
};

void router_send(struct router *router, const struct parcel *parcel, struct bytes bytes);

/* Call it when an ID has been confirmed. */
void router_retry(struct router *router);

/* Stops waiting for IDs that are overdue. Returns true if no run waits any more. */
bool router_end_round(struct router *router);

/* Sends all that waits, and frees the router. */
void router_finish(struct router *router);
