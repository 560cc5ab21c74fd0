/*
 * The trace analyzer of ETMv4 and ETE (Arm IHI 0064, chapter 5): it turns one source's packets into
 * elements. Both engines use it. They differ in who parses the packets, and in whether walks
 * through the code are remembered.
 *
 * OpenCSD has an analyzer too, which departs from the architecture in places. Each comment in this
 * folder that begins "Correction" marks one, with its report, and the release that mends it
 * if one is known.
 */
#pragma once

#include "etm/return_stack.h"
#include "etm/speculation.h"

struct analyzer {
	/* While analyzer_is_steady(), a caller may follow atoms and addresses itself by these. */
	uint64_t address; /* of the next instruction; bit 0 is set for Thumb */
	bool needs_address, is_64_bit, has_return_stack;
	struct return_stack returns;

	/* private */
	const struct etm4_grammar *grammar;
	const struct decoder_client *client;
	void *self;
	bool needs_info, needs_context;
	bool between_handlers; /* since an exception or its return: another may follow at once */
	struct packet_fields unfinished; /* an exception or Q packet that awaits its address */
	struct speculation speculation;
};

/* Fails if the source's atoms stand for more than branches, as with data trace. */
struct error *analyzer_check(const struct source_record *source);

/* The grammar and the client must outlive it. Call analyzer_reset() before the first packet. */
void analyzer_init(struct analyzer *analyzer, const struct source_record *source,
		   const struct etm4_grammar *grammar, const struct decoder_client *client,
		   void *self);
void analyzer_free(struct analyzer *analyzer);

/* Forgets all trace. The next packet is a sync. */
void analyzer_reset(struct analyzer *analyzer);

/*
 * Gives the client the packet's elements: at once, unless the unit speculates. Returns false if the
 * packet is bad or out of place. The gap has then been reported, and a reset must come next.
 */
bool analyzer_take(struct analyzer *analyzer, const struct packet_fields *packet);

/* As a Trace On packet does, for a unit that does not speculate. */
void analyzer_pause(struct analyzer *analyzer, uint32_t index);

/* The trace ends. */
void analyzer_finish(struct analyzer *analyzer, uint32_t index);

/* Whether the next atom, address or cycle count takes effect at once, and has no other effect. */
static inline bool analyzer_is_steady(const struct analyzer *analyzer)
{
	return !analyzer->needs_info && !analyzer->needs_context && !analyzer->between_handlers &&
	       !analyzer->unfinished.is_p0 && !analyzer->speculation.max_depth;
}

/* One atom of a packet, while the analyzer is steady. */
void analyzer_take_atom(struct analyzer *analyzer, bool atom, uint32_t index);

/* Whether the same packets would give the same elements. Never so with speculation. */
bool analyzers_agree(const struct analyzer *a, const struct analyzer *b);
