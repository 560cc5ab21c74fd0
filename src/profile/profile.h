/*
 * Exact counts, by binary and offset. Nothing here refers to a stream, so any number of them add
 * up, wherever they loaded a binary. stream/counts.h says what each count means.
 */
#pragma once

#include "base/table.h"
#include "flow/share.h"
#include "stream/counts.h"
#include "stream/record.h"

/* All strings of a profile are among its names. */
struct profile_line {
	const char *file; /* NULL if it is not known */
	uint64_t number;
};

struct profile_function {
	struct profile_function_key {
		uint64_t offset;
		const char *linkage_name; /* "" for all the code that has no symbol */
	} key;
	const char *name;
	uint64_t size;
	struct profile_line line;
	uint64_t instructions, entries, loops;
	uint64_t weight; /* the profile's cycles or nanoseconds */
};

struct profile_row {
	uint64_t offset, size;
	struct profile_line line;
};

/* The images that have one build ID, or else no build ID and one path. */
struct profile_binary {
	uint8_t kind;
	uint8_t build_id[MAX_BUILD_ID];
	size_t build_id_size;
	VEC(const char *) paths; /* as recorded; sorted */
	struct table ranges, branches, conditions, segments, functions, rows, blocks, returns;
};

typedef VEC(struct profile_binary *) binary_vec;

struct profile {
	uint32_t stages;    /* that every input has been through */
	bool has_blocks;    /* false if a partial profile came without them */
	enum weight weight; /* what is counted beside instructions; set it before any input */
	uint64_t gaps;	    /* a bit for each enum gap that was seen */
	binary_vec binaries;
	struct names names;

	/* private */
	struct table index;
};

void profile_init(struct profile *profile);
void profile_free(struct profile *profile);

/* These find or add. A binary stays where it is; a function may move when the next is added. */
struct profile_binary *profile_binary(struct profile *profile, const struct image_record *image);
struct profile_function *profile_function(struct profile *profile, struct profile_binary *binary,
					  const struct symbol_record *symbol);

/* Where inputs disagree, the same line wins in whatever order they come. */
void function_set_line(struct profile_function *function, struct profile_line line);

static inline uint64_t function_calls(const struct profile_function *function)
{
	return subtract_saturating(function->entries, function->loops);
}

static inline const char *binary_path(const struct profile_binary *binary)
{
	return binary->paths.items[0];
}

static inline bool profile_has_losses(const struct profile *profile)
{
	return profile->gaps & ~(UINT64_C(1) << GAP_FILTERED);
}

/* As image_is_named(), for any of its paths. NULL names every binary. */
bool binary_is_named(const struct profile_binary *binary, const char *name);

/* Sorts the binaries and their tables for output. After this nothing can be found or added. */
void profile_sort(struct profile *profile);
