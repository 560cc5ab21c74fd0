/*
 * Gathers blocks and flow into frames. A block must be defined before a step or mark that names it
 * is written. Nothing here fails: the output keeps its own error.
 */
#pragma once

#include "stream/flow.h"

/* This many steps can be loaded past those given to flow_write_steps(). */
#define FLOW_STEP_SLACK 32

struct flow_writer {
	struct output *out;

	/* private */
	uint32_t block_count;
	byte_vec blocks;
	VEC(struct mark) marks;
	uint8_t *steps;
	size_t step_count;
};

void flow_writer_init(struct flow_writer *writer, struct output *out);

/* Drops what has not been flushed. */
void flow_writer_free(struct flow_writer *writer);

/* Call it before writing another frame that must follow the flow so far. */
void flow_flush(struct flow_writer *writer);

/* Defines the next block. `code` is read only with BLOCK_HAS_CODE. */
void flow_write_block(struct flow_writer *writer, const struct block_definition *block,
		      const uint8_t *code);

/* For a stage that copies BLOCKS and RESET frames itself: there are now `count` blocks. */
void flow_set_block_count(struct flow_writer *writer, uint32_t count);
void flow_write_reset(struct flow_writer *writer);

/* Ignores the mark's count of steps. */
void flow_write_mark(struct flow_writer *writer, struct mark mark);
void flow_write_steps(struct flow_writer *writer, uint16_t source, const uint32_t *steps,
		      size_t count);
