/* What a decoder of any protocol finds in trace, and what it needs from its client. */
#pragma once

#include "stream/flow.h"

struct trace_context {
	uint8_t state; /* CONTEXT_*, but never CONTEXT_GUEST */
	bool is_64_bit, has_context_id, has_vmid;
	uint32_t context_id, vmid;
};

struct element {
	enum element_kind {
		ELEMENT_RANGE,	    /* block, taken, id */
		ELEMENT_NO_PATH,    /* value: instructions */
		ELEMENT_UNREADABLE, /* value: the address */
		ELEMENT_CONTEXT,    /* context */
		ELEMENT_EXCEPTION,  /* number; value: the return address, if has_address */
		ELEMENT_EXCEPTION_RETURN,
		ELEMENT_PAUSE,	    /* value: the address of the next instruction, if has_address */
		ELEMENT_LOST,	    /* number: enum gap */
		ELEMENT_NO_ADDRESS, /* the same, but no new loss unless flow was being followed */
		ELEMENT_CYCLES,	    /* value */
		ELEMENT_EVENT,	    /* number */
		ELEMENT_TRANSACTION, /* number: enum transaction */
	} kind;
	uint32_t index; /* of the packet that caused it */
	uint32_t id;	/* the walk's, if the range is one whole walk; otherwise 0 */
	uint16_t number;
	bool taken, has_address;
	uint64_t value;
	union {
		struct block_definition
			block; /* without an ID: no region, only BLOCK_CONDITIONAL */
		struct trace_context context;
		enum isa isa; /* at an exception's return address */
	};
};

/* The code from an address up to and including the first instruction that takes an atom. */
struct walk {
	struct block_definition block; /* no instructions if the first is unreadable */
	bool runs_off;		       /* unreadable code came before such an instruction */
	uint8_t target_isa;
	uint32_t id;	 /* free for the client's use */
	uint64_t target; /* of a direct branch */
};

/* Reads code as the last context sees it. Returns how many bytes it read, which may be fewer. */
typedef size_t code_reader(void *self, uint64_t address, void *to, size_t size);

struct decoder_client {
	/* Returns false for a range that cannot have run so. */
	bool (*element)(void *self, const struct element *element);
	struct walk (*walk)(void *self, uint64_t address, enum isa isa);
	code_reader *read;
};

/* Whether a T32 instruction that starts with this halfword has a second one. */
static inline bool t32_is_wide(uint16_t first)
{
	return first >= 0xe800;
}
