/* The adapter: all use of OpenCSD goes through here, in this project's terms. */
#pragma once

#include "etm/etm4.h"

const char *opencsd_version(void);

/* The same, as major << 16 | minor << 8 | patch. */
uint32_t opencsd_version_number(void);

/* A packet processor, or a whole decoder, for one source. One thread uses it at a time. */
struct opencsd;

struct opencsd_packet {
	uint32_t index; /* of its first byte, counted from the last reset */
	struct bytes bytes;
	bool has_time;
	uint64_t time;
	bool restarts; /* trace was off or lost before it */

	/* private */
	const void *packet;
};

typedef void packet_callback(void *self, const struct opencsd_packet *packet);

struct error *opencsd_open_packets(struct opencsd **opened, const struct source_record *source,
				   packet_callback *callback, void *self);

/* OpenCSD's own description of a packet, during the callback. */
void opencsd_describe(const struct opencsd *opencsd, const struct opencsd_packet *packet,
		      char *text, size_t size);

/* What a decoder finds in the trace. */
struct element {
	enum element_kind {
		ELEMENT_RANGE,	    /* block, taken */
		ELEMENT_NO_PATH,    /* value: instructions */
		ELEMENT_UNREADABLE, /* value: the address */
		ELEMENT_CONTEXT,    /* context */
		ELEMENT_EXCEPTION,  /* number; value: the return address, if has_address */
		ELEMENT_EXCEPTION_RETURN,
		ELEMENT_TRACE_ON,
		ELEMENT_LOST,	     /* number: enum gap */
		ELEMENT_CYCLES,	     /* value */
		ELEMENT_EVENT,	     /* number */
		ELEMENT_TRANSACTION, /* number: enum transaction */
	} kind;
	uint32_t index; /* of the packet that caused it */
	uint16_t number;
	bool taken, has_address;
	uint64_t value;
	union {
		struct block_definition block; /* with no region, and only BLOCK_CONDITIONAL */
		struct trace_context context;
	};
};

#define LEVEL_UNKNOWN (-1)

struct opencsd_client {
	void (*element)(void *self, const struct element *element);

	/* Returns how many bytes it read. `level` is OpenCSD's idea of it, with 1 for EL0 too. */
	size_t (*read)(void *self, uint64_t address, int level, void *to, size_t size);
};

/* Fails for a configuration that OpenCSD cannot decode, such as data trace. */
struct error *opencsd_open_decoder(struct opencsd **opened, const struct source_record *source,
				   const struct opencsd_client *client, void *self);

/* Bytes that follow the last ones. After bad data it resumes at the next sync. */
void opencsd_feed(struct opencsd *opencsd, struct bytes bytes);

/* Ends the trace: gives out what was held back. */
void opencsd_finish(struct opencsd *opencsd);

/* Forgets all trace. The next byte has this index. */
void opencsd_reset(struct opencsd *opencsd, uint32_t index);

/* OpenCSD drops the code it has cached when the context changes, but not when a mapping does. */
void opencsd_forget_code(struct opencsd *opencsd);

/* Takes NULL. */
void opencsd_close(struct opencsd *opencsd);
