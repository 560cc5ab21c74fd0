/* Follows a recording's records once it is known how it was made. */
#pragma once

#include "demux/events.h"
#include "demux/queue.h"

struct session {
	struct demux *demux;
	const struct events *events;
	bool timed, per_thread, snapshot;
	bool traced;	      /* there was an AUX or AUXTRACE record */
	struct error *damage; /* the first record that had to be skipped */

	/* private */
	struct table queues;
	VEC(int32_t) watched; /* the owners of all queues that are not idle */
	size_t waiting_records;
	struct moment now;
	uint64_t latest_before; /* at the end of the last round */
	uint32_t position;	/* of the record in its round */
	int32_t trace_owner;	/* these two say where an AUXTRACE record's next bytes go */
	int64_t trace_offset;
};

/* The caller then sets how the recording was made. */
void session_init(struct session *session, struct demux *demux, const struct events *events);

bool session_wants(uint32_t type);
struct error *session_record(struct session *session, const struct perf_record *record);
struct error *session_trace(struct session *session, struct bytes slice, bool last);

/* Passes on all that waits, frees the session, and returns its damage. */
struct error *session_finish(struct session *session);

/* Returns false if the record is too short. */
bool auxtrace_parse(struct bytes body, struct perf_auxtrace *auxtrace);
