/*
 * Turns a source's elements into steps and marks, and knows whose code the source is running. Both
 * engines feed one, which is why their results can be compared word for word.
 */
#pragma once

#include "decode/address_cache.h"
#include "decode/moment.h"
#include "decode/trail.h"

/* All that a follower carries from one packet to the next. It has no padding, to be compared. */
struct follower_state {
	uint64_t next_address; /* while `sequential` */
	uint64_t shown_value;  /* of the last context mark */
	int32_t traced_tid;    /* from the trace; NONE until it names one */
	uint32_t gap_index;    /* where the loss began, while `skipping` */
	uint8_t context, shown_context;
	bool is_64_bit, has_shown;
	bool running, sequential, skipping;
	bool entering;	  /* the next code that is read is the first since the kernel ran */
	bool interrupted; /* the kernel was entered, and not by a system call that may have mapped
			     code */
	bool host_at_el2, in_guest, level_contradicted;
	bool astray; /* the code is not what ran, and the trace has given no address since */
	uint8_t unused[3];
};

/* What changes with each job. */
struct workplace {
	struct dictionary *dictionary;
	struct address_cache *cache;
	struct trail *trail;
	struct moment moment;
};

struct follower {
	struct follower_state state;
	struct workplace place;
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
void follower_init(struct follower *follower, const struct source_record *source);
void follower_start_chunk(struct follower *follower, int32_t tid, uint32_t index);

/* To be called when the state or the workplace has been set from outside. */
void follower_look(struct follower *follower);

void follower_take_context(struct follower *follower, const struct trace_context *context);

/* To be called before code is read: a return from the kernel may change what is mapped. */
void follower_reach(struct follower *follower, uint64_t address);

/* Whether further steps that link to the last can go straight into the trail. */
static inline bool follower_is_flowing(const struct follower *follower)
{
	const struct follower_state *state = &follower->state;

	return state->running && !state->skipping && !state->entering &&
	       state->shown_value == follower->context_value &&
	       state->shown_context == state->context;
}

/* A piece has ended. If trace was resumed in it, no later mapping came from that system call. */
static inline void follower_pass_time(struct follower *follower)
{
	if (!follower->state.running && follower->place.moment.precise)
		follower->state.interrupted = true;
}

/* Catches up with steps that were added to the trail so. */
void follower_note_step(struct follower *follower, uint32_t step);

/* `index` is the offset in the chunk of the packet that is the cause. */
void follower_step(struct follower *follower, uint32_t step, uint32_t index);
void follower_unreadable(struct follower *follower, uint32_t location, uint32_t index);
void follower_gap(struct follower *follower, enum gap reason, uint32_t index);
void follower_pause(struct follower *follower);
void follower_mark(struct follower *follower, struct mark mark);

/* Accounts for the bytes lost since the last gap. */
void follower_stop_skipping(struct follower *follower, uint32_t index);

void follower_element(struct follower *follower, const struct element *element);

/* For OpenCSD. It refuses a read at another exception level than the trace's. */
size_t follower_read(struct follower *follower, uint64_t address, int level, void *to, size_t size);
