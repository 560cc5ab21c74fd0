/* Filters a decoded stream. Each stretch of flow that is removed becomes one gap. */
#pragma once

#include "filter/criteria.h"

struct sieve;

struct sieve *sieve_new(const struct criteria *criteria, uint32_t stages, struct output *out);
struct error *sieve_add(struct sieve *sieve, const struct frame *frame,
			const struct record *record);

/* Writes what is held, and frees the sieve. */
void sieve_finish(struct sieve *sieve);
