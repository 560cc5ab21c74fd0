/*
 * A stream's flow, in a form that can be read in either direction: for each step in the order of
 * time, its block, its thread and its call stack. A gap is a step too.
 *
 * Call history_init(), give it every frame, call history_finish(), read it, and call
 * history_free(). It must stay where it is.
 */
#pragma once

#include "flow/stack.h"
#include "gdbserver/paged.h"

#define NO_STEP UINT64_MAX

/* Gaps have the values of enum gap, or this one. */
#define GAP_NO_PATH GAP_COUNT

/* With no gap and no size, it is a location: where a thread stood when its trace ended. */
struct history_block {
	struct history_block_key {
		uint64_t address;
		uint64_t code_digest; /* 0 if the stream does not hold its code */
		uint32_t size, mapping;
		uint32_t isa, gap;
	} key;
	size_t code; /* an index into the history's code */
};

/* An image at one place in memory. */
struct history_mapping {
	struct history_mapping_key {
		uint64_t image;
		uint64_t shift; /* an address less its offset in the image */
	} key;
	uint64_t low, high; /* the addresses of what ran in it */
};

/* A thread, while it runs one program. */
struct history_thread {
	struct history_thread_key {
		uint64_t thread, program;
	} key;
	int32_t pid, tid;
	uint16_t source;
	const char *comm;
	uint64_t first, last; /* steps that it ran; NO_STEP if there are none */
	uint64_t final;	      /* the step of its location, or else `last` */

	/* private */
	VEC(uint32_t) pages; /* that hold steps of it */
	uint32_t mapping, stop_block, stop_frame;
	bool in_gap;
};

/* A thread ran in a mapping. */
struct history_use {
	struct history_use_key {
		uint32_t thread, mapping;
	} key;
	uint64_t last; /* the last step at which it entered it */
};

/* A symbol of the catalog ran in a mapping. */
struct history_symbol {
	struct history_symbol_key {
		uint32_t symbol, mapping;
	} key;
	bool thumb;
};

/* A call. With its callers, it is a stack. */
struct history_frame {
	uint64_t return_address;
	uint32_t caller; /* 0 if that is not known */
	int32_t depth;	 /* one more than the caller's */
};

struct flow_history {
	struct flow_reader flow;		/* its catalog has the images and symbols */
	struct paged step_blocks, step_threads; /* of uint32_t: indices into the tables */
	struct table blocks, mappings, threads, uses, symbols;
	byte_vec code;

	/* private */
	struct spill spill;
	struct paged step_frames, frames;
	VEC(struct history_frame) roots;
	struct recent_frame *recent;
	/* The frame that the current step has left last, if it has a tag. */
	struct stack_frame left;
	struct stacks stacks;
	struct names comms;
	VEC(uint32_t) known_blocks; /* indices plus one, by the stream's block */
	VEC(uint32_t) running;	    /* likewise of threads, by source */
};

void history_init(struct flow_history *history, uint32_t stages);

/* Fails as flow_reader_add() does. What it has taken so far stays good. */
struct error *history_add(struct flow_history *history, const struct frame *frame,
			  const struct record *record);
void history_finish(struct flow_history *history);
void history_free(struct flow_history *history);

/* A failure of the temporary file, or NULL. After one, nothing that is read can be trusted. */
const struct error *history_failure(const struct flow_history *history);

static inline const struct history_block *history_block(const struct flow_history *history,
							size_t index)
{
	return (const struct history_block *)history->blocks.entries + index;
}

static inline struct history_mapping *history_mapping(const struct flow_history *history,
						      size_t index)
{
	return (struct history_mapping *)history->mappings.entries + index;
}

static inline struct history_thread *history_thread(const struct flow_history *history,
						    size_t index)
{
	return (struct history_thread *)history->threads.entries + index;
}

static inline const struct history_block *history_block_at(struct flow_history *history,
							   uint64_t step)
{
	return history_block(history, load32(paged_at(&history->step_blocks, step)));
}

static inline uint32_t history_thread_at(struct flow_history *history, uint64_t step)
{
	return load32(paged_at(&history->step_threads, step));
}

/* The ID of a step's innermost frame, and the frame of an ID: zeroed, if there is no such ID. */
uint32_t history_frame_at(struct flow_history *history, uint64_t step);
struct history_frame history_frame(struct flow_history *history, uint32_t id);

/* A thread's nearest step, from `step` on or from `step` back; or NO_STEP. */
uint64_t history_seek(struct flow_history *history, uint32_t thread, uint64_t step, bool forward);

/* Where the instruction that holds the byte `at` of a block begins, and ends. */
uint32_t history_instruction_start(const struct flow_history *history,
				   const struct history_block *block, uint32_t at);
uint32_t history_instruction_end(const struct flow_history *history,
				 const struct history_block *block, uint32_t at);
