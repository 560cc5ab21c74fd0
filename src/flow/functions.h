/* The functions that stacks are made of. Their IDs outlast a stream, and are alike in the next. */
#pragma once

#include "base/table.h"
#include "stream/catalog.h"

struct stack_function {
	/*
	 * Code with no symbol is named by its binary and the offset at which flow entered it, as in
	 * gzip+0x3a40. The set owns both strings, and equal ones are one pointer.
	 */
	struct function_key {
		const char *name, *binary;
	} key;
	const char *linkage_name; /* may be empty */
	bool is_stub, in_linker;  /* of a PLT; the dynamic linker */
	uint32_t name_id;	  /* from 0; the same for functions of one name */
};

/* A zeroed set is empty. IDs count from 1. */
struct functions {
	struct table entries;

	/* private */
	struct table calls; /* by name */
	struct names strings;
};

/* The ID of a function in an image; an inlined one has no linkage name. */
uint32_t functions_add(struct functions *functions, const struct image_record *image,
		       const char *name, const char *linkage_name);

/* The ID of the code at an offset in an image, where there is no symbol. */
uint32_t functions_add_unnamed(struct functions *functions, const struct image_record *image,
			       uint64_t offset);

void functions_free(struct functions *functions);

/* Valid until a function is added. */
static inline const struct stack_function *function_at(const struct functions *functions,
						       uint32_t id)
{
	return (const struct stack_function *)functions->entries.entries + id - 1;
}

static inline const char *function_name(const struct functions *functions, uint32_t id)
{
	return function_at(functions, id)->key.name;
}

struct named_calls {
	const char *name;
	uint64_t count;
};

/* Counts a call, and returns its number among those of the function's name, from 1. */
static inline uint64_t functions_count_call(struct functions *functions, uint32_t id)
{
	struct named_calls *calls = functions->calls.entries;

	return ++calls[function_at(functions, id)->name_id].count;
}

/* How many calls of the function's name have been counted. */
static inline uint64_t functions_calls(const struct functions *functions, uint32_t id)
{
	const struct named_calls *calls = functions->calls.entries;

	return calls[function_at(functions, id)->name_id].count;
}
