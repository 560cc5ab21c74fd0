/*
 * Shares cycle counts and time among the instructions that they date, in whole numbers.
 *
 * A cycle count is for its source's instructions since the count before. The time from one
 * timestamp of a source to its next is for the instructions between them, in proportion to their
 * cycles where those are counted. Both are known only afterwards, so a sharer holds flow back, and
 * gives it to its visitor later, in the stream's order. The shares of cycles add up to the counts.
 *
 * Call sharer_init(), give every frame to sharer_add(), and then call sharer_finish() and
 * sharer_free().
 */
#pragma once

#include "stream/flow_reader.h"

enum weight {
	WEIGHT_INSTRUCTIONS,
	WEIGHT_CYCLES,
	WEIGHT_TIME,
};

#define WEIGHT_COUNT (WEIGHT_TIME + 1)

/* Up to a NULL. */
extern const char *const weight_names[];

/* Whether the trace gives that weight. The catalog knows by the stream's first flow. */
bool weight_is_known(const struct catalog *catalog, enum weight weight);

/* If it does not, an error that names the option of perf record that would. */
struct error *weight_check(const struct catalog *catalog, enum weight weight);

/* What an array of steps took. Times are in nanoseconds. */
struct share {
	uint64_t instructions, cycles;
	uint64_t time, duration;
};

/* The part of `amount` that falls to the first `done` of `total`. */
static inline uint64_t share_of(uint64_t amount, uint64_t done, uint64_t total)
{
	if (done >= total || !amount)
		return amount;
	if (likely((amount | done) <= UINT32_MAX))
		return amount * done / total;
	return (uint64_t)((unsigned __int128)amount * done / total);
}

struct sharer {
	struct flow_reader reader; /* for its catalog; its time and tracks run ahead */

	/*
	 * The caller may set it before any flow, which then passes at once, and `now` stays zero.
	 */
	bool bypassed;

	/*
	 * Of the steps or mark that the visitor is being given. A mark has a time. It has cycles
	 * only if it is MARK_NO_PATH, or MARK_CYCLES, which is passed on just for cycles that no
	 * instruction is left to take. A shard's lead-in has neither cycles nor duration.
	 */
	struct share now;

	/* private */
	uint64_t stream_time;
	const struct flow_visitor *visitor;
	void *self;
	VEC(struct held_flow) held;
	size_t first_held; /* the ones before it have been passed on */
	VEC(uint32_t) steps;
	VEC(uint32_t) counts; /* of instructions, by block: far less to cache than the catalog */
	VEC(struct shared_source) sources;
};

/* The sharer must stay where it is. */
void sharer_init(struct sharer *sharer, uint32_t stages, const struct flow_visitor *visitor,
		 void *self);

/* Fails as flow_read() does. */
struct error *sharer_add(struct sharer *sharer, const struct frame *frame,
			 const struct record *record);

/* The stream's own time for the flow that the visitor is being given, bypassed or not. */
static inline uint64_t sharer_stream_time(const struct sharer *sharer)
{
	return sharer->bypassed ? sharer->reader.time : sharer->stream_time;
}

/* Passes on what is still held. */
void sharer_finish(struct sharer *sharer);
void sharer_free(struct sharer *sharer);
