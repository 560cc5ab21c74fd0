/*
 * Finds the timestamps, pauses and losses in a chunk: the places where it is cut into pieces.
 * For each chunk, call timestamp_scan_start_chunk() and then timestamp_scan_feed() repeatedly.
 *
 * A timestamp holds only the bits that changed, so a damaged one spoils all up to the next sync.
 * When the time steps back, the cuts that had run ahead become losses, back to `confirmed` and no
 * further than TIMESTAMP_REACH bytes.
 */
#pragma once

#include "etm/etm4.h"
#include "etm/opencsd.h"

/* As `ahead`: no timestamp has been found after the cut yet. */
#define UNDATED UINT16_MAX

#define TIMESTAMP_REACH 0x7fff

struct cut {
	uint32_t at; /* the low bits of an offset in the chunk */

	enum __attribute__((packed)) {
		CUT_TIME,  /* after a timestamp that changes the time or follows a restart */
		CUT_PAUSE, /* a restart: before trace is turned on again */
		CUT_LOSS,  /* a restart: after an overflow, a bad packet or a damaged timestamp */
	} kind;

	uint16_t ahead; /* a restart has the value of the next timestamp, this many bytes on */
	uint64_t timestamp;
};

/* A thread that the trace names, and the first timestamp after that. */
struct thread_timestamp {
	int32_t tid;
	uint64_t timestamp;
};

struct timestamp_scan {
	VEC(struct cut) cuts; /* ascending; the caller removes those it is done with */
	uint32_t scanned;     /* the low bits of the offset that it goes on from */

	uint32_t confirmed; /* likewise: cuts before this stay as they are */

	bool notes_threads; /* set by the caller, who also empties `threads` */
	VEC(struct thread_timestamp) threads;

	/* private */
	struct opencsd *packets; /* for ETMv3 and PTM */
	uint32_t earliest;	 /* where their next cut can be */
	struct etm4_grammar grammar;
	uint64_t *rows; /* the automaton, for ETMv4 and ETE */
	bool synced, dated, wraps, tid_in_vmid;
	int32_t tid;	    /* that was named since the last timestamp, or NONE */
	uint64_t floor;	    /* the last timestamp before `confirmed` */
	uint64_t timestamp; /* the last one cut at */
	uint64_t base;	    /* what the next is compressed against */
};

/* Whether the source's timestamps have 48 bits. */
bool timestamps_wrap(const struct source_record *source);

/* The scan must not move once made. It finds nothing for a source without timestamps. */
void timestamp_scan_init(struct timestamp_scan *scan, const struct source_record *source);
void timestamp_scan_free(struct timestamp_scan *scan);
void timestamp_scan_start_chunk(struct timestamp_scan *scan);

/* Scans some of the bytes, which start at `scanned`. Returns false if it needs more to go on. */
bool timestamp_scan_feed(struct timestamp_scan *scan, struct bytes bytes);

/* Ends a chunk. `next` is the first timestamp of the source's next one, or 0. */
void timestamp_scan_end_chunk(struct timestamp_scan *scan, uint64_t next);

/* Ignores the timestamps of the cuts from `first` up to `good`, and gives them that one's. */
void cuts_skip_to(struct cut *first, const struct cut *good);
