/* Trace units' registers, and the AUXTRACE_INFO record that carries them. */
#pragma once

#include "packets.h"

enum {
	CS_ETM_PMU_TYPE = 9,
	AUXTRACE_TYPE_CS_ETM = 3,
	FIRST_RESERVED_TRACE_ID = 0x70,
};

enum protocol {
	PROTOCOL_ETM4,
	PROTOCOL_ETE,
	PROTOCOL_ETM3,
	PROTOCOL_PTM
};

/* What perf asked the trace units for. */
struct trace_options {
	bool timestamps, context_id, vmid, return_stack, cycles, broadcast;
};

struct unit {
	uint32_t cpu;
	enum protocol protocol;
	uint64_t magic;
	uint64_t configr, traceidr, idr0, idr1, idr2, idr8, authstatus, devarch, ts_source;
	uint64_t etmcr, etmccer, etmidr;
	int parameter_count; /* negative for the count that goes with the version */
};

struct metadata {
	uint32_t auxtrace_type;
	uint64_t version;
	bool snapshot;
	LIST(struct unit) units;
};

/* A typical unit, with the trace ID that kernels before 6.3 gave that CPU. */
struct unit unit_make(uint32_t cpu, enum protocol protocol, const struct trace_options *options);
struct encoder unit_encoder(const struct unit *unit);
/* perf_event_attr.config of the cs_etm event. */
uint64_t trace_event_config(const struct trace_options *options);
void record_auxtrace_info(struct bytes *out, const struct metadata *metadata);
