/*
 * Turns flow into perf's kind of samples. A branch gets its time when its target is known.
 *
 * Call sampler_init(), give every frame of the stream to flow_read() on `reader`, and then call
 * sampler_finish() and sampler_free(). Nothing here fails. A sample is valid during its callback.
 */
#pragma once

#include "flow/branch.h"
#include "flow/itrace.h"
#include "flow/threads.h"
#include "stream/flow_reader.h"

enum sample_kind {
	SAMPLE_BRANCH,
	SAMPLE_INSTRUCTION,
	SAMPLE_RANGE, /* `from` is the first instruction of a block that ran */
	SAMPLE_GAP,   /* `from` is where the flow had got to */
};

/* Who ran, and where. It has no padding. */
struct actor {
	int32_t pid, tid;
	uint32_t task;
	uint16_t source;
	uint16_t context; /* CONTEXT_* */
};

struct past_branch {
	uint64_t from, to;
	uint64_t from_offset, to_offset; /* in their images */
	uint32_t from_image, to_image;
	uint32_t from_symbol, to_symbol;
};

/* A thread's last branches since its flow last broke. */
struct history {
	VEC(struct past_branch) ring;
	size_t newest;
};

/* Age 0 is the newest of `ring.count`. */
static inline const struct past_branch *history_at(const struct history *history, size_t age)
{
	size_t wrap = age > history->newest ? history->ring.count : 0;

	return &history->ring.items[history->newest + wrap - age];
}

struct sample {
	enum sample_kind kind;
	unsigned flags; /* of a branch; a gap's reason */
	struct actor actor;
	struct place from, to;

	/* Of an instruction sample. It stands for `period` instructions. */
	const struct history *history;
	uint64_t period;
};

/* A branch sample in brief: from the end of one block, to another. */
struct branch {
	uint32_t from, to;
};

static inline unsigned branch_flags(const struct catalog *catalog, struct branch branch)
{
	return branch_flags_at(block_branch_flags(&catalog->blocks.items[branch.from]),
			       &catalog->blocks.items[branch.to]);
}

struct sample_client {
	struct itrace itrace;
	bool ranges;

	/* The sample's time is the reader's. */
	void (*sample)(void *self, const struct sample *sample);

	/* May be NULL. Where only branches are sampled, it takes most of them, many at a time. */
	void (*branches)(void *self, const struct actor *actor, const struct branch *branches,
			 size_t count);

	/* If not NULL, it hears of each step and mark before any sample does. */
	const struct flow_visitor *observer;
};

struct sampler {
	struct flow_reader reader; /* give it the stream's frames */

	/* private */
	struct sample_client client;
	void *self;
	unsigned wanted_kinds;
	VEC(struct sampled_source) sources;
	struct thread_table threads;
	struct kept_places kept;
	uint64_t losses; /* gaps so far in which any thread may have run */
};

void sampler_init(struct sampler *sampler, uint32_t stages, const struct sample_client *client,
		  void *self);

/* Samples a source's last instruction, for those of its thread that no sample stands for yet. */
void sampler_end_period(struct sampler *sampler, uint16_t source_id);

/* Stops the flow that a cut stream left running. */
void sampler_finish(struct sampler *sampler);
void sampler_free(struct sampler *sampler);
