/*
 * Corrects the elements of OpenCSD's ETMv3 decoder (Arm IHI 0014, 7.5), on their way to its client.
 * No known release makes any of this unnecessary:
 *
 * - It cancels an instruction only if that was the one atom of its packet.
 * - It gives no return address for an exception, nor the last address before a pause.
 */
#pragma once

#include "etm/element.h"

/* What the corrector needs to know of a packet. */
struct etm3_packet {
	uint64_t address;
	enum isa isa;
	bool has_address, has_exception;
	bool cancels;	       /* the last instruction did not finish */
	bool may_be_cancelled; /* a packet that cancels can come straight after it */
};

/* private */
struct etm3_corrector {
	const struct decoder_client *client;
	void *self;
	bool is_m_profile;
	struct etm3_packet packet; /* the one being decoded */

	/* The next instruction is at the address, or at the target of the branch that is there. */
	uint64_t address;
	enum isa isa;
	bool has_address, is_branch;

	/* The last instruction, and the cycle counts and exception return that followed it. */
	struct element held[8];
	unsigned held_count;
};

/* Forgets all trace. The client must have `walk`, and outlive it. There is nothing to free. */
void etm3_reset(struct etm3_corrector *corrector, const struct source_record *source,
		const struct decoder_client *client, void *self);

/* Call it for each packet before OpenCSD decodes it, which must then ignore the cancel bit. */
void etm3_take_packet(struct etm3_corrector *corrector, struct etm3_packet packet);
void etm3_take_element(struct etm3_corrector *corrector, const struct element *element);

/* Gives the client what is held back. */
void etm3_flush(struct etm3_corrector *corrector);
