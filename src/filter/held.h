/*
 * Counted copies of blocks and tasks, which outlive a reset or a new definition of their IDs, and
 * can be defined again in the output under new ones.
 */
#pragma once

#include "base/table.h"
#include "stream/catalog.h"
#include "stream/flow_writer.h"

/* The first member of a held block or task. */
struct held {
	size_t references;
	uint32_t id; /* in the output; 0 until it is defined there */
};

struct holdings {
	const struct catalog *catalog;

	/* private */
	VEC(struct held *) blocks, tasks; /* by ID in the input */
	struct table regions;		  /* of the output */
	VEC(struct held *) defined;	  /* its blocks */
	VEC(struct span) spans;		  /* not yet written */
	size_t code_size;
	uint32_t task_count;
};

void holdings_init(struct holdings *holdings, const struct catalog *catalog);
void holdings_free(struct holdings *holdings);

/* These return a new reference; NULL for ID 0. */
struct held *hold_block(struct holdings *holdings, uint32_t id);
struct held *hold_task(struct holdings *holdings, uint32_t id);

static inline void held_release(struct held *held)
{
	if (held && !--held->references)
		free(held);
}

/* The input's IDs are about to lose their meaning. */
void holdings_forget_blocks(struct holdings *holdings);
void holdings_forget_task(struct holdings *holdings, uint32_t id);

/*
 * Definitions are written in batches of up to HELD_BATCH blocks. An ID holds from the end of its
 * batch to the beginning of the next. The define functions take NULL.
 */
#define HELD_BATCH 1024
void holdings_begin_batch(struct holdings *holdings, struct flow_writer *writer);
void holdings_define_block(struct holdings *holdings, struct held *held,
			   struct flow_writer *writer);
void holdings_define_task(struct holdings *holdings, struct held *held, struct flow_writer *writer);
void holdings_end_batch(struct holdings *holdings, struct flow_writer *writer);

static inline uint32_t held_id(const struct held *held)
{
	return held ? held->id : 0;
}
