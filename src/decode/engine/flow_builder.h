/*
 * Turns a source's elements into steps and marks, and knows whose code the source is running. Both
 * engines feed one, which is why their results can be compared word for word.
 */
#pragma once

#include "decode/blocks/address_cache.h"
#include "decode/engine/flow_buffer.h"
#include "machine/time_bounds.h"

/* All that a follower carries from one packet to the next. It has no padding, to be compared. */
struct flow_builder_state {
	uint64_t next_address; /* while `sequential` */
	uint64_t shown_value;  /* of the last context mark */
	struct change_progress progress;
	int32_t entered_tid;
	int32_t traced_tid; /* from the trace; NONE until it names one */
	uint32_t gap_index; /* where the loss began, while `skipping` */
	uint8_t context, shown_context;
	bool is_64_bit, has_shown;
	bool running, sequential, skipping;
	bool entering;	  /* the next code that is read is the first since the kernel ran */
	bool interrupted; /* the kernel was entered, and not by a system call that may have mapped
			     code */
	bool host_at_el2, in_guest, level_contradicted;
	bool astray; /* the code is not what ran, and the trace has given no address since */
	uint8_t unused[7];
};

/* What changes with each job. */
struct worker_context {
	struct block_cache *block_cache;
	struct address_cache *cache;
	struct flow_buffer *buffer;
	struct time_bounds bounds;
};

struct flow_builder {
	struct flow_builder_state state;
	struct worker_context place;
	int32_t chunk_tid;
	uint32_t chunk_start; /* an index */
	bool wide_vmid;

	/* These follow from the above; follower_look() works them out. */
	struct viewpoint viewpoint;
	uint32_t view_number;
	uint64_t context_value;
	int32_t tid;
	struct extent extent;
};

/* The source must outlive it. */
void flow_builder_init(struct flow_builder *builder, const struct source_record *source);
void flow_builder_start_chunk(struct flow_builder *builder, int32_t tid, uint32_t index);

/* To be called when the state or the workplace has been set from outside. */
void flow_builder_look(struct flow_builder *builder);

void flow_builder_take_context(struct flow_builder *builder, const struct trace_context *context);

/* To be called before code is read: a return from the kernel may change what is mapped. */
void flow_builder_reach(struct flow_builder *builder, uint64_t address);

/* Whether further steps that link to the last can go straight into the trail. */
static inline bool flow_builder_is_flowing(const struct flow_builder *builder)
{
	const struct flow_builder_state *state = &builder->state;

	return state->running && !state->skipping && !state->entering &&
	       state->shown_value == builder->context_value &&
	       state->shown_context == state->context;
}

/* A piece has ended. If trace was resumed in it, no later mapping came from that system call. */
static inline void flow_builder_pass_time(struct flow_builder *builder)
{
	if (!builder->state.running && builder->place.bounds.precise)
		builder->state.interrupted = true;
}

/* Catches up with steps that were added to the trail so. */
void flow_builder_note_step(struct flow_builder *builder, uint32_t step);

/* `index` is the offset in the chunk of the packet that is the cause. */
void flow_builder_step(struct flow_builder *builder, uint32_t step, uint32_t index);
void flow_builder_unreadable(struct flow_builder *builder, uint32_t location, uint32_t index);
void flow_builder_gap(struct flow_builder *builder, enum gap reason, uint32_t index);
void flow_builder_pause(struct flow_builder *builder);
void flow_builder_mark(struct flow_builder *builder, struct mark mark);

/* Accounts for the bytes lost since the last gap. */
void flow_builder_stop_skipping(struct flow_builder *builder, uint32_t index);

void flow_builder_element(struct flow_builder *builder, const struct element *element);

/* For OpenCSD. It refuses a read at another exception level than the trace's. */
size_t flow_builder_read(struct flow_builder *builder, uint64_t address, int level, void *to,
			 size_t size);
