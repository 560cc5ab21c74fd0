/*
 * The framing of cs-stream(5), and its writer: a header, typed frames, and a closing frame. Writing
 * returns no error, because the output keeps it.
 */
#pragma once

#include "base/output.h"

#define STREAM_MAGIC                                                                               \
	"\x89"                                                                                     \
	"CSPIPE\n"
#define STREAM_MAJOR 1
#define STREAM_MINOR 1

#define FRAME_MAX_SIZE (16 * MIB)
#define FRAME_ALIGNMENT 8

/* The stages that a stream has been through. */
enum {
	STAGE_DEMUX = 1 << 0,
	STAGE_ORDER = 1 << 1,
	STAGE_DECODE = 1 << 2,
	STAGE_SYMBOLIZE = 1 << 3,
	STAGE_LINES = 1 << 4,
	STAGE_PACK = 1 << 5,
	STAGE_FILTER = 1 << 6,
	STAGE_SPLIT = 1 << 7,
	STAGE_PROFILE = 1 << 8, /* counts in place of trace or flow */
};

/* The names of those bits, lowest first, up to a NULL. */
extern const char *const stage_words[];

struct stream_header {
	char magic[8];
	uint16_t major, minor;
	uint32_t stages;

	/* since version 1.1 */
	uint64_t guard;
	uint64_t checksum; /* of all before the guard */
};

/* To a reader of version 1.0 this begins a required frame that it does not know, of 8 bytes. */
#define STREAM_GUARD UINT64_C(0x0000000800017fff)

enum frame_type {
	FRAME_END = 1,

	/* cs-demux */
	FRAME_RECORDING = 2,
	FRAME_CLOCK = 3,
	FRAME_SOURCE = 4,
	FRAME_ROUND = 5,
	FRAME_TRACE = 6,
	FRAME_MAP = 7,
	FRAME_COMM = 8,
	FRAME_FORK = 9,
	FRAME_EXIT = 10,
	FRAME_SWITCH = 11,
	FRAME_POKE = 12,
	FRAME_BUILD_ID = 13,
	FRAME_LOSS = 14,

	/* cs-order */
	FRAME_TIMEBASE = 15,

	/* cs-pack */
	FRAME_FILE = 16,
	FRAME_FILE_DATA = 17,

	/* cs-decode */
	FRAME_IMAGE = 18,
	FRAME_REGION = 19,
	FRAME_TASK = 20,
	FRAME_BLOCKS = 21,
	FRAME_FLOW = 22,
	FRAME_RESET = 23,
	FRAME_TOTALS = 24,

	/* cs-symbolize */
	FRAME_SYMBOL = 25,
	FRAME_LINE = 26,
	FRAME_SPANS = 27,

	/* cs-profile */
	FRAME_COUNTS = 28,

	/* since version 1.1 */
	FRAME_FIT = 29,
	FRAME_PATHS = 30,
	FRAME_SCHEDULE = 31,

	FRAME_TYPE_END
};

/* What a stage does with a frame whose type it does not know. With neither flag, it copies it. */
enum {
	FRAME_REQUIRED = 1 << 0,   /* refuse the stream */
	FRAME_POSITIONAL = 1 << 1, /* copy it, unless the stage reorders or cuts the stream */
};

/* Since version 1.1 a checksum of 64 bits follows it. */
struct frame_header {
	uint16_t type, flags;
	uint32_t size; /* of the payload, without its padding */
};

#define FRAME_OVERHEAD (sizeof(struct frame_header) + sizeof(uint64_t))

struct frame {
	uint16_t type, flags;
	struct bytes payload; /* aligned to FRAME_ALIGNMENT */
};

static inline size_t frame_padding(size_t size)
{
	return -size % FRAME_ALIGNMENT;
}

uint64_t stream_header_checksum(const struct stream_header *header);

/* The payload has the header's size, and its padding follows it. */
uint64_t frame_checksum(const struct frame_header *header, const void *payload);

void stream_write_header(struct output *out, uint32_t stages);

/* For a stage that passes frames on: its output is of the later minor version of the two. */
void stream_relay_header(struct output *out, const struct stream_header *input, uint32_t adds);
void stream_write_end(struct output *out, enum status status);

/* A stream that holds only a status, for a stage that failed before it had any input. */
void stream_write_failure(struct output *out, enum status status);

/* Writes a frame whose payload is the parts, end to end: FRAME_MAX_SIZE at most. */
void frame_write(struct output *out, enum frame_type type, const struct bytes *parts, size_t count);

/* Copying a private file's FILE frame makes the output private, as record_write() does. */
void frame_copy(struct output *out, const struct frame *frame);
