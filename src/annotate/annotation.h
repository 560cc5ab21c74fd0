/*
 * Counts each instruction of some functions, over any number of symbolized streams.
 *
 * Read the streams with annotation_reading, then call annotation_write() and annotation_free().
 */
#pragma once

#include "flow/disasm.h"
#include "flow/share.h"
#include "image/debug_info.h"
#include "stream/reader.h"

/* Strings are among the annotation's names. */
struct annotated_instruction {
	uint64_t offset; /* in the image; the key */
	uint64_t count, taken, cycles;
	struct site site; /* its address is the one that the file links it at, if there is a file */
	const char *text; /* NULL until its stream has ended */
	const char *file; /* NULL if its line is not known */
	uint32_t line;
	uint8_t it_state;
	bool is_conditional;
};

struct annotated_function {
	struct annotated_key {
		const char *name;
		const char *identity; /* the binary's build ID, or else its path */
		uint64_t offset;
	} key;
	const char *binary;
	uint64_t size;
	uint64_t count, cycles; /* of all its instructions */
	struct table instructions;
	uint32_t image; /* in the current stream, if it ran there; or 0 */
};

struct wanted_function {
	const char *name;
	bool ran;
};

/* Set the first two members, and zero the rest. */
struct annotation {
	VEC(struct wanted_function)
	wanted;		    /* with none, the busiest function of the first stream */
	const char *binary; /* NULL for any */

	struct table functions;
	struct names names;
	bool has_cycles, has_losses;

	/* private, for one stream */
	struct sharer sharer;
	bool has_flow, shares;
	struct image_files *image_files;
	VEC(uint64_t) runs;    /* by step */
	VEC(uint64_t) cycles;  /* by block */
	VEC(size_t) by_symbol; /* a function's index plus one; SIZE_MAX if it is not wanted */
};

/* Its `self` is an annotation. */
extern const struct stream_handler annotation_reading;

/* Busiest first. After this no stream can be read. Fails if a wanted function never ran. */
struct error *annotation_write(struct annotation *annotation, struct output *out, bool json);
void annotation_free(struct annotation *annotation);
