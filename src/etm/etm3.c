#include "etm/etm3.h"

#define RESET_A_PROFILE 8
#define RESET_M_PROFILE 17

void etm3_reset(struct etm3_corrector *corrector, const struct source_record *source,
		const struct decoder_client *client, void *self)
{
	*corrector = (struct etm3_corrector){ .client = client,
					      .self = self,
					      .is_m_profile = source->profile == PROFILE_M };
}

static void set_address(struct etm3_corrector *corrector, uint64_t address, enum isa isa)
{
	corrector->address = address;
	corrector->isa = isa;
	corrector->has_address = true;
	corrector->is_branch = false;
}

static bool holds_exception_return(const struct etm3_corrector *corrector)
{
	for (unsigned i = 0; i < corrector->held_count; i++)
		if (corrector->held[i].kind == ELEMENT_EXCEPTION_RETURN)
			return true;
	return false;
}

/*
 * The held instruction did not finish, so flow is still at it. On M-profile a cancel after an
 * exception return stops only the unstacking: the handler has returned, and the next one chains.
 */
static void cancel(struct etm3_corrector *corrector)
{
	const struct block_definition *last = &corrector->held[0].block;
	unsigned kept = 0;

	if (!corrector->held_count ||
	    (corrector->is_m_profile && holds_exception_return(corrector)))
		return;
	set_address(corrector, last->address, last->isa);
	for (unsigned i = 0; i < corrector->held_count; i++)
		if (corrector->held[i].kind == ELEMENT_CYCLES)
			corrector->held[kept++] = corrector->held[i];
	corrector->held_count = kept;
}

static void release(struct etm3_corrector *corrector)
{
	for (unsigned i = 0; i < corrector->held_count; i++)
		corrector->client->element(corrector->self, &corrector->held[i]);
	corrector->held_count = 0;
}

void etm3_flush(struct etm3_corrector *corrector)
{
	if (corrector->packet.cancels)
		cancel(corrector);
	corrector->packet.cancels = false;
	release(corrector);
}

/*
 * OpenCSD may give a packet's last element during the next one, so its address takes effect late.
 */
void etm3_take_packet(struct etm3_corrector *corrector, struct etm3_packet packet)
{
	if (corrector->packet.cancels || (!packet.may_be_cancelled && !packet.cancels))
		etm3_flush(corrector);
	if (corrector->packet.has_address)
		set_address(corrector, corrector->packet.address, corrector->packet.isa);
	corrector->packet = packet;
}

static void pass_instruction(struct etm3_corrector *corrector, const struct element *range)
{
	const struct block_definition *block = &range->block;

	set_address(corrector, block->address + (range->taken ? 0 : block->size), block->isa);
	corrector->is_branch = range->taken;
	corrector->has_address =
		!range->taken || block->kind == BLOCK_JUMP || block->kind == BLOCK_CALL;
}

static void find_target(struct etm3_corrector *corrector)
{
	if (!corrector->has_address || !corrector->is_branch)
		return;

	struct walk walk =
		corrector->client->walk(corrector->self, corrector->address, corrector->isa);

	set_address(corrector, walk.target, walk.target_isa);
	corrector->has_address = walk.block.count == 1 && !walk.runs_off;
}

/* Returns false for an element that cannot be held back. */
static bool hold(struct etm3_corrector *corrector, const struct element *element)
{
	if (element->kind == ELEMENT_RANGE) {
		release(corrector);
		pass_instruction(corrector, element);
	} else if (!corrector->held_count || corrector->held_count == ARRAY_SIZE(corrector->held) ||
		   (element->kind != ELEMENT_CYCLES && element->kind != ELEMENT_EXCEPTION_RETURN)) {
		return false;
	}
	corrector->held[corrector->held_count++] = *element;
	if (!corrector->packet.may_be_cancelled && !corrector->packet.cancels)
		release(corrector);
	return true;
}

void etm3_take_element(struct etm3_corrector *corrector, const struct element *element)
{
	struct element corrected = *element;
	unsigned reset = corrector->is_m_profile ? RESET_M_PROFILE : RESET_A_PROFILE;

	if (hold(corrector, element))
		return;
	etm3_flush(corrector);

	/* An exception's packet can bring a context, in which the branch may not be readable. */
	if (corrector->packet.has_exception || element->kind == ELEMENT_PAUSE)
		find_target(corrector);
	if (element->kind == ELEMENT_PAUSE ||
	    (element->kind == ELEMENT_EXCEPTION && element->number != reset)) {
		corrected.has_address = corrector->has_address && !corrector->is_branch;
		corrected.value = corrector->address;
		corrected.isa = corrector->isa;
	}
	if (element->kind == ELEMENT_LOST || element->kind == ELEMENT_NO_ADDRESS ||
	    element->kind == ELEMENT_UNREADABLE)
		corrector->has_address = false;
	corrector->client->element(corrector->self, &corrected);
}
