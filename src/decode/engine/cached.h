/*
 * The cached engine: an ETMv4 and ETE decoder that follows atoms through the dictionary's blocks.
 * It gives a follower exactly what OpenCSD would, at the same packet, and refuses what is rare.
 *
 * cached.c reads packets, cached_flow.c follows what they say, and sprint.c does both for the
 * common case.
 */
#pragma once

#include "decode/engine/flow_builder.h"
#include "decode/engine/piece_ends.h"
#include "decode/engine/return_stack.h"
#include "decode/engine/trace_window.h"

#define MAX_WAITING 64
#define NO_ATOMS 1u

/*
 * A link says where a step leads. A positive one is the next block's untaken step, and the negation
 * of that is a call to it which pushes on the return stack. Steps without one take the slow path.
 */
enum {
	LINK_UNKNOWN = 0,
	LINK_INDIRECT = -1,
	LINK_INDIRECT_POP = -3, /* with a return stack */
	LINK_INDIRECT_PUSH = -5,
};

struct cached_state {
	uint32_t position; /* of the next packet */
	enum phase {

		PHASE_WAIT_SYNC,
		PHASE_WAIT_INFO,
		PHASE_DECODING
	} phase;
	struct address_history history;
	uint32_t cycle_threshold;
	bool last_set; /* the instruction set of the last address packet */

	uint64_t address; /* of the next instruction; bit 0 is set for Thumb */
	bool needs_address, needs_context;
	bool address_is_stale; /* OpenCSD may have another */
	uint32_t atoms;	       /* those left of the last packet, as in etm4_atoms */
	struct return_stack returns;

	/* As in OpenCSD, a packet takes effect at the next atom or exception. */
	uint32_t waiting_count;
	struct waiting {
		uint64_t value;
		uint32_t index;
		enum packet_kind kind;
	} waiting[MAX_WAITING];
};

struct cached {
	struct flow_builder *builder;
	const struct trace_window *window;
	struct etm4_grammar grammar;
	bool has_return_stack, is_v7m;

	/* What saves work. Both are IDs, and so 0 after cached_forget(). */
	uint32_t block;	   /* the untaken step of the block at the address, if known */
	uint32_t unlinked; /* the step that led straight to the address */

	struct cached_state state;
};

/* Whether the engine can take the source's usual trace. */
bool cached_suits(const struct source_record *source);

void cached_init(struct cached *cached, struct flow_builder *builder,
		 const struct trace_window *window);

/* Forgets all trace. A sync packet is at the index. */
void cached_start(struct cached *cached, uint32_t index);

/* To be called when block IDs or the follower's view may have changed. */
static inline void cached_forget(struct cached *cached)
{
	cached->block = cached->unlinked = 0;
}

enum cached_result {
	CACHED_DONE,
	CACHED_SYNCED, /* it stopped just after a sync packet */
	CACHED_REFUSED /* the state and what the follower was given are no longer of use */
};

/* Decodes the whole packets that lie before the next stop, which it may move on. */
enum cached_result cached_run(struct cached *cached, struct piece_ends *ends);

/* The trace ends at the index. */
void cached_finish(struct cached *cached, uint32_t end);

/* Whether the same bytes would give the same flow. */
bool cached_agree(const struct cached *a, const struct cached *b);

/* Between its files. Those that return a bool return false to refuse. */

void cached_commit(struct cached *cached, uint32_t count);
bool cached_take_atom(struct cached *cached);

/* The last packets that wait are an exception, perhaps a context, and an address. */
bool cached_take_exception(struct cached *cached, uint32_t first);
void cached_set_address(struct cached *cached, uint64_t address);

/* Sets `block` from the address cache. */
void cached_recall(struct cached *cached);

/* Goes on while the packets are atoms, timestamps and branch targets, and the links are known. */
void cached_fast_path(struct cached *cached, struct piece_ends *ends);
