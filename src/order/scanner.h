/* Finds the places where a chunk is cut into pieces. */
#pragma once

#include "etm/opencsd.h"

struct cut {
	uint32_t at; /* the low bits of an offset in the chunk */

	enum __attribute__((packed)) {
		CUT_TIME, /* after a timestamp that differs from the last, or that follows a restart
			   */
		CUT_PAUSE, /* before trace is turned on again */
		CUT_LOSS,  /* after an overflow */
	} kind;

	/* A restart's time is that of the next timestamp, this far on; UNDATED until it is seen. */
	uint16_t ahead;
	uint64_t timestamp;
};

#define UNDATED UINT16_MAX

struct scanner {
	VEC(struct cut) cuts; /* the user removes those it is done with */

	uint32_t scanned; /* the low bits of the offset that it goes on from */

	/* private */
	struct opencsd *packets; /* for ETMv3 and PTM */
	uint32_t earliest;	 /* where their next cut can be */
	struct etm4_grammar grammar;
	struct skimmer *skimmer; /* for ETMv4 and ETE */
	bool synced, dated;
	uint64_t timestamp; /* the last one cut at */
	uint64_t base;	    /* what the next is compressed against */
};

/* A scanner for a source without timestamps finds nothing. It must not move once made. */
void scanner_init(struct scanner *scanner, const struct source_record *source);
void scanner_start_chunk(struct scanner *scanner);

/*
 * Takes bytes that start at `scanned`, and goes some way into them. Returns false if it needs more
 * of them to go any further.
 */
bool scanner_scan(struct scanner *scanner, struct bytes bytes);
void scanner_free(struct scanner *scanner);
