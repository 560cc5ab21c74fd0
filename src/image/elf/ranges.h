/* Finds the innermost of many address ranges, which may nest: symbols, scopes, known code. */
#pragma once

#include "base/vec.h"

struct range {
	uint64_t start, end;
	uint64_t value;
	size_t outer; /* private: the index, plus one, of a range that is open at its start */
};

typedef VEC(struct range) range_vec;

/* Ignores an empty range. */
void ranges_add(range_vec *ranges, uint64_t start, uint64_t end, uint64_t value);

/* Call it after the last ranges_add(). Of equal ranges, that with the higher value is inside. */
void ranges_index(range_vec *ranges);

/* NULL if none holds the address. Lowers `until` to where the answer may next change. */
const struct range *ranges_find(const range_vec *ranges, uint64_t address, uint64_t *until);
