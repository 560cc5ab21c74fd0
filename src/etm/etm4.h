/*
 * The packets of ETMv4 and ETE instruction trace (Arm IHI 0064, chapter 6; DDI 0487, part D5), for
 * ordering, splitting and decoding. Nothing here allocates, and any bytes are safe to parse.
 */
#pragma once

#include "etm/config.h"
#include "etm/element.h"

enum packet_kind {
	PACKET_BAD,
	PACKET_ATOMS,
	PACKET_ADDRESS_MATCH,
	PACKET_ADDRESS_SHORT,
	PACKET_ADDRESS_32,
	PACKET_ADDRESS_64,
	PACKET_ADDRESS_CONTEXT,
	PACKET_CONTEXT,
	PACKET_TIMESTAMP,
	PACKET_CYCLES,
	PACKET_IGNORE, /* and the timestamp marker */
	PACKET_SYNC,
	PACKET_INFO,
	PACKET_TRACE_ON,
	PACKET_EVENT,
	PACKET_INSTRUMENTATION,
	PACKET_EXCEPTION,
	PACKET_EXCEPTION_RETURN,
	PACKET_FUNCTION_RETURN,
	PACKET_OVERFLOW,
	PACKET_DISCARD,
	PACKET_SPECULATION, /* commit, cancel and mispredict */
	PACKET_Q,
	PACKET_SOURCE_ADDRESS,
	PACKET_TRANSACTION,
};

#define ETM4_SYNC_SIZE 12
#define ETM4_FIRST_ATOMS 0xc0 /* this header and all above it are whole atom packets */

/* Hot loops load words, so this many bytes past the trace must be readable. */
#define ETM4_SLACK 16

/* What a unit's ID registers say about its packets. */
struct etm4_grammar {
	uint8_t kinds[256]; /* by header; 0x00 is PACKET_SYNC until its next bytes say more */
	uint8_t vmid_size, context_id_size;
	bool cycles_commit;	/* cycle count packets have a commit field */
	bool transaction_is_p0; /* its start is committed as an atom is */
	bool is_ete, is_m_profile;
	uint32_t max_depth; /* of speculation */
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

/* Of a whole timestamp packet. It holds the bits that differ from `previous`: 0 after a sync. */
uint64_t etm4_timestamp(const uint8_t *packet, uint64_t previous);

/* By header. The oldest atom is bit 0, and 1 is E; a further 1 stands above the newest. */
extern const uint32_t etm4_atoms[256 - ETM4_FIRST_ATOMS];
#define NO_ATOMS 1u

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

/* Of a whole address packet. Returns the history's new entry. */
uint64_t etm4_address(struct address_history *history, const uint8_t *packet);

/* What a packet says, with nothing left compressed. */
struct packet_fields {
	enum packet_kind kind;
	uint32_t index; /* the caller's, to say where the packet was */

	/*
	 * An exception's number, event bits, cycles, the instructions of a Q packet, an enum
	 * transaction, or the speculation depth of a Trace Info packet.
	 */
	uint32_t number;
	uint32_t atoms;		 /* as in etm4_atoms */
	uint32_t commit, cancel; /* counts of P0 elements */
	bool mispredict;
	bool is_p0;	       /* it is one P0 element, which waits to be committed */
	bool at_branch_target; /* an exception's address is also where the last branch went */
	bool in_transaction;   /* says a Trace Info packet */
	bool has_address, has_context;
	uint64_t address; /* as in the history */
	struct trace_context context;
};

/* What later packets are read against. */
struct etm4_parser {
	struct address_history history;
	uint32_t cycle_threshold;
};

#define ETM4_PARSER_AT_SYNC ((struct etm4_parser){ .history.is_64_bit = true })

/*
 * Reads the packet that starts the bytes and returns its size. If they end inside it, it returns 0
 * and leaves the parser as it was.
 */
uint32_t etm4_parse(const struct etm4_grammar *grammar, struct etm4_parser *parser,
		    struct bytes bytes, struct packet_fields *fields);
