/* What timeline.c makes of calls, for the two formats that write it. */
#pragma once

#include "base/output.h"
#include "base/table.h"

enum timeline_track_kind {
	TRACK_CALLS, /* of a thread */
	/* Of a thread: the time that it was off its CPU, and its exceptions and gaps. */
	TRACK_STATE,
	TRACK_CPU,
};

struct timeline_track {
	/* Flow with no thread has numbers above any of Linux. A CPU's `tid` is its number. */
	struct timeline_track_key {
		int32_t pid, tid;
		uint32_t kind;
	} key;
	const char *name;

	/* private */
	bool described;
	char phase;	 /* of its latest B or E; 0 before a stream's first */
	uint64_t latest; /* the time of that */
	uint64_t shift;	 /* keeps a later stream's events after those of an earlier one */
	uint64_t stopped_at;
	const char *stopped_by; /* NULL until the thread has run in this stream */
};

/* Times are in nanoseconds. A track's B and E events nest, and come in the order of time. */
struct timeline_event {
	uint64_t time;
	uint64_t duration; /* of X */
	const char *name;  /* equal names are mostly one pointer, and last until finish() */
	uint32_t track;	   /* its index */
	char phase;	   /* as in Trace Event JSON: B begins, E ends, X is whole, i an instant */
	bool has_gap;	   /* of E: a gap lies within the call */
};

/* A writer's own state. */
struct timeline_file {
	struct output *out;
	struct table names; /* of struct timeline_name */
	bool has_events;
	byte_vec packet;
};

struct timeline_name {
	const char *name;
	char *spelling; /* NULL until the writer sets it; it is freed with the file */
};

struct timeline_writer {
	size_t max_events; /* that a viewer loads with ease */
	void (*start)(struct timeline_file *file);

	/* Before a track's first event, and again if its name changes. */
	void (*describe)(struct timeline_file *file, uint32_t index,
			 const struct timeline_track *track);
	void (*write)(struct timeline_file *file, const struct timeline_event *event,
		      const struct timeline_track *track);
	void (*finish)(struct timeline_file *file);
};

extern const struct timeline_writer trace_event_writer, perfetto_writer;
