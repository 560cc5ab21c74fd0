/*
 * The maps, task changes and context switches that a listing shows. In a stream they come ahead of
 * the flow around them, so they wait here for their time.
 */
#pragma once

#include "base/table.h"
#include "stream/record.h"

struct listed_event {
	struct record record;
	int32_t pid, tid, cpu;
	char comm[16]; /* as long as the kernel's */
	void *storage; /* private */
};

/* Set what to show, and zero the rest. */
struct listed_events {
	bool maps, tasks, switches;

	/* private */
	struct table names;
	VEC(struct listed_event) waiting;
	size_t next;
};

/* Takes any record. */
void listed_events_add(struct listed_events *events, const struct record *record);

/* The next one, if it is due by `time`; or NULL. It lasts until the next listed_events_add(). */
const struct listed_event *listed_events_next(struct listed_events *events, uint64_t time);
void listed_events_free(struct listed_events *events);
