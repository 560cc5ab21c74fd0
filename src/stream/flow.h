/*
 * Decoded flow. A block is straight-line code, defined once in a BLOCKS frame. A FLOW frame holds
 * steps, each a block that ran, between marks. A RESET frame forgets all blocks, spans and regions.
 */
#pragma once

#include "stream/trace.h"

#define MAX_BLOCKS (1u << 23)

enum isa {
	ISA_A64,
	ISA_A32,
	ISA_T32,
	ISA_COUNT
};

/* A block's last instruction. */
enum block_kind {
	/* Not a branch: a barrier, or the last before an exception or unreadable code. */
	BLOCK_PLAIN,
	BLOCK_JUMP,
	BLOCK_CALL,
	BLOCK_INDIRECT_JUMP,
	BLOCK_INDIRECT_CALL,
	BLOCK_RETURN,
	BLOCK_EXCEPTION_RETURN,
	BLOCK_KIND_COUNT
};

enum {
	BLOCK_CONDITIONAL = 1 << 0,
	BLOCK_AFTER_SYSCALL = 1 << 1, /* the instruction before its first is SVC */
	BLOCK_HAS_CODE = 1 << 2,      /* unless it is longer than BLOCK_MAX_CODE */
};

#define BLOCK_MAX_CODE (64 * KIB)

/*
 * IDs count from 1 in the order of definition. A block with no instructions is only a location:
 * marks point at it so that an address has an image and a name. With BLOCK_HAS_CODE, the code
 * follows its definition, padded to FRAME_ALIGNMENT.
 */
struct block_definition {
	uint64_t address;
	uint32_t region; /* 0 where nothing is mapped */
	uint32_t size;
	uint32_t count; /* of instructions */
	uint8_t isa, kind, flags;
	uint8_t last_size;
};

static inline bool block_is_sound(const struct block_definition *block)
{
	unsigned shortest = block->isa == ISA_T32 ? 2 : 4;

	if (block->isa >= ISA_COUNT || block->kind >= BLOCK_KIND_COUNT)
		return false;
	if (!block->count)
		return !block->size && !block->last_size;
	return (block->last_size == 4 || block->last_size == shortest) &&
	       block->last_size <= block->size && block->size % shortest == 0 &&
	       block->count <= block->size / shortest && block->count >= block->size / 4;
}

/* A step is a block's ID above one bit, which is set when the block ended in a taken branch. */
static inline uint32_t step_block(uint32_t step)
{
	return step >> 1;
}

static inline bool step_taken(uint32_t step)
{
	return step & 1;
}

/*
 * Between two breaks (a pause, a gap, or a count with no path) a source's flow is continuous: after
 * an untaken step comes the next instruction, and after a taken one its target. That is the address
 * of the next step, or the location of an exception or unreadable gap that comes first. After an
 * exception, the next step or location is its handler.
 */
enum mark_kind {
	MARK_STEPS,	/* only carries steps */
	MARK_TIME,	/* value: the time from here on, for all sources. Never decreases */
	MARK_CONTEXT,	/* value: TID << 32 | task, 0 if it has none. detail: CONTEXT_* */
	MARK_EXCEPTION, /* value: where it returns to, as a location or 0. detail: its class */
	/* The step before, if it is a taken one, returned from an exception. */
	MARK_EXCEPTION_RETURN,
	MARK_PAUSE,	  /* trace stopped by design, or ended. value: as for a gap */
	MARK_GAP,	  /* detail: enum gap. value: the location that the flow reached, or 0 */
	MARK_SKIPPED,	  /* value: the bytes of trace that the source's last gap cost */
	MARK_NO_PATH,	  /* value: a number of instructions that ran, by an unknown path */
	MARK_CYCLES,	  /* value: cycles since the source's last such mark */
	MARK_EVENT,	  /* number: the trace unit's event bits */
	MARK_TRANSACTION, /* detail: enum transaction */
	MARK_LEAD_IN,	  /* detail 1: the source's flow is another shard's, until detail 0 */
	MARK_HANDOFF,	  /* the source's flow goes on in another shard; nothing ends here */
	/* value: how many of the thread's outermost frames stand after a filtered gap. */
	MARK_STACK,
	MARK_FRAME, /* one more frame on those; see cs-stream(5) */
	MARK_KIND_COUNT
};

extern const char *const mark_names[MARK_KIND_COUNT];

enum {
	CONTEXT_LEVEL = 3,	      /* the exception level */
	CONTEXT_LEVEL_KNOWN = 1 << 2, /* ETMv3 and PTM give none */
	CONTEXT_SECURE = 1 << 3,
	CONTEXT_GUEST = 1 << 4,
	CONTEXT_REALM = 1 << 5,
};

enum exception_class {
	EXCEPTION_SYSCALL,
	EXCEPTION_INTERRUPT,
	EXCEPTION_FAULT
};

enum transaction {
	TRANSACTION_UNDER_WAY,
	TRANSACTION_START,
	TRANSACTION_COMMIT,
	TRANSACTION_FAIL
};

struct mark {
	uint8_t kind, detail;
	uint16_t source; /* of the mark and its steps */
	uint16_t number; /* of an exception, as the protocol numbers it, or an event */
	uint16_t steps;	 /* how many follow the mark */
	uint64_t value;
};

static inline uint64_t context_value(uint32_t task, int32_t tid)
{
	return (uint64_t)(uint32_t)tid << 32 | task;
}

/* Other marks only carry steps or time, or are of a later version. */
static inline bool mark_is_event(const struct mark *mark)
{
	return mark->kind > MARK_TIME && mark->kind < MARK_KIND_COUNT;
}

/* Whether its value is a block's ID, or 0. */
static inline bool mark_has_location(const struct mark *mark)
{
	return mark->kind == MARK_EXCEPTION || mark->kind == MARK_PAUSE || mark->kind == MARK_GAP;
}

static inline bool mark_breaks_flow(const struct mark *mark)
{
	return mark->kind == MARK_PAUSE || mark->kind == MARK_GAP || mark->kind == MARK_NO_PATH;
}

static inline bool frame_is_flow(uint16_t type)
{
	return type == FRAME_FLOW || type == FRAME_PATHS || type == FRAME_SCHEDULE;
}

/* The payload is the header, the marks and the steps. */
struct flow_header {
	uint32_t mark_count, step_count;
	uint32_t step_size; /* 2 or 4 */
	uint32_t reserved;
};

/*
 * A SPANS frame is an array of these, for blocks defined before it and before any flow that uses
 * them. A block's spans are adjacent and ascend; each lasts until the next.
 */
struct span {
	uint32_t block;
	uint32_t start;	       /* in bytes from the block's address; 0 for its first span */
	uint32_t symbol, line; /* 0 for none */
};
