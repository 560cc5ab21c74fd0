/*
 * Finds the timestamps, pauses and losses in a chunk: the places where it is cut into pieces.
 * For each chunk, call timestamp_scan_start_chunk() and then timestamp_scan_feed() repeatedly.
 */
#pragma once

#include "etm/etm4.h"
#include "etm/opencsd.h"

/* As `ahead`: no timestamp has been found after the cut yet. */
#define UNDATED UINT16_MAX

struct cut {
	uint32_t at; /* the low bits of an offset in the chunk */

	enum __attribute__((packed)) {
		CUT_TIME,  /* after a timestamp that changes the time or follows a restart */
		CUT_PAUSE, /* a restart: before trace is turned on again */
		CUT_LOSS,  /* a restart: after an overflow or a bad packet */
	} kind;

	uint16_t ahead; /* a restart has the value of the next timestamp, this many bytes on */
	uint64_t timestamp;
};

struct timestamp_scan {
	VEC(struct cut) cuts; /* ascending; the caller removes those it is done with */
	uint32_t scanned;     /* the low bits of the offset that it goes on from */

	/* private */
	struct opencsd *packets; /* for ETMv3 and PTM */
	uint32_t earliest;	 /* where their next cut can be */
	struct etm4_grammar grammar;
	uint64_t *rows; /* the automaton, for ETMv4 and ETE */
	bool synced, dated;
	uint64_t timestamp; /* the last one cut at */
	uint64_t base;	    /* what the next is compressed against */
};

/* The scan must not move once made. It finds nothing for a source without timestamps. */
void timestamp_scan_init(struct timestamp_scan *scan, const struct source_record *source);
void timestamp_scan_free(struct timestamp_scan *scan);
void timestamp_scan_start_chunk(struct timestamp_scan *scan);

/* Scans some of the bytes, which start at `scanned`. Returns false if it needs more to go on. */
bool timestamp_scan_feed(struct timestamp_scan *scan, struct bytes bytes);
