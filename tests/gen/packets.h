/* ETMv4 and ETE instruction trace packets (Arm IHI 0064, and DDI 0608 for ETE). */
#pragma once

#include "util.h"

enum {
	MAX_PACKET_ATOMS = 24,
	IGNORE_PACKET = 0x70,
};

enum exception_type {
	EXCEPTION_CALL = 2,
	EXCEPTION_TRAP = 3,
	EXCEPTION_INSTRUCTION_FAULT = 11,
	EXCEPTION_DATA_FAULT = 12,
	EXCEPTION_IRQ = 14,
};

enum address_form {
	ADDRESS_SHORTEST,
	ADDRESS_MATCH,
	ADDRESS_SHORT,
	ADDRESS_LONG32,
	ADDRESS_LONG64,
};

struct location {
	uint64_t address;
	bool thumb;
};

struct context {
	unsigned level;
	bool aarch64, secure;
	bool has_vmid, has_id;
	uint32_t vmid, id;
};

struct trace_info {
	uint32_t cycle_threshold; /* 0 when cycles are not counted */
	uint32_t speculation_depth;
};

/* A trace unit's output, and the state that it compresses against. */
struct encoder {
	struct bytes out;
	unsigned vmid_bytes, context_id_bytes;
	bool cycles_commit; /* TRCIDR0.COMMOPT is 0 */
	struct location history[3];
	unsigned history_count;
	bool aarch64;
	bool has_timestamp;
	uint64_t timestamp;
	uint32_t cycle_threshold;
};

bool same_location(struct location a, struct location b);

void packet_sync(struct encoder *encoder);
void packet_info(struct encoder *encoder, struct trace_info info);
void packet_trace_on(struct encoder *encoder);
void packet_context(struct encoder *encoder, const struct context *context);
void packet_address(struct encoder *encoder, struct location where, enum address_form form);
void packet_source_address(struct encoder *encoder, struct location where, enum address_form form);
void packet_address_context(struct encoder *encoder, struct location where, enum address_form form,
			    const struct context *context);
/* Bit 0 is the oldest atom and 1 is E. Writes one packet, and says how many atoms it took. */
unsigned packet_atoms(struct encoder *encoder, uint32_t atoms, unsigned count);
/* cycles may be NULL. */
void packet_timestamp(struct encoder *encoder, uint64_t timestamp, const uint32_t *cycles);
void packet_cycles(struct encoder *encoder, uint32_t cycles, uint32_t commits);
/* An address packet must follow. at_target: it is also the last branch's target. */
void packet_exception(struct encoder *encoder, unsigned type, bool at_target);
/* where may be NULL. */
void packet_q(struct encoder *encoder, uint32_t count, const struct location *where);
void packet_commit(struct encoder *encoder, uint32_t count);
void packet_cancel(struct encoder *encoder, uint32_t count, bool mispredict);
