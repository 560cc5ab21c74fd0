/* The thread that a packet names, for the stages that look at trace without decoding it. */
#pragma once

#include "etm/etm4.h"

/* Of a whole packet; NONE unless it names one. `in_vmid` is source_has_tid_in_vmid(). */
static inline int32_t etm4_thread_id(const struct etm4_grammar *grammar, bool in_vmid,
				     struct bytes packet)
{
	struct etm4_parser parser = ETM4_PARSER_AT_SYNC;
	struct packet_fields fields = { 0 };
	const struct trace_context *context = &fields.context;

	etm4_parse(grammar, &parser, packet, &fields);
	if (!fields.has_context || !(in_vmid ? context->has_vmid : context->has_context_id))
		return NONE;
	return (int32_t)(in_vmid ? context->vmid : context->context_id) ?: NONE;
}
