/*
 * The packet grammar of ETMv4 and ETE instruction trace (Arm IHI 0064, chapter 6; DDI 0487, part
 * D5), for ordering, splitting and decoding. Even damaged bytes part into the same packets as in
 * OpenCSD, so that both agree on where a sync is.
 */
#pragma once

#include "etm/config.h"
#include "stream/flow.h"

enum packet_kind {
	PACKET_BAD,
	PACKET_ATOMS,
	PACKET_ADDRESS_MATCH,
	PACKET_ADDRESS_SHORT,
	PACKET_ADDRESS_32,
	PACKET_ADDRESS_64,
	PACKET_TIMESTAMP,
	PACKET_CYCLES,
	PACKET_IGNORE, /* and the timestamp marker */
	PACKET_SYNC,
	PACKET_INFO,
	PACKET_TRACE_ON,
	PACKET_CONTEXT,
	PACKET_ADDRESS_CONTEXT,
	PACKET_EXCEPTION,
	PACKET_EXCEPTION_RETURN,
	PACKET_EVENT,
	PACKET_OVERFLOW,
	PACKET_DISCARD,
	PACKET_SPECULATION, /* commit, cancel and mispredict */
	PACKET_Q,
	PACKET_OTHER, /* source addresses, transactions, instrumentation, function return */
};

#define ETM4_SYNC_SIZE 12
#define ETM4_FIRST_ATOMS 0xc0 /* this header and all above it are whole atom packets */

/* Hot loops load words, so this many bytes past the trace must be readable. */
#define ETM4_SLACK 16

struct etm4_grammar {
	uint8_t kinds[256]; /* by header; 0x00 is PACKET_SYNC until its next bytes say more */
	uint8_t vmid_size, context_id_size;
	bool cycles_commit; /* cycle count packets have a commit field */
	bool is_ete;
};

/* Major << 4 | minor; ETE is major version 5. */
unsigned etm4_version(const struct source_record *source);
void etm4_grammar_init(struct etm4_grammar *grammar, const struct source_record *source);

struct packet {
	enum packet_kind kind;
	uint32_t size; /* 0 if the bytes end inside it */
};

/* The packet that starts the bytes, of which there is at least one. */
struct packet etm4_packet(const struct etm4_grammar *grammar, const uint8_t *bytes, size_t size);

/* The offset of the first sync packet, or `size`. */
size_t etm4_find_sync(const uint8_t *bytes, size_t size);

/*
 * Atoms between a sync and its address can be placed only by a decoder that was already running. A
 * clean sync has none, so a new decoder agrees with a running one from its first atom packet on.
 * Returns the size up to the end of that packet; 0 if the bytes do not start with a clean sync.
 */
size_t etm4_clean_sync(const struct etm4_grammar *grammar, const uint8_t *bytes, size_t size);

/* Fields. Each function takes a whole packet of the kind that it names. */

/* The oldest atom is bit 0, and 1 is E; a further 1 stands above the newest. */
extern const uint32_t etm4_atoms[256 - ETM4_FIRST_ATOMS];

/* The last three addresses, newest first, against which the next is compressed. */
struct address_history {
	uint64_t entries[3]; /* bit 0 is set for instruction set 1, which is Thumb */
	bool is_64_bit;	     /* otherwise a 32-bit address clears the upper half */
};

static inline uint64_t etm4_push_address(struct address_history *history, uint64_t address)
{
	history->entries[2] = history->entries[1];
	history->entries[1] = history->entries[0];
	return history->entries[0] = address;
}

/* Of any address packet, with or without context. Returns the history's new entry. */
uint64_t etm4_address(struct address_history *history, const uint8_t *packet);

struct trace_context {
	uint8_t state; /* CONTEXT_*, but never CONTEXT_GUEST */
	bool is_64_bit, has_context_id, has_vmid;
	uint32_t context_id, vmid;
};

/* Returns false for the context packet that only says that nothing has changed. */
bool etm4_context(const struct etm4_grammar *grammar, const uint8_t *packet,
		  struct trace_context *context);

/* A timestamp holds only the bits that differ from the one before; after a sync that is 0. */
uint64_t etm4_timestamp(const uint8_t *packet, uint64_t previous);
uint32_t etm4_cycles(const struct etm4_grammar *grammar, const uint8_t *packet, uint32_t threshold);

struct trace_info {
	uint32_t flags, speculation_depth, cycle_threshold;
};

#define TRACE_INFO_IN_TRANSACTION (1u << 6)

struct trace_info etm4_info(const uint8_t *packet);

struct trace_exception {
	uint16_t number;
	bool at_branch_target; /* the address that follows is also where the last branch went */
};

struct trace_exception etm4_exception(const uint8_t *packet);

/* Short scripts of packets, to put questions to OpenCSD. Each returns the end of what it wrote. */

#define ETM4_SCRIPT_SIZE 64
/* The highest address that OpenCSD can read: above it, the bounds check of its cache wraps. */
#define ETM4_NOWHERE (~UINT64_C(7))

/* A sync and a trace info packet. */
uint8_t *etm4_put_sync(uint8_t *to);

/* An address, in a context whose IDs have all bits set. */
uint8_t *etm4_put_start(uint8_t *to, const struct etm4_grammar *grammar, uint64_t address,
			enum isa isa);
uint8_t *etm4_put_atom(uint8_t *to);
uint8_t *etm4_put_commit(uint8_t *to);
uint8_t *etm4_put_interrupt(uint8_t *to, uint64_t return_address);
