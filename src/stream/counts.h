/*
 * COUNTS frames. A partial profile is a stream with STAGE_PROFILE that holds a RECORDING record,
 * and then for each binary its IMAGE, SYMBOL and LINE records and its COUNTS frames. A binary that
 * was recorded under several paths has an IMAGE record for each, with one build ID; none names a
 * file. The header has STAGE_SYMBOLIZE if there are functions, and STAGE_LINES if there are also
 * rows and the functions that never ran. Blocks may be absent.
 *
 * A frame is a header and an array of entries, all of one kind and one image. An entry is a row of
 * little-endian 64-bit words: first its key, then values. Entries with the same key and binary are
 * one, and their counts add up. Places are offsets in the image, as enum image_kind defines them.
 * A writer sorts binaries by path and entries by place, so that equal profiles are equal bytes; a
 * reader relies on no order, skips kinds that it does not know, and ignores further words.
 */
#pragma once

#include "stream/frame.h"

enum counts_kind {
	COUNTS_RANGES,
	COUNTS_BRANCHES,
	COUNTS_CONDITIONS,
	COUNTS_SEGMENTS,
	COUNTS_FUNCTIONS,
	COUNTS_ROWS,
	COUNTS_BLOCKS, /* ranges that also end at untaken branches, as simpleperf's do */
	COUNTS_RETURNS,
	COUNTS_CYCLES,
	COUNTS_TIME,
	COUNTS_GAPS,
	COUNTS_KIND_COUNT
};

struct counts_header {
	uint32_t image;
	uint16_t kind;
	uint16_t entry_size; /* in bytes: a multiple of 8 */
};

/*
 * Instructions that ran one after another, from a branch target to the next taken branch. An
 * exception, a pause, a gap and the edge of an image also begin and end a range.
 */
struct counts_range {
	uint64_t first, last; /* key: where its first and its last instruction begin */
	uint64_t count;
};

/* The end of a branch that lies in another image, or in none. */
#define COUNTS_OUTSIDE UINT64_MAX

/* A taken branch whose target the trace shows. One between two images is listed for each. */
struct counts_branch {
	uint64_t from, to; /* key */
	uint64_t count;
};

/* A conditional branch. One that never ran is listed if there are rows. */
struct counts_condition {
	uint64_t offset; /* key */
	uint64_t taken, untaken;
};

enum {
	SEGMENT_EXECUTABLE = 1 << 0,
	SEGMENT_MOVABLE = 1 << 1, /* the file is position-independent (ET_DYN) */
};

/*
 * A PT_LOAD segment, with its size in the file; or a section of a module, with its offset in the
 * file as its address. All of it is the key.
 */
struct counts_segment {
	uint64_t offset, size, address, flags;
};

/*
 * A function was called `entries` less `loops` times. Symbol 0 stands for all of the image's code
 * that has none, and its entries are the calls into that code. A function that is only inlined has
 * the offset COUNTS_OUTSIDE.
 */
struct counts_function {
	uint64_t symbol; /* key: a SYMBOL's ID, which stands for its offset and linkage name */
	uint64_t line;	 /* the ID of the LINE where it begins, or 0; not a count */
	uint64_t instructions;
	uint64_t entries; /* how often its first instruction ran */
	uint64_t loops;	  /* how often it jumped back there */
};

/* Code that was compiled from a line, whether or not it ran. All of it is the key. */
struct counts_row {
	uint64_t offset, size;
	uint64_t line; /* a LINE's ID, which stands for its file and number */
};

/*
 * COUNTS_RETURNS: how often a return led to an offset. COUNTS_CYCLES and COUNTS_TIME: what a
 * function took, by its symbol; a profile has at most one of the two.
 */
struct counts_amount {
	uint64_t key;
	uint64_t amount;
};

/* In image 0: the streams had gaps for this reason. */
struct counts_gap {
	uint64_t reason; /* key: an enum gap */
};

struct counts {
	struct counts_header header;
	const uint8_t *entries; /* aligned to 8 */
	size_t count;
};

/* Checks the sizes, and no IDs. A frame of an unknown kind comes back with no entries. */
struct error *counts_parse(const struct frame *frame, struct counts *counts);

static inline const void *counts_entry(const struct counts *counts, size_t index)
{
	return counts->entries + index * counts->header.entry_size;
}

/* Takes an array of the kind's struct, and writes as many frames as that needs. */
void counts_write(struct output *out, uint32_t image, enum counts_kind kind, const void *entries,
		  size_t count);
