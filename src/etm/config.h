/* What a trace unit's configuration register says. */
#pragma once

#include "stream/record.h"

/* TRCCONFIGR, of ETMv4 and ETE */
enum {
	TRCCONFIGR_LOADS_AND_STORES = 3 << 1, /* INSTP0; the same bits of TRCIDR0 offer it */
	TRCCONFIGR_CYCLES = 1 << 4,
	TRCCONFIGR_CONTEXT_ID = 1 << 6,
	TRCCONFIGR_VMID = 1 << 7,
	TRCCONFIGR_CONDITIONALS = 7 << 8,
	TRCCONFIGR_TIMESTAMPS = 1 << 11,
	TRCCONFIGR_RETURN_STACK = 1 << 12,
	TRCCONFIGR_VMID_IS_PID = 1 << 15, /* VMIDOPT: the field holds CONTEXTIDR_EL2 */
};

/* ETMCR, of ETMv3 and PTM */
enum {
	ETMCR_CONTEXT_ID_SIZE = 3 << 14,
	ETMCR_TIMESTAMPS = 1 << 28,
};

static inline bool source_is_etm4(const struct source_record *source)
{
	return source->protocol == PROTOCOL_ETM4 || source->protocol == PROTOCOL_ETE;
}

static inline bool source_traces_instructions(const struct source_record *source)
{
	return source->protocol >= PROTOCOL_ETM3 && source->protocol <= PROTOCOL_ETE;
}

static inline bool source_has_timestamps(const struct source_record *source)
{
	return source->config & (source_is_etm4(source) ? TRCCONFIGR_TIMESTAMPS : ETMCR_TIMESTAMPS);
}

/* A kernel at EL2 keeps the running thread's ID in CONTEXTIDR_EL2. */
static inline bool source_has_tid_in_vmid(const struct source_record *source)
{
	return source_is_etm4(source) && source->config & TRCCONFIGR_VMID_IS_PID;
}

static inline bool source_names_threads(const struct source_record *source)
{
	return source_has_tid_in_vmid(source) ||
	       source->config &
		       (source_is_etm4(source) ? TRCCONFIGR_CONTEXT_ID : ETMCR_CONTEXT_ID_SIZE);
}
