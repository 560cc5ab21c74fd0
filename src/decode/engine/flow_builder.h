/*
 * Turns a source's elements into steps and marks, and knows whose code the source is running. Both
 * engines feed one, which is why their results can be compared word for word.
 *
 * An `index` is the offset in the chunk of the packet that is the cause. Before any element, set
 * `place`, then call flow_builder_start_chunk() and flow_builder_look().
 */
#pragma once

#include "decode/blocks/address_cache.h"
#include "decode/engine/flow_buffer.h"
#include "machine/time_bounds.h"

/* All that a builder carries from one packet to the next. It has no padding, to be compared. */
struct flow_builder_state {
	uint64_t next_address; /* while `sequential` */
	uint64_t shown_value;  /* of the last context mark */
	struct change_progress progress;
	int32_t entered_tid; /* the thread that last returned from the kernel */
	int32_t traced_tid;  /* from the trace; NONE until it names one */
	uint32_t gap_index;  /* where the loss began, while `skipping` */
	uint8_t context, shown_context;
	bool is_64_bit;
	bool has_shown;	 /* a context mark, in this chunk */
	bool running;	 /* there has been flow since the last break */
	bool sequential; /* the last step did not branch */
	bool skipping;	 /* trace is being lost to the last gap */
	bool entering;	 /* the next code that is read is the first since the kernel ran */
	/* The kernel was entered, but by no system call that may have mapped code. */
	bool interrupted;
	bool host_at_el2, in_guest;
	bool left_guest_user; /* the guest code that ran last was at EL0 */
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
	uint32_t chunk_start; /* the index of the first byte that no gap has been charged */
	bool wide_vmid;

	/*
	 * A builder that starts in the middle of a chunk, in the kernel, lacks `entered_tid` and
	 * `interrupted`. They seldom matter, and the next return to user code replaces them.
	 */
	enum kernel_entry {
		KERNEL_ENTRY_KNOWN,
		KERNEL_ENTRY_UNKNOWN,
		KERNEL_ENTRY_GUESSED /* they did matter, so its flow may be wrong */
	} kernel_entry;

	/* These follow from the above; flow_builder_look() works them out. */
	struct viewpoint viewpoint;
	uint32_t view_number;
	uint64_t context_value;
	int32_t tid;
	struct extent extent;
};

/* The source must outlive it. There is nothing to free. */
void flow_builder_init(struct flow_builder *builder, const struct source_record *source);

/* `tid` is the thread that the chunk's AUX record names, or NONE. */
void flow_builder_start_chunk(struct flow_builder *builder, int32_t tid, uint32_t index);

/* Returns false for a range that cannot have run so, after it has marked the gap. */
bool flow_builder_element(struct flow_builder *builder, const struct element *element);

void flow_builder_gap(struct flow_builder *builder, enum gap reason, uint32_t index);
void flow_builder_pause(struct flow_builder *builder);
void flow_builder_mark(struct flow_builder *builder, struct mark mark);

/* Charges the bytes up to the index to the last gap, if it is still open. */
void flow_builder_stop_skipping(struct flow_builder *builder, uint32_t index);

/* A piece has ended. If trace was resumed in it, no later mapping came from that system call. */
static inline void flow_builder_pass_time(struct flow_builder *builder)
{
	if (!builder->state.running && builder->place.bounds.precise)
		builder->state.interrupted = true;
}

static inline void flow_builder_use_kernel_entry(struct flow_builder *builder, bool matters)
{
	if (builder->kernel_entry == KERNEL_ENTRY_UNKNOWN)
		builder->kernel_entry = matters ? KERNEL_ENTRY_GUESSED : KERNEL_ENTRY_KNOWN;
}

/* If it still lacks how the kernel was entered, takes that from one that ran up to its start. */
void flow_builder_inherit(struct flow_builder *builder, const struct flow_builder *before);

/* Whether steps that continue the flow need no mark before them, and can go into the buffer. */
static inline bool flow_builder_is_flowing(const struct flow_builder *builder)
{
	const struct flow_builder_state *state = &builder->state;

	return state->running && !state->skipping && !state->entering &&
	       state->shown_value == builder->context_value &&
	       state->shown_context == state->context;
}

/* Whoever adds steps to the buffer itself must then give the builder the last one. */
void flow_builder_note_step(struct flow_builder *builder, uint32_t step);

/* The rest are in flow_builder_view.c. */

/* To be called when `state` or `place` has been set from outside. */
void flow_builder_look(struct flow_builder *builder);

void flow_builder_take_context(struct flow_builder *builder, const struct trace_context *context);

/* To be called before code is looked up: a return from the kernel may change what is mapped. */
void flow_builder_reach(struct flow_builder *builder, uint64_t address);

/* A code_reader, for the code that the running thread sees. */
size_t flow_builder_read(struct flow_builder *builder, uint64_t address, void *to, size_t size);
