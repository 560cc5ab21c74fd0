/* What rec-text's statements act on. */
#pragma once

#include "frames.h"
#include "metadata.h"
#include "recording.h"
#include "text-syntax.h"

/* The trace side of one CPU in the metadata. */
struct text_source {
	const struct unit *unit;
	struct encoder encoder;
	uint8_t trace_id;
};

/* Where one AUX record's trace will end. */
struct cut {
	uint64_t end;
	bool raw;
};

/* An AUX buffer. It keeps all its bytes, so an offset is an index into them. */
struct text_queue {
	uint32_t owner; /* a CPU, or a thread */
	uint32_t index;
	struct bytes trace;
	struct formatter formatter;
	bool raw;		  /* the format of the latest bytes */
	uint64_t announced, sent; /* how far AUX and AUXTRACE records have come */
	LIST(struct cut) cuts;
	size_t cuts_announced;
};

struct text {
	struct recording recording;
	struct metadata metadata;
	struct trace_options options;
	struct time_conv time_conv;
	uint64_t sample_type;
	bool per_thread, omit_info, omit_time_conv;
	bool begun; /* the header is written */

	struct text_source *sources;
	LIST(struct text_queue *) queues;
	struct bytes record;
	struct drain {
		const struct text_queue *queue;
		uint64_t start, size;
	} drained; /* what the last AUX record told of */
	uint64_t time, time_step, references;

	/* The selection. */
	struct text_source *source;
	struct text_queue *queue; /* NULL until it is first needed */
	uint32_t pid, tid, queue_owner;
	bool raw;
};

/* When a statement may come, and what is done with its output. */
enum command_kind {
	COMMAND_SETUP, /* before the header is written */
	COMMAND_ANYWHERE,
	COMMAND_BODY,
	COMMAND_KERNEL_RECORD, /* fills text.record */
	COMMAND_TOOL_RECORD,   /* the same, but it is never compressed */
	COMMAND_PACKET,	       /* fills the selected encoder */
};

struct command {
	const char *word;
	enum command_kind kind;
	void (*run)(struct text *text, struct statement *statement);
};

/* Each ends with an empty entry. */
extern const struct command setup_commands[], record_commands[], queue_commands[],
	packet_commands[];

void text_init(struct text *text);
/* Writes the header and the records that perf starts with. */
void text_begin(struct text *text);
/* Puts TIME_CONV and AUXTRACE_INFO in text.record. */
void text_put_metadata(struct text *text);
/* The clock's next reading. */
uint64_t text_tick(struct text *text);
/* The selection at the next time, with the statement's pid=, tid=, cpu=, time= and event=. */
struct sample text_sample(struct text *text, struct statement *statement, size_t event);
struct text_source *text_find_source(struct text *text, uint64_t cpu);
/* Moves the selected encoder's bytes to the selected queue. */
void text_queue_packets(struct text *text);
/* Flushes each queue whose last bytes no record has mentioned. */
void text_flush_queues(struct text *text);
